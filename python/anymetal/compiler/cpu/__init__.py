"""Lowers a specialised kernel to SIMD code, in which a vector holds one value of a SIMD group.

lowering.py has the list of passes. native.py then runs LLVM and the linker.
"""

from __future__ import annotations

import sys

from .. import pipeline
from ..bounds import Policy
from ..ir.parser import Reader
from ..ir.printer import print_module
from ..records import Kernel, LaneLayout, NativeCode
from ..textures.facts import takes_textures
from ..textures.known import NOTHING_KNOWN, Known
from .access_kinds import Access
from .lowering import PASSES, Lowering
from .native import assemble, native_compiler
from .targets import TARGETS, Target

__all__ = ["TARGETS", "accesses", "assembly", "lower"]

_RECURSION_LIMIT = 20_000  # expressions and nested branches are walked recursively


def lower(
    ir: str,
    target: str,
    layout: LaneLayout,
    system: str,
    policy: Policy = Policy.CHECK,
    textures: Known = NOTHING_KNOWN,
) -> NativeCode:
    with native_compiler(TARGETS[target], system) as compile_:
        done = _run_passes(ir, TARGETS[target], layout, policy, textures)
        image = compile_(print_module(done.module, locations=False), done.effort())
        return NativeCode(image, done.scratch_bytes, done.waits, done.plan)


def assembly(ir: str, target: str, layout: LaneLayout, system: str) -> str:
    """The code that `lower` makes, for people to read."""
    module = _run_passes(ir, TARGETS[target], layout, Policy.CHECK).module
    return assemble(print_module(module, locations=False), TARGETS[target], system)


def accesses(ir: str, kernel: Kernel, target: str, layout: LaneLayout) -> list[Access]:
    """What `lower` makes of the loads and stores."""
    return _run_passes(ir, TARGETS[target], layout, Policy.OFF).kinds.by_line(kernel)


def _run_passes(
    ir: str, target: Target, layout: LaneLayout, policy: Policy, textures: Known = NOTHING_KNOWN
) -> Lowering:
    sys.setrecursionlimit(max(sys.getrecursionlimit(), _RECURSION_LIMIT))
    module = Reader(ir).module()
    if takes_textures(module):
        from ..textures.expand import expand_textures  # other kernels do not wait for this

        module = expand_textures(module, "cpu", textures)
    return pipeline.run("cpu", PASSES, Lowering(module, target, layout, policy))
