"""Builds the C++ programs beside this file against the installed package, and runs them."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import anymetal

HERE = Path(__file__).parent
CASES = re.findall(r"^TEST\((\w+)\)", (HERE / "cases.cpp").read_text(), re.MULTILINE)


def succeed(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cpp")
    env = {**os.environ, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    succeed(
        "cmake", "-S", HERE, "-B", folder, f"-Danymetal_DIR={anymetal.get_cmake_dir()}", env=env
    )
    succeed("cmake", "--build", folder, env=env)
    return folder


def test_the_example_finds_the_compiler_by_itself_then_needs_none(programs, tmp_path):
    env = {"ANYMETAL_CACHE_DIR": str(tmp_path), "PATH": "/nowhere"}
    succeed(programs / "example", env=env)
    succeed(programs / "example", env={**env, "ANYMETAL_ZIG": "/nowhere"})


@pytest.mark.parametrize("case", CASES)
def test_the_cpp_interface(programs, case, device, tmp_path):
    succeed(programs / "cases", case, cwd=tmp_path, env={**os.environ, "ANYMETAL_DEVICE": device})


def test_by_default_a_warning_goes_to_standard_error_once(programs):
    command = [programs / "cases", "aWarningDoesNotStopALibrary"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert (result.stdout, result.stderr.count("<source>:1:2: warning: look\n")) == ("", 1)


@pytest.mark.skipif(sys.platform != "linux", reason="reads ldd's output")
def test_the_core_links_only_the_system_libraries():
    core = Path(anymetal.get_include()).parent / "lib" / "libanymetal.so"
    linked = subprocess.check_output(["ldd", core], text=True)
    assert not re.search("python|llvm|torch|cuda", re.sub(r"=>.*", "", linked), re.IGNORECASE)
