"""Leaves only the intrinsics that take vectors as they take scalars, and that lower well."""

from __future__ import annotations

from ..errors import ShaderError
from ..ir import edit, effects, types
from ..ir.builder import Builder
from ..ir.types import FLOAT, I32
from ..ir.values import FALSE, TRUE, Const, Function, Instr, Value, constant

_HINTS = (
    *("assume", "lifetime", "invariant", "experimental.noalias", "sideeffect", "var.annotation"),
    *("prefetch", "donothing"),
)
_IDENTITIES = ("expect", "ssa.copy", "ptr.annotation", "canonicalize", "arithmetic.fence")
_ELEMENTWISE = {
    *("fabs", "copysign", "sqrt", "fma", "fmuladd"),
    *("floor", "ceil", "trunc", "rint", "nearbyint", "round", "roundeven"),
    *("minnum", "maxnum", "minimum", "maximum", "minimumnum", "maximumnum"),
    *("ctpop", "ctlz", "cttz", "bitreverse", "bswap", "fshl", "fshr"),
    *("abs", "smin", "smax", "umin", "umax", "sadd.sat", "ssub.sat", "uadd.sat", "usub.sat"),
}
WITH_FLAG_ARGUMENT = ("ctlz", "cttz", "abs")  # whose last argument stays a scalar


def base_name(instr: Instr) -> str:
    """ "uadd.sat" for a call of llvm.uadd.sat.i32, and nothing for other instructions."""
    return instr.name[5:].rpartition(".")[0] if instr.calls("llvm.") else ""


def expand_intrinsics(function: Function, native: tuple[str, ...] = ()) -> None:
    """Calls that start with one of `native` are the target's own, and stay."""
    edit.rewrite(function, lambda builder, i: None if i.calls(native) else _expand(builder, i))


def _expand(builder: Builder, instr: Instr) -> Value | None:
    if instr.calls(effects.OPAQUE_TRUE):
        return TRUE  # no pass here removes an edge, so its branch keeps both
    if not instr.calls("llvm.") or base_name(instr) in _ELEMENTWISE:
        return None
    name, args = instr.name[5:], instr.args
    if name.startswith(_HINTS):
        return Const(instr.type, 0)
    if name.startswith(_IDENTITIES):
        return args[0]
    if name.startswith(("fptosi.sat", "fptoui.sat")):
        return _saturating_conversion(builder, args[0], instr.type, name.startswith("fptosi"))
    if name.startswith(("scmp", "ucmp")):
        above, below = (builder.compare(name[0] + order, *args) for order in ("gt", "lt"))
        return builder.binary("sub", *(builder.resize(flag, instr.type) for flag in (above, below)))
    if name.startswith("is.fpclass") and isinstance(args[1], Const):
        return _classify(builder, args[0], args[1].bits)
    file, line, column = instr.location or ("", 0, 0)
    text = f"{file}:{line}:{column}: error: the built-in '{base_name(instr)}' is not supported"
    raise ShaderError(text, file, line, column)


def _saturating_conversion(builder: Builder, x: Value, type_: types.Type, signed: bool) -> Value:
    """LLVM would convert one lane at a time."""
    if x.type.bits < FLOAT.bits:
        x = builder.cast("fpext", x, FLOAT)
    limit = 1 << (type_.bits - signed)
    lowest = constant(x.type, -limit if signed else 0)
    clamped = builder.select(builder.compare("ogt", x, lowest), x, lowest)
    if type_.bits < I32.bits:
        clamped = builder.select(builder.compare("olt", clamped, limit - 1), clamped, limit - 1)
        result = builder.resize(builder.cast("fptosi", clamped, I32), type_)
    else:
        result = builder.cast("fptosi" if signed else "fptoui", clamped, type_)
        result = builder.select(builder.compare("olt", clamped, limit), result, limit - 1)
    return builder.select(builder.compare("ord", x, x), result, 0) if signed else result


def _classify(builder: Builder, x: Value, classes: int) -> Value:
    """Each class of floats is a range of bit patterns."""
    bits, sign = builder.to_bits(x), 1 << x.type.bits - 1
    normal = 1 << {"half": 10, "bfloat": 7, "float": 23, "double": 52}[x.type.text]
    infinity = sign - normal
    positive = [(0, 1), (1, normal), (normal, infinity), (infinity, infinity + 1)]
    nans = [(infinity + 1, infinity + normal // 2), (infinity + normal // 2, sign)]
    ranges = [*nans, *((low + sign, high + sign) for low, high in reversed(positive)), *positive]
    result: Value = FALSE
    for number, (low, high) in enumerate(ranges):
        if classes >> number & 1:
            tested = builder.binary("and", bits, sign - 1) if number < len(nans) else bits
            inside = builder.compare("ult", builder.binary("sub", tested, low), high - low)
            result = builder.binary("or", result, inside)
    return result
