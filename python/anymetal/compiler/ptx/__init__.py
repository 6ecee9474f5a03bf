"""Lowers a specialised kernel to PTX, in which a warp is a SIMD group and a block a threadgroup."""

from __future__ import annotations

import sys
from collections.abc import Iterable

from .. import bounds, pipeline
from ..ir import cfg, edit, effects, entry
from ..ir.cfg import Graph
from ..ir.parser import Reader
from ..ir.printer import print_module
from ..ir.products import read_first_products
from ..ir.threadgroup import STAGING
from ..ir.types import CONSTANT, DEVICE
from ..ir.values import Module, Value
from ..passes.copies import expand_copies
from ..passes.divergence import Divergence
from ..passes.fusion import fuse_products
from ..passes.intrinsics import expand_intrinsics
from ..passes.loops import normalise_loops
from ..passes.scalarise import scalarise
from ..pipeline import function_pass, module_pass, state_pass
from ..records import BoundsPlan, Coarsening, PtxCode
from ..textures.expand import expand_textures
from . import abi, checks, native
from .arithmetic import choose_instructions
from .batching import batch_threads
from .coarsening import coarsen, offer_coarsenings, pipeline_loops, stagger_loads, swizzle_rings
from .converge import converge
from .conversions import convert_by_adding
from .hazards import keep_lock_step
from .inputs import Turn, bind_inputs
from .lanes import LaneOrder
from .matrices import MOST_FACTORS, expand_products
from .memory import Memory
from .merging import merge_accesses, test_early_loads
from .parameters import Signature, bind_memory
from .ragged import unroll_ragged_loops
from .unrolling import hint_unrolling
from .variant import Variant
from .warp import lower_primitives

__all__ = ["Variant", "abi", "lower", "precompile"]

_RECURSION_LIMIT = 20_000  # expressions and nested branches are walked recursively


class _Lowering(pipeline.State):
    """Each field is there once the pass that makes it has run."""

    plan: BoundsPlan
    signature: Signature
    lane_order: LaneOrder
    memory: Memory
    graph: Graph
    divergence: Divergence
    in_lock_step: bool  # it has accesses whose order only lock step gives
    batch: int
    shared_bytes: int

    def __init__(self, module: Module, capability: int, variant: Variant) -> None:
        super().__init__(module)
        self.kernel = module.functions[entry.NAME]
        for function in module.functions.values():
            if function is not self.kernel:  # a pure one, which would take minutes inline
                function.attributes = "noinline nounwind"
        self.capability = capability
        self.variant = variant
        # The host shapes the blocks by this, so it is asked before any code is left out.
        self.independent = not entry.observes_group(module)
        self.turn: Turn | None = None
        self.stage_sizes: dict[str, int] = {}  # of the tiles that `cp.async` fills
        self.offers: list[Coarsening] = []

    def outer_values(self) -> Iterable[Value]:
        return (*self.turn, *self.signature.arguments) if self.turn else ()

    def analyse_memory(self) -> Memory:
        return Memory(self.module, self.kernel, self.variant)


def _check_bounds(state: _Lowering) -> None:
    variant = state.variant
    state.plan = bounds.check(
        state.module, variant.policy, variant.group_size, variant.threadgroup_lengths
    )


def _end_waits_on_error(state: _Lowering) -> None:
    checks.end_waits_on_error(state.kernel, state.analyse_memory(), state.plan)


def _fuse_products(state: _Lowering, most_factors: int = MOST_FACTORS) -> None:
    """Not past a write, after which their factors could not be loaded again."""
    fuse_products(
        state.kernel,
        most_factors,
        lambda i: effects.writes(i) and not i.calls(effects.SIMD_BARRIER),
    )


def _coarsen(state: _Lowering) -> None:
    module, variant = state.module, state.variant
    if variant.coarsening:
        state.stage_sizes = coarsen(module, variant, state.capability)
        _fuse_products(state, len(list(state.kernel.instrs())))
    elif variant.group_size and not state.independent and not state.plan["tracks"]:
        state.offers = offer_coarsenings(module, variant, state.capability)


