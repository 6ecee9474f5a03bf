"""A container's limits, from files as the kernel's documentation of control groups has them."""

import subprocess

import pytest

from anymetal.compiler.precompile.processors import processor_quota

from .test_queues import build

PROGRAM = """
#include <cstdio>
#include "core/support/cgroup.cpp"
int main(int, char** root) {
  std::printf("%u %lld", anymetal::core::processorQuota(root[1]).value_or(0),
              static_cast<long long>(anymetal::core::spareMemory(root[1]).value_or(-1)));
}
"""
VERSION_1 = {"cpu/cpu.cfs_period_us": "50000", "cpu/cpu.cfs_quota_us": "150000"}


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    source = tmp_path_factory.mktemp("cgroup") / "quota.cpp"
    source.write_text(PROGRAM)
    return build(source.with_suffix(""), source=source)


def limits(program, root, groups, files, meminfo=""):
    named = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {"proc/self/cgroup": groups, "proc/meminfo": meminfo, **named}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text + "\n")
    return list(map(int, subprocess.check_output([program, root]).split()))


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
    assert limits(program, tmp_path, groups, files)[0] == expected
    assert (processor_quota(tmp_path) or 0) == expected


MEMINFO = "MemTotal:  900 kB\nMemFree:  10 kB\nMemAvailable:  90 kB\nSwapFree:  10 kB"
POD = {"pod/memory.max": "5000", "pod/memory.current": "4000", "pod/app/memory.max": "max"}
DOCKER = {"memory/memory.limit_in_bytes": "5000", "memory/memory.usage_in_bytes": "4500"}


@pytest.mark.parametrize(
    ("groups", "files", "meminfo", "expected"),
    [
        ("", {}, "", -1),
        ("0::/", {"memory.max": "max"}, MEMINFO, 102400),
        ("0::/", {"memory.max": "900000", "memory.current": "1"}, MEMINFO, 102400),
        ("0::/pod/app", POD, MEMINFO, 1000),
        ("0::/pod", {**POD, "pod/memory.stat": "inactive_file 20\nactive_file 3"}, MEMINFO, 1023),
        ("0::/pod", {**POD, "pod/memory.current": "5001"}, MEMINFO, 0),
        ("4:memory:/unseen", {**DOCKER, "memory/memory.stat": "total_active_file 7"}, "", 507),
        ("4:memory:/", {"memory/memory.limit_in_bytes": "9223372036854771712"}, MEMINFO, 102400),
    ],
)
def test_spare_memory_is_the_least_and_counts_cached_files(
    program, tmp_path, groups, files, meminfo, expected
):
    assert limits(program, tmp_path, groups, files, meminfo)[1] == expected
