"""IR types and their memory layout. Each type exists once, so `is` compares them."""

from __future__ import annotations

import functools
from collections.abc import Iterator

PRIVATE_OR_ANY, DEVICE, CONSTANT, THREADGROUP = range(4)  # address spaces, numbered as in AIR


class Type:
    __slots__ = ("align", "bits", "count", "fields", "kind", "offsets", "size", "space", "text")

    def __init__(self, kind: str, text: str, size: int = 0, align: int = 1, bits: int = 0) -> None:
        self.kind = kind  # void, int, float, pointer, vector, array or struct
        self.text = text
        self.size = size  # the distance between two of them in an array
        self.align = align
        self.bits = bits
        self.count = 0  # of a vector or an array
        self.space = 0  # of a pointer
        self.fields: tuple[Type, ...] = ()  # a vector or an array has one
        self.offsets: tuple[int, ...] = ()

    def __repr__(self) -> str:
        return self.text

    @property
    def element(self) -> Type:
        """What a vector or an array holds; a scalar is its own element."""
        return self.fields[0] if self.fields else self

    @property
    def is_scalar(self) -> bool:
        return self.kind in ("int", "float", "pointer")

    @property
    def is_packed(self) -> bool:
        return self.text.startswith("<{")

    def members(self) -> list[tuple[int, Type]]:
        """The offset and type of each direct member."""
        if self.kind == "struct":
            return list(zip(self.offsets, self.fields, strict=True))
        return [(i * self.element.size, self.element) for i in range(self.count)]

    def leaves(self, start: int = 0) -> Iterator[tuple[int, Type]]:
        """The offset and type of each scalar inside, in order."""
        if self.is_scalar:
            yield start, self
        else:
            for offset, member in self.members():
                yield from member.leaves(start + offset)


def round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


def _bytes_for(bits: int) -> int:
    return 1 << max(0, (bits - 1).bit_length() - 3)


@functools.cache
def integer(bits: int) -> Type:
    size = _bytes_for(bits)
    return Type("int", f"i{bits}", size, size, bits)


@functools.cache
def pointer(space: int) -> Type:
    result = Type("pointer", f"ptr addrspace({space})" if space else "ptr", 8, 8, 64)
    result.space = space
    return result


@functools.cache
def vector(element: Type, count: int) -> Type:
    bits = element.bits * count
    size = _bytes_for(bits)
    result = Type("vector", f"<{count} x {element.text}>", size, size, bits)
    result.fields, result.count = (element,), count
    return result


@functools.cache
def array(element: Type, count: int) -> Type:
    result = Type("array", f"[{count} x {element.text}]", element.size * count, element.align)
    result.fields, result.count = (element,), count
    return result


@functools.cache
def struct(fields: tuple[Type, ...], packed: bool) -> Type:
    offsets, end, align = [], 0, 1
    for field in fields:
        if not packed:
            end, align = round_up(end, field.align), max(align, field.align)
        offsets.append(end)
        end += field.size
    text = "{ " + ", ".join(field.text for field in fields) + " }"
    result = Type("struct", f"<{text}>" if packed else text, round_up(end, align), align)
    result.fields, result.offsets = fields, tuple(offsets)
    return result


def like(shape: Type, element: Type) -> Type:
    """`element`, or a vector of it if `shape` is a vector."""
    return vector(element, shape.count) if shape.kind == "vector" else element


def mangled(type_: Type) -> str:
    """How the name of an overloaded intrinsic spells a type."""
    if type_.kind == "vector":
        return f"v{type_.count}{mangled(type_.element)}"
    if type_.kind == "pointer":
        return f"p{type_.space}"
    if type_.kind == "float":
        return "bf16" if type_ is BFLOAT else f"f{type_.bits}"
    return type_.text


VOID = Type("void", "void")
I1, I8, I16, I32, I64 = (integer(bits) for bits in (1, 8, 16, 32, 64))
HALF = Type("float", "half", 2, 2, 16)
BFLOAT = Type("float", "bfloat", 2, 2, 16)
FLOAT = Type("float", "float", 4, 4, 32)
DOUBLE = Type("float", "double", 8, 8, 64)
PTR = pointer(PRIVATE_OR_ANY)
