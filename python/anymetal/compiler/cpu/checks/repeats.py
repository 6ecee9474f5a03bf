"""Drops the check of an access whose address has passed a fatal check already.

%old = load %p    (fatal)
store %p, %new               needs none, since a thread that gets here is inside
"""

from __future__ import annotations

from collections.abc import Hashable

from ...ir import effects
from ...ir.cfg import Graph
from ...ir.effects import moved_type
from ...ir.values import Block, Function
from ..addresses.sums import address_sum


def drop_repeated_checks(function: Function) -> None:
    """It must run when no more loads will die or move, since a load takes its check along."""
    if not any(instr.check and instr.check.fatal for instr in function.instrs()):
        return
    graph = Graph(function)
    passed: dict[Hashable, list[Block]] = {}
    for block in graph.order:
        for instr in block.instrs:
            if not instr.check or effects.is_atomic(instr):
                continue
            address = address_sum(instr.args[0])
            constants = (address.wide.constant, *(index.sum.constant for index in address.indices))
            key = (instr.check.origin, address.key, constants, moved_type(instr).size)
            if any(graph.dominates(earlier, block) for earlier in passed.get(key, ())):
                instr.check = None
            elif instr.check.fatal:
                passed.setdefault(key, []).append(block)
