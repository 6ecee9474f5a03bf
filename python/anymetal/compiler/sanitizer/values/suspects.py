"""The call that makes a value undefined while a condition holds.

    %s = anymetal.suspect.<event>.<types>|<subject>(%value, %bits, %detail, %variable)

It gives its value. `bits` is a condition, or says which bits are undefined. The rest is for the
message. The call is opaque, so it stands in a select, which the optimiser folds where it can:

    %q = udiv %a, %b   ->   select (%b == 0), suspect(%q, %b == 0), %q
"""

from __future__ import annotations

from typing import NamedTuple

from ...ir import edit, effects, entry, types
from ...ir.builder import Builder
from ...ir.types import FLOAT, HALF, I32, I64
from ...ir.values import Const, Function, Instr, Module, Value, is_same, uniform_bits, zero
from ..host import BY_ADDRESS, Event

_OF_COMPARISONS = (Event.NAN_TEST, Event.SUBNORMAL)
_LEAST_ADDEND = 77 << 23  # the bits of 2^-50


class Cause(NamedTuple):
    event: Event
    subject: str = ""

    @staticmethod
    def of(call: Instr) -> Cause:
        head, _, subject = call.name.removeprefix(effects.SUSPECT).partition("|")
        return Cause(Event(int(head.partition(".")[0])), subject)


# It counts only if the optimiser finds its detail to be a constant.
IF_CONSTANT = Cause(Event.NAN_TEST, "an equality test")


def suspect(
    builder: Builder,
    cause: Cause,
    value: Value,
    bits: Value,
    detail: Value | None = None,
    variable: Value | None = None,
) -> Value:
    args = value, bits, detail or zero(I64), variable or Const(I32, BY_ADDRESS)
    spelled = ".".join(types.mangled(arg.type) for arg in args[:3])
    name = f"{effects.SUSPECT}{cause.event.value}.{spelled}|{cause.subject}"
    return builder.call(name, value.type, *args)


def suspect_if(
    builder: Builder, cause: Cause, value: Value, condition: Value, detail: Value | None = None
) -> Value:
    """For code that is still to be optimised."""
    if uniform_bits(condition) == 0:
        return value
    return builder.select(condition, suspect(builder, cause, value, condition, detail), value)


def is_suspect(value: Value) -> bool:
    return isinstance(value, Instr) and value.calls(effects.SUSPECT)


def tidy_suspects(module: Module) -> None:
    """Leave the calls without their selects, and none in a pure function, which is not followed."""
    for name, function in module.functions.items():
        if any(map(is_suspect, function.instrs())):
            edit.rewrite(function, _tidy)
            if name != entry.NAME:
                trust(function)
            edit.remove_dead_code(function)


def trust(function: Function) -> None:
    edit.rewrite(function, lambda _, instr: instr.args[0] if is_suspect(instr) else None)


def _has_no_subnormal(call: Instr) -> bool:
    """Whether what would have to be one is never that small, as in `rsqrt(x + 1e-5f)`."""
    result, _, shown, _ = call.args
    if Cause.of(call).subject == "division":
        return isinstance(result, Instr) and result.op == "fdiv" and _is_coarse(result.args[1])
    while isinstance(shown, Instr) and shown.op in ("zext", "bitcast"):
        shown = shown.args[0]
    return Cause.of(call).subject != "comparison" and _is_coarse(shown)


def _is_coarse(value: Value) -> bool:
    """Whether it is 0 or far above the subnormals, as even a sum that cancels is."""
    if not isinstance(value, Instr) or value.type is not FLOAT:
        return False
    if value.op in ("uitofp", "sitofp") or (value.op == "fpext" and value.args[0].type is HALF):
        return True
    terms = value.args if value.op in ("fadd", "fsub") else []
    terms = value.args[2:] if value.calls(("llvm.fma.", "llvm.fmuladd.")) else terms
    return any(isinstance(t, Const) and t.bits & 0x7FFFFFFF >= _LEAST_ADDEND for t in terms)


def _needs_constant(call: Instr) -> bool:
    return Cause.of(call) == IF_CONSTANT and not isinstance(call.args[2], Const)


def _tidy(builder: Builder, instr: Instr) -> Value | None:
    if is_suspect(instr) and _needs_constant(instr):
        return instr.args[0]
    if instr.op != "select":
        return None
    condition, then, otherwise = instr.args
    if isinstance(then, Instr) and is_suspect(then) and is_same(then.args[0], otherwise):
        if Cause.of(then).event is Event.SUBNORMAL and _has_no_subnormal(then):
            return otherwise
        return builder.add(then.copy(then.type, [otherwise, condition, *then.args[2:]]))
    test = condition
    while isinstance(test, Instr) and is_suspect(test) and Cause.of(test).event in _OF_COMPARISONS:
        test = test.args[0]
    # `a > b ? a : b` tests for nothing: it is a maximum, and either result will do.
    if isinstance(test, Instr) and test.op == "fcmp" and test.name[1:] not in ("eq", "ne"):
        sides = (side for side in (then, otherwise) if side.type is test.args[0].type)
        if sum(any(is_same(side, arg) for arg in test.args) for side in sides) == 2:
            instr.args[0] = test
    return None
