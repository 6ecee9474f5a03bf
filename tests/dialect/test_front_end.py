"""Our front end gives each shader of the table Apple's verdict, at the line that is at fault."""

import re

import pytest

from anymetal.compiler.errors import ShaderError
from anymetal.compiler.frontend import compile_source

from .verdicts import cases

NAME = "case.metal"


def each(verdict):
    chosen = [case for case in cases() if case.verdict == verdict]
    return pytest.mark.parametrize("case", chosen, ids=[case.name for case in chosen])


def warnings_of(case):
    version = int(case.version.replace(".", "")) * 10
    options = {"defines": {}, "include_dirs": [], "fast_math": True, "language_version": version}
    return compile_source(case.source.encode(), NAME, options).warnings


@each("accepted")
def test_what_apple_accepts_compiles_with_no_warning(case):
    assert warnings_of(case) == ""


@each("warns")
def test_what_apple_warns_about_is_a_warning_at_its_line(case):
    lines = re.findall(rf"(?m)^{NAME}:(\d+):\d+: warning: ", warnings_of(case))
    assert lines, case.source
    assert all(int(line) in case.lines for line in lines), case.source


@each("refused")
def test_what_apple_refuses_is_an_error_at_its_line(case):
    with pytest.raises(ShaderError) as caught:
        warnings_of(case)
    assert caught.value.file == NAME
    assert caught.value.line in case.lines, caught.value.text
