"""The suite skips what a Mac cannot run, and nothing else."""

import re
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]

CONFTEST = """
import pytest
from tests import gpu_families, intel_macs
def pytest_configure(config):
    config.pluginmanager.register(gpu_families)
    config.pluginmanager.register(intel_macs)
"""
TESTS = """
import anymetal, numpy as np, pytest
pytestmark = pytest.mark.parametrize("device", ["metal"])
def run(statement, size=32, **options):
    anymetal.compile_shader('''#include <metal_stdlib>
        using namespace metal;
        kernel void k(device float* x, uint i [[thread_position_in_grid]]) { %s; }''' % statement,
        **options,
    ).k(np.zeros(size, np.float32), group_size=32)
def test_plain(device): run("x[i] = 1")
def test_ragged(device): run("x[i] = 1", 40)
def test_shuffle(device): run("x[i] = simd_shuffle_xor(x[i], ushort(1))")
def test_brief(device): run("x[i] = float(bfloat(x[i]))")
def test_matrix(device): run("simdgroup_float8x8 a; simdgroup_load(a, x); simdgroup_store(a, x)")
def test_newer(device): run("x[i] = 1", language_version="3.2")
def test_wrong(device): run("x[i] = nothing")
"""


@pytest.fixture
def outcomes(launch, tmp_path):
    def run(files, **options):
        for name, text in {"conftest.py": CONFTEST, **files}.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(text)
        command = [sys.executable, "-m", "pytest", "-v", "--import-mode=importlib"]
        return launch(*command, PYTHONPATH=str(ROOT), **options).stdout

    return run


@pytest.mark.parametrize(
    ("machine", "skipped"),
    [
        ("apple-15", ""),
        ("mac2-14", "matrix newer"),
        ("virtual-15", "shuffle brief matrix"),
        ("old-15", "ragged shuffle brief matrix"),
    ],
)
def test_a_test_is_skipped_by_the_gpus_family(outcomes, machine, skipped):
    printed = outcomes({"test_it.py": TESTS}, machine=machine)
    assert re.findall(r"::test_(\w+)\[metal\] SKIPPED", printed) == skipped.split()
    assert re.findall(r"::test_(\w+)\[metal\] FAILED", printed) == ["wrong"]


def test_on_an_intel_mac_a_test_that_needs_torch_or_mlx_is_skipped(outcomes):
    missing = "raise ModuleNotFoundError(\"No module named '{}'\")\n"
    files = {
        "test_module.py": missing.format("torch"),
        "folder/conftest.py": missing.format("mlx"),
        "folder/test_inside.py": "def test_it(): pass",
        "test_bodies.py": f"def test_torch(): {missing.format('torch')}"
        f"def test_other(): {missing.format('numpy')}",
    }
    assert "1 failed, 3 skipped" in outcomes(files)
