"""ggml's products of quantised weights and one vector, beside the bandwidth of a copy."""

import functools
import os
import statistics
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from matrices import Run, Work, checked_launch
from nvidia_gpu import gpu_times
from report import Target, figure, heading, row
from runtimes import Launch
from throughput import best_times
from workload import normal

ROWS, COLUMNS = 28672, 4096  # too large for the caches in every format
IN_THE_MEAN = ("q4_0", "q8_0", "q4_K", "q6_K", "f16")
JOBS = {f"mul_mv_{kind}": kind for kind in (*IN_THE_MEAN, "q5_0", "q5_K", "iq4_nl")}
GOALS = {"cpu": 0.6, "cuda": 0.8}
COPIED_BYTES = 1 << 28


def mul_mv(device: str, kind: str, rows: int = ROWS, columns: int = COLUMNS) -> Work:
    """Its `operations` are the bytes of the weights. Rows recur, so few have to be decoded."""
    from tests.corpus import ggml_launch as ggml

    rng = np.random.default_rng(0)
    few, x = ggml.random_tensor(rng, kind, 61, columns), normal(rng, 1, 1, columns)
    order = rng.integers(len(few.data), size=rows)
    data = few.data.view(np.uint8)[order].view(few.data.dtype)
    w = ggml.Tensor(kind, data, np.broadcast_to(np.nan, (rows, columns)))
    return Work(
        lambda: ggml.mul_mv(device, w, ggml.plain(x)),
        lambda: (x @ few.values.astype(np.float64).T)[..., order],
        data.nbytes,
    )


def copy_on(device: str) -> Run:
    """Each core of a CPU copies its share."""
    if device != "cpu":
        import cupy as cp

        return functools.partial(cp.copyto, *cp.ones((2, COPIED_BYTES), np.uint8))
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    shares, pool = np.ones((2, cores, COPIED_BYTES // cores), np.uint8), ThreadPoolExecutor(cores)
    return lambda: list(pool.map(np.copyto, *shares))


def measure_on(device: str, only: Sequence[str], rounds: int) -> list[Target]:
    kinds = [kind for name, kind in JOBS.items() if not only or name in only]
    if not kinds:
        return []
    where = "the CPU" if device == "cpu" else "the GPU"
    runs, traffic = {"copy": copy_on(device)}, {"copy": 2 * COPIED_BYTES}
    for kind in kinds:
        try:
            work = mul_mv(device, kind)
            runs[kind], traffic[kind] = checked_launch(work, device), work.operations
        except Exception as error:
            print(f"mul_mv, {kind}: {str(error)[:2000]}", file=sys.stderr)
    if device == "cpu":
        times = best_times({name: Launch(run, run) for name, run in runs.items()}, rounds)
    else:
        times = gpu_times(runs, rounds, delay=runs["copy"])
    rates = {name: traffic[name] / seconds for name, seconds in times.items()}
    heading(f"ggml `mul_mv`, on {where}", ["Weights", "ms", "GB/s", "Over a copy"])
    for name, rate in rates.items():
        row([name, f"{times[name] * 1e3:.3f}", figure(rate, 1e-9), figure(rate / rates["copy"])])

    title, goal = f"ggml `mul_mv`, on {where}", f"mean {GOALS[device]} of a copy's bandwidth"
    if failed := [kind for kind in kinds if kind not in runs]:
        return [Target(title, goal, f"failed: {', '.join(failed)}", False)]
    if not set(IN_THE_MEAN) <= set(kinds):
        return []
    mean = statistics.geometric_mean(rates[kind] / rates["copy"] for kind in IN_THE_MEAN)
    return [Target(title, goal, figure(mean), mean >= GOALS[device])]


def measure(only: Sequence[str], rounds: int) -> list[Target]:
    import anymetal

    has_gpu = any(name.startswith("cuda") for name in anymetal.devices())
    devices = ("cpu", "cuda") if has_gpu else ("cpu",)
    return [target for device in devices for target in measure_on(device, only, rounds)]
