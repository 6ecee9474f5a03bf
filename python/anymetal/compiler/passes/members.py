"""Follows a pointer through the structs that carry it as values, so that it shows where it leads.

    %s = select %c, { @a, 2 }, { @b, 3 }   ->   %p = select %c, @a, @b
    %p = extractvalue %s, 0

LLVM does this only where a struct has no other use, and provenance.py knows only plain pointers.
"""

from __future__ import annotations

from ..ir import edit
from ..ir.types import Type
from ..ir.values import Aggregate, Const, Function, Instr, Undef, Value

_Path = tuple[int, ...]


def follow_member_pointers(function: Function) -> None:
    """What came out of memory or a call is still taken from there."""
    wanted = [i for i in function.instrs() if i.op == "extractvalue" and i.type.kind == "pointer"]
    if wanted:
        members = _Members(function)
        edit.replace(function, {instr: members.of(instr, (), instr.type) for instr in wanted})
        edit.remove_dead_code(function)


class _Members:
    def __init__(self, function: Function) -> None:
        self._homes = edit.homes(function)
        self._entry = function.blocks[0]
        self._made: dict[tuple[Value, _Path], Instr] = {}

    def of(self, whole: Value, path: _Path, type_: Type) -> Value:
        """The member at `path`, which has that type."""
        while True:
            if isinstance(whole, Instr) and whole.op == "extractvalue":
                path, whole = (*whole.indices, *path), whole.args[0]
            elif not path:
                return whole
            elif isinstance(whole, Aggregate):
                whole, path = whole.members[path[0]], path[1:]
            elif isinstance(whole, Instr) and whole.op == "insertvalue":
                depth = len(whole.indices)
                is_meant = path[:depth] == tuple(whole.indices)
                whole, path = (whole.args[1], path[depth:]) if is_meant else (whole.args[0], path)
            elif isinstance(whole, Const | Undef):
                return Const(type_, 0) if isinstance(whole, Const) else Undef(type_)
            else:
                return self._made.get((whole, path)) or self._make(whole, path, type_)

    def _make(self, whole: Value, path: _Path, type_: Type) -> Instr:
        member = self._made[whole, path] = Instr("extractvalue", type_, [whole])
        if isinstance(whole, Instr):
            instrs, member.location = self._homes[whole].instrs, whole.location
            instrs.insert(instrs.index(whole) + 1, member)
        else:
            self._entry.instrs.insert(0, member)
        if isinstance(whole, Instr) and whole.op in ("phi", "select", "freeze"):
            kept = whole.args[: whole.op == "select"]
            member.op, member.blocks = whole.op, whole.blocks.copy()
            member.args = kept + [self.of(arg, path, type_) for arg in whole.args[len(kept) :]]
        else:
            member.indices = path
        return member
