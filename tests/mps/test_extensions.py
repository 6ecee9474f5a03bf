"""Extensions that were written for a Mac, unedited."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import anymetal

from ..corpus import packages

HERE = Path(__file__).parent
EXAMPLE = HERE.parents[1] / "examples/mps_extension"
SDK = [sys.executable, "-m", "anymetal", "sdk", "--"]


def run(folder, *command):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_example_through_cmake(tmp_path):
    options = [f"-DCMAKE_PREFIX_PATH={torch.utils.cmake_prefix_path}"]
    run(tmp_path, *SDK, "cmake", EXAMPLE, *options, f"-DPython_EXECUTABLE={sys.executable}")
    run(tmp_path, *SDK, "cmake", "--build", ".")
    assert "agrees" in run(tmp_path, *SDK, sys.executable, EXAMPLE / "run.py", "librelu.so")


def test_the_example_through_cpp_extension(tmp_path):
    assert "agrees" in run(tmp_path, *SDK, sys.executable, EXAMPLE / "run.py")


def test_optimum_quanto_passes_its_tests_of_its_extension(tmp_path):
    project = shutil.copytree(packages.optimum_quanto(), tmp_path / "quanto")  # it builds in there
    tests = ["test/library/test_unpack.py", "test/library/test_extensions.py"]
    printed = run(project, sys.executable, "-m", "pytest", "--mps", "-k", "mps", *tests)
    assert " passed" in printed
    assert any(project.glob("**/mps/build/quanto_mps.so"))


@pytest.fixture(scope="session")  # a process can register its operators only once
def operators(tmp_path_factory):
    from torch.utils.cpp_extension import load

    core = os.path.join(os.path.dirname(anymetal.get_include()), "lib")
    load(
        "mps_cases",
        [str(HERE / "extension.mm")],
        extra_include_paths=[anymetal.get_include()],
        extra_ldflags=[f"-L{core}", "-lanymetal", "-framework", "Metal"],
        build_directory=str(tmp_path_factory.mktemp("extension")),
        is_python_module=False,
    )
    return torch.ops.mps_cases


def test_pytorchs_cpp_example_runs_with_anymetals_classes(operators):
    expected = torch.arange(8.0)[:, None] + 33 * torch.arange(16.0)
    assert operators.fill().cpu().equal(expected)


def test_uncommitted_work_keeps_its_place_among_operators_and_kernels(operators):
    source = "kernel void triple(device int* x, uint i [[thread_position_in_grid]]) { x[i] *= 3; }"
    triple, x = anymetal.compile_shader(source).triple, torch.ones(4, dtype=torch.int32).to("mps")
    operators.add(x, 1, 4)
    x.mul_(10)
    operators.add(x[2:], 2, 2)
    triple(x)
    operators.add_around_an_operator(x)
    assert x.tolist() == [-61 + 1, -61 + 1, -67 + 1, -67 + 1]


@pytest.mark.usefixtures("ours")
def test_a_fault_in_an_extensions_kernel_is_raised_by_the_next_operator(operators):
    x = torch.zeros(4, dtype=torch.int32, device="mps")
    operators.add(x, 1, 5)
    with pytest.raises(torch.AcceleratorError, match="add"):
        x + 1
    assert x.fill_(2).tolist() == [2] * 4
