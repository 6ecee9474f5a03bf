"""Writes long runs of a large output past the caches, so that its old contents are never read.

The host says which buffers are worth it: see csrc/backends/cpu/large_outputs.h. A cache line that
such stores fill only in part is very slow. So a store keeps track of where its last window ended,
and goes past the caches only once its windows have followed each other for a while.

    start = address == end ? start : address;  end = address + size;
    if (address - start >= 2048) non-temporal stores; else the usual one;
"""

from __future__ import annotations

from ...ir import effects, entry
from ...ir.cfg import Graph
from ...ir.types import DEVICE, I64
from ...ir.values import ACCESSES, DIVISIONS, FALSE, Argument, Function, Instr, Value, zero
from ..addresses.spaces import OWNED
from ..addresses.windows import Windows
from ..frame.driver import Driver
from ..lanes import Lanes, address_of

_PIECE = 16  # bytes of one store, since arrays are seldom aligned to more
_RUN = 2048
_WINDOW_BYTES = range(32, 513, _PIECE)
_MOST_SITES = 4


class NontemporalStores:
    def __init__(self, lanes: Lanes, driver: Driver, kernel: Function) -> None:
        self._lanes, self._driver = lanes, driver
        self._sites = 0
        self._outputs: dict[Value, int] = {}  # the index of each buffer that is not read
        instrs = list(kernel.instrs())
        if lanes.target.architecture != "x86_64" or any(map(_orders_memory, instrs)):
            return
        if not _is_bound_by_memory(kernel, lanes.varying):
            return
        read = {address_of(instr.args[0]).root for instr in instrs if instr.op == "load"}
        for pointer, origin in lanes.kinds.roots.items():
            slot = entry.slot(origin) if isinstance(origin, Argument) else None
            if slot and slot.role == "device" and pointer not in read:
                self._outputs[pointer] = slot.number

    def takes(self, store: Instr, plan: Windows) -> bool:
        """For a store of all lanes, which leave no gaps."""
        return (
            self._sites < _MOST_SITES
            and not self._lanes.is_large
            and store.space == DEVICE
            and address_of(store.args[0]).root in self._outputs
            and len(plan.starts) == 1
            and plan.lengths[0] * plan.unit.size in _WINDOW_BYTES
        )

    def write(self, store: Instr, address: Value, window: Value) -> None:
        lanes, builder, once = self._lanes, self._lanes.builder, self._driver.once
        self._sites += 1
        self._driver.has_nontemporal_stores = True
        bit = 1 << self._outputs[address_of(store.args[0]).root]
        large = once.binary("and", self._driver.dispatch_field("largeOutputs"), bit)
        start, end = (builder.alloca(I64) for _ in range(2))
        for variable in (start, end):
            once.store(variable, zero(I64), I64.size)

        def is_deep_in_a_run() -> list[Value]:
            here = builder.to_bits(address)
            follows = builder.compare("eq", here, builder.load(I64, end, I64.size))
            first = builder.select(follows, builder.load(I64, start, I64.size), here)
            builder.store(start, first, I64.size)
            builder.store(end, builder.binary("add", here, window.type.size), I64.size)
            is_aligned = builder.compare("eq", builder.binary("and", here, _PIECE - 1), 0)
            is_deep = builder.compare("uge", builder.binary("sub", here, first), _RUN)
            return [builder.binary("and", is_aligned, is_deep)]

        def usual() -> list[Value]:
            builder.store(address, window)
            return []

        def past_the_caches() -> list[Value]:
            count = _PIECE // window.type.element.size
            for first in range(0, window.type.count, count):
                piece = builder.shuffle(window, range(first, first + count))
                place = builder.gep(address, first, window.type.element.size)
                builder.store(place, piece, _PIECE).flags = ("nontemporal",)
            return []

        is_small = once.compare("eq", large, 0)
        (bypasses,) = lanes.either(is_small, lambda: [FALSE], is_deep_in_a_run)
        lanes.either(builder.invert(bypasses), usual, past_the_caches)


def _is_bound_by_memory(kernel: Function, varying: set[Value]) -> bool:
    """Arithmetic would hide the usual store's wait, and these stores take more instructions."""
    own = [instr for instr in kernel.instrs() if instr in varying]
    if Graph(kernel).loops or any(instr.op in (*DIVISIONS, "fdiv") for instr in own):
        return False
    moved = sum(effects.moved_type(instr).size for instr in own if instr.op in ACCESSES)
    return sum(instr.op not in (*ACCESSES, "gep", "zext", "sext") for instr in own) <= moved


def _orders_memory(instr: Instr) -> bool:
    """Other workers may see such stores out of order, until the kernel's last instruction."""
    if instr.op in ACCESSES:
        return instr.space not in OWNED and (effects.is_atomic(instr) or "volatile" in instr.flags)
    return instr.op == "fence" or instr.calls(effects.FENCE)
