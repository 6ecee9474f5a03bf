"""Which lines and branches ran. A line's remark says what is expected of it."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import anymetal

HEADER = """template <typename T> T limited(T v) {
  if (v > 1000)  // taken 01
    return 1000;  // never
  return v;  // runs
}"""
SHADER = """#include <metal_stdlib>
#include "limit.h"
using namespace metal;
constant bool twice [[function_constant(0)]];
kernel void k(device int* out, uint i [[thread_position_in_grid]]) {
  int v = limited(int(i)) + limited(0.0f);  // runs
  if (i == 37)  // taken 11
    v += 100;  // runs
  if (twice)  // taken 01
    v *= 2;  // never
  v += i < 64 ? 1 : 2;  // taken 10
  switch (i % 2) {  // taken 0110
    case 0: v += 10; break;  // runs
    case 1: v += 20; break;  // runs
    case 2: v += 30; break;  // never
  }
  for (uint j = 64; j < i; ++j)  // taken 01
    v += out[j];  // never
  if (i > 3 && i > 99) {  // taken 1101
    return;  // never
  }
  out[i] = abs(v);  // runs
}
kernel void idle(device int* out) {
  *out = 1;  // never
}"""
TEST = """
import pathlib, anymetal, numpy as np, pytest

@pytest.mark.parametrize("n", [0, 1])
def test_k(n):
    kernel = anymetal.compile_shader(pathlib.Path("sides.metal")).k
    kernel(np.zeros(1, np.int32), n)
