"""Fills a tile by `cp.async`, several rounds ahead, if a loop only copies a buffer's bytes into it.

The tile becomes a ring of *stages*. What the stores of round r leave in it lies in stage r + 1, and
what was there before the loop in stage 0. The bytes pass through no register.

    for (k = 0; k < n; k++) {         copy(stage[1], x[0]);  copy(stage[2], x[1]);
      barrier();                      for (k = 0; k < n; k++) {
      tile[t] = x[k];           ->      wait for all copies but one;  barrier();
      barrier();                        if (k + 2 < n) copy(stage[k % 3], x[k + 2]);
      multiply(tile);                   multiply(stage[(k + 1) % 3]);
    }                                 }
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from ....ir import cfg, edit, effects, entry, types
from ....ir.builder import Builder
from ....ir.threadgroup import threadgroup_barrier
from ....ir.types import DEVICE, I8, I32, THREADGROUP, VOID
from ....ir.values import TRUE, Const, Instr, Module, Value
from ...abi import LANES, VECTOR_BYTES
from ...addresses import trailing_zeros
from ...memory import EARLY, Memory
from ...merging import Finder
from ...warp import BLOCK_POSITION
from ..cloning import reached
from ..tables import Tables
from .lookahead import Copy, Lookahead, counted_loops
from .other_threads import as_in_lane, follow_from_index

_MOST_STAGES, _FEWEST_STAGES = 4, 2
_LINE = 128
# A copy of no bytes reads nothing, and writes zeros.
COPY = 'asm sideeffect "cp.async.cg.shared.global [$0], [$1], 16, $2;", "r,l,r,~{memory}"'
_COMMIT = 'asm sideeffect "cp.async.commit_group;", "~{memory}"'
_WAIT = 'asm sideeffect "cp.async.wait_group $0;", "n,~{memory}"'


class _Piece(NamedTuple):
    """16 aligned bytes that each thread copies."""

    tile: str
    target: Value
    source: Value
    # Where a thread copies several in a row, that many lanes share each row, and take turns for
    # whose it is. `target` and `source` are then those of the row's first piece.
    in_row: int
    turn: int


class _Taker(NamedTuple):
    """Computes the addresses of the thread whose copy this one makes."""

    outer: Copy  # for values from outside the loop
    counters: dict[Instr, Value]  # the loop's phis, in the next round to be copied
    part: Value  # which piece of the row


def copy_asynchronously(
    module: Module, memory: Memory, tiles: set[str], group_size: Sequence[int], room: int
) -> dict[str, int]:
    """Returns the size of a stage of each ring. The further stages may take `room` bytes."""
    function = module.functions[entry.NAME]
    graph, finder = cfg.tidy(function), Finder(function, memory)
    for loop in counted_loops(function):
        if graph.loop_of[loop.block].parent is graph.root:
            ring = _Ring(module, loop, memory, group_size)
            if ring.find(tiles, finder, room):
                sizes = ring.write()
                edit.remove_dead_code(function)
                return sizes
    return {}


class _Ring:
    def __init__(
        self, module: Module, loop: Lookahead, memory: Memory, group_size: Sequence[int]
    ) -> None:
        self._module, self._loop, self._memory, self._size = module, loop, memory, group_size
        self._phases: dict[Instr, int] = {}  # how many barriers come before it in a round
        self._barriers: list[Instr] = []
        for instr in loop.block.instrs:
            self._phases[instr] = len(self._barriers)
            self._barriers += [instr] if instr.calls(effects.BARRIER) else []
        self._pieces: list[_Piece] = []
        self._accesses: dict[str, list[Instr]] = {}  # of each tile that becomes a ring
        self._phase = self._stages = 0

    def find(self, tiles: set[str], finder: Finder, room: int) -> bool:
        accesses: dict[str, list[Instr]] = {}
        for instr in self._loop.block.instrs:
            for tile in tiles.intersection(self._memory.targets.get(instr, ())):
                accesses.setdefault(tile, []).append(instr)
        for tile, own in accesses.items():
            phases = {self._phases[instr] for instr in own if instr.op == "store"}
            is_in_step = len(phases) == 1 and (not self._pieces or phases == {self._phase})
            if is_in_step and (pieces := self._pieces_of(tile, own, min(phases), finder)):
                self._pieces += pieces
                self._accesses[tile], self._phase = own, min(phases)
        if self._pieces:
            size = sum(self._module.globals[tile].held.size for tile in self._accesses)
            self._stages = min(_MOST_STAGES, 1 + room // size)
        return self._stages >= _FEWEST_STAGES

    def _pieces_of(self, tile: str, own: list[Instr], phase: int, finder: Finder) -> list[_Piece]:
        """Empty unless the stores are such copies, and give all that the loads take."""
        loop, count = self._loop, len(self._barriers)
        stores, loads = ([i for i in own if i.op == op] for op in ("store", "load"))
        if phase == count or any(self._phases[load] % count == phase for load in loads):
            return []
        runs: dict[Hashable, dict[int, tuple[Instr, Instr]]] = {}
        for store in stores:
            load = store.args[1]
            while isinstance(load, Instr) and load.op == "bitcast":
                load = load.args[0]
            if not (isinstance(load, Instr) and EARLY in load.flags and load in loop.inside):
                return []
            if store.args[0] in loop.inside or not loop.is_counted(load.args[0]):
                return []
            if not all(map(self._memory.is_array, self._memory.targets[load])):
                return []  # `cp.async` cannot read the kernel's parameters
            to, from_ = (finder.addresses.of(access.args[0]) for access in (store, load))
            key = to.base, from_.base, to.offset - from_.offset
            runs.setdefault(key, {})[to.offset] = store, load
        pieces: list[_Piece] = []
        for run in runs.values():
            while run:
                start = end = min(run)
                target, source = (access.args[0] for access in run[start])
                while end in run and end < start + _LINE:
                    end += run.pop(end)[1].type.size
                count, rest = divmod(end - start, VECTOR_BYTES)
                zeros = min(finder.known.of(target), finder.known.of(source))
                if rest or count & count - 1 or zeros < trailing_zeros(VECTOR_BYTES):
                    return []
                pieces += (_Piece(tile, target, source, count, turn) for turn in range(count))
        used = [
            *loop.block.terminator.args,
            *(p.target for p in pieces),
            *(p.source for p in pieces),
        ]
        used += [arg for instr in loop.sources(used) for arg in instr.args]
        can_move = follow_from_index(value for value in used if value not in loop.inside)
        return pieces if can_move and self._covers(pieces, loads) else []

    def _covers(self, pieces: list[_Piece], loads: list[Instr]) -> bool:
        tables = Tables(self._size)
        written = [tables.offsets(piece.target) for piece in pieces]
        read = [tables.offsets(load.args[0]) for load in loads]
        filled = [
            offset // VECTOR_BYTES + piece.turn
            for piece, table in zip(pieces, written, strict=True)
            for offset in table or ()
        ]
        needed = {offset // VECTOR_BYTES for table in read for offset in table or ()}
        return (
            all(written) and all(read) and len(set(filled)) == len(filled) and needed <= {*filled}
        )

    def write(self) -> dict[str, int]:
        loop, function, block = self._loop, self._loop.function, self._loop.block
        sizes = {tile: self._module.globals[tile].held.size for tile in self._accesses}
        for tile, size in sizes.items():
            self._module.globals[tile].held = types.array(I8, self._stages * size)
        front, (before, ahead, phis, top) = loop.front, (Builder(function) for _ in range(4))
        takers = self._takers(before)
        runs: Value = TRUE
        for stage in range(1, self._stages):
            runs = self._start_round(before, takers, runs, Const(I32, stage), sizes)
        later = [
            (own, phi, phis.phi((value, front)))
            for own in takers.values()
            for phi, value in own.counters.items()
        ]
        for own, phi, carried in later:
            own.counters[phi] = carried
        later_runs, old = phis.phi((runs, front)), phis.phi((Const(I32, 0), front))
        later_runs.add_incoming(self._start_round(ahead, takers, later_runs, old, sizes), block)
        for own, phi, carried in later:
            carried.add_incoming(own.counters[phi], block)
        is_last = top.compare("eq", old, self._stages - 1)
        new = top.select(is_last, Const(I32, 0), top.binary("add", old, 1))
        old.add_incoming(new, block)
        threadgroup_barrier(before)  # the first round may have needed one that is gone
        front.instrs[-1:-1] = before.block.instrs
        self._finish_after_loop()
        self._rewrite_round(phis, top, ahead, {False: old, True: new}, sizes)
        return sizes

    def _takers(self, builder: Builder) -> dict[tuple[int, int], _Taker]:
        """Any thread may make any copy. Neighbours in the warp should read neighbouring bytes."""
        loop, takers = self._loop, {}
        index = builder.call(BLOCK_POSITION + "x", I32)
        first, lane = (builder.binary("and", index, mask) for mask in (-LANES, LANES - 1))
        sources = [*(piece.source for piece in self._pieces), *loop.block.terminator.args]
        counters = [instr for instr in loop.sources(sources) if instr.op == "phi"]
        for count, turn in dict.fromkeys((piece.in_row, piece.turn) for piece in self._pieces):
            other = builder.binary(
                "add", builder.binary("udiv", lane, count), turn * LANES // count
            )
            outer = as_in_lane(builder, builder.binary("add", first, other), self._size)
            state = {phi: outer(phi.incoming(loop.front)) for phi in counters}
            takers[count, turn] = _Taker(outer, state, builder.binary("urem", lane, count))
        return takers

    def _start_round(
        self,
        builder: Builder,
        takers: dict[tuple[int, int], _Taker],
        runs: Value,
        stage: Value,
        sizes: dict[str, int],
    ) -> Value:
        """Moves the takers' counters on to the next round, and returns whether that one runs."""
        loop, length = self._loop, builder.select(runs, Const(I32, VECTOR_BYTES), 0)
        copies = {
            key: loop.copier(builder, dict(own.counters).__getitem__, own.outer)
            for key, own in takers.items()
        }
        for tile, target, source, count, turn in self._pieces:
            taker, copy = takers[count, turn], copies[count, turn]
            places = builder.gep(taker.outer(target), stage, sizes[tile]), copy(source)
            pointers = [
                builder.cast(
                    "addrspacecast",
                    builder.gep(place, taker.part, VECTOR_BYTES),
                    types.pointer(space),
                )
                for place, space in zip(places, (THREADGROUP, DEVICE), strict=True)
            ]
            builder.call(COPY, VOID, *pointers, length)
        builder.call(_COMMIT, VOID)
        for key, own in takers.items():
            own.counters.update(
                {phi: copies[key](phi.incoming(loop.block)) for phi in own.counters}
            )
        # Not `and`: the condition of a round that does not run may be poison.
        return builder.select(runs, loop.goes_on(builder, next(iter(copies.values()))), 0)

    def _rewrite_round(
        self,
        phis: Builder,
        top: Builder,
        ahead: Builder,
        stages: dict[bool, Value],
        sizes: dict[str, int],
    ) -> None:
        block, barrier = self._loop.block, self._barriers[self._phase]
        tile_of = {instr: tile for tile, own in self._accesses.items() for instr in own}
        has_other_stores = any(
            i.op == "store" and i not in tile_of and self._is_shared(i) for i in block.instrs
        )
        leading, builder = block.phis, Builder(self._loop.function, block)
        body, block.instrs = block.instrs[len(leading) :], leading
        block.instrs += phis.block.instrs + top.block.instrs
        for instr in body:
            if instr is barrier:
                builder.call(_WAIT, VOID, Const(I32, self._stages - 2))
                block.instrs += [instr, *ahead.block.instrs]
            elif instr in tile_of and instr.op == "load":
                stage = stages[self._phases[instr] > self._phase]
                instr.args[0] = builder.gep(instr.args[0], stage, sizes[tile_of[instr]])
                builder.add(instr)
            elif instr not in tile_of and (has_other_stores or instr not in self._barriers):
                builder.add(instr)
        block.terminator.flags = ("rolled",)

    def _is_shared(self, access: Instr) -> bool:
        return any(map(self._memory.is_shared, self._memory.targets[access]))

    def _finish_after_loop(self) -> None:
        """Later code finds the last round's bytes where the kernel put them."""
        function, block = self._loop.function, self._loop.block
        (after,) = (target for target in block.successors if target is not block)
        later = (instr for each in reached([after]) for instr in each.instrs)
        used = {tile for instr in later for tile in self._memory.targets.get(instr, ())}
        builder = Builder(function)
        builder.call(_WAIT, VOID, Const(I32, 0))
        threadgroup_barrier(builder)
        stores = [
            instr
            for tile, own in self._accesses.items()
            for instr in own
            if tile in used and instr.op == "store"
        ]
        copy = self._loop.copier(builder, lambda phi: phi)
        for value in [*(store.args[1] for store in stores), *stores]:
            copy(value)
        if stores:
            threadgroup_barrier(builder)
        edit.funnel(function, [block], after).instrs[:0] = builder.block.instrs
