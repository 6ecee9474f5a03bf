"""Turns the primitives of ir/effects.py, and those that the passes here add, into CUDA's own.

The whole warp runs each collective, and its last argument says whether this lane is active.
"""

from __future__ import annotations

from ..ir import edit, effects, types
from ..ir.builder import Builder
from ..ir.types import HALF, I1, I32, THREADGROUP, VOID
from ..ir.values import Const, Function, Instr, Value, constant, zero
from ..passes.reductions import combine, identity
from .abi import LANES
from .lanes import LaneOrder

COLLECTIVES = (*effects.SIMD_CALLS, effects.BARRIER, effects.SIMD_BARRIER)
# Their names begin as those of the primitives that they behave like.
BLOCK_POSITION = effects.LANE + ".in_block."
TRANSPOSE = effects.MATRIX_PRODUCT + ".transpose"
TENSOR_PRODUCT = effects.MATRIX_PRODUCT + ".tensor."  # then the format and the depth
LOAD_MATRICES = effects.MATRIX_PRODUCT + ".load."
# Whether its argument holds in all the lanes that are running together now. It waits for no other.
ALL_PRESENT = "anymetal.all_present"
ANY_IN_BLOCK = effects.BARRIER + ".any"  # a barrier that tells if any thread's argument holds

_EVERYBODY = Const(I32, -1)
_STEPS = [1 << step for step in range(LANES.bit_length() - 1)]
_REDUX = {"smin": "min", "smax": "max"} | {
    n: n for n in ("add", "umin", "umax", "and", "or", "xor")
}
_REDUX_CAPABILITY = 80
_MOVMATRIX = 'asm "movmatrix.sync.aligned.m8n8.trans.b16 $0, $1;", "=r,r"'


def register(builder: Builder, name: str) -> Value:
    return builder.call("llvm.nvvm.read.ptx.sreg." + name, I32)


def any_lane(builder: Builder, vote: Value) -> Value:
    return builder.call("llvm.nvvm.vote.any.sync", I1, _EVERYBODY, vote)


def lower_primitives(function: Function, order: LaneOrder, capability: int) -> None:
    edit.rewrite(function, lambda builder, i: _Warp(builder, order, capability).lower(i))


