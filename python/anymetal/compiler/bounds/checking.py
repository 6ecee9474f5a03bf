"""Decides what each access that may stray gets, and writes the plan by which the host judges."""

from __future__ import annotations

import enum
import functools
from collections.abc import Sequence

from ..ir import cfg, edit, effects, entry
from ..ir.builder import Builder
from ..ir.origins import UNKNOWN, Origin
from ..ir.threadgroup import threadgroup_layout
from ..ir.types import I32, VOID
from ..ir.values import ACCESSES, Argument, Block, Check, Const, Instr, Module, Value, zero
from ..passes.copies import expand_copies
from ..passes.dependences import note_dependences
from ..passes.taint import Flow
from ..records import BoundsPlan
from .accesses import Accesses, Reach, is_buffer, is_texture, role_of, writes
from .edges import split_at_edges
from .endless import loop_tests
from .guards import guard, load_inside_part, when
from .positions import Position, Region, find_positions
from .short_circuits import merge_short_circuits
from .sites import Sites, Subject
from .tracking import Tracking, Use
from .uses import Uses
from .variables import guard_variables, mark_outside


class Policy(enum.Enum):
    OFF = "off"
    CHECK = "check"  # becomes TRACK for a kernel that could never be rehearsed
    FATAL = "fatal"  # every stray read is an error, so no value has to be followed
    TRACK = "track"
    REHEARSE = "rehearse"


def check(
    module: Module, policy: Policy, group_size: Sequence[int] = (), lengths: Sequence[int] = ()
) -> BoundsPlan:
    """The kernel must be scalarised. `group_size` is that of every threadgroup, if it is known.

    So are `lengths`, those of the threadgroup parameters by index.
    """
    function = module.functions[entry.NAME]
    is_guarded = any(argument.name == entry.GUARDED.name for argument in function.arguments)
    function.arguments = [a for a in function.arguments if a.name != entry.GUARDED.name]
    plan = BoundsPlan(
        sites=[],
        deciding=[],
        decided_indirectly=False,
        tracks=False,
        tracks_in_registers=True,
        lists_arrays=False,
        threadgroup_bytes=0,
    )
    if policy is Policy.OFF:
        edit.rewrite(function, lambda _, i: zero(i.type) if i.calls(effects.OUTSIDE) else None)
    else:
        if not is_guarded:
            guard_variables(module, mark_outside(module, {}))
        note_dependences(module, function)
        hoisted = set() if policy is Policy.FATAL else merge_short_circuits(function)
        accesses = Accesses(module, group_size, lengths)
        if split_at_edges(function, accesses.in_threadgroup_variables()):
            accesses = Accesses(module, group_size, lengths)
        is_fatal = policy is Policy.FATAL
        _Checker(accesses, hoisted, plan, is_fatal).run(Policy.CHECK if is_fatal else policy)
    cfg.tidy(function)
    edit.remove_dead_code(function)
    plan["lists_arrays"] = entry.ARRAYS in entry.used_slots(function).values()
    plan["threadgroup_bytes"] = threadgroup_layout(module)[1]
    return plan


