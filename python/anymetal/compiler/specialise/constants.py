"""Gives function constants their values: now, or from a table when the kernel runs."""

from __future__ import annotations

from ..ir import edit, entry, types
from ..ir.builder import Builder
from ..ir.library import store_constant
from ..ir.origins import Origins
from ..ir.parser import Reader
from ..ir.printer import constant_text
from ..ir.types import CONSTANT, I8, I64, PTR, VOID
from ..ir.values import (
    FALSE,
    Aggregate,
    Argument,
    Block,
    Const,
    Function,
    Global,
    Instr,
    Module,
    Symbol,
    Value,
)
from ..records import FunctionConstant
from .link import IS_DEFINED, is_initialised_by_code


def define(
    module: Module, declared: list[FunctionConstant], values: dict[int, bytes] | None
) -> None:
    """A constant without a value stays undefined, which is an error only if its use survives."""
    kernel = module.functions[entry.NAME]
    builder = Builder(kernel, Block())
    table = Argument(types.pointer(CONSTANT), entry.CONSTANT_TABLE.name)
    for position, constant in enumerate(declared):
        variable = module.globals.get(constant["symbol"])
        if not variable:
            continue
        flag = module.globals[_flag_name(variable.name)] = Global(
            _flag_name(variable.name), I8, 0, 1
        )
        if values is None:
            start = position * entry.CONSTANT_STRIDE
            for target, offset in ((variable, start), (flag, start + entry.CONSTANT_IS_SET)):
                target.initialiser, target.constant = "zeroinitializer", False
                _copy(builder, _address(target), builder.gep(table, offset), target)
        else:
            _set(flag, bytes([constant["index"] in values]))
            if constant["index"] in values:
                _set(variable, values[constant["index"]])
    if builder.block.instrs:
        kernel.arguments.append(table)
        kernel.blocks[0].instrs[:0] = builder.block.instrs
    for function in module.functions.values():
        if any(instr.calls(IS_DEFINED) for instr in function.instrs()):
            _answer_queries(module, function)


def _flag_name(symbol: object) -> str:
    return f"{symbol}.is_set"


def _address(variable: Global) -> Symbol:
    return Symbol(types.pointer(variable.space), variable.name)


def _set(variable: Global, data: bytes) -> None:
    """It becomes an array of integers, one for each component."""
    _, component = next(variable.held.leaves())
    unit, data = types.integer(8 * component.size), data.ljust(variable.held.size, b"\0")
    pieces = (data[start : start + unit.size] for start in range(0, len(data), unit.size))
    members = [Const(unit, int.from_bytes(piece, "little")) for piece in pieces]
    variable.held = types.array(unit, len(members))
    variable.initialiser, variable.constant = constant_text(Aggregate(variable.held, members)), True


def _copy(builder: Builder, target: Value, source: Value, variable: Global) -> None:
    name = f"llvm.memcpy.p{target.type.space}.p{source.type.space}.i64"
    builder.call(name, VOID, target, source, Const(I64, variable.held.size), FALSE)


def _answer_queries(module: Module, function: Function) -> None:
    origins = Origins(function)

    def rule(builder: Builder, instr: Instr) -> Value | None:
        if not instr.calls(IS_DEFINED):
            return None
        flag = module.globals.get(_flag_name(next(iter(origins.of(instr.args[0])), "")))
        return builder.compare("ne", builder.load(I8, _address(flag)), 0) if flag else FALSE

    edit.rewrite(function, rule)


def derive_tables_of_pointers(module: Module, library: Reader) -> None:
    """Let code initialise what points to a variable that code initialises, since each thread will
    have its own copy of that."""
    kernel = module.functions[entry.NAME]
    builder = Builder(kernel, Block())
    derived = {name for name, found in module.globals.items() if is_initialised_by_code(found)}
    while tables := [v for v in module.globals.values() if not derived.isdisjoint(v.mentions)]:
        for table in tables:
            store_constant(builder, _address(table), library.initial_value(table.name), table.align)
            table.initialiser, table.constant, table.mentions = "zeroinitializer", False, []
            derived.add(table.name)
    kernel.blocks[0].instrs[:0] = builder.block.instrs


def make_derived_ones_private(module: Module) -> list[Instr]:
    """Move variables that code initialises into the kernel, where the optimiser can fold them.

    The kernel starts by running their initialisers, so each thread can have its own copy. This
    needs everything inlined. Returns the copies.
    """
    derived = [variable for variable in module.globals.values() if is_initialised_by_code(variable)]
    if not derived:
        return []
    function = module.functions[entry.NAME]
    builder = Builder(function, Block())
    copies: dict[str, Value] = {}
    for variable in derived:
        variable.constant = True
        memory = builder.emit("alloca", PTR)
        memory.held, memory.number = variable.held, variable.align
        _copy(builder, memory, _address(variable), variable)
        copies[variable.name] = builder.cast("addrspacecast", memory, _address(variable).type)
    for instr in function.instrs():
        instr.args = [copies.get(a.name, a) if isinstance(a, Symbol) else a for a in instr.args]
    function.blocks[0].instrs[:0] = builder.block.instrs
    return [instr for instr in builder.block.instrs if instr.op == "alloca"]
