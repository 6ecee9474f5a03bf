"""Keeps every byte of a union that a function returns.

clang returns a struct as a value, and gives a union the type of one of its members. That member's
padding would be lost, though another member may have data there. So it becomes a field:

    union { struct { uchar a; uint b; } s; uint w[2]; }
    { { i8, i32 } }   ->   { { i8, [3 x i8], i32 } }

It needs clang's unoptimised output, in which such a value is only loaded, returned, taken apart
into its own fields, and stored.
"""

from __future__ import annotations

from collections.abc import Iterable

from . import types
from .types import I8, Type
from .values import Function, Undef


class Unions:
    def __init__(self, unions: Iterable[Type]) -> None:
        self._padded = {union for union in unions if _filled(union) is not union}

    def keep_all_bytes(self, function: Function) -> None:
        if not self._padded:
            return
        function.result = self._returned(function.result)
        for instr in function.instrs():
            if instr.op in ("load", "call"):
                instr.type = self._returned(instr.type)
            elif instr.op == "extractvalue" and instr.args[0].type.kind == "struct":
                instr.type = instr.args[0].type.fields[instr.indices[0]]
            elif instr.op == "ret" and instr.args and isinstance(instr.args[0], Undef):
                instr.args = [Undef(function.result)]

    def _returned(self, type_: Type) -> Type:
        """Its own fields keep their numbers."""
        if type_.kind != "struct" or not self._holds_one(type_):
            return type_
        return types.struct(tuple(map(_filled, type_.fields)), type_.is_packed)

    def _holds_one(self, type_: Type) -> bool:
        return type_ in self._padded or any(map(self._holds_one, type_.fields))


def _filled(type_: Type) -> Type:
    """Of the same size and alignment, with no padding."""
    if type_.kind == "int":
        return types.integer(8 * type_.size)
    if type_.kind == "array":
        return types.array(_filled(type_.element), type_.count)
    if type_.kind == "vector":
        return types.vector(type_.element, 8 * type_.size // type_.element.bits)
    if type_.kind != "struct":
        return type_
    fields = []
    for (start, field), end in zip(type_.members(), (*type_.offsets[1:], type_.size), strict=False):
        gap = end - start - field.size
        fields += [_filled(field), types.array(I8, gap)] if gap else [_filled(field)]
    return types.struct(tuple(fields), type_.is_packed)
