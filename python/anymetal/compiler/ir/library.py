"""The IR of a library, which the front end hands to the later stages.

It is clang's text, unchanged, and then a note. A library may have thousands of functions, of which
a program runs a few. So what must change in them is done to each function as it is parsed:

    spaces      `constant` gets AIR's number. clang needs another, which its generic space contains
    marks       the calls that the front end planted are dropped
    alignment   if the shader packs a struct, no access counts on any
    tables      a local's initial value that holds threadgroup addresses is stored, not copied
    unions      see unions.py
    recursion   see recursion.py

Text with no note, such as that made from Apple's binaries, is read as it is.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from . import recursion
from .builder import Builder
from .metadata import Address, Node
from .parser import Reader
from .printer import print_named_metadata
from .types import CONSTANT, PTR
from .unions import Unions
from .values import Aggregate, Function, Instr, Symbol, Value

MARK = "__metal_mark"
CLANG_CONSTANT = 4
_INITIAL_VALUE = "__const."  # how clang starts the name of a local's
_NOTE = "anymetal.library"


class Note(NamedTuple):
    is_packed: bool = False
    loops: Sequence[str] = ()  # functions whose calls of themselves become a loop
    cycles: Sequence[Sequence[str]] = ()  # groups of functions that are copied for each level


def with_note(text: str, reader: Reader, note: Note) -> str:
    """`reader` is that of `text`."""
    groups = ([Address(name) for name in names] for names in (note.loops, *note.cycles))
    lists: list[Sequence[Address | int]] = [[int(note.is_packed)], *groups]
    return text + print_named_metadata(_NOTE, lists, reader.metadata.unused_number())


class LibraryReader(Reader):
    def __init__(self, text: str, hidden: str = "\0") -> None:
        super().__init__(text, hidden)
        nodes = [item for item in self.metadata.items("!" + _NOTE) if isinstance(item, Node)]
        lists = [self.metadata.items(node.key) for node in nodes]
        self._note: Note | None = None
        self._copies: dict[str, recursion.Copy] = {}
        if lists:
            loops, *cycles = ([a.symbol for a in of if isinstance(a, Address)] for of in lists[1:])
            self._note = Note(bool(lists[0][0]), loops, cycles)
            self._copies = {copy.name: copy for c in cycles for copy in recursion.copies(c)}
            self._types.spaces = {CLANG_CONSTANT: CONSTANT}
        self._unions = Unions(self.named_types("union.") if lists else ())

    def has_function(self, name: str) -> bool:
        return super().has_function(name) or name in self._copies

    def function(self, name: str) -> Function:
        copy = self._copies.get(name)
        function = super().function(copy.original if copy else name)
        if self._note is None:
            return function
        for block in function.blocks:
            block.instrs = [i for i in block.instrs if i.name != MARK or i.op != "call"]
        self._unions.keep_all_bytes(function)
        self._store_threadgroup_addresses(function)
        if self._note.is_packed:
            forget_alignment(function)
        if name in self._note.loops:
            recursion.turn_into_loop(function)
        if copy:
            recursion.turn_into_copy(function, copy)
        return function

    def _store_threadgroup_addresses(self, function: Function) -> None:
        """clang takes them for constants, but each threadgroup has its own."""
        slots: dict[str, Value | None] = {}
        builder = Builder(function)

        def slot_for(symbol: Symbol) -> Value:
            if symbol.name not in slots:
                slots[symbol.name] = None
                if self.points_to_threadgroup(symbol.name):
                    value = self.initial_value(symbol.name)
                    slot = slots[symbol.name] = builder.emit("alloca", PTR)
                    slot.held, slot.number = value.type, self.global_variable(symbol.name).align
                    store_constant(builder, slot, value, slot.number)
            return slots[symbol.name] or symbol

        for instr in function.instrs():
            for position, arg in enumerate(instr.args):
                if isinstance(arg, Symbol) and arg.name.startswith(_INITIAL_VALUE):
                    instr.args[position] = slot_for(arg)
        function.blocks[0].instrs[:0] = builder.block.instrs


def store_constant(builder: Builder, address: Value, value: Value, align: int) -> None:
    """Write a global's initial value, member by member."""
    if isinstance(value, Aggregate) and value.type.kind != "vector":
        for (offset, _), member in zip(value.type.members(), value.members, strict=True):
            store_constant(builder, builder.gep(address, offset), member, math.gcd(align, offset))
    else:
        builder.store(address, _computed(builder, value), min(value.type.align, align))


def _computed(builder: Builder, value: Value) -> Value:
    """A constant expression is an instruction that is in no block yet."""
    if not isinstance(value, Instr):
        return value
    return builder.add(value.copy(value.type, [_computed(builder, arg) for arg in value.args]))


def forget_alignment(function: Function) -> None:
    """A vector's operators take and return references, which clang takes to be aligned."""
    for instr in function.instrs():
        if instr.op == "call":
            instr.number, instr.indices = 1, [1] * len(instr.indices)
        elif instr.op in ("load", "store") and "atomic" not in instr.flags:
            instr.number = 1
