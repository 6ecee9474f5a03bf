"""Turns each call through a pointer into a switch over the functions that it may lead to.

A kernel can only call what it has linked, so those are the functions of the right type whose
address is taken. Each such address becomes a hash of the function's name. So one that comes from
another kernel, through a buffer, leads to the same function or to none.

    r = p(x)   ->   switch (p) { case F: r = f(x); break;  case G: r = g(x); break;  default: trap }

Lanes with different pointers then part and meet as at any other switch.
"""

from __future__ import annotations

from hashlib import sha256

from ...ir import edit
from ...ir.builder import Builder
from ...ir.printer import number_in_initialiser
from ...ir.types import I64, VOID
from ...ir.values import Block, Const, Function, Instr, Module, Symbol, Value
from ..traps import trap

_NO_FUNCTION = "a function pointer that is null, or leads to no function of its type, was called"


def resolve_function_pointers(module: Module) -> bool:
    """Returns whether any function's address is taken or any pointer is called."""
    instrs = [instr for function in module.functions.values() for instr in function.instrs()]
    mentioned = [a.name for instr in instrs for a in instr.args if isinstance(a, Symbol)]
    mentioned += [name for variable in module.globals.values() for name in variable.mentions]
    taken = dict.fromkeys(name for name in mentioned if name in module.functions)
    if not taken and not any(map(_is_indirect, instrs)):
        return False
    numbers = {name: _address_of(name) for name in taken}
    for variable in module.globals.values():
        for name in numbers.keys() & variable.mentions:
            number_in_initialiser(variable, name, numbers[name])

    def rule(builder: Builder, instr: Instr) -> Value | None:
        if not _is_indirect(instr):
            return None
        fitting = {n: name for name, n in numbers.items() if _fits(module.functions[name], instr)}
        return _switch(builder, instr, fitting)

    for function in module.functions.values():
        _number_addresses(function, numbers)
        edit.rewrite(function, rule)
    return True


def _address_of(name: str) -> int:
    """It is even, since an odd pointer to a member function stands for a virtual one."""
    return 2 * int.from_bytes(sha256(name.encode()).digest()[:7], "little")


def _is_indirect(instr: Instr) -> bool:
    return instr.op == "call" and not instr.name


def _fits(function: Function, call: Instr) -> bool:
    given = [arg.type for arg in call.args[:-1]]
    return call.type is function.result and given == [a.type for a in function.arguments]


def _number_addresses(function: Function, numbers: dict[str, int]) -> None:
    prologue = Builder(function)
    for instr in function.instrs():
        for position, arg in enumerate(instr.args):
            if isinstance(arg, Symbol) and arg.name in numbers:
                number = Const(I64, numbers[arg.name])
                instr.args[position] = prologue.emit("inttoptr", arg.type, number)
    function.blocks[0].instrs[:0] = prologue.block.instrs


def _switch(builder: Builder, call: Instr, callees: dict[int, str]) -> Value:
    *args, pointer = call.args
    switch, after = builder.emit("switch", VOID, builder.emit("ptrtoint", I64, pointer)), Block()
    switch.blocks, switch.indices = [builder.start(Block())], list(callees)
    trap(builder, _NO_FUNCTION)
    results: list[tuple[Value, Block]] = [(Const(call.type, 0), builder.block)]
    builder.jump(after)
    for name in callees.values():
        switch.blocks.append(builder.start(Block()))
        results.append((builder.call(name, call.type, *args), builder.block))
        builder.jump(after)
    builder.start(after)
    return call if call.type is VOID else builder.phi(*results)
