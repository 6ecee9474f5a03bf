"""Asks for device memory that a loop will read later, where no processor would predict it.

A loop with a barrier in it usually copies a tile, whose rows are far apart, and then works on it
for a long time: it gets the next tile, as that work starts. Asking while it still waits for this
tile would only make it wait for both. In a loop such as `i += threads`, a SIMD group reads a
little and skips the share of all the others: it gets what it reads several iterations on, and
likewise what it writes. In a kernel with barriers, a load outside loops gets what the next
threadgroup will read. So do the loads and stores of a loop that goes down the rows of one tile.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from typing import NamedTuple

from ...ir import effects
from ...ir.cfg import Graph, Loop
from ...ir.types import CONSTANT, DEVICE, I32, I64, VOID
from ...ir.values import Const, Instr, Value
from ..addresses.patterns import Patterns
from ..addresses.sums import Sum, address_sum, sum_of
from ..lanes import FULL, Lanes
from .memory import lane_addresses

_LINE = 64
_SHORT_ITERATIONS_AHEAD = 8
_LONG_STEP = 1024
_FOR_READING, _DATA = Const(I32, 0), Const(I32, 1)
_INTO_LEVEL_1, _INTO_LEVEL_2 = Const(I32, 3), Const(I32, 2)
_MOST_LINES_STORED = 8  # a store to more takes about as long as its prefetches would


class Advance(NamedTuple):
    access: Instr
    last: int  # the offset of the last byte that a thread reads beside it
    step: Sum  # the bytes by which each iteration moves it on
    by_tile: bool


def find_advances(graph: Graph, varying: set[Value], group: Value) -> dict[Instr, list[Advance]]:
    """The accesses that are worth it, by the instruction after which to ask.

    `group` is the threadgroup's position along x.
    """
    advances: dict[Instr, list[Advance]] = {}
    barriers = {}
    for block in graph.order:
        barrier = None
        for instr in reversed(block.instrs):
            barrier = instr if instr.calls(effects.BARRIER) else barrier
            barriers[instr] = barrier or instr
    has_barriers = any(instr.calls(effects.BARRIER) for instr in barriers)
    for loop in [*graph.loops, graph.root]:
        blocks = graph.blocks_of(loop) if loop.parent else graph.order
        inside: set[Value] = {instr for block in blocks for instr in block.instrs}
        own = [i for b in blocks if graph.loop_of[b] is loop for i in b.instrs]
        by_tile = any(i.calls(effects.BARRIER) for i in (own if loop.parent else barriers))
        if (loop.children or not loop.parent) and not by_tile:
            continue
        for first, last in _accesses_by_line(
            own, varying, ("load",) if by_tile else ("load", "store")
        ):
            address = address_sum(first.args[0])
            if not loop.parent:
                step = _to_next_group(address.factors, group)
            else:
                step = _advance(loop, [(address.root, 1), *address.factors], inside, varying)
            if step and (by_tile or _skips(step)):
                advance = Advance(first, last, step, by_tile)
                advances.setdefault(barriers[first], []).append(advance)
            elif has_barriers and not by_tile and not step:
                step = _to_next_tile(address.factors, group, inside | varying)
                if step and _goes_by_rows(loop, address.factors):
                    advances.setdefault(first, []).append(Advance(first, last, step, True))
    return advances


def _accesses_by_line(
    instrs: list[Instr], varying: set[Value], ops: tuple[str, ...]
) -> Iterator[tuple[Instr, int]]:
    """The first access of each cache line, and the offset of the last byte that is moved there."""
    lines: dict[Hashable, list[tuple[int, Instr]]] = {}
    for instr in instrs:
        if instr.op in ops and instr.space in (DEVICE, CONSTANT) and instr.args[0] in varying:
            address = address_sum(instr.args[0])
            line = (address.key, address.offset // _LINE)
            lines.setdefault(line, []).append((address.offset, instr))
    for found in lines.values():
        start, first = min(found, key=lambda pair: pair[0])
        yield (
            first,
            max(offset + effects.moved_type(each).size for offset, each in found) - start - 1,
        )


def _to_next_group(terms: list[tuple[Value, int]], group: Value) -> Sum | None:
    """A worker runs threadgroups in a row. The processor foresees short steps by itself."""
    step = sum(factor for term, factor in terms if term is group)
    return Sum({}, step) if step >= _LONG_STEP else None


def _goes_by_rows(loop: Loop, terms: list[tuple[Value, int]]) -> bool:
    counters = loop.header.phis
    return any(c in row.factors for row, _, _ in _products(terms) for c in counters)


def _to_next_tile(terms: list[tuple[Value, int]], group: Value, changing: set[Value]) -> Sum | None:
    """It may lie to the side of this one, or below it."""
    factors = {
        length: factor * row.factors[group]
        for row, length, factor in _products(terms)
        if group in row.factors and length not in changing
    }
    constant = sum(factor for term, factor in terms if term is group)
    return Sum(factors, constant) if factors or constant else None


def _products(terms: list[tuple[Value, int]]) -> Iterator[tuple[Sum, Value, int]]:
    """Each way to read a term as `row * length`, and its factor."""
    for term, factor in terms:
        if isinstance(term, Instr) and term.op == "mul":
            for row, length in (term.args, term.args[::-1]):
                yield sum_of(row), length, factor


def _skips(step: Sum) -> bool:
    return bool(step.factors) or abs(step.constant) > 2 * _LINE


def _advance(
    loop: Loop, terms: list[tuple[Value, int]], inside: set[Value], varying: set[Value]
) -> Sum | None:
    factors: dict[Value, int] = {}
    constant = 0
    for counter in loop.header.phis:
        following = counter.incoming(loop.latches[0])
        for factor in (factor for term, factor in terms if term is counter):
            step = _through_phis(sum_of(following), counter, loop)
            if step.factors.pop(counter, 0) != 1 or any(
                t in inside or t in varying for t in step.factors
            ):
                return None
            constant += factor * step.constant
            for term, times in step.factors.items():
                factors[term] = factors.get(term, 0) + factor * times
    return Sum(factors, constant) if factors or constant else None


def _through_phis(following: Sum, counter: Instr, loop: Loop) -> Sum:
    """Where paths through the loop advance a counter each in its own way, any that moves it."""
    work, seen = [following], set(loop.header.phis)
    for found in work:  # it grows meanwhile
        if counter in found.factors and (found.constant or len(found.factors) > 1):
            return found
        for term in found.factors:
            if isinstance(term, Instr) and term.op == "phi" and term not in seen:
                seen.add(term)
                work += map(sum_of, term.args)
    return following


def prefetch(lanes: Lanes, patterns: Patterns, advance: Advance) -> None:
    """A prefetch cannot fault, so neither the mask nor a pattern's checks matter."""
    builder, access = lanes.builder, advance.access
    distance: Value = Const(I64, advance.step.constant)
    for term, factor in advance.step.factors.items():
        step = builder.binary("mul", builder.resize(lanes.scalar(term), I64, signed=True), factor)
        distance = builder.binary("add", distance, step)
    distance = builder.binary("mul", distance, 1 if advance.by_tile else _SHORT_ITERATIONS_AHEAD)

    def ask(address: Value) -> None:
        ahead = builder.gep(address, distance)
        level = _INTO_LEVEL_1 if advance.by_tile else _INTO_LEVEL_2
        builder.call("llvm.prefetch.p0", VOID, ahead, _FOR_READING, level, _DATA)

    if pattern := patterns.of(access.args[0]):
        places = zip(pattern.classes, pattern.offsets, strict=True)
        lines = dict.fromkeys((class_, offset // _LINE) for class_, offset in places)
        if access.op == "store" and len(lines) > _MOST_LINES_STORED:
            return
        for class_, line in lines:
            ask(builder.gep(pattern.bases[class_], line * _LINE))
        # Few arrays start on a line, and one line that is missing makes the whole tile wait.
        for class_, (_, high) in enumerate(pattern.ranges() if advance.by_tile else ()):
            ask(builder.gep(pattern.bases[class_], high + advance.last))
    elif advance.by_tile:
        addresses = lane_addresses(lanes, access.args[0], 1)
        ends = [0, advance.last] if _skips(advance.step) else [advance.last]

        def ask_for_lane(lane: Value) -> None:
            for end in ends:
                ask(builder.gep(addresses(lane), end))

        lanes.for_each_lane(FULL, ask_for_lane)
