"""Starts the loads of a loop's next round early, so that warps wait less for them.

    for (k = 0; k < n; k++) {             a = x[0];
      barrier();                          for (k = 0; k < n; k++) {
      tile[t] = x[k];                       barrier();
      barrier();                   ->       tile[t] = a;
      multiply(tile);                       a = x[k + 1 < n ? k + 1 : k];
    }                                       barrier();
                                            multiply(tile);
                                          }

The last round loads its own values again, so nothing is read that the kernel would not read.

A loop without a barrier gains only if a multiprocessor has too few warps to cover each other's
waits. It then also prefetches, since memory takes longer than one round.
"""

from __future__ import annotations

from collections.abc import Hashable

from ....ir import cfg, edit, effects
from ....ir.builder import Builder
from ....ir.types import I32, VOID
from ....ir.values import Block, Function, Instr, Undef, Value
from ...addresses import Addresses, Zeros
from ...memory import EARLY, Memory
from ..cloning import rename_source
from .lookahead import Copy, Lookahead, counted_loops

_MOST_WORDS = 64  # that a thread's early loads hold
_MOST_HELD_TWICE = 48  # while the round before still needs its own
_FURTHER_ROUNDS = 2  # by which a prefetch comes before its load
_PREFETCH = 'asm sideeffect "prefetch.global.L2 [$0];", "l"'  # of any address


def pipeline_loops(function: Function, memory: Memory, has_few_warps: bool) -> None:
    addresses = Addresses(Zeros(function, lambda _: 0))
    for loop in counted_loops(function):
        instrs = loop.block.instrs
        loads = [
            i for i in instrs if EARLY in i.flags and not i.check and loop.is_counted(i.args[0])
        ]
        words = sum(-(-load.type.size // I32.size) for load in loads)
        if any(instr.calls(effects.BARRIER) for instr in instrs):
            if 0 < words <= _MOST_WORDS:
                _Pipeline(loop, loads).before_barrier()
        elif (
            has_few_warps
            and words <= _MOST_HELD_TWICE
            and (streams := narrow_streams(loads, memory, addresses))
        ):
            _Pipeline(loop, loads).behind_branch(streams)
    cfg.tidy(function)
    edit.remove_dead_code(function)


def narrow_streams(loads: list[Instr], memory: Memory, addresses: Addresses) -> list[Value]:
    """An address in each row, for arrays of which a thread reads a few bytes from several rows.

    Those are its own. To prefetch what all threadgroups read would swamp one slice of the cache.
    """
    arrays: dict[Hashable, dict[Hashable, Value]] = {}
    for load in loads:
        if load.type.size < I32.size:
            rows = arrays.setdefault(memory.targets[load], {})
            rows[addresses.of(load.args[0]).base] = load.args[0]
    return [address for rows in arrays.values() if len(rows) > 1 for address in rows.values()]


class _Pipeline:
    def __init__(self, loop: Lookahead, loads: list[Instr]) -> None:
        self._loop, self._addresses = loop, [load.args[0] for load in loads]
        # The tests that keep those addresses inside are carried along too, in one bit each.
        sources = loop.sources(self._addresses)
        chosen = (i for i in sources if i.op == "select" and i.type.kind == "pointer")
        tests = [select.args[0] for select in chosen if select.args[0] in loop.inside]
        self._values = list(dict.fromkeys([*loads, *tests]))

    def before_barrier(self) -> None:
        loop, block, ahead = self._loop, self._loop.block, Builder(self._loop.function)
        now = loop.copier(ahead, lambda phi: phi)
        goes_on = loop.goes_on(ahead, now)
        following = loop.copier(
            ahead, lambda phi: ahead.select(goes_on, now(phi.incoming(block)), phi)
        )
        values, at = self._load(ahead, following), _position(block.instrs)
        block.instrs[at:at] = ahead.block.instrs
        self._carry(values, block)

    def behind_branch(self, streams: list[Value]) -> None:
        """At the start of a round. Without a branch, the assembler would move them to its end."""
        loop, header = self._loop, self._loop.block
        builder, early, rest = Builder(loop.function), Block(), Block()
        builder.branch(loop.goes_on(builder, loop.copier(builder, lambda phi: phi)), early, rest)
        start = builder.block
        builder.start(early)
        following = loop.next_round(builder, loop.copier(builder, lambda phi: phi))
        values = self._load(builder, following)
        for _ in range(_FURTHER_ROUNDS):
            following = loop.next_round(builder, following)
        for address in streams:
            builder.call(_PREFETCH, VOID, following(address))
        builder.jump(rest)
        builder.start(rest)
        values = [builder.phi((value, early), (Undef(value.type), header)) for value in values]
        count = len(header.phis)
        rest.instrs += header.instrs[count:]
        header.instrs[count:] = start.instrs
        rename_source(rest.successors, header, rest)
        self._carry(values, rest)

    def _load(self, builder: Builder, copy: Copy) -> list[Value]:
        for address in self._addresses:  # all first, so that the loads can share a test
            copy(address)
        return [_widened(builder, copy(value)) for value in self._values]

    def _carry(self, following: list[Value], latch: Block) -> None:
        loop, header, front = self._loop, self._loop.block, self._loop.front
        before, phis, top = (Builder(loop.function) for _ in range(3))
        first = self._load(before, loop.copier(before, lambda phi: phi.incoming(front)))
        carried: dict[Value, Value] = {}
        for value, one, other in zip(self._values, first, following, strict=True):
            phi = phis.phi((one, front), (other, latch))
            carried[value] = phi if phi.type is value.type else top.bit_field(phi, 0, value.type)
        front.instrs[-1:-1] = before.block.instrs
        header.instrs[: len(header.phis)] += phis.block.instrs + top.block.instrs
        edit.replace(loop.function, carried)
        latch.terminator.flags = ("rolled",)


def _widened(builder: Builder, value: Value) -> Value:
    """In a whole register, out of LLVM's sight. It would clear the upper bits in each round."""
    if value.type.bits not in (8, 16):
        return value
    return builder.call("llvm.nvvm.move.i32", I32, builder.resize(builder.to_bits(value), I32))


def _position(instrs: list[Instr]) -> int:
    """Before the first barrier after the last store, by when the loaded values are used up."""
    barriers = [n for n, instr in enumerate(instrs) if instr.calls(effects.BARRIER)]
    stores = [n for n, instr in enumerate(instrs[: barriers[-1]]) if instr.op == "store"]
    return next(n for n in barriers if n > max(stores, default=-1))
