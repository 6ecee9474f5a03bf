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

import functools
import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from ...ir import cfg, edit, effects, entry, types
from ...ir.addresses import split_pointer
from ...ir.builder import Builder
from ...ir.threadgroup import threadgroup_barrier
from ...ir.types import DEVICE, I8, I32, THREADGROUP, VOID
from ...ir.values import TRUE, Argument, Const, Instr, Module, Value
from ..abi import LANES, VECTOR_BYTES
from ..addresses import trailing_zeros
from ..memory import EARLY, Memory
from ..merging import Finder
from ..warp import BLOCK_POSITION
from .cloning import reached
from .lookahead import Copy, Lookahead, counted_loops
from .tables import Tables

_MOST_STAGES, _FEWEST_STAGES = 4, 2
# A copy of no bytes reads nothing, and writes zeros.
_COPY = 'asm sideeffect "cp.async.cg.shared.global [$0], [$1], 16, $2;", "r,l,r,~{memory}"'
_COMMIT = 'asm sideeffect "cp.async.commit_group;", "~{memory}"'
_WAIT = 'asm sideeffect "cp.async.wait_group $0;", "n,~{memory}"'


class _Piece(NamedTuple):
    """16 aligned bytes that each thread copies."""

    tile: str
    target: Value
    source: Value


def copy_asynchronously(
    module: Module, memory: Memory, tiles: set[str], group_size: Sequence[int], room: int
) -> None:
    """The further stages may take `room` bytes."""
    function = module.functions[entry.NAME]
    graph, finder = cfg.tidy(function), Finder(function, memory)
    for loop in counted_loops(function):
        if graph.loop_of[loop.block].parent is graph.root:
            ring = _Ring(module, loop, memory, group_size)
            if ring.find(tiles, finder, room):
                ring.write()
                edit.remove_dead_code(function)
                return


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
            target, source = (finder.addresses.of(access.args[0]) for access in (store, load))
            key = target.base, source.base, target.offset - source.offset
            runs.setdefault(key, {})[target.offset] = store, load
        pieces = []
        for run in runs.values():
            while run:
                start = end = min(run)
                store, load = run[start]
                while end in run and end < start + VECTOR_BYTES:
                    end += run.pop(end)[1].type.size
                zeros = min(finder.known.of(access.args[0]) for access in (store, load))
                if end != start + VECTOR_BYTES or zeros < trailing_zeros(VECTOR_BYTES):
                    return []
                pieces.append(_Piece(tile, store.args[0], load.args[0]))
        return pieces if self._covers(pieces, loads) else []

    def _covers(self, pieces: list[_Piece], loads: list[Instr]) -> bool:
        tables = Tables(self._size)
        written = [tables.offsets(piece.target) for piece in pieces]
        read = [tables.offsets(load.args[0]) for load in loads]
        filled = [offset // VECTOR_BYTES for table in written for offset in table or ()]
        needed = {offset // VECTOR_BYTES for table in read for offset in table or ()}
        return (
            all(written) and all(read) and len(set(filled)) == len(filled) and needed <= {*filled}
        )

    def write(self) -> None:
        loop, function, block = self._loop, self._loop.function, self._loop.block
        sizes = {tile: self._module.globals[tile].held.size for tile in self._accesses}
        for tile, size in sizes.items():
            self._module.globals[tile].held = types.array(I8, self._stages * size)
        front, (before, ahead, phis, top) = loop.front, (Builder(function) for _ in range(4))
        sources = [piece.source for piece in self._pieces]
        counters = [i for i in loop.sources([*sources, *block.terminator.args]) if i.op == "phi"]
        outer = self._in_warp_order(before, counters)

        def start(
            builder: Builder, state: dict[Instr, Value], runs: Value, stage: Value
        ) -> tuple[dict[Instr, Value], Value]:
            """One round's copies. Returns the next round's counters, and whether it runs."""
            copy = loop.copier(builder, state.__getitem__, outer)
            count = builder.select(runs, Const(I32, VECTOR_BYTES), 0)
            for tile, target, source in self._pieces:
                place = builder.gep(outer(target), stage, sizes[tile])
                pointers = zip((place, copy(source)), (THREADGROUP, DEVICE), strict=True)
                args = (
                    builder.cast("addrspacecast", p, types.pointer(space)) for p, space in pointers
                )
                builder.call(_COPY, VOID, *args, count)
            builder.call(_COMMIT, VOID)
            following = {phi: copy(phi.incoming(block)) for phi in counters}
            # Not `and`: the condition of a round that does not run may be poison.
            return following, builder.select(runs, loop.goes_on(builder, copy), 0)

        state = {phi: outer(phi.incoming(front)) for phi in counters}
        runs: Value = TRUE
        for stage in range(1, self._stages):
            state, runs = start(before, state, runs, Const(I32, stage))
        later = {phi: phis.phi((value, front)) for phi, value in state.items()}
        later_runs, old = phis.phi((runs, front)), phis.phi((Const(I32, 0), front))
        state, runs = start(ahead, dict(later), later_runs, old)
        for phi, value in state.items():
            later[phi].add_incoming(value, block)
        later_runs.add_incoming(runs, block)
        is_last = top.compare("eq", old, self._stages - 1)
        new = top.select(is_last, Const(I32, 0), top.binary("add", old, 1))
        old.add_incoming(new, block)
        threadgroup_barrier(before)  # the first round may have needed one that is gone
        front.instrs[-1:-1] = before.block.instrs
        self._finish_after_loop()
        self._rewrite_round(phis, top, ahead, {False: old, True: new}, sizes)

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

    def _in_warp_order(self, builder: Builder, counters: list[Instr]) -> Copy:
        """Gives a value from outside the loop as the thread with CUDA's own index would have it.

        Any thread may make any copy. Those that are neighbours in the warp should read neighbouring
        bytes, though its lanes are renumbered for the tensor cores.
        """
        index, size, loop = builder.call(BLOCK_POSITION + "x", I32), self._size, self._loop
        lane = builder.binary("and", index, LANES - 1)
        is_possible = True

        @functools.cache
        def copy(value: Value) -> Value:
            nonlocal is_possible
            if isinstance(value, Argument):
                role, axis, *_ = entry.slot(value)
                is_possible &= "quadgroup" not in role and role != "thread_position_in_grid"
                if role == "thread_position_in_threadgroup":
                    return builder.binary(
                        "urem", builder.binary("udiv", index, math.prod(size[:axis])), size[axis]
                    )
                return {
                    "thread_index_in_threadgroup": index,
                    "thread_index_in_simdgroup": lane,
                }.get(role, value)
            if not isinstance(value, Instr):
                return value
            if value.name == effects.LANE:
                return lane
            if not effects.is_pure(value):
                is_fixed = value.op == "load" and not split_pointer(value.args[0]).terms
                is_possible &= is_fixed and isinstance(split_pointer(value.args[0]).root, Argument)
                return value
            args = list(map(copy, value.args))
            return value if args == value.args else builder.add(value.copy(value.type, args))

        starts = [*(piece.source for piece in self._pieces), *counters]
        used = [arg for instr in loop.sources(starts) for arg in instr.args]
        for value in (*used, *starts, *(piece.target for piece in self._pieces)):
            if value not in loop.inside:
                copy(value)
        return copy if is_possible else lambda value: value
