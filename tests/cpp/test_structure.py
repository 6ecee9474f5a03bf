"""The core's folders, and the facts that it shares with the compiler."""

import re
from pathlib import Path

import pytest

from anymetal.compiler import metal_limits, versions
from anymetal.compiler.precompile import deployment, job

CSRC = Path(__file__).parents[2] / "csrc"
FOLDERS = ["support", "kernel", "compile", "metallib", "device", "library", "capture", "api"]


def test_the_core_has_these_folders_and_no_loose_file():
    assert sorted(path.name for path in (CSRC / "core").iterdir()) == sorted(FOLDERS)


@pytest.mark.parametrize("folder", FOLDERS)
def test_a_folder_of_the_core_includes_only_itself_and_those_before_it(folder):
    allowed = tuple(f"core/{name}/" for name in FOLDERS[: FOLDERS.index(folder) + 1])
    allowed += ("../../../python/anymetal/compiler/textures/abi.h",)  # which the compiler reads too
    includes = [
        (path.name, header)
        for path in (CSRC / "core" / folder).rglob("*.*")
        for header in re.findall(r'^\s*#\s*include\s*"(.*)"', path.read_text(), re.MULTILINE)
    ]
    assert includes
    assert [(name, header) for name, header in includes if not header.startswith(allowed)] == []


def test_the_core_chooses_no_device_by_its_name():
    sources = {path.name: path.read_text() for path in (CSRC / "core").rglob("*.*")}
    naming = [name for name, text in sources.items() if re.search(r'"(cpu|cuda|metal)"', text)]
    assert sources
    assert naming == ["cgroup.cpp"]  # where "cpu" is one of Linux's controllers


def numbers(file, constant):
    (value,) = re.findall(rf"\b{constant} =([^;]*);", (CSRC / file).read_text())
    return [int(number) for number in re.findall(r"\d+", value)]


@pytest.mark.parametrize(
    ("file", "constant", "in_python"),
    [
        ("core/kernel/limits.h", "kMaxBindings", [metal_limits.MAX_BINDINGS]),
        ("core/kernel/limits.h", "kMaxThreadsPerGroup", [metal_limits.MAX_THREADS]),
        ("core/kernel/limits.h", "kSimdWidth", [metal_limits.SIMD_WIDTH]),
        ("core/kernel/limits.h", "kMaxThreadgroupBytes", [metal_limits.MAX_THREADGROUP_BYTES]),
        ("core/compile/program.h", "kDefaultLanguageVersion", [job.DEFAULT_LANGUAGE_VERSION]),
        ("core/compile/options.cpp", "kLanguageVersions", [*versions.VERSIONS.values()]),
        (
            "backends/metal/source/versions.cpp",
            "kReleases",
            [number for release in deployment.NEWEST_LANGUAGE.items() for number in release],
        ),
    ],
)
def test_the_core_and_the_compiler_agree(file, constant, in_python):
    assert numbers(file, constant) == in_python
