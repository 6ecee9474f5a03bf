"""Marks the shuffles, integer divisions and 8 x 8 accesses, before anything is inlined."""

from __future__ import annotations

import re

from ...ir import edit, effects
from ...ir.builder import Builder
from ...ir.types import I32, I64, VOID
from ...ir.values import DIVISIONS, TRUE, Const, Instr, Module, Value, uniform_bits
from ...metal_limits import SIMD_WIDTH
from ..host import Event
from . import matrices
from .suspects import Cause, suspect_if

_SHUFFLE = re.compile(r"air\.((simd|quad)_(?:broadcast|shuffle(\w*)))\.u\.i32")
_MATRIX_ACCESS = re.compile(r"air\.simdgroup_matrix_8x8_(load|store)\.")
_QUAD_WIDTH = 4


def is_builtin(function: str) -> bool:
    """Those of metal/builtins read inactive lanes and test for NaN on purpose."""
    return function.startswith(("air.", "builtin."))


def mark_operations(module: Module) -> None:
    for name, function in module.functions.items():
        if not is_builtin(name) and any(map(_may_be_marked, function.instrs())):
            edit.rewrite(function, _mark)


def _may_be_marked(instr: Instr) -> bool:
    return instr.op in DIVISIONS or instr.calls(("air.simd", "air.quad"))


def _mark(builder: Builder, instr: Instr) -> Value | None:
    if instr.op in DIVISIONS and not uniform_bits(instr.args[1]):
        cause = Cause(Event.DIVISION_BY_ZERO, "division" if "div" in instr.op else "remainder")
        result = builder.add(instr.copy(instr.type, instr.args))
        return suspect_if(builder, cause, result, builder.compare("eq", instr.args[1], 0))
    if instr.op != "call":
        return None
    if found := _MATRIX_ACCESS.match(instr.name):
        builder.call(f"{matrices.NOTE}simdgroup_{found[1]}", VOID)
    elif found := _SHUFFLE.fullmatch(instr.name):
        width = SIMD_WIDTH if found[2] == "simd" else _QUAD_WIDTH
        is_missing, lane = _source_lane(builder, instr, found[3] or "", width)
        result = builder.add(instr.copy(instr.type, instr.args))
        return suspect_if(builder, Cause(Event.INACTIVE_LANE, found[1]), result, is_missing, lane)
    return None


def _source_lane(builder: Builder, call: Instr, variant: str, width: int) -> tuple[Value, Value]:
    """Whether the lane that it reads is missing; and that lane, or else the argument's complement
    if that is too large to name one."""
    fills = "_fill_" in variant
    argument = builder.resize(call.args[2 if fills else 1], I32)
    count = builder.resize(call.args[3], I32) if fills else Const(I32, width)
    own, last = builder.call(effects.LANE, I32), builder.binary("sub", count, 1)
    position = builder.binary("and", own, last)
    step = {"xor": "xor", "up": "sub", "down": "add"}.get(variant.rpartition("_")[2])
    wanted = builder.binary(step, position, argument) if step else argument
    if variant in ("_up", "_down"):  # the specification has the lanes at the edge keep their own
        wanted = builder.select(builder.compare("ult", wanted, count), wanted, position)
    first = builder.binary("sub", own, position)
    lane = builder.binary("add", first, builder.binary("and", wanted, last))
    active = builder.call("anymetal.ballot", I32, TRUE)
    bit = builder.binary("and", builder.binary("lshr", active, lane), 1)
    is_missing = builder.compare("eq", bit, 0)
    if "rotate" not in variant:
        is_too_large = builder.compare("ugt", argument, count if fills else last)
        is_missing = builder.binary("or", is_missing, is_too_large)
        lane = builder.select(is_too_large, builder.invert(argument), lane)
    return is_missing, builder.resize(lane, I64, signed=True)
