"""What all checks on reads and writes cost on the CPU: kernels with them and without.

Both versions of a kernel get the same arrays, since where those lie matters more than the checks.
"""

import contextlib
import statistics
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import gathers
import numpy as np
import others
import yardstick
from numpy.random import Generator
from report import Target, figure, heading, row
from runtimes import Launch
from throughput import best_times
from workload import Workload, normal

import anymetal

# The launches of MLX's and ggml's kernels are those that the tests check.
sys.path.append(str(Path(__file__).parents[1]))

MEASURE = "Bounds checks"
MEAN, WORST = 1.1, 1.3
GOAL = f"at most {MEAN} times the time without on the yardstick, and {WORST} on any kernel"

Job = Callable[[Generator], bool]  # runs kernels, and says whether their result is right


class Call(NamedTuple):
    checked: Any
    unchecked: Any
    args: tuple[Any, ...]
    sizes: dict[str, Any]


class Both:
    """A library or a kernel, with checks and without. It acts as the first, and notes its calls."""

    def __init__(self, checked: Any, unchecked: Any, calls: list[Call]) -> None:
        self._pair, self._calls = (checked, unchecked), calls

    def __getattr__(self, name: str) -> Any:
        return getattr(self._pair[0], name)

    def get_kernel_function(self, *args: Any, **options: Any) -> "Both":
        checked, unchecked = (one.get_kernel_function(*args, **options) for one in self._pair)
        return Both(checked, unchecked, self._calls)

    def __call__(self, *args: Any, **sizes: Any) -> None:
        self._calls.append(Call(*self._pair, args, sizes))
        self._pair[0](*args, **sizes)


@contextlib.contextmanager
def recording() -> Iterator[list[Call]]:
    """The calls of all kernels that are compiled meanwhile."""
    from tests.corpus import ggml_launch, mlx_launch

    calls: list[Call] = []
    compile_shader = anymetal.compile_shader

    def forget_libraries() -> None:
        ggml_launch.library.cache_clear()
        mlx_launch.kernel.cache_clear()

    def compile_both(source: Any, **options: Any) -> Both:
        checked = compile_shader(source, **options)
        return Both(checked, compile_shader(source, bounds_check=False, **options), calls)

    forget_libraries()
    with mock.patch.object(anymetal, "compile_shader", compile_both):
        yield calls
    forget_libraries()


def own_kernel(source: str, make: Callable[[Generator], Workload]) -> Job:
    def job(rng: Generator) -> bool:
        work = make(rng)
        kernel = anymetal.compile_shader(source, device="cpu").get_kernel_function(make.__name__)
        kernel(*work.args, threads=work.threads, group_size=work.group)
        return work.is_right(np.asarray(work.args[0]))

    return job


def is_near(out: np.ndarray, answer: np.ndarray) -> bool:
    return np.allclose(out, answer, rtol=0, atol=2e-3 * np.abs(answer).max())


def steel_gemm(rng: Generator) -> bool:
    from tests.corpus import mlx_launch

    a, b = normal(rng, 2, 512, 512)
    return is_near(mlx_launch.gemm("cpu", a, b), a @ b)


def matvec_4bit(rng: Generator) -> bool:
    from tests.corpus import mlx_launch

    n = 2048
    levels = rng.integers(0, 16, (n, n), dtype=np.uint8)
    packed = (levels[:, ::2] | levels[:, 1::2] << 4).view(np.uint32)
    x, (scales, biases) = normal(rng, 1, n), normal(rng, 2, n, n // 64)
    weights = levels * scales.repeat(64, axis=1) + biases.repeat(64, axis=1)
    out = mlx_launch.quantised_matvec("cpu", x, packed, scales, biases, group=64, bits=4)
    return is_near(out, x @ weights.T)


def sdpa_vector(rng: Generator) -> bool:
    from tests.corpus import mlx_launch

    q, (k, v) = normal(rng, 8, 1, 128), normal(rng, 2, 8, 1024, 128)
    weights = np.exp(q @ k.swapaxes(1, 2) * 128**-0.5)
    answer = weights @ v / weights.sum(2, keepdims=True)
    return is_near(mlx_launch.sdpa_vector("cpu", q, k, v), answer)


def sort_rows(rng: Generator) -> bool:
    from tests.corpus import mlx_launch

    x = normal(rng, 128, 1024)
    return np.array_equal(mlx_launch.sort("cpu", x, group=256)[0], np.sort(x))


def ggml_product(name: str, kind: str, rows: int, width: int, columns: int) -> Job:
    def job(rng: Generator) -> bool:
        from tests.corpus import ggml_launch

        if kind == "f16":
            w = ggml_launch.plain(normal(rng, rows, width).astype(np.float16))
        else:
            blocks, values = ggml_launch.random_blocks(rng, kind, 16 * width)
            chosen = rng.integers(0, len(blocks), (rows, width // values.shape[1]))
            data = blocks.view(f"V{blocks.shape[1]}")[chosen, 0]
            w = ggml_launch.Tensor(kind, data, values[chosen].reshape(rows, width))
        x = normal(rng, 1, columns, width)
        out = getattr(ggml_launch, name)("cpu", w, ggml_launch.plain(x))
        return is_near(out, x @ w.values.astype(np.float32).T)

    return job


JOBS: dict[str, Job] = {
    make.__name__: own_kernel(suite.SOURCE, make)
    for suite in (yardstick, others, gathers)
    for make in suite.KERNELS
}
JOBS |= {job.__name__: job for job in (steel_gemm, matvec_4bit, sdpa_vector, sort_rows)}
JOBS |= {
    f"mul_mv_{kind}": ggml_product("mul_mv", kind, 2048, 2048, 1)
    for kind in ("f16", "q4_0", "q8_0", "q4_K", "q6_K")
}
# The last threadgroup reads rows past the end and drops them, so every dispatch needs a verdict.
JOBS["mul_mv_ragged"] = ggml_product("mul_mv", "q4_0", 2047, 2048, 1)
JOBS |= {f"mul_mm_{kind}": ggml_product("mul_mm", kind, 512, 1024, 128) for kind in ("f16", "q4_K")}


def launches(calls: list[Call]) -> dict[str, Launch]:
    def run(version: str) -> None:
        for call in calls:
            getattr(call, version)(*call.args, **call.sizes)

    return {
        version: Launch(lambda version=version: run(version), list)
        for version in ("checked", "unchecked")
    }


def measure(only: Sequence[str], rounds: int) -> list[Target]:
    chosen = [name for name in JOBS if not only or name in only]
    if not chosen:
        return []
    heading(MEASURE, ["Kernel", "Checked, ms", "`bounds_check=False`, ms", "Ratio"])
    ratios = {}
    for name in chosen:
        with recording() as calls:
            if not JOBS[name](np.random.default_rng(0)):
                return [Target(MEASURE, GOAL, f"failed: {name}", False)]
        checked, unchecked = best_times(launches(calls), 4 * rounds, pause=0).values()
        ratios[name] = checked / unchecked
        row([name, figure(checked, 1e3), figure(unchecked, 1e3), figure(ratios[name])])
    usual = [ratios[make.__name__] for make in yardstick.KERNELS if make.__name__ in ratios]
    mean, worst = statistics.geometric_mean(usual or [1]), max(ratios, key=ratios.__getitem__)
    measured = f"worst {ratios[worst]:.2f} ({worst})"
    if usual:
        measured = f"yardstick {mean:.2f}, {measured}"
    return [Target(MEASURE, GOAL, measured, mean <= MEAN and ratios[worst] <= WORST)]
