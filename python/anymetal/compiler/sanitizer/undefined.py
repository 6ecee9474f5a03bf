"""Follows undefined values from where they are made, until they are used.

They come from threadgroup memory that nothing has written, whose shadow is the run time's, and from
the suspect calls of values/. To make one is harmless, and common in the last steps of a reduction.
passes/taint.py does the following.
"""

from __future__ import annotations

from ..ir import edit, effects, types
from ..ir.builder import Builder
from ..ir.types import I1, I32, I64
from ..ir.values import FALSE, Block, Const, Function, Instr, Value
from ..passes.shadows import shadow_type
from ..passes.taint import Flow, Propagation, members
from .host import BY_ADDRESS, OFFSET, UNDEFINED, VALUE, VARIABLE, Event, Host, Site
from .values.suspects import Cause, is_suspect, trust
from .values.unwritten import private_variables


def follow_undefined_values(function: Function, host: Host) -> None:
    notes = {i: _note(function, i, host) for i in function.instrs() if is_suspect(i)}
    seeds = {instr: 1 << host.number_of(note) for instr, note in notes.items()}
    seeds |= {
        instr: 1 << host.number_of(call)
        for instr in function.instrs()
        if (call := _reading_call(host, instr)) and _may_read_undefined(host, host.site(call))
    }
    if seeds:
        flow = _Flow(function, seeds, host)
        _Undefined(function, flow, host, notes).run()
        trust(function)


def _note(function: Function, suspect: Instr, host: Host) -> Instr:
    """The call that tells the run time that this has made an undefined value. It is in no block."""
    builder, cause = Builder(function), Cause.of(suspect)
    builder.location = suspect.location
    call = host.call(builder, cause.event, {OFFSET: suspect.args[2], VARIABLE: suspect.args[3]})
    host.site(call)["subject"] = cause.subject
    return call


def _reading_call(host: Host, instr: Instr) -> Instr | None:
    """The call that is this load, or that gave this atomic load its address."""
    call: Value | None = instr
    event = Event.LOAD
    if instr.op == "load" and "atomic" in instr.flags:
        address, event = instr.args[0], Event.ATOMIC_LOAD
        call = address.args[-1] if isinstance(address, Instr) and address.args else None
    site = host.site_of(call) if isinstance(call, Instr) else None
    return call if isinstance(call, Instr) and site and site["event"] == event else None


def _may_read_undefined(host: Host, site: Site) -> bool:
    if site["variable"] > BY_ADDRESS:
        return host.variables[site["variable"]]["space"] == "threadgroup"
    has_any = any(variable["space"] == "threadgroup" for variable in host.variables)
    return has_any and site["space"] in (types.PRIVATE_OR_ANY, types.THREADGROUP)


class _Flow(Flow):
    """A SIMD function is a source of its own. A thread may have made harmless undefined values too,
    so the run time must hear which lane's it has got."""

    def __init__(self, function: Function, seeds: dict[Instr, int], host: Host) -> None:
        self.passes: dict[Instr, Instr] = {}  # with their calls, which are in no block
        self._builder, self._host = Builder(function), host
        super().__init__(function, seeds, private_variables(function))

    def _computes(self, instr: Instr) -> bool:
        if site := self._host.site_of(instr):
            return site["event"] in (Event.LOAD, Event.READ_ALIGNMENT)
        return super()._computes(instr)

    def inherited(self, instr: Instr) -> int:
        found = self.of(instr.args[:1]) if is_suspect(instr) else super().inherited(instr)
        if not found or not instr.calls(effects.SIMD_CALLS) or instr.calls(effects.MATRIX_PRODUCT):
            return found
        if instr not in self.passes:
            self.passes[instr] = self._host.call(self._builder, Event.FROM_LANE)
        return 1 << self._host.number_of(self.passes[instr])


