"""Handles loops in which each thread walks along its own row of memory.

    for (uint k = 0; k < n; k++) sum += a[thread * n + k] * x[k];

Across lanes that is a gather in every iteration, the worst case for vector code. If the loop only
reads, and all lanes stay equally long, it is unrolled: the loads of several iterations then form a
bundle. Otherwise, if it does little but such accesses, serial.py runs it for one lane after
another.
"""

from __future__ import annotations

from ...ir import edit, effects
from ...ir.builder import Builder
from ...ir.cfg import Graph, Loop
from ...ir.effects import moved_type
from ...ir.values import TRUE, Block, Const, Function, Instr, Value
from ...passes.divergence import Divergence
from ..abi import LANES
from ..addresses import windows
from ..addresses.bundles import MAX_BYTES
from ..addresses.patterns import Patterns
from ..addresses.spaces import PRIVATE
from ..addresses.sums import address_sum
from ..lanes import Lanes
from ..targets import Target

_MAX_UNROLL = 16
_MAX_UNROLLED_SIZE = 300

# Rough costs in cycles, as measured on one x86-64 core. A walk also suffers in the cache, since
# rows that are a power of two apart share one set.
_GATHER, _WALK = 45, 70
_SCALAR_INSTRUCTION, _SCALAR_ITERATION = 0.25, 3
_ACTIVE_SHARE = 0.6  # of the lanes, in a loop that they leave at different times


