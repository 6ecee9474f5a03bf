"""The suppression file, the command that writes one, and findings as JSON."""

import codecs
import json
import subprocess
import sys

import numpy as np
import pytest

import anymetal

SHADER = """kernel void two(device int* out, const device int* x,
                uint i [[thread_position_in_grid]]) {
  out[0] = i / 32;
  out[i + 1] = x[i];  // a "quote", a\ttab and é
}"""
RACE, STRAY = ("race", 3), ("out-of-bounds", 4)
PROGRAM = """
import pathlib, anymetal, numpy as np
for source in (pathlib.Path("my shaders/two [1].metal"), pathlib.Path("text").read_text()):
    kernel = anymetal.compile_shader(source).two
    kernel(np.zeros(65, np.int32), np.ones(63, np.int32), threads=64, group_size=64)
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    (folder / "my shaders").mkdir()
    (folder / "my shaders/two [1].metal").write_text(SHADER)
    (folder / "text").write_text(SHADER)
    (folder / "program.py").write_text(PROGRAM)
    return folder


@pytest.fixture
def found(project, tmp_path, monkeypatch):
    """The findings that are left with those rules."""

    def run(rules):
        (tmp_path / "rules").write_bytes(rules if isinstance(rules, bytes) else rules.encode())
        monkeypatch.setenv("ANYMETAL_SUPPRESSIONS", str(tmp_path / "rules"))
        kernel = anymetal.compile_shader(project / "my shaders/two [1].metal", sanitize=True).two
        out = np.zeros(65, np.int32)
        try:
            kernel(out, np.ones(63, np.int32), threads=64, group_size=64)
        except anymetal.SanitizerError as error:
            return {(finding.kind, finding.line) for finding in error.findings}
        assert out[1:].tolist() == [1] * 63 + [0]
        return set()

    return run


@pytest.mark.parametrize(
    ("rules", "left"),
    [
        ("", {RACE, STRAY}),
        ("# kind=race", {RACE, STRAY}),
        ("kind=race", {STRAY}),
        ("kind=race  # why\n\n\tkind=out-of-*", set()),
        ("kernel=tw?", set()),
        ("kernel=tw", {RACE, STRAY}),
        ("variable=x", {RACE}),
        ("kind=race variable=x", {RACE, STRAY}),
        ("file=*.metal line=4", {RACE}),
        ("line=1-3", {STRAY}),
        (r'file="my shaders/two \[1].metal"', set()),
        ('file="shaders/*"', {RACE, STRAY}),
        (codecs.BOM_UTF8 + b"kind=race\r\nline=4\r\n", set()),
        (b"# caf\xe9\rkind=race\r", {STRAY}),
    ],
)
def test_a_rule_suppresses_the_findings_that_match_all_its_words(found, rules, left):
    assert found(rules) == left


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ("\nrace", "rules:2: expected a word such as kind=race, got 'race'"),
        ("kernels=two", "there is no key 'kernels'; did you mean 'kernel'"),
        ("kind=", "got 'kind='"),
        ("line=4-2", "expected a line such as 12 or 12-20, got '4-2'"),
        ("kind=a kind=b", "'kind' is given twice"),
        ('file="a', "a quote is not closed"),
        ("kind=race".encode("utf-16"), "is UTF-16"),
    ],
)
def test_a_bad_rule_is_an_error_with_its_line(found, rules, message):
    with pytest.raises(ValueError, match=message):
        found(rules)


def test_a_missing_file_is_an_error_even_without_findings(monkeypatch):
    monkeypatch.setenv("ANYMETAL_SUPPRESSIONS", "/no/such/rules")
    with pytest.raises(ValueError, match="cannot read the suppressions in '/no/such/rules'"):
        anymetal.compile_shader("kernel void k() {}", sanitize=True).k(threads=1)


def test_each_finding_goes_to_the_json_file_once(found, project, tmp_path, monkeypatch):
    monkeypatch.setenv("ANYMETAL_FINDINGS", str(tmp_path / "new/found.json"))
    for _ in range(2):
        found("kind=race # why")
    stray, race = json.loads((tmp_path / "new/found.json").read_text())
    assert (race["kind"], race["suppressed_by"], race["other"]["line"]) == ("race", "kind=race", 3)
    assert stray.pop("message").startswith("read of element 63")
    assert stray.pop("advice")
    assert stray == {
        "kind": "out-of-bounds", "kernel": "two", "file": str(project / "my shaders/two [1].metal"),
        "line": 4, "column": 16, "source_line": SHADER.split("\n")[3], "variable": "x",
        "offset": 4 * 63, "operation": "read", "thread": [63, 0, 0], "threadgroup": [0, 0, 0],
        "other": None, "count": 1, "suppressed_by": None,
    }  # fmt: skip


def test_another_programs_file_is_left_alone(found, tmp_path, monkeypatch):
    (tmp_path / "mine.json").write_text('[\n{"mine": 1}\n]\n')
    monkeypatch.setenv("ANYMETAL_FINDINGS", str(tmp_path / "mine.json"))
    with pytest.raises(RuntimeError, match="is no file of anymetal's findings"):
        found("")
    assert json.loads((tmp_path / "mine.json").read_text()) == [{"mine": 1}]


def python(project, *words):
    command = [sys.executable, *map(str, words)]
    return subprocess.run(command, cwd=project, capture_output=True, text=True, check=False)


def test_one_run_writes_the_rules_that_make_a_program_pass(project, tmp_path, monkeypatch):
    rules = tmp_path / "known.txt"
    rules.write_text("kernel=two line=3 file=<source>")
    command = ["-m", "anymetal", "suppress", rules, "--", sys.executable, "program.py"]
    assert python(project, *command).stdout == f"added 3 rules to {rules}\n"
    assert [line.partition("  # ")[0] for line in rules.read_text().splitlines()] == [
        "kernel=two line=3 file=<source>",
        "kind=out-of-bounds kernel=two variable=x file=<source> line=4",
        r'kind=out-of-bounds variable=x file="my shaders/two \[1].metal" line=4',
        r'kind=race variable=out file="my shaders/two \[1].metal" line=3',
    ]
    assert "added 0 rules" in python(project, *command).stdout

    monkeypatch.setenv("ANYMETAL_SANITIZE", "1")
    monkeypatch.setenv("ANYMETAL_FINDINGS", str(tmp_path / "found.json"))
    assert "SanitizerError" in python(project, "program.py").stderr
    monkeypatch.setenv("ANYMETAL_SUPPRESSIONS", str(rules))
    assert python(project, "program.py").returncode == 0

    coarse = tmp_path / "coarse.txt"
    python(project, *command[:3], coarse, "--by", "kind", "--findings", tmp_path / "found.json")
    assert [line.split()[0] for line in coarse.read_text().splitlines()] == [
        "kind=out-of-bounds",
        "kind=race",
    ]


def test_the_lines_of_a_metal_kernel_are_those_of_its_report(tmp_path, monkeypatch):
    monkeypatch.setenv("ANYMETAL_SANITIZE", "1")
    kernel = anymetal.metal_kernel("past", ["x"], ["out"], "uint i = 9;\nout[0] = x[i];")
    call = {"grid": (1, 1, 1), "threadgroup": (1, 1, 1)}
    call |= {"inputs": [np.ones(9, np.float32)], "output_shapes": [(1,)]}
    with pytest.raises(anymetal.SanitizerError, match="<past source>:2:"):
        kernel(**call, output_dtypes=[np.float32])
    (tmp_path / "rules").write_text('file="<past source>" line=2')
    monkeypatch.setenv("ANYMETAL_SUPPRESSIONS", str(tmp_path / "rules"))
    assert kernel(**call, output_dtypes=[np.float32])[0] == 0
