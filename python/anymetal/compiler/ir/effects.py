"""The calls that a back end must lower itself, and what each instruction may do besides compute."""

from __future__ import annotations

import enum

from .types import Type
from .values import ACCESSES, TERMINATORS, Instr, Value

BARRIER = "air.wg.barrier"
# A stop that lets other SIMD groups run, and waits for none: see cpu/prepare/yields.py.
YIELD = BARRIER + ".yield"
# (whether for another threadgroup) marks where a thread goes round a loop in which it waits.
WAIT = "anymetal.wait"
SIMD_BARRIER = "air.simdgroup.barrier"
FENCE = "air.atomic.fence"
STORE_FENCE = "llvm.x86.sse.sfence"  # see cpu/emit/nontemporal.py
LANE = "anymetal.lane"
MATRIX_PRODUCT = "anymetal.mma"  # see products.py
# The index of the SIMD group, until the kernel is one function: see specialise/tensors.py.
SIMDGROUP = "anymetal.tensor.simdgroup"
# True, but the optimiser must not know it: see specialise/loop_exits.py.
OPAQUE_TRUE = "anymetal.opaque_true"
# What follows in a callee's name is a feature that we lack. It is an error if the call survives.
UNSUPPORTED = "unsupported: "
# Only the sanitizer makes these: see cpu/emit/host_calls.py.
HOST_CALL, HOST_RESULT = "anymetal.host.call", "anymetal.host.result"
HOST_LOAD = HOST_CALL + ".load"
# Zero, which the sanitizer adds to a pointer to follow it: see sanitizer/coherence.py.
COHERENT = "anymetal.coherent"
# (number) notes that a line or a branch has run: see sanitizer/coverage.py. No analysis counts it.
REACHED = "anymetal.reached"
# Stand for an access outside a variable until a back end starts: see bounds/variables.py.
OUTSIDE_READ, OUTSIDE_WRITE = OUTSIDE = ("anymetal.outside.read.", "anymetal.outside.write.")
# Returns its pointer, which the optimiser must not know: see bounds/hiding.py.
HIDDEN = "anymetal.hidden"
# (local, depth) is a recursive function's variable at one depth: see specialise/calls/recursion.py.
IN_FRAME = "anymetal.in_frame"
# Starts the name of a function that only computes: see specialise/calls/pure.py. Once a kernel is
# scalarised, such a call gives a struct of scalars, and its block has the `extractvalue`s.
PURE = "anymetal.pure."
# The maximum over the active lanes, by which that pass chooses the lanes that go next.
NEXT_TURN = "anymetal.reduce.umax.turn"
# (site, offset, bytes) tells the host of an access outside a kernel's memory: see bounds/sites.py.
# After a fatal one the back end ends the thread, though the IR shows no such exit.
STRAY, FATAL_STRAY = "anymetal.stray", "anymetal.stray.fatal"
# (number, pointer, bytes before, bytes after, bytes to report) names an array that is chosen as the
# kernel runs, for the checks of the accesses that follow in its block. It does nothing itself.
REGION = "anymetal.region"
# Those of metal/stdlib/textures/primitives.h, which textures/expand.py defines before lowering.
TEXTURE = "anymetal.texture."
TEXTURE_CHANGES = (TEXTURE + "write", TEXTURE + "atomic")
_TEXTURE_QUERIES = (TEXTURE + "size", TEXTURE + "lod")
# (is outside, writes, texels, x, y, image, level) tells the sanitizer of a texel's position.
TEXEL_OUTSIDE = "anymetal.texel_outside"
# The sanitizer's marks, which must get through the optimiser: see sanitizer/values.
SUSPECT, UNWRITTEN = MARKS = ("anymetal.suspect.", "anymetal.unwritten.")
ALL_LANES = "anymetal.all_lanes."

# Their results depend on which threads take part, so they must stay where they are.
SIMD_CALLS = (
    "anymetal.shuffle",
    "anymetal.ballot",
    "anymetal.reduce.",
    "anymetal.scan.",
    MATRIX_PRODUCT,
)
ORDERING_CALLS = (BARRIER, SIMD_BARRIER, FENCE)
MEMORY_CALLS = ("llvm.memcpy", "llvm.memmove", "llvm.memset")
PRIMITIVES = (
    *SIMD_CALLS, *ORDERING_CALLS, LANE, OPAQUE_TRUE, HOST_CALL, *OUTSIDE, STRAY, REGION,
    TEXTURE, TEXEL_OUTSIDE, *MARKS, ALL_LANES, COHERENT, REACHED,
)  # fmt: skip
_STAY_IN_PLACE = (*SIMD_CALLS, "llvm.masked.", TEXTURE, PURE)  # the last is too dear to repeat
_PLAIN_ASSEMBLY = 'asm "'  # without `sideeffect`
_WRITE_NOTHING = (
    *SIMD_CALLS, LANE, OPAQUE_TRUE, OUTSIDE_READ, REGION, IN_FRAME, PURE, *MARKS, COHERENT, REACHED,
    _PLAIN_ASSEMBLY,
)  # fmt: skip
MAY_STAY = TERMINATORS | ACCESSES | {"call", "fence"}  # any other operation only computes


