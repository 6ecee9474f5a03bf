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
from ..merging import Finder
from .heads import Head, is_parameter

_WORD = (1 << I32.bits) - 1
_PASS_ON = ("add", "sub", "or", "phi", "zext", "sext", "trunc", "freeze")


class ZeroBits:
    def __init__(self, head: Head) -> None:
        self._head = head
        self.masks: dict[int, int] = {}  # by a word's offset in the parameters

    def assume_no_shifts(self) -> None:
        places, masks = self._places(), {}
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
        function, places = self._head.function, self._places()
        finder, masks = Finder(function, self._head.memory()), dict[int, int]()
        for pointer, size in finder.tested_early_loads():
            needed: dict[Value, int] = {}
            if _Need(finder, places, needed).can_have(pointer, trailing_zeros(size)):
                for value in needed.keys() & places.keys():
                    masks[places[value]] = masks.get(places[value], 0) | (1 << needed[value]) - 1
        self._assume(places, masks)

    def for_whole_tiles(self, branch: Instr) -> dict[int, int]:
        """Masks with which threadgroups should agree on a test such as `m - 32 * group.y < 32`.

        That is not relied on. But a block whose threadgroups disagree takes long.
        """
        places, sizes, tile = self._places(), list[int](), 1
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

    def _places(self) -> dict[Value, int]:
        """Of the integers that are loaded from the parameters."""
        memory, places = self._head.memory(), dict[Value, int]()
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

    def __init__(self, finder: Finder, places: dict[Value, int], zeros: dict[Value, int]) -> None:
        self._known, self._hoped = finder.known, finder.hoped
        self._places, self._zeros = places, zeros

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
