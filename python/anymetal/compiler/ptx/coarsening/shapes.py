"""Estimates what a block of each shape would gain, and offers the host those that are worth it."""

from __future__ import annotations

import math

from ...ir import effects, products
from ...ir.products import Product
from ...ir.values import Instr
from ...records import Coarsening
from ..addresses import Addresses, Zeros
from ..memory import EARLY
from .copies import Shape, members
from .heads import UnsuitableError, instrs_of
from .loads.pipelining import narrow_streams
from .parameters import ZeroBits
from .sharing import Branches, Sharing
from .tiles import Tile

_SHAPES = [(1, 1), (2, 1), (1, 2), (2, 2), (4, 1), (1, 4), (4, 2), (2, 4)]
_REGISTERS, _MOST_REGISTERS = 1 << 16, 255  # of a multiprocessor, and of a thread
_SPARE_REGISTERS = 40  # for addresses and passing values
_FEW_WARPS = 12
_MOST_INSTRS = 24_000
_LEAST_GAIN = 1.15  # over any shape that the block could run in its place


def axes_of(shape: Shape) -> int:
    return (shape[0] > 1) | (shape[1] > 1) << 1


def offer_shapes(
    branches: Branches, tiles: list[Tile], most_bytes: int, zero_bits: ZeroBits
) -> list[Coarsening]:
    """The best first."""
    sharings: dict[int, Sharing] = {}
    for axes in range(4):
        try:
            sharings[axes] = Sharing(branches, axes)
        except UnsuitableError:
            continue
    graph, threads = branches.graph, math.prod(branches.head.variant.group_size)
    code = instrs_of(graph.order)
    looped = instrs_of(block for block in graph.order if graph.loop_of[block].parent)
    multiplies = any(map(products.is_product, looped))
    is_tiled = multiplies or any(instr.calls(effects.BARRIER) for instr in looped)
    weights = {instr: _weight(instr, branches) for instr in looped}
    costs: dict[Shape, float] = {}
    offers: list[Coarsening] = []
    for shape in _SHAPES:
        if not (sharing := sharings.get(axes_of(shape))):
            continue
        copies = [len(members(shape, axes)) for axes in range(4)]
        cost = sum(weight * copies[sharing.of(i)] for i, weight in weights.items()) / copies[-1]
        carried = max(
            sum(-(-phi.type.size // 4) * copies[sharing.of(phi)] for phi in loop.header.phis)
            for loop in graph.loops
        )
        fits = (
            carried + _SPARE_REGISTERS <= min(_REGISTERS // threads // 2, _MOST_REGISTERS - 40)
            and sum(tile.size * copies[sharing.of(tile.name)] for tile in tiles) <= most_bytes
            and sum(copies[sharing.of(instr)] for instr in code) <= _MOST_INSTRS
        )
        smaller = [c for (x, y), c in costs.items() if x <= shape[0] and y <= shape[1]]
        gains = all(other >= _LEAST_GAIN * cost for other in smaller)
        costs[shape] = cost
        if shape == (1, 1):
            fits &= multiplies or bool(zero_bits.masks)  # which spare it tests of alignment
        if fits and gains and (is_tiled or max(shape) <= 2):
            # Products hide their own waits. Other loops need more warps to hide theirs.
            warps = 2 if shape == (1, 1) else 3 if multiplies else 8
            masks = [zero_bits.masks, zero_bits.for_alignment]
            masks += (zero_bits.for_whole_tiles(b) for b in branches.edges if sharing.of(b))
            pairs = sorted({pair for each in masks for pair in each.items()})
            bits = list(map(list, pairs))
            offer = Coarsening(
                x=shape[0], y=shape[1], least_warps=warps, most_warps=0, zero_bits=bits
            )
            if shape == (1, 1) and not is_tiled and _has_narrow_streams(branches, looped):
                offers.append({**offer, "most_warps": _FEW_WARPS})
            offers.append(offer)
    return sorted(offers, key=lambda offer: costs[offer["x"], offer["y"]])


def _has_narrow_streams(branches: Branches, looped: list[Instr]) -> bool:
    loads = [instr for instr in looped if EARLY in instr.flags]
    addresses = Addresses(Zeros(branches.head.function, lambda _: 0))
    return bool(narrow_streams(loads, branches.memory, addresses))


def _weight(instr: Instr, branches: Branches) -> float:
    """Roughly the cycles that a warp's instruction takes of one scheduler's share."""
    if targets := branches.memory.targets.get(instr):
        is_shared = all(map(branches.memory.is_shared, targets))
        return effects.moved_type(instr).size * (1 if is_shared else 3)
    if products.is_product(instr):
        product = Product.of(instr)
        return product.c.height * product.c.width * product.a.width / 300
    if instr.calls(effects.BARRIER):
        return 8
    if instr.calls(effects.SIMD_CALLS) and instr.name != products.RESULT:
        return 4 if instr.calls("anymetal.shuffle") else 20
    is_free = instr.op in ("phi", "gep", "fpext", "bitcast", "zext", "trunc")
    return 0 if is_free or instr.calls((products.RESULT, effects.SIMD_BARRIER)) else 1
