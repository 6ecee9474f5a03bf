"""Metal's types, with their sizes and their NumPy counterparts."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

import ml_dtypes  # noqa: F401  (gives NumPy the dtype "bfloat16")
import numpy as np


@dataclass(frozen=True)
class Scalar:
    name: str
    code: str  # NumPy's: a kind, then a size in bytes, or else "bfloat16"

    @property
    def bits(self) -> int:
        return 16 if self.code == "bfloat16" else 8 * int(self.code[1])

    @property
    def is_float(self) -> bool:
        return self.code[0] == "f" or self.code == "bfloat16"

    @property
    def is_integer(self) -> bool:
        return self.code[0] in "iu"

    @property
    def is_signed(self) -> bool:
        return self.code[0] == "i"

    @property
    def lowest(self) -> int:
        return -(1 << self.bits - 1) if self.is_signed else 0

    @property
    def highest(self) -> int:
        return self.lowest + (1 << self.bits) - 1

    def wrap(self, value: int) -> int:
        return (value - self.lowest) % (1 << self.bits) + self.lowest


@dataclass(frozen=True)
class Vector:
    element: Scalar
    count: int
    packed: bool = False

    @property
    def name(self) -> str:
        return f"{'packed_' * self.packed}{self.element.name}{self.count}"


@dataclass(frozen=True)
class Tile(Vector):
    """A simdgroup_matrix of 8 x 8, of which each thread holds two elements."""

    count: int = 2

    @property
    def name(self) -> str:
        return f"simdgroup_{self.element.name}8x8"


@dataclass(frozen=True)
class Matrix:
    element: Vector  # a column
    count: int

    @property
    def name(self) -> str:
        return f"{self.element.element.name}{self.count}x{self.element.count}"


@dataclass(frozen=True)
class Array:
    element: Type
    count: int


@dataclass(frozen=True)
class Struct:
    name: str
    fields: tuple[tuple[str, Type], ...]


@dataclass(frozen=True)
class Pointer:
    element: Type
    space: str
    writable: bool
    reference: bool = False  # behaves as a pointer, and is spelled as a reference


Number = Scalar | Vector
Type = Scalar | Vector | Matrix | Array | Struct | Pointer

BOOL = Scalar("bool", "b1")
CHAR, UCHAR = Scalar("char", "i1"), Scalar("uchar", "u1")
SHORT, USHORT = Scalar("short", "i2"), Scalar("ushort", "u2")
INT, UINT = Scalar("int", "i4"), Scalar("uint", "u4")
LONG, ULONG = Scalar("long", "i8"), Scalar("ulong", "u8")
HALF, FLOAT = Scalar("half", "f2"), Scalar("float", "f4")
BFLOAT = Scalar("bfloat", "bfloat16")
INTEGERS = (CHAR, UCHAR, SHORT, USHORT, INT, UINT, LONG, ULONG)


def scalar_of(type_: Number) -> Scalar:
    return type_.element if isinstance(type_, Vector) else type_


def shaped_like(type_: Number, element: Scalar) -> Number:
    return Vector(element, type_.count) if isinstance(type_, Vector) else element


@cache
def align_of(type_: Type) -> int:
    match type_:
        case Struct():
            return max(align_of(field) for _, field in type_.fields)
        case Array() | Matrix() | Vector(packed=True):
            return align_of(type_.element)
    return size_of(type_)


@cache
def size_of(type_: Type) -> int:
    match type_:
        case Scalar():
            return type_.bits // 8
        case Vector(count=3, packed=False):
            return 4 * size_of(type_.element)
        case Vector() | Matrix() | Array():
            return type_.count * size_of(type_.element)
        case Struct():
            name, last = type_.fields[-1]
            return round_up(offsets_of(type_)[name] + size_of(last), align_of(type_))
    return 8


@cache
def offsets_of(struct: Struct) -> dict[str, int]:
    offsets, end = {}, 0
    for name, field in struct.fields:
        offsets[name] = round_up(end, align_of(field))
        end = offsets[name] + size_of(field)
    return offsets


@cache
def leaves_of(type_: Type) -> tuple[tuple[int, Scalar], ...]:
    """The offset and type of every scalar in a type. What they do not cover is padding."""
    match type_:
        case Vector() | Matrix() | Array():
            parts = [(i * size_of(type_.element), type_.element) for i in range(type_.count)]
        case Struct():
            parts = [(offsets_of(type_)[name], field) for name, field in type_.fields]
        case _:
            return ((0, LONG if isinstance(type_, Pointer) else type_),)
    return tuple((at + offset, leaf) for at, part in parts for offset, leaf in leaves_of(part))


@cache
def dtype_of(type_: Type) -> np.dtype:
    """How the model holds one value. Aggregates are only ever copied, so they are bytes."""
    match type_:
        case Scalar():
            return np.dtype(type_.code)
        case Vector():
            return np.dtype((type_.element.code, (type_.count,)))
        case Pointer():
            return np.dtype(np.int64)
    return np.dtype((np.uint8, (size_of(type_),)))


def round_up(value: int, step: int) -> int:
    return -(-value // step) * step
