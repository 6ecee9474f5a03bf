"""Vectorises straight-line code, by handing each instruction to the module that knows it."""

from __future__ import annotations

from ...ir import effects
from ...ir.cfg import Graph
from ...ir.types import VOID
from ...ir.values import Const, Function, Instr, Value, uniform_bits
from ...passes.divergence import Divergence
from ..addresses.patterns import Patterns
from ..addresses.spaces import OWNED
from ..addresses.texels import find_texel_offsets
from ..checks.bounds import Bounds
from ..emit.atomics import vectorise_atomic
from ..emit.calls import Calls
from ..emit.host_calls import call_host
from ..emit.matrices import Products
from ..emit.memory import Memory
from ..emit.prefetch import find_advances, prefetch
from ..emit.reductions import Reductions
from ..emit.simd import vectorise_simd_call
from ..lanes import IOTA, Lanes
from ..operations import apply, vectorise_operation
from .functions import PureFunctions


class InstructionVectoriser:
    def __init__(
        self,
        function: Function,
        graph: Graph,
        divergence: Divergence,
        lanes: Lanes,
        bounds: Bounds,
        callees: PureFunctions,
    ) -> None:
        self.lanes = lanes
        self._bounds = bounds
        self.patterns = Patterns(
            lanes, find_texel_offsets(lanes, function.instrs()), bounds.driver.layout.row
        )
        self._memory = Memory(lanes, self.patterns, bounds, function)
        self._calls = Calls(lanes, function, callees)
        self._products = Products(lanes, function, graph)
        self._reductions = Reductions(lanes, function, graph, divergence)
        self._advances = find_advances(graph, lanes.varying, bounds.driver.group[0])
        self._used = {arg for instr in function.instrs() for arg in instr.args}

    def emit(self, instr: Instr, mask: Value) -> None:
        """Unless `instr` is pure, at least one lane of `mask` is active."""
        lanes, builder, op = self.lanes, self.lanes.builder, instr.op
        if effects.writes(instr) and instr.space not in OWNED:
            lanes.in_memory.clear()
        if op in ("load", "store"):
            self._memory.access(instr, mask)
        elif instr.calls("llvm.prefetch"):  # only a hint, so one that differs by lane is dropped
            if instr.args[0] not in lanes.varying:
                builder.call("llvm.prefetch.p0", VOID, *map(lanes.scalar, instr.args))
        elif op in ("atomicrmw", "cmpxchg"):
            vectorise_atomic(lanes, self._bounds, instr, mask, instr in self._used)
        elif instr.calls(effects.REGION):
            self._bounds.regions.choose([lanes.scalar(arg) for arg in instr.args])
        elif instr.calls(effects.WAIT):
            if uniform_bits(instr.args[0]):
                self._bounds.exchange.count_spin()
        elif instr.calls(effects.STRAY):
            site, *where = instr.args
            assert isinstance(site, Const)
            lane = lanes.first_lane(mask)
            self._bounds.exchange.report(site.bits, *(lanes.in_lane(v, lane) for v in where))
        elif op == "fence" or instr.calls(effects.FENCE):
            builder.emit("fence", VOID)
        elif instr.calls(effects.BARRIER):
            builder.call(instr.name, VOID)
        elif op != "gep" or instr not in lanes.varying:
            lanes.values[instr] = self._compute(instr, mask)
        self._products.after(instr)
        for advance in self._advances.get(instr, ()):
            prefetch(lanes, self.patterns, advance)

    def _compute(self, instr: Instr, mask: Value) -> Value:
        lanes = self.lanes
        if instr.calls(effects.LANE):
            return IOTA
        if instr.calls((effects.HOST_CALL, effects.HOST_RESULT)):
            return call_host(lanes, self.patterns, instr, mask)
        if instr.calls(effects.MATRIX_PRODUCT):
            return self._products.emit(instr)
        if instr.calls(effects.PURE):
            return self._calls.call(instr, mask)
        if call := effects.pure_call_of(instr):
            return self._calls.result(instr, call)
        if instr.calls("anymetal.reduce."):
            return self._reductions.emit(instr, mask)
        if instr.calls(effects.SIMD_CALLS):
            return vectorise_simd_call(lanes, self.patterns, instr, mask)
        if instr in lanes.varying:
            return vectorise_operation(lanes, instr, mask)
        return apply(lanes.builder, instr, [lanes.scalar(arg) for arg in instr.args])