"""
SIDES = """kernel void k(device int* out, constant int& n) {
  if (n == 0)
    out[0] = 1;
  else if (n == 1)
    out[1] = 2;
  else
    out[0] = 3;
}"""


def records(path):
    """For each file of an lcov trace: whether each line ran, and the arms taken on each line."""
    found = {}
    for text in path.read_text().split("end_of_record\n")[:-1]:
        lines = {int(n): int(count) for n, count in re.findall(r"(?m)^DA:(\d+),(\d+)$", text)}
        arms = {}
        for n, count in re.findall(r"(?m)^BRDA:(\d+),\d+,\d+,([-\d]+)$", text):
            arms[int(n)] = arms.get(int(n), "") + count.replace("-", "0")
        assert f"LF:{len(lines)}\nLH:{sum(lines.values())}\n" in text
        found[Path(re.match("SF:(.*)", text)[1])] = lines, arms
    return found


@pytest.fixture
def trace(tmp_path, monkeypatch):
    monkeypatch.setenv("ANYMETAL_COVERAGE", str(tmp_path / "out/trace.info"))
    monkeypatch.setenv("ANYMETAL_COVERAGE_TABLE", "0")
    return tmp_path / "out/trace.info"


def test_lines_and_branches_count_as_written_whatever_the_optimiser_does(trace, tmp_path):
    (tmp_path / "k.metal").write_text(SHADER)
    (tmp_path / "limit.h").write_text(HEADER)
    library = anymetal.compile_shader(tmp_path / "k.metal")
    assert not any(any(lines.values()) for lines, _ in records(trace).values())
    out, i = np.zeros(64, np.int32), np.arange(64)
    library.get_kernel_function("k", constants={"twice": False})(out, group_size=16)
    assert out.tolist() == (i + 100 * (i == 37) + 1 + 10 + 10 * (i % 2)).tolist()

    assert set(records(trace)) == {tmp_path / "k.metal", tmp_path / "limit.h"}
    for path, (lines, arms) in records(trace).items():
        remarks = dict(enumerate((line.partition("// ")[2] for line in path.open()), 1))
        assert arms == {n: r.split()[1] for n, r in remarks.items() if r.startswith("taken")}
        expected = {n: int(r != "never\n") for n, r in remarks.items() if r}
        assert {n: lines.get(n) for n in expected} == expected
        others = [path.read_text().split("\n")[n - 1].strip() for n in lines if n not in expected]
        assert set(others) <= {"}"}


def test_source_in_a_string_is_saved_beside_the_trace(trace):
    for text in (SIDES, SIDES.replace("3", "4")):
        anymetal.compile_shader(text).k(np.zeros(1, np.int32), 0)
    assert {path.read_text() for path in records(trace)} == {SIDES, SIDES.replace("3", "4")}
    assert all(path.parent.name == "trace.info.sources" for path in records(trace))


def test_a_metallib_of_source_counts_for_its_files_while_they_are_unchanged(
    trace, tmp_path, monkeypatch
):
    shader, header = tmp_path / "k.metal", tmp_path / "limit.h"
    shader.write_text(SHADER, newline="\r\n")
    header.write_bytes(b"#pragma once\n// caf\xe9\n" + HEADER.encode())
    options = ["-m", "anymetal", "compile", "--target", "metal", "k.metal"]
    assert python(tmp_path, *options, PATH="").returncode == 0  # without Apple's tools

    def files(folder=tmp_path):
        trace.unlink(missing_ok=True)
        monkeypatch.chdir(folder)
        idle = anymetal.load_metallib(tmp_path / "k.metallib").idle
        monkeypatch.chdir("/")
        idle(np.zeros(1, np.int32))
        assert len(records(trace)) == 2
        return {path for path in records(trace) if path.parent == tmp_path}

    assert files("/") == set()
    assert files() == {shader, header}
    shader.write_text(SHADER[: SHADER.index("\nkernel void idle")])
    assert files() == {header}


def test_runs_add_up_until_the_file_changes(trace, tmp_path):
    def run(text, n):
        (tmp_path / "k.metal").write_text(text)
        anymetal.compile_shader(tmp_path / "k.metal").k(np.zeros(2, np.int32), n)
        return {n for n, hit in records(trace)[tmp_path / "k.metal"][0].items() if hit} & {3, 5, 7}

    assert [run(SIDES, 0), run(SIDES, 2), run(SIDES + "\n", 1)] == [{3}, {3, 7}, {5}]


def test_measuring_makes_no_value_count_as_used(trace, sanitized):
    out = sanitized("""
        threadgroup float tile[64];
        if (t < 32) tile[t] = x[t];
        threadgroup_barrier(mem_flags::mem_threadgroup);
        float most = 0;
        if (tile[t] > most) most = tile[t];
        if (t < 32) out[t] = most;""").run()
    assert out[:32].tolist() == list(range(1, 33))


def python(folder, *words, **variables):
    (folder / "sides.metal").write_text(SIDES)
    (folder / "test_sides.py").write_text(TEST)
    own = {name: value for name, value in os.environ.items() if name != "ANYMETAL_SANITIZE"}
    return subprocess.run(
        [sys.executable, *words], cwd=folder, env=own | variables, capture_output=True, text=True,
        check=False,
    )  # fmt: skip


def test_a_program_prints_the_table_at_its_exit(tmp_path):
    script = "import test_sides, os; test_sides.test_k(0); os.chdir('/')"
    done = python(tmp_path, "-c", script, ANYMETAL_COVERAGE="trace.info")
    assert re.search(r"sides.metal +3/6 \(50%\) +1/4 \(25%\)  2\?, 4-7\n", done.stderr), done.stderr
    assert list(records(tmp_path / "trace.info")) == [tmp_path / "sides.metal"]


def test_another_programs_file_is_left_alone(trace):
    trace.parent.mkdir()
    trace.write_text(theirs := "SF:main.c\nDA:1,7\nend_of_record\n")
    with pytest.raises(RuntimeError, match="is no coverage file of anymetal's"):
        anymetal.compile_shader(SIDES)
    assert trace.read_text() == theirs


def test_pytest_gathers_its_workers_coverage_and_findings(tmp_path):
    options = ["-m", "pytest", "--metal-cov", "--metal-findings=found.json"]
    done = python(tmp_path, *options, "-n2")
    assert "1 failed, 1 passed" in done.stdout
    assert re.search(r"sides.metal +5/6 \(83%\) +3/4 \(75%\)  4\?, 7\n", done.stdout), done.stdout
    assert [each["line"] for each in json.loads((tmp_path / "found.json").read_text())] == [5]

    (tmp_path / "pytest.ini").write_text("[pytest]\nmetal_suppressions = known.txt")
    (tmp_path / "known.txt").write_text("file=sides.metal line=5")
    assert python(tmp_path, *options, "--metal-cov-fail-under=80").returncode == 0
    done = python(tmp_path, *options, "--metal-cov-fail-under=80", "-k0")
    assert (done.returncode, "FAILED: 40.0% of lines and branches" in done.stdout) == (1, True)
    assert json.loads((tmp_path / "found.json").read_text()) == []
