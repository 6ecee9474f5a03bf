"""The typed syntax tree of a random program. Nodes are immutable and compared by identity."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from .datatypes import BOOL, Number, Pointer, Scalar, Type, Vector, scalar_of, shaped_like
from .grid import Grid

node = dataclass(frozen=True, eq=False)


class Node:
    pass


class Place(Node):
    """Something with an address."""

    type: Type


class Expression(Node):
    """A value. Those with side effects appear only where C++ fixes the order of evaluation."""

    type: Type

    def __add__(self, other: Expression | float) -> Expression:
        return binary("+", self, other)

    def __sub__(self, other: Expression | float) -> Expression:
        return binary("-", self, other)

    def __mul__(self, other: Expression | float) -> Expression:
        return binary("*", self, other)

    def __floordiv__(self, other: Expression | int) -> Expression:
        return binary("/", self, other)

    def __mod__(self, other: Expression | int) -> Expression:
        return binary("%", self, other)

    def __and__(self, other: Expression | int) -> Expression:
        return binary("&", self, other)

    def __or__(self, other: Expression | int) -> Expression:
        return binary("|", self, other)

    def __lshift__(self, other: Expression | int) -> Expression:
        return binary("<<", self, other)

    def __rshift__(self, other: Expression | int) -> Expression:
        return binary(">>", self, other)

    def __lt__(self, other: Expression | float) -> Expression:
        return binary("<", self, other)


class Statement(Node):
    pass


Body = tuple[Statement, ...]


@node
class Variable(Place):
    """A name. All kinds but `local` are declared by being used."""

    name: str
    type: Type
    kind: Literal["local", "input", "buffer", "table", "constant", "static", "dynamic"] = "local"
    space: str = "thread"
    writable: bool = True
    attribute: str = ""  # of an input, or "unset" for a function constant that takes its default
    atomic: bool = False
    data: np.ndarray | None = None  # the first bytes of a buffer, table or function constant


@node
class Element(Place):
    """`base[index]`, of an array or a vector."""

    base: Place
    index: Expression
    site: int = 0  # numbers the accesses that may be out of bounds, from 1

    @property
    def type(self) -> Type:
        return self.base.type.element


@node
class Field(Place):
    base: Place
    name: str

    @property
    def type(self) -> Type:
        return dict(self.base.type.fields)[self.name]


@node
class Pointee(Place):
    """`pointer[index]`."""

    pointer: Expression
    index: Expression
    site: int = 0

    @property
    def type(self) -> Type:
        return self.pointer.type.element


@node
class Const(Expression):
    type: Number
    value: int | float


@node
class Load(Expression):
    place: Place

    @property
    def type(self) -> Type:
        return self.place.type


@node
class Address(Expression):
    type: Pointer
    place: Place


@node
class Unary(Expression):
    type: Number
    op: str
    value: Expression


@node
class Binary(Expression):
    """Arithmetic or a comparison on two values of one type, or a pointer plus an integer."""

    type: Type
    op: str
    left: Expression
    right: Expression


@node
class Logical(Expression):
    op: Literal["&&", "||"]
    left: Expression
    right: Expression
    type = BOOL


@node
class Ternary(Expression):
    type: Type
    condition: Expression
    yes: Expression
    no: Expression


@node
class Cast(Expression):
    type: Type
    value: Expression
    bitwise: bool = False
    rounds: bool = False  # a float to a narrower one. Any other cast must be exact


@node
class Construct(Expression):
    type: Vector
    parts: tuple[Expression, ...]


@node
class Swizzle(Expression):
    type: Number
    value: Expression
    components: tuple[int, ...]


@node
class Builtin(Expression):
    """A function of the standard library, the SIMD and quad functions included."""

    type: Number
    name: str
    arguments: tuple[Expression, ...]


@node
class RoundedSum(Builtin):
    """A `simd_sum` of floats that may round, whose order therefore shows."""


@node
class MatrixOp(Expression):
    """What has a floatNxM among its operands, or makes one from its columns."""

    type: Type
    op: Literal["columns", "transpose", "+", "-", "*"]
    arguments: tuple[Expression, ...]


@node
class Call(Expression):
    type: Number | None
    name: str
    arguments: tuple[Expression, ...]


@node
class Assign(Expression):
    """`target op= value`, or `target.components op= value`."""

    target: Place
    op: str
    value: Expression
    components: tuple[int, ...] = ()

    @property
    def type(self) -> Type:
        return self.value.type if self.components else self.target.type


@node
class Step(Expression):
    """`target++` or `target--`."""

    target: Place
    op: Literal["+", "-"]

    @property
    def type(self) -> Type:
        return self.target.type


@node
class Fetch(Expression):
    """An atomic operation whose old value is used, so no other thread may touch the target."""

    type: Scalar
    op: str
    target: Place
    value: Expression


@node
class Declare(Statement):
    variable: Variable
    value: Expression | None


@node
class Do(Statement):
    effect: Expression


@node
class Block(Statement):
    body: Body


@node
class If(Statement):
    condition: Expression
    yes: Body
    no: Body = ()


@node
class Loop(Statement):
    kind: Literal["for", "while", "do"]
    start: Declare | None
    condition: Expression
    steps: tuple[Expression, ...]
    body: Body


@node
class Case(Node):
    labels: tuple[int, ...]  # none for `default`
    body: Body


@node
class Switch(Statement):
    value: Expression
    cases: tuple[Case, ...]


@node
class Jump(Statement):
    kind: Literal["break", "continue", "return"]
    value: Expression | None = None


@node
class Barrier(Statement):
    spaces: tuple[str, ...]


@node
class Update(Statement):
    """An atomic operation that commutes with all the others on its target."""

    op: str
    target: Place
    value: Expression
    retried: bool = False  # an "add" that is spelled as a compare-and-exchange loop


@node
class Ticket(Statement):
    """Draw a number from `counters[2 * index]`, and add its square to the next element.

    Who draws which number is open, but the sum shows whether each was drawn once.
    """

    counters: Variable
    index: Expression


@node
class Exchange(Statement):
    """`target = simd_shuffle(value, lane)`, by way of threadgroup memory."""

    target: Place
    value: Expression
    lane: Expression
    slots: Variable
    thread: Variable  # the index in the threadgroup
    fenced: bool


@node
class TileMove(Statement):
    """`simdgroup_load` or `simdgroup_store`. The origin is a column and a row in memory."""

    op: Literal["load", "store"]
    tile: Place
    pointer: Expression
    stride: Expression
    origin: tuple[Expression, ...] = ()
    transposed: bool = False


@node
class TileProduct(Statement):
    """`target = left * right + addend`."""

    target: Place
    left: Place
    right: Place
    addend: Place | None


@node
class Function(Node):
    """A helper. What it uses of its caller's variables is printed as further parameters."""

    name: str
    prefix: str
    parameters: tuple[Variable, ...]
    body: Body
    result: Expression | None


