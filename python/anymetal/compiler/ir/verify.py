"""Checks that a module is well formed, in time that grows with its size alone.

    blocks     each ends in its only terminator, which leads to blocks of the same function
    phis       come first in their block, and have one entry for each predecessor
    operands   are defined in the same function, at a point that dominates their use
    types      are those that the operation takes and gives

clang is built without LLVM's assertions, so it may miscompile IR that breaks these rules. As in
LLVM, dominance is not asked of blocks that cannot run.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable

from . import types
from .cfg import Graph
from .printer import print_instruction
from .types import I1, VOID, Type
from .values import (
    BINARY,
    CASTS,
    TERMINATORS,
    Aggregate,
    Argument,
    Block,
    Function,
    Instr,
    Module,
    Symbol,
    Value,
)


class InvalidIRError(Exception):
    """A fault of the compiler, never of the shader."""


def verify(module: Module, outer: Iterable[Value] = ()) -> None:
    """Raises InvalidIRError for the first fault. `outer` values may be used with no definition."""
    given = set(outer)
    for function in module.functions.values():
        _Verifier(module, function, given).run()


class _Verifier:
    def __init__(self, module: Module, function: Function, outer: set[Value]) -> None:
        self.module = module
        self.function = function
        self.places: dict[Value, tuple[Block, int]] = {}
        self.sound = outer.union(function.arguments)  # may be used anywhere

    def run(self) -> None:
        predecessors = self.check_blocks()
        self.graph = Graph(self.function)
        for block in self.function.blocks:
            for position, instr in enumerate(block.instrs):
                if instr.op == "phi":
                    self.check_phi(instr, predecessors[block])
                else:
                    for arg in instr.args:
                        if arg not in self.sound:
                            self.check_operand(instr, arg, block, position)
                self.check_types(instr)

    def fault(self, problem: str, instr: Instr | None = None) -> InvalidIRError:
        quoted = f":\n  {print_instruction(self.function, instr)}" if instr else ""
        return InvalidIRError(f"in '{self.function.name}', {problem}{quoted}")

    def check_blocks(self) -> dict[Block, set[Block]]:
        """Returns the predecessors of each, with those that cannot run."""
        blocks = self.function.blocks
        predecessors: dict[Block, set[Block]] = {block: set() for block in blocks}
        if not blocks:
            raise self.fault("there is no block")
        if len(predecessors) < len(blocks):
            raise self.fault("a block is listed twice")
        for block in blocks:
            if not block.instrs:
                raise self.fault("a block is empty")
            last, phis = block.terminator, len(block.phis)
            if last.op not in TERMINATORS:
                raise self.fault("a block does not end in a terminator", last)
            for position, instr in enumerate(block.instrs):
                if instr in self.places:
                    raise self.fault("an instruction is listed twice", instr)
                self.places[instr] = block, position
                if instr.op == "phi" and position >= phis:
                    raise self.fault("a phi comes after another kind of instruction", instr)
                if instr.op in TERMINATORS and instr is not last:
                    raise self.fault("a terminator is in the middle of a block", instr)
            for target in last.blocks:
                if target not in predecessors:
                    raise self.fault("a branch leads out of the function", last)
                if target is blocks[0]:
                    raise self.fault("a branch leads to the entry block", last)
                predecessors[target].add(block)
        return predecessors

    def check_phi(self, phi: Instr, predecessors: set[Block]) -> None:
        if not len(phi.args) == len(phi.blocks) == len(predecessors) or (
            set(phi.blocks) != predecessors
        ):
            raise self.fault("a phi does not have one entry for each predecessor", phi)
        for arg, source in zip(phi.args, phi.blocks, strict=True):
            if arg not in self.sound:
                self.check_operand(phi, arg, source, len(source.instrs))

    def check_operand(self, user: Instr, arg: Value, block: Block, position: int) -> None:
        if not isinstance(arg, Instr | Argument):
            self.check_constant(user, arg)
            return
        if arg not in self.places:
            raise self.fault("an operand is not defined in this function", user)
        if arg.type is VOID:
            raise self.fault("an operand has no value", user)
        home, made = self.places[arg]
        reached = self.graph.position
        if block in reached and not (
            made < position
            if home is block
            else home in reached and self.graph.dominates(home, block)
        ):
            raise self.fault("an operand's definition does not dominate its use", user)

    def check_constant(self, user: Instr, value: Value) -> None:
        if not isinstance(value, Value) or isinstance(value, Instr | Argument):
            raise self.fault("an operand is neither an instruction nor a constant", user)
        if isinstance(value, Aggregate):
            type_, members = value.type, value.members
            wanted = type_.fields if type_.kind == "struct" else type_.fields * type_.count
            if tuple(member.type for member in members) != wanted:
                raise self.fault("a constant's members do not match its type", user)
            for member in set(members):
                self.check_constant(user, member)
        elif isinstance(value, Symbol):
            variable = self.module.globals.get(value.name)
            is_foreign = variable and value.type.space not in (types.PTR.space, variable.space)
            if value.type.kind != "pointer" or is_foreign:
                raise self.fault("a symbol is not a pointer into its own address space", user)
        self.sound.add(value)

    def check_types(self, instr: Instr) -> None:
        given = [arg.type for arg in instr.args]
        if instr.op == "ret":
            result = self.function.result
            holds = given == ([] if result is VOID else [result])
        elif instr.op == "call":
            holds = self.call_fits(instr, given)
        elif rule := _RULES.get(instr.op):
            try:
                holds = rule(instr, instr.type, given)
            except (ValueError, IndexError):  # too many operands, or too few
                holds = False
        else:
            raise self.fault(f"'{instr.op}' is not an operation")
        if not holds:
            operands = ", ".join(type_.text for type_ in given)
            raise self.fault(f"'{instr.op}' cannot make {instr.type} from ({operands})", instr)

    def call_fits(self, call: Instr, given: list[Type]) -> bool:
        if not call.name:
            return bool(given) and given[-1].kind == "pointer"
        callee = self.module.functions.get(call.name)
        return not callee or (
            call.type is callee.result and given == [a.type for a in callee.arguments]
        )


# The rules for types. Each gets the instruction, its type, and the types of its operands.


def _kind(type_: Type) -> str:
    """Of a scalar, or of a vector's elements."""
    return type_.element.kind if type_.kind == "vector" else type_.kind


