"""Follows what is written of the outputs that `metal_kernel` has made with no initial value.

Before each access that may touch one, a call of its own tells the run time's outputs.h.
"""

from __future__ import annotations

from ...ir import edit, entry, types
from ...ir.builder import Builder
from ...ir.values import Const, Function, Instr, Value
from ...records import Kernel
from ..host import BY_ADDRESS, OFFSET, VARIABLE, Event, Host, Site
from .suspects import Cause, suspect

_READS = (Event.LOAD, Event.ATOMIC_LOAD, Event.ATOMIC_UPDATE)
_WRITES = (Event.STORE, Event.ATOMIC_STORE, Event.ATOMIC_UPDATE)


def follow_outputs(function: Function, record: Kernel, count: int, host: Host) -> None:
    """They are the kernel's last `count` buffers."""
    if not count:
        return
    parameters = record["parameters"]
    positions = [n for n, each in enumerate(parameters) if each["role"] in entry.BUFFER_ROLES]
    known = {variable["position"]: number for number, variable in enumerate(host.variables)}
    outputs = [
        known.get(n) or host.add_variable(parameters[n]["name"], "device", position=n)
        for n in positions[-count:]
    ]
    for number in outputs:
        _declare(function, number, host)

    def rule(builder: Builder, instr: Instr) -> Value | None:
        site = host.site_of(instr)
        if not site or not _may_touch(site, outputs):
            return None
        place = {which: host.operand(instr, which) for which in (OFFSET, VARIABLE)}

        def tell(event: Event, result: types.Type = types.VOID) -> Instr:
            call = host.call(builder, event, place, result)
            host.site(call)["size"] = site["size"]
            return call

        def checked(value: Value, bits: Value) -> Value:
            return suspect(builder, Cause(Event.UNWRITTEN_OUTPUT), value, bits, *place.values())

        reads = site["event"] in _READS
        bits = tell(Event.OUTPUT_READ, types.integer(8 * site["size"])) if reads else None
        if site["event"] in _WRITES:
            tell(Event.OUTPUT_WRITE)
        if bits and site["event"] == Event.LOAD:
            return checked(builder.add(instr.copy(instr.type, instr.args)), bits)
        if bits:  # an atomic uses what it reads, as it does its address
            host.set_operand(instr, OFFSET, checked(place[OFFSET], builder.compare("ne", bits, 0)))
        return None

    edit.rewrite(function, rule)


def _may_touch(site: Site, outputs: list[int]) -> bool:
    is_unknown = site["variable"] <= BY_ADDRESS and site["space"] != types.THREADGROUP
    return site["event"] in (*_READS, *_WRITES) and (is_unknown or site["variable"] in outputs)


def _declare(function: Function, number: int, host: Host) -> None:
    """A site that nothing calls. Its line is that of the first write, or else the kernel's last."""
    writes = (
        instr
        for instr in function.instrs()
        if (site := host.site_of(instr)) and site["event"] in _WRITES and site["variable"] == number
    )
    builder = Builder(function)
    builder.location = next(writes, function.blocks[-1].terminator).location
    host.call(builder, Event.OUTPUT, {VARIABLE: Const(types.I32, number)})
