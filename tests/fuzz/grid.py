"""The shape of a dispatch, and the built-in inputs that follow from it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .datatypes import round_up


@dataclass(frozen=True)
class Grid:
    """The model gives every threadgroup `stride` lanes, of which edge groups use fewer."""

    threads: tuple[int, ...]
    group: tuple[int, ...]
    default_group: bool = False  # the kernel cannot tell, so the dispatch names no group size
    # The kernel ignores z and may be run twice, so a GPU gets enough copies of the grid to fill it.
    repeatable: bool = False

    @property
    def groups(self) -> tuple[int, ...]:
        return tuple(-(-t // g) for t, g in zip(self.threads, self.group, strict=True))

    @property
    def stride(self) -> int:
        return round_up(math.prod(self.group), 32)

    @property
    def lanes(self) -> int:
        return math.prod(self.groups) * self.stride

    @cached_property
    def exists(self) -> np.ndarray:
        inputs = self.inputs
        return inputs["thread_index_in_threadgroup"] < inputs["threads_per_threadgroup"].prod(1)

    @cached_property
    def inputs(self) -> dict[str, np.ndarray]:
        """Every lane's value of each attribute. Positions and sizes have three columns."""
        threads, full, groups = (
            np.tile((*shape, 1, 1)[:3], (self.lanes, 1))
            for shape in (self.threads, self.group, self.groups)
        )
        group_index, index = np.divmod(np.arange(self.lanes), self.stride)
        group = _position(group_index, groups)
        size = np.minimum(full, threads - group * full)
        local = _position(index, size)
        return {
            "thread_position_in_grid": group * full + local,
            "thread_position_in_threadgroup": local,
            "threadgroup_position_in_grid": group,
            "threads_per_grid": threads,
            "threads_per_threadgroup": size,
            "dispatch_threads_per_threadgroup": full,
            "threadgroups_per_grid": groups,
            "thread_index_in_threadgroup": index,
            "thread_index_in_simdgroup": index % 32,
            "thread_index_in_quadgroup": index % 4,
            "simdgroup_index_in_threadgroup": index // 32,
            "quadgroup_index_in_threadgroup": index // 4,
            "simdgroups_per_threadgroup": (size.prod(1) + 31) // 32,
        }


def _position(index: np.ndarray, size: np.ndarray) -> np.ndarray:
    x, y = size[:, 0], size[:, 1]
    return np.stack([index % x, index // x % y, index // (x * y)], axis=1)