class DirectLoad(enum.IntFlag):
    """What goes with a HOST_LOAD: see sanitizer/direct_loads.py."""

    IN_BLOCK = 1  # it is from threadgroup memory, whose bits may be undefined
    PRECEDES_STORE = 2  # it is checked for races with that
    QUEUED = 4  # it is listed, to be checked for races later


def attributes(callee: str) -> str:
    """What LLVM is told about a function that is only declared."""
    if callee.startswith("llvm."):
        return ""
    if callee in (LANE, SIMDGROUP, COHERENT):
        return "nounwind willreturn speculatable memory(none)"
    if callee.startswith((OUTSIDE_READ, HIDDEN, *MARKS)):
        return "nomerge nounwind willreturn memory(none)"
    if callee.startswith(IN_FRAME):
        return "nounwind willreturn memory(none)"
    if callee.startswith(_TEXTURE_QUERIES):
        return "nounwind willreturn speculatable memory(none)"
    if callee.startswith(TEXTURE) and not callee.startswith(TEXTURE_CHANGES):
        return "nounwind willreturn memory(read)"
    if callee == REACHED:  # it stays because it may not return, and keeps no load from merging
        return "nomerge nounwind memory(none)"
    if callee.startswith((OUTSIDE_WRITE, ALL_LANES)):
        return "nomerge nounwind willreturn memory(inaccessiblemem: readwrite)"
    if callee.startswith((*SIMD_CALLS, OPAQUE_TRUE)):
        return "convergent nomerge nounwind willreturn memory(inaccessiblemem: readwrite)"
    return "convergent nomerge nounwind"


def writes(instr: Instr) -> bool:
    """Whether memory may be different afterwards, also because other threads had their turn."""
    if instr.op == "call":
        if instr.name.startswith("llvm."):
            return instr.name.startswith(
                (*MEMORY_CALLS, "llvm.masked.s", "llvm.prefetch", STORE_FENCE)
            )
        if instr.name.startswith(TEXTURE):
            return instr.name.startswith(TEXTURE_CHANGES)
        return not instr.name.startswith(_WRITE_NOTHING)
    if instr.op == "load":
        return "volatile" in instr.flags or "atomic" in instr.flags
    return instr.op in ("store", "atomicrmw", "cmpxchg", "fence")


def pure_call_of(instr: Instr) -> Instr | None:
    """The call of a pure function, if this takes one of its results."""
    call = instr.args[0] if instr.op == "extractvalue" else None
    return call if isinstance(call, Instr) and call.calls(PURE) else None


def operands(instr: Instr) -> list[Value]:
    """What its value is computed from. A call's results need passes/dependences.py to have run."""
    if call := pure_call_of(instr):
        return [arg for position, arg in enumerate(call.args) if instr.number >> position & 1]
    return [] if instr.calls(PURE) else instr.args


def moved_type(access: Instr) -> Type:
    return (access.args[1] if access.op in ("store", "cmpxchg") else access).type


def is_atomic(access: Instr) -> bool:
    return access.op in ("atomicrmw", "cmpxchg") or "atomic" in access.flags


def is_plain_access(instr: Instr) -> bool:
    """Whether it is a load or a store that is neither volatile nor atomic."""
    return instr.op in ("load", "store") and not {"volatile", "atomic"} & set(instr.flags)


def changes_first_argument(instr: Instr) -> bool:
    """Whether it writes to where that points."""
    return instr.op in ("store", "atomicrmw", "cmpxchg") or instr.calls(MEMORY_CALLS)


def must_stay(instr: Instr) -> bool:
    """Whether it matters even if nothing uses its result."""
    return instr.op in TERMINATORS or writes(instr) or instr.calls((REGION, REACHED))


def is_pure(instr: Instr) -> bool:
    """Whether its result follows from its arguments alone, so that it can be computed anywhere."""
    if instr.op == "call":
        return not must_stay(instr) and not instr.name.startswith(_STAY_IN_PLACE)
    if instr.op == "extractvalue":
        return not pure_call_of(instr)
    return instr.op not in MAY_STAY and instr.op not in ("phi", "alloca", "leave")
