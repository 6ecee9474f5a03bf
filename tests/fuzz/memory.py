"""The model's memory. It refuses accesses that race or read what was never written.

It also refuses those that are out of bounds, except at a site, or past where a buffer was cut.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from .arithmetic import UndefinedError, forbid
from .datatypes import Array, Number, Type, dtype_of, leaves_of, size_of
from .grid import Grid
from .tree import Variable

# A pointer is the number of its storage times SPAN, plus a signed offset in bytes.
SPAN = 1 << 44


class Stray(NamedTuple):
    """Accesses that were out of bounds."""

    verb: str  # "read" or "written"
    variable: Variable
    site: int
    lanes: np.ndarray
    offsets: np.ndarray  # in bytes


@cache
def _leaf_offsets(type_: Type) -> np.ndarray:
    return np.array([offset for offset, _ in leaves_of(type_)])


@cache
def _cell(type_: Type) -> int:
    return min(size_of(leaf) for _, leaf in leaves_of(type_))


class Claims:
    """For each cell, the range of lanes that accessed it in one way, and before which barrier."""

    def __init__(self, cells: int, stride: int) -> None:
        self.low = np.full(cells, np.iinfo(np.int32).max, np.int32)
        self.high = np.full(cells, -1, np.int32)
        self.epoch = np.zeros(cells, np.int32)
        self.stride = stride

    def _behind_barrier(self, cells: np.ndarray, lanes: np.ndarray, now: np.ndarray) -> np.ndarray:
        group = lanes // self.stride
        ours = (self.low[cells] // self.stride == group) & (
            self.high[cells] // self.stride == group
        )
        return ours & (self.epoch[cells] < now)

    def clash(self, cells: np.ndarray, lanes: np.ndarray, now: np.ndarray) -> np.ndarray:
        others = (self.low[cells] < lanes) | (self.high[cells] > lanes)
        return others & ~self._behind_barrier(cells, lanes, now) if others.any() else others

    def add(self, cells: np.ndarray, lanes: np.ndarray, now: np.ndarray) -> None:
        old = self._behind_barrier(cells, lanes, now)
        self.low[cells[old]] = self.high[cells[old]] = lanes[old]
        np.minimum.at(self.low, cells, lanes)
        np.maximum.at(self.high, cells, lanes)
        self.epoch[cells] = now


class Storage:
    """The bytes of one variable: a copy per thread, a copy per threadgroup, or just one."""

    def __init__(self, variable: Variable, grid: Grid, number: int) -> None:
        self.variable = variable
        self.size = size_of(variable.type)
        self.end = self.size  # less, if the kernel is given only a part
        self.touched = 0  # the end of the last bytes that were accessed
        self.pointer = np.full(grid.lanes, number * SPAN)
        sharers = {"thread": 1, "threadgroup": grid.stride}.get(variable.space, grid.lanes)
        self.starts = np.arange(grid.lanes) // sharers * self.size
        self.bytes = np.zeros(grid.lanes // sharers * self.size, np.uint8)
        self.written = None
        if variable.data is not None:
            self.bytes[:] = variable.data
        elif isinstance(variable.type, Array) or variable.space != "thread":
            self.written = np.zeros(len(self.bytes), bool)
        self.can_race = variable.writable and variable.space != "thread"
        self.claims: dict[str, Claims] = {}
        # For a thread's own variable, row i is the value in lane i.
        self.rows = self.view(variable.type)[:: self.size]

    def view(self, type_: Type) -> np.ndarray:
        """Row i is the value that starts at byte i."""
        dtype = dtype_of(type_)
        return np.ndarray(len(self.bytes) - dtype.itemsize + 1, dtype, self.bytes, strides=(1,))


class Memory:
    def __init__(self, grid: Grid) -> None:
        self.grid = grid
        self.storages: dict[Variable, Storage] = {}
        self.numbered: list[Storage] = []
        self.strays: list[Stray] = []
        self.garbage: np.random.Generator | None = None  # what a stray read gives, in place of 0
        self.epochs = {space: np.zeros(grid.lanes, np.int32) for space in ("device", "threadgroup")}

    def __getitem__(self, variable: Variable) -> Storage:
        if variable not in self.storages:
            storage = self.storages[variable] = Storage(variable, self.grid, len(self.numbered))
            self.numbered.append(storage)
            if variable.kind == "input":
                values = self.grid.inputs[variable.attribute].reshape(self.grid.lanes, -1)
                shape = storage.rows.shape
                storage.rows[:] = values[:, : math.prod(shape[1:])].reshape(shape)
        return self.storages[variable]

    def load(self, pointer: np.ndarray, type_: Type, mask: np.ndarray, site: int = 0) -> np.ndarray:
        value = np.zeros(len(mask), dtype_of(type_))
        if self.garbage and isinstance(type_, Number):
            value[:] = self.garbage.integers(1, 8, value.shape)
        for storage, lanes, at in self.resolve(pointer, type_, mask, "read", site):
            self.check_written(storage, at, type_)
            self.claim("read", storage, lanes, at, type_)
            value[lanes] = storage.view(type_)[at]
        return value

    def store(
        self, pointer: np.ndarray, type_: Type, value: np.ndarray, mask: np.ndarray, site: int = 0
    ) -> None:
        for storage, lanes, at in self.resolve(pointer, type_, mask, "written", site):
            view, new = storage.view(type_), value[lanes]
            # Threads may store to one place if they all store the same.
            same = (view[at] == new).reshape(len(at), -1).all(1)
            self.claim("write", storage, lanes, at, type_, harmless=same)
            view[at] = new
            if storage.can_race and (view[at] != new).any():
                raise UndefinedError("a race within one store")
            if storage.written is not None:
                storage.written[at[:, None] + _leaf_offsets(type_)] = True

    def resolve(
        self, pointer: np.ndarray, type_: Type, mask: np.ndarray, verb: str | None, site: int = 0
    ) -> Iterator[tuple[Storage, np.ndarray, np.ndarray]]:
        """For each storage that is pointed into: it, the lanes that do, and their byte offsets.

        The lanes that stray are left out, and with a `verb` they are recorded.
        """
        lanes = np.flatnonzero(mask).astype(np.int32)
        numbers = (pointer[lanes] + SPAN // 2) // SPAN
        while len(lanes):
            storage, here = self.numbered[numbers[0]], numbers == numbers[0]
            offsets = pointer[lanes] - numbers[0] * SPAN
            ends = offsets + size_of(type_)
            if not site:
                forbid((offsets < 0) | (ends > storage.size), here, "out of bounds")
            forbid((offsets < storage.end) & (ends > storage.end), here, "partly out of bounds")
            inside = here & (offsets >= 0) & (ends <= storage.end)
            if verb and (outside := here & ~inside).any():
                stray = Stray(verb, storage.variable, site, lanes[outside], offsets[outside])
                self.strays.append(stray)
            if inside.any():
                storage.touched = max(storage.touched, int(ends[inside].max()))
                yield storage, lanes[inside], storage.starts[lanes[inside]] + offsets[inside]
            lanes, numbers = lanes[~here], numbers[~here]

    def check_written(self, storage: Storage, at: np.ndarray, type_: Type) -> None:
        written = storage.written
        if written is None:
            return
        cell = _cell(storage.variable.type.element)  # a cast pointer may read part of a number
        if not written[(at[:, None] + _leaf_offsets(type_)) // cell * cell].all():
            raise UndefinedError("never written")

    def claim(
        self,
        kind: str,
        storage: Storage,
        lanes: np.ndarray,
        at: np.ndarray,
        type_: Type,
        harmless: np.ndarray | None = None,
    ) -> None:
        """Record a "read", "write" or atomic "update". Reads commute, and so do updates."""
        if not storage.can_race:
            return
        leaves = _leaf_offsets(type_)
        cell = _cell(storage.variable.type.element)
        cells = ((at[:, None] + leaves) // cell).ravel()
        lanes = np.repeat(lanes, len(leaves))
        now = self.epochs[storage.variable.space][lanes]
        for earlier, claims in storage.claims.items():
            if earlier != kind or kind == "write":
                clash = claims.clash(cells, lanes, now)
                if earlier == kind and harmless is not None:
                    clash &= ~np.repeat(harmless, len(leaves))
                if clash.any():
                    raise UndefinedError(f"a race between a {earlier} and a {kind}")
        if kind not in storage.claims:
            storage.claims[kind] = Claims(len(storage.bytes) // cell, self.grid.stride)
        storage.claims[kind].add(cells, lanes, now)
