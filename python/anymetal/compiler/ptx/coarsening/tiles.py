"""Gives the head threadgroup memory of its own, in *tiles* that no access crosses.

A variable is cut up only if every thread's address is known for all its accesses. Each part can
then be shared by other threadgroups than the next part is, and can have the layout that suits it.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Hashable

from ...ir import edit, effects, entry, products, types
from ...ir.builder import Builder
from ...ir.cfg import Graph
from ...ir.origins import Origin
from ...ir.types import I8, I16, PTR, THREADGROUP, round_up
from ...ir.values import Argument, Global, Instr, Symbol, Value
from .. import lanes
from ..abi import VECTOR_BYTES
from .banks import Layout, Use, choose_layout
from .heads import Head, UnsuitableError
from .tables import Table, Tables, add_bit_steps, bit_steps

MOST_GROWTH = 1.6  # of a tile, by its layout
_LINE = 128  # all banks


@dataclasses.dataclass
class Tile:
    name: str
    variable: Value  # the one whose bytes it has,
    start: int  # from here
    end: int
    accesses: dict[Instr, Table]  # with their offsets in the variable. Empty if it has all of that
    layout: Layout = Layout()  # noqa: RUF009

    @property
    def size(self) -> int:
        block = VECTOR_BYTES << self.layout.swapped
        return round_up(
            self.layout._replace(swapped=0).place(round_up(self.end - self.start, block) - 1) + 1,
            _LINE,
        )

    def declare(self, count: int = 1) -> Global:
        return Global(self.name, types.array(I8, count * self.size), THREADGROUP, _LINE)


def find_tiles(head: Head, tables: Tables) -> list[Tile]:
    memory = head.memory()
    variables: dict[Hashable, dict[Instr, Origin]] = {}
    for instr, (origin,) in memory.targets.items():
        if memory.is_shared(origin):
            key = entry.slot(origin).number if isinstance(origin, Argument) else origin
            variables.setdefault(key, {})[instr] = origin
    tiles: list[Tile] = []
    for accesses in variables.values():
        origin, *others = set(accesses.values())
        variable = Symbol(PTR, origin) if isinstance(origin, str) else origin
        size = head.shared_size(origin)
        known = {i: table for i in accesses if (table := _offsets(i, tables, size))}
        if others or not (size or len(known) == len(accesses)):
            raise UnsuitableError("a threadgroup parameter has two names, or no known size")
        if len(known) < len(accesses):
            tiles.append(Tile(f"anymetal.tile.{len(tiles)}", variable, 0, size, {}))
            continue
        first = len(tiles)
        for instr, table in sorted(known.items(), key=lambda pair: min(pair[1])):
            start = min(table) // VECTOR_BYTES * VECTOR_BYTES
            if len(tiles) == first or start >= tiles[-1].end:
                tiles.append(Tile(f"anymetal.tile.{len(tiles)}", variable, start, start, {}))
            tiles[-1].end = max(tiles[-1].end, max(table) + effects.moved_type(instr).size)
            tiles[-1].accesses[instr] = table
    return tiles


def _offsets(access: Instr, tables: Tables, size: int) -> Table | None:
    """If they are inside, and aligned. A thread that skips the access may have any."""
    table, own = tables.inside(access, size or 1 << 16), effects.moved_type(access).size
    if not table or bit_steps(table) is None or any(offset % own for offset in table):
        return None
    return table


def choose_layouts(head: Head, tiles: list[Tile]) -> None:
    function = head.function
    graph, homes, users = Graph(function), edit.homes(function), edit.users(function)
    order = lanes.FOR_TENSOR_CORES if products.results(function) else lanes.PLAIN

    def is_factor(value: Value) -> bool:
        return all(
            products.is_product(user) or (user.op in ("fpext", "bitcast") and is_factor(user))
            for user in users.get(value, ())
        )

    for tile in tiles:
        tables = {i: tuple(n - tile.start for n in table) for i, table in tile.accesses.items()}
        sizes = {instr: effects.moved_type(instr).size for instr in tables}
        uses = [
            Use(
                table, sizes[i], homes[i], i.op == "store", i.type.size == I16.size and is_factor(i)
            )
            for i, table in tables.items()
            if graph.loop_of[homes[i]].parent
        ]
        if uses:
            can_swap = set(sizes.values()) == {I16.size} and any(use.is_store for use in uses)
            most = tile.size * MOST_GROWTH
            tile.layout = choose_layout(uses, set(tables.values()), order, can_swap)
            while tile.size > most:
                gaps = tile.layout.gaps
                tile.layout = tile.layout._replace(gaps=gaps[:-1]) if gaps else Layout()


def move_to_tiles(head: Head, tiles: list[Tile]) -> None:
    function = head.function
    builder, pointers = Builder(function), dict[Hashable, Value]()
    for tile in tiles:
        head.module.globals[tile.name], symbol = tile.declare(), Symbol(PTR, tile.name)
        for instr, table in tile.accesses.items():
            places = tuple(tile.layout.place(offset - tile.start) for offset in table)
            steps = bit_steps(places)
            assert steps is not None
            key = tile.name, tuple(steps)
            if key not in pointers:
                distance = builder.resize(add_bit_steps(builder, steps), types.I64, signed=True)
                pointers[key] = builder.gep(symbol, distance)
            instr.args[0] = builder.gep(pointers[key], places[0])
        for instr in () if tile.accesses else function.instrs():
            instr.args = [symbol if _is_same(arg, tile.variable) else arg for arg in instr.args]
    function.blocks[0].instrs[:0] = builder.block.instrs
    edit.remove_dead_code(function)


def _is_same(one: Value, other: Value) -> bool:
    both_named = isinstance(one, Symbol) and isinstance(other, Symbol) and one.name == other.name
    return both_named or one is other
