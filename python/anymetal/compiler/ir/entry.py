"""The signature of a specialised kernel, which is all that a back end needs to call it.

The function is named `kernel`. It has one pointer argument per buffer or threadgroup parameter, and
one i32 per component of a built-in input, and one i64 per texture or sampler.
An argument's name says what it is.
"""

from __future__ import annotations

import functools
from typing import NamedTuple

from . import effects
from .types import I32, I64, PTR, THREADGROUP, Type
from .values import Argument, Function, Module
from .waiting import waiting_loops

NAME = "kernel"
BUFFER_ROLES = ("device", "constant")
VECTOR_INPUTS = frozenset(
    ["thread_position_in_grid", "thread_position_in_threadgroup", "threadgroup_position_in_grid",
     "threadgroups_per_grid", "threads_per_grid", "threads_per_threadgroup", "grid_origin",
     "grid_size", "dispatch_threads_per_threadgroup"]
)  # fmt: skip
SCALAR_INPUTS = frozenset(
    ["thread_index_in_threadgroup", "thread_index_in_simdgroup", "thread_index_in_quadgroup",
     "simdgroup_index_in_threadgroup", "quadgroup_index_in_threadgroup", "thread_execution_width",
     "threads_per_simdgroup", "simdgroups_per_threadgroup", "quadgroups_per_threadgroup",
     "dispatch_simdgroups_per_threadgroup", "dispatch_quadgroups_per_threadgroup"]
)  # fmt: skip
# Sizes in bytes, each an i64, that compiler/bounds asks for. The number is the binding index.
BYTES_BEFORE, BYTES_AFTER, THREADGROUP_LENGTH = "bytes_before", "bytes_after", "threadgroup_length"
TEXTURE, SAMPLER = HANDLE_ROLES = ("texture", "sampler")
# What textures/expand.py puts in their place: a pointer to texels or to the whole table of
# textures/abi.h, an i32 or an i64. The number is the offset in that table at which it is found.
TEXELS, TEXTURE_TABLE = "texels", "texture_table"
TEXTURE_WORD, TEXTURE_LONG = "texture_word", "texture_long"
TABLE_ROLES = {TEXELS: PTR, TEXTURE_TABLE: PTR, TEXTURE_WORD: I32, TEXTURE_LONG: I64}
_SAME_IN_ANY_GROUP = {
    *HANDLE_ROLES,
    *TABLE_ROLES,
    *BUFFER_ROLES,
    BYTES_BEFORE,
    BYTES_AFTER,
    "arrays",
    "function_constants",
    "log",
    "thread_position_in_grid",
    "threads_per_grid",
    "grid_origin",
    "grid_size",
    "threads_per_simdgroup",
    "thread_execution_width",
}
_GROUP_CALLS = (*effects.SIMD_CALLS, effects.BARRIER, effects.SIMD_BARRIER, effects.LANE)


class Slot(NamedTuple):
    role: str  # as in records.Parameter
    number: int  # the binding index, or the component of an input
    position: int  # of the parameter in the kernel's source; -1 if it is not there
    referent_bytes: int = 0  # the size of what a reference refers to

    @property
    def name(self) -> str:
        return ".".join(map(str, self if self.referent_bytes else self[:3]))


# A kernel that was not given its function constants has one more argument: a table with an entry
# for each constant of the library. An entry holds the value, then a byte that says if it was set.
CONSTANT_TABLE = Slot("function_constants", 0, -1)
CONSTANT_STRIDE, CONSTANT_IS_SET = 64, 32

# A kernel that prints or asserts has one more too: the block of csrc/core/kernel/kernel_log.h.
LOG = Slot("log", 0, -1)

# One that follows pointers which it has loaded gets the list of csrc/core's listArrays().
ARRAYS = Slot("arrays", 0, -1)

# No value, but a mark: accesses to private and constant variables are guarded. The IR in
# metallibs of version 0.1 lacks it.
GUARDED = Slot("variables_guarded", 0, -1)


def slot(argument: Argument) -> Slot:
    return _slot_named(argument.name)


@functools.lru_cache(maxsize=256)
def _slot_named(name: str) -> Slot:
    role, *numbers = name.split(".")
    return Slot(role, *map(int, numbers))


def argument(function: Function, wanted: Slot, type_: Type) -> Argument:
    """The function gets it if it has none."""
    for known in function.arguments:
        if known.name == wanted.name:
            return known
    function.arguments.append(Argument(type_, wanted.name))
    return function.arguments[-1]


def used_slots(function: Function) -> dict[Argument, Slot]:
    operands = {arg for instr in function.instrs() for arg in instr.args}
    return {argument: slot(argument) for argument in function.arguments if argument in operands}


def observes_group(module: Module) -> bool:
    """Whether the kernel can tell which threads share its threadgroup or its SIMD group."""
    function = module.functions[NAME]
    return (
        any(variable.space == THREADGROUP for variable in module.globals.values())
        or any(used.role not in _SAME_IN_ANY_GROUP for used in used_slots(function).values())
        or any(instr.calls(_GROUP_CALLS) for instr in function.instrs())
        or bool(waiting_loops(function))  # threads in lock step cannot wait for each other
    )
