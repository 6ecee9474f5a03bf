"""Makes a head's code straight, so that its addresses can be computed and its loads moved."""

from __future__ import annotations

import functools
from collections.abc import Container

from ...ir import cfg, edit, effects
from ...ir.builder import Builder
from ...ir.cfg import Loop
from ...ir.values import DIVISIONS, TRUE, Block, Function, Instr, Value
from ..addresses import Addresses, Zeros
from ..checks.spans import alignment_of
from ..memory import Memory
from ..merging import Finder
from .assumptions import ASSUME
from .cloning import clone, join_straight_blocks, jump_to, rename_source
from .heads import Head, instrs_of
from .parameters import ZeroBits
from .tables import Tables

_MOST_ROUNDS, _MOST_UNROLLED = 8, 600
_LONGEST_ARM = 60


def unroll_short_loops(function: Function, tables: Tables) -> None:
    """Those that all threads run equally few times, such as `for (i = lane; i < 64; i += 32)`."""
    graph = cfg.tidy(function)
    for header in [loop.header for loop in graph.loops if not loop.children]:
        loop = graph.loop_of[header]
        fronts = [block for block in graph.predecessors[header] if block not in loop.blocks]
        has_one_way = len(fronts) == 1 and [source for source, _ in loop.exits] == loop.latches
        if has_one_way and _unroll(function, graph.blocks_of(loop), loop, fronts[0], tables):
            graph = cfg.tidy(function)
    join_straight_blocks(function)
    edit.remove_dead_code(function)


def _unroll(
    function: Function, blocks: list[Block], loop: Loop, front: Block, tables: Tables
) -> bool:
    header, ((latch, after),) = loop.header, loop.exits
    branch, rounds = latch.terminator, list[dict[Block, Block]]()
    values: dict[Value, Value] = {phi: phi.incoming(front) for phi in header.phis}
    while branch.op == "br" and len(rounds) < min(
        _MOST_ROUNDS, _MOST_UNROLLED // len(instrs_of(blocks))
    ):
        rounds.append(clone(blocks, values))
        taken = set(tables.of(values.get(branch.args[0], branch.args[0])) or ())
        if len(taken) != 1:
            return False
        if branch.blocks[not taken.pop()] is after:
            break
        following = {phi: phi.incoming(latch) for phi in header.phis}
        values = {phi: values.get(value, value) for phi, value in following.items()}
    else:
        return False
    edit.redirect(front, header, rounds[0][header])
    for own, target in zip(rounds, [*(r[header] for r in rounds[1:]), after], strict=True):
        own[latch].instrs[-1] = jump_to(target)
        function.blocks += own.values()
    rename_source([after], latch, rounds[-1][latch])
    function.blocks = [block for block in function.blocks if block not in loop.blocks]
    edit.replace(function, values)
    return True


def flatten_branches(
    head: Head, tables: Tables, zero_bits: ZeroBits, safe: Container[Instr] = ()
) -> None:
    """In a loop, runs both arms of a short `if` that only reads, and chooses between the results.

    `safe` has accesses whose addresses are always inside. They must be aligned too, also in
    threads that would skip them: the condition may be the kernel's own test of that.
    """
    while _flatten_once(head, tables, zero_bits, safe):
        join_straight_blocks(head.function)


def _flatten_once(head: Head, tables: Tables, zero_bits: ZeroBits, safe: Container[Instr]) -> bool:
    function, memory, changed = head.function, head.memory(), False
    graph, addresses = cfg.tidy(function), Addresses(Zeros(function, lambda _: 0))
    finder = functools.cache(lambda: Finder(function, memory))
    for block in graph.order:
        branch = block.terminator
        if branch.op != "br" or len(block.successors) != 2 or not graph.loop_of[block].parent:
            continue
        arms = [b for b in branch.blocks if graph.predecessors[b] == [block] and not b.phis]
        arms = [arm for arm in arms if arm.terminator.op == "br" and not arm.terminator.args]
        ends = {b.successors[0] if b in arms else b for b in branch.blocks}
        code = [instr for arm in arms for instr in arm.instrs[:-1]]
        if len(ends) > 1 or len(code) > _LONGEST_ARM * len(arms):
            continue
        (end,) = ends
        if len(graph.predecessors[end]) > 2 or graph.loop_of[end].header is end:
            continue
        read_anyway = {
            (addresses.of(instr.args[0]), instr.type)
            for instr in instrs_of([block, end])
            if instr.op == "load"
        }
        risky = [
            instr
            for instr in code
            if not (
                (effects.is_pure(instr) and instr.op not in DIVISIONS)
                or instr.calls(ASSUME)
                or (instr.op == "load" and (addresses.of(instr.args[0]), instr.type) in read_anyway)
                or (instr.op == "load" and _is_in_variable(head, instr, memory, tables))
            )
        ]
        if not risky or (
            all(instr.op == "load" and instr in safe for instr in risky)
            and zero_bits.assume_aligned(risky, finder())
        ):
            for instr in code:
                instr.flags = instr.flags if instr.type.kind == "float" else ()
            builder, choices = Builder(function, block), dict[Value, Value]()
            block.instrs.pop()
            for arm, instr in [(each, i) for each in arms for i in each.instrs[:-1]]:
                if instr.calls(ASSUME):
                    tests = [instr.args[0], TRUE][:: 1 if arm is branch.blocks[0] else -1]
                    instr.args[0] = builder.select(branch.args[0], *tests)
                builder.add(instr)
            for phi in end.phis:
                sides = (phi.incoming(b if b in arms else block) for b in branch.blocks)
                choices[phi] = builder.select(branch.args[0], *sides)
            builder.jump(end)
            del end.instrs[: len(choices)]
            edit.replace(function, choices)
            changed = True
    return changed


def _is_in_variable(head: Head, load: Instr, memory: Memory, tables: Tables) -> bool:
    """Whether every thread's address is inside and aligned."""
    (origin,) = memory.targets[load]
    offsets = tables.inside(load, head.shared_size(origin))
    return offsets is not None and not any(offset % alignment_of(load) for offset in offsets)
