"""Takes a threadgroup's SIMD groups in turn through a body that stops at barriers.

A *phase* is code that runs between stops. Each gets a loop of its own over the SIMD groups, which
LLVM then optimises as any short loop. Where a phase starts at one place and ends at one stop, all
SIMD groups go on together, and nothing need be noted:

    for each SIMD group: first phase
    for each SIMD group: second phase

From the first phase that can end in several ways on, each SIMD group has its place in a table:

    do:                                      # a round
      while SIMD groups are left:
        take the next one, and enter the phase of its place
          do: run it, and note where it stops
          while the one after it has the same place
    while any has stopped

A SIMD group may also yield. While any has, those at a barrier stay there.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ...ir import types
from ...ir.builder import Builder
from ...ir.types import I8, I16, I32, VOID
from ...ir.values import Aggregate, Block, Const, Instr, Value, constant, zero
from ..abi import LANES, MAX_THREADS

MOST_SIMDGROUPS = MAX_THREADS // LANES
_FINISHED, _NO_SIMDGROUP = -1, -2  # places. The body starts at 0, and goes on after stop n at n + 1
_WAITS, _YIELDS = 1, 2  # bits that say how SIMD groups have stopped in a round


class Stop(NamedTuple):
    before: Block  # it has no terminator
    after: Block
    waits: bool


class Body(NamedTuple):
    blocks: list[Block]
    last: Block  # it has no terminator
    stops: Sequence[Stop]
    # Writes the values of the SIMD group with that index, and gives them by the body's names.
    bind: Callable[[Builder, Value], dict[Value, Value]]


class _Phase:
    def __init__(self) -> None:
        self.blocks: list[Block] = []
        self.starts: dict[int, Block] = {}  # by place
        self.ends: dict[Block, int] = {}  # with the place at which the SIMD group then is
        self.enter = Block()


def run_in_phases(builder: Builder, once: Builder, body: Body, count: Value) -> None:
    """Go on from the builder's block, and leave it in one where all SIMD groups have finished."""
    stops = sorted(body.stops, key=lambda stop: not stop.waits)
    phases, place = _find_phases(body, stops), 0
    while place != _FINISHED:
        phase = next(phase for phase in phases if place in phase.starts)
        if len(phase.starts) > 1 or len(phase.ends) != 1:
            _Rounds(builder, once, body, stops, count).run(phases, place)
            return
        index = _begin(builder, body, phase, zero(I32))
        builder.jump(phase.starts[place])
        ((builder.block, place),) = phase.ends.items()
        _repeat(builder, index, lambda following: builder.compare("ult", following, count))
        phases.remove(phase)
    assert not phases


def _find_phases(body: Body, stops: list[Stop]) -> list[_Phase]:
    """Places from which the same block can be reached share a phase, so no code is copied."""
    starts = {body.blocks[0]: 0} | {stop.after: n + 1 for n, stop in enumerate(stops)}
    ends = {body.last: _FINISHED} | {stop.before: n + 1 for n, stop in enumerate(stops)}
    neighbours: dict[Block, list[Block]] = {block: [] for block in body.blocks}
    for block in body.blocks:
        for successor in () if block in ends else block.successors:
            neighbours[block].append(successor)
            neighbours[successor].append(block)
    phases: list[_Phase] = []
    seen: set[Block] = set()
    for start in starts:
        if start in seen:
            continue
        phases.append(phase := _Phase())
        phase.blocks.append(start)
        seen.add(start)
        for block in phase.blocks:
            found = [other for other in dict.fromkeys(neighbours[block]) if other not in seen]
            seen.update(found)
            phase.blocks += found
        phase.starts = {starts[block]: block for block in phase.blocks if block in starts}
        phase.ends = {block: ends[block] for block in phase.blocks if block in ends}
    return phases


class _Index(NamedTuple):
    phi: Instr
    head: Block


def _begin(builder: Builder, body: Body, phase: _Phase, first: Value) -> _Index:
    """Open the phase's loop. The builder is left in its head, which has no terminator."""
    before = builder.block
    builder.jump(head := Block())
    builder.start(head)
    index = builder.phi((first, before))
    own = body.bind(builder, index)
    for block in phase.blocks:
        for instr in block.instrs:
            instr.args = [own.get(arg, arg) for arg in instr.args]
    return _Index(index, head)


def _repeat(builder: Builder, index: _Index, goes_on: Callable[[Value], Value]) -> Value:
    """Close that loop. Returns the index at which it ends."""
    following = builder.binary("add", index.phi, 1)
    builder.branch(goes_on(following), index.head, after := Block())
    index.phi.add_incoming(following, builder.block)
    builder.start(after)
    return following


