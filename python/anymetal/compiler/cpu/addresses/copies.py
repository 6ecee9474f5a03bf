"""Finds bundles that store what others loaded, perhaps after the same arithmetic on each member.

    out[i] = half4(a[i] * scale + b[i])

Which lane has which number does not matter then, so nothing is transposed either way.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from ...ir import effects, types
from ...ir.builder import Builder
from ...ir.types import Type
from ...ir.values import DIVISIONS, Const, Instr, Value, is_same
from ..abi import LANES
from ..lanes import Lanes
from ..operations import apply
from .bundles import Bundle

_Column = tuple[Value, ...]  # a value for each member
_MOST_STEPS = 40


class Copy(NamedTuple):
    stored: _Column
    sources: dict[_Column, Instr]  # the places of the loads

    def units(self, lanes: Lanes, loaded: Mapping[Instr, list[Value]], unit: Type) -> list[Value]:
        """What to store, from what was loaded, all verbatim. Nothing if a load went otherwise."""
        if not all(loaded[place] for place in self.sources.values()):
            return []
        if self.stored in self.sources:
            return loaded[self.sources[self.stored]]
        builder, known = lanes.builder, {}
        for column, place in self.sources.items():
            known[column] = _as_elements(builder, loaded[place], column[0].type)

        def vectors(column: _Column) -> list[Value]:
            first = column[0]
            if first not in lanes.varying or not isinstance(first, Instr):
                return [lanes.vector(first)] * len(column)
            if column not in known:
                operands = zip(*map(vectors, _operands(column)), strict=True)
                known[column] = [apply(builder, first, list(args)) for args in operands]
            return known[column]

        return _as_elements(builder, vectors(self.stored), unit)


def _operands(column: _Column) -> list[_Column]:
    return list(zip(*(value.args for value in column if isinstance(value, Instr)), strict=True))


def _as_elements(builder: Builder, vectors: Sequence[Value], element: Type) -> list[Value]:
    """The same bytes, in vectors of another element."""
    together = max(element.size // vectors[0].type.element.size, 1)
    found = []
    for first in range(0, len(vectors), together):
        whole = builder.concatenate(vectors[first : first + together])
        whole = builder.cast(
            "bitcast", whole, types.vector(element, whole.type.bits // element.bits)
        )
        starts = range(0, whole.type.count, LANES)
        found += [builder.shuffle(whole, range(start, start + LANES)) for start in starts]
    return found


def find_copies(
    bundles: dict[Instr, Bundle], varying: set[Value], users: Callable[[], dict[Value, list[Instr]]]
) -> dict[Instr, Copy]:
    """By the place of the bundle that stores."""
    copies = {}
    for place, stores in bundles.items():
        if place.op == "store" and place is stores.place:
            values = [(offset, member.args[1]) for offset, member in stores.members]
            first, stored = values[0][1], tuple(value for _, value in values)
            if isinstance(first, Instr) and first in bundles and bundles[first].members == values:
                copies[place] = Copy(stored, {stored: bundles[first].place})
            elif found := _trace(stored, bundles, varying):
                sources, steps = found
                own = {*steps, *stores.in_program_order}
                if all(own.issuperset(users()[step]) for step in steps):
                    copies[place] = Copy(stored, sources)
    return copies


def _trace(
    stored: _Column, bundles: dict[Instr, Bundle], varying: set[Value]
) -> tuple[dict[_Column, Instr], set[Value]] | None:
    """The loads that these come from, and the instructions in between."""
    sources: dict[_Column, Instr] = {}
    work, steps = [stored], set[Value]()
    for column in work:  # it grows meanwhile
        first = column[0]
        if len(work) > _MOST_STEPS or any(value.type is not first.type for value in column):
            return None
        if first not in varying and all(is_same(first, value) for value in column):
            continue
        if not isinstance(first, Instr) or first.type.kind == "pointer":
            return None
        if first in bundles:
            if bundles[first].members != [(n * first.type.size, v) for n, v in enumerate(column)]:
                return None
            sources[column] = bundles[first].place
        elif _is_elementwise(first) and all(v in varying and _is_alike(first, v) for v in column):
            steps.update(column)
            work += [operands for operands in _operands(column) if operands not in work]
        else:
            return None
    return (sources, steps) if sources and steps else None


def _is_elementwise(instr: Instr) -> bool:
    is_slow = instr.op in DIVISIONS and not isinstance(instr.args[1], Const)
    return effects.is_pure(instr) and not is_slow and not instr.calls(effects.LANE)


def _is_alike(first: Instr, other: Value) -> bool:
    if not isinstance(other, Instr):
        return False
    return (first.op, first.name, first.flags) == (other.op, other.name, other.flags)
