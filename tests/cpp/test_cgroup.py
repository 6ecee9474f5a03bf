"""The quota of processors, from files as the kernel's documentation of control groups has them."""

import subprocess

import pytest

from anymetal.compiler.precompile.processors import processor_quota

from .test_queues import build

PROGRAM = """
#include <cstdio>
#include "core/support/cgroup.cpp"
int main(int, char** root) {
  std::printf("%u", anymetal::core::processorQuota(root[1]).value_or(0));
}
"""
VERSION_1 = {"cpu/cpu.cfs_period_us": "50000", "cpu/cpu.cfs_quota_us": "150000"}


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    source = tmp_path_factory.mktemp("cgroup") / "quota.cpp"
    source.write_text(PROGRAM)
    return build(source.with_suffix(""), source=source)


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        ("0::/", {"cpu.max": "200000 100000"}, 2),
        ("0::/", {"cpu.max": "50000 100000"}, 1),
        ("0::/", {"cpu.max": "max 100000"}, 0),
        ("0::/pod/app", {"pod/cpu.max": "250000 100000", "pod/app/cpu.max": "800000 100000"}, 3),
        ("5:cpuset:/\n4:cpu,cpuacct:/docker/unseen", VERSION_1, 3),
        ("5:cpuset:/", VERSION_1, 0),
        ("1:cpu:/", {**VERSION_1, "cpu/cpu.cfs_quota_us": "-1"}, 0),
    ],
)
def test_the_tightest_quota_is_rounded_up(program, tmp_path, groups, files, expected):
    named = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {"proc/self/cgroup": groups, **named}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert int(subprocess.check_output([program, tmp_path])) == expected
    assert (processor_quota(tmp_path) or 0) == expected
