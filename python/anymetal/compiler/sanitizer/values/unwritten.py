"""Finds where the marks of declarations.py are read, and makes what is read there suspect.

    %acc = phi [unwritten, %entry], [%sum, %loop]       %bits = phi [-1, %entry], [0, %loop]
    %sum = fadd %acc, %x                           ->   %sum = fadd suspect(%acc, %bits), %x

A mark is only moved until something computes with it or copies it to another variable in memory.
That is the read. Beside each value that may be a mark go its unwritten bits, and a *tag* that
says which variable and offset it is. A variable in memory gets a shadow for those bits. The marks
then become zeros.
"""

from __future__ import annotations

from collections.abc import Callable, Collection

from ...ir import cfg, edit, effects
from ...ir.addresses import split_pointer
from ...ir.builder import Builder
from ...ir.origins import Origin, Origins
from ...ir.types import I32, I64
from ...ir.values import ACCESSES, Const, Function, Instr, Undef, Value, zero
from ...passes.provenance import Place, at_start, trace
from ...passes.shadows import shadow_type
from ...passes.taint import Flow, Propagation, members
from ..host import Event, Host
from .declarations import MAX_BYTES, Variable
from .suspects import Cause, suspect

Variables = Callable[[Instr], Collection[Origin]]
_OFFSET_BITS = MAX_BYTES.bit_length() - 1  # of a tag, below its variable's number
_MOVES = ("phi", "select", "bitcast", "freeze", "trunc", "zext")


def private_variables(function: Function) -> Variables:
    """Gives the variables that an access touches, if every access to them can have a shadow."""
    origins = Origins(function)
    accesses = [instr for instr in function.instrs() if instr.op in ACCESSES]
    lost = set(origins.escaped)
    for access in accesses:
        found = origins.of(access.args[0])
        fit = all(isinstance(v, Instr) and v.held.size <= MAX_BYTES for v in found)
        if not fit or effects.is_atomic(access):
            lost |= found
    shared = {found for access in accesses if len(found := origins.of(access.args[0])) > 1}
    while spreading := [found for found in shared if not lost.isdisjoint(found)]:
        lost = lost.union(*spreading)
        shared.difference_update(spreading)

    def variables(access: Instr) -> Collection[Origin]:
        found = origins.of(access.args[0])
        return found if lost.isdisjoint(found) else ()

    return variables


def find_unwritten_reads(function: Function, declared: list[Variable], host: Host) -> None:
    if not any(instr.calls(effects.UNWRITTEN) for instr in function.instrs()):
        return
    variables = private_variables(function)
    _drop_overwritten_marks(function, variables)
    marks = [instr for instr in function.instrs() if instr.calls(effects.UNWRITTEN)]
    seeds = {mark: 1 << number for number, mark in enumerate(marks)}
    if marks:
        edit.fill_in_locations(function)
        _Reads(function, _Moves(function, seeds, variables, False), marks, declared, host).run()
        edit.rewrite(function, lambda _, i: zero(i.type) if i in seeds else None)
        edit.remove_dead_code(function)


def _stores_mark(instr: Instr) -> bool:
    value = instr.args[1] if instr.op == "store" else None
    while isinstance(value, Instr) and _is_move(value) and value.op not in ("phi", "select"):
        value = value.args[0]
    return isinstance(value, Instr) and value.calls(effects.UNWRITTEN)


def _is_move(instr: Instr) -> bool:
    """Also what packs the members of a struct into one integer, and takes them out."""
    if instr.op in ("shl", "lshr"):
        return isinstance(instr.args[1], Const) and instr.args[1].bits % 8 == 0
    if instr.op == "and":
        return isinstance(instr.args[1], Const)
    return instr.op in _MOVES or (instr.op == "or" and "disjoint" in instr.flags)


def _drop_overwritten_marks(function: Function, variables: Variables) -> None:
    """Those in memory that no load can reach. A set of bytes has a bit for each."""
    starts: dict[Origin, int] = {}
    whole: dict[Origin, int] = {}
    end = 0
    for variable in (v for i in function.instrs() if _stores_mark(i) for v in variables(i)):
        if variable not in starts and isinstance(variable, Instr):
            starts[variable], whole[variable] = end, (1 << variable.held.size) - 1 << end
            end += variable.held.size
    touched: dict[Instr, tuple[int, bool]] = {}  # and whether it surely touches them all
    for instr in function.instrs() if starts else ():
        if instr.op in ACCESSES and (bytes_ := sum(whole.get(v, 0) for v in variables(instr))):
            root, terms, offset = split_pointer(instr.args[0])
            is_exact = root in starts and not terms and 0 <= offset < MAX_BYTES
            if is_exact:
                bytes_ &= (1 << effects.moved_type(instr).size) - 1 << starts[root] + offset
            touched[instr] = bytes_, is_exact

    graph = cfg.tidy(function)
    live, needed, changed = dict.fromkeys(graph.order, 0), set(), bool(touched)
    while changed:
        changed = False
        for block in reversed(graph.order):
            read = 0
            for successor in block.successors:
                read |= live[successor]
            for instr in filter(touched.__contains__, reversed(block.instrs)):
                bytes_, is_exact = touched[instr]
                if instr.op == "load":
                    read |= bytes_
                elif read & bytes_:
                    needed.add(instr)
                    read &= ~bytes_ if is_exact else -1
            changed |= read != live[block]
            live[block] = read
    for block in graph.order:
        block.instrs = [
            i for i in block.instrs if i in needed or i not in touched or not _stores_mark(i)
        ]
    edit.remove_dead_code(function)


