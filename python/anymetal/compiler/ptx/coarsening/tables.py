"""Computes, for every thread of a threadgroup, the integers that follow from its index alone."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from ...ir import effects, entry
from ...ir.addresses import split_pointer
from ...ir.builder import Builder
from ...ir.folding import fold_binary, fold_cast, fold_compare
from ...ir.types import I32
from ...ir.values import BINARY, Argument, Const, Instr, Value, to_signed
from ..abi import LANES

Table = tuple[int, ...]  # by thread index

_EXTREMES = {"smin": "slt", "smax": "sgt", "umin": "ult", "umax": "ugt"}
_LANE_BITS = LANES.bit_length() - 1


class Tables:
    def __init__(self, group_size: Sequence[int]) -> None:
        self._size, self.threads = group_size, math.prod(group_size)
        self._known: dict[Value, Table | None] = {}

    def of(self, value: Value) -> Table | None:
        """Its bits, unsigned."""
        if value not in self._known:
            found = self._derive(value) if value.type.kind == "int" else None
            mask = (1 << value.type.bits) - 1
            self._known[value] = found and tuple(number & mask for number in found)
        return self._known[value]

    def offsets(self, pointer: Value) -> Table | None:
        """From the start of its variable."""
        root, terms, constant = split_pointer(pointer)
        return None if isinstance(root, Instr) else self.total(terms, constant)

    def inside(self, access: Instr, size: int) -> Table | None:
        """Its offsets, if no thread's leaves a variable of that size."""
        offsets, last = self.offsets(access.args[0]), size - effects.moved_type(access).size
        return offsets if offsets and 0 <= min(offsets) <= max(offsets) <= last else None

    def total(self, terms: list[tuple[Value, int]], constant: int) -> Table | None:
        """Of signed indices with their scales."""
        offsets = [constant] * self.threads
        for index, scale in terms:
            if not (table := self.of(index)):
                return None
            half, numbers = 1 << index.type.bits - 1, zip(offsets, table, strict=True)
            offsets = [offset + scale * ((n ^ half) - half) for offset, n in numbers]
        return tuple(offsets)

    def _derive(self, value: Value) -> Table | None:
        if isinstance(value, Const):
            return (value.bits,) * self.threads
        if isinstance(value, Argument):
            slot = entry.slot(value)
            return self._input(slot.role, slot.number)
        if not isinstance(value, Instr):
            return None
        if value.calls(effects.LANE):
            return self._input("thread_index_in_simdgroup", 0)
        if not (operation := _operation(value)):
            return None
        tables = [table for arg in value.args if (table := self.of(arg))]
        if len(tables) < len(value.args):
            return None
        results = [n for n in map(operation, *tables) if n is not None]
        return tuple(results) if len(results) == self.threads else None

    def _input(self, role: str, axis: int) -> Table | None:
        size, inputs = self._size, dict[str, Callable[[int], int]]()
        inputs["thread_index_in_threadgroup"] = lambda index: index
        inputs["thread_index_in_simdgroup"] = lambda index: index % LANES
        inputs["simdgroup_index_in_threadgroup"] = lambda index: index // LANES
        inputs["thread_position_in_threadgroup"] = lambda i: (
            i // math.prod(size[:axis]) % size[axis]
        )
        inputs["threads_per_threadgroup"] = lambda _: size[axis]
        inputs["simdgroups_per_threadgroup"] = lambda _: self.threads // LANES
        inputs["threads_per_simdgroup"] = inputs["thread_execution_width"] = lambda _: LANES
        return tuple(map(inputs[role], range(self.threads))) if role in inputs else None


def _operation(instr: Instr) -> Callable[..., int | None] | None:
    op, bits = instr.op, instr.args[0].type.bits if instr.args else 0
    if op in BINARY:
        return lambda left, right: fold_binary(op, left, right, bits)
    if op in ("zext", "sext", "trunc", "freeze"):
        return lambda n: to_signed(n, bits) if op == "sext" else fold_cast("zext", n, bits)
    if op == "icmp":
        return lambda left, right: int(fold_compare(instr.name, left, right, bits))
    if op == "select":
        return lambda condition, then, otherwise: then if condition else otherwise
    if instr.calls("llvm.") and (order := _EXTREMES.get(instr.name.split(".")[1])):
        return lambda left, right: left if fold_compare(order, left, right, bits) else right
    return None


def bit_steps(table: Table) -> list[int] | None:
    """What each bit of the thread's index adds to the first number, if that gives the others."""
    steps = [table[1 << place] - table[0] for place in range((len(table) - 1).bit_length())]
    expected = [table[0]]
    for step in steps:
        expected += [number + step for number in expected]
    return steps if tuple(expected[: len(table)]) == table else None


def add_bit_steps(builder: Builder, steps: Sequence[int]) -> Value:
    """The sum of those steps whose bits the thread's index has."""
    slot = entry.Slot("simdgroup_index_in_threadgroup", 0, -1)
    lane, simdgroup = builder.call(effects.LANE, I32), entry.argument(builder.function, slot, I32)
    total: Value = Const(I32, 0)
    for index, own in ((lane, steps[:_LANE_BITS]), (simdgroup, steps[_LANE_BITS:])):
        start = 0
        while start < len(own):
            width = 1
            while start + width < len(own) and own[start + width] == own[start] << width:
                width += 1
            field = builder.binary("and", builder.binary("lshr", index, start), (1 << width) - 1)
            total = builder.binary("add", total, builder.binary("mul", field, own[start]))
            start += width
    return total
