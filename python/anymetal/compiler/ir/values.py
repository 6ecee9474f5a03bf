"""Values, instructions, blocks and functions.

This is LLVM's model with less in it. Attributes and metadata are gone, apart from source locations.
Address arithmetic has one form: `gep pointer, index` adds `index * number` bytes. There are no use
lists: a pass collects replacements and applies them in one sweep (edit.replace).
"""

from __future__ import annotations

import struct
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .types import DOUBLE, FLOAT, I1, VOID, Type

Location = tuple[str, int, int]  # file, line, column

CASTS = frozenset(
    {"trunc", "zext", "sext", "fptrunc", "fpext", "fptoui", "fptosi", "uitofp", "sitofp"}
    | {"ptrtoint", "inttoptr", "bitcast", "addrspacecast"}
)
DIVISIONS = frozenset({"udiv", "sdiv", "urem", "srem"})
SHIFTS = frozenset({"shl", "lshr", "ashr"})
BINARY = frozenset(
    {"add", "sub", "mul", "and", "or", "xor", "fadd", "fsub", "fmul", "fdiv", "frem"}
    | DIVISIONS
    | SHIFTS
)
ACCESSES = frozenset({"load", "store", "atomicrmw", "cmpxchg"})  # the address is argument 0
TERMINATORS = frozenset({"br", "switch", "ret", "unreachable"})


class Value:
    __slots__ = ("type",)

    def __init__(self, type_: Type) -> None:
        self.type = type_


class Const(Value):
    """A scalar's bits, unsigned. Zero bits also spell null and an aggregate of zeros."""

    __slots__ = ("bits",)

    def __init__(self, type_: Type, bits: int) -> None:
        self.type = type_
        self.bits = bits & ((1 << type_.bits) - 1)

    @property
    def signed(self) -> int:
        width = self.type.bits
        return self.bits - (self.bits >> width - 1 << width)


class Undef(Value):
    __slots__ = ()


class Aggregate(Value):
    """A constant vector, array or struct."""

    __slots__ = ("members",)

    def __init__(self, type_: Type, members: Sequence[Value]) -> None:
        self.type = type_
        self.members = members


class Symbol(Value):
    """The address of a global variable or a function."""

    __slots__ = ("name",)

    def __init__(self, type_: Type, name: str) -> None:
        self.type = type_
        self.name = name


class Argument(Value):
    __slots__ = ("attributes", "copied", "is_result", "name")

    def __init__(self, type_: Type, name: str, attributes: str = "") -> None:
        self.type = type_
        self.name = name
        self.attributes = attributes
        self.copied: Type | None = None  # for a pointer to the callee's own copy: what that holds
        self.is_result = False  # it points to where the result goes, which nothing else can reach


class Check(NamedTuple):
    """Asks a back end to keep an access inside its memory: see compiler/bounds."""

    # A buffer or threadgroup parameter, a threadgroup variable's name, or the number of a call to
    # effects.REGION earlier in the same block.
    origin: Argument | str | int
    site: int  # what to report if the access is outside
    fatal: bool  # the thread must then end
    # What tracking has computed of the same question. It is true wherever the check is not needed.
    inside: Value | None = None


class Instr(Value):
    """One instruction. Which fields count depends on `op`:

    name     a call's callee (if empty, the last argument is called; "asm ..." is inline assembly),
             a comparison's predicate, an atomicrmw's operation, what clang called an alloca
    number   the alignment of an access, an alloca or a call's pointers; a gep's scale; a bit for
             each argument that a pure function's result depends on
    flags    words such as "nuw", "contract", "volatile" and "atomic"
    blocks   a terminator's targets (a switch's default first), a phi's predecessors
    indices  a switch's cases, a shuffle's mask, the path of extractvalue and insertvalue, the
             alignment of each pointer of a call that was parsed
    space    the address space that an access is known to touch
    pointer_space  the address space of an access's pointer, once `scalarise` has dropped it
    check    what a back end must check before an access
    held     the type that an alloca holds
    """

    __slots__ = (
        "args",
        "blocks",
        "check",
        "flags",
        "held",
        "indices",
        "location",
        "name",
        "number",
        "op",
        "pointer_space",
        "space",
    )

    def __init__(self, op: str, type_: Type, args: list[Value]) -> None:
        self.op = op
        self.type = type_
        self.args = args
        self.name = ""
        self.number = 0
        self.flags: tuple[str, ...] = ()
        self.blocks: list[Block] = []
        self.indices: Sequence[int] = ()
        self.space = self.pointer_space = 0
        self.check: Check | None = None
        self.held = VOID
        self.location: Location | None = None

    def copy(self, type_: Type, args: list[Value]) -> Instr:
        """The same operation on other values."""
        twin = object.__new__(Instr)
        twin.op, twin.type, twin.args = self.op, type_, args
        twin.name, twin.number, twin.flags = self.name, self.number, self.flags
        twin.blocks, twin.indices = self.blocks.copy(), self.indices
        twin.space, twin.held, twin.location = self.space, self.held, self.location
        twin.check, twin.pointer_space = self.check, self.pointer_space
        return twin

    def calls(self, prefix: str | tuple[str, ...]) -> bool:
        return self.op == "call" and self.name.startswith(prefix)

    def add_incoming(self, value: Value, block: Block) -> None:
        self.args.append(value)
        self.blocks.append(block)

    def incoming(self, block: Block) -> Value:
        return self.args[self.blocks.index(block)]


