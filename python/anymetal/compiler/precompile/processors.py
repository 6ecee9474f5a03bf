"""Counts processors as csrc/core/support/processors_linux.h does.

A CMake build compiles shaders before there is a core to ask. One test holds both to the same cases.
"""

from __future__ import annotations

import os
from pathlib import Path, PurePosixPath


def usable_processors() -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    allowed = len(affinity(0)) if affinity else os.cpu_count() or 1
    return min(allowed, processor_quota() or allowed)


def processor_quota(root: Path = Path("/")) -> int | None:
    """How many processors the tightest quota of this process's control groups pays for."""
    quotas = []
    for line in _text(root / "proc/self/cgroup").splitlines():
        controllers, _, path = line.partition(":")[2].partition(":")
        if controllers and "cpu" not in controllers.split(","):
            continue
        mount = root / ("sys/fs/cgroup/cpu" if controllers else "sys/fs/cgroup")
        group = PurePosixPath(path.lstrip("/"))
        quotas += [_quota_of(mount / each) for each in (group, *group.parents)]
    return min(filter(None, quotas), default=None)


def _quota_of(folder: Path) -> int | None:
    names = ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
    match " ".join(_text(folder / name) for name in names).split():
        case [quota, period, *_] if quota.isdecimal() and period.isdecimal() and int(period):
            return -(-int(quota) // int(period))
    return None


def _text(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""
