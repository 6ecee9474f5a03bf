"""Time anymetal on an NVIDIA GPU beside NVRTC, CuPy's launch, Triton's compiler and cuBLAS.

It needs CuPy, and torch with Triton. Times of kernels are the GPU's own, between two events.
"""

import importlib.util
import math
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import others
import twins
import yardstick
from report import Target, figure, heading, row, speed_target
from runtimes import OURS
from startup import python
from workload import Workload

sys.path.append(str(Path(__file__).parents[1]))

# Each kernel's own measure of size, large enough that its arrays do not fit the GPU's cache.
SIZES = {
    "saxpy": 1 << 26, "gelu": 1 << 26, "softmax": 1 << 15, "matmul": 2048, "mandelbrot": 8192,
    "histogram": 4096, "nbody": 1 << 16, "stencil": 8192, "transpose_tiles": 8192,
    "block_scan": 1 << 18, "bitonic_sort": 1 << 15, "sparse_matvec": 1 << 21, "blur": 8192,
    "rgb_to_grey": 1 << 26, "quantised_matvec": 1 << 14, "layer_norm": 1 << 15,
    "tree_sum": 1 << 17, "composite": 1 << 24, "strided_add": 1 << 16,
}  # fmt: skip
STREAMING = ("saxpy", "gelu")
UNCHECKED = "bounds_check=False"

Run = Callable[[], object]


def gpu_times(
    runs: dict[str, Run], rounds: int, batch: int = 10, delay: Run | None = None
) -> dict[str, float]:
    """The best seconds per launch. The runs take turns.

    `delay` keeps the GPU busy while a batch is launched, for kernels as short as a launch.
    """
    import cupy as cp

    best = dict.fromkeys(runs, math.inf)
    start, end = cp.cuda.Event(), cp.cuda.Event()
    for _ in range(rounds):
        for name, run in runs.items():
            if delay:
                delay()
            run()  # so that the queue is not empty when the clock starts
            start.record()
            for _ in range(batch):
                run()
            end.record()
            end.synchronize()
            best[name] = min(best[name], cp.cuda.get_elapsed_time(start, end) / 1e3 / batch)
    return best


