"""Edits that many passes need."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping

from . import effects
from .builder import Builder
from .values import Argument, Block, Const, Function, Instr, Module, Symbol, Value


def replace(function: Function, replacements: dict[Value, Value]) -> None:
    """Use each replacement, or its own replacement, wherever the old value is used."""
    if not replacements:
        return
    for instr in function.instrs():
        for arg in instr.args:
            if arg in replacements:
                current = arg
                while current in replacements:
                    current = replacements[current]
                instr.args[instr.args.index(arg)] = current


def rewrite(function: Function, rule: Callable[[Builder, Instr], Value | None]) -> None:
    """Offer each instruction to `rule`, which may build code in front of it, even new blocks.

    If the rule returns a value, that takes the instruction's place. It sees arguments that are
    already replaced, if their blocks come earlier.
    """
    replacements: dict[Value, Value] = {}
    blocks, function.blocks = function.blocks, []
    builder = Builder(function)
    ends: dict[Block, Block] = {}
    phis: list[Instr] = []
    for block in blocks:
        instrs, block.instrs = block.instrs, []
        builder.start(block)
        for instr in instrs:
            builder.location = instr.location
            if replacements:
                instr.args = [replacements.get(arg, arg) for arg in instr.args]
            result = rule(builder, instr)
            if result is None:
                builder.block.instrs.append(instr)
            else:
                replacements[instr] = result
            if instr.op == "phi":
                phis += builder.block.instrs
        ends[block] = builder.block
    for phi in dict.fromkeys(phis):
        phi.blocks = [ends.get(block, block) for block in phi.blocks]
    replace(function, replacements)


def remove_dead_code(function: Function, first_block: int = 0) -> None:
    work = [i for i in function.instrs() if i.op in effects.MAY_STAY and effects.must_stay(i)]
    live: set[Value] = set(work)
    for instr in work:
        for arg in instr.args:
            if arg not in live and isinstance(arg, Instr):
                live.add(arg)
                work.append(arg)
    for block in function.blocks[first_block:]:
        block.instrs = [instr for instr in block.instrs if instr in live]


def fill_in_locations(function: Function) -> None:
    """What the optimiser moved, or made of two lines, has none. What uses it is the best guess,
    and else its neighbour."""

    def has_line(instr: Instr) -> bool:
        return bool(instr.location and instr.location[1])

    for instr in reversed(list(function.instrs())):
        for arg in instr.args if has_line(instr) and instr.op != "phi" else ():
            if isinstance(arg, Instr) and not has_line(arg):
                arg.location = instr.location
    last = None
    for block in function.blocks:
        last = next((instr.location for instr in block.instrs if has_line(instr)), last)
        for instr in block.instrs:
            last = instr.location = instr.location if has_line(instr) else last


def copy_function(function: Function) -> Function:
    copy = Function(function.name, function.result, [])
    values: dict[Value, Value] = {}
    for argument in function.arguments:
        values[argument] = own = Argument(argument.type, argument.name, argument.attributes)
        own.copied, own.is_result = argument.copied, argument.is_result
        copy.arguments.append(own)
    values |= {instr: instr.copy(instr.type, instr.args) for instr in function.instrs()}
    blocks = {block: Block(block.name) for block in function.blocks}
    for block, own_block in blocks.items():
        for instr in map(values.__getitem__, block.instrs):
            assert isinstance(instr, Instr)
            instr.args = [values.get(arg, arg) for arg in instr.args]
            instr.blocks = [blocks[target] for target in instr.blocks]
            own_block.instrs.append(instr)
    copy.blocks = list(blocks.values())
    return copy


def rename_symbols(function: Function, names: Mapping[str, str]) -> None:
    """Make the function call and mention each of these symbols by its new name."""
    for instr in function.instrs():
        if instr.op == "call":
            instr.name = names.get(instr.name, instr.name)
        for position, arg in enumerate(instr.args):
            if isinstance(arg, Symbol) and arg.name in names:
                instr.args[position] = Symbol(arg.type, names[arg.name])


def rename_files(module: Module, rename: Callable[[str], str]) -> None:
    """Change the file of every source location. `rename` is asked once for each."""
    new_name = functools.cache(rename)
    for function in module.functions.values():
        for instr in function.instrs():
            if instr.location:
                file, line, column = instr.location
                instr.location = new_name(file), line, column


def logical_operation(condition: Value) -> tuple[str, list[Value]]:
    """ "and" or "or" with the two operands, however LLVM has spelled it; else nothing."""
    if isinstance(condition, Instr) and condition.op in ("and", "or"):
        return condition.op, condition.args
    if isinstance(condition, Instr) and condition.op == "select":
        first, then, otherwise = condition.args
        if isinstance(otherwise, Const) and not otherwise.bits:
            return "and", [first, then]
        if isinstance(then, Const) and then.bits:
            return "or", [first, otherwise]
    return "", []


def users(function: Function) -> dict[Value, list[Instr]]:
    found: dict[Value, list[Instr]] = {}
    for instr in function.instrs():
        for arg in instr.args:
            if arg in found:
                found[arg].append(instr)
            else:
                found[arg] = [instr]
    return found


def homes(function: Function) -> dict[Value, Block]:
    """The block of each instruction."""
    return {instr: block for block in function.blocks for instr in block.instrs}


def redirect(source: Block, old: Block, new: Block) -> None:
    """Make the edges from `source` to `old` lead to `new`. Phis are left to the caller."""
    source.terminator.blocks = [new if b is old else b for b in source.terminator.blocks]


def funnel(function: Function, sources: list[Block], target: Block) -> Block:
    """Lead the edges from `sources` to `target` through one new block."""
    builder = Builder(function)
    middle = builder.start(Block())
    for phi in target.phis:
        incoming = [(phi.incoming(source), source) for source in sources]
        same = all(value is incoming[0][0] for value, _ in incoming)
        merged = incoming[0][0] if same else builder.phi(*incoming)
        kept = [i for i, block in enumerate(phi.blocks) if block not in sources]
        phi.args, phi.blocks = [phi.args[i] for i in kept], [phi.blocks[i] for i in kept]
        phi.add_incoming(merged, middle)
    builder.jump(target)
    for source in sources:
        if "unroll" in source.terminator.flags:  # a loop's hint is on its back edge
            middle.terminator.flags, source.terminator.flags = source.terminator.flags, ()
        redirect(source, target, middle)
    return middle
