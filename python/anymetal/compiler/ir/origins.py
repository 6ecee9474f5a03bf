"""Traces each pointer back to the arguments, globals and allocas that it may point into."""

from __future__ import annotations

import functools
import re

from . import effects
from .types import Type
from .values import Argument, Function, Instr, Symbol, Value

Origin = Value | str  # an Argument, an alloca, a global's name, or UNKNOWN
UNKNOWN = ""  # the pointer was read from memory, or made from an integer
_NOWHERE: frozenset[Origin] = frozenset()

# The arguments of each operation that its result points into, where that is not all of them.
_SOURCES = {
    "select": slice(1, 3),
    "extractelement": slice(1),
    "insertelement": slice(2),
}
_CARRIERS = {"phi", "addrspacecast", "bitcast", "freeze", "extractvalue", "insertvalue"}
_CARRIERS |= {"shufflevector", *_SOURCES}


def holds_pointer(value: Value) -> bool:
    return _has_pointer(value.type)


@functools.cache
def _has_pointer(type_: Type) -> bool:
    return type_.kind == "pointer" or (type_.size > 0 and any(map(_has_pointer, type_.fields)))


def source_name(symbol: str) -> str:
    """What the source calls a global, or a static variable of a function."""
    if symbol.startswith("__const."):  # the initialiser of a private array
        return symbol.rpartition(".")[2]
    if not symbol.startswith("_Z"):
        return symbol
    # The name comes last, after its length. A number may follow that tells namesakes apart.
    mangled = symbol.partition(".")[0]
    for length in re.finditer(r"(?=([1-9]\d*)[A-Za-z_])", mangled):
        start = length.end(1)
        end = start + int(length[1])
        after = mangled[end:]
        if end <= len(mangled) and re.fullmatch(r"E?(_\d|__\d+_)?", after):
            name = mangled[start:end]
            if not symbol.startswith("_ZZ") or mangled[: length.start()].endswith("E"):
                return name
    return symbol


class Origins:
    def __init__(self, function: Function) -> None:
        self._found: dict[Value, frozenset[Origin]] = {}
        self.escaped: set[Origin] = set()  # an UNKNOWN pointer may point into these
        pointers = [instr for instr in function.instrs() if _has_pointer(instr.type)]
        users: dict[Value, list[Instr]] = {}  # among those that have had their turn
        for pointer in pointers:
            for arg in pointer.args:
                users.setdefault(arg, []).append(pointer)
            work = [pointer]
            while work:
                instr = work.pop()
                found = self._derive(instr)
                if found != self._found.get(instr):
                    self._found[instr] = found
                    work += users.get(instr, ())
        for instr in function.instrs():
            if instr.op in ("store", "atomicrmw", "cmpxchg", "ptrtoint"):
                for arg in instr.args[instr.op != "ptrtoint" :]:
                    self.escaped |= self.of(arg)

    def of(self, value: Value) -> frozenset[Origin]:
        if value in self._found:
            return self._found[value]
        if isinstance(value, Symbol):
            return frozenset([value.name])
        if isinstance(value, Argument) and holds_pointer(value):
            return frozenset([value])
        return _NOWHERE

    def _derive(self, instr: Instr) -> frozenset[Origin]:
        if instr.op == "gep":
            return self.of(instr.args[0])
        if instr.op == "alloca":
            return frozenset([instr])
        if instr.calls((effects.OUTSIDE_READ, effects.UNWRITTEN)):  # a null pointer
            return frozenset()
        if instr.calls((effects.IN_FRAME, effects.SUSPECT)):
            return self.of(instr.args[0])
        if instr.op not in _CARRIERS:
            return frozenset([UNKNOWN])
        sources = instr.args[_SOURCES.get(instr.op, slice(None))]
        return frozenset().union(*(self.of(arg) for arg in sources))
