"""Marks the results that Apple's arithmetic would change, before anything is inlined.

Its GPUs take a subnormal float or bfloat as 0. Under fast maths its compiler may assume that no
value is NaN or infinite. Its fast functions are the formulas of the specification's table 8.2.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Callable

from ...ir import edit, types
from ...ir.builder import Builder
from ...ir.types import BFLOAT, FLOAT, HALF, I64, Type
from ...ir.values import Const, Function, Instr, Module, Value, constant, uniform_bits
from ...records import Reflection
from ..host import Event
from .operations import is_builtin
from .suspects import IF_CONSTANT, Cause, suspect_if

# The functions of the standard library whose tests and divisions are the caller's own.
_OPERATORS = re.compile(
    r"_ZN7__metal(?:lt|gt|le|ge|eq|ne|dv)I|_ZN5metal(?:4fast|7precise)?\d+"
    r"(isnan|isinf|isfinite|isnormal|isordered|isunordered|step|sign|divide)[EI]"
)
_FUNCTION = re.compile(r"air\.(fast_)?(\w+)\.f32")
_OUR_OWN = ("stdlib", "tensors.")  # in a binary, as air/ names them
_INFINITY = {HALF: 0x7C00, BFLOAT: 0x7F80, FLOAT: 0x7F800000}
_NAN_CLASSES, _INFINITE_CLASSES = 3, 516  # of llvm.is.fpclass
_INFINITE_AT_ZERO = ("rsqrt", "log", "log2", "log10")

_Test = Callable[..., Value]


def is_users(function: Function, reflection: Reflection) -> bool:
    if reflection.get("optimised"):
        return not is_builtin(function.name) and not function.name.startswith(_OUR_OWN)
    return any(instr.location for instr in function.instrs())


def mark_numerics(module: Module, reflection: Reflection) -> None:
    is_fast = bool(reflection.get("fast_math"))
    for name, function in module.functions.items():
        if not is_builtin(name) and any(map(_may_be_marked, function.instrs())):
            operator = _OPERATORS.search(name)
            is_own = bool(operator) or is_users(function, reflection)
            test = (operator and operator[1]) or "a comparison"
            edit.rewrite(function, functools.partial(_mark, is_own, bool(operator), is_fast, test))


def _may_be_marked(instr: Instr) -> bool:
    return instr.op in ("fcmp", "fdiv") or instr.calls(("air.", "llvm.is.fpclass"))


def _mark(
    is_own: bool, is_operator: bool, is_fast: bool, test: str, builder: Builder, instr: Instr
) -> Value | None:
    if not _may_be_marked(instr) or not instr.args or instr.args[0].type.element not in _INFINITY:
        return None
    result: Value = builder.add(instr.copy(instr.type, instr.args))
    if instr.op == "call" and (found := _FUNCTION.fullmatch(instr.name)):
        return _mark_function(builder, result, found[2], bool(found[1]), instr.args)
    if not is_own:
        return result
    if instr.calls("llvm.is.fpclass") and is_fast:
        return _mark_classification(builder, instr, result, test)
    if instr.op == "fcmp" and is_fast and "reassoc" in instr.flags:  # a pragma may say otherwise
        result = _mark_fast_comparison(builder, instr, result, test)
        if is_operator and instr.name[1:] in ("eq", "ne"):
            result = _mark_equal_infinities(builder, instr, result)
    if instr.op in ("fcmp", "fdiv") and instr.args[0].type.element is not HALF:
        mark = _mark_comparison if instr.op == "fcmp" else _mark_division
        result = mark(builder, instr, result)
    return result


def _magnitude(builder: Builder, x: Value) -> Value:
    return builder.binary("and", builder.to_bits(x), (1 << x.type.element.bits - 1) - 1)


def _smallest_normal(type_: Type) -> int:
    return _INFINITY[type_.element] & -_INFINITY[type_.element]


def _is_subnormal(builder: Builder, x: Value) -> Value:
    less = builder.binary("sub", _magnitude(builder, x), 1)
    return builder.compare("ult", less, _smallest_normal(x.type) - 1)


def _is(builder: Builder, predicate: str, x: Value) -> Value:
    """Compares its magnitude with infinity's, so "ugt" finds a NaN."""
    return builder.compare(predicate, _magnitude(builder, x), _INFINITY[x.type.element])


