"""Reports an 8 x 8 operation in which not all 32 lanes take part.

A block has the same lanes throughout, so its first operation stands for all, and the products that
follow can still be joined.
"""

from __future__ import annotations

from ...ir import effects, products
from ...ir.builder import Builder
from ...ir.types import I32
from ...ir.values import TRUE, Block, Function
from ..host import Event, Host

NOTE = effects.ALL_LANES  # with the operation's name; a product needs none


def report_divergent_matrices(function: Function, host: Host) -> None:
    for block in function.blocks:
        found = (i for i in block.instrs if i.calls(NOTE) or products.is_product(i))
        if first := next(found, None):
            builder = Builder(function, Block())
            builder.location = first.location
            is_partial = builder.compare("ne", builder.call("anymetal.ballot", I32, TRUE), -1)
            call = host.call(builder, Event.DIVERGENT_MATRIX, condition=is_partial)
            subject = first.name.removeprefix(NOTE) if first.calls(NOTE) else "matrix product"
            host.site(call)["subject"] = subject
            at = block.instrs.index(first)
            rest = [instr for instr in block.instrs[at:] if not instr.calls(NOTE)]
            block.instrs[at:] = builder.block.instrs + rest
