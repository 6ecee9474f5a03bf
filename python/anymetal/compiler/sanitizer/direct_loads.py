"""Finds the loads that the kernel may make by itself, and how each is then checked for races.

One from a buffer that the kernel never writes needs no check, unless the run time finds that it
overlaps another. Nor does one from a threadgroup variable that nothing writes between the same two
barriers. Threads that wait at different barriers break that reasoning, but are a finding already.

    tile[t] = x[i];  barrier;  sum += tile[k];  barrier;

Other loads from threadgroup memory go into a queue, which is checked in bulk. The load of an update
in place, `x[i] += 1`, can race only where its store can, so the two are checked together.
cpu/emit/host_calls.py writes the code.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator

from ..ir import effects, types
from ..ir.effects import DirectLoad
from ..ir.values import Block, Const, Function, Instr, Value
from .host import BY_ADDRESS, OFFSET, Event, Host, Site

_THREADGROUP_FLAG = 2  # of metal::mem_flags
_WRITES = (Event.STORE, Event.ATOMIC_STORE, Event.ATOMIC_UPDATE)
_ORDERING = (*effects.ORDERING_CALLS, effects.WAIT)
_ANY = -1  # in place of a variable


def find_direct_loads(function: Function, host: Host) -> None:
    def written(sites: list[Site]) -> set[int]:
        """A store that may go to any variable counts only if it may go to threadgroup memory."""
        spaces = (types.PRIVATE_OR_ANY, types.THREADGROUP)
        return {
            site["variable"] if site["variable"] > BY_ADDRESS else _ANY
            for site in sites
            if site["event"] in _WRITES
            and (site["variable"] > BY_ADDRESS or site["space"] in spaces)
        }

    def is_in_block(site: Site) -> bool:
        return host.variables[site["variable"]]["space"] == "threadgroup"

    sites = {instr: site for instr in function.instrs() if (site := host.site_of(instr))}
    ever_written = written(list(sites.values()))
    loads = {
        instr
        for instr, site in sites.items()
        if site["event"] == Event.LOAD and site["variable"] > BY_ADDRESS
        if is_in_block(site) or site["variable"] not in ever_written
    }
    kinds = {
        load: DirectLoad.IN_BLOCK if is_in_block(sites[load]) else DirectLoad(0) for load in loads
    }
    for interval in _intervals(function) if any(kinds.values()) else ():
        calls = [instr for instr in interval if instr in sites]
        variables = written([sites[call] for call in calls])
        for load in loads.intersection(calls):
            if kinds[load] and not variables.isdisjoint([sites[load]["variable"], _ANY]):
                kinds[load] |= DirectLoad.QUEUED
    for load in _loads_before_stores(function, host):
        kinds[load] = (
            kinds.get(load, DirectLoad(0)) & DirectLoad.IN_BLOCK | DirectLoad.PRECEDES_STORE
        )
    for load, kind in kinds.items():
        sites[load]["needs_race_check"] = not kind or DirectLoad.QUEUED in kind
    host.direct_loads = kinds


def keeps_order(instr: Instr) -> bool:
    """Whether an access that moved past it could race with others than before."""
    return effects.is_atomic(instr) or instr.op == "fence" or instr.calls(_ORDERING)


def _loads_before_stores(function: Function, host: Host) -> Iterator[Instr]:
    """Those of which all bytes are stored again, in pieces of any size. It tells the stores."""
    for block in function.blocks:
        pending: dict[Hashable, Instr] = {}  # by byte
        stores: dict[Instr, list[Instr]] = {}  # for each byte of a load, so far
        for instr in block.instrs:
            site = host.site_of(instr)
            if keeps_order(instr):
                pending.clear()
            if not site or site["variable"] <= BY_ADDRESS:
                continue
            base, start = split_offset(host.operand(instr, OFFSET))
            places = [(site["variable"], base, start + n) for n in range(site["size"])]
            if site["event"] == Event.LOAD:
                pending |= dict.fromkeys(places, instr)
            elif site["event"] == Event.STORE:
                loads = [pending.pop(place) for place in places if place in pending]
                if len(loads) == len(places) and len({load.location for load in loads}) == 1:
                    for load in loads:
                        stores.setdefault(load, []).append(instr)
        for load, its in stores.items():
            if len(its) == host.site(load)["size"]:
                for store in its:
                    host.site(store)["load"] = host.number_of(load)
                yield load


def split_offset(offset: Value) -> tuple[Value | None, int]:
    """As a value plus a number."""
    if isinstance(offset, Const):
        return None, offset.signed
    if isinstance(offset, Instr) and offset.op == "add" and isinstance(offset.args[1], Const):
        rest, number = split_offset(offset.args[0])
        return rest, number + offset.args[1].signed
    return offset, 0


def _orders_threadgroup_memory(instr: Instr) -> bool:
    flags = instr.args[0] if instr.calls(effects.BARRIER) and instr.args else None
    return isinstance(flags, Const) and bool(flags.bits & _THREADGROUP_FLAG)


def _intervals(function: Function) -> Iterator[list[Instr]]:
    """For the start and for each barrier, what a thread may run from there up to the next one."""
    starts = [(function.blocks[0], 0)]
    for block in function.blocks:
        starts += [
            (block, n + 1) for n, i in enumerate(block.instrs) if _orders_threadgroup_memory(i)
        ]
    for start in starts:
        found: list[Instr] = []
        seen: set[Block] = set()
        work = [start]
        while work:
            block, first = work.pop()
            for instr in block.instrs[first:]:
                if _orders_threadgroup_memory(instr):
                    break
                found.append(instr)
            else:
                work += [(following, 0) for following in block.successors if following not in seen]
                seen.update(block.successors)
        yield found
