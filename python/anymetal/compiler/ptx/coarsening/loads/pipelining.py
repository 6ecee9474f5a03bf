"""Starts the loads of a loop's next round early, where barriers would make all warps wait.

    for (k = 0; k < n; k++) {             a = x[0];
      barrier();                          for (k = 0; k < n; k++) {
      tile[t] = x[k];                       barrier();
      barrier();                   ->       tile[t] = a;
      multiply(tile);                       a = x[k + 1 < n ? k + 1 : k];
    }                                       barrier();
                                            multiply(tile);
                                          }

The last round loads its own values again, so nothing is read that the kernel would not read. A loop
without a barrier gains nothing by this: NVIDIA's assembler moves the loads back to its end.
"""

from __future__ import annotations

from ....ir import cfg, edit, effects
from ....ir.builder import Builder
from ....ir.types import I32
from ....ir.values import Function, Instr, Value
from ...memory import EARLY
from .lookahead import Lookahead, counted_loops

_MOST_WORDS = 64  # that a thread's early loads hold


def pipeline_loops(function: Function) -> None:
    for loop in counted_loops(function):
        instrs = loop.block.instrs
        loads = [
            i for i in instrs if EARLY in i.flags and not i.check and loop.is_counted(i.args[0])
        ]
        words = sum(-(-load.type.size // I32.size) for load in loads)
        if 0 < words <= _MOST_WORDS and any(instr.calls(effects.BARRIER) for instr in instrs):
            _pipeline(loop, loads)
    cfg.tidy(function)
    edit.remove_dead_code(function)


def _pipeline(loop: Lookahead, loads: list[Instr]) -> None:
    function, block, front = loop.function, loop.block, loop.front
    before, ahead, phis, top = (Builder(function) for _ in range(4))
    first = loop.copier(before, lambda phi: phi.incoming(front))
    now = loop.copier(ahead, lambda phi: phi)
    goes_on = loop.goes_on(ahead, now)
    following = loop.copier(ahead, lambda phi: ahead.select(goes_on, now(phi.incoming(block)), phi))
    addresses = [load.args[0] for load in loads]
    for copy in (first, following):  # all addresses first, so that the loads can share a test
        for address in addresses:
            copy(address)
    # The tests that keep those addresses inside are carried along too, in one bit each.
    chosen = (i for i in loop.sources(addresses) if i.op == "select" and i.type.kind == "pointer")
    tests = [select.args[0] for select in chosen if select.args[0] in loop.inside]
    carried: dict[Value, Value] = {}
    for value in dict.fromkeys([*loads, *tests]):
        phi = phis.phi(
            (_widened(before, first(value)), front), (_widened(ahead, following(value)), block)
        )
        carried[value] = phi if phi.type is value.type else top.bit_field(phi, 0, value.type)
    front.instrs[-1:-1] = before.block.instrs
    at = _position(block.instrs)
    block.instrs[at:at] = ahead.block.instrs
    block.instrs[: len(block.phis)] += phis.block.instrs + top.block.instrs
    edit.replace(function, carried)
    block.terminator.flags = ("rolled",)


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
