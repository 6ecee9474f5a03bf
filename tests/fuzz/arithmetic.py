"""Operators, conversions and library functions on all lanes at once.

A value is an array with one row per lane. Only the lanes in `mask` must be defined.
"""

from __future__ import annotations

import ml_dtypes
import numpy as np

from .datatypes import Number, Scalar, Vector, scalar_of


class UndefinedError(Exception):
    """The program did something that has more than one right result, or none."""


def forbid(lanes: np.ndarray, mask: np.ndarray, what: str) -> None:
    if lanes[mask].any():
        raise UndefinedError(what)


def exact(value: np.ndarray, type_: Scalar, mask: np.ndarray) -> np.ndarray:
    """Narrow a float64. Nothing may round, so that fusing a multiply and an add changes nothing."""
    narrow = value.astype(type_.code)
    scaled = value * 256
    forbid((narrow != value) | (scaled != np.rint(scaled)) | (abs(value) > 1e6), mask, "rounding")
    return narrow


def summable(value: np.ndarray, total: np.ndarray, type_: Scalar, mask: np.ndarray) -> None:
    """Terms whose magnitudes add up to `total` must give one sum in any order."""
    forbid(value * 4 != np.rint(value * 4), mask, "rounding")
    forbid(total * 4 > 2 ** ml_dtypes.finfo(type_.code).nmant, mask, "rounding")


UFUNCS = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "&": np.bitwise_and,
    "|": np.bitwise_or,
    "^": np.bitwise_xor,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "==": np.equal,
    "!=": np.not_equal,
}


def binary(op: str, type_: Number, a: np.ndarray, b: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """`type_` is that of the operands."""
    element = scalar_of(type_)
    if element.is_float and op in ("+", "-", "*"):
        return exact(UFUNCS[op](a.astype(float), b.astype(float)), element, mask)
    if op in UFUNCS:
        return UFUNCS[op](a, b)
    if op in ("<<", ">>"):
        # Scalars are promoted to int first, and vectors are not.
        bits = element.bits if isinstance(type_, Vector) else max(element.bits, 32)
        count = b & (bits - 1)
        return a << count if op == "<<" else a >> count
    forbid(b == 0, mask, "division by zero")
    if element.is_signed:
        forbid((a == element.lowest) & (b == -1), mask, "overflow in a division")
    remainder = np.fmod(a, b)
    return remainder if op == "%" else (a - remainder) // b


def convert(value: np.ndarray, type_: Number, mask: np.ndarray) -> np.ndarray:
    element = scalar_of(type_)
    if isinstance(type_, Vector) and value.ndim == 1:
        value = np.repeat(value[:, None], type_.count, axis=1)
    if element.is_float:
        return exact(value.astype(float), element, mask)
    if element.is_integer and value.dtype.kind not in "biu":
        value = value.astype(float)
        forbid((value < element.lowest) | (value > element.highest), mask, "out of range")
    return value.astype(element.code)


def library(name: str, type_: Number, args: list[np.ndarray], mask: np.ndarray) -> np.ndarray:
    """`type_` is that of the result."""
    element, a = scalar_of(type_), args[0]
    match name:
        case "min" | "max":
            return (np.minimum if name == "min" else np.maximum)(*args)
        case "clamp":
            forbid(args[1] > args[2], mask, "an empty range")
            return np.minimum(np.maximum(a, args[1]), args[2])
        case "abs" | "floor" | "ceil" | "trunc" | "rint":
            return getattr(np, name)(a)
        case "select":
            return np.where(args[2], args[1], a)
        case "any" | "all":
            return getattr(a, name)(axis=1)
        case "fma":
            return binary("+", type_, binary("*", type_, a, args[1], mask), args[2], mask)
        case "dot":
            terms = binary("*", type_, a, args[1], mask).astype(float)
            summable(terms, abs(terms).sum(1), element, mask)
            return terms.sum(1).astype(a.dtype)
        case "popcount" | "clz" | "ctz":
            bits = (a[..., None] >> np.arange(element.bits, dtype=a.dtype)) & 1
            if name != "popcount":
                bits = (bits[..., ::-1] if name == "clz" else bits).cumsum(-1) == 0
            return bits.sum(-1).astype(a.dtype)
        case "rotate":
            bits, count = (x.astype(f"u{x.itemsize}") for x in args)
            last = element.bits - 1
            return (bits << (count & last) | bits >> (-count & last)).astype(a.dtype)
        case "mulhi":
            wide = a.dtype.kind + "8"
            return (a.astype(wide) * args[1].astype(wide) >> element.bits).astype(a.dtype)
        case "addsat" | "subsat":
            wide = UFUNCS["+" if name == "addsat" else "-"](a.astype(np.int64), args[1])
            return wide.clip(element.lowest, element.highest).astype(a.dtype)
    raise KeyError(name)
