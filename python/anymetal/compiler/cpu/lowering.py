"""The CPU's passes, in order. All but the last work on the program of one thread."""

from __future__ import annotations

from collections.abc import Iterable

from .. import bounds
from ..ir import cfg, edit, effects, entry
from ..ir.products import read_first_products
from ..ir.values import Block, Function, Module, Value
from ..passes.copies import expand_copies
from ..passes.divergence import Divergence
from ..passes.fusion import fuse_products
from ..passes.intrinsics import expand_intrinsics
from ..passes.loops import normalise_loops
from ..passes.scalarise import scalarise
from ..pipeline import Pass, State, function_pass, state_pass
from ..records import BoundsPlan, LaneLayout
from .access_kinds import AccessKinds
from .addresses.spaces import mark_spaces
from .checks.bounds import Bounds
from .checks.regions import Regions, guard_varying_regions
from .checks.repeats import drop_repeated_checks
from .emit.matrices import MOST_FACTORS
from .frame.barriers import suspend_at_barriers
from .frame.driver import Driver
from .frame.inputs import bind_inputs
from .frame.private import place_private_memory
from .lanes import Lanes
from .native import Effort
from .prepare.inductions import split_inductions
from .prepare.narrow_floats import widen_narrow_floats
from .prepare.near_products import (
    bring_products_together,
    drop_simd_barriers,
    load_factors_in_order,
)
from .prepare.pairs import split_pairs
from .prepare.promotion import promote_in_loops
from .prepare.shared_loads import merge_shared_loads
from .prepare.strided_loops import StridedLoops
from .prepare.sums_in_rows import keep_sums_in_rows
from .prepare.yields import add_yields
from .streaming.loop import StreamingLoop
from .streaming.plan import Plan, Surroundings, plan_loop
from .streaming.scratch import Scratch
from .targets import Target
from .vectorise.functions import PureFunctions
from .vectorise.instructions import InstructionVectoriser
from .vectorise.linearise import Lineariser

_HUGE = 15_000  # instructions, for which LLVM would take about ten seconds
_MANY_BLOCKS, _HUGE_IN_BLOCKS = 1500, 10_000  # of vector code


class Lowering(State):
    """A kernel on its way, with what each pass leaves for later ones."""

    plan: BoundsPlan
    regions: Regions
    graph: cfg.Graph
    divergence: Divergence

    def __init__(
        self, module: Module, target: Target, layout: LaneLayout, policy: bounds.Policy
    ) -> None:
        super().__init__(module)
        self.kernel: Function = module.functions[entry.NAME]
        self.target, self.policy = target, policy
        self.driver = Driver(target, layout)
        self.kinds = AccessKinds()
        self.observes_group = entry.observes_group(module)
        self.private_bytes = 0  # of a SIMD group's frame
        self.serial_headers: set[Block] = set()  # of the loops that run lane by lane
        self.streaming: dict[cfg.Loop, Plan] = {}
        self.scratch_bytes = 0
        self.waits = False  # for other threadgroups

    def outer_values(self) -> Iterable[Value]:
        """The kernel uses the driver's values, until it becomes the driver's body."""
        driver = self.driver.function
        return () if driver.name in self.module.functions else (*driver.arguments, *driver.instrs())

    def effort(self) -> Effort:
        """Less for code so long, with so little in loops, that the best is not worth the wait."""
        graph, branches = self.graph, len(self.driver.function.blocks)
        looping = sum(len(b.instrs) for b in graph.order if graph.loop_of[b] is not graph.root)
        size = sum(len(block.instrs) for block in graph.order)
        if size > _HUGE + 20 * looping or branches > _HUGE_IN_BLOCKS + 20 * looping:
            return Effort.HURRY
        return Effort.NO_HOISTING if branches > _MANY_BLOCKS and not looping else Effort.FULL

    def analyse_loops(self) -> None:
        self.graph = normalise_loops(self.kernel)
        self.divergence = Divergence(self.kernel, self.graph)


def _check_bounds(state: Lowering) -> None:
    state.plan = bounds.check(state.module, state.policy)
    state.regions = Regions(state.module, state.driver)


def _widen_narrow_floats(state: Lowering) -> None:
    for function in state.module.functions.values():
        widen_narrow_floats(function, state.target)


def _place_private_memory(state: Lowering) -> None:
    state.private_bytes = place_private_memory(state.kernel, state.driver.frame)


