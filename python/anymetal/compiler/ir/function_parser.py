"""Reads the text of one function. parser.py says what changes on the way."""

from __future__ import annotations

import re
import struct

from . import types
from .cursor import NAME, TOKEN, Cursor, TypeTable, unescape, unquote
from .metadata import Locations, Metadata
from .types import I1, I64, VOID, Type
from .values import (
    BINARY,
    CASTS,
    Aggregate,
    Argument,
    Block,
    Const,
    Declaration,
    Function,
    Instr,
    Location,
    Symbol,
    Undef,
    Value,
)

_WORD_VALUES = {"true": 1, "false": 0, "null": 0, "zeroinitializer": 0}
_DECLARATION = "    #dbg_declare(ptr "
_STARTS_VALUE = {*_WORD_VALUES, *CASTS, *BINARY, "undef", "poison", "splat", "getelementptr"}
_LOCAL = re.compile(rf"(%{NAME})")
_NEVER_COPIED = frozenset({"alloca", "phi", "switch", "leave"})


class FunctionParser(Cursor):
    def __init__(self, table: TypeTable, metadata: Metadata, locations: Locations) -> None:
        super().__init__(table)
        self.metadata = metadata
        self.locations = locations
        self.values: dict[str, Value] = {}
        self.blocks: dict[str, Block] = {}
        self.early: dict[Value, str] = {}  # stand-ins for values that are used before they are made
        self.out: list[Instr] = []
        self.prologue: list[Instr] = []  # constant expressions
        self.unfinished: set[Value] = set()  # aggregates that hold addresses
        self.location: Location | None = None
        # By a statement's text without its names: an instruction, and which operands those give.
        self.forms: dict[tuple[str, ...], tuple[Instr, list[int]]] = {}

    # Values

    def operand(self) -> Value:
        """A type, a value, and the comma after them."""
        return self.value(self.type())

    def value(self, type_: Type) -> Value:
        token = self.next()
        if token[0] == "%":
            result = self.values.get(token) or self.local(type_, token)
        elif token[0] == "@":
            result = Symbol(type_, unquote(token[1:]))
        else:
            result = self.constant(type_, token)
        self.take(",")
        return result

    def local(self, type_: Type, token: str) -> Value:
        """A stand-in for a value whose definition has not been read."""
        result = Undef(type_)
        self.early[result] = token
        return result

    def constant(self, type_: Type, token: str) -> Value:
        if token[0] in "-0123456789":
            return Const(type_, _float_bits(type_, token) if type_.kind == "float" else int(token))
        if token in _WORD_VALUES:
            return Const(type_, _WORD_VALUES[token])
        if token in ("undef", "poison"):
            return Undef(type_)
        if token.startswith('c"'):
            data = unescape(token[2:-1])
            return Aggregate(type_, [Const(types.I8, byte) for byte in data])
        if token in "<[{":
            packed = token == "<" and self.take("{")
            members = []
            while self.peek() not in ">]}":
                members.append(self.operand())
            self.at += 1 + packed
            return self.aggregate(type_, members)
        self.flags()
        self.at += 1
        if token == "splat":
            result: Value = self.aggregate(type_, [self.operand()] * _lanes(type_))
        else:
            outer = self.out, self.location
            self.out, self.location = self.prologue, None
            if token in BINARY:
                result = self.emit(token, type_, [self.operand(), self.operand()])
            else:
                result = self.operation(token)
            self.out, self.location = outer
        self.at += 1
        return result

    def aggregate(self, type_: Type, members: list[Value]) -> Aggregate:
        result = Aggregate(type_, members)
        if any(map(self.is_address, members)):
            self.unfinished.add(result)
        return result

    def is_address(self, member: Value) -> bool:
        return isinstance(member, Symbol | Instr) or member in self.unfinished

    def built(self, value: Value) -> Value:
        """For an aggregate that holds addresses: instructions that put them in."""
        if not isinstance(value, Aggregate) or value not in self.unfinished:
            return value
        type_, members = value.type, value.members
        whole: Value = Aggregate(
            type_, [Undef(member.type) if self.is_address(member) else member for member in members]
        )
        for index, member in enumerate(members):
            if self.is_address(member):
                whole = Instr("insertvalue", type_, [whole, self.built(member)])
                if type_.kind == "vector":
                    whole.op = "insertelement"
                    whole.args.append(Const(I64, index))
                else:
                    whole.indices = [index]
                self.prologue.append(whole)
        return whole

    def block(self, token: str) -> Block:
        if token not in self.blocks:
            self.blocks[token] = Block(token[1:])
        return self.blocks[token]

    def label(self) -> Block:
        self.at += 1
        block = self.block(self.next())
        self.take(",")
        return block

    # Functions

    def parse(self, name: str, lines: list[str]) -> Function:
        function = self.signature(name, lines[0])
        if lines[1].startswith(" "):  # an entry block without a label has the next free number
            number = sum(argument.name.isdigit() for argument in function.arguments)
            lines.insert(1, f"{number}:")
        pending = iter(lines[1:])
        declared: list[tuple[str, list[Instr], int]] = []
        for line in pending:
            if line.startswith(_DECLARATION):
                declared.append((line, self.out, len(self.out)))
            if not line or line.startswith("    #dbg"):
                continue
            if line[0] != " ":
                function.blocks.append(self.block("%" + TOKEN.findall(line)[0]))
                self.out = function.blocks[-1].instrs
                continue
            statement = line
            while statement.startswith("  switch") and "]" not in statement:
                statement += next(pending)
            self.statement(statement)
        for line, instrs, position in declared:
            name, node, expression = line[len(_DECLARATION) :].rsplit(", ", 3)[:3]
            if isinstance(alloca := self.values.get(name), Instr) and expression.endswith("()"):
                function.declarations.append(Declaration(alloca, instrs[position], node))
        for instr in function.instrs() if self.unfinished else ():
            instr.args = list(map(self.built, instr.args))
        function.blocks[0].instrs[:0] = self.prologue
        if self.early:
            for instr in function.instrs():
                for position, arg in enumerate(instr.args):
                    if arg in self.early:
                        instr.args[position] = self.defined(arg)
        return function

    def defined(self, stand_in: Value) -> Value:
        """A getelementptr that adds nothing is its operand, which may be a stand-in too."""
        seen = set()
        while stand_in in self.early and stand_in not in seen:
            seen.add(stand_in)
            stand_in = self.values[self.early[stand_in]]
        return stand_in

    def signature(self, name: str, line: str) -> Function:
        self.start(line)
        self.skip_to_type()
        function = Function(name, self.type(), [])
        self.at += 2
        while not self.take(")") and not self.take("..."):
            type_, copied, align, is_result = self.type(), None, 1, False
            while self.peek()[0] != "%":
                is_result |= self.peek() == "sret"
                if self.take("byval"):
                    self.at += 1
                    copied = self.type()
                    self.at += 1
                elif self.take("align"):
                    align = int(self.next())
                else:
                    self.skip_word()
            token = self.next()
            attributes = f"byval({copied.text}) align {align}" if copied else ""
            self.values[token] = argument = Argument(type_, unquote(token[1:]), attributes)
            argument.copied, argument.is_result = copied, is_result
            function.arguments.append(argument)
            self.take(",")
        return function

    def statement(self, line: str) -> None:
        text, _, metadata = line.partition(", !")
        self.location = None
        if metadata.startswith("dbg"):
            self.location = self.locations.of(metadata[4:].partition(",")[0])
        pieces = _LOCAL.split(text)
        form, names = tuple(pieces[::2]), pieces[1::2]
        if form in self.forms:
            self.copy_form(*self.forms[form], names)
        else:
            self.read_form(form, names, text)
        if "llvm.loop " in metadata:
            loop = metadata.partition("llvm.loop ")[2].partition(",")[0]
            if self.metadata.asks_for_unrolling(loop):
                self.out[-1].flags = ("unroll",)

    def read_form(self, form: tuple[str, ...], names: list[str], text: str) -> None:
        """Most statements of a long function differ from an earlier one only in their names."""
        before = len(self.out), len(self.prologue)
        self.start(text)
        if self.tokens[1] == "=":
            self.at = 3
            self.values[self.tokens[0]] = self.operation(self.tokens[2])
            if self.tokens[2] == "alloca":
                self.out[-1].name = unquote(self.tokens[0][1:])
        else:
            self.operation(self.next())
        if (len(self.out) - 1, len(self.prologue)) != before:
            return
        instr = self.out[-1]
        places = [n for n, arg in enumerate(instr.args) if isinstance(arg, Instr | Argument)]
        if instr.op == "store":
            places.reverse()
        # A name may also be a type's, a part of a string, or that of a value which comes later.
        result = [] if instr.type is VOID else [instr]
        named = [*result, *(instr.args[n] for n in places), *instr.blocks]
        found = [self.values.get(name) or self.blocks.get(name) for name in names]
        is_indirect = instr.op == "call" and not instr.name
        if found == named and instr.op not in _NEVER_COPIED and not is_indirect:
            self.forms[form] = instr.copy(instr.type, instr.args), places

    def copy_form(self, model: Instr, places: list[int], names: list[str]) -> None:
        instr = model.copy(model.type, args := model.args.copy())
        instr.location = self.location
        self.out.append(instr)
        if model.type is not VOID:
            self.values[names.pop(0)] = instr
        for place, name in zip(places, names, strict=False):
            args[place] = self.values.get(name) or self.local(args[place].type, name)
        if model.blocks:
            instr.blocks = [self.block(name) for name in names[len(places) :]]

    def emit(self, op: str, type_: Type, args: list[Value]) -> Instr:
        instr = Instr(op, type_, args)
        instr.location = self.location
        self.out.append(instr)
        return instr

    def operation(self, op: str) -> Value:
        if op in ("tail", "musttail", "notail"):
            op = self.next()
        flags = self.flags()
        if op == "getelementptr":
            return self.address()
        if op == "call":
            instr = self.call()
        elif op in ("load", "store", "alloca", "atomicrmw", "cmpxchg", "fence"):
            instr = self.memory(op)
        elif op in ("br", "switch", "ret", "unreachable", "phi", "leave"):
            instr = self.control(op)
        elif op.startswith(("extract", "insert", "shuffle")):
            instr = self.composite(op)
        else:
            instr = self.arithmetic(op)
        instr.flags = flags
        if op == "load" and _has_bits(vector := instr.type):
            instr.type = types.integer(vector.bits)
            return self.emit("bitcast", vector, [instr])
        return instr

    def arithmetic(self, op: str) -> Instr:
        if op in BINARY:
            type_ = self.type()
            return self.emit(op, type_, [self.value(type_), self.value(type_)])
        if op in CASTS or op == "ptrtoaddr":
            source = self.operand()
            self.at += 1
            type_ = self.type()
            if op == "addrspacecast" and type_ is source.type and self.table.spaces:
                return self.emit("bitcast", type_, [source])  # two spaces are read as one
            return self.emit(op if op in CASTS else "ptrtoint", type_, [source])
        if op in ("icmp", "fcmp"):
            predicate, type_ = self.next(), self.type()
            instr = self.emit(op, types.like(type_, I1), [self.value(type_), self.value(type_)])
            instr.name = predicate
            return instr
        if op in ("select", "fneg", "freeze"):
            args = [self.operand() for _ in range(3 if op == "select" else 1)]
            return self.emit(op, args[-1].type, args)
        raise self.error()

    def composite(self, op: str) -> Instr:
        args = [self.operand()]
        type_ = args[0].type
        if op != "extractvalue":
            args.append(self.operand())
        if op == "extractelement":
            return self.emit(op, type_.element, args)
        if op == "insertelement":
            return self.emit(op, type_, [*args, self.operand()])
        if op == "shufflevector":
            mask = self.operand()
            members = mask.members if isinstance(mask, Aggregate) else [mask] * _lanes(mask.type)
            indices = [member.bits if isinstance(member, Const) else 0 for member in members]
            type_ = types.vector(type_.element, len(indices))
        else:
            indices = [int(token) for token in self.tokens[self.at :] if token.isdigit()]
            for index in indices if op == "extractvalue" else ():
                type_ = type_.fields[index if type_.kind == "struct" else 0]
        instr = self.emit(op, type_, args)
        instr.indices = indices
        return instr

    def address(self) -> Value:
        type_ = self.type()
        self.take(",")
        result, offset, first = self.operand(), 0, True
        while self.peek() not in ("", ")"):
            index = self.operand()
            if not first and type_.kind == "struct" and isinstance(index, Const):
                offset += type_.offsets[index.bits]
                type_ = type_.fields[index.bits]
                continue
            type_, first = type_ if first else type_.element, False
            if isinstance(index, Const):
                offset += index.signed * type_.size
                continue
            if index.type.element is not I64:
                index = self.emit("sext", types.like(index.type, I64), [index])
            result = self.step(result, index, type_.size)
        return self.step(result, Const(I64, offset), 1) if offset else result

    def step(self, base: Value, index: Value, scale: int) -> Instr:
        type_ = base.type if base.type.kind == "vector" else types.like(index.type, base.type)
        instr = self.emit("gep", type_, [base, index])
        instr.number = scale
        return instr

    def call(self) -> Instr:
        self.skip_to_type()
        result = self.type()
        if self.peek() == "(":  # a variadic callee spells its whole type
            self.at -= 1
            self.skip_word()
        callee = self.value(types.PTR)
        self.at += 1
        args, alignments = [], []
        while not self.take(")"):
            type_, align = self.type(), 1
            if type_ is VOID:  # metadata
                while self.next() != ")":
                    pass
                break
            while (token := self.peek())[0].isalpha() and token not in _STARTS_VALUE:
                align = int(self.tokens[self.at + 1]) if token == "align" else align
                self.skip_word()
            args.append(self.value(type_))
            alignments += [align] if type_.kind == "pointer" else []
        instr = self.emit("call", result, args)
        instr.number, instr.indices = min(alignments, default=1), alignments
        if isinstance(callee, Symbol):
            instr.name = self.callee_name(callee.name)
        else:
            args.append(callee)
        return instr

    def callee_name(self, name: str) -> str:
        """An intrinsic's name spells the address spaces of its pointers."""
        if not (self.table.spaces and name.startswith("llvm.")):
            return name
        spelled = {f"p{old}": f"p{new}" for old, new in self.table.spaces.items()}
        return ".".join(spelled.get(part, part) for part in name.split("."))

    def memory(self, op: str) -> Instr:
        if op == "fence":
            return self.emit(op, VOID, [])
        if op == "alloca":
            instr = self.emit(op, types.PTR, [])
            instr.held = self.type()
            if self.take(",") and self.peek() != "align":
                count = self.operand()
                if isinstance(count, Const):
                    instr.held = types.array(instr.held, count.bits)
                else:
                    instr.args.append(count)
        elif op == "load":
            type_ = self.type()
            self.take(",")
            instr = self.emit(op, type_, [self.operand()])
        elif op == "store":
            stored = self.operand()
            if _has_bits(stored.type):
                stored = self.emit("bitcast", types.integer(stored.type.bits), [stored])
            instr = self.emit(op, VOID, [self.operand(), stored])
        elif op == "atomicrmw":
            name, args = self.next(), [self.operand(), self.operand()]
            instr = self.emit(op, args[1].type, args)
            instr.name = name
        else:
            args = [self.operand(), self.operand(), self.operand()]
            instr = self.emit(op, types.struct((args[1].type, I1), False), args)
        instr.number = self.alignment() or 1
        return instr

    def control(self, op: str) -> Instr:
        instr = Instr(op, VOID, [])
        if op == "phi":
            instr.type = self.type()
            while self.take("["):
                value, block = self.value(instr.type), self.block(self.next())
                if block not in instr.blocks:
                    instr.add_incoming(value, block)
                self.at += 1
                self.take(",")
        elif op != "unreachable" and self.peek() not in ("void", "label"):
            instr.args.append(self.operand())
        if op == "leave":  # our own: see passes/loops.py
            instr.type = instr.args[0].type
        while self.peek() == "label":
            instr.blocks.append(self.label())
        if self.take("["):
            cases = []
            while not self.take("]"):
                self.at += 1
                cases.append(Const(instr.args[0].type, _case_value(self.next())).bits)
                self.at += 1
                instr.blocks.append(self.label())
            instr.indices = cases
        instr.location = self.location
        self.out.append(instr)
        return instr


def _lanes(type_: Type) -> int:
    if type_.kind != "vector":
        raise ValueError(f"{type_.text} is not a vector")
    return type_.count


def _has_bits(type_: Type) -> bool:
    """Whether it is a vector whose elements lie closer together than an array's would."""
    return type_.kind == "vector" and type_.element.bits != 8 * type_.element.size


def _case_value(token: str) -> int:
    return _WORD_VALUES[token] if token in _WORD_VALUES else int(token)


def _float_bits(type_: Type, token: str) -> int:
    if token.startswith(("0xH", "0xR")):
        return int(token[3:], 16)
    if token.startswith("0x"):
        bits = int(token, 16)
    else:
        bits = int.from_bytes(struct.pack("<d", float(token)), "little")
    if type_ is types.DOUBLE:
        return bits
    if bits >> 52 & 0x7FF == 0x7FF:  # converting a NaN would change its payload
        return bits >> 63 << 31 | 0x7F800000 | bits >> 29 & 0x7FFFFF
    number = struct.unpack("<d", bits.to_bytes(8, "little"))[0]
    return int.from_bytes(struct.pack("<f", number), "little")
