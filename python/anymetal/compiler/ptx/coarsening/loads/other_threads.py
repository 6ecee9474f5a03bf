"""Computes values as another thread of the threadgroup has them, so that work can change hands."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Sequence

from ....ir import effects, entry
from ....ir.addresses import split_pointer
from ....ir.builder import Builder
from ....ir.values import Argument, Instr, Value
from ...abi import LANES


def follow_from_index(values: Iterable[Value]) -> bool:
    """Whether `as_in_lane` can compute them."""
    work = list(values)
    seen = set(work)
    while work:
        value = work.pop()
        if isinstance(value, Argument):
            role = entry.slot(value).role
            if "quadgroup" in role or role == "thread_position_in_grid":
                return False
        elif isinstance(value, Instr) and effects.is_pure(value):
            work += (arg for arg in value.args if arg not in seen)
            seen.update(value.args)
        elif isinstance(value, Instr) and not _is_fixed_load(value):
            return False
    return True


def _is_fixed_load(instr: Instr) -> bool:
    if instr.op != "load":
        return False
    root, terms, _ = split_pointer(instr.args[0])
    return isinstance(root, Argument) and not terms


def as_in_lane(builder: Builder, index: Value, size: Sequence[int]) -> Callable[[Value], Value]:
    """`index` is that of a thread in this SIMD group, in a threadgroup of this size."""
    lane = builder.binary("and", index, LANES - 1)
    inputs = {"thread_index_in_threadgroup": index, "thread_index_in_simdgroup": lane}

    @functools.cache
    def copy(value: Value) -> Value:
        if isinstance(value, Argument):
            role, axis, *_ = entry.slot(value)
            if role == "thread_position_in_threadgroup":
                rows = builder.binary("udiv", index, math.prod(size[:axis]))
                return builder.binary("urem", rows, size[axis])
            return inputs.get(role, value)
        if not isinstance(value, Instr) or not effects.is_pure(value):
            return value
        if value.name == effects.LANE:
            return lane
        args = list(map(copy, value.args))
        return value if args == value.args else builder.add(value.copy(value.type, args))

    return copy
