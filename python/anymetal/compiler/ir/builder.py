"""Appends instructions to a block. It folds what is obvious, so that LLVM gets less to read."""

from __future__ import annotations

from collections.abc import Sequence

from . import types
from .folding import fold_binary, fold_cast, fold_compare
from .types import I1, I32, I64, VOID, Type
from .values import (
    Aggregate,
    Block,
    Const,
    Function,
    Instr,
    Location,
    Undef,
    Value,
    constant,
    uniform_bits,
)

_NEUTRAL = {"mul": 1, "udiv": 1, "sdiv": 1, "urem": None, "srem": None}  # on the right, if not 0


class Builder:
    """Where a method takes `Value | int`, a number gets the type of the other operand."""

    def __init__(self, function: Function, block: Block | None = None) -> None:
        self.function = function
        self.block = block or Block()
        self.location: Location | None = None

    def add(self, instr: Instr) -> Instr:
        instr.location = instr.location or self.location
        self.block.instrs.append(instr)
        return instr

    def emit(self, op: str, type_: Type, *args: Value) -> Instr:
        instr = Instr(op, type_, list(args))
        instr.location = self.location
        self.block.instrs.append(instr)
        return instr

    # Control flow

    def start(self, block: Block) -> Block:
        """Put `block` at the end of the function, and go on there."""
        self.function.blocks.append(block)
        self.block = block
        return block

    def jump(self, target: Block) -> None:
        self.emit("br", VOID).blocks = [target]

    def branch(self, condition: Value, then: Block, otherwise: Block) -> Instr:
        instr = self.emit("br", VOID, condition)
        instr.blocks = [then, otherwise]
        return instr

    def phi(self, *incoming: tuple[Value, Block]) -> Instr:
        instr = self.emit("phi", incoming[0][0].type)
        for value, block in incoming:
            instr.add_incoming(value, block)
        return instr

    # Arithmetic

    def binary(self, op: str, left: Value, right: Value | float) -> Value:
        if not isinstance(right, Value):
            right = constant(left.type, right)
        if left.type.element.kind == "int":
            if op in ("add", "mul", "and", "or", "xor") and uniform_bits(left) is not None:
                left, right = right, left
            folded = _simplified(op, left, right)
            if folded:
                return folded
        return self.emit(op, left.type, left, right)

    def shift_count(self, count: Value) -> Value:
        """Modulo the width, which for the integer that holds bit-fields may be 24 or 40."""
        bits = count.type.element.bits
        if bits & bits - 1:
            return self.binary("urem", count, bits)
        return self.binary("and", count, bits - 1)

    def invert(self, value: Value) -> Value:
        return self.binary("xor", value, -1)

    def compare(self, predicate: str, left: Value, right: Value | float) -> Value:
        if not isinstance(right, Value):
            right = constant(left.type, right)
        if left.type.kind == "int" and isinstance(left, Const) and isinstance(right, Const):
            return Const(I1, fold_compare(predicate, left.bits, right.bits, left.type.bits))
        op = "fcmp" if left.type.element.kind == "float" else "icmp"
        instr = self.emit(op, types.like(left.type, I1), left, right)
        instr.name = predicate
        return instr

    def select(self, condition: Value, then: Value, otherwise: Value | float) -> Value:
        if not isinstance(otherwise, Value):
            otherwise = constant(then.type, otherwise)
        known = uniform_bits(condition)
        if known is not None or then is otherwise:
            return then if known else otherwise
        return self.emit("select", then.type, condition, then, otherwise)

    def cast(self, op: str, value: Value, type_: Type) -> Value:
        if value.type is type_:
            return value
        if isinstance(value, Const) and type_.is_scalar and value.type.is_scalar:
            bits = fold_cast(op, value.bits, value.type.bits)
            if bits is not None:
                return Const(type_, bits)
        return self.emit(op, type_, value)

    def resize(self, value: Value, element: Type, signed: bool = False) -> Value:
        """An integer, or a vector of them, in another width."""
        wider = element.bits > value.type.element.bits
        op = ("sext" if signed else "zext") if wider else "trunc"
        return self.cast(op, value, types.like(value.type, element))

    def to_bits(self, value: Value) -> Value:
        """Each element as the integer with the same bits."""
        element = value.type.element
        op = "ptrtoint" if element.kind == "pointer" else "bitcast"
        return self.cast(op, value, types.like(value.type, types.integer(element.bits)))

    def from_bits(self, value: Value, element: Type) -> Value:
        op = "inttoptr" if element.kind == "pointer" else "bitcast"
        return self.cast(op, value, types.like(value.type, element))

    def bit_field(self, value: Value, start: int, element: Type) -> Value:
        """The bits of an integer from `start` on, as an `element`."""
        field = self.resize(self.binary("lshr", value, start), types.integer(element.bits))
        return self.from_bits(field, element)

    def join_bits(self, parts: Sequence[Value]) -> Value:
        """One integer made of `parts`, the lowest first."""
        whole = types.integer(sum(part.type.element.bits for part in parts))
        result, start = constant(types.like(parts[0].type, whole), 0), 0
        for part in parts:
            placed = self.binary("shl", self.resize(self.to_bits(part), whole), start)
            result, start = self.binary("or", result, placed), start + part.type.element.bits
        return result

    def call(self, name: str, type_: Type, *args: Value) -> Instr:
        instr = self.emit("call", type_, *args)
        instr.name = name
        return instr

    def intrinsic(self, name: str, *args: Value) -> Instr:
        """An LLVM intrinsic whose result has the type of its first argument."""
        return self.call(f"llvm.{name}.{types.mangled(args[0].type)}", args[0].type, *args)

    # Memory

    def gep(self, base: Value, index: Value | int, scale: int = 1) -> Value:
        if not isinstance(index, int) and index.type is not I64:
            index = self.resize(index, I64)
        if isinstance(index, Const) and index.type is I64:
            index = index.signed
        if isinstance(index, int):
            if not index * scale:
                return base
            index, scale = Const(I64, index * scale), 1
        type_ = base.type if base.type.kind == "vector" else types.like(index.type, base.type)
        instr = self.emit("gep", type_, base, index)
        instr.number = scale
        return instr

    def load(self, type_: Type, address: Value, align: int = 1) -> Instr:
        instr = self.emit("load", type_, address)
        instr.number = align
        return instr

    def store(self, address: Value, value: Value, align: int = 1) -> Instr:
        instr = self.emit("store", VOID, address, value)
        instr.number = align
        return instr

    def alloca(self, held: Type, align: int = 0) -> Instr:
        """Stack memory, which goes to the top of the function."""
        instr = Instr("alloca", types.PTR, [])
        instr.held, instr.number = held, align or held.align
        self.function.blocks[0].instrs.insert(0, instr)
        return instr

    # Vectors and structs

    def member(self, whole: Value, index: int) -> Value:
        type_ = whole.type.fields[index if whole.type.kind == "struct" else 0]
        instr = self.emit("extractvalue", type_, whole)
        instr.indices = [index]
        return instr

    def with_member(self, whole: Value, index: int, member: Value) -> Value:
        instr = self.emit("insertvalue", whole.type, whole, member)
        instr.indices = [index]
        return instr

    def pack(self, members: Sequence[Value]) -> Value:
        """A struct of them."""
        whole: Value = Undef(types.struct(tuple(member.type for member in members), False))
        for index, member in enumerate(members):
            whole = self.with_member(whole, index, member)
        return whole

    def extract(self, vector: Value, index: Value | int) -> Value:
        if isinstance(index, int):
            if isinstance(vector, Aggregate):
                return vector.members[index]
            index = Const(I32, index)
        return self.emit("extractelement", vector.type.element, vector, index)

    def shuffle(self, first: Value, indices: Sequence[int], second: Value | None = None) -> Value:
        """Elements of `first` and `second` in a row. An index of -1 means any value."""
        if list(indices) == list(range(first.type.count)):
            return first
        type_ = types.vector(first.type.element, len(indices))
        instr = self.emit("shufflevector", type_, first, second or Undef(first.type))
        instr.indices = indices
        return instr

    def splat(self, value: Value, count: int) -> Value:
        type_ = types.vector(value.type, count)
        if isinstance(value, Const):
            return Aggregate(type_, [value] * count)
        first = self.emit("insertelement", type_, Undef(type_), value, Const(I32, 0))
        return self.shuffle(first, [0] * count)

    def concatenate(self, parts: Sequence[Value]) -> Value:
        """Vectors of one element type, end to end."""
        if len(parts) == 1:
            return parts[0]
        middle = 1 << (len(parts) - 1).bit_length() - 1
        first, second = self.concatenate(parts[:middle]), self.concatenate(parts[middle:])
        left, right = first.type.count, second.type.count
        width = max(left, right)
        first = self.shuffle(first, [*range(left)] + [-1] * (width - left))
        second = self.shuffle(second, [*range(right)] + [-1] * (width - right))
        return self.shuffle(first, [*range(left), *range(width, width + right)], second)


def _simplified(op: str, left: Value, right: Value) -> Value | None:
    known, bits = uniform_bits(right), left.type.element.bits
    if known is None:
        return None
    other = uniform_bits(left)
    folded = None if other is None else fold_binary(op, other, known, bits)
    if folded is not None:
        return constant(left.type, folded)
    ones = (1 << bits) - 1
    if known == (ones if op == "and" else _NEUTRAL.get(op, 0)):
        return left
    if (known == 0 and op in ("mul", "and")) or (known == ones and op == "or"):
        return right
    return None
