"""Asks LLVM to unroll the loop over a few rows inside a loop that only reads, however long it is.

    for (k ...) { y = load(k); for (row = 0; row < 4; row++) sums[row] += dot(w[row][k], y); }

The outer loop is then one block with fixed elements of `sums`, which cpu/streaming/ can take.
"""

from __future__ import annotations

from ..ir import cfg, effects
from ..ir.cfg import Loop
from ..ir.types import PRIVATE_OR_ANY
from ..ir.values import Const, Function, Instr

_MOST_ROUNDS = 8
_MOST_UNROLLED = 1500  # instructions


def hint_row_loops(function: Function) -> bool:
    """Returns whether it has asked for any."""
    if not any(instr.op == "alloca" for instr in function.instrs()):
        return False
    rows = [loop for loop in cfg.Graph(function).loops if _is_row_loop(loop)]
    for loop in rows:
        loop.header.terminator.flags = ("unroll",)
    return bool(rows)


def _only_reads(instr: Instr) -> bool:
    if instr.op == "store":
        return instr.args[0].type.space == PRIVATE_OR_ANY
    return not effects.writes(instr) and not instr.calls(effects.SIMD_CALLS)


def _is_row_loop(loop: Loop) -> bool:
    outer, block = loop.parent, loop.header
    if not outer or not outer.parent or len(outer.children) > 1 or len(loop.blocks) > 1:
        return False
    if any(len(other.successors) > 1 for other in outer.blocks - {block, *outer.latches}):
        return False
    if not all(_only_reads(instr) for other in outer.blocks for instr in other.instrs):
        return False
    rounds = _rounds(block.terminator)
    return 0 < rounds <= _MOST_ROUNDS and rounds * len(block.instrs) <= _MOST_UNROLLED


def _rounds(branch: Instr) -> int:
    """A guess at the count of a loop of one block, or else 0."""
    condition = branch.args[0] if branch.op == "br" and branch.args else None
    if not isinstance(condition, Instr) or branch.flags:
        return 0
    if condition.op == "phi" and all(isinstance(arg, Const) for arg in condition.args):
        return 2
    limit = condition.args[-1]
    return limit.bits if condition.op == "icmp" and isinstance(limit, Const) else 0
