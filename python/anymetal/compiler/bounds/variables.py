"""Guards the accesses to private and constant variables, between two runs of the optimiser.

The first run, from which hiding.py keeps the variables, inlines and unrolls. Most indices are then
constants, and need no guard. The second run turns such variables into values.

What is outside becomes a call, which stays in the specialised IR until a back end starts:

    %v = anymetal.outside.read.<type>|<variable>(offset, size, unit)    gives 0, and goes if unused
    anymetal.outside.write.|<variable>(offset, size, unit)
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ..ir import cfg, edit, effects, entry, types
from ..ir.builder import Builder
from ..ir.origins import UNKNOWN, Origin, Origins, source_name
from ..ir.types import I32, I64, THREADGROUP, VOID, Type
from ..ir.values import Argument, Block, Const, Function, Instr, Module, Symbol, Value
from ..passes.members import follow_member_pointers
from ..passes.provenance import Place, at_start, origin_of, pointers_of, trace
from .edges import split_at_edges
from .guards import fits, guard, moved_bytes
from .hiding import has_array, is_opaque
from .ranges import Ranges

# Writes the code for an access that is outside, and may give its result. It gets the variables that
# the access may be meant for, by number, and the place: that number, the offset and the size.
Report = Callable[[Builder, Instr, dict[int, Origin], Place], Value | None]


def is_unshared(module: Module, origin: Origin) -> bool:
    """Whether it is a private or a constant variable, which no other thread can change."""
    if isinstance(origin, str):
        return origin in module.globals and module.globals[origin].space != THREADGROUP
    return isinstance(origin, Instr)


def is_variable(module: Module, pointer: Value) -> bool:
    if isinstance(pointer, Symbol):
        return pointer.name in module.globals
    return isinstance(pointer, Instr) and pointer.op == "alloca"


def held_by(module: Module, variable: Origin) -> Type:
    return variable.held if isinstance(variable, Instr) else module.globals[str(variable)].held


def element_size(held: Type) -> int:
    """Of an array, through all its dimensions. A struct has no index of its own."""
    element = held
    while element.kind == "array" or (element.kind == "struct" and len(element.fields) == 1):
        element = element.fields[0]
    if not has_array(held) and len(set(element.fields)) == 1:  # a vector's components
        return element.fields[0].size
    return 0 if element is held and not held.is_scalar else element.size


def describe(module: Module, variable: Origin, name: str = "") -> str:
    """As messages name it. Only the caller can know the name of a private one."""
    kind = "array" if held_by(module, variable).kind == "array" else "variable"
    if isinstance(variable, Instr):
        return f"private {kind} '{name}'" if name else f"a private {kind}"
    if module.globals[str(variable)].space == THREADGROUP:
        return f"threadgroup variable '{source_name(str(variable))}'"
    space = "private" if str(variable).startswith("__const.") else "constant"
    return f"{space} {kind} '{source_name(str(variable))}'"


def unsettled_variables(module: Module) -> set[Origin]:
    """Those that an access may touch which gets no guard here, since it may touch others too."""
    function = module.functions[entry.NAME]
    origins, found = Origins(function), set()
    for reached in {origins.of(p) for instr in function.instrs() for p in pointers_of(instr)}:
        if UNKNOWN in reached:
            found |= origins.escaped
            found |= {name for variable in module.globals.values() for name in variable.mentions}
        if not all(is_unshared(module, origin) for origin in reached):
            found |= reached
    return {origin for origin in found if is_unshared(module, origin)}


def mark_outside(module: Module, names: dict[Origin, str]) -> Report:
    """The report that makes the calls above."""

    def report(
        builder: Builder, access: Instr, variables: dict[int, Origin], place: Place
    ) -> Value | None:
        subjects = (describe(module, v, names.get(v, "")) for v in variables.values())
        unit, *others = {element_size(held_by(module, v)) for v in variables.values()}
        subject = " or ".join(dict.fromkeys(subjects))
        return _outside(builder, access, subject, place[1], place[2], 0 if others else unit)

    return report


def _outside(
    builder: Builder, access: Instr, subject: str, offset: Value, size: Value, unit: int
) -> Value | None:
    where = offset, size, Const(I32, unit)
    if access.op in ("load", "extractelement"):
        name = f"{effects.OUTSIDE_READ}{types.mangled(access.type)}|{subject}"
        return builder.call(name, access.type, *where)
    builder.call(f"{effects.OUTSIDE_WRITE}|{subject}", VOID, *where)
    return access.args[0] if access.op == "insertelement" else None


def guard_components(function: Function) -> None:
    """In Apple's binaries `v[i]` is no access to memory. It is guarded before the first run."""

    def is_indexed(instr: Instr) -> bool:
        if instr.op not in ("extractelement", "insertelement"):
            return False
        index = instr.args[-1]
        return not isinstance(index, Const) or index.bits >= instr.args[0].type.count

    def rule(builder: Builder, instr: Instr) -> Value | None:
        if not is_indexed(instr):
            return None
        vector, index = instr.args[0].type, instr.args[-1]
        unit = vector.element.size

        def report() -> Value | None:
            offset = builder.binary("mul", builder.resize(index, I64, signed=True), unit)
            size = Const(I64, unit * vector.count)
            return _outside(builder, instr, "a vector", offset, size, unit)

        return guard(builder, instr, builder.compare("ult", index, vector.count), report)

    if any(map(is_indexed, function.instrs())):
        edit.rewrite(function, rule)


