"""Hands each access to buffers and threadgroup memory to the run time, which checks and does it.

%v = load float, %p     ->   %v = host(LOAD, variable of %p, offset of %p)
atomicrmw add %p, 1     ->   atomicrmw add host(ATOMIC_UPDATE, ...), 1
"""

from __future__ import annotations

from ..ir import cfg, edit, effects, entry, types
from ..ir.builder import Builder
from ..ir.origins import Origin, Origins, source_name
from ..ir.types import I1, I64, PTR, THREADGROUP
from ..ir.values import ACCESSES, Const, Instr, Module, Symbol, Value
from ..passes.copies import expand_copies
from ..passes.provenance import Place, at_start, origin_of, trace
from ..records import Kernel
from . import alignments
from .host import BY_ADDRESS, OFFSET, UNDEFINED, VALUE, VARIABLE, Event, Host
from .variables import is_shared

_ATOMICS = {
    "load": Event.ATOMIC_LOAD,
    "store": Event.ATOMIC_STORE,
    "atomicrmw": Event.ATOMIC_UPDATE,
    "cmpxchg": Event.ATOMIC_UPDATE,
}


def split_accesses(module: Module) -> None:
    """Make copies loads and stores, and note what would be lost when those become scalars."""
    function = module.functions[entry.NAME]
    edit.fill_in_locations(function)
    alignments.note_vectors(module)
    expand_copies(function)
    for instr in function.instrs():
        if instr.op in ACCESSES or instr.calls(alignments.NOTE):
            instr.space = instr.args[0].type.space


def report_accesses(module: Module, record: Kernel, host: Host) -> None:
    function = module.functions[entry.NAME]
    cfg.tidy(function)
    origins = Origins(function)
    numbers = _add_variables(module, record, host)
    shared = {
        instr: None
        for instr in function.instrs()
        if (instr.op in ACCESSES or instr.calls(alignments.NOTE))
        and is_shared(module, origins.of(instr.args[0]))
    }

    def root(builder: Builder, value: Value) -> Place:
        if origin_of(value) in numbers:
            return at_start(numbers[origin_of(value)])
        return at_start(BY_ADDRESS)[0], builder.to_bits(value)

    places = trace(function, [instr.args[0] for instr in shared], root)
    place_of = {instr: places[instr.args[0]] for instr in shared}

    def rule(builder: Builder, instr: Instr) -> Value | None:
        if instr in shared:
            return _report(builder, instr, place_of[instr], host)
        if instr.calls(effects.TEXEL_OUTSIDE):
            return _report_texel(builder, instr, host)
        return _as_llvm_has_it(builder, instr) if instr.op == "cmpxchg" else None

    edit.rewrite(function, rule)
    _move_into_block(module, numbers, host)


def _add_variables(module: Module, record: Kernel, host: Host) -> dict[Origin, int]:
    numbers: dict[Origin, int] = {}
    for argument, slot in entry.used_slots(module.functions[entry.NAME]).items():
        if argument.type.kind == "pointer" and slot.position >= 0:
            parameter = record["parameters"][slot.position]
            if slot.role != entry.TEXELS:
                numbers[argument] = host.add_variable(
                    parameter["name"], slot.role, position=slot.position
                )
            elif parameter["type"]["kind"] == "texture":  # those of an array go by their addresses
                numbers[argument] = host.add_variable(
                    parameter["name"], "device", position=slot.position
                )
    for symbol, variable in module.globals.items():
        if variable.space == THREADGROUP:
            numbers[symbol] = host.add_variable(source_name(symbol), "threadgroup", variable.held)
    return numbers


def _move_into_block(module: Module, numbers: dict[Origin, int], host: Host) -> None:
    function = module.functions[entry.NAME]
    builder = Builder(function)
    addresses = {
        symbol: builder.gep(host.block, host.variables[number]["offset"])
        for symbol, number in numbers.items()
        if isinstance(symbol, str)
    }
    for instr in function.instrs():
        instr.args = [addresses.get(a.name, a) if isinstance(a, Symbol) else a for a in instr.args]
    function.blocks[0].instrs[:0] = builder.block.instrs
    module.globals = {name: v for name, v in module.globals.items() if name not in addresses}


def _report(builder: Builder, instr: Instr, place: Place, host: Host) -> Value:
    operands = {VARIABLE: place[0], OFFSET: place[1]}
    if instr.calls(alignments.NOTE):
        return alignments.report(builder, instr, operands, host)
    moved = instr.args[1].type if len(instr.args) > 1 else instr.type
    align = instr.number
    if "atomic" in instr.flags or instr.op not in ("load", "store"):
        call, align = host.call(builder, _ATOMICS[instr.op], operands, I64), moved.size
        # An address that is seen to be in threadgroup memory needs no lock.
        is_own = isinstance(place[0], Const) and (
            host.variables[place[0].bits]["space"] == "threadgroup"
        )
        address = builder.gep(host.block, call) if is_own else builder.from_bits(call, PTR)
        access = instr.copy(instr.type, [address, *instr.args[1:]])
        access.number = align
        result = _as_llvm_has_it(builder, access) if instr.op == "cmpxchg" else builder.add(access)
    elif instr.op == "load":
        call = host.call(builder, Event.LOAD, operands, types.integer(moved.bits))
        result = builder.from_bits(call, moved)
    else:
        operands[VALUE] = builder.to_bits(instr.args[1])
        result = call = host.call(builder, Event.STORE, operands)
    site = host.site(call)
    site["size"], site["align"], site["space"] = (
        moved.size,
        min(align, alignments.LARGEST),
        instr.space,
    )
    site["is_coherent"] = instr not in host.incoherent
    return result


def _report_texel(builder: Builder, note: Instr, host: Host) -> Value:
    is_outside, writes, texels, *position = note.args
    assert isinstance(writes, Const)
    operands = {
        OFFSET: builder.to_bits(texels),
        VALUE: builder.join_bits(position[:2]),
        UNDEFINED: builder.join_bits(position[2:]),
    }
    event = Event.TEXEL_WRITE_OUTSIDE if writes.bits else Event.TEXEL_READ_OUTSIDE
    return host.call(builder, event, operands, condition=is_outside)


def _as_llvm_has_it(builder: Builder, cmpxchg: Instr) -> Value:
    """With both results, since the vectoriser will take it apart again."""
    pair = cmpxchg.copy(types.struct((cmpxchg.type, I1), False), cmpxchg.args)
    return builder.member(builder.add(pair), 0)
