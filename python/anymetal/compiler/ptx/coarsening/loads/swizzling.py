"""Lays out a tile that `cp.async` fills in the order of the copies, with its vectors swizzled.

A copy fetches each 32 bytes only once if they also lie together in the tile, which rows with gaps
between them do not. Without gaps, the rows that `ldmatrix` reads would share banks. So the vectors
of each 128 bytes change places, by an exclusive or with some higher bits of their address.

This comes after the products are expanded, since `ldmatrix` can only be found for plain sums.
"""

from __future__ import annotations

import collections
from collections.abc import Hashable, Sequence

from ....ir import edit, effects
from ....ir.addresses import split_pointer
from ....ir.builder import Builder
from ....ir.types import I32
from ....ir.values import Const, Function, Instr, Symbol, Value
from ...abi import LANES, VECTOR_BYTES
from ...lanes import LaneOrder
from ...warp import BLOCK_POSITION, LOAD_MATRICES
from ..tables import Table, Tables
from .async_copies import COPY

_ROWS = 8  # vectors that one pass serves
_SWIZZLES = [(0, 0)] + [(shift, mask) for mask in (1, 3, 7) for shift in range(3, 8)]


class _WarpTables(Tables):
    """By CUDA's index of the thread, once the kernel's inputs are bound."""

    def __init__(self, group_size: Sequence[int], order: LaneOrder) -> None:
        super().__init__(group_size)
        self._lanes = sorted(range(LANES), key=order.in_warp)

    def _derive(self, value: Value) -> Table | None:
        if isinstance(value, Instr) and value.name.endswith(("sreg.tid.x", BLOCK_POSITION + "x")):
            return tuple(range(self.threads))
        if isinstance(value, Instr) and value.name == effects.LANE:
            return tuple(self._lanes * (self.threads // LANES))
        return super()._derive(value)


def swizzle_rings(
    function: Function, stage_sizes: dict[str, int], group_size: Sequence[int], order: LaneOrder
) -> None:
    tables, uses = _WarpTables(group_size, order), dict[str, list[Instr]]()
    for instr in function.instrs():
        for arg in instr.args if instr.op != "gep" else ():
            root = split_pointer(arg).root
            if isinstance(root, Symbol) and root.name in stage_sizes:
                uses.setdefault(root.name, []).append(instr)
    users, setup = edit.users(function), Builder(function)
    new: dict[Instr, tuple[Value, list[Value], int]] = {}
    for tile, own in uses.items():
        new |= _Ring(tile, stage_sizes[tile], tables, users).move(own, setup)

    def rule(builder: Builder, instr: Instr) -> None:
        if instr in new:
            pointer, stages, size = new[instr]
            for stage in stages:
                pointer = builder.gep(pointer, stage, size)
            instr.args[0] = pointer

    edit.rewrite(function, rule)
    function.blocks[0].instrs[:0] = setup.block.instrs
    edit.remove_dead_code(function)


class _Ring:
    def __init__(
        self, tile: str, size: int, tables: Tables, users: dict[Value, list[Instr]]
    ) -> None:
        self._tile, self._size, self._tables, self._users = tile, size, tables, users

    def move(
        self, uses: list[Instr], setup: Builder
    ) -> dict[Instr, tuple[Value, list[Value], int]]:
        """Each use's new pointer, and the stages to add to it. Nothing unless all are known."""
        found = {use: parts for use in uses if (parts := self._parts(use))}
        if len(found) < len(uses):
            return {}
        order: dict[int, int] = {}
        for use, (offsets, _) in found.items():
            for offset in offsets if self._is_copy(use) else ():
                order.setdefault(offset % self._size // VECTOR_BYTES, len(order))
        vectors = {
            u: [order.get(n % self._size // VECTOR_BYTES, -1) for n in p[0]]
            for u, p in found.items()
        }
        if any(-1 in own for own in vectors.values()):
            return {}
        rows = [own[:LANES] for use, own in vectors.items() if use.calls(LOAD_MATRICES)]
        swizzle = min(_SWIZZLES, key=lambda each: sum(_passes(_swizzled(r, each)) for r in rows))
        pointers, moved = dict[Hashable, Value](), {}
        for use, (offsets, stages) in found.items():
            pairs = zip(_swizzled(vectors[use], swizzle), offsets, strict=True)
            places = [vector * VECTOR_BYTES + offset % VECTOR_BYTES for vector, offset in pairs]
            stage, *others = {offset // self._size for offset in offsets}
            if others or (flips := _bit_flips(places)) is None:
                return {}
            varying = 0
            for flip in flips:
                varying |= flip
            key = *flips, places[0] & varying
            if key not in pointers:
                own = _flip_bits(setup, flips, places[0] & varying)
                pointers[key] = setup.gep(split_pointer(use.args[0]).root, own)
            pointer = setup.gep(pointers[key], (places[0] & ~varying) + stage * self._size)
            moved[use] = pointer, stages, self._size
        return moved

    def _is_copy(self, use: Instr) -> bool:
        return use.op == "addrspacecast" and all(user.name == COPY for user in self._users[use])

    def _parts(self, use: Instr) -> tuple[Table, list[Value]] | None:
        """Each thread's offset, and the stage if that is not part of it."""
        if not (self._is_copy(use) or use.calls(LOAD_MATRICES) or use.op in ("load", "store")):
            return None
        root, terms, constant = split_pointer(use.args[0])
        if not (isinstance(root, Symbol) and root.name == self._tile):
            return None
        stages = [
            index for index, scale in terms if scale == self._size and not self._tables.of(index)
        ]
        offsets = self._tables.total([term for term in terms if term[0] not in stages], constant)
        return (offsets, stages) if offsets else None


def _swizzled(vectors: list[int], swizzle: tuple[int, int]) -> list[int]:
    shift, mask = swizzle
    return [vector ^ vector >> shift & mask for vector in vectors]


def _passes(vectors: list[int]) -> int:
    groups = (set(vectors[first : first + _ROWS]) for first in range(0, LANES, _ROWS))
    return sum(max(collections.Counter(n % _ROWS for n in group).values()) for group in groups)


def _bit_flips(places: list[int]) -> list[int] | None:
    """What each bit of the thread's index flips in the first place, if that gives the others."""
    flips = [places[1 << bit] ^ places[0] for bit in range((len(places) - 1).bit_length())]
    expected = [places[0]]
    for flip in flips:
        expected += [place ^ flip for place in expected]
    return flips if expected[: len(places)] == places else None


def _flip_bits(builder: Builder, flips: list[int], first: int) -> Value:
    index = builder.call(BLOCK_POSITION + "x", I32)
    place: Value = Const(I32, first)
    for bit, flip in enumerate(flips):
        is_set = builder.binary("and", builder.binary("lshr", index, bit), 1)
        place = builder.binary("xor", place, builder.binary("mul", is_set, flip))
    return place