def _mark_early_loads(state: _Lowering) -> None:
    state.analyse_memory().mark_early_loads()


def _pipeline_loops(state: _Lowering) -> None:
    if state.variant.coarsening:
        stagger_loads(state.kernel)
        pipeline_loops(state.kernel, state.analyse_memory(), state.variant.has_few_warps)


def _expand_products(state: _Lowering) -> None:
    varying = state.divergence.varying
    state.lane_order = expand_products(state.kernel, state.capability, state.memory, varying)


def _swizzle_rings(state: _Lowering) -> None:
    if state.stage_sizes:
        swizzle_rings(state.kernel, state.stage_sizes, state.variant.group_size, state.lane_order)


def _trust_references(state: _Lowering) -> None:
    if state.variant.whole:
        checks.trust_references(state.kernel)


def _version_loops(state: _Lowering) -> None:
    checks.version_loops(
        state.module, state.analyse_memory, not state.independent, state.variant.is_plain
    )


def _version_blocks(state: _Lowering) -> None:
    checks.version_blocks(
        state.module, state.analyse_memory, not state.independent, state.variant.is_plain
    )


def _merge_accesses(state: _Lowering) -> None:
    merge_accesses(state.kernel, state.analyse_memory())


def _mark_accesses(state: _Lowering) -> None:
    state.memory = state.analyse_memory()
    state.memory.mark_accesses()


def _bind_inputs(state: _Lowering) -> None:
    state.signature = Signature(state.kernel, state.variant)
    parameters = state.signature.parameters
    state.turn = bind_inputs(state.kernel, parameters, state.variant, state.independent)


def _find_divergence(state: _Lowering) -> None:
    kernel, state.graph = state.kernel, normalise_loops(state.kernel)
    ignored = checks.rare_branches(kernel)
    state.divergence = Divergence(kernel, state.graph, state.memory.varying(), ignored)


def _keep_lock_step(state: _Lowering) -> None:
    state.in_lock_step = keep_lock_step(state.kernel, state.graph, state.divergence, state.memory)


def _hint_unrolling(state: _Lowering) -> None:
    hint_unrolling(state.kernel, state.graph, state.divergence)


def _converge(state: _Lowering) -> None:
    converge(state.kernel, state.graph, state.divergence)


def _batch_threads(state: _Lowering) -> None:
    assert state.turn
    allowed = state.independent and not state.in_lock_step
    state.batch = batch_threads(
        state.kernel, state.turn, state.memory, state.divergence.varying, allowed
    )


def _report_strays(state: _Lowering) -> None:
    checks.report_strays(state.kernel, state.signature, state.plan)


def _bind_memory(state: _Lowering) -> None:
    # Either may take more threadgroup memory than Metal allows.
    all_dynamic = state.plan["tracks"] or STAGING in state.module.globals
    all_dynamic |= bool(state.variant.coarsening)
    state.shared_bytes = bind_memory(state.module, state.signature, state.variant, all_dynamic)


def _lower_primitives(state: _Lowering) -> None:
    lower_primitives(state.kernel, state.lane_order, state.capability)


