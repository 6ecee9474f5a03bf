"""Clears the way between the matrix products of a block, so that they can be joined.

    S0 = load(Q) K0;  store(S0);  S1 = load(Q) K1;  store(S1)   ->   [S0 S1] = load(Q) [K0 K1]

A product of 8 columns fills half a register. To join two, the second load of Q must be the first,
and the first store must wait. Both need the store to be apart from what is loaded after it.
"""

from __future__ import annotations

import functools
from collections.abc import Hashable

from ...bounds.ranges import Interval, Ranges
from ...ir import cfg, edit, effects, products
from ...ir.effects import moved_type
from ...ir.types import THREADGROUP
from ...ir.values import CASTS, Block, Function, Instr, Symbol, Value
from ..addresses.bundles import may_conflict

_MODEST = 1 << 40  # offsets up to this do not wrap


def drop_simd_barriers(function: Function) -> None:
    """Lanes run in lock step, and later passes keep the order of accesses that may overlap."""
    for block in function.blocks:
        block.instrs = [instr for instr in block.instrs if not instr.calls(effects.SIMD_BARRIER)]


def bring_products_together(function: Function) -> None:
    blocks = [b for b in function.blocks if sum(map(products.is_product, b.instrs)) > 1]
    extents = _Extents(function)
    replacements: dict[Value, Value] = {}
    for block in blocks:
        if _stores_between_products(block):
            _reorder(block, extents, replacements)
    edit.replace(function, replacements)


def _stores_between_products(block: Block) -> bool:
    first, *_, last = (n for n, instr in enumerate(block.instrs) if products.is_product(instr))
    return any(instr.op == "store" for instr in block.instrs[first:last])


class _Extents:
    """The bytes that any thread may touch by an access to threadgroup memory."""

    def __init__(self, function: Function) -> None:
        self._function = function
        self._known: dict[Instr, tuple[Hashable, Interval]] = {}

    @functools.cached_property
    def _ranges(self) -> Ranges:
        return Ranges(cfg.Graph(self._function))

    def _of(self, access: Instr, block: Block) -> tuple[Hashable, Interval]:
        if access not in self._known:
            root, (low, high) = self._ranges.offsets(access.args[0], block)
            name = root.name if isinstance(root, Symbol) else root
            self._known[access] = name, (low, high + moved_type(access).size)
        return self._known[access]

    def may_overlap(self, store: Instr, load: Instr, block: Block) -> bool:
        if not may_conflict(store, load):
            return False
        if store.space != THREADGROUP or load.space != THREADGROUP:
            return True
        (root, first), (other, second) = self._of(store, block), self._of(load, block)
        if root != other:
            return not (isinstance(root, str) and isinstance(other, str))
        if isinstance(root, Instr):  # another lane's may be any distance away
            return True
        is_modest = all(abs(end) < _MODEST for end in (*first, *second))
        return not is_modest or (first[0] < second[1] and second[0] < first[1])


def _reorder(block: Block, extents: _Extents, replacements: dict[Value, Value]) -> None:
    """Stores wait, in their order, until a load may need one. Meanwhile loads are made once."""
    instrs, block.instrs = block.instrs, []
    waiting: list[Instr] = []
    known: dict[Hashable, Instr] = {}
    has_begun = False
    for instr in instrs:
        has_begun |= products.is_product(instr)
        instr.args = [replacements.get(arg, arg) for arg in instr.args]
        is_plain = effects.is_plain_access(instr)
        if instr.op == "store" and is_plain and has_begun:
            waiting.append(instr)
            continue
        if effects.must_stay(instr) or (
            instr.op == "load" and any(extents.may_overlap(s, instr, block) for s in waiting)
        ):
            block.instrs += waiting
            waiting, known = [], {}
        if (instr.op == "load" and is_plain) or instr.op in CASTS:
            key = instr.op, instr.type, instr.args[0], instr.check and instr.check.fatal
            if known.setdefault(key, instr) is not instr:
                replacements[instr] = known[key]
                continue
        block.instrs.append(instr)


def load_factors_in_order(function: Function) -> None:
    """A joined product takes each row of B from all its parts at once. If their loads stayed
    where they were, those of the first part would have to wait on the stack."""
    for block in function.blocks:
        start = len(block.phis)
        for end, instr in enumerate(list(block.instrs)):
            if products.is_product(instr):
                block.instrs[start:end] = _in_order_of_use(block.instrs[start:end], instr)
            if effects.must_stay(instr) or instr.calls(effects.SIMD_CALLS):
                start = end + 1


def _in_order_of_use(instrs: list[Instr], product: Instr) -> list[Instr]:
    left, order = set(instrs), []

    def place(value: Value) -> None:
        if isinstance(value, Instr) and value in left:
            left.remove(value)
            for arg in value.args:
                place(arg)
            order.append(value)

    for value in (*product.args, *instrs):
        place(value)
    return order
