"""Runs LLVM on the finished kernel, for PTX."""

from __future__ import annotations

import re

from .. import toolchain
from ..errors import ToolchainError

# Each of these adds instructions that we use. A later GPU's driver compiles the PTX of an earlier.
CAPABILITIES = (75, 80, 90)
# ISA 7.8 is the first with `movmatrix`, and came with CUDA 11.8.
_CLANG = (
    f"-triple {toolchain.IR_TRIPLE} -target-feature +ptx78 -O3 -funroll-loops "
    "-ffp-contract=on -fcuda-short-ptr -S"
)
_LLVM_OPTIONS = [
    "-nvptx-short-ptr",
    "-disable-vector-combine",  # it splits wide loads, and forgets that they are invariant
    "-unroll-partial-threshold=200",
    # In LLVM 22 both move a constant out of a narrow index that wraps, such as `p[char(i + 1)]`.
    "-opt-disable=slsr",
    "-disable-separate-const-offset-from-gep",
]

_NARROW_STORE = re.compile(r"\t(st(?:\.\w+)*\.b(8|16)\s+\[[^\]]*\], )([^;]*);")
_HALF_RESULT = re.compile(r"\t(?!cvt|setp)\w+(?:\.\w+)*\.b?f16\s+(%rs\d+),")
_HALF_MOVE = re.compile(r"\t(?:mov|selp)\.b16\s+(%rs\d+), ([^;]*);")
_WIDENING = re.compile(r"\tcvt\.u(32|64)\.u16\s+(%\w+), (%rs\d+);")
_SIGNED_BYTE = re.compile(r"\tbfe\.s32\s+(%\w+), (%\w+), (0|8|16|24), 8;")
_REGISTER_BITS = {"rs": 16, "r": 32, "rd": 64}


def target_for(capability: int) -> int:
    if capability < CAPABILITIES[0]:
        raise ToolchainError(
            f"the GPU has compute capability {capability / 10}, and anymetal needs "
            f"{CAPABILITIES[0] / 10} or later"
        )
    return max(known for known in CAPABILITIES if known <= capability)


def compiler(capability: int) -> toolchain.Tool:
    arguments = [*_CLANG.split(), "-target-cpu", f"sm_{capability}"]
    return toolchain.Tool(toolchain.llvm(arguments, _LLVM_OPTIONS), recurs=True)


def mend(ptx: str) -> str:
    """Avoid what NVIDIA's assembler gets wrong."""
    ptx = _widen_halves_by_packing(_NARROW_STORE.sub(_through_integers, ptx))
    # In place of a short branch that the whole warp takes, it gives `redux` the wrong predicate.
    # It keeps a branch that has a barrier behind it.
    ptx = ptx.replace("\tredux.sync", "\tbar.warp.sync -1; redux.sync")
    ptx = _SIGNED_BYTE.sub(_by_permuting, ptx)
    # It gives these two 32 bits, in which -(-32768) does not wrap.
    ptx = re.sub(r"\tneg\.s16\s+(%\w+), (%\w+);", r"\tmul.lo.s16 \1, \2, -1;", ptx)
    absolute = r"\t{ .reg .b16 negated; mul.lo.s16 negated, \2, -1; max.s16 \1, \2, negated; }"
    return re.sub(r"\tabs\.s16\s+(%\w+), (%\w+);", absolute, ptx)


def _by_permuting(extraction: re.Match[str]) -> str:
    """Told to convert a sign-extended byte of a word as unsigned, it converts it as signed."""
    result, word, start = extraction.groups()
    byte_then_its_sign = 0x8880 + 0x1111 * (int(start) // 8)
    return f"\tprmt.b32 {result}, {word}, 0, {byte_then_its_sign:#x};"


def _widen_halves_by_packing(ptx: str) -> str:
    """Told to zero-extend the bits of a half that it has computed, it may keep the upper ones."""
    halves = set(_HALF_RESULT.findall(ptx))
    moves = _HALF_MOVE.findall(ptx) if halves else []
    while more := {to for to, given in moves if not halves.isdisjoint(given.split(", "))} - halves:
        halves |= more

    def packed(widening: re.Match[str]) -> str:
        bits, result, half = widening.groups()
        zeros = ", 0" * (int(bits) // 16 - 1)
        return f"\tmov.b{bits} {result}, {{{half}{zeros}}};" if half in halves else widening[0]

    return _WIDENING.sub(packed, ptx)


def _through_integers(store: re.Match[str]) -> str:
    """Told to store the low bits of an untyped register with a float in it, it converts that."""
    moves: list[str] = []

    def typed(register: re.Match[str]) -> str:
        bits, name = _REGISTER_BITS[register[1]], f"low{len(moves)}"
        if bits == int(store[2]):
            return register[0]
        moves.append(f".reg .u{bits} {name}; mov.b{bits} {name}, {register[0]}; ")
        return name

    values = re.sub(r"%(r[sd]?)\d+", typed, store[3])
    return f"\t{{ {''.join(moves)}{store[1]}{values}; }}" if moves else store[0]
