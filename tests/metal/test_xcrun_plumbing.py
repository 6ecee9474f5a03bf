"""The tests that need Apple's compiler run, pass and fail as they should, here on a mock of it."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from ..dialect.verdicts import cases
from ..mock_xcrun import MockXcrun

ROOT = Path(__file__).parents[2]
SHIPPED = ["tests/test_shipped_xcrun.py", "-k", "README"]


@pytest.fixture
def outcomes(tmp_path):
    """Runs pytest, and counts. `then` is a shell command that follows the mock."""

    def run(arguments, newest="metal4.1", then=None):
        mock = MockXcrun(tmp_path, newest)
        if then:
            (tmp_path / "xcrun").rename(tmp_path / "plain")
            (tmp_path / "xcrun").write_text(f'#!/bin/sh\n"$(dirname "$0")/plain" "$@"\n{then}\n')
            (tmp_path / "xcrun").chmod(0o755)
        env = {**os.environ, **mock.variables}
        env.pop("PYTEST_XDIST_WORKER", None)
        command = [sys.executable, "-m", "pytest", "-q", "-pno:cacheprovider", *arguments]
        command.append(f"--kernel-cache={env['ANYMETAL_CACHE_DIR']}")
        done = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, check=False)
        summary = done.stdout.decode().splitlines()[-1]
        return {
            word: int(n) for n, word in re.findall(r"(\d+) (passed|failed|skipped|error)", summary)
        }

    return run


def test_a_shipped_shader_is_given_at_each_version_that_xcode_has(outcomes):
    assert outcomes(SHIPPED, newest="metal3.2") == {"passed": 4, "skipped": 2}


def test_a_warning_of_apples_fails_a_shipped_shader(outcomes):
    chosen = [*SHIPPED[:-1], "README and 3.2"]
    assert outcomes(chosen, then="echo 'a.metal:1:1: warning: unused' >&2") == {"failed": 1}


def test_without_apples_compiler_nothing_is_said_to_pass(outcomes):
    assert outcomes(SHIPPED, newest=None) == {"skipped": 6}


@pytest.mark.parametrize(
    ("then", "expected"),
    [(None, {"passed": 3}), ("true", {"passed": 2, "failed": 1})],
    ids=["agrees", "accepts everything"],
)
def test_each_kind_of_verdict_in_the_table_is_tried(outcomes, then, expected):
    one_of_each = {case.verdict: case.name for case in cases() if not case.only_ours}
    test = "tests/dialect/test_xcrun.py::test_apple_gives_the_verdict"
    assert outcomes([f"{test}[{name}]" for name in one_of_each.values()], then=then) == expected
