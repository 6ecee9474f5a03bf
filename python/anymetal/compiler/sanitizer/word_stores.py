"""Joins the stores of a vector's narrow components, since the run time keeps track of words.

    host(STORE, %p, i16 %x);  host(STORE, %p + 2, i16 %y)   ->   host(STORE, %p, i32 %x | %y << 16)

The first must be aligned to a word. Otherwise lanes could overlap in part, and the order of the
stores would matter.
"""

from __future__ import annotations

from ..ir.builder import Builder
from ..ir.values import Block, Function, Instr
from .direct_loads import keeps_order, split_offset
from .host import BY_ADDRESS, OFFSET, VALUE, Event, Host, Site

_WORD = 4


def join_narrow_stores(function: Function, host: Host) -> None:
    for block in function.blocks:
        builder = Builder(function, Block())
        parts: list[Instr] = []
        for instr in block.instrs:
            site = host.site_of(instr)
            if site and _is_narrow_store(host, site):
                if not parts or not _follows(host, parts[-1], instr):
                    parts = []
                if parts or site["align"] >= _WORD:
                    parts.append(instr)
            elif (site and site["event"] != Event.OUTPUT_WRITE) or keeps_order(instr):
                parts = []
            if sum(host.site(part)["size"] for part in parts) != _WORD:
                builder.block.instrs.append(instr)
                continue
            for part in parts[:-1]:
                builder.block.instrs.remove(part)
            word = builder.join_bits([host.operand(part, VALUE) for part in parts])
            host.set_operand(parts[0], VALUE, word)
            host.site(parts[0])["size"] = _WORD
            builder.block.instrs.append(parts[0])
            parts = []
        block.instrs = builder.block.instrs


def _is_narrow_store(host: Host, site: Site) -> bool:
    """To a buffer, of a value that cannot be undefined."""
    return (
        site["event"] == Event.STORE
        and site["size"] < _WORD
        and not site["links"]
        and site["variable"] > BY_ADDRESS
        and host.variables[site["variable"]]["space"] == "device"
    )


def _follows(host: Host, first: Instr, second: Instr) -> bool:
    (base, start), site = split_offset(host.operand(first, OFFSET)), host.site(first)
    return (
        first.location == second.location
        and site["variable"] == host.site(second)["variable"]
        and split_offset(host.operand(second, OFFSET)) == (base, start + site["size"])
    )
