"""Gives the kernel CUDA's signature, and takes its memory and the sizes of that from there."""

from __future__ import annotations

import functools

from ..ir import edit, entry, types
from ..ir.builder import Builder
from ..ir.threadgroup import threadgroup_layout
from ..ir.types import DEVICE, I8, I16, I32, I64, PTR, THREADGROUP, Type
from ..ir.values import Argument, Block, Const, Function, Global, Module, Symbol, Value, zero
from ..textures.abi import MOST_INLINE_BYTES, TABLE
from . import abi
from .variant import Variant

_DYNAMIC_MEMORY = "dynamic_threadgroup_memory"
_SMALL = 1 << 31
_ADDRESSES = {
    "function_constants": abi.PARAMETERS.offset("constants"),
    "log": abi.PARAMETERS.offset("log"),
}
_EXTENTS = {
    entry.BYTES_BEFORE: abi.EXTENT.offset("before"),
    entry.BYTES_AFTER: abi.EXTENT.offset("after"),
}
# The roles of the arguments that `bind_memory` binds.
MEMORY_ROLES = frozenset(
    [*entry.BUFFER_ROLES, "threadgroup", entry.THREADGROUP_LENGTH, entry.ARRAYS.role]
).union(_ADDRESSES, _EXTENTS, entry.TABLE_ROLES)


class Struct:
    """One of the kernel's parameters, or as much of its start as the kernel needs."""

    def __init__(self, name: str, size: int, alignment: int) -> None:
        self.size = types.round_up(size, alignment)
        attributes = f'byval([{self.size} x i8]) align {alignment} "nvvm.grid_constant"'
        self.address = Argument(PTR, name, attributes)

    def field(self, builder: Builder, offset: int, type_: Type = I32) -> Value:
        load = builder.load(type_, builder.gep(self.address, offset), type_.size)
        load.flags = ("invariant",)
        return load

    def pointer(self, builder: Builder, offset: int) -> Value:
        return builder.cast(
            "addrspacecast", self.field(builder, offset, types.pointer(DEVICE)), PTR
        )


class Signature:
    """abi.h's `Parameters` and `Bounds`. Code that checks nothing takes only the first."""

    def __init__(self, function: Function, variant: Variant) -> None:
        slots = list(map(entry.slot, function.arguments))
        count = max((s.number + 1 for s in slots if s.role in entry.BUFFER_ROLES), default=0)
        size = abi.PARAMETERS.offset("values") + variant.value_bytes
        self.parameters = Struct("parameters", size, abi.PARAMETERS.alignment)
        size = abi.BOUNDS.offset("extents", count)
        if not variant.threadgroup_lengths and any(s.role == "threadgroup" for s in slots):
            size = abi.BOUNDS.size
        self.bounds = Struct("bounds", size, abi.BOUNDS.alignment)

    @property
    def arguments(self) -> list[Argument]:
        return [self.parameters.address, self.bounds.address]


def start_earlier(function: Function, first: Block) -> Block:
    """Makes a block the entry, and returns the one that was. The caller connects them."""
    body = function.blocks[0]
    first.instrs[:0] = [instr for instr in body.instrs if instr.op == "alloca"]
    body.instrs = [instr for instr in body.instrs if instr.op != "alloca"]
    function.blocks.insert(0, first)
    return body


def bind_memory(module: Module, signature: Signature, variant: Variant, all_dynamic: bool) -> int:
    """Returns how many bytes of dynamic shared memory come before the threadgroup parameters.

    With `all_dynamic`, the threadgroup variables lie there. CUDA allows more of it than of static.
    """
    function = module.functions[entry.NAME]
    binder = _Binder(module, signature, variant, all_dynamic)
    edit.replace(function, {a: binder.argument(s) for a, s in entry.used_slots(function).items()})
    addresses = {name: binder.address(v) for name, v in list(module.globals.items())}
    for instr in function.instrs():
        instr.args = [addresses[a.name] if isinstance(a, Symbol) else a for a in instr.args]
    binder.builder.jump(start_earlier(function, binder.builder.block))
    edit.remove_dead_code(function)
    used = {arg for instr in function.instrs() for arg in instr.args}
    function.arguments = signature.arguments[: 1 + (signature.bounds.address in used)]
    function.name, function.exported, function.convention = abi.ENTRY, True, "ptx_kernel"
    return binder.variable_bytes


