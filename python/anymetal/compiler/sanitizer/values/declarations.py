"""Stores a mark in each scalar of a variable where it is declared, before the optimiser runs.

    float acc;   ->   store anymetal.unwritten.f32(variable, offset), %acc

The optimiser takes a mark for any other value. So it drops those that are overwritten, and the
ones that are left cost something only where they may be read.

Apple's binaries have been optimised already. What is left there of an unwritten variable is an
array, or an `undef` that a loop starts from.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import NamedTuple

from ... import toolchain
from ...ir import edit, effects, entry, types
from ...ir.builder import Builder
from ...ir.metadata import Metadata
from ...ir.types import I8, I32, Type
from ...ir.values import Block, Const, Function, Instr, Module, Undef, Value, zero
from ...records import Reflection
from .layouts import Layouts
from .numerics import is_users

MAX_BYTES = 1 << 16  # of a variable that is followed
_MOST_STORES = 256  # a longer array is marked by a loop
_MATRIX_ELEMENTS, _LONGEST_VECTOR = 2, 16  # see air/matrices.py


class Variable(NamedTuple):
    name: str
    held: Type
    path: Callable[[int], str] = lambda _: ""  # from an offset in bits: "[2].x"


class Declarations:
    def __init__(self) -> None:
        self.variables: list[Variable] = []

    def mark(self, module: Module, reflection: Reflection, metadata: Metadata) -> None:
        layouts = Layouts(metadata, toolchain.metal_dir() + "/stdlib")
        for name, function in module.functions.items():
            if name == entry.NAME or not is_users(function, reflection):
                continue
            if reflection.get("optimised"):
                self._mark_binary(function)
            else:
                self._mark_source(function, metadata, layouts)

    def _mark_source(self, function: Function, metadata: Metadata, layouts: Layouts) -> None:
        homes, marked = edit.homes(function), []
        for alloca, before, node in function.declarations:
            fields = metadata.fields(node)
            if "arg" in fields or not _can_follow(alloca) or alloca not in homes:
                continue
            if before in homes and _is_initialised(alloca, before, homes[before]):
                continue
            name = metadata.string(node, "name").decode(errors="replace")
            variable = Variable(name, alloca.held, functools.partial(layouts.path, fields["type"]))
            place = before if before in homes else _after_allocas(function)
            marked.append((place, alloca, variable, layouts.bits(fields["type"])))
        self._store_marks(function, marked)

    def _mark_binary(self, function: Function) -> None:
        for instr in list(function.instrs()):
            if instr.op in ("phi", "select", "extractelement", "call") and not instr.calls("llvm."):
                instr.args = [self._for_undef(function, arg) for arg in instr.args]
        allocas = filter(_can_follow, function.blocks[0].instrs)
        place = _after_allocas(function)
        marked = [(place, a, Variable("", a.held), _guessed_bits(a.held)) for a in allocas]
        self._store_marks(function, marked)

    def _for_undef(self, function: Function, value: Value) -> Value:
        type_ = value.type
        is_number = type_.element.kind in ("int", "float") and type_.kind not in ("array", "struct")
        if not isinstance(value, Undef) or not is_number or type_.count > _LONGEST_VECTOR:
            return value
        builder, number = Builder(function, Block()), self._add(Variable("", type_))
        marked = _unwritten(builder, type_.element, number, zero(I32))
        marked = builder.splat(marked, type_.count) if type_.count else marked
        function.blocks[0].instrs[:0] = builder.block.instrs
        return marked

    def _add(self, variable: Variable) -> Value:
        self.variables.append(variable)
        return Const(I32, len(self.variables) - 1)

    def _store_marks(
        self, function: Function, marked: list[tuple[Instr, Instr, Variable, int]]
    ) -> None:
        places: dict[Instr, list[tuple[Instr, Variable, int]]] = {}
        for place, alloca, variable, bits in marked:
            places.setdefault(place, []).append((alloca, variable, bits))

        def rule(builder: Builder, instr: Instr) -> None:
            for alloca, variable, bits in places.get(instr, ()):
                _Marker(builder, alloca, self._add(variable)).mark(alloca.held, zero(I32), bits)

        if places:
            edit.rewrite(function, rule)


class _Marker(NamedTuple):
    builder: Builder
    alloca: Instr
    number: Value

    def mark(self, type_: Type, offset: Value, bits: int, in_array: bool = False) -> None:
        builder = self.builder
        bits &= (1 << 8 * type_.size) - 1
        if not bits:
            return
        if type_.is_scalar:
            # The arrays that pointers are kept in must stay plain to bounds/kept_pointers.py.
            if type_.kind != "pointer" or not in_array:
                self._store(type_, offset, bits)
        elif type_.kind == "array" and _count_scalars(type_) > _MOST_STORES:
            before, body, after = builder.block, Block(), Block()
            builder.jump(body)
            builder.start(body)
            done = builder.phi((zero(I32), before))
            self.mark(type_.element, builder.binary("add", offset, done), bits, True)
            done.add_incoming(builder.binary("add", done, type_.element.size), builder.block)
            builder.branch(builder.compare("ult", done.args[1], type_.size), body, after)
            builder.start(after)
        else:
            for start, member in type_.members():
                inside = in_array or type_.kind == "array"
                self.mark(member, builder.binary("add", offset, start), bits >> 8 * start, inside)

    def _store(self, type_: Type, offset: Value, bits: int) -> None:
        builder = self.builder
        value = _unwritten(builder, type_, self.number, offset)
        if type_.kind == "int":  # bit-fields may leave some bits over
            value = builder.binary("and", value, bits)
        align = min(type_.align, self.alloca.number)
        is_aligned = not isinstance(offset, Const) or offset.bits % align == 0
        builder.store(builder.gep(self.alloca, offset), value, align if is_aligned else 1)


def _unwritten(builder: Builder, type_: Type, number: Value, offset: Value) -> Value:
    return builder.call(effects.UNWRITTEN + types.mangled(type_), type_, number, offset)


def _count_scalars(type_: Type) -> int:
    return sum(map(_count_scalars, type_.fields)) * (type_.count or 1) if type_.fields else 1


def _can_follow(instr: Instr) -> bool:
    return instr.op == "alloca" and not instr.args and instr.held.size <= MAX_BYTES


def _after_allocas(function: Function) -> Instr:
    instrs = function.blocks[0].instrs
    instrs.sort(key=lambda instr: not _can_follow(instr))
    return next(instr for instr in instrs if not _can_follow(instr))


def _is_initialised(alloca: Instr, start: Instr, block: Block) -> bool:
    """Whether the first thing done with it writes all of it, which saves the optimiser work."""
    rest = block.instrs[block.instrs.index(start) :]
    first = next((instr for instr in rest if alloca in instr.args), None)
    if not first or first.args[0] is not alloca:
        return False
    if first.op == "store":
        return first.args[1].type.size >= alloca.held.size
    length = first.args[2] if first.calls(effects.MEMORY_CALLS) else None
    return isinstance(length, Const) and length.bits >= alloca.held.size


def _guessed_bits(type_: Type, in_struct: bool = False) -> int:
    """With no debug information, bytes in a struct may be padding."""
    if type_.is_scalar:
        is_doubtful = type_.kind == "pointer" or (in_struct and type_ is I8)
        return 0 if is_doubtful else (1 << type_.bits) - 1
    members = type_.members()
    if type_.kind == "vector" and type_.count > _LONGEST_VECTOR:
        members = members[:_MATRIX_ELEMENTS]
    inside = in_struct or type_.kind == "struct"
    return sum(_guessed_bits(member, inside) << 8 * start for start, member in members)
