"""Finds the accesses whose pointers are not coherent across threadgroups.

A kernel's parameters are known to be so or not. Any other pointer that may be gets a zero added
which the optimiser cannot see through, so it can still be told once all calls are inlined:

    %p = load %variable    ->    %p = gep (load %variable), coherent()
"""

from __future__ import annotations

from ..ir import edit, effects, entry
from ..ir.builder import Builder
from ..ir.origins import Origins
from ..ir.types import DEVICE, I64
from ..ir.values import ACCESSES, Argument, Function, Instr, Module, Value, zero
from ..records import Coherence, Kernel, Reflection


def mark_coherent_pointers(module: Module, record: Kernel, reflection: Reflection) -> None:
    if not any(_has_fence(function) for function in module.functions.values()):
        return
    lines = set(record["coherence"]["lines"]) if "coherence" in record else set()

    def marked(builder: Builder, pointer: Value) -> Value:
        return builder.gep(pointer, builder.call(effects.COHERENT, I64))

    def from_source(builder: Builder, instr: Instr) -> Value | None:
        is_pointer = instr.type.kind == "pointer" and instr.type.space == DEVICE
        is_new = is_pointer and instr.op in ("load", "call", "inttoptr")
        if is_new and instr.location and instr.location[1] in lines:
            return marked(builder, builder.add(instr.copy(instr.type, instr.args)))
        return None

    def from_apple(builder: Builder, instr: Instr) -> None:
        """air/calls.py has made each coherent access volatile."""
        if (
            instr.op in ACCESSES
            and "volatile" in instr.flags
            and instr.args[0].type.space == DEVICE
        ):
            instr.args[0] = marked(builder, instr.args[0])

    for function in module.functions.values():
        edit.rewrite(function, from_apple if reflection.get("optimised") else from_source)


def find_incoherent_accesses(
    function: Function, record: Kernel, reflection: Reflection
) -> set[Instr]:
    """It also takes the marks away. Nothing is known of a library that an older version made."""
    marks: list[Value] = [instr for instr in function.instrs() if instr.calls(effects.COHERENT)]
    found: set[Instr] = set()
    known = record.get("coherence")
    if reflection.get("optimised"):
        textures = [i for i, p in enumerate(record["parameters"]) if p["role"] == "texture"]
        known = Coherence(parameters=textures, lines=[])
    if known and _has_fence(function):
        origins, derived = Origins(function), _derived(function, marks)
        has_any = bool(marks or known["parameters"] or known["lines"])
        for instr in function.instrs():
            if instr.op not in ACCESSES or effects.is_atomic(instr) or instr.args[0] in derived:
                continue
            if not any(
                entry.slot(origin).position in known["parameters"]
                if isinstance(origin, Argument)
                else has_any
                for origin in origins.of(instr.args[0])
            ):
                found.add(instr)
    edit.replace(function, dict.fromkeys(marks, zero(I64)))
    return found


def _has_fence(function: Function) -> bool:
    return any(instr.op == "fence" or instr.calls(effects.FENCE) for instr in function.instrs())


def _derived(function: Function, marks: list[Value]) -> set[Value]:
    """Those values, and all that are computed from them without passing through memory."""
    users, found, work = edit.users(function), set(marks), list(marks)
    while work:
        new = {user for user in users.get(work.pop(), ()) if user.op not in ACCESSES} - found
        found |= new
        work += new
    return found