class StridedLoops:
    def __init__(self, graph: Graph, divergence: Divergence, target: Target) -> None:
        self.graph = graph
        self.divergence = divergence
        # The code for these patterns goes nowhere: only their shapes are of interest.
        self._patterns = Patterns(
            Lanes(Builder(Function("", TRUE.type, [])), target, divergence.varying)
        )

    def _is_scattered(self, access: Instr) -> bool:
        if access.op not in ("load", "store") or access.args[0] not in self.divergence.varying:
            return False
        pattern = self._patterns.of(access.args[0])
        return not pattern or not windows.plan(
            self._patterns.builder, pattern, moved_type(access), 1
        )

    def _stride(self, loop: Loop, access: Instr, inside: set[Value]) -> int:
        """By how many bytes a scattered access moves on in each iteration, if it walks a row."""
        address, stride = address_sum(access.args[0]), 0
        if address.root in inside or access.space == PRIVATE or not self._is_scattered(access):
            return 0
        for term, factor in address.factors:
            if term in inside:
                step = _step(loop, term)
                if step is None:
                    return 0
                stride += step * factor
        return abs(stride) if abs(stride) <= MAX_BYTES // 2 else 0

    def _walks(self, loop: Loop) -> dict[Instr, int]:
        instrs = _instrs(self.graph, loop)
        accesses = [instr for instr in instrs if instr.op in ("load", "store")]
        inside: set[Value] = set(instrs)
        return {
            access: stride for access in accesses if (stride := self._stride(loop, access, inside))
        }

    def unroll(self, function: Function) -> bool:
        """Returns whether anything changed. If so, the loops must be normalised again."""
        chosen = []
        for loop in self.graph.loops:
            body = loop.header.instrs
            if len(loop.blocks) > 1 or len(loop.exits) != 1 or loop in self.divergence.loops:
                continue
            if any(map(effects.writes, body)) or not _counts(loop.header):
                continue
            if strides := self._walks(loop).values():
                count = min(_MAX_UNROLL, MAX_BYTES // min(strides), _MAX_UNROLLED_SIZE // len(body))
                chosen += [(loop, 1 << count.bit_length() - 1)] if count > 1 else []
        for loop, count in chosen:
            _unroll(function, loop, count)
        return bool(chosen)

    def serial_loops(self, stores_may_move: bool) -> set[Loop]:
        """`stores_may_move` says that no thread relies on running in lock step with another."""
        chosen = set()
        for loop in self.graph.loops:
            instrs = _instrs(self.graph, loop)
            if loop.children or not all(_runs_alone(instr, stores_may_move) for instr in instrs):
                continue
            walks = self._walks(loop)
            if not walks:
                continue
            together = sum(
                _WALK if i in walks else _GATHER if self._is_scattered(i) else 1 for i in instrs
            )
            alone = LANES * max(_SCALAR_ITERATION, _SCALAR_INSTRUCTION * len(instrs))
            if alone * (_ACTIVE_SHARE if loop in self.divergence.loops else 1) < together:
                chosen.add(loop)
        return chosen


def _instrs(graph: Graph, loop: Loop) -> list[Instr]:
    return [i for block in graph.blocks_of(loop) for i in block.instrs]


def _step(loop: Loop, value: Value) -> int | None:
    """What each iteration adds to `value`, if it is a counter."""
    if not isinstance(value, Instr) or value not in loop.header.phis:
        return None
    following = value.incoming(loop.latches[0])
    if isinstance(following, Instr) and following.op == "add" and following.args[0] is value:
        return following.args[1].signed if isinstance(following.args[1], Const) else None
    return None


def _runs_alone(instr: Instr, stores_may_move: bool) -> bool:
    if effects.is_plain_access(instr):
        return instr.op == "load" or instr.space == PRIVATE or stores_may_move
    is_control = instr.op in ("phi", "leave", "br", "switch")
    return is_control or instr.calls((effects.STRAY, effects.REGION)) or effects.is_pure(instr)


def _counts(block: Block) -> bool:
    """Whether a loop of one block can tell ahead of time, without a load, when it will end."""
    unseen, work = set(block.instrs), list(block.terminator.args)
    while work:
        value = work.pop()
        if isinstance(value, Instr) and value in unseen:
            unseen.remove(value)
            if value.op != "phi" and not effects.is_pure(value):
                return False
            work += value.args
    return block.terminator.op == "br"


def _unroll(function: Function, loop: Loop, count: int) -> None:
    """Put a loop of `count` iterations at a time in front. The old one does what is left."""
    old, ((_, target),) = loop.header, loop.exits
    builder, test, body = Builder(function), Block(), Block()
    merge = edit.funnel(function, [old], target)
    (outside,) = (
        block for block in function.blocks if block is not old and old in block.successors
    )
    edit.redirect(outside, old, test)
    builder.start(test)
    starts: dict[Value, Value] = {
        phi: builder.phi((phi.incoming(outside), outside)) for phi in old.phis
    }

    def iterations(number: int) -> tuple[dict[Value, Value], list[Value]]:
        """The values of the last one, and for each whether another follows."""
        values, stays = dict(starts), []
        for iteration in range(number):
            if iteration:
                values |= {
                    phi: values.get(phi.incoming(old), phi.incoming(old)) for phi in old.phis
                }
            for instr in old.instrs[len(starts) : -1]:
                args = [values.get(arg, arg) for arg in instr.args]
                values[instr] = (
                    args[0] if instr.op == "leave" else builder.add(instr.copy(instr.type, args))
                )
            (condition,) = (values.get(arg, arg) for arg in old.terminator.args)
            stays.append(
                condition if old.terminator.blocks[0] is old else builder.invert(condition)
            )
        return values, stays

    enough: Value = TRUE
    for stay in iterations(count - 1)[1]:
        enough = builder.binary("and", enough, stay)
    # These iterations may never happen, so all but the counting must be dead code.
    test.instrs = [instr for instr in test.instrs if not effects.must_stay(instr)]
    builder.branch(enough, body, old)
    builder.start(body)
    values, stays = iterations(count)
    builder.branch(stays[-1], test, merge)
    for phi in old.phis:
        start, following = starts[phi], phi.incoming(old)
        if isinstance(start, Instr):
            start.add_incoming(values.get(following, following), body)
        phi.args, phi.blocks = [start, following], [test, old]

    # What is used after the loop goes through a leave, which now has two sources.
    builder.block = Block()
    leaves = [instr for instr in old.instrs if instr.op == "leave" and instr.blocks[0] is old]
    merged: dict[Value, Value] = {
        v: builder.phi((v.args[0], old), (values[v], body)) for v in leaves
    }
    edit.replace(function, merged)
    merge.instrs[:0] = builder.block.instrs
