"""Makes one branch of `a && b` where only the load of an argument kept the optimiser from it.

    if (x[i] > 0) { load n;  if (i < n) ... }   ->   load n;  if (x[i] > 0 & i < n) ...

The first branch alone would use a stray `x[i]`, although the second makes it count for nothing.
"""

from __future__ import annotations

from ..ir import cfg, effects
from ..ir.addresses import split_pointer
from ..ir.builder import Builder
from ..ir.values import Argument, Block, Function, Instr, Value, is_same

_MOST_INSTRUCTIONS = 8
_CHEAP = frozenset({"icmp", "fcmp", "gep", "add", "sub", "mul", "shl", "zext", "sext", "trunc"})


def merge_short_circuits(function: Function) -> set[Instr]:
    """Returns the loads that now run where they did not."""
    graph, hoisted = cfg.tidy(function), set()
    for second in reversed(graph.order):
        first, *others = graph.predecessors[second] or [second]
        if others or first is second or not _can_merge(first, second):
            continue
        hoisted |= {instr for instr in second.instrs if instr.op == "load"}
        (shared,) = (block for block in first.successors if block is not second)
        outer, inner = first.instrs.pop(), second.instrs.pop()
        for instr in second.instrs:  # these may have held only behind the first branch
            instr.flags = tuple(flag for flag in instr.flags if flag not in ("nuw", "nsw"))
        first.instrs += second.instrs
        builder = Builder(function, first)
        builder.location = outer.location
        stays = outer.args[0] if outer.blocks[0] is second else builder.invert(outer.args[0])
        if inner.blocks[0] is shared:
            inner.args[0] = builder.binary("or", builder.invert(stays), inner.args[0])
        else:
            inner.args[0] = builder.binary("and", stays, inner.args[0])
        builder.add(inner)
        function.blocks.remove(second)
        for target in first.successors:
            for phi in target.phis:
                value = phi.incoming(second)
                kept = [i for i, block in enumerate(phi.blocks) if block not in (first, second)]
                phi.args, phi.blocks = [phi.args[i] for i in kept], [phi.blocks[i] for i in kept]
                phi.add_incoming(value, first)
    return hoisted


def _can_merge(first: Block, second: Block) -> bool:
    body = second.instrs[:-1]
    if len(body) > _MOST_INSTRUCTIONS or not any(instr.op == "load" for instr in body):
        return False
    if any(block.terminator.op != "br" or len(block.successors) != 2 for block in (first, second)):
        return False
    (shared,) = (block for block in first.successors if block is not second)
    return (
        shared in second.successors
        and all(instr.op in _CHEAP or _loads_argument(instr) for instr in body)
        and all(is_same(phi.incoming(first), phi.incoming(second)) for phi in shared.phis)
        and _tests_data(first.terminator.args[0])
    )


def _loads_argument(instr: Instr) -> bool:
    if instr.op != "load" or effects.writes(instr):
        return False
    root, terms, _ = split_pointer(instr.args[0])
    return isinstance(root, Argument) and not terms


def _tests_data(condition: Value) -> bool:
    """Whether it may come from an array, and not only from arguments and positions."""
    work = [condition]
    for value in work:
        if isinstance(value, Instr) and not _loads_argument(value):
            if not effects.is_pure(value):
                return True
            work += (arg for arg in value.args if arg not in work)
    return False
