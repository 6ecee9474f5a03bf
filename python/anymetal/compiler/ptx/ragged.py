"""Unrolls a small loop that only reads, and in which each lane has its own number of rounds.

Unrolled the usual way, the warp would run the longest remainder of any lane, one round at a time,
as well as the longest unrolled part. Here there is no remainder. A lane that has finished skips the
loads and keeps its result, and the loads of all rounds are in flight together.

    for (k = a; k < b; k++)          for (k = a; k < b; k += 2) {
      sum += x[at[k]];         ->      i0 = at[k];  if (k + 1 < b) i1 = at[k + 1];
                                       v0 = x[i0];  if (k + 1 < b) v1 = x[i1];
                                       sum += v0;   if (k + 1 < b) sum += v1;
                                     }

An instruction's depth is the longest chain of loads that it waits for. Depths are written in order.
"""

from __future__ import annotations

from ..ir import effects, types
from ..ir.builder import Builder
from ..ir.types import DEVICE, I32
from ..ir.values import DIVISIONS, TRUE, Block, Function, Instr, Value, zero

RAGGED = "ragged"  # a flag on the loop's back edge

_MOST_ROUNDS, _FEWEST_ROUNDS = 12, 4
_MOST_WORDS = 48  # that one thread's loads hold at once
_MOST_INSTRS = 400
_DEEPEST = 3
_REGISTERS = {16: "h", 32: "r", 64: "l"}


def unroll_ragged_loops(function: Function) -> None:
    for block in list(function.blocks):
        if RAGGED not in block.terminator.flags:
            continue
        block.terminator.flags = ()
        rounds = _rounds(block)
        if rounds >= _FEWEST_ROUNDS and (depths := _depths(block)):
            _Unroller(function, block, depths, rounds).run()


def _rounds(block: Block) -> int:
    """How many to run at once."""
    body = block.instrs[:-1]
    words = sum((instr.type.size + 3) // 4 for instr in body if instr.op == "load")
    if block not in block.successors or len(block.successors) != 2 or not words:
        return 0
    if block.terminator.op != "br" or not all(map(_may_run_early, body)):
        return 0
    return min(_MOST_ROUNDS, _MOST_WORDS // words, _MOST_INSTRS // len(body))


def _may_run_early(instr: Instr) -> bool:
    if instr.op == "load":
        fits = instr.type.is_scalar and instr.type.bits in (8, *_REGISTERS)
        is_aligned = instr.number >= instr.type.size  # LLVM splits no load that is in assembly
        return fits and is_aligned and "invariant" in instr.flags and instr.space == DEVICE
    if instr.op == "call":
        return instr.calls("llvm.") and not instr.calls("llvm.nvvm.") and not effects.writes(instr)
    return not (effects.writes(instr) or instr.op in DIVISIONS or instr.op == "alloca")


def _depths(block: Block) -> dict[Value, int]:
    """Empty if a round's loads, or whether it runs, depend on what the round before it loaded."""
    depths: dict[Value, int] = dict.fromkeys(block.instrs, 0)
    changed = True
    while changed:
        changed = False
        for instr in block.instrs:
            depth = max((depths.get(arg, 0) for arg in instr.args), default=0)
            depth += instr.op == "load"
            if depth > _DEEPEST:
                return {}
            changed |= depth != depths[instr]
            depths[instr] = depth
    return {} if depths[block.terminator] else depths


class _Unroller:
    def __init__(
        self, function: Function, block: Block, depths: dict[Value, int], rounds: int
    ) -> None:
        self._function, self._header, self._depths = function, block, depths
        self._phis, self._branch = block.phis, block.terminator
        self._body = block.instrs[:-1]
        self._builder = Builder(function, block)
        self._copies: list[dict[Value, Value]] = [{} for _ in range(rounds)]
        self._last: Value = zero(I32)  # of the rounds that run; past them all if the loop goes on

    def run(self) -> None:
        header, builder = self._header, self._builder
        later = [i for b in self._function.blocks if b is not header for i in b.instrs]
        (after,) = (target for target in header.successors if target is not header)
        header.instrs = list(self._phis)
        for depth in range(max(self._depths.values()) + 1):
            self._write_depth([instr for instr in self._body if self._depths[instr] == depth])
            if depth == 0:
                self._count_rounds()

        results: dict[Value, Value] = {}
        for instr in later:
            for position, arg in enumerate(instr.args):
                if arg in self._depths:
                    if arg not in results:
                        results[arg] = self._last_value(arg)
                    instr.args[position] = results[arg]
        builder.branch(self._runs(len(self._copies)), header, after).flags = ("rolled",)
        for phi in self._phis:
            phi.args[phi.blocks.index(header)] = self._value(-1, phi.incoming(header))

    def _write_depth(self, instrs: list[Instr]) -> None:
        for number, copies in enumerate(self._copies):
            copies.update({i: self._load(number, i) for i in instrs if i.op == "load"})
        for number, copies in enumerate(self._copies):
            for instr in instrs:
                if instr.op == "phi":
                    following = instr.incoming(self._header)
                    copies[instr] = self._value(number - 1, following) if number else instr
                elif instr.op != "load":
                    copies[instr] = self._copy(number, instr)

    def _count_rounds(self) -> None:
        builder = self._builder
        active: Value = TRUE
        for number in range(len(self._copies)):
            goes_on = self._value(number, self._branch.args[0])
            if self._branch.blocks[0] is not self._header:
                goes_on = builder.invert(goes_on)
            # Not `and`: the condition of a round that does not run may be poison.
            active = builder.select(active, goes_on, 0)
            self._last = builder.binary("add", self._last, builder.resize(active, I32))

    def _runs(self, number: int) -> Value:
        return self._builder.compare("uge", self._last, number)

    def _load(self, number: int, load: Instr) -> Value:
        """In assembly, since LLVM would take a branch, and move the load to its use."""
        bits = load.type.bits
        wide = max(bits, 16)
        text = (
            f"{{ .reg .pred p; setp.ge.u32 p, $2, {number}; mov.b{wide} $0, 0; "
            f"@p ld.global.nc.u{bits} $0, [$1]; }}"
        )
        name = f'asm "{text}", "=&{_REGISTERS[wide]},l,r"'
        builder, address = self._builder, self._value(number, load.args[0])
        address = builder.cast("addrspacecast", address, types.pointer(DEVICE))
        loaded = builder.call(name, types.integer(wide), address, self._last)
        return builder.bit_field(loaded, 0, load.type)

    def _last_value(self, original: Value) -> Value:
        value = self._value(0, original)
        for number in range(1, len(self._copies)):
            value = self._builder.select(self._runs(number), self._value(number, original), value)
        return value

    def _value(self, number: int, original: Value) -> Value:
        return self._copies[number][original] if original in self._depths else original

    def _copy(self, number: int, instr: Instr) -> Instr:
        args = [self._value(number, arg) for arg in instr.args]
        return self._builder.add(instr.copy(instr.type, args))