@node
class Program(Node):
    grid: Grid
    functions: tuple[Function, ...]
    body: Body
    most_steps: int = 6000  # the expressions that one loop may evaluate


COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")


def const(type_: Number, value: int | float) -> Const:
    element = scalar_of(type_)
    return Const(type_, element.wrap(int(value)) if element.is_integer else value)


def cast(type_: Type, value: Expression) -> Expression:
    return value if value.type == type_ else Cast(type_, value)


def binary(op: str, left: Expression, right: Expression | int | float) -> Binary:
    if not isinstance(right, Expression):
        right = const(left.type, right)
    type_ = shaped_like(left.type, BOOL) if op in COMPARISONS else left.type
    return Binary(type_, op, left, right)


def builtin(name: str, *arguments: Expression) -> Builtin:
    return Builtin(arguments[0].type, name, arguments)


def ternary(condition: Expression, yes: Expression, no: Expression) -> Ternary:
    return Ternary(yes.type, condition, yes, no)


def swizzle(value: Expression, *components: int) -> Swizzle:
    element, count = value.type.element, len(components)
    return Swizzle(Vector(element, count) if count > 1 else element, value, components)


def assign(target: Place, value: Expression, op: str = "") -> Do:
    return Do(Assign(target, op, value))


def root_of(place: Place) -> Variable | None:
    while isinstance(place, Element | Field):
        place = place.base
    return place if isinstance(place, Variable) else None


def site_of(place: Place) -> int:
    """The number of a place that may be out of bounds, or is part of one. Else 0."""
    while isinstance(place, Element | Field) and not getattr(place, "site", 0):
        place = place.base
    return getattr(place, "site", 0)


def children(parent: Node) -> Iterator[Node]:
    for value in vars(parent).values():
        for item in value if isinstance(value, tuple) else (value,):
            if isinstance(item, Node):
                yield item


def walk(root: Node) -> Iterator[Node]:
    pending = [root]
    while pending:
        yield (current := pending.pop())
        pending += reversed(list(children(current)))


def rewrite(root: Node, change: Callable[[Node], Any]) -> Any:
    """Rebuild a tree. `change` gives None to keep a node, another node, or a tuple to splice in.

    Subtrees in which nothing changed keep their identity.
    """
    changed = change(root)
    if changed is not None:
        return changed
    fields = {}
    for name, value in vars(root).items():
        if isinstance(value, Node):
            new = rewrite(value, change)
        elif isinstance(value, tuple) and value and isinstance(value[0], Node):
            items = [rewrite(item, change) for item in value]
            new = tuple(x for item in items for x in (item if type(item) is tuple else (item,)))
        else:
            continue
        if new != value:
            fields[name] = new
    return dataclasses.replace(root, **fields) if fields else root


def free_variables(root: Node, functions: dict[str, Function]) -> list[Variable]:
    """The variables that `root` and the helpers it calls use without a declaration in scope."""
    found: dict[Variable, None] = {}
    callers: list[Function] = []

    def visit(current: Node, known: set[Variable]) -> None:
        match current:
            case Variable():
                if current not in known:
                    found[current] = None
                return
            case Declare():
                known.add(current.variable)
            case Call() if functions[current.name] not in callers:
                visit(functions[current.name], known)
            case Function():
                callers.append(current)
                known = known | set(current.parameters)
                for child in children(current):
                    visit(child, known)
                callers.pop()
                return
            case If():
                for part in (current.condition, Block(current.yes), Block(current.no)):
                    visit(part, known)
                return
            case Block() | Loop() | Case():
                known = set(known)
        for child in children(current):
            visit(child, known)

    visit(root, set())
    return list(found)


def helpers_of(program: Program) -> dict[str, Function]:
    return {function.name: function for function in program.functions}


def globals_of(program: Program) -> list[Variable]:
    """What the kernel takes from outside. Buffers are bound in this order."""
    return free_variables(Block(program.body), helpers_of(program))
