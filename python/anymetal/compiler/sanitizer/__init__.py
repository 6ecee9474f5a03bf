"""Makes a kernel report what it does to the sanitizer's run time, in csrc/backends/cpu/sanitizer.

The optimiser would delete or merge some of the very accesses that are wrong, so variables are
hidden from it at first. The result is ordinary kernel IR with host calls, and goes through
the vectoriser like any other.
"""

from __future__ import annotations

import functools
import json
from typing import Any

from .. import pipeline
from ..bounds import Policy
from ..frontend.columns import Columns
from ..ir import cfg, edit, entry
from ..ir.printer import print_module
from ..ir.waiting import mark_waits
from ..passes.dependences import note_dependences
from ..passes.scalarise import scalarise
from ..pipeline import Pass, function_pass, module_pass, state_pass
from ..records import Facts, LaneLayout, Reflection, Specialised
from ..specialise.facts import find_facts, reject_unsupported
from ..specialise.passes import PREPARE, SIMPLIFY, Request, Specialising, hide_variables, keep_calls
from ..textures.expand import expand_textures
from ..textures.facts import takes_textures, tests_for_null
from ..textures.known import NOTHING_KNOWN
from . import alignments
from .accesses import report_accesses, split_accesses
from .barriers import mark_alternatives, report_barriers
from .coherence import find_incoherent_accesses, mark_coherent_pointers
from .coverage import Coverage
from .direct_loads import find_direct_loads
from .host import Host
from .shared_memory import HiddenSharedMemory
from .undefined import follow_undefined_values
from .values.declarations import Declarations
from .values.matrices import report_divergent_matrices
from .values.numerics import mark_numerics
from .values.operations import mark_operations
from .values.outputs import follow_outputs
from .values.suspects import tidy_suspects
from .values.unwritten import find_unwritten_reads
from .values.wraps import find_wrapping_indices
from .variables import report_to_host
from .word_stores import join_narrow_stores

__all__ = ["instrument", "lower"]


class _Instrumenting(Specialising):
    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self.host = Host()
        self.declarations = Declarations()
        self.coverage = Coverage()
        self.shared = HiddenSharedMemory()
        self.reporter = functools.partial(report_to_host, self.host)
        self.tests_for_null = tests_for_null(self.module)  # before its calls are inlined
        self.texture_facts: Facts | None = None


def _expand_textures(state: _Instrumenting) -> None:
    """For any format, so that one piece of code serves every dispatch."""
    if takes_textures(state.module):
        state.texture_facts = find_facts(state.module, state.record)
        state.module = expand_textures(state.module, "cpu", NOTHING_KNOWN, is_sanitized=True)


def _mark_declarations(state: _Instrumenting) -> None:
    state.declarations.mark(state.module, state.request.reflection, state.reader.metadata)


def _mark_coherent_pointers(state: _Instrumenting) -> None:
    mark_coherent_pointers(state.module, state.record, state.request.reflection)


def _find_incoherent_accesses(state: _Instrumenting) -> None:
    reflection = state.request.reflection
    state.host.incoherent = find_incoherent_accesses(state.kernel, state.record, reflection)


def _find_unwritten_reads(state: _Instrumenting) -> None:
    find_unwritten_reads(state.kernel, state.declarations.variables, state.host)


def _follow_outputs(state: _Instrumenting) -> None:
    count = state.request.reflection.get("new_outputs", 0)
    follow_outputs(state.kernel, state.record, count, state.host)


def _find_facts(state: _Instrumenting) -> Facts:
    facts = find_facts(state.module, state.record)
    if earlier := state.texture_facts:
        parameters = state.record["parameters"]
        for key in ("used", "written"):
            handles = (p for p in earlier[key] if parameters[p]["role"] in entry.HANDLE_ROLES)
            facts[key] = sorted({*facts[key], *handles})
        facts["takes_textures"], facts["looks_up_textures"] = True, earlier["looks_up_textures"]
        facts["writes_indirectly"] = earlier["writes_indirectly"]
        facts["tests_for_null"] = state.tests_for_null
    return facts


_SIMPLIFY: list[Pass[_Instrumenting]] = [
    module_pass(mark_operations),
    Pass("mark_numerics", lambda s: mark_numerics(s.module, s.request.reflection)),
    state_pass(_mark_coherent_pointers),
    *PREPARE,
    module_pass(alignments.note_copies),
    module_pass(mark_alternatives),
    state_pass(_mark_declarations),
    state_pass(keep_calls),
    state_pass(hide_variables),
    Pass("hide_shared_memory", lambda s: s.shared.hide(s.module)),
    *SIMPLIFY,
    state_pass(_expand_textures),
    module_pass(alignments.drop_idle_notes),
    Pass("reveal_shared_memory", lambda s: s.shared.reveal(s.module)),
]
_INSTRUMENT: list[Pass[_Instrumenting]] = [
    module_pass(split_accesses),
    function_pass(cfg.tidy),
    function_pass(scalarise),
    function_pass(edit.remove_dead_code),
    module_pass(tidy_suspects),
    state_pass(_find_incoherent_accesses),
    function_pass(mark_waits),
    Pass("report_accesses", lambda s: report_accesses(s.module, s.record, s.host)),
    Pass("report_barriers", lambda s: report_barriers(s.kernel, s.host)),
    function_pass(edit.remove_dead_code),
    state_pass(_find_unwritten_reads),
    Pass("report_divergent_matrices", lambda s: report_divergent_matrices(s.kernel, s.host)),
    Pass("find_wrapping_indices", lambda s: find_wrapping_indices(s.kernel, s.host)),
    state_pass(_follow_outputs),
    Pass("note_dependences", lambda s: note_dependences(s.module, s.kernel)),
    Pass("follow_undefined_values", lambda s: follow_undefined_values(s.kernel, s.host)),
    Pass("join_narrow_stores", lambda s: join_narrow_stores(s.kernel, s.host)),
    Pass("find_direct_loads", lambda s: find_direct_loads(s.kernel, s.host)),
    Pass("connect_coverage", lambda s: s.coverage.connect(s.kernel, s.host)),
    Pass("connect_host", lambda s: s.host.connect(s.module)),
]


def instrument(
    ir: str,
    reflection: Reflection,
    kernel: str,
    values: dict[int, bytes] | None,
    with_coverage: bool = False,
    columns: Columns | None = None,
) -> Specialised:
    """As `specialise` does. The result's `ir` is for `lower` alone."""
    state = _Instrumenting(Request(ir, reflection, kernel, values, "cpu"))
    if with_coverage:
        state.coverage.mark(state.module)
    pipeline.run("specialise", _SIMPLIFY, state, kernel)
    reject_unsupported(state.module, state.record, reflection["constants"])
    facts = _find_facts(state)
    pipeline.run("sanitizer", _INSTRUMENT, state, kernel)
    if columns:
        for site in state.host.sites:
            site["column"] = columns.of(site["file"], site["line"], site["column"])
    instrumented = {"ir": print_module(state.module, False), **state.host.tables()}
    instrumented |= state.coverage.tables()
    return Specialised(facts, json.dumps(instrumented))


def lower(instrumented: str, target: str, row: int, system: str) -> dict[str, Any]:
    """Machine code for one lane layout, with the tables that explain its calls."""
    from .. import cpu

    record: dict[str, Any] = json.loads(instrumented)
    code = cpu.lower(record.pop("ir"), target, LaneLayout(row, False), system, Policy.OFF)
    return {**record, **code._asdict()}
