"""Reduces vectors across their lanes. Float sums, whose order is fixed, go several at a time.

Each step adds lanes whose numbers differ in one bit. Inside a register that takes shuffles, and
would leave it half empty. So two registers become one, and these may belong to different sums.
"""

from __future__ import annotations

from collections.abc import Sequence

from ...ir import edit
from ...ir.builder import Builder
from ...ir.cfg import Graph
from ...ir.values import Block, Function, Instr, Value
from ...passes.divergence import Divergence
from ...passes.reductions import combine, identity, order_matters
from ..abi import LANES
from ..lanes import Lanes

_PREFIX = "anymetal.reduce."
_MOST_TOGETHER = 8
_LANE_BITS = LANES.bit_length() - 1
_BLOCK_BYTES = 16  # shuffles are cheapest if they stay inside these, or move them whole


def reduce(lanes: Lanes, op: str, vectors: Sequence[Value], mask: Value) -> list[Value]:
    builder, element = lanes.builder, vectors[0].type.element
    vectors = [builder.select(mask, vector, identity(op, element)) for vector in vectors]
    if order_matters(op, element):
        return _Tree(lanes, op, vectors).results()
    return [_by_halves(builder, op, vector) for vector in vectors]


def _by_halves(builder: Builder, op: str, vector: Value) -> Value:
    while (half := vector.type.count // 2) > 0:
        low, high = (builder.shuffle(vector, range(start, start + half)) for start in (0, half))
        vector = combine(builder, op, low, high)
    return builder.extract(vector, 0)


class _Tree:
    """A number's place is its vector's number times 32, plus its lane. Each bit of that is a bit
    of the position in a register, or else of the register's key."""

    def __init__(self, lanes: Lanes, op: str, vectors: Sequence[Value]) -> None:
        self._lanes, self._op, self._count = lanes, op, len(vectors)
        size = vectors[0].type.element.size
        self._width = min(LANES, lanes.target.vector_bytes // size)
        self._in_block = (_BLOCK_BYTES // size).bit_length() - 1
        self._inside = list(range(self._width.bit_length() - 1))
        self._outside = list(range(len(self._inside), _LANE_BITS + (len(vectors) - 1).bit_length()))
        self._registers = {
            number * LANES + first: lanes.builder.shuffle(vector, range(first, first + self._width))
            for number, vector in enumerate(vectors)
            for first in range(0, LANES, self._width)
        }

    def results(self) -> list[Value]:
        for bit in range(_LANE_BITS):
            self._step(bit)
        found = []
        for place in range(0, self._count * LANES, LANES):
            key = sum(place & 1 << bit for bit in self._outside)
            position = sum((place >> bit & 1) << n for n, bit in enumerate(self._inside))
            found.append(self._lanes.builder.extract(self._registers[key], position))
        return found

    def _step(self, bit: int) -> None:
        builder, op, positions = self._lanes.builder, self._op, range(self._width)
        if bit in self._outside:
            self._registers = {key: combine(builder, op, *pair) for key, pair in self._pairs(bit)}
            return
        at = self._inside.index(bit)
        if not self._outside:
            (only,) = self._registers.values()
            partners = self._shuffle(only, [position ^ 1 << at for position in positions])
            self._registers = {0: combine(builder, op, only, partners)}
            return
        # The bits above it in its block, or among the blocks, move down, and a key's bit comes in.
        before, new = [*self._inside, self._outside[-1]], self._outside[-1]
        self._inside.insert(self._in_block if at < self._in_block else len(self._inside), new)
        del self._inside[at]
        even = [
            sum((position >> n & 1) << before.index(b) for n, b in enumerate(self._inside))
            for position in positions
        ]
        orders = even, [position | 1 << at for position in even]
        self._registers = {
            key: combine(builder, op, *(self._shuffle(low, order, high) for order in orders))
            for key, (low, high) in self._pairs(new)
        }

    def _pairs(self, bit: int) -> list[tuple[int, tuple[Value, Value]]]:
        """Takes that bit out of the keys. An odd vector pairs with itself."""
        self._outside.remove(bit)
        lows = ((key, low) for key, low in self._registers.items() if not key >> bit & 1)
        return [(key, (low, self._registers.get(key | 1 << bit, low))) for key, low in lows]

    def _shuffle(self, first: Value, order: list[int], second: Value | None = None) -> Value:
        """LLVM would make slow horizontal additions of it."""
        builder = self._lanes.builder
        return builder.intrinsic("arithmetic.fence", builder.shuffle(first, order, second))


class Reductions:
    """A sum also computes the later ones that the same lanes make of values that exist already."""

    def __init__(
        self, lanes: Lanes, function: Function, graph: Graph, divergence: Divergence
    ) -> None:
        self._lanes, self._graph, self._parted_by = lanes, graph, divergence.parted_by
        self._groups: dict[Instr, list[Instr]] = {}
        calls = [
            instr
            for block in graph.order
            for instr in block.instrs
            if instr.calls(_PREFIX) and order_matters(instr.name.split(".")[2], instr.type)
        ]
        self._homes: dict[Value, Block] = edit.homes(function) if len(calls) > 1 else {}
        self._positions = {instr: position for position, instr in enumerate(self._homes)}
        while calls:
            first, *nearby = calls[: 2 * _MOST_TOGETHER]
            others = [call for call in nearby if self._can_join(first, call)]
            self._groups[first] = group = [first, *others[: _MOST_TOGETHER - 1]]
            calls = [call for call in calls if call not in group]

    def _is_before(self, value: Value, instr: Instr) -> bool:
        if value not in self._homes:
            return True
        above, block = self._homes[value], self._homes[instr]
        if above is block:
            return self._positions[value] < self._positions[instr]
        return self._graph.dominates(above, block)

    def _can_join(self, first: Instr, later: Instr) -> bool:
        here, there, value = self._homes[first], self._homes[later], later.args[0]
        is_alike = later.name == first.name and self._parted_by[here] == self._parted_by[there]
        is_in_reach = self._graph.loop_of[here] is self._graph.loop_of[there]
        return (
            is_alike and is_in_reach and all(map(self._is_before, (first, value), (later, first)))
        )

    def emit(self, call: Instr, mask: Value) -> Value:
        lanes, group = self._lanes, self._groups.get(call, [call])

        def compute() -> Value:
            vectors = [lanes.vector(member.args[0]) for member in group]
            own, *others = reduce(lanes, call.name.split(".")[2], vectors, mask)
            for member, result in zip(group[1:], others, strict=True):
                lanes.remember((member, mask), lambda result=result: result)  # type: ignore[misc]
            return own

        return lanes.remember((call, mask), compute)
