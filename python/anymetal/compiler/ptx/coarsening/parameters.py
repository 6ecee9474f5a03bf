"""Assumes that some bits of the kernel's parameters are zero. The host tests that each time.

A stride that is a multiple of 16 bytes makes wide loads safe without a test. And a kernel may
shuffle its threadgroups by shifting their positions: then neighbours share a row or a column only
if the shift is zero.
"""

from __future__ import annotations

from ...ir import edit, entry
from ...ir.addresses import split_pointer
from ...ir.builder import Builder
from ...ir.types import I32
from ...ir.values import BINARY, SHIFTS, Argument, Const, Instr, Value
from ..addresses import trailing_zeros
from ..checks.spans import alignment_of
from ..memory import Memory
from ..merging import Finder
from .heads import Head, is_parameter

_WORD = (1 << I32.bits) - 1
_PASS_ON = ("add", "sub", "or", "phi", "zext", "sext", "trunc", "freeze")


class ZeroBits:
    def __init__(self, head: Head) -> None:
        self._head = head
        self.masks: dict[int, int] = {}  # by a word's offset in the parameters
        self.for_alignment: dict[int, int] = {}  # likewise, though they make no load wider

    def assume_no_shifts(self) -> None:
        places, masks = self._places(self._head.memory()), {}
        for instr in self._head.function.instrs():
            if instr.op in SHIFTS and isinstance(position := instr.args[0], Argument):
                count = instr.args[1]
                while isinstance(count, Instr) and count.op == "and":
                    count = count.args[0]
                is_position = entry.slot(position).role == "threadgroup_position_in_grid"
                if is_position and count in places and count.type is I32:
                    masks[places[count]] = _WORD
        self._assume(places, masks)

    def assume_round_strides(self) -> None:
        finder, masks = Finder(self._head.function, self._head.memory()), dict[int, int]()
        places = self._places(finder.memory)
        for pointer, size in finder.tested_early_loads():
            if (need := _Need(finder, places)).can_have(pointer, trailing_zeros(size)):
                need.add_masks(masks)
        self._assume(places, masks)

    def assume_aligned(self, loads: list[Instr], finder: Finder) -> bool:
        """Returns whether round strides are enough to align them, on whatever path."""
        need = _Need(finder, self._places(finder.memory))
        if not all(need.can_have(i.args[0], trailing_zeros(alignment_of(i))) for i in loads):
            return False
        need.add_masks(self.for_alignment)
        return True

    def for_whole_tiles(self, branch: Instr) -> dict[int, int]:
        """Masks with which threadgroups should agree on a test such as `m - 32 * group.y < 32`.

        That is not relied on. But a block whose threadgroups disagree takes long.
        """
        places, sizes, tile = self._places(self._head.memory()), list[int](), 1
        seen, work = set(branch.args), list(branch.args)
        while work:
            value = work.pop()
            if value in places:
                sizes.append(places[value])
            elif isinstance(value, Instr):
                if (
                    value.op in ("shl", "mul")
                    and isinstance(value.args[0], Argument)
                    and isinstance(number := value.args[1], Const)
                ):
                    tile = max(
                        tile,
                        1 << (number.bits if value.op == "shl" else trailing_zeros(number.bits)),
                    )
                work += (arg for arg in value.args if arg not in seen)
                seen.update(value.args)
        return dict.fromkeys(sizes, tile - 1 & _WORD)

    def _places(self, memory: Memory) -> dict[Value, int]:
        """Of the integers that are loaded from the parameters."""
        places: dict[Value, int] = {}
        for instr in memory.targets:
            if instr.type.kind == "int" and is_parameter(instr, memory):
                root, _, offset = split_pointer(instr.args[0])
                assert isinstance(root, Argument)
                variant = self._head.variant
                start = variant.value_offset(entry.slot(root).number)
                if memory.is_buffer(root) and start is not None and offset < variant.value_bytes:
                    places[instr] = start + offset
        return places

    def _assume(self, places: dict[Value, int], masks: dict[int, int]) -> None:
        function = self._head.function

        def rule(builder: Builder, instr: Instr) -> Value | None:
            if mask := masks.get(places.get(instr, -1)):
                return builder.binary("and", builder.add(instr.copy(instr.type, instr.args)), ~mask)
            if instr.op in BINARY and instr.type is I32:
                scratch = Builder(function)
                folded = scratch.binary(instr.op, *instr.args)
                return None if scratch.block.instrs else folded
            return None

        if masks:
            edit.rewrite(function, rule)
        for place, mask in masks.items():
            self.masks[place] = self.masks.get(place, 0) | mask


class _Need:
    """Works back from an address to the parameters that it is made of."""

    def __init__(self, finder: Finder, places: dict[Value, int]) -> None:
        self._known, self._hoped = finder.known, finder.hoped
        self._places, self._zeros = places, dict[Value, int]()

    def add_masks(self, masks: dict[int, int]) -> None:
        """Only if `can_have` has always said yes."""
        for value in self._zeros.keys() & self._places.keys():
            place = self._places[value]
            masks[place] = masks.get(place, 0) | (1 << self._zeros[value]) - 1

    def can_have(self, value: Value, zeros: int) -> bool:
        if max(self._known.of(value), self._zeros.get(value, 0)) >= zeros:
            return True
        if not isinstance(value, Instr) or self._hoped.of(value) < zeros:
            return False
        self._zeros[value] = zeros
        op, args = value.op, value.args
        if op in (*_PASS_ON, "select"):
            return all(self.can_have(arg, zeros) for arg in args[op == "select" :])
        if op == "gep":
            scaled = zeros - trailing_zeros(value.number)
            return self.can_have(args[0], zeros) and self.can_have(args[1], scaled)
        if op == "mul":
            # The factor that has the most to give.
            one, other = sorted(args, key=lambda arg: self._known.of(arg) - self._hoped.of(arg))
            return self.can_have(one, zeros - self._known.of(other))
        if op in SHIFTS and isinstance(args[1], Const):
            return self.can_have(args[0], zeros + args[1].bits * (-1 if op == "shl" else 1))
        return self.can_have(args[0], zeros) if op == "and" else value in self._places
