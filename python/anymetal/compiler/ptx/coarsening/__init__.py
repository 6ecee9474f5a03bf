"""Runs several neighbouring threadgroups in one block, and does the work that they share only once.

Kernels for Apple's GPUs have small tiles. Here, one CUDA thread is the same thread of 2 x 2
threadgroups, say. Those of a row load one tile of A, so it is loaded and stored once, and the
products of all four are one product of twice the height and width.

That is done for the kernel's *head*: the part before its first write to a buffer. A head can be
given up at any point. So it only assumes that its accesses are inside, and that the threadgroups
take the same way. If they do not, the block runs the usual code for each of them in turn.

    heads          cuts the kernel in two
    straightening  unrolls short loops and flattens short branches
    parameters     assumes that strides are round, which the host tests
    tables         computes each thread's addresses in threadgroup memory
    assumptions    replaces the bounds checks
    tiles, banks   cut threadgroup memory into tiles, and lay each out
    sharing        finds which threadgroups share each value and tile
    shapes         says which shapes of block are worth it. The host picks one that suits the grid
    copies         writes the head for all the threadgroups
    frames         adds the tails and the usual code
    loads          then speeds up the loads of its loops
"""

from __future__ import annotations

import math

from ...ir import entry
from ...ir.cfg import Graph
from ...ir.threadgroup import threadgroup_layout
from ...ir.types import THREADGROUP
from ...ir.values import Module
from ...metal_limits import MAX_THREADGROUP_BYTES
from ...records import Coarsening
from ..abi import LANES, SHARED_ALIGNMENT, VECTOR_BYTES
from ..memory import EARLY, Memory
from ..variant import Variant
from .assumptions import Assumptions
from .frames import Frame
from .heads import Head, Spread, UnsuitableError, instrs_of, is_parameter
from .loads import copy_asynchronously, pipeline_loops, stagger_loads, swizzle_rings
from .parameters import ZeroBits
from .shapes import axes_of, offer_shapes
from .sharing import Branches, Sharing
from .straightening import flatten_branches, unroll_short_loops
from .tables import Tables
from .tiles import MOST_GROWTH, choose_layouts, find_tiles, move_to_tiles

__all__ = ["coarsen", "offer_coarsenings", "pipeline_loops", "stagger_loads", "swizzle_rings"]

_MOST_INSTRS = 5000  # of a kernel whose second form is still worth the wait
_AMPERE = 80  # the first with `cp.async`


def offer_coarsenings(module: Module, variant: Variant, capability: int) -> list[Coarsening]:
    """The best first."""
    kernel = module.functions[entry.NAME]
    threads = math.prod(variant.group_size)
    if threads % LANES or sum(len(block.instrs) for block in kernel.blocks) > _MOST_INSTRS:
        return []
    graph = Graph(kernel)
    looped = instrs_of(block for loop in graph.loops for block in loop.blocks)
    if graph.irreducible or not any(instr.op == "load" for instr in looped):
        return []
    try:
        prepared = _Prepared(module, variant, lays_out=False)
    except UnsuitableError:
        return []
    room = int(_room(module, variant, capability) / MOST_GROWTH)
    return offer_shapes(prepared.branches, prepared.tiles, room, prepared.zero_bits)


def coarsen(module: Module, variant: Variant, capability: int) -> dict[str, int]:
    """To the variant's shape, which was offered. Returns what `swizzle_rings` needs."""
    x, y = variant.coarsening
    prepared = _Prepared(module, variant, lays_out=True)
    sharing = Sharing(prepared.branches, axes_of((x, y)))
    Frame(module, prepared.branches.head, sharing, prepared.tiles, (x, y)).build()
    if capability < _AMPERE:
        return {}
    memory = Memory(module, module.functions[entry.NAME], variant)
    # Only these have no access that reaches from one vector into the next.
    tiles = {tile.name for tile in prepared.tiles if tile.accesses}
    room = _room(module, variant, capability)
    return copy_asynchronously(module, memory, tiles, variant.group_size, room)


def _room(module: Module, variant: Variant, capability: int) -> int:
    """The bytes of shared memory that are left, of what a block may have on any such GPU."""
    slots = map(entry.slot, module.functions[entry.NAME].arguments)
    count = sum(slot.role == "threadgroup" for slot in slots)
    given = (sum(variant.threadgroup_lengths) or MAX_THREADGROUP_BYTES) if count else 0
    variables = (each for each in module.globals.values() if each.space == THREADGROUP)
    taken = threadgroup_layout(module)[1] + given + (count + 1) * SHARED_ALIGNMENT
    taken += sum(-v.held.size % VECTOR_BYTES for v in variables)  # each will be aligned
    return ((64 if capability < _AMPERE else 99) << 10) - taken


class _Prepared:
    def __init__(self, module: Module, variant: Variant, lays_out: bool) -> None:
        head, tables = Head(module, variant), Tables(variant.group_size)
        function, assumptions = head.function, Assumptions(head)
        assumptions.trust_parameters()
        self.zero_bits = ZeroBits(head)
        self.zero_bits.assume_no_shifts()
        unroll_short_loops(function, tables)
        assumptions.trust_tables(tables)
        flatten_branches(head, tables, self.zero_bits)
        assumptions.replace_checks()
        flatten_branches(head, tables, self.zero_bits, assumptions.kept_inside)
        self.tiles = find_tiles(head, tables)
        if lays_out:
            choose_layouts(head, self.tiles)
        move_to_tiles(head, self.tiles)
        memory = head.memory()
        data = Spread(function, lambda i: i.op == "load" and not is_parameter(i, memory))
        if data.decides_a_loop or not data.graph.loops:
            raise UnsuitableError("a loop might not end after an assumption has failed")
        for instr, (origin,) in memory.targets.items():
            if memory.is_buffer(origin) and not is_parameter(instr, memory):
                instr.flags += (EARLY,)
        self.zero_bits.assume_round_strides()
        self.branches = Branches(head, data)
