"""The options that go with the sanitizer: suppressions, findings as JSON, and coverage.

Each sets a variable, so that workers and the programs that tests start take part too.
"""

from __future__ import annotations

import math
import os
import re
from argparse import Namespace
from pathlib import Path

import pytest

_SUPPRESSIONS = "ANYMETAL_SUPPRESSIONS"
_PLUGIN = "anymetal-coverage"


def add_options(parser: pytest.Parser) -> None:
    add = parser.getgroup("anymetal").addoption
    about = "a file of rules for the sanitizer's findings that fail no test"
    add("--metal-suppressions", metavar="FILE", help=about)
    parser.addini("metal_suppressions", about)
    add("--metal-findings", metavar="FILE", help="write the sanitizer's findings there, as JSON")
    add("--metal-cov", action="store_true", help="sanitize, and show which lines of shaders ran")
    add(
        "--metal-cov-file",
        metavar="FILE",
        default="metal-coverage.info",
        help="where --metal-cov writes its lcov file (default: %(default)s)",
    )
    add(
        "--metal-cov-fail-under",
        metavar="PERCENT",
        type=float,
        help="with --metal-cov, fail if fewer of the lines and branches ran",
    )


def set_variable(config: pytest.Config, name: str, value: object) -> None:
    patch = pytest.MonkeyPatch()
    patch.setenv(name, str(value))
    config.add_cleanup(patch.undo)


def turn_on(config: pytest.Config, options: Namespace) -> None:
    """A second call changes nothing."""
    start = config.invocation_params.dir
    if options.metal_suppressions:
        set_variable(config, _SUPPRESSIONS, start / options.metal_suppressions)
    elif not os.environ.get(_SUPPRESSIONS) and (path := config.getini("metal_suppressions")):
        set_variable(config, _SUPPRESSIONS, config.rootpath / path)
    if options.metal_findings:
        _write_to(config, "ANYMETAL_FINDINGS", start / options.metal_findings, "[\n]\n")
    if options.metal_cov and not config.pluginmanager.has_plugin(_PLUGIN):
        coverage = _Coverage(start / options.metal_cov_file, options.metal_cov_fail_under)
        config.pluginmanager.register(coverage, _PLUGIN)
        _write_to(config, "ANYMETAL_COVERAGE", coverage.path, "")
        set_variable(config, "ANYMETAL_COVERAGE_TABLE", 0)
    if options.metal_cov_fail_under is not None and not options.metal_cov:
        raise pytest.UsageError("--metal-cov-fail-under needs --metal-cov")


def _write_to(config: pytest.Config, variable: str, path: Path, empty: str) -> None:
    """Starts the file afresh, unless the variable names it already, as it does for a worker."""
    if os.environ.get(variable) == str(path):
        return
    try:
        if path.exists() and not re.match(rb'SF:.*\nVER:|\[\n(]|{"kind")|\Z', path.read_bytes()):
            raise pytest.UsageError(f"{path} is no report of anymetal's: name another file")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(empty)
    except OSError as error:
        raise pytest.UsageError(f"cannot write {path}: {error.strerror}") from None
    set_variable(config, variable, path)


class _Coverage:
    def __init__(self, path: Path, least: float | None) -> None:
        self.path = path
        self._least = least
        self._summary = ""

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if hasattr(session.config, "workerinput") or session.config.option.collectonly:
            return
        from anymetal import _core

        table, percent = _core.coverage_summary(os.fsencode(self.path))
        self._summary = f"{table}lcov file: {self.path}"
        if self._least is not None and percent < self._least:
            share = math.floor(10 * percent) / 10
            self._summary += f"\nFAILED: {share}% of lines and branches ran, not {self._least:g}%"
            session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._summary:
            terminalreporter.write_sep("=", "Metal coverage")
            terminalreporter.write_line(self._summary)