def _shown(builder: Builder, *values: Value) -> Value:
    """As floats, for the message."""
    wide = [builder.cast("fpext", value, types.like(value.type, FLOAT)) for value in values]
    return builder.resize(builder.join_bits(wide), I64)


def _mark_comparison(builder: Builder, test: Instr, result: Value) -> Value:
    """A subnormal can only decide it against another, or against 0."""
    if test.name in ("ord", "uno", "true", "false"):
        return result
    a, b = test.args
    both = builder.binary("or", _magnitude(builder, a), _magnitude(builder, b))
    if any((uniform_bits(x) or 0) & _INFINITY[x.type.element] for x in test.args):
        return result
    of_zeros = constant(test.type, test.name[1:] in ("eq", "ge", "le"))
    differs = builder.binary("xor", builder.add(test.copy(test.type, test.args)), of_zeros)
    decides = builder.binary("and", builder.compare("ult", both, _smallest_normal(a.type)), differs)
    shown = _shown(builder, builder.select(_is_subnormal(builder, a), a, b))
    return suspect_if(builder, Cause(Event.SUBNORMAL, "comparison"), result, decides, shown)


def _mark_division(builder: Builder, division: Instr, result: Value) -> Value:
    a, b = division.args
    divides = _is_subnormal(builder, b)
    # A subnormal dividend matters only over a divisor that is nearly as small.
    limit = _smallest_normal(a.type) * 21  # 2^-106, whose exponent is 20 above the smallest
    is_small = builder.compare("ult", builder.binary("sub", _magnitude(builder, b), 1), limit)
    is_lost = builder.binary("and", is_small, _is_subnormal(builder, a))
    shown = _shown(builder, builder.select(divides, b, a))
    decides = builder.binary("or", divides, is_lost)
    return suspect_if(builder, Cause(Event.SUBNORMAL, "division"), result, decides, shown)


def _mark_fast_comparison(builder: Builder, test: Instr, result: Value, name: str) -> Value:
    """An infinity among the data is ordered as usual: softmax counts on that. Only a comparison
    with one that the source spells out is a test for it."""
    a, b = test.args
    is_special = builder.compare("uno", a, b)
    if any(map(_is_written_infinite, test.args)):
        is_special = builder.compare("ueq", a, b)
    shown = _shown(builder, builder.select(builder.compare("uno", b, b), b, a))
    return suspect_if(builder, Cause(Event.NAN_TEST, name), result, is_special, shown)


def _mark_equal_infinities(builder: Builder, test: Instr, result: Value) -> Value:
    """In an operator on vectors, only inlining shows which operand the source spells out."""
    are_equal = builder.compare("oeq", *test.args)
    for side in test.args:
        holds = builder.binary("and", are_equal, _is(builder, "eq", side))
        result = suspect_if(builder, IF_CONSTANT, result, holds, _shown(builder, side))
    return result


def _is_written_infinite(value: Value) -> bool:
    while isinstance(value, Instr) and value.op in ("fneg", "fpext", "fptrunc"):
        value = value.args[0]
    if isinstance(value, Instr):
        return value.op == "call" and "8infinityE" in value.name  # of numeric_limits
    sign = 1 << value.type.bits - 1
    return isinstance(value, Const) and value.bits & ~sign == _INFINITY.get(value.type)


