"""Finds an unsigned index of a buffer that wraps at 2^32, by computing it in 64 bits too.

    %i = mul i32 %row, %stride;  zext %i   ->   suspect(zext %i, wide(%row) * wide(%stride) >= 2^32)

Only sums and products are followed. A hash wraps on purpose, but then comes a mask, a shift or a
remainder, and the index starts anew from that. An operand just below 2^32 is taken to be negative,
so `i + uint(-1)` does not wrap.
"""

from __future__ import annotations

from ...ir import edit
from ...ir.builder import Builder
from ...ir.types import I32, I64, THREADGROUP
from ...ir.values import Block, Const, Function, Instr, Value
from ..host import BY_ADDRESS, OFFSET, Event, Host
from .suspects import Cause, is_suspect, suspect

_NEGATIVE = 1 << 28  # how far below 2^32 an operand is
_ACCESSES = (Event.LOAD, Event.STORE, Event.ATOMIC_LOAD, Event.ATOMIC_STORE, Event.ATOMIC_UPDATE)
_PARTS = ("udiv", "sdiv", "lshr", "ashr", "and")


def find_wrapping_indices(function: Function, host: Host) -> None:
    checks: dict[Instr, tuple[Instr, int]] = {}
    for index, variable in _indices(function, host).items():
        start = _without_constant(index.args[0])
        if isinstance(start, Instr) and _may_wrap(start):
            checks[index] = start, variable
    if checks:
        _check(function, checks)


def _indices(function: Function, host: Host) -> dict[Instr, int]:
    """The 32-bit numbers that offsets in buffers are made of, each with its first buffer."""
    found: dict[Instr, int] = {}
    seen: set[Value] = set()
    for instr in function.instrs():
        site = host.site_of(instr)
        if not site or site["event"] not in _ACCESSES or site["space"] == THREADGROUP:
            continue
        variable = max(site["variable"], BY_ADDRESS)
        work = [host.operand(instr, OFFSET)] * (host.variables[variable]["space"] != "threadgroup")
        while work:
            value = work.pop()
            if isinstance(value, Instr) and value not in seen:
                seen.add(value)
                if value.op == "zext" and value.args[0].type is I32:
                    found[value] = variable
                else:
                    work += value.args[:1] if is_suspect(value) else _terms(value)
    return found


def _terms(value: Value) -> list[Value]:
    """What it is a sum, a product or a choice of."""
    if not isinstance(value, Instr):
        return []
    if value.op in ("add", "sub", "mul", "phi", "select") or "disjoint" in value.flags:
        return value.args[value.op == "select" :]
    last = value.args[-1] if value.args else None
    if isinstance(last, Const) and (value.op == "shl" or (value.op == "xor" and last.signed == -1)):
        return value.args[:1]
    return []


def _adds_constant(instr: Instr) -> bool:
    return instr.op in ("add", "or") and isinstance(instr.args[1], Const) and bool(_terms(instr))


def _without_constant(index: Value) -> Value:
    """The accesses of an unrolled loop then share one test."""
    while isinstance(index, Instr) and _adds_constant(index):
        assert isinstance(index.args[1], Const)
        if index.args[1].bits >= _NEGATIVE:
            break
        index = index.args[0]
    return index


def _tree(root: Value) -> list[Value]:
    found = {root: None}
    work = [root]
    while work:
        new = [term for term in _terms(work.pop()) if term not in found]
        found |= dict.fromkeys(new)
        work += new
    return list(found)


def _grows(value: Value) -> bool:
    """A counter that goes up by a constant ends before it wraps."""
    is_choice = isinstance(value, Instr) and value.op in ("phi", "select", "xor")
    return bool(_terms(value)) and not is_choice and _without_constant(value) is value


def _may_wrap(root: Instr) -> bool:
    tree = _tree(root)
    # `h - h / n * n` is a remainder too.
    divided = (v.args[0] for v in tree if isinstance(v, Instr) and v.op in _PARTS)
    sums = {value for value in tree if _grows(value)}
    subtracts = any(isinstance(value, Instr) and _subtracts(value) for value in sums)
    return bool(sums) and not (subtracts and any(v in tree and _terms(v) for v in divided))


def _subtracts(instr: Instr) -> bool:
    last = instr.args[-1]
    return instr.op == "sub" or (isinstance(last, Const) and last.signed < 0)


def _check(function: Function, checks: dict[Instr, tuple[Instr, int]]) -> None:
    needed = {value: None for start, _ in checks.values() for value in _tree(start)}
    exact: dict[Value, Value] = {}
    wraps: dict[Value, Value] = {}
    starts = {start for start, _ in checks.values()}
    phis: list[tuple[Instr, Instr]] = []

    def of(value: Value) -> Value:
        return Const(I64, value.signed) if isinstance(value, Const) else exact[value]

    def widen(builder: Builder, value: Value) -> None:
        if value not in exact:
            exact[value] = _widened(builder, value, [of(term) for term in _terms(value)])
        if value in starts:
            wraps[value] = builder.compare("sge", exact[value], 1 << I32.bits)

    prologue = Builder(function, Block())
    for value in needed:
        if not isinstance(value, Instr | Const):
            widen(prologue, value)
    for block in function.blocks:
        builder, leading = Builder(function, Block()), block.phis
        for phi in filter(needed.__contains__, leading):
            phis.append((phi, builder.emit("phi", I64)))
            exact[phi] = phis[-1][1]
        builder.block.instrs += leading
        for position, instr in enumerate(block.instrs):
            builder.location = instr.location
            if position >= len(leading):
                builder.block.instrs.append(instr)
            if instr in needed:
                widen(builder, instr)
        block.instrs = builder.block.instrs
    for phi, wide in phis:
        wide.args, wide.blocks = [of(arg) for arg in phi.args], list(phi.blocks)
    function.blocks[0].instrs[:0] = prologue.block.instrs

    def rule(builder: Builder, index: Instr) -> Value | None:
        if index not in checks:
            return None
        start, variable = checks[index]
        value = builder.add(index.copy(index.type, index.args))
        builder.location = _culprit(start).location or index.location
        cause = Cause(Event.INDEX_WRAP)
        return suspect(builder, cause, value, wraps[start], exact[start], Const(I32, variable))

    edit.rewrite(function, rule)


def _widened(builder: Builder, value: Value, terms: list[Value]) -> Value:
    if not isinstance(value, Instr) or not terms:
        biased = builder.resize(builder.binary("add", value, _NEGATIVE), I64)
        return builder.binary("sub", biased, _NEGATIVE)
    if value.op == "select":
        return builder.select(value.args[0], *terms)
    if len(terms) == 1:
        assert isinstance(value.args[1], Const)
        return builder.binary(value.op, terms[0], value.args[1].signed)
    return builder.binary("add" if value.op == "or" else value.op, *terms)


def _culprit(root: Instr) -> Instr:
    """A product is likelier to be too large than a sum."""
    found = (v for v in _tree(root) if isinstance(v, Instr) and v.op in ("mul", "shl"))
    return next(found, root)
