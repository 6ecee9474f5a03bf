"""Copies of code, and the few edits of control flow that the passes here share."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from ...ir import cfg, edit
from ...ir.types import VOID
from ...ir.values import Block, Function, Instr, Value


def clone(
    blocks: Sequence[Block],
    values: dict[Value, Value],
    outer: Callable[[Value], Value] = lambda value: value,
) -> dict[Block, Block]:
    """`values` gets each instruction's copy. One that it has already is left out.

    `outer` gives what stands for any other value. Edges to other blocks stay.
    """
    copies = {block: Block() for block in blocks}
    for block, copy in copies.items():
        for instr in block.instrs:
            if instr not in values:
                copy.instrs.append(instr.copy(instr.type, instr.args))
                values[instr] = copy.instrs[-1]
    for copy in copies.values():
        for instr in copy.instrs:
            instr.args = [values[arg] if arg in values else outer(arg) for arg in instr.args]
            instr.blocks = [copies.get(block, block) for block in instr.blocks]
    return copies


def reached(starts: Iterable[Block], stop: Block | None = None) -> set[Block]:
    found, work = set[Block](), list(starts)
    while work:
        block = work.pop()
        if block is not stop and block not in found:
            found.add(block)
            work += block.successors
    return found


def jump_to(target: Block) -> Instr:
    jump = Instr("br", VOID, [])
    jump.blocks = [target]
    return jump


def rename_source(targets: Iterable[Block], old: Block, new: Block) -> None:
    """In the phis of these blocks."""
    for target in targets:
        for phi in target.phis:
            phi.blocks = [new if source is old else source for source in phi.blocks]


def join_straight_blocks(function: Function) -> None:
    graph, replacements = cfg.tidy(function), dict[Value, Value]()
    gone: set[Block] = set()
    for block in graph.order:
        while block not in gone and block.terminator.op == "br" and not block.terminator.args:
            (following,) = block.successors
            if len(graph.predecessors[following]) > 1:
                break
            phis = following.phis
            replacements.update((phi, phi.args[0]) for phi in phis)
            block.instrs[-1:] = following.instrs[len(phis) :]
            rename_source(block.successors, following, block)
            gone.add(following)
    function.blocks = [block for block in graph.order if block not in gone]
    edit.replace(function, replacements)