def guard_variables(module: Module, report: Report, name: str = entry.NAME) -> bool:
    """In the function of that name. Returns whether any access needs a guard."""
    function = module.functions[name]
    follow_member_pointers(function)
    doubtful = _doubtful(module, function)
    sizes = {i: [held_by(module, v).size for v in variables] for i, variables in doubtful.items()}
    if split_at_edges(function, sizes):
        doubtful = _doubtful(module, function)
    if not doubtful:
        return False
    numbers: dict[Origin, int] = {}

    def root(_: Builder, pointer: Value) -> Place:
        origin = origin_of(pointer)
        size = held_by(module, origin).size if is_variable(module, pointer) else 0
        return *at_start(numbers.setdefault(origin, len(numbers))), Const(I64, size)

    traced = trace(function, [access.args[0] for access in doubtful], root, (I32, I64, I64))
    places = {access: traced[access.args[0]] for access in doubtful}

    def rule(builder: Builder, access: Instr) -> Value | None:
        if access not in doubtful:
            return None
        variables = {n: origin for origin, n in numbers.items() if origin in doubtful[access]}
        inside = fits(builder, access, *places[access][1:])
        return guard(
            builder, access, inside, lambda: report(builder, access, variables, places[access])
        )

    edit.rewrite(function, rule)
    edit.remove_dead_code(function)
    return True


def _doubtful(module: Module, function: Function) -> dict[Instr, frozenset[Origin]]:
    """The accesses and copies that may miss their variable."""
    graph, origins = cfg.tidy(function), Origins(function)
    ranges, found = Ranges(graph, is_kernel=function.name == entry.NAME), {}
    # In a helper, some tables are still hidden. They get their guards once it is inlined.
    hidden = {name for name, variable in module.globals.items() if is_opaque(variable)}
    for block in graph.order:
        for instr in block.instrs:
            for pointer in pointers_of(instr):
                reached = origins.of(pointer)
                is_ours = reached and all(is_unshared(module, origin) for origin in reached)
                is_ours = is_ours and reached.isdisjoint(hidden)
                if is_ours and not stays_inside(module, ranges, instr, pointer, block):
                    found[instr] = reached
    return found


def stays_inside(
    module: Module,
    ranges: Ranges,
    access: Instr,
    pointer: Value,
    at: Block,
    lengths: Sequence[int] = (),
) -> bool:
    """Whether it is proved to be inside a variable, or a threadgroup parameter of known length."""
    root, (low, high) = ranges.offsets(pointer, at)
    if is_variable(module, root):
        size = held_by(module, origin_of(root)).size
    elif lengths and isinstance(root, Argument) and entry.slot(root).role == "threadgroup":
        size = lengths[entry.slot(root).number]
    else:
        return False
    length = access.args[2] if access.op == "call" else Const(I64, moved_bytes(access))
    return isinstance(length, Const) and low >= 0 and high + length.bits <= size
