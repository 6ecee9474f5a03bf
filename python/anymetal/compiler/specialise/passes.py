"""The passes that take a kernel from its library to one function. The sanitizer runs them too."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import NamedTuple

from .. import toolchain
from ..bounds.hiding import HiddenVariables
from ..bounds.kept_pointers import choose_kept_pointers
from ..bounds.variables import Report, guard_variables, mark_outside, unsettled_variables
from ..ir import effects, entry
from ..ir.library import LibraryReader
from ..ir.origins import Origin
from ..ir.parser import Reader
from ..ir.values import Function, Module
from ..pipeline import Pass, State, function_pass, module_pass, state_pass
from ..records import Reflection
from . import constants
from .arithmetic import define_arithmetic
from .calls.pointers import resolve_function_pointers
from .calls.pure import inline_constant_calls, inline_idle_calls, keep_pure_calls
from .calls.recursion import flatten_recursion, lay_out_stacks
from .construction import construct_at_start
from .irreducible import make_reducible
from .link import Linker
from .log import connect_log
from .long_blocks import cut_long_blocks
from .loop_exits import keep_exit_paths_in_loops
from .optimise import USUAL, optimise
from .tensors import bind_simdgroup, define_products
from .traps import mark_assertions, mark_traps, report_traps
from .wrapper import wrap


class Request(NamedTuple):
    ir: str
    reflection: Reflection
    kernel: str
    values: dict[int, bytes] | None  # function constants by index; None leaves them to run time
    family: str  # names a folder of metal/builtins


@functools.lru_cache(maxsize=2)
def _reader(ir: str) -> Reader:
    return LibraryReader(ir, hidden=toolchain.metal_dir())


class Specialising(State):
    """It starts as the kernel with all that it calls, as it was written."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.record = next(k for k in request.reflection["kernels"] if k["name"] == request.kernel)
        self.reader = _reader(request.ir)
        linker = Linker(self.reader, request.family)
        linker.require(self.record["symbol"])
        self.initialisers = linker.require_initialisers()
        super().__init__(linker.module)
        self.unrolling = USUAL
        self.reporter: Callable[[Module, dict[Origin, str]], Report] = mark_outside
        self.hidden = HiddenVariables()
        self.is_stale = False  # a pass has left work for the optimiser
        self.has_unsettled_variables = False

    @property
    def kernel(self) -> Function:
        return self.module.functions[entry.NAME]


def _keep_exit_paths_in_loops(state: Specialising) -> None:
    if not state.request.reflection.get("optimised"):
        for function in state.module.functions.values():
            keep_exit_paths_in_loops(function)


def _define_products(state: Specialising) -> None:
    define_products(state.module, state.request.family)


def _bind_simdgroup(state: Specialising) -> None:
    bind_simdgroup(state.kernel)


def _wrap(state: Specialising) -> None:
    state.module.functions[entry.NAME] = wrap(state.module, state.record, state.initialisers)


def _define_constants(state: Specialising) -> None:
    constants.define(state.module, state.request.reflection["constants"], state.request.values)
    constants.derive_tables_of_pointers(state.module, state.reader)


def hide_variables(state: Specialising) -> None:
    state.hidden.hide(state.module, state.request.reflection)


def keep_calls(state: Specialising) -> None:
    keep_pure_calls(state.module, state.request.reflection)


def _inline_constant_calls(state: Specialising) -> None:
    state.is_stale |= inline_constant_calls(state.module)


def _inline_idle_calls(state: Specialising) -> None:
    state.is_stale |= inline_idle_calls(state.module)


def _helpers(module: Module) -> list[Function]:
    """The functions that the optimiser has left, and that the back ends cannot take."""
    found = (function for function in module.functions.values() if not function.exported)
    return [function for function in found if not function.name.startswith(effects.PURE)]


def _optimise(state: Specialising) -> None:
    state.module, state.is_stale = optimise(state.module, state.unrolling), False


def _optimise_again(state: Specialising) -> None:
    if state.is_stale:
        _optimise(state)


def _resolve_function_pointers(state: Specialising) -> None:
    state.is_stale |= resolve_function_pointers(state.module)


def _guard_recursive_functions(state: Specialising) -> None:
    """A variable that the optimiser can then turn into values needs no room on the stack."""
    module = state.module
    for function in _helpers(module):
        state.is_stale |= make_reducible(function)
        if names := state.hidden.reveal_own(function):
            guard_variables(module, state.reporter(module, names), function.name)
            state.is_stale = True


def _flatten_recursion(state: Specialising) -> None:
    if _helpers(state.module):
        flatten_recursion(state.module)
        state.is_stale = True


def _lay_out_stacks(state: Specialising) -> None:
    lay_out_stacks(state.kernel)


def _report_traps(state: Specialising) -> None:
    report_traps(state.module, state.kernel)


def _connect_log(state: Specialising) -> None:
    state.is_stale |= connect_log(state.kernel)


def _make_derived_constants_private(state: Specialising) -> None:
    if copies := constants.make_derived_ones_private(state.module):
        state.hidden.hide_indexed(state.module, copies)
        state.is_stale = True


def _make_reducible(state: Specialising) -> None:
    state.is_stale |= make_reducible(state.kernel)


def _guard_variables(state: Specialising) -> None:
    names = state.hidden.reveal(state.module)
    state.is_stale |= guard_variables(state.module, state.reporter(state.module, names))
    state.is_stale |= bool(names) | choose_kept_pointers(state.module)
    # The next run may find out where more pointers lead. What they lead to stays hidden from it.
    unsettled = unsettled_variables(state.module) if state.is_stale else set()
    state.hidden.hide_more(
        state.module, {variable: names.get(variable, "") for variable in unsettled}
    )
    state.has_unsettled_variables = bool(unsettled)


def _guard_remaining_variables(state: Specialising) -> None:
    if state.has_unsettled_variables:
        names = state.hidden.reveal(state.module)
        state.is_stale = guard_variables(state.module, state.reporter(state.module, names))
        state.is_stale |= bool(names)


# Makes the function that ir/entry.py describes, and defines what the optimiser would assume.
PREPARE: list[Pass[Specialising]] = [
    state_pass(_define_products),
    function_pass(mark_traps),
    module_pass(mark_assertions),
    state_pass(_keep_exit_paths_in_loops),
    function_pass(define_arithmetic),
    function_pass(cut_long_blocks),
    state_pass(_wrap),
    module_pass(construct_at_start),
    state_pass(_define_constants),
]

# After `hide_variables`: leaves one function, whose loops each have one entry and whose private and
# constant variables are guarded. It does not change the module that it starts from.
SIMPLIFY: list[Pass[Specialising]] = [
    state_pass(_optimise),
    state_pass(_resolve_function_pointers),
    state_pass(_optimise_again),
    state_pass(_guard_recursive_functions),
    state_pass(_optimise_again),
    state_pass(_flatten_recursion),
    state_pass(_optimise_again),
    state_pass(_bind_simdgroup),
    state_pass(_make_derived_constants_private),
    state_pass(_make_reducible),
    state_pass(_optimise_again),
    state_pass(_report_traps),
    state_pass(_connect_log),
    state_pass(_guard_variables),
    state_pass(_inline_constant_calls),
    state_pass(_optimise_again),
    state_pass(_inline_idle_calls),
    state_pass(_optimise_again),
    state_pass(_guard_remaining_variables),
    state_pass(_optimise_again),
    state_pass(_lay_out_stacks),
]