def _bind_inputs(state: Lowering) -> None:
    state.kinds.roots = bind_inputs(state.module, state.kernel, state.driver)


def _guard_varying_regions(state: Lowering) -> None:
    while guard_varying_regions(state.kernel, state.divergence.varying):
        edit.remove_dead_code(state.kernel)
        state.analyse_loops()


def _split_inductions(state: Lowering) -> None:
    if split_inductions(state.kernel, state.graph, state.divergence):
        state.divergence = Divergence(state.kernel, state.graph)


def _unroll_strided_loops(state: Lowering) -> None:
    loops = StridedLoops(state.graph, state.divergence, state.target)
    state.serial_headers = {loop.header for loop in loops.serial_loops(not state.observes_group)}
    if loops.unroll(state.kernel):
        edit.remove_dead_code(state.kernel)
        state.analyse_loops()


def _plan_streaming_loops(state: Lowering) -> None:
    if not state.graph.loops or any(i.calls(effects.HOST_CALL) for i in state.kernel.instrs()):
        return  # the sanitizer gives a kernel neither its arrays' lengths nor an abi::Exchange
    around = Surroundings(
        state.graph,
        state.divergence.varying,
        state.target,
        state.regions,
        state.kinds.roots,
        state.module.globals,
        state.driver.group,
    )
    for loop in state.graph.loops:
        if loop.header not in state.serial_headers and (plan := plan_loop(loop, around)):
            state.streaming[loop] = plan


def _vectorise(state: Lowering) -> None:
    """Write the vector program into the driver's loops, and let it stop at barriers."""
    driver, module = state.driver, state.module
    lanes = Lanes(driver.builder, state.target, state.divergence.varying)
    lanes.kinds = state.kinds
    if state.target.mask_registers:
        # LLVM makes a constant mask from k0, and the gather then waits for whatever last set that.
        lanes.gather_mask = driver.opaque_full_mask()
    checks = Bounds(state.regions, driver, lanes)
    serial = {loop for loop in state.graph.loops if loop.header in state.serial_headers}
    pure = {name: f for name, f in module.functions.items() if f is not state.kernel}
    callees = PureFunctions(pure, state.target)
    instructions = InstructionVectoriser(
        state.kernel, state.graph, state.divergence, lanes, checks, callees
    )
    scratch = Scratch(driver)
    streaming = {
        loop: StreamingLoop(lanes, checks, scratch, loop, plan)
        for loop, plan in state.streaming.items()
    }
    lineariser = Lineariser(state.graph, state.divergence, instructions, serial, streaming, checks)
    lineariser.run(driver.begin_body())
    driver.end_body()
    state.waits = checks.exchange.has_spins
    module.globals |= checks.exchange.finish()
    frame_bytes = driver.finish(suspend_at_barriers(driver, state.private_bytes))
    state.scratch_bytes = scratch.place_after(frame_bytes)
    edit.remove_dead_code(driver.function)
    module.functions = {driver.function.name: driver.function, **lanes.helpers, **callees.made}


PASSES: list[Pass[Lowering]] = [
    # These leave scalars, plain accesses and a few intrinsics.
    function_pass(cfg.tidy),
    function_pass(read_first_products),
    function_pass(expand_copies),
    Pass("mark_spaces", lambda state: mark_spaces(state.module, state.kernel)),
    function_pass(scalarise),
    function_pass(split_pairs),
    function_pass(edit.remove_dead_code),
    state_pass(_check_bounds),
    function_pass(expand_intrinsics, native=("llvm.prefetch",)),
    state_pass(_widen_narrow_floats),
    function_pass(edit.remove_dead_code),
    function_pass(merge_shared_loads),
    function_pass(promote_in_loops),
    function_pass(add_yields),
    function_pass(drop_simd_barriers),
    function_pass(bring_products_together),
    function_pass(fuse_products, MOST_FACTORS, lambda instr: instr.calls(effects.BARRIER)),
    function_pass(load_factors_in_order),
    function_pass(drop_repeated_checks),
    function_pass(keep_sums_in_rows),
    # Each thread gets its memory and its position.
    state_pass(_place_private_memory),
    state_pass(_bind_inputs),
    # These find what is the same in all lanes, and make more of it so.
    state_pass(Lowering.analyse_loops),
    state_pass(_guard_varying_regions),
    state_pass(_split_inductions),
    state_pass(_unroll_strided_loops),
    state_pass(_plan_streaming_loops),
    state_pass(_vectorise),
]