class _Moves(Flow):
    def stored(self, store: Instr) -> int:
        return super().stored(store) if _stores_mark(store) else 0

    def inherited(self, instr: Instr) -> int:
        if instr.op == "load":
            found = 0
            for variable in self.variables(instr) if self.held else ():
                found |= self.held.get(variable, 0)
            return found
        return self.of(_moved(instr))


def _moved(instr: Instr) -> list[Value]:
    return instr.args[instr.op == "select" :] if _is_move(instr) else []


class _Reads(Propagation):
    def __init__(
        self,
        function: Function,
        flow: Flow,
        marks: list[Instr],
        declared: list[Variable],
        host: Host,
    ) -> None:
        super().__init__(function, flow)
        flow.chosen_by.clear()
        self._host, self._declared, self._marks = host, declared, marks
        self._numbers: dict[int, int] = {}  # the host's, by those of the declarations
        self._tags: dict[Value, Value] = {}  # with the host's numbers
        self._in_memory = flow.of(i.args[1] for i in function.instrs() if _stores_mark(i))

    def run(self) -> None:
        function, flow = self.function, self.flow
        loads = [i for i in function.instrs() if i.op == "load" and i in flow.sources]
        self._loaded = trace(function, [load.args[0] for load in loads], self._root)
        phis = {}
        for block in function.blocks:
            for phi in block.phis:
                if phi in flow.sources:
                    tag = self._only_tag(phi) or Instr("phi", I32, [])
                    self._tags[phi] = tag
                    if isinstance(tag, Instr):
                        phis[phi] = tag
                        block.instrs.insert(0, tag)
        super().run()
        for phi, tag in phis.items():
            tag.args = [self._tags.get(arg, Undef(I32)) for arg in phi.args]
            tag.blocks = list(phi.blocks)

    def before(self, builder: Builder, instr: Instr) -> None:
        if not _stores_mark(instr) or instr not in self.places:
            first = 1 if instr.op == "select" else 0 if _is_move(instr) else len(instr.args)
            instr.args[:first] = [self._read(builder, arg) for arg in instr.args[:first]]
        if instr.op == "store" and instr in self.places:
            self.move_shadow(builder, instr)

    def shadow(self, builder: Builder, instr: Instr) -> Value:
        self._tags[instr] = self._only_tag(instr) or self._tag(builder, instr)
        if instr.calls(effects.UNWRITTEN):
            return Const(shadow_type(instr), -1)
        if instr.op == "load":
            return self.move_shadow(builder, instr)
        if instr.op == "select":
            return builder.select(instr.args[0], *map(self.shadows.of, instr.args[1:]))
        if instr.op == "or":
            return builder.binary("or", *map(self.shadows.of, instr.args))
        if len(instr.args) == 2:
            return builder.binary(instr.op, self.shadows.of(instr.args[0]), instr.args[1])
        return builder.resize(self.shadows.of(instr.args[0]), shadow_type(instr))

    def _read(self, builder: Builder, value: Value) -> Value:
        if value not in self.flow.sources:
            return value
        tag, bits, subject = self._tags[value], self.shadows.of(value), ""
        if isinstance(bits, Const) and not bits.bits:
            return value
        number = builder.binary("lshr", tag, _OFFSET_BITS)
        offset = builder.resize(builder.binary("and", tag, MAX_BYTES - 1), I64)
        if isinstance(offset, Const):
            variable = self._declared[_number_of(self._marks[members(self.flow.sources[value])[0]])]
            path = variable.path(8 * offset.bits)
            subject = f"private variable '{variable.name}{path}'" if path else ""
        return suspect(
            builder, Cause(Event.UNWRITTEN_VARIABLE, subject), value, bits, offset, number
        )

    def _start_of(self, mark: Instr) -> int:
        """The tag of its variable's first byte."""
        number = _number_of(mark)
        if number not in self._numbers:
            name, held, _ = self._declared[number]
            self._numbers[number] = self._host.add_variable(name, "private", held)
        return self._numbers[number] << _OFFSET_BITS

    def _root(self, _: Builder, variable: Value) -> Place:
        held = members(self.flow.held.get(variable, 0))
        return at_start(self._start_of(self._marks[held[-1]]) if held else 0)

    def _only_tag(self, value: Value) -> Value | None:
        """If it can only be one mark."""
        sources = self.flow.sources[value]
        mark = self._marks[sources.bit_length() - 1]
        is_one = sources & (sources - 1) == 0 and (value is mark or not sources & self._in_memory)
        if is_one and isinstance(offset := mark.args[1], Const):
            return Const(I32, self._start_of(mark) + offset.bits)
        return None

    def _tag(self, builder: Builder, instr: Instr) -> Value:
        if instr.calls(effects.UNWRITTEN):
            return builder.binary("add", instr.args[1], self._start_of(instr))
        if instr.op == "load":
            start, offset = self._loaded[instr.args[0]]
            return builder.binary("add", start, builder.resize(offset, I32))
        first, *others = (arg for arg in _moved(instr) if arg in self._tags)
        if not others:
            return self._tags[first]
        condition = instr.args[0] if instr.op == "select" else self.shadows.any_of(builder, [first])
        return builder.select(condition, self._tags[first], self._tags[others[0]])


def _number_of(mark: Instr) -> int:
    number = mark.args[0]
    assert isinstance(number, Const)
    return number.bits
