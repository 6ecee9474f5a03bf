"""Keeps the elements of a private array in values, in a loop that uses only fixed ones.

    for (...) sums[2] += x;   ->   s = sums[2];  for (...) s += x;  sums[2] = s;

The array is in memory because other code indexes it. The optimiser was told to move no access.
"""

from __future__ import annotations

import itertools

from ...ir import cfg, edit, effects
from ...ir.builder import Builder
from ...ir.effects import moved_type
from ...ir.origins import Origin, Origins
from ...ir.values import ACCESSES, Block, Function, Instr, Value
from ..lanes import address_of

_MOST_ELEMENTS = 32
_Elements = dict[tuple[Value, int], list[Instr]]  # the accesses, by variable and offset


def promote_in_loops(function: Function) -> None:
    if not any(instr.op == "alloca" for instr in function.instrs()):
        return
    blocks = [b for b in function.blocks if b in b.successors and len(b.successors) == 2]
    if not blocks:
        return
    origins = Origins(function)
    for block in blocks:
        has_barrier = any(instr.calls(effects.BARRIER) for instr in block.instrs)
        elements = _fixed_elements(block, origins)
        if not has_barrier and 0 < len(elements) <= _MOST_ELEMENTS:
            _promote(function, block, elements)
    cfg.tidy(function)


def _fixed_elements(block: Block, origins: Origins) -> _Elements:
    found: _Elements = {}
    others: set[Origin] = set(origins.escaped)
    for instr in (instr for instr in block.instrs if instr.op in ACCESSES):
        address = address_of(instr.args[0])
        root, offset = address.root, address.fixed_offset
        is_private = isinstance(root, Instr) and root.op == "alloca"
        is_plain = instr.op in ("load", "store") and set(instr.flags) <= {"copy"}
        if is_private and is_plain and offset is not None:
            found.setdefault((root, offset), []).append(instr)
        else:
            others |= origins.of(instr.args[0])
    for (root, offset), accesses in found.items():
        assert isinstance(root, Instr)
        first, *more = {moved_type(access) for access in accesses}
        inside = range(offset + 1, offset + first.size)
        is_outside = not 0 <= offset <= root.held.size - first.size
        if more or is_outside or any(key in found for key in itertools.product([root], inside)):
            others.add(root)
    return {key: accesses for key, accesses in found.items() if key[0] not in others}


def _promote(function: Function, block: Block, elements: _Elements) -> None:
    sources = [b for b in function.blocks if block in b.successors and b is not block]
    (target,) = (successor for successor in block.successors if successor is not block)
    front, end = edit.funnel(function, sources, block), edit.funnel(function, [block], target)
    before, after, phis = (Builder(function) for _ in range(3))
    loaded: dict[Value, Value] = {}
    for (root, offset), accesses in elements.items():
        model, address = accesses[0], before.gep(root, offset)
        value: Value = before.load(moved_type(model), address, model.number)
        assert isinstance(value, Instr)
        value.space = model.space
        stores = [access for access in accesses if access.op == "store"]
        if stores:
            value = phi = phis.phi((value, front))
        for access in accesses:
            if access.op == "load":
                loaded[access] = value
            else:
                value = access.args[1]
        if stores:
            phi.add_incoming(value, block)
            after.add(stores[-1].copy(stores[-1].type, [address, value]))
    gone = {access for accesses in elements.values() for access in accesses}
    block.instrs = phis.block.instrs + [instr for instr in block.instrs if instr not in gone]
    front.instrs[-1:-1], end.instrs[-1:-1] = before.block.instrs, after.block.instrs
    edit.replace(function, loaded)
