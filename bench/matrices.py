"""Matrix products from MLX and ggml, on 8 x 8 matrices and on Metal 4 tensors, beside a BLAS."""

import functools
import math
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
from nvidia_gpu import gpu_times
from report import Target, figure, heading, row
from runtimes import Launch
from throughput import best_times
from workload import normal

sys.path.append(str(Path(__file__).parents[1]))

Run = Callable[[], object]
Array = np.ndarray[Any, Any]
SIDES = {"cpu": 1024, "cuda": 4096}
LAYER = 512, 4096, 4096  # tokens, outputs and inputs of `mul_mm` on the CPU


class Work(NamedTuple):
    run: Callable[[], Array]  # on NumPy arrays. Its last launch is the one that is timed
    expected: Callable[[], Array]
    operations: int


class Job(NamedTuple):
    title: str
    make: Callable[[str], Work]
    goals: tuple[float | None, float | None] = None, None  # over the BLAS, on a CPU and on a GPU
    rival: str = ""  # the job on 8 x 8 matrices that it should be no slower than
    is_square: bool = True  # if not, its peer on the CPU has the shape of LAYER


def _draw(dtype: Any, *shape: int) -> Any:
    return normal(np.random.default_rng(shape), *shape).astype(dtype)


def _square(device: str, dtype: Any, transposed: bool, multiply: Callable[..., Array]) -> Work:
    side = SIDES[device]
    a, b = _draw(dtype, 2, side, side)
    b = b.T if transposed else b
    return Work(
        lambda: multiply(device, a, b), lambda: a.astype("f4") @ b.astype("f4"), 2 * side**3
    )


def steel(device: str, dtype: Any = np.float16, transposed: bool = False) -> Work:
    from tests.corpus.mlx_launch import gemm

    return _square(device, dtype, transposed, gemm)


def nax(device: str, transposed: bool = False) -> Work:
    from tests.corpus.nax_launch import gemm

    return _square(device, np.float16, transposed, gemm)