class Block:
    __slots__ = ("instrs", "name")

    def __init__(self, name: str = "") -> None:
        self.name = name
        self.instrs: list[Instr] = []

    @property
    def terminator(self) -> Instr:
        return self.instrs[-1]

    @property
    def successors(self) -> list[Block]:
        targets = self.instrs[-1].blocks
        return targets.copy() if len(targets) < 2 else list(dict.fromkeys(targets))

    @property
    def phis(self) -> list[Instr]:
        count = 0
        while count < len(self.instrs) and self.instrs[count].op == "phi":
            count += 1
        return self.instrs[:count]


class Declaration(NamedTuple):
    """Where the source declares a variable. Only the parser keeps these up to date."""

    alloca: Instr
    before: Instr
    node: str  # the key of its debug information


class Function:
    """A definition. A phi has one entry per predecessor, however many edges come from it."""

    def __init__(self, name: str, result: Type, arguments: list[Argument]) -> None:
        self.name = name
        self.result = result
        self.arguments = arguments
        self.blocks: list[Block] = []
        self.exported = False
        self.attributes = ""
        self.convention = ""
        self.declarations: list[Declaration] = []

    def instrs(self) -> Iterator[Instr]:
        for block in self.blocks:
            yield from block.instrs


class Global:
    def __init__(self, name: str, held: Type, space: int, align: int) -> None:
        self.name = name
        self.held = held
        self.space = space
        self.align = align
        self.constant = False
        # Tables can be huge and no pass reads them, so they stay text. Empty for a declaration.
        self.initialiser = ""
        self.mentions: list[str] = []  # the symbols in the initialiser


class Module:
    def __init__(self) -> None:
        self.functions: dict[str, Function] = {}
        self.globals: dict[str, Global] = {}


TRUE, FALSE = Const(I1, 1), Const(I1, 0)


def to_signed(value: int, bits: int) -> int:
    half = 1 << (bits - 1)
    return ((value + half) & (2 * half - 1)) - half


def zero(type_: Type) -> Const:
    return Const(type_, 0)


def is_same(a: Value, b: Value) -> bool:
    """Of two values of one type. Equal constants may be different objects."""
    return a is b or (isinstance(a, Const) and isinstance(b, Const) and a.bits == b.bits)


def constant(type_: Type, number: float) -> Value:
    """`number` as an integer, a float or a double, or in every element of a vector of them."""
    if type_.kind == "vector":
        return Aggregate(type_, [constant(type_.element, number)] * type_.count)
    if type_ is FLOAT or type_ is DOUBLE:
        packed = struct.pack("<f" if type_ is FLOAT else "<d", number)
        return Const(type_, int.from_bytes(packed, "little"))
    return Const(type_, int(number))


def uniform_bits(value: Value) -> int | None:
    """The bits of a scalar constant, or those that all elements of a constant vector share."""
    if isinstance(value, Const):
        return value.bits
    if isinstance(value, Aggregate):
        first = value.members[0] if value.members else None
        if isinstance(first, Const) and value.members.count(first) == len(value.members):
            return first.bits
        members = set(value.members)
        found = {member.bits if isinstance(member, Const) else None for member in members}
        if len(found) == 1:
            return found.pop()
    return None