def checked_runs(source: str, name: str, work: Workload) -> dict[str, Run]:
    import cupy as cp

    import anymetal

    args = [cp.asarray(x) if isinstance(x, np.ndarray) else x for x in work.args]
    ours, unchecked = (
        getattr(anymetal.compile_shader(twins.metal(source, name), bounds_check=checks), name)
        for checks in (True, False)
    )
    theirs = cp.RawKernel(twins.cuda(source, name), name)
    blocks = tuple(t // g for t, g in zip(work.threads, work.group, strict=True))
    runs = {
        OURS: lambda: ours(*args, threads=work.threads, group_size=work.group),
        UNCHECKED: lambda: unchecked(*args, threads=work.threads, group_size=work.group),
        "NVRTC": lambda: theirs(blocks, work.group, tuple(args)),
    }
    for who, run in runs.items():
        args[0].fill(0)
        run()
        if not work.is_right(args[0].get()):
            raise ValueError(f"{name}: {who} gave a wrong result")
    return runs


def suite(
    title: str, module: Any, goals: tuple[float, float], only: Sequence[str], rounds: int
) -> list[Target]:
    makers = {make.__name__: make for make in module.KERNELS if not only or make.__name__ in only}
    if not makers:
        return []
    with ThreadPoolExecutor() as pool:
        works = pool.map(lambda name: makers[name](np.random.default_rng(0), SIZES[name]), makers)
    columns = [f"{who}, ms" for who in (OURS, UNCHECKED, "NVRTC")]
    heading(f"{title}, on the GPU", ["Kernel", *columns, "Over NVRTC", "Cost of checks"])
    ratios, costs, targets = {}, {}, []
    for name, work in zip(makers, works, strict=True):
        runs = checked_runs(module.SOURCE, name, work)
        if name in STREAMING:
            runs["copy"] = copy_of_equal_traffic(work)
        times = gpu_times(runs, rounds)
        ratios[name] = times["NVRTC"] / times[OURS]
        costs[name] = times[OURS] / times[UNCHECKED]
        cells = [f"{times[who] * 1e3:.3f}" for who in (OURS, UNCHECKED, "NVRTC")]
        row([name, *cells, figure(ratios[name]), f"{costs[name] - 1:+.1%}"])
        if name in STREAMING:
            goal = "at least 0.93 of a device copy's bandwidth"
            targets.append(
                speed_target(f"{name} on the GPU", goal, times[OURS], times["copy"], 0.93)
            )
    mean, worst = statistics.geometric_mean(ratios.values()), min(ratios, key=ratios.__getitem__)
    goal = "geometric mean at least {}, none under {}".format(*goals)
    measured = f"mean {mean:.2f}, worst {ratios[worst]:.2f} ({worst})"
    met = mean >= goals[0] and ratios[worst] >= goals[1]
    return [
        Target(f"{title}, over NVRTC", goal, measured, met),
        cost_target(title, costs),
        *targets,
    ]


def cost_target(title: str, costs: dict[str, float]) -> Target:
    mean, worst = statistics.geometric_mean(costs.values()), max(costs, key=costs.__getitem__)
    goal = "geometric mean at most 5%, none over 30%"
    measured = f"mean {mean - 1:+.1%}, worst {costs[worst] - 1:+.1%} ({worst})"
    return Target(f"{title}, cost of checks", goal, measured, mean <= 1.05 and costs[worst] <= 1.3)


def copy_of_equal_traffic(work: Workload) -> Run:
    """The driver's own copy, reading and writing as many bytes as the kernel does."""
    import cupy as cp

    size = sum(x.nbytes for x in work.args if isinstance(x, np.ndarray)) // 2
    source, target = (cp.ones(size, np.uint8) for _ in range(2))
    return lambda: target.data.copy_from_device_async(source.data, size)


def jax_inputs() -> list[Any]:
    """Two arrays of ones, if JAX is there and has the GPU. A kernel cannot write its arrays."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    if not importlib.util.find_spec("jax"):
        return []
    jax = importlib.import_module("jax")
    return [jax.numpy.ones(256, "float32") for _ in range(2) if jax.default_backend() == "gpu"]


def launch(rounds: int) -> list[Target]:
    import cupy as cp
    import torch

    import anymetal

    source = twins.metal(yardstick.SOURCE, "saxpy")
    ours, unchecked = (
        anymetal.compile_shader(source, bounds_check=on).saxpy for on in (True, False)
    )
    theirs = cp.RawKernel(twins.cuda(yardstick.SOURCE, "saxpy"), "saxpy")
    a, b, c = (torch.ones(256, device="cuda") for _ in range(3))
    x, y, z = (cp.ones(256, np.float32) for _ in range(3))
    scale = np.float32(2)
    foreign = {"CuPy arrays": (x, y, z)}
    if inputs := jax_inputs():
        foreign["JAX inputs"] = (x, *inputs)

    def launcher(out: Any, first: Any, second: Any) -> Run:
        def run() -> None:
            ours(out, first, second, scale, threads=256, group_size=256)

        for _ in range(2):
            out[:] = 0
            run()
            if out.tolist() != [3] * 256:
                raise ValueError(f"a launch on {type(first).__name__} gave a wrong result")
        return run

    runs: dict[str, Run] = {
        f"{OURS}, torch tensors": launcher(a, b, c),
        **{f"{OURS}, {name}": launcher(*arrays) for name, arrays in foreign.items()},
        f"{OURS}, torch tensors, {UNCHECKED}": lambda: unchecked(
            a, b, c, scale, threads=256, group_size=256
        ),
        "CuPy's RawKernel": lambda: theirs((1,), (256,), (x, y, z, scale)),
    }
    best, count = dict.fromkeys(runs, math.inf), 500  # fewer than the driver's queue holds
    for _ in range(4 * rounds):
        for name, run in runs.items():
            began = time.perf_counter()
            for _ in range(count):
                run()
            best[name] = min(best[name], (time.perf_counter() - began) / count)
            torch.cuda.synchronize()
    heading("A launch from Python, on the GPU", ["Caller", "Microseconds"])
    for name, seconds in best.items():
        row([name, figure(seconds, 1e6)])
    mine, *_, peer = best.values()
    goal = "within 1.3 times CuPy's own"
    return [speed_target("A launch on torch tensors", "no slower than CuPy", mine, peer, 1)] + [
        speed_target(f"A launch on {name}", goal, best[f"{OURS}, {name}"], peer, 1 / 1.3)
        for name in foreign
    ]


def first_compile(rounds: int) -> list[Target]:
    probe, best = str(Path(__file__).with_name("nvidia_probe.py")), {}
    for name in (OURS, "Triton") * min(rounds, 2):
        with tempfile.TemporaryDirectory() as cache:
            caches = dict.fromkeys(("ANYMETAL_CACHE_DIR", "TRITON_CACHE_DIR"), cache)
            times = map(float, python(probe, name, CUDA_CACHE_DISABLE="1", **caches).split())
            best[name] = list(map(min, times, best.get(name, [math.inf] * 2)))
    title = "From source to a result on the GPU, with empty caches"
    heading(title, ["Compiler", "First kernel, ms", "Second kernel, ms"])
    for name, times in best.items():
        row([name, *(figure(seconds, 1e3) for seconds in times)])
    goal = "3 times quicker than Triton"
    return [speed_target("First compile and run", goal, best[OURS][0], best["Triton"][0], 3)]


def measure(only: Sequence[str], rounds: int) -> list[Target]:
    import anymetal

    if not any(name.startswith("cuda") for name in anymetal.devices()):
        return []
    import cupy as cp

    print(f"\nGPU: {cp.cuda.runtime.getDeviceProperties(0)['name'].decode()}")
    targets = suite("The yardstick", yardstick, (1.05, 0.9), only, rounds)
    targets += suite("Other kernels", others, (1.0, 0.85), only, rounds)
    return targets if only else targets + launch(rounds) + first_compile(rounds)