def matmul2d(device: str, transposed: bool = False, tile: int = 128) -> Work:
    import anymetal

    def multiply(device: str, a: Array, b: Array) -> Array:
        source, out = Path(__file__).with_name("matmul2d.metal"), np.empty_like(a)
        defines = {"TILE": tile, "TRANSPOSED": transposed}
        library = anymetal.compile_shader(
            source, device=device, defines=defines, language_version="4.0"
        )
        tiles = (len(a) // tile,) * 2
        library.multiply(a, b.T if transposed else b, out, len(a), groups=tiles, group_size=128)
        return out

    return _square(device, np.float16, transposed, multiply)


def mul_mm(device: str, unit: str = "mul_mm") -> Work:
    """Each block of Q4_0 has a scale, and 32 numbers from -8 to 7."""
    from tests.corpus import ggml_launch as ggml

    tokens, n, k = LAYER
    x = _draw(np.float32, 1, tokens if device == "cpu" else 4096, k)
    blocks = np.empty((n, k // 32), [("scale", "f2"), ("pairs", "u1", 16)])
    blocks["scale"] = _draw(np.float16, *blocks.shape)
    pairs = blocks["pairs"] = np.random.default_rng(0).integers(0, 256, (*blocks.shape, 16), "u1")
    numbers = np.concatenate([pairs & 15, pairs >> 4], axis=2).astype(np.float32) - 8
    values = (numbers * blocks["scale"][..., None]).reshape(n, k)
    w = ggml.Tensor("q4_0", blocks.view("V18"), values)
    return Work(
        lambda: ggml.mul_mm(device, w, ggml.plain(x), unit), lambda: x @ values.T, 2 * x.size * n
    )


def flash_attention(device: str) -> Work:
    from tests.corpus import ggml_launch as ggml

    heads, queries, keys, width = 8 if device == "cpu" else 64, 512, 1024, 128
    q, (k, v) = _draw("f4", heads, queries, width), _draw("f2", 2, heads, keys, width)
    mask = _draw("f2", queries, keys)

    def expected() -> Array:
        weights = np.exp(q @ k.astype("f4").swapaxes(1, 2) / width**0.5 + mask)
        mixed: Array = weights @ v.astype("f4") / weights.sum(axis=2, keepdims=True)
        return mixed.swapaxes(0, 1)

    inputs = [ggml.plain(array) for array in (q, k, v, mask)]
    return Work(lambda: ggml.flash_attention(device, *inputs), expected, 4 * q.size * keys)


_with = functools.partial
JOBS = {
    "steel_float": Job("MLX steel gemm, float32", _with(steel, dtype=np.float32), (0.8, None)),
    "steel": Job("MLX steel gemm, half", steel, (None, 0.4)),
    "nax": Job("MLX nax gemm, half", nax, rival="steel"),
    "matmul2d": Job("`matmul2d`, half", matmul2d, (None, 0.5), "steel"),
    "steel_nt": Job("MLX steel gemm, half, B transposed", _with(steel, transposed=True)),
    "nax_nt": Job(
        "MLX nax gemm, half, B transposed", _with(nax, transposed=True), rival="steel_nt"
    ),
    "matmul2d_nt": Job(
        "`matmul2d`, half, B transposed", _with(matmul2d, transposed=True), (None, 0.5), "steel_nt"
    ),
    "mul_mm": Job("ggml `mul_mm`, Q4_0", mul_mm, (0.7, 0.35), is_square=False),
    "mul_mm_tensor": Job(
        "ggml `mul_mm` on tensors, Q4_0",
        _with(mul_mm, unit="mul_mm_tensor"),
        rival="mul_mm",
        is_square=False,
    ),
    "flash_attention": Job(
        "ggml flash attention, half", flash_attention, (0.65, 0.25), is_square=False
    ),
}


def checked_launch(work: Work, device: str) -> Run:
    """The work's last launch, on arrays that are in the device's memory."""
    import anymetal

    call, calls = anymetal.MetalShaderFunction.__call__, []

    def recorded(*args: Any, **sizes: Any) -> None:
        calls.append((list(args), sizes))
        call(*args, **sizes)

    with mock.patch.object(anymetal.MetalShaderFunction, "__call__", recorded):
        result = work.run()
    expected = work.expected()
    if not np.abs(result - expected).max() <= 3e-3 * np.abs(expected).max():
        raise ValueError("wrong result")
    args, sizes = calls[-1]
    if device != "cpu":
        import cupy as cp

        args = [cp.asarray(x) if isinstance(x, np.ndarray) else x for x in args]
    return functools.partial(*args, **sizes)


def blas(device: str, m: int, n: int, k: int) -> dict[str, Run]:
    if device == "cpu":
        import torch

        a, b, out = _draw(np.float32, m, k), _draw(np.float32, k, n), np.empty((m, n), np.float32)
        x, y, z = map(torch.from_numpy, (a, b, out))
        return {
            f"NumPy, {m} x {n} x {k}": lambda: np.matmul(a, b, out),
            f"torch, {m} x {n} x {k}": lambda: torch.mm(x, y, out=z),
        }
    import cupy as cp

    a, b, out = cp.asarray(_draw(np.float16, 3, m, n))
    return {"cuBLAS": lambda: cp.matmul(a, b, out=out)}


def measure_on(device: str, only: Sequence[str], rounds: int) -> list[Target]:
    jobs = {name: job for name, job in JOBS.items() if not only or name in only}
    if not jobs:
        return []
    where, square, targets = "the CPU" if device == "cpu" else "the GPU", (SIDES[device],) * 3, []
    shapes = {
        name: square if job.is_square or device != "cpu" else LAYER for name, job in jobs.items()
    }
    peers = {shape: blas(device, *shape) for shape in dict.fromkeys(shapes.values())}
    runs = {name: run for found in peers.values() for name, run in found.items()}
    operations = {name: 2 * math.prod(shape) for shape, found in peers.items() for name in found}
    for name, job in jobs.items():
        try:
            work = job.make(device)
            runs[name], operations[name] = checked_launch(work, device), work.operations
        except Exception as error:
            print(f"{job.title}: {str(error)[:2000]}", file=sys.stderr)
            targets.append(Target(f"{job.title}, on {where}", "a right result", "failed", False))
    if device == "cpu":  # BLAS's workers spin for about a tenth of a second after their last job
        times = best_times(
            {name: Launch(run, run) for name, run in runs.items()}, rounds, pause=0.2
        )
    else:
        times = gpu_times(runs, rounds)
    rates = {name: operations[name] / seconds for name, seconds in times.items()}
    fastest = {name: max(peers[shape], key=rates.__getitem__) for name, shape in shapes.items()}
    heading(f"Matrix products, on {where}", ["Kernel", "GFLOP/s", "Over the faster BLAS"])
    for name, rate in rates.items():
        over = figure(rate / rates[fastest[name]]) if name in jobs else ""
        row([jobs[name].title if name in jobs else name, figure(rate, 1e-9), over])
    for name, job in jobs.items():
        for other, goal in ((fastest[name], job.goals[device != "cpu"]), (job.rival, 1)):
            if goal and name in rates and other in rates:
                ratio, title = (
                    rates[name] / rates[other],
                    JOBS[other].title if other in JOBS else other,
                )
                goal_text = f"at least {goal} of {title}"
                targets.append(
                    Target(f"{job.title}, on {where}", goal_text, figure(ratio), ratio >= goal)
                )
    return targets


def measure(only: Sequence[str], rounds: int) -> list[Target]:
    import anymetal

    has_gpu = any(name.startswith("cuda") for name in anymetal.devices())
    devices = ("cpu", "cuda") if has_gpu else ("cpu",)
    return [target for device in devices for target in measure_on(device, only, rounds)]
