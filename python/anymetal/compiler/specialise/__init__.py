"""Turns one kernel of a library into one optimised function that every back end can lower.

Beside it there may be pure functions, which it calls: see calls/pure.py.
"""

from __future__ import annotations

from collections.abc import Callable

from .. import pipeline
from ..bounds.hiding import users_functions
from ..bounds.variables import guard_components
from ..ir import edit, entry
from ..ir.printer import print_module
from ..ir.types import I32
from ..ir.values import Module
from ..pipeline import Pass, state_pass
from ..records import Reflection, Specialised
from ..textures.facts import tests_for_null
from . import builtins
from .conditions import flatten_conditions
from .construction import wait_after_initialisers
from .facts import find_facts, reject_unsupported
from .optimise import LITTLE, MUCH, has_private_arrays, optimise
from .passes import PREPARE, SIMPLIFY, Request, Specialising, hide_variables, keep_calls
from .rows import hint_row_loops

_MOST_FOR_A_CPU = 8000  # instructions, each of which becomes several that are 32 lanes wide


def warm_up() -> None:
    """Start work that most kernels will need, and return at once."""
    builtins.prefetch("cpu")


def _wait_after_initialisers(state: Specialising) -> None:
    wait_after_initialisers(state.module.functions[state.record["symbol"]])


def _guard_components(state: Specialising) -> None:
    for function in users_functions(state.module, state.request.reflection):
        guard_components(function)


def _unroll_for_gpu(state: Specialising) -> None:
    """On a GPU, private arrays are in slow memory."""
    if state.request.family == "cuda" and has_private_arrays(state.module):
        state.module = optimise(state.module, MUCH)


def _unroll_for_cpu(state: Specialising) -> None:
    if state.request.family == "cpu" and hint_row_loops(state.kernel):
        state.module = optimise(state.module, state.unrolling)


def _asks_for_unrolling(module: Module) -> bool:
    blocks = (block for function in module.functions.values() for block in function.blocks)
    return any("unroll" in block.terminator.flags for block in blocks)


def _flatten_conditions(state: Specialising) -> None:
    flatten_conditions(state.kernel)
    edit.remove_dead_code(state.kernel)


_BEGIN: list[Pass[Specialising]] = [
    *PREPARE,
    state_pass(_wait_after_initialisers),
    state_pass(_guard_components),
    state_pass(keep_calls),
    state_pass(hide_variables),
]
_FINISH: list[Pass[Specialising]] = [
    state_pass(_unroll_for_gpu),
    state_pass(_unroll_for_cpu),
    state_pass(_flatten_conditions),
]


def specialise(
    ir: str,
    reflection: Reflection,
    kernel: str,
    values: dict[int, bytes] | None,
    family: str,
    rename_file: Callable[[str], str] | None = None,
) -> Specialised:
    """The arguments are those of `Request`, and then what to call each source file."""
    state = Specialising(Request(ir, reflection, kernel, values, family))
    linked = pipeline.run("link", _BEGIN, state, kernel).module
    null_tested = tests_for_null(linked)  # before it is inlined
    pipeline.run("specialise", [*SIMPLIFY, *_FINISH], state, kernel)
    # LLVM limits each loop, but not a nest whose inner loops it unrolls after the outer one.
    is_large = family == "cpu" and sum(1 for _ in state.kernel.instrs()) > _MOST_FOR_A_CPU
    if is_large and _asks_for_unrolling(linked):
        state.module, state.unrolling = linked, LITTLE
        pipeline.run("specialise", [*SIMPLIFY, *_FINISH], state, kernel)
    reject_unsupported(state.module, state.record, reflection["constants"])
    if rename_file:
        edit.rename_files(state.module, rename_file)
    entry.argument(state.kernel, entry.GUARDED, I32)
    facts = find_facts(state.module, state.record)
    if facts.get("takes_textures"):
        facts["tests_for_null"] = null_tested
    return Specialised(facts, print_module(state.module))
