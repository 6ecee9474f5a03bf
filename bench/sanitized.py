"""What the sanitizer costs: the time beside a plain run, and the memory beside the bytes touched.

Run as a program, with the name of a kernel of sanitized.metal, it prints that kernel's figures.
"""

import json
import math
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import probe
import throughput
import twins
from report import Target, figure, heading, row
from runtimes import Anymetal

YARDSTICK_MEAN, WORST, MOST_MEMORY = 15, 50, 4
SOURCE = Path(__file__).with_suffix(".metal").read_text()
BYTES = 64 << 20


class Use(NamedTuple):
    dtype: type[np.generic]
    elements_per_thread: float = 1
    is_square: bool = False


USES = {
    "update_words": Use(np.uint32),
    "update_vectors": Use(np.uint32, 4),
    "update_bytes": Use(np.uint8),
    "update_byte_chunks": Use(np.uint8, 16),
    "update_byte_tiles": Use(np.uint8, is_square=True),
    "write_byte_columns": Use(np.uint8, is_square=True),
    "share_bytes": Use(np.uint8),
    "scatter_bytes": Use(np.uint8),
    "add_atomically": Use(np.uint32),
    "scatter_atomically": Use(np.uint32, 0.5),
}


def measure(only: Sequence[str], rounds: int) -> list[Target]:
    return times(only, rounds) + ([] if only else memory())


def times(only: Sequence[str], rounds: int) -> list[Target]:
    chosen = [
        (suite, make)
        for suite in throughput.SUITES.values()
        for make in suite.kernels
        if not only or make.__name__ in only
    ]
    if not chosen:
        return []
    runtimes = {"Plain": Anymetal(), "Sanitized": Anymetal(sanitize=True)}
    heading("The sanitizer", ["Kernel", *(f"{name}, ms" for name in runtimes), "Times as long"])
    title = "The sanitizer's time"
    goal = f"at most {YARDSTICK_MEAN} times as long on the yardstick, and {WORST} on any kernel"
    ratios, on_yardstick = {}, []
    for suite, make in chosen:
        kernel, work = make.__name__, make(np.random.default_rng(0))
        launches = throughput.checked(runtimes, suite.source, kernel, work)
        if len(launches) < len(runtimes):
            return [Target(title, goal, f"failed: {kernel}", False)]
        plain, sanitized = throughput.best_times(launches, rounds).values()
        ratios[kernel] = sanitized / plain
        on_yardstick += [ratios[kernel]] * (suite is throughput.SUITES["yardstick"])
        row([kernel, figure(plain, 1e3), figure(sanitized, 1e3), figure(ratios[kernel])])
    worst = max(ratios, key=ratios.__getitem__)
    measured, is_met = f"worst {figure(ratios[worst])} ({worst})", ratios[worst] <= WORST
    if on_yardstick:
        mean = statistics.geometric_mean(on_yardstick)
        measured, is_met = f"mean {figure(mean)}, {measured}", is_met and mean <= YARDSTICK_MEAN
    return [Target(title, goal, measured, is_met)]


def memory() -> list[Target]:
    heading("The sanitizer's memory", ["Kernel", "Over the bytes touched", "Times as long"])
    title, goal = "The sanitizer's memory", f"at most {MOST_MEMORY} times the bytes touched"
    ratios, slowdowns = {}, {}
    for kernel in USES:
        command = [sys.executable, __file__, kernel]
        done = subprocess.run(command, stdout=subprocess.PIPE, check=False)
        if done.returncode:
            return [Target(title, goal, f"failed: {kernel}", False)]
        ratios[kernel], slowdowns[kernel] = json.loads(done.stdout)
        row([kernel, figure(ratios[kernel]), figure(slowdowns[kernel])])
    time_goal = f"at most {WORST} times as long"
    return [
        _worst_of(title, goal, ratios, MOST_MEMORY),
        _worst_of("The sanitizer's time on those kernels", time_goal, slowdowns, WORST),
    ]


def _worst_of(title: str, goal: str, ratios: dict[str, float], most: float) -> Target:
    worst = max(ratios, key=ratios.__getitem__)
    return Target(title, goal, f"worst {figure(ratios[worst])} ({worst})", ratios[worst] <= most)


def figures_of(name: str) -> tuple[float, float]:
    """How far the process's resident peak grows, over the array's size; and the ratio of times."""
    use, source = USES[name], twins.metal(SOURCE, name)
    plain, sanitized = (getattr(Anymetal(on).compile(source, device="cpu"), name) for on in (0, 1))

    def seconds(kernel: object, data: np.ndarray) -> float:
        threads = int(data.size / use.elements_per_thread)
        grid = ((math.isqrt(threads),) * 2, (16, 16)) if use.is_square else (threads, 256)
        data[:] = 0
        began = time.perf_counter()
        kernel(data, threads=grid[0], group_size=grid[1])
        elapsed = time.perf_counter() - began
        if not data.min() == data.max() == 1:
            raise ValueError(f"{name} gave a wrong result")
        return elapsed

    data = np.zeros(BYTES, np.uint8).view(use.dtype)
    seconds(sanitized, data[:4096])
    quickest = min(seconds(plain, data) for _ in range(3))
    before = probe.peak_bytes()
    elapsed = seconds(sanitized, data)
    return (probe.peak_bytes() - before) / BYTES, elapsed / quickest


if __name__ == "__main__":
    print(json.dumps(figures_of(sys.argv[1])))