def _binary(instr: Instr, result: Type, given: list[Type]) -> bool:
    return given == [result, result] and _kind(result) == ("float" if instr.op[0] == "f" else "int")


_ORDERS = ("gt", "ge", "lt", "le")
_PREDICATES = {
    "icmp": {"eq", "ne", *(sign + order for sign in "us" for order in _ORDERS)},
    "fcmp": {"true", "false", "ord", "uno", *(n + o for n in "ou" for o in ("eq", "ne", *_ORDERS))},
}


def _compare(instr: Instr, result: Type, given: list[Type]) -> bool:
    left, right = given
    return (
        left is right
        and _kind(left) in (("float",) if instr.op == "fcmp" else ("int", "pointer"))
        and result is types.like(left, I1)
        and instr.name in _PREDICATES[instr.op]
    )


# From which kind to which, and whether the result is narrower (-1) or wider (1) if it must be.
_CONVERSIONS = {
    "trunc": ("int", "int", -1),
    "zext": ("int", "int", 1),
    "sext": ("int", "int", 1),
    "fptrunc": ("float", "float", -1),
    "fpext": ("float", "float", 1),
    "fptoui": ("float", "int", 0),
    "fptosi": ("float", "int", 0),
    "uitofp": ("int", "float", 0),
    "sitofp": ("int", "float", 0),
    "ptrtoint": ("pointer", "int", 0),
    "inttoptr": ("int", "pointer", 0),
    "addrspacecast": ("pointer", "pointer", 0),
}


