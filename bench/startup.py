"""What a new process pays: the first compile, a warm cache, the import and memory."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

from report import Target, figure, heading, row, speed_target
from runtimes import INTEL, OURS, POCL

PROBE = str(Path(__file__).with_name("probe.py"))
ALLOWED_GROWTH = 1 << 20


def python(*arguments: str, **settings: str) -> str:
    # An installed package has its bytecode, so a source tree may keep it too.
    inherited = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    command = [sys.executable, *arguments]
    return subprocess.check_output(command, env=inherited | settings, text=True)


def first_run(name: str, cache: str) -> dict[str, float]:
    caches = {"ANYMETAL_CACHE_DIR": cache, "POCL_CACHE_DIR": cache, "POCL_KERNEL_CACHE": "0"}
    return json.loads(python(PROBE, "first_run", name, PYOPENCL_NO_CACHE="1", **caches))


def compiling(names: Iterable[str], rounds: int) -> list[Target]:
    cold: dict[str, list[dict[str, float]]] = {name: [] for name in names}
    warm = []
    for _ in range(rounds):
        for name, runs in cold.items():
            with tempfile.TemporaryDirectory() as cache:
                runs.append(first_run(name, cache))
                if name == OURS:
                    warm.append(first_run(name, cache))
    title = "From source to the result of a small kernel, in a new process"
    heading(title, ["Runtime", "First kernel, ms", "Second kernel, ms"])
    rows = {f"{name}, empty cache": runs for name, runs in cold.items()}
    for name, runs in (rows | {f"{OURS}, warm cache": warm}).items():
        row([name, *(figure(min(run[key] for run in runs), 1e3) for key in ("first", "second"))])

    best = {name: min(run["first"] for run in runs) for name, runs in cold.items()}
    again = min(run["first"] for run in warm)
    pocl = best.get(POCL)
    first = speed_target("First compile and run", "no slower than PoCL", best[OURS], pocl, 1)
    # "That" may be PoCL's first run or ours, so the quicker of the two counts.
    goal = "20 times quicker than that, with no compiler started"
    cached = speed_target("With a warm cache", goal, again, min(best[OURS], pocl or best[OURS]), 20)
    if any(run["compiled"] for run in warm):
        cached = cached._replace(measured=f"{cached.measured}, but a compiler started", met=False)
    elif not all(run["compiled"] for run in cold[OURS]):
        cached = cached._replace(measured="cannot tell when a compiler starts", met=None)
    second = {name: min(run["second"] for run in runs) for name, runs in cold.items()}
    goal = "no slower than Intel's OpenCL"
    return [
        first,
        speed_target("A second kernel", goal, second[OURS], second.get(INTEL), 1),
        cached,
    ]


def importing(rounds: int) -> list[Target]:
    script = "import time; t = time.perf_counter(); import {}; print(time.perf_counter() - t)"
    best = dict.fromkeys([OURS, "numpy"], float("inf"))
    for _ in range(2 * rounds):
        for name, seconds in best.items():
            best[name] = min(seconds, float(python("-c", script.format(name))))
    heading("Import", ["Module", "ms"])
    for name, seconds in best.items():
        row([name, figure(seconds, 1e3)])
    goal = "quicker than `import numpy`"
    return [speed_target("`import anymetal`", goal, best[OURS], best["numpy"], 1)]


def memory() -> list[Target]:
    growth = json.loads(python(PROBE, "memory"))
    heading("Memory of a launch", ["Step", "Growth of the resident peak, KB"])
    for step, size in growth.items():
        row([step, str(size >> 10)])
    most = max(growth.values())
    goal = f"no copy, and no growth with the grid or the launches (under {ALLOWED_GROWTH >> 10} KB)"
    return [Target("Memory of a launch", goal, f"at most {most >> 10} KB", most < ALLOWED_GROWTH)]