class _Undefined(Propagation):
    def __init__(
        self, function: Function, flow: _Flow, host: Host, notes: dict[Instr, Instr]
    ) -> None:
        super().__init__(function, flow)
        self.host = host
        self._notes, self._passes = notes, flow.passes
        self._homes = edit.homes(function)
        self._tested: dict[Value, list[Block]] = {}

    def before(self, builder: Builder, instr: Instr) -> None:
        host, site = self.host, self.host.site_of(instr)
        if site:
            self._use(builder, instr, [host.operand(instr, OFFSET), host.operand(instr, VARIABLE)])
            stored = host.operand(instr, VALUE)
            if site["event"] == Event.STORE and stored in self.flow.sources:
                host.set_operand(instr, UNDEFINED, self.shadows.of(stored))
                site["links"] = members(self.flow.sources[stored])
        elif instr.op == "store" and not effects.is_atomic(instr):
            self._use(builder, instr, instr.args[:1])
            if instr in self.places:
                self.move_shadow(builder, instr)
        elif effects.is_atomic(instr):
            self._use(builder, instr, instr.args[1:])
        elif instr.op in ("br", "switch") and instr not in self.flow.choices:
            self._use(builder, instr, instr.args)

    def shadow(self, builder: Builder, instr: Instr) -> Value:
        if instr in self._notes:
            return self._suspect(builder, instr)
        if instr in self._passes:
            return self._across_lanes(builder, instr)
        if instr in self.places:
            return self.shadows.chosen(builder, self.move_shadow(builder, instr), instr.args)
        if call := _reading_call(self.host, instr):
            return self.host.undefined_bits(builder, call, shadow_type(instr))
        if instr.op == "icmp" and instr.name in ("eq", "ne"):
            return self.shadows.equality(builder, instr)
        return self.shadows.compute(builder, instr)

    def _suspect(self, builder: Builder, instr: Instr) -> Value:
        """What was undefined before, as is a quotient by an unwritten 0, keeps its first cause."""
        value, bits = instr.args[:2]
        holds = bits if bits.type is I1 else builder.compare("ne", bits, 0)
        is_new = builder.invert(self.shadows.any_of(builder, [value]))
        self.host.set_condition(self._notes[instr], builder.binary("and", holds, is_new))
        builder.add(self._notes[instr])
        if bits.type is I1:
            return self.shadows.spoiled(builder, value, bits)
        return builder.binary("or", self.shadows.of(value), bits)

    def _across_lanes(self, builder: Builder, instr: Instr) -> Value:
        shadows, call = self.shadows, self._passes[instr]
        shadows.values[instr] = shadows.compute(builder, instr)
        if instr.calls("anymetal.shuffle"):
            own = builder.call(effects.LANE, I32)
            lane = builder.select(shadows.any_of(builder, instr.args[1:]), own, instr.args[1])
        else:
            lanes = builder.call("anymetal.ballot", I32, shadows.any_of(builder, instr.args))
            lane = builder.intrinsic("cttz", lanes, FALSE)
        self.host.set_operand(call, OFFSET, builder.resize(lane, I64))
        self.host.set_condition(call, shadows.any_of(builder, [instr]))
        self.host.site(call)["links"] = members(self.flow.of(instr.args))
        builder.add(call)
        return shadows.values[instr]

    def _use(self, builder: Builder, user: Instr, values: list[Value]) -> None:
        if not (sources := self.flow.of(values)):
            return
        condition, block = self.shadows.any_of(builder, values), self._homes[user]
        causes = _causes(condition)
        # A thread that has passed a test of the same cause has been reported already.
        graph = self.flow.graph
        ends_loop = not graph.loop_of[block].blocks.issuperset(user.blocks)
        tests = (self._tested.get(cause, ()) for cause in causes)
        if not ends_loop and all(any(graph.dominates(b, block) for b in own) for own in tests):
            return
        for cause in causes:
            self._tested.setdefault(cause, []).append(block)
        call = self.host.call(
            builder, Event.LOOP_USE if ends_loop else Event.USE, condition=condition
        )
        self.host.site(call)["links"] = members(sources)


def _causes(condition: Value) -> set[Value]:
    """The shadows and conditions of which this one says whether any is set."""
    found, seen, work = set(), {condition}, [condition]
    while work:
        value = work.pop()
        terms: list[Value] = []
        if isinstance(value, Instr) and value.op in ("or", "sext", "zext"):
            terms = value.args
        elif isinstance(value, Instr) and value.op == "icmp" and value.name == "ne":
            last = value.args[1]
            terms = value.args[:1] if isinstance(last, Const) and not last.bits else []
        if not terms and not (isinstance(value, Const) and not value.bits):
            found.add(value)
        work += [term for term in terms if term not in seen]
        seen.update(terms)
    return found