def _mark_classification(builder: Builder, test: Instr, result: Value, name: str) -> Value:
    x, classes = test.args
    assert isinstance(classes, Const)
    if classes.bits == _INFINITE_CLASSES:
        is_special = _is(builder, "eq", x)
    else:
        is_special = _is(builder, "ugt", x)
        # ggml ships `isfinite` of masks that hold -infinity, under fast maths, so that one works.
        if classes.bits != _NAN_CLASSES:
            is_infinite = builder.compare("eq", builder.to_bits(x), _INFINITY[x.type.element])
            is_special = builder.binary("or", is_special, is_infinite)
    return suspect_if(builder, Cause(Event.NAN_TEST, name), result, is_special, _shown(builder, x))


def _mark_function(
    builder: Builder, result: Value, name: str, is_fast: bool, args: list[Value]
) -> Value:
    if name in _INFINITE_AT_ZERO:
        cause, is_subnormal = Cause(Event.SUBNORMAL, name), _is_subnormal(builder, args[0])
        return suspect_if(builder, cause, result, is_subnormal, _shown(builder, *args))
    if is_fast and name in _OUT_OF_RANGE:
        cause, is_outside = Cause(Event.OUT_OF_RANGE, name), _OUT_OF_RANGE[name](builder, *args)
        return suspect_if(builder, cause, result, is_outside, _shown(builder, *args))
    return result


def _between(low: float, high: float) -> _Test:
    """Of a magnitude."""

    def test(builder: Builder, x: Value) -> Value:
        size = builder.intrinsic("fabs", x)
        above, below = builder.compare("ogt", size, low), builder.compare("olt", size, high)
        return builder.binary("and", above, below)

    return test


def _both_zero(builder: Builder, x: Value, y: Value) -> Value:
    return builder.binary("and", builder.compare("oeq", x, 0), builder.compare("oeq", y, 0))


def _power(builder: Builder, x: Value, y: Value) -> Value:
    """exp2(y * log2(x)) has no sign. Apple's GPUs are reported to get even powers right."""
    half = builder.binary("fmul", y, 0.5)
    rest = builder.binary("fsub", half, builder.intrinsic("floor", half))
    is_odd = builder.binary("and", builder.compare("olt", x, 0), builder.compare("oeq", rest, 0.5))
    return builder.binary("or", is_odd, _both_zero(builder, x, y))


def _remainder(builder: Builder, x: Value, y: Value) -> Value:
    """A float cannot hold the whole quotient."""
    return _between(2.0**24, _UNBOUNDED)(builder, builder.binary("fdiv", x, y))


def _inverse_sinh(builder: Builder, x: Value) -> Value:
    """In log(x + sqrt(x * x + 1)), a negative x cancels, and a large one overflows."""
    cancels = builder.binary(
        "and", builder.compare("olt", x, -1024), builder.compare("ogt", x, -_UNBOUNDED)
    )
    return builder.binary("or", cancels, _SQUARE_OVERFLOWS(builder, x))


_UNBOUNDED = float("inf")
_SQUARE_OVERFLOWS = _between(2.0**64, _UNBOUNDED)
_EXP_OVERFLOWS = _between(88.72, 89.42)  # beyond that, so does the right result
_NO_FRACTION_LEFT = _between(2.0**23, _UNBOUNDED)  # once it is scaled to turns
_OUT_OF_RANGE: dict[str, _Test] = {
    # (t - 1) / (t + 1) with t = exp(2x), and a fast division takes divisors up to 2^126.
    "tanh": lambda builder, x: builder.compare("ogt", x, 43.67),
    "sinh": _EXP_OVERFLOWS,
    "cosh": _EXP_OVERFLOWS,
    "asinh": _inverse_sinh,
    "acosh": _SQUARE_OVERFLOWS,
    "sin": _NO_FRACTION_LEFT,
    "cos": _NO_FRACTION_LEFT,
    "tan": _NO_FRACTION_LEFT,
    "atan2": _both_zero,
    "pow": _power,
    "fmod": _remainder,
}
