"""Computes, beside a pointer, which variable it was made from and how far into that it is.

    %p = select %c, @a, %b          %variable = select %c, 1, 2
    %q = gep %p, %i * 4       ->    %offset = %i * 4

So an index that runs from one array into its neighbour is still outside its own.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from ..ir import edit, effects
from ..ir.builder import Builder
from ..ir.origins import Origin
from ..ir.types import I32, I64, Type
from ..ir.values import Block, Const, Function, Instr, Symbol, Value, is_same, zero

# The number of a pointer's variable, its offset there, and whatever else should go along with it.
Place = tuple[Value, ...]
# Gives the place of a pointer that is made from no other. It may write code.
Root = Callable[[Builder, Value], Place]
_STEPS = ("gep", "select", "phi", "addrspacecast", "bitcast", "freeze")


def origin_of(root: Value) -> Origin:
    return root.name if isinstance(root, Symbol) else root


def sources(pointer: Value) -> list[Value]:
    """The pointers that this one is made from. None for a root."""
    if not isinstance(pointer, Instr):
        return []
    if pointer.op not in _STEPS:
        return pointer.args[:1] if pointer.calls((effects.IN_FRAME, effects.SUSPECT)) else []
    found = {"gep": pointer.args[:1], "select": pointer.args[1:]}.get(pointer.op, pointer.args)
    return found if all(source.type.kind == "pointer" for source in found) else []


def ancestors(pointers: Iterable[Value]) -> list[Value]:
    """These and all that they are made from."""
    found = dict.fromkeys(pointers)
    work = list(found)
    while work:
        for source in sources(work.pop()):
            if source not in found:
                found[source] = None
                work.append(source)
    return list(found)


def trace(
    function: Function, pointers: list[Value], root: Root, parts: Sequence[Type] = (I32, I64)
) -> dict[Value, Place]:
    """The place of each pointer. The function's blocks must be in order."""
    needed = dict.fromkeys(ancestors(pointers))
    prologue = Builder(function, Block())
    found = {value: root(prologue, value) for value in needed if not isinstance(value, Instr)}
    phis: dict[Instr, list[Instr]] = {}
    for block in function.blocks:
        builder, leading = Builder(function, Block()), block.phis
        for phi in leading:
            if phi in needed:
                phis[phi] = [builder.emit("phi", part) for part in parts]
                found[phi] = tuple(phis[phi])
        builder.block.instrs += leading
        for instr in block.instrs[len(leading) :]:
            builder.block.instrs.append(instr)
            if instr in needed:
                found[instr] = _step(builder, instr, found, root)
        block.instrs = builder.block.instrs
    for old, new in phis.items():
        for part, phi in enumerate(new):
            phi.args, phi.blocks = [found[arg][part] for arg in old.args], list(old.blocks)
    function.blocks[0].instrs[:0] = prologue.block.instrs

    settled = _settled({phi for new in phis.values() for phi in new})
    edit.replace(function, settled)
    return {key: tuple(settled.get(part, part) for part in place) for key, place in found.items()}


def _step(builder: Builder, pointer: Instr, found: dict[Value, Place], root: Root) -> Place:
    if not sources(pointer):
        return root(builder, pointer)
    if pointer.op == "select":
        condition, then, otherwise = pointer.args
        return tuple(
            a if is_same(a, b) else builder.select(condition, a, b)
            for a, b in zip(found[then], found[otherwise], strict=True)
        )
    variable, offset, *rest = found[pointer.args[0]]
    if pointer.op == "gep":
        index = builder.resize(pointer.args[1], I64, signed=True)
        offset = builder.binary("add", offset, builder.binary("mul", index, pointer.number))
    return variable, offset, *rest


def _settled(phis: set[Instr]) -> dict[Value, Value]:
    """The phis that can have only one value: a pointer that a loop advances stays in its array."""
    found: dict[Value, Value] = {}
    for phi in phis:
        seen, work = {phi}, [phi]
        values: list[Value] = []
        while work and len(values) < 2:
            choice = work.pop()
            for arg in choice.args[choice.op == "select" :]:
                if not isinstance(arg, Instr) or (arg not in phis and arg.op != "select"):
                    values += [] if any(is_same(arg, value) for value in values) else [arg]
                elif arg not in seen:
                    seen.add(arg)
                    work.append(arg)
        if len(values) == 1:
            found[phi] = values[0]
    return found


def at_start(variable: int) -> Place:
    return Const(I32, variable), zero(I64)


def pointers_of(instr: Instr) -> list[Value]:
    """Those that an instruction reads or writes through. The one that it writes comes first."""
    if instr.op in ("load", "store", "atomicrmw", "cmpxchg"):
        return instr.args[:1]
    if instr.calls(("llvm.memcpy", "llvm.memmove")):
        return instr.args[:2]
    return instr.args[:1] if instr.calls("llvm.memset") else []