class _Binder:
    def __init__(
        self, module: Module, signature: Signature, variant: Variant, all_dynamic: bool
    ) -> None:
        self.module, self.variant = module, variant
        self.parameters, self.bounds = signature.parameters, signature.bounds
        self.builder = Builder(module.functions[entry.NAME], Block())
        for variable in module.globals.values():
            if variable.space == THREADGROUP:  # wide accesses count on it
                variable.align = max(variable.align, abi.VECTOR_BYTES)
        self.offsets, size = threadgroup_layout(module) if all_dynamic else ({}, 0)
        self.variable_bytes = types.round_up(size, abi.SHARED_ALIGNMENT)

    def argument(self, slot: entry.Slot) -> Value:
        builder, role, number = self.builder, slot.role, slot.number
        if role in entry.BUFFER_ROLES:
            return self._buffer(number)
        if role in _ADDRESSES:
            return self.parameters.pointer(builder, _ADDRESSES[role])
        if role in entry.TABLE_ROLES:
            return self._texture_field(number, entry.TABLE_ROLES[role])
        if role in _EXTENTS:
            offset = abi.BOUNDS.offset("extents", number) + _EXTENTS[role]
            if role == entry.BYTES_BEFORE and self.variant.from_start:
                return zero(I64)
            if role == entry.BYTES_AFTER and self.variant.small:
                low = builder.binary("and", self.bounds.field(builder, offset), _SMALL - 1)
                return builder.resize(low, I64)
            return self.bounds.field(builder, offset, I64)
        if role == entry.THREADGROUP_LENGTH and self.variant.threadgroup_lengths:
            return Const(I64, self.variant.threadgroup_lengths[number])
        if role == entry.THREADGROUP_LENGTH:
            length = self.bounds.field(builder, abi.BOUNDS.offset("threadgroupLengths", number))
            return builder.resize(length, I64)
        if role == entry.ARRAYS.role:
            return self.bounds.pointer(builder, abi.BOUNDS.offset("arrays"))
        offset = abi.PARAMETERS.offset("threadgroupOffsets", number)
        start = builder.gep(self._dynamic_memory, self.variable_bytes)
        return builder.gep(start, self.parameters.field(builder, offset, I16))

    def address(self, variable: Global) -> Value:
        if variable.name in self.offsets:
            del self.module.globals[variable.name]
            return self.builder.gep(self._dynamic_memory, self.offsets[variable.name])
        if variable.space == THREADGROUP and variable.name != _DYNAMIC_MEMORY:
            variable.initialiser = "undef"
        symbol = Symbol(types.pointer(variable.space), variable.name)
        return self.builder.cast("addrspacecast", symbol, PTR)

    @functools.cached_property
    def _dynamic_memory(self) -> Value:
        memory = Global(_DYNAMIC_MEMORY, types.array(I8, 0), THREADGROUP, abi.SHARED_ALIGNMENT)
        self.module.globals[memory.name] = memory
        return self.address(memory)

    def _texture_field(self, offset: int, type_: Type) -> Value:
        builder, table = self.builder, abi.PARAMETERS.offset("values")
        stored = types.pointer(DEVICE) if type_ is PTR else type_
        if offset + type_.size <= MOST_INLINE_BYTES:
            value = self.parameters.field(builder, table + offset, stored)
        else:
            whole = self.parameters.pointer(builder, table + TABLE.offset("whole"))
            value = builder.load(stored, builder.gep(whole, offset), stored.size)
        return builder.cast("addrspacecast", value, type_)

    def _buffer(self, index: int) -> Value:
        builder, parameters = self.builder, self.parameters
        if (offset := self.variant.value_offset(index)) is not None:
            return builder.gep(parameters.address, offset)
        slot = abi.PARAMETERS.offset("buffers", index)
        if not self.variant.portable:
            return parameters.pointer(builder, slot)
        bit = builder.binary(
            "and", parameters.field(builder, abi.PARAMETERS.offset("inlined")), 1 << index
        )
        values = builder.gep(parameters.address, abi.PARAMETERS.offset("values"))
        value = builder.gep(values, parameters.field(builder, slot))
        return builder.select(
            builder.compare("ne", bit, 0), value, parameters.pointer(builder, slot)
        )