# Leave scalars and plain accesses, and say which of those may stray.
_FIRST_PASSES: list[pipeline.Pass[_Lowering]] = [
    function_pass(cfg.tidy),
    function_pass(read_first_products),
    function_pass(expand_copies),
    function_pass(scalarise),
    function_pass(expand_intrinsics, native=("llvm.nvvm.",)),
    function_pass(edit.remove_dead_code),
    state_pass(_check_bounds),
]
_PASSES: list[pipeline.Pass[_Lowering]] = [
    state_pass(_end_waits_on_error),
    function_pass(choose_instructions),
    state_pass(_fuse_products),
    # Free the usual case of checks, and make its accesses wide.
    state_pass(_trust_references),
    state_pass(_coarsen),  # a head goes on after a stray read, so its writes need their own checks
    module_pass(checks.drop_repeated_checks),
    state_pass(_mark_early_loads),
    state_pass(_version_loops),
    state_pass(_version_blocks),
    state_pass(_merge_accesses),
    state_pass(_pipeline_loops),
    function_pass(test_early_loads),
    function_pass(convert_by_adding),
    state_pass(_mark_accesses),
    # Make a warp behave as a SIMD group does.
    state_pass(_bind_inputs),
    state_pass(_find_divergence),
    state_pass(_keep_lock_step),
    state_pass(_hint_unrolling),
    state_pass(_expand_products),
    state_pass(_swizzle_rings),
    state_pass(_converge),
    state_pass(_batch_threads),
    # Spell out all that LLVM does not know.
    module_pass(checks.guard_accesses),
    state_pass(_report_strays),
    state_pass(_bind_memory),
    state_pass(_lower_primitives),
    function_pass(unroll_ragged_loops),
]


def lower(ir: str, capability: int, variant: Variant) -> PtxCode:
    """`capability` is 90 for a GPU of compute capability 9.0."""
    sys.setrecursionlimit(max(sys.getrecursionlimit(), _RECURSION_LIMIT))
    capability = native.target_for(capability)
    with native.compiler(capability) as llvm:
        state = _checked(ir, capability, variant)
        if _should_track(state):
            state = _checked(ir, capability, variant._replace(policy=bounds.Policy.TRACK))
        pipeline.run("ptx", _PASSES, state)
        dump = pipeline.dump_texts("ptx-text", entry.NAME)
        text = llvm.output(print_module(state.module, locations=False).encode()).decode()
    text = native.mend(text)
    dump("kernel.ptx", text)
    # Code for blocks of any size cannot tell the assembler how many registers it may take.
    has_loops = bool(state.graph.loops) and (state.independent or bool(variant.group_size))
    has_loops &= state.batch == 1 and not variant.coarsening  # those have their registers already
    needs_ir = _may_need_rehearsal(state.plan) or state.offers
    return PtxCode(
        text,
        state.batch,
        state.shared_bytes,
        has_loops,
        state.plan,
        ir if needs_ir else "",
        state.offers,
    )


def precompile(ir: str, policy: bounds.Policy) -> dict[int, PtxCode]:
    """Portable code by capability. A GPU runs the highest that is not above its own."""
    gains = "bfloat" in ir or ".tf32_" in ir
    capabilities = native.CAPABILITIES if gains else native.CAPABILITIES[:1]
    return {each: lower(ir, each, Variant(policy=policy)) for each in capabilities}


def _checked(ir: str, capability: int, variant: Variant) -> _Lowering:
    # CUDA's constant bank is small, and Metal's `constant` is not.
    module = Reader(ir, spaces={CONSTANT: DEVICE}).module()
    module = expand_textures(module, "cuda", variant.textures)
    return pipeline.run("ptx-bounds", _FIRST_PASSES, _Lowering(module, capability, variant))


def _may_need_rehearsal(plan: BoundsPlan) -> bool:
    reads = (site for site in plan["sites"] if site["access"] == "read")
    return not plan["tracks"] and not all(site["fatal"] for site in reads)


def _should_track(state: _Lowering) -> bool:
    """Nobody waits for most dispatches, and a later rehearsal would find their arrays changed."""
    plan, variant = state.plan, state.variant
    if not (_may_need_rehearsal(plan) and plan["tracks_in_registers"]):
        return False
    if plan["decided_indirectly"] or plan["lists_arrays"]:
        return True
    if not variant.portable:
        return any(variant.value_offset(index) is None for index in plan["deciding"])
    slots = map(entry.slot, state.kernel.arguments)
    return any(s.role == "device" and s.number in plan["deciding"] for s in slots)