class _Checker:
    def __init__(
        self, accesses: Accesses, hoisted: set[Instr], plan: BoundsPlan, all_fatal: bool
    ) -> None:
        self.regions: dict[tuple[Region, Block], int] = {}
        self.accesses, self.function, self.plan = accesses, accesses.function, plan
        self.sites = Sites()
        plan["sites"] = self.sites.all
        reads = [instr for instr in accesses.doubtful if not writes(instr)]
        self.uses = Uses(accesses, reads)
        fatal = self._fatal([read for read in reads if read not in hoisted])
        fatal.update(reads if all_fatal else ())
        self.sites_of = {
            instr: {
                origin: self.sites.add(
                    "write" if writes(instr) else "read", instr in fatal, subject, instr.location
                )
                for origin, subject in accesses.subjects(instr).items()
            }
            for instr in accesses.doubtful
        }
        # The reads that need a verdict, each with a bit for each of its sites.
        self.noted = {
            read: sum({1 << site for site in self.sites_of[read].values()})
            for read in reads
            if read not in fatal
        }
        self.flow = Flow(self.function, self.noted, accesses.shadowable)
        self.deciding = self.uses.deciding(self.flow) if self.noted else set()
        self.positions: dict[Instr, Position] = {}
        self.tests: dict[Instr, Use] = {}

    def _fatal(self, reads: list[Instr]) -> set[Instr]:
        """Besides what is surely used: atomics, and members of what a reference must refer to."""
        accesses = self.accesses
        found = self.uses.surely_used()
        found.update(
            read
            for read in reads
            if read.op == "load" and (effects.is_atomic(read) or accesses.is_in_referent(read))
        )
        needed = {arg for instr in self.function.instrs() for arg in instr.args}
        for write in filter(writes, accesses.doubtful):
            if write in needed or not accesses.is_harmless_write(write):  # an atomic also reads
                found.add(write)
        return found

    def run(self, policy: Policy) -> None:
        accesses, plan, flow = self.accesses, self.plan, self.flow
        if policy is Policy.CHECK and not self._can_rehearse():
            policy = Policy.TRACK
        buffers = (o for o in self.deciding if isinstance(o, Argument) and is_buffer(o))
        plan["deciding"] = sorted({entry.slot(buffer).number for buffer in buffers})
        plan["decided_indirectly"] = UNKNOWN in self.deciding
        plan["tracks"] = policy is not Policy.CHECK
        plan["tracks_in_registers"] = not flow.held

        if plan["tracks"]:
            self._track(self.noted, None)
        else:
            unsteered = Flow(self.function, self.noted, accesses.shadowable, follows_choices=False)
            tests = loop_tests(self.function, flow, unsteered)
            sources = flow.of(value for values in tests.values() for value in values)
            self._track({read: bits for read, bits in self.noted.items() if bits & sources}, tests)
        edit.rewrite(self.function, functools.partial(self._finish, policy is Policy.REHEARSE))
        expand_copies(self.function)  # that clear the shadows

    def _can_rehearse(self) -> bool:
        """Not if the kernel changes what decides its path. The host looks for overlaps."""
        accesses = self.accesses
        if any(map(is_texture, self.deciding)):
            return False  # a plan can only name buffers
        for instr in self.function.instrs() if self.noted else ():
            reached = accesses.reached(instr)
            if instr.op == "load" and any(role_of(o) == entry.LOG.role for o in reached):
                return False  # it prints, and a rehearsal has no log
            if instr.op in ACCESSES and writes(instr):
                is_loose = (
                    instr in accesses.doubtful
                    and accesses.doubtful[instr].reach is Reach.BY_ADDRESS
                )
                shared = (origin for origin in reached if is_buffer(origin) or origin == UNKNOWN)
                if is_loose or not self.deciding.isdisjoint(shared):
                    return False
        return True

    def _track(self, reads: dict[Instr, int], tests: dict[Instr, list[Value]] | None) -> None:
        """Find the positions that guards and shadows need, and follow these reads."""
        accesses = self.accesses
        shadowable = accesses.shadowable
        if tests is not None and reads:  # a shadow is dear, and most lead to no test
            needed = self.uses.feeding(self.flow, [v for values in tests.values() for v in values])

            def shadowable(access: Instr) -> frozenset[Origin]:
                found = accesses.shadowable(access)
                return frozenset() if needed.isdisjoint(found) else found

        flow = Flow(self.function, reads, shadowable)
        wanted = {
            instr: None
            for instr, found in accesses.doubtful.items()
            if found.reach is not Reach.OUTSIDE
            if found.reach is not Reach.ONE or instr in reads or flow.is_shadowed(instr)
        }
        if wanted:
            self.positions = find_positions(accesses, wanted)
        if reads:
            flow = Flow(self.function, reads, shadowable)  # with what positions added
            tracking = Tracking(
                accesses, flow, self.positions, reads, self.uses.masks.passing, tests
            )
            tracking.run()
            self.tests = tracking.uses

    def _finish(self, rehearses: bool, builder: Builder, instr: Instr) -> Value | None:
        if test := self.tests.get(instr):
            site = self.sites.add("use", True, Subject(), test.location, test.sources)
            when(builder, test.condition, lambda: self.sites.report(builder, site))
        if rehearses and instr in self.noted and instr in self.positions:
            # A load's own check goes with it, if nothing needs its value.
            outside = builder.invert(self.positions[instr].inside)
            when(builder, outside, lambda: self._report(builder, instr))
        if rehearses and self._is_left_out(instr):
            return zero(instr.type)
        if instr not in self.sites_of:
            return None
        reach, sites = self.accesses.doubtful[instr].reach, self.sites_of[instr]
        if reach is Reach.OUTSIDE:
            self.sites.report(builder, sites[UNKNOWN], *instr.args[:2])
            return zero(instr.type)
        if reach in (Reach.TRACED, Reach.BY_ADDRESS):
            inside = self.positions[instr].inside
            return guard(builder, instr, inside, lambda: self._miss(builder, instr))
        ((origin, site),) = sites.items()
        assert isinstance(origin, Argument | str)
        where = origin if reach is Reach.ONE else self._name_region(builder, instr)
        known = self.positions[instr].inside if instr in self.positions else None
        instr.check = Check(where, site, self.sites.all[site]["fatal"], known)
        return None

    def _name_region(self, builder: Builder, access: Instr) -> int:
        region = self.positions[access].region
        assert region
        if (region, builder.block) not in self.regions:
            number = self.regions[region, builder.block] = len(self.regions)
            builder.call(effects.REGION, VOID, Const(I32, number), *region)
        return self.regions[region, builder.block]

    def _is_left_out(self, instr: Instr) -> bool:
        """A rehearsal changes no buffer, and reads only those that decide."""
        reached = self.accesses.reached(instr)
        if instr.op not in ACCESSES or not reached or self.accesses.is_local(instr):
            return False
        is_given = any(is_buffer(o) or is_texture(o) or o == UNKNOWN for o in reached)
        return writes(instr) or (is_given and self.deciding.isdisjoint(reached))

    def _miss(self, builder: Builder, access: Instr) -> Value | None:
        self._report(builder, access)
        _, offset, _, _, region = self.positions[access]
        if not region or access not in self.noted:
            return None
        return load_inside_part(builder, access, offset, region.after)

    def _report(self, builder: Builder, access: Instr) -> None:
        _, offset, size, meant, _ = self.positions[access]
        for origin, site in self.sites_of[access].items():
            when(
                builder,
                meant[origin],
                functools.partial(self.sites.report, builder, site, offset, size),
            )