class _Rounds:
    """Its variables are on the stack, from where LLVM puts them into registers."""

    def __init__(
        self, builder: Builder, once: Builder, body: Body, stops: list[Stop], count: Value
    ) -> None:
        self.builder, self.once, self.body, self.count = builder, once, body, count
        self.barriers = sum(stop.waits for stop in stops)  # they come first among the stops
        self.has_yields = self.barriers < len(stops)
        self.type = I8 if len(stops) < 126 else I16 if len(stops) < 32766 else I32
        self.places = builder.alloca(types.array(self.type, MOST_SIMDGROUPS + 1), 64)
        self.index, self.stopped, self.held = (builder.alloca(I32) for _ in range(3))
        self.next = Block()

    def run(self, phases: list[_Phase], first: int) -> None:
        builder, round_head, round_end, skip = self.builder, Block(), Block(), Block()
        builder.store(self.places, self._all_at(first), 64)
        self._set(self.stopped, 0)
        builder.jump(round_head)

        builder.start(round_head)
        yielded = builder.compare("uge", self._get(self.stopped), _YIELDS)
        self._set(self.held, builder.select(yielded, Const(I32, self.barriers), 0))
        self._set(self.stopped, 0)
        self._set(self.index, 0)
        builder.jump(self.next)

        builder.start(self.next)
        index = self._get(self.index)
        place = self._place_of(index)
        if self.has_yields:
            number = builder.binary("sub", builder.resize(place, I32), 1)
            is_held = builder.compare("ult", number, self._get(self.held))
            self._note_stop(builder.select(is_held, Const(I32, _WAITS), 0))
            place = builder.select(is_held, Const(self.type, _FINISHED), place)
        targets = {start: phase.enter for phase in phases for start in phase.starts}
        _switch(builder, place, {_NO_SIMDGROUP: round_end, **targets, _FINISHED: skip})

        builder.start(skip)
        self._set(self.index, builder.binary("add", index, 1))
        builder.jump(self.next)

        for phase in phases:
            only = len(phase.starts) == 1
            self._phase(phase, index, Const(self.type, *phase.starts) if only else place)

        builder.start(round_end)
        builder.branch(
            builder.compare("ne", self._get(self.stopped), 0), round_head, end := Block()
        )
        builder.start(end)

    def _phase(self, phase: _Phase, first: Value, place: Value) -> None:
        builder, latch = self.builder, Block()
        builder.start(phase.enter)
        index = _begin(builder, self.body, phase, first)
        _switch(builder, place, phase.starts)
        for builder.block, stop in phase.ends.items():
            builder.store(self._slot(index.phi), Const(self.type, stop), self.type.size)
            if stop != _FINISHED:
                self._note_stop(Const(I32, _WAITS if stop <= self.barriers else _YIELDS))
            builder.jump(latch)
        builder.start(latch)
        end = _repeat(builder, index, lambda n: builder.compare("eq", self._place_of(n), place))
        self._set(self.index, end)
        builder.jump(self.next)

    def _all_at(self, place: int) -> Value:
        """The table for a new threadgroup. A mark follows the last SIMD group."""
        once, row = self.once, types.vector(self.type, MOST_SIMDGROUPS)
        end = once.gep(self.places, MOST_SIMDGROUPS, self.type.size)
        once.store(end, Const(self.type, _NO_SIMDGROUP), self.type.size)
        indices = Aggregate(row, [Const(self.type, n) for n in range(MOST_SIMDGROUPS)])
        count = once.splat(once.resize(self.count, self.type), MOST_SIMDGROUPS)
        return once.select(once.compare("ult", indices, count), constant(row, place), _NO_SIMDGROUP)

    def _slot(self, index: Value) -> Value:
        return self.builder.gep(self.places, index, self.type.size)

    def _place_of(self, index: Value) -> Value:
        return self.builder.load(self.type, self._slot(index), self.type.size)

    def _note_stop(self, bits: Value) -> None:
        self._set(self.stopped, self.builder.binary("or", self._get(self.stopped), bits))

    def _get(self, variable: Value) -> Value:
        return self.builder.load(I32, variable, I32.size)

    def _set(self, variable: Value, value: Value | int) -> None:
        self.builder.store(
            variable, Const(I32, value) if isinstance(value, int) else value, I32.size
        )


def _switch(builder: Builder, place: Value, targets: dict[int, Block]) -> None:
    """The last target is for any other place too."""
    *cases, last = targets
    switch = builder.emit("switch", VOID, place)
    switch.blocks = [targets[last], *(targets[case] for case in cases)]
    switch.indices = [Const(place.type, case).bits for case in cases]
