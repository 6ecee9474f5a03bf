"""Lets half the lanes load the two vectors of their 32 bytes in the opposite order.

The first-level cache has the banks of threadgroup memory. Lanes that load from multiples of 32
bytes use only half of them, and so take twice as many passes. Beside matrix products those passes
are scarce, and the instructions that put the vectors back in order are not.
"""

from __future__ import annotations

from ....ir import edit, products
from ....ir.builder import Builder
from ....ir.cfg import Graph
from ....ir.types import I1, I32
from ....ir.values import Const, Function, Instr, Value
from ...abi import VECTOR_BYTES
from ...addresses import Address, Addresses, Zeros
from ...memory import EARLY
from ...warp import BLOCK_POSITION

_PARITIES = 0x96969696  # of the low three bits of each lane's number: eight lanes share a pass


def stagger_loads(function: Function) -> None:
    addresses, pairs = Addresses(Zeros(function, lambda _: 0)), dict[Instr, Instr]()
    for loop in Graph(function).loops:
        if any(map(products.is_product, loop.header.instrs)):
            single: dict[Address, Instr] = {}
            for load in loop.header.instrs:
                if EARLY in load.flags and load.type.size == load.number == VECTOR_BYTES:
                    base, offset = address = addresses.of(load.args[0])
                    if first := single.pop(Address(base, offset - VECTOR_BYTES), None):
                        pairs[first] = load
                    else:
                        single[address] = load
    if not pairs:
        return
    setup, loaded = Builder(function), dict[Instr, Value]()
    lane = setup.binary("and", setup.call(BLOCK_POSITION + "x", I32), 31)
    bit = setup.binary("and", setup.binary("lshr", Const(I32, _PARITIES), lane), 1)
    is_odd, orders = setup.resize(bit, I1), (bit, setup.binary("xor", bit, 1))

    def rule(builder: Builder, instr: Instr) -> Value | None:
        if instr in pairs:
            places = (builder.gep(instr.args[0], order, VECTOR_BYTES) for order in orders)
            one, other = (builder.add(instr.copy(instr.type, [place])) for place in places)
            loaded[instr] = builder.select(is_odd, other, one)
            loaded[pairs[instr]] = builder.select(is_odd, one, other)
        return loaded.get(instr)

    edit.rewrite(function, rule)
    function.blocks[0].instrs[:0] = setup.block.instrs
