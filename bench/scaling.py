"""Time kernels and llama.cpp on all processors and on few.

A process has one pool, so each count of threads gets a process of its own: this file, as a program.
Processors may share a core, or slow down when all are busy. So the peer is one process with one
thread for each processor, all at once, which is as much as the machine can do.
"""

import contextlib
import functools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import llama
import numpy as np
import yardstick
from report import Target, figure, heading, row
from runtimes import OURS, Anymetal
from throughput import checked

from anymetal.compiler.precompile.processors import usable_processors

KERNELS = {
    "matmul": functools.partial(yardstick.matmul, n=768),
    "mandelbrot": functools.partial(yardstick.mandelbrot, n=2048),
    "nbody": yardstick.nbody,
}
EFFICIENCY = 0.75  # 12 times on 16 cores
KEPT = 0.9  # of llama.cpp's ratio on two
SECONDS = 0.25  # of one turn
TEXT = llama.TEXT[:256]  # a model with random weights takes its bytes as tokens


def serve() -> None:
    """For each name that it reads, it runs that kernel for a turn, and prints its median time."""
    runtime, launches = {OURS: Anymetal()}, {}
    for name, make in KERNELS.items():
        work = make(np.random.default_rng(0))
        launches[name] = checked(runtime, yardstick.SOURCE, name, work)[OURS]
    print(0, flush=True)
    for line in sys.stdin:
        run, ends = launches[line.strip()].run, [time.perf_counter()]
        while ends[-1] < ends[0] + SECONDS:
            run()
            ends.append(time.perf_counter())
        print(np.median(np.diff(ends)), flush=True)


Servers = list[subprocess.Popen[str]]


@contextlib.contextmanager
def _servers(count: int, threads: int) -> Iterator[Servers]:
    settings = {"ANYMETAL_NUM_THREADS": str(threads), "OPENBLAS_NUM_THREADS": "1"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    command = [sys.executable, __file__]
    with contextlib.ExitStack() as stack:
        servers = [
            stack.enter_context(subprocess.Popen(command, env=os.environ | settings, **pipes))
            for _ in range(count)
        ]
        _answers(servers)
        yield servers


def _answers(servers: Servers) -> list[float]:
    lines = [server.stdout.readline() for server in servers]
    if not all(lines):
        raise ChildProcessError("a kernel failed, or gave a wrong result")
    return [float(line) for line in lines]


def _launches_per_second(servers: Servers, kernel: str) -> float:
    for server in servers:
        print(kernel, file=server.stdin, flush=True)
    return sum(1 / seconds for seconds in _answers(servers))


def kernels(processors: int, rounds: int) -> Target:
    measure = f"Compute-bound kernels, on {processors} processors over one"
    goal = f"at least {EFFICIENCY * processors:g} times as quick"
    columns = ["One thread, ms", f"{processors}, ms", "Speed-up", f"That of {processors} processes"]
    heading("Scaling", ["Kernel", *columns])
    gains, limits = [], []
    try:
        with _servers(1, processors) as pooled, _servers(processors, 1) as apart:
            for kernel in KERNELS:
                turns = [
                    [
                        _launches_per_second(servers, kernel)
                        for servers in (apart[:1], pooled, apart)
                    ]
                    for _ in range(rounds)
                ]
                one, pool, processes = np.max(turns, axis=0)
                gains.append(pool / one)
                limits.append(processes / one)
                row([kernel, *map(figure, (1e3 / one, 1e3 / pool, gains[-1], limits[-1]))])
    except ChildProcessError as error:
        return Target(measure, goal, f"failed: {error}", False)
    gain, limit = map(statistics.geometric_mean, (gains, limits))
    measured = f"mean {figure(gain)}; separate processes get {figure(limit)}"
    return Target(measure, goal, measured, gain >= EFFICIENCY * processors)


def language_model(counts: list[int], rounds: int) -> list[Target]:
    from tests.sdk.clients import models

    llama.speed_heading("llama.cpp, with random weights in SmolLM2's shapes and Q8_0", "Threads")
    ratios = []
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        model = models.random_smollm(folder / "random.gguf")
        llama.run(model, llama.OURS, TEXT, llama.SINGLES, counts[-1], folder)  # fills the cache
        for threads in counts:
            if (found := llama.speeds(model, TEXT, threads, rounds, folder)) is None:
                return [llama.differs(f"on {threads} threads")]
            llama.speed_row(str(threads), found)
            ratios.append(found[0] / found[1])
    return [
        Target(
            f"llama.cpp's ratio {what}, on {counts[-1]} threads",
            f"at least {KEPT} of that on {counts[0]}",
            f"{figure(many)} against {figure(few)}",
            many >= KEPT * few,
        )
        for what, few, many in zip(llama.GOALS, ratios[0], ratios[-1], strict=True)
    ]


def measure(rounds: int) -> list[Target]:
    if (processors := usable_processors()) == 1:
        return [Target("Scaling", "needs two processors", "one", None)]
    counts = [min(2, processors - 1), processors]
    targets = [kernels(processors, rounds)]
    return targets + language_model(counts, rounds) if sys.platform == "linux" else targets


if __name__ == "__main__":
    serve()
