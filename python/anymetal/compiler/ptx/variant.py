"""What code may assume about its launches. csrc/backends/cuda/plan.h chooses it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ..bounds import Policy
from ..textures.known import NOTHING_KNOWN, Known
from . import abi


class Variant(NamedTuple):
    """The default assumes nothing."""

    portable: bool = True  # only the parameters say which values they hold
    apart: bool = False  # no array that the kernel writes overlaps another
    aligned: bool = False  # every array starts at a multiple of 16 bytes
    group_size: Sequence[int] = ()  # of every threadgroup
    value_bytes: int = abi.VALUE_BYTES
    value_offsets: Sequence[int] = ()  # by buffer index; negative for what has an address
    policy: Policy = Policy.CHECK
    small: bool = False  # no buffer reaches 2 GiB beyond its pointer
    from_start: bool = False  # none has bytes before its pointer
    whole: bool = False  # each reference has all the bytes of its type
    threadgroup_lengths: Sequence[int] = ()  # by threadgroup index; empty if they may vary
    textures: Known = NOTHING_KNOWN
    overlapping: int = 0  # a bit for each buffer index that is an exception to `apart`
    coarsening: Sequence[int] = ()  # x and y of one that the usual code has offered
    has_few_warps: bool = False  # that offer had a `most_warps`

    @classmethod
    def of(cls, request: Mapping[str, Any]) -> Variant:
        policy = Policy(request["policy"])
        if request["portable"]:
            return cls(policy=policy)
        size = request["group_size"]
        return cls(
            False,
            bool(request["apart"]),
            bool(request["aligned"]),
            size if all(size) else (),
            request["value_bytes"],
            request["value_offsets"],
            policy,
            bool(request["small"]),
            bool(request["from_start"]),
            bool(request["whole"]),
            request["threadgroup_lengths"] if any(request["threadgroup_lengths"]) else (),
            Known.of(request),
            request["overlapping"],
            request["coarsening"] if all(request["coarsening"]) else (),
            bool(request["has_few_warps"]),
        )

    @property
    def is_plain(self) -> bool:
        """Whether an index of 32 bits says if an element of a buffer is there."""
        return self.small and self.from_start

    def is_apart(self, index: int) -> bool:
        return self.apart and not self.overlapping >> index & 1

    def value_offset(self, index: int) -> int | None:
        """Where a buffer's bytes are in the parameters, if they are known to be there."""
        known = index < len(self.value_offsets) and self.value_offsets[index] >= 0
        return abi.PARAMETERS.offset("values") + self.value_offsets[index] if known else None
