"""Estimates how far an address moves from one iteration, or one threadgroup, to the next."""

from __future__ import annotations

from collections.abc import Sequence

from ...ir.builder import Builder
from ...ir.cfg import Loop
from ...ir.types import I64
from ...ir.values import Const, Instr, Value, zero
from ...passes.intrinsics import base_name
from ..addresses.sums import sum_of

_LEAST_AHEAD = 4096  # bytes, which take about as long to work on as a cache miss lasts
_MOST_AHEAD = 1 << 18
_ITERATIONS_AHEAD = 8
_KEEP_SLOPE = ("zext", "sext", "trunc", "freeze")


def axes_of(value: Value, group: Sequence[Value]) -> frozenset[int]:
    """Those of the threadgroup's position that it is computed from."""
    seen, work = {value}, [value]
    for found in work:  # it grows meanwhile
        if isinstance(found, Instr) and found not in group:
            work += (new := [arg for arg in found.args if arg not in seen])
            seen.update(new)
    return frozenset(axis for axis, position in enumerate(group) if position in seen)


class _Slopes:
    """As if nothing wrapped. What is not linear counts as standing still."""

    def __init__(self, builder: Builder, steps: dict[Value, Value], entries: dict[Value, Value]):
        self._builder, self._known, self._entries = builder, dict(steps), entries

    def of(self, value: Value) -> Value:
        if isinstance(value, Instr) and value not in self._known:
            self._known[value] = self._derive(value)
        return self._known.get(value, zero(I64))

    def _derive(self, instr: Instr) -> Value:
        builder, op, args = self._builder, instr.op, instr.args
        if instr in self._entries:
            return self.of(self._entries[instr])
        if op in _KEEP_SLOPE:
            return self.of(args[0])
        is_sum = op in ("add", "sub", "gep") or "disjoint" in instr.flags
        if is_sum or base_name(instr) in ("smin", "umin"):
            factor = {"sub": -1, "gep": instr.number}.get(op, 1)
            return builder.binary(
                "add", self.of(args[0]), builder.binary("mul", self.of(args[1]), factor)
            )
        if op == "mul":
            left, right = (
                builder.binary("mul", builder.resize(b, I64, True), self.of(a))
                for a, b in (args, args[::-1])
            )
            return builder.binary("add", left, right)
        if op in ("shl", "lshr", "ashr", "udiv", "sdiv") and isinstance(args[1], Const):
            number = Const(I64, args[1].bits if op.endswith("div") else args[1].bits % I64.bits)
            return builder.binary(op, self.of(args[0]), number) if number.bits else zero(I64)
        return zero(I64)


class Lookahead:
    """A processor does not foresee the short rows of a matrix, several of which are read at once.

    A worker runs threadgroups in a row, so the loop asks for what the next one reads in its place.
    Where that is far off, or the loop itself leaps further, it asks for a later iteration.
    """

    def __init__(self, builder: Builder, loop: Loop, group: Sequence[Value]) -> None:
        self._builder, header = builder, loop.header
        counters = [phi for phi in header.phis if phi.type.kind != "float"]
        entries: dict[Value, Value] = {p: p.args[1 - p.blocks.index(header)] for p in counters}
        self._by_group = [_Slopes(builder, {axis: Const(I64, 1)}, entries) for axis in group]
        self._by_iteration = _Slopes(builder, {p: self._step(p, loop) for p in counters}, {})

    def _step(self, phi: Instr, loop: Loop) -> Value:
        builder, (factors, constant) = self._builder, sum_of(phi.incoming(loop.header))
        if factors.pop(phi, 0) != 1 or any(term in loop.header.instrs for term in factors):
            return zero(I64)
        total: Value = Const(I64, constant)
        for term, factor in factors.items():
            if term.type.kind == "int":
                step = builder.binary("mul", builder.resize(term, I64, True), factor)
                total = builder.binary("add", total, step)
        return total

    def distance(self, address: Value, axis: int | None) -> Value:
        """`axis` is the one along which threadgroups read other bytes."""
        builder, iteration = self._builder, self._by_iteration.of(address)
        group = zero(I64) if axis is None else self._by_group[axis].of(address)
        is_next = builder.binary(
            "and",
            builder.compare("ult", iteration, group),
            builder.compare("ule", group, _MOST_AHEAD),
        )
        zeros = builder.intrinsic("ctlz", group, Const(is_next.type, 0))
        missing = builder.intrinsic("usub.sat", zeros, Const(I64, 64 - _LEAST_AHEAD.bit_length()))
        later = builder.binary("mul", iteration, _ITERATIONS_AHEAD)
        return builder.select(is_next, builder.binary("shl", group, missing), later)