class _Warp:
    def __init__(self, builder: Builder, order: LaneOrder, capability: int) -> None:
        self.builder = builder
        self.order = order
        self.capability = capability

    def lower(self, instr: Instr) -> Value | None:
        builder, args = self.builder, instr.args
        if instr.op == "cmpxchg":
            return builder.member(
                builder.add(instr.copy(types.struct((instr.type, I1), False), args)), 0
            )
        if instr.calls(BLOCK_POSITION):
            return register(builder, "tid." + instr.name[-1])
        if instr.calls(effects.LANE):
            return self._lane()
        if instr.calls(ALL_PRESENT):
            present = builder.call("llvm.nvvm.activemask", I32)
            return builder.call("llvm.nvvm.vote.all.sync", I1, present, *args)
        if instr.calls(effects.FENCE):
            fence = builder.emit("fence", VOID)
            fence.flags = ("one_gpu",)
            return fence
        return self._collective(instr) if instr.calls(COLLECTIVES) else None

    def _collective(self, instr: Instr) -> Value:
        builder, (*args, active) = self.builder, instr.args
        if instr.calls(ANY_IN_BLOCK):
            return builder.call(
                "llvm.nvvm.barrier.cta.red.or.aligned.all", I1, Const(I32, 0), *args
            )
        if instr.calls(effects.BARRIER):
            return builder.call("llvm.nvvm.barrier.cta.sync.aligned.all", VOID, Const(I32, 0))
        if instr.calls(effects.SIMD_BARRIER):
            return builder.call("llvm.nvvm.bar.warp.sync", VOID, _EVERYBODY)
        if instr.calls(TRANSPOSE):
            return builder.call(_MOVMATRIX, I32, *args)
        if instr.calls(TENSOR_PRODUCT):
            return self._tensor_product(instr, args)
        if instr.calls(LOAD_MATRICES):
            name = f"llvm.nvvm.ldmatrix.sync.aligned.m8n8.{instr.name[len(LOAD_MATRICES) :]}.b16.p3"
            row = builder.cast("addrspacecast", args[0], types.pointer(THREADGROUP))
            return builder.call(name, instr.type, builder.select(active, row, zero(row.type)))
        _, kind, *rest = instr.name.split(".")
        if kind == "shuffle":
            return self._read(builder.select(active, args[0], 0), args[1])
        if kind == "ballot":
            return self._ballot(builder.select(active, args[0], 0))
        if kind == "reduce":
            return self._reduce(rest[0], args[0], active)
        return self._scan(rest[0], args[0], active)

    def _lane(self) -> Value:
        return self.order.to_metal(self.builder, register(self.builder, "tid.x"))

    def _shuffle(self, mode: str, value: Value, operand: Value) -> Value:
        builder = self.builder
        name, bound = (
            f"llvm.nvvm.shfl.sync.{mode}.i32",
            Const(I32, 0 if mode == "up" else LANES - 1),
        )
        bits = builder.to_bits(value)
        words = [
            builder.bit_field(bits, start, I32) for start in range(0, bits.type.bits, I32.bits)
        ]
        moved = [builder.call(name, I32, _EVERYBODY, word, operand, bound) for word in words]
        return builder.from_bits(builder.join_bits(moved), value.type)

    def _read(self, value: Value, lane: Value) -> Value:
        return self._shuffle("idx", value, self.order.to_warp(self.builder, lane))

    def _ballot(self, vote: Value) -> Value:
        builder = self.builder
        if not self.order.is_plain:
            own = register(builder, "tid.x")
            vote = builder.compare("ne", self._read(builder.resize(vote, I32), own), 0)
        return builder.call("llvm.nvvm.vote.ballot.sync", I32, _EVERYBODY, vote)

    def _reduce(self, op: str, value: Value, active: Value) -> Value:
        """Neighbours first: see `order_matters`."""
        builder = self.builder
        value = builder.select(active, value, identity(op, value.type))
        if value.type is I32 and op in _REDUX and self.capability >= _REDUX_CAPABILITY:
            return builder.call("llvm.nvvm.redux.sync." + _REDUX[op], I32, value, _EVERYBODY)
        for step in _STEPS:
            other = self._shuffle("bfly", value, self.order.to_warp(builder, Const(I32, step)))
            value = combine(builder, op, value, other)
        return value

    def _scan(self, op: str, value: Value, active: Value) -> Value:
        builder, lane = self.builder, self._lane()
        filler = constant(value.type, 1 if op == "mul" else 0)

        def shifted(x: Value, distance: int) -> Value:
            if self.order.is_plain:
                moved = self._shuffle("up", x, Const(I32, distance))
            else:
                moved = self._read(x, builder.binary("sub", lane, distance))
            return builder.select(builder.compare("uge", lane, distance), moved, filler)

        own = builder.select(active, value, filler)
        can_undo = op == "add" and value.type.kind == "int"
        result = own if can_undo else shifted(own, 1)
        for step in _STEPS:
            result = combine(builder, op, shifted(result, step), result)
        return builder.binary("sub", result, own) if can_undo else result

    def _tensor_product(self, instr: Instr, args: list[Value]) -> Value:
        format_, depth = instr.name.removeprefix(TENSOR_PRODUCT).split(".")
        name = f"llvm.nvvm.mma.m16n8k{depth}.row.col."
        if format_ != "f16":
            return self.builder.call(name + format_, instr.type, *args)
        factors, sums = args[:-4], args[-4:]
        pairs = [self.builder.cast("bitcast", x, types.vector(HALF, 2)) for x in factors]
        return self.builder.call(name + "f32.f32", instr.type, *pairs, *sums)