def _cast(instr: Instr, result: Type, given: list[Type]) -> bool:
    (source,) = given
    if instr.op == "bitcast":
        if "pointer" in (_kind(source), _kind(result)):
            return source.element is result.element and source.bits == result.bits
        return source.bits == result.bits > 0
    before, after, direction = _CONVERSIONS[instr.op]
    return (
        (_kind(source), _kind(result), source.count) == (before, after, result.count)
        and (not direction or direction * (result.bits - source.bits) > 0)
        and (instr.op != "addrspacecast" or source is not result)
    )


def _select(_: Instr, result: Type, given: list[Type]) -> bool:
    return given[0] in (I1, types.like(result, I1)) and given[1:] == [result, result]


def _gep(_: Instr, result: Type, given: list[Type]) -> bool:
    base, index = given
    return (
        (_kind(base), _kind(index)) == ("pointer", "int")
        and index.count in (0, result.count)
        and result is (base if base.count else types.like(index, base))
    )


def _access(instr: Instr, result: Type, given: list[Type]) -> bool:
    address, *values = given
    if instr.op == "load":
        holds = not values and result is not VOID
    elif instr.op == "store":
        holds = len(values) == 1 and result is VOID
    elif instr.op == "atomicrmw":
        holds = values == [result]
    else:
        expected, desired = values
        # After `scalarise` it gives only the old value.
        holds = expected is desired and result in (expected, types.struct((expected, I1), False))
    return holds and address.kind == "pointer" and instr.number.bit_count() == 1


def _alloca(instr: Instr, result: Type, given: list[Type]) -> bool:
    return (
        result.kind == "pointer"
        and instr.held is not VOID
        and [count.kind for count in given] in ([], ["int"])
        and instr.number.bit_count() == 1
    )


def _extract_element(_: Instr, result: Type, given: list[Type]) -> bool:
    vector, index = given
    return vector.kind == "vector" and index.kind == "int" and result is vector.element


def _insert_element(instr: Instr, result: Type, given: list[Type]) -> bool:
    vector, element, index = given
    return result is vector and _extract_element(instr, element, [vector, index])


def _shuffle(instr: Instr, result: Type, given: list[Type]) -> bool:
    first, second = given
    return (
        first is second
        and first.kind == "vector"
        and result is types.vector(first.element, len(instr.indices))
        and -1 <= min(instr.indices) <= max(instr.indices) < 2 * first.count
    )


def _member(instr: Instr, whole: Type) -> Type | None:
    for index in instr.indices:
        if whole.kind == "struct" and 0 <= index < len(whole.fields):
            whole = whole.fields[index]
        elif whole.kind == "array" and 0 <= index < whole.count:
            whole = whole.element
        else:
            return None
    return whole if instr.indices else None


def _switch(instr: Instr, _: Type, given: list[Type]) -> bool:
    (value,) = given
    cases = len(instr.indices)
    return value.kind == "int" and len(set(instr.indices)) == cases == len(instr.blocks) - 1


_Rule = Callable[[Instr, Type, list[Type]], bool]
_RULES: dict[str, _Rule] = {
    **dict.fromkeys(BINARY, _binary),
    **dict.fromkeys(CASTS, _cast),
    **dict.fromkeys(_PREDICATES, _compare),
    **dict.fromkeys(("load", "store", "atomicrmw", "cmpxchg"), _access),
    "fneg": lambda _, result, given: given == [result] and _kind(result) == "float",
    "freeze": lambda _, result, given: given == [result],
    "leave": lambda instr, result, given: given == [result] and len(instr.blocks) == 1,
    "phi": lambda _, result, given: result is not VOID and set(given) <= {result},
    "select": _select,
    "gep": _gep,
    "alloca": _alloca,
    "fence": lambda _, result, given: result is VOID and not given,
    "extractelement": _extract_element,
    "insertelement": _insert_element,
    "shufflevector": _shuffle,
    "extractvalue": lambda instr, result, given: [_member(instr, t) for t in given] == [result],
    "insertvalue": lambda instr, result, given: given == [result, _member(instr, result)],
    "br": lambda instr, _, given: (given, len(instr.blocks)) in (([], 1), ([I1], 2)),
    "switch": _switch,
    "unreachable": lambda instr, _, given: not given and not instr.blocks,
}
