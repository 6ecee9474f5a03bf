"""The alignment that a copy of a small vector really has.

The optimiser turns a copy of a `half2` into a load and a store of one integer, with the alignment
of its type. Kernels from the Mac cast a pointer to any element into a vector's, and CUDA would
fault there. LLVM splits an access that claims less.
"""

from __future__ import annotations

from collections.abc import Iterator

from ..ir import edit, effects
from ..ir.values import Function, Instr, Value
from .addresses import Zeros
from .memory import is_ordered

_ALIGNED = 4  # the zeros of a pointer that the host has bound, as far as they matter here


def _small_copies(function: Function) -> Iterator[Instr]:
    users = edit.users(function)
    for load in function.instrs():
        if load.op == "load" and load.type.kind == "int" and "copy" not in load.flags:
            stores = users.get(load, ())
            if all(store.op == "store" and store.args[1] is load for store in stores):
                yield from (access for access in (load, *stores) if not is_ordered(access))


def limit_alignments(function: Function, hoped: Zeros) -> None:
    """A stride in bytes that is not known counts as even. `hoped` takes it for a round number."""

    def given(value: Value) -> int:
        return _ALIGNED if value.type.kind == "pointer" else 0

    copies = [copy for copy in _small_copies(function) if effects.moved_type(copy).size > 1]
    if copies:
        known = Zeros(function, given)
        for access in copies:
            zeros = known.of(access.args[0]) or min(hoped.of(access.args[0]), 1)
            access.number = min(access.number, 1 << zeros)
