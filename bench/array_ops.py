"""Each function of `anymetal.ops` on large arrays, beside NumPy or SciPy.

Both sides make a new array in row-major order for their result. `python bench/array_ops.py
PATTERN` times the cases whose names match a regular expression.
"""

import argparse
import contextlib
import functools
import os
import re
import statistics
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
from report import Target, figure, heading, row
from scipy import special

from anymetal import ops

GOAL = 0.8
SIDE = 4096
_F32, _F16, _BF16 = np.float32, np.float16, ml_dtypes.bfloat16
_LONG = 0.04  # seconds, at which two turns are enough
_BLAS_SPINS = 0.15  # seconds for which its idle threads hold on to their cores


class Case(NamedTuple):
    name: str
    ours: Callable[[], Any]
    theirs: Callable[[], Any]
    check: Callable[[Any], None]


@functools.lru_cache(maxsize=4)
def _numbers(dtype: type, count: int) -> np.ndarray:
    rng = np.random.default_rng(0)
    if dtype in (_F32, _F16, _BF16):
        return (rng.random(count, _F32) + _F32(0.5)).astype(dtype, copy=False)
    return rng.integers(
        0 if dtype is np.bool_ else 1, 2 if dtype is np.bool_ else 100, count, dtype
    )


def _agrees(expected: Callable[[], Any], tolerance: float = 1e-4) -> Callable[[Any], None]:
    def check(got: Any) -> None:
        wanted = np.asarray(expected())
        assert got.shape == wanted.shape
        if got.dtype not in (_F32, _F16, _BF16):
            assert np.array_equal(got, wanted)
            return
        limit = tolerance + float(ml_dtypes.finfo(got.dtype).eps)
        got, wanted = got.astype(_F32, copy=False), wanted.astype(_F32, copy=False)
        assert (np.abs(got - wanted) <= limit * (np.abs(wanted) + 1e-2)).all()

    return check


def _exact(x: np.ndarray) -> np.ndarray:
    return x.astype(float) if x.dtype in (_F32, _F16, _BF16) else x


class Cases:
    """The arrays have `side * side` elements."""

    def __init__(self, side: int) -> None:
        self.side = side

    def array(self, dtype: type, *shape: int, second: bool = False) -> np.ndarray:
        """An extent of -1 takes what is left of a square's elements."""
        count = self.side**2
        known = abs(int(np.prod(shape)))
        numbers = _numbers(dtype, 2 * count)[count * second :]
        return numbers[: count // known * known if -1 in shape else known].reshape(shape)

    def square(self, dtype: type = _F32, second: bool = False) -> np.ndarray:
        return self.array(dtype, self.side, self.side, second=second)

    def views(self, dtype: type = _F32) -> dict[str, np.ndarray]:
        x = self.square(dtype)
        return {
            "transposed": x.T,
            "every other column": x[:, ::2],
            "every other row": x[::2],
            "reversed": x[::-1, ::-1],
            "without its border": x[1:-1, 1:-1],
        }

    def elementwise(self) -> Iterator[Case]:
        def case(name: str, note: str, *args: Any) -> Case:
            peer = {"sigmoid": special.expit, "erf": special.erf}.get(name) or getattr(np, name)
            theirs = functools.partial(peer, *args, order="C")
            ours = functools.partial(getattr(ops, name), *args)
            return Case(f"{name}, {note}", ours, theirs, _agrees(theirs))

        x, y = self.square(), self.square(second=True)
        for name in ("copy", "abs", "negative", "sqrt", "exp", "expm1", "log", "log1p"):
            yield case(name, "float32", x)
        for name in ("sin", "cos", "tanh", "sigmoid", "erf"):
            yield case(name, "float32", x)
        for name in ("add", "subtract", "multiply", "divide", "minimum", "maximum"):
            yield case(name, "float32", x, y)
        for name in ("floor_divide", "remainder"):
            yield case(name, "float32", x[::8], y[::8])
        for note, other in (("number", 2.0), ("row", y[0]), ("column", y[:, :1])):
            yield case("add", f"float32 and a {note}", x, other)
        for name, args in (("add", (y,)), ("tanh", ())):
            own = x.copy()
            ours, theirs = (
                functools.partial(getattr(of, name), own, *args, out=own) for of in (ops, np)
            )
            yield Case(
                f"{name}, in place",
                ours,
                theirs,
                _agrees(functools.partial(getattr(np, name), x, *args)),
            )
        yield case("multiply", "a column by a row", x[:, :1], y[0])
        for width in (3, 8, 16, 100):
            thin = self.array(_F32, -1, width)
            yield case("add", f"N x {width} and a row", thin, thin[0])
            yield case("add", f"N x {width} and a column", thin, thin[:, :1].copy())
        for note, view in self.views().items():
            yield case("copy", note, view)
            yield case("add", f"{note}, and a number", view, 1.0)
        yield case("add", "float32 and a transposed one", x, y.T)
        yield case("exp", "transposed", x.T)
        yield case("copy", "NCHW to NHWC", self.array(_F32, -1, 64, 32, 32).transpose(0, 2, 3, 1))
        yield case("copy", "heads first", self.array(_F32, -1, 256, 8, 64).transpose(0, 2, 1, 3))
        for dtype in (_F16, _BF16, np.int8, np.uint8, np.int16, np.int32, np.int64):
            x, y, kind = self.square(dtype), self.square(dtype, True), np.dtype(dtype).name
            for name in ("copy", "exp" if dtype in (_F16, _BF16) else "negative"):
                yield case(name, kind, x)
            for name in ("add", "multiply", "maximum"):
                yield case(name, kind, x, y)
            yield case("copy", f"{kind}, transposed", x.T)
            yield case("copy", f"{kind}, every other column", x[:, ::2])
            if dtype not in (_F16, _BF16):
                for name in ("floor_divide", "remainder"):
                    yield case(name, kind, x[::8], y[::8])
                    yield case(name, f"{kind} and a number", x, 7)
            if dtype is np.uint8:
                image = self.array(dtype, -1, 1024, 3)
                yield case("copy", "uint8, HWC to CHW", image.transpose(2, 0, 1))
                yield case("copy", "uint8, RGB to BGR", image[..., ::-1])

    def reductions(self) -> Iterator[Case]:
        def cases(names: str, note: str, x: np.ndarray, *axes: Any) -> Iterator[Case]:
            for name in names.split():
                for axis in axes:
                    peer = functools.partial(getattr(np, name), axis=axis)
                    is_rounded = name in ("sum", "mean", "var", "prod")
                    yield Case(
                        f"{name}, {note}, axis {axis}",
                        functools.partial(getattr(ops, name), x, axis),
                        functools.partial(peer, x),
                        _agrees(lambda f=peer, r=is_rounded: f(_exact(x) if r else x), 1e-3),
                    )

        usual = "sum max argmax var"
        yield from cases(f"{usual} mean min argmin", "float32", self.square(), None, 0, 1)
        yield from cases("prod", "float32", np.ones_like(self.square()), None, 0, 1)
        cube = self.array(_F32, -1, 256, 64)
        yield from cases(usual, "N x 256 x 64", cube, 0, 1, 2)
        yield from cases("sum max var", "N x 256 x 64", cube, (0, 1), (0, 2), (1, 2))
        yield from cases("mean var", "NCHW", self.array(_F32, -1, 64, 14, 14), (0, 2, 3), 1)
        for width in (3, 16, 100):
            yield from cases(usual, f"N x {width}", self.array(_F32, -1, width), 0, 1)
        yield from cases(usual, "3 x N", self.array(_F32, 3, -1), 0, 1)
        for note, view in self.views().items():
            yield from cases("sum max argmax", note, view, None, 0, 1)
        for dtype in (np.int8, np.uint8, np.int16, np.int32, np.int64, np.bool_):
            x = self.square(dtype)
            # NumPy stops at the first true one.
            x = np.zeros_like(x) | False if dtype is np.bool_ else x
            yield from cases("sum max argmax", np.dtype(dtype).name, x, None, 0, 1)
        for dtype in (_F16, _BF16):
            x = self.square(dtype)[::4]
            yield from cases("mean max argmax", np.dtype(dtype).name, x, None, 0, 1)

    def normalising(self) -> Iterator[Case]:
        def layer_norm(x: np.ndarray, weight: np.ndarray, bias: np.ndarray) -> np.ndarray:
            centred = x - x.mean(-1, keepdims=True)
            centred /= np.sqrt(np.square(centred).mean(-1, keepdims=True) + _F32(1e-5))
            centred *= weight
            centred += bias
            return centred

        arrays = {"float32": self.square(), "transposed": self.square().T}
        arrays |= {f"N x {width}": self.array(_F32, -1, width) for width in (3, 10, 100)}
        arrays |= {"one row": self.array(_F32, 1, -1), "float16": self.square(_F16)[::4]}
        for note, x in arrays.items():
            for axis in (1, 0) if note in ("float32", "N x 10") else (1,):
                yield Case(
                    f"softmax, {note}, axis {axis}",
                    functools.partial(ops.softmax, x, axis),
                    functools.partial(special.softmax, x, axis),
                    _agrees(lambda x=x, axis=axis: special.softmax(_exact(x), axis)),
                )
            vectors = (x[0].copy(), x[-1] + x.dtype.type(4))
            yield Case(
                f"layer_norm, {note}",
                functools.partial(ops.layer_norm, x, *vectors),
                functools.partial(layer_norm, x, *vectors),
                _agrees(lambda x=x, vectors=vectors: layer_norm(_exact(x), *vectors)),
            )

    def products(self) -> Iterator[Case]:
        def case(note: str, x: np.ndarray, y: np.ndarray) -> Case:
            def theirs() -> np.ndarray:  # NumPy has no BLAS for halves
                return (x.astype(_F32, copy=False) @ y.astype(_F32, copy=False)).astype(
                    x.dtype, copy=False
                )

            ours = functools.partial(ops.matmul, x, y)
            return Case(f"matmul, {note}", ours, theirs, _agrees(lambda: _exact(x) @ _exact(y)))

        def factors(*sizes: int, dtype: type = _F32) -> tuple[np.ndarray, np.ndarray]:
            *batch, rows, depth, columns = sizes
            x = self.array(dtype, *batch, rows, depth)
            return x, self.array(dtype, *batch, depth, columns, second=True)

        side, count = self.side, self.side**2
        for size in (512, 1000, side // 2):
            yield case(f"squares of {size}", *factors(size, size, size))
        x, y = factors(1024, 1024, 1024)
        yield case("x transposed", x.T, y)
        yield case("y transposed", x, y.T)
        for dtype in (_F16, _BF16):
            yield case(np.dtype(dtype).name, *factors(1024, 1024, 1024, dtype=dtype))
        for size in (3, 4, 8, 16, 32, 64, 128):
            yield case(f"batches of {size} x {size}", *factors(count // 4 // size**2, *[size] * 3))
        x, y = factors(count // 64, 8, 8, 1)
        yield case("batches of 8 x 8 by a vector", x, y)
        q, k = (self.array(_F32, 16, 512, 64, second=second) for second in (False, True))
        yield case("queries by keys", q, k.transpose(0, 2, 1))
        square, vector = self.square(), self.array(_F32, side, second=True)
        yield case("matrix by vector", square, vector)
        yield case("transposed matrix by vector", square.T, vector)
        yield case("vector by matrix", vector, square)
        yield case("vector by vector", square.ravel(), self.square(second=True).ravel())
        for width in (3, 16, 100):
            tall = self.array(_F32, -1, width)
            yield case(f"N x {width} by a vector", tall, vector[:width])
            yield case(f"a vector by N x {width}", self.array(_F32, len(tall), second=True), tall)
        for few in (4, 16):
            yield case(f"{few} rows by a matrix", *factors(few, side, side))
            yield case(f"a matrix by {few} columns", *factors(side, side, few))
        for width in (3, 5, 16, 64):
            yield case(f"N x {width} by a square", *factors(count // 4 // width, width, width))
            tall = self.array(_F32, count // 4 // width, width)
            yield case(f"{width} x N by N x {width}", tall.T, tall + 0)

    def indexing(self) -> Iterator[Case]:
        def case(note: str, x: np.ndarray, at: Any, values: Any, accumulate: bool) -> Case:
            def theirs(x: np.ndarray = x) -> np.ndarray:
                (np.add.at if accumulate else np.ndarray.__setitem__)(x, at, values)
                return x

            return Case(
                f"index_put, {'adding to' if accumulate else 'setting'} {note}",
                functools.partial(ops.index_put, x, at, values, accumulate=accumulate),
                theirs,
                _agrees(lambda: theirs(np.zeros_like(x))),
            )

        rng, count = np.random.default_rng(0), self.side**2 // 4
        for size, dtype in ((256, _F32), (256, np.int64), (100_000, _F32), (count, _F32)):
            at, note = rng.integers(0, size, count), f"{size:,} {np.dtype(dtype).name}"
            for accumulate in (False, True):  # repeated indices have the same value
                yield case(note, np.zeros(size, dtype), at, (at % 7).astype(dtype), accumulate)
        for accumulate in (False, True):
            x, at = np.zeros(count, _F32), np.arange(count, dtype=np.int32)
            yield case("elements in order", x, at, self.array(_F32, count), accumulate)
            x, at = np.zeros((count // 128, 128), _F32), rng.permutation(count // 128)
            yield case("rows of 128", x, at, self.array(_F32, *x.shape), accumulate)
            x, at = np.zeros((1000, 1000), _F32), tuple(rng.integers(0, 1000, (2, count)))
            yield case("two axes, a number", x, at, _F32(1), accumulate)

    def random(self) -> Iterator[Case]:
        def moments(mean: float, deviation: float) -> Callable[[Any], None]:
            def check(got: Any) -> None:
                assert abs(got.mean(dtype=float) - mean) < deviation / 100
                assert abs(got.std(dtype=float) - deviation) < deviation / 100

            return check

        rng, x = np.random.default_rng(0), np.empty(self.side**2, _F32)
        for ours, theirs, check in (
            (ops.fill_uniform, rng.random, moments(0.5, 12**-0.5)),
            (ops.fill_normal, rng.standard_normal, moments(0, 1)),
        ):
            peer = functools.partial(theirs, dtype=_F32, out=x)
            yield Case(f"{ours.__name__}, float32", functools.partial(ours, x), peer, check)
        for dtype in (np.uint8, np.int32, np.int64):
            yield Case(
                f"fill_integers, {np.dtype(dtype).name}",
                lambda dtype=dtype: ops.fill_integers(np.empty(x.size, dtype), 0, 100),
                functools.partial(rng.integers, 0, 100, x.size, dtype),
                moments(49.5, (9999 / 12) ** 0.5),
            )


FAMILIES = {
    "Elementwise": Cases.elementwise,
    "Reductions": Cases.reductions,
    "Softmax and layer norm": Cases.normalising,
    "Matrix products": Cases.products,
    "Indexing": Cases.indexing,
    "Random numbers": Cases.random,
}


@contextlib.contextmanager
def _core_to_itself() -> Iterator[None]:
    """Linux tends to wake BLAS's thread beside this one, which slows a short product fourfold."""
    if sys.platform != "linux" or len(cores := os.sched_getaffinity(0)) < 2:
        yield
        return

    def place(own: set[int], others: set[int]) -> None:
        for thread in map(int, os.listdir("/proc/self/task")):
            with contextlib.suppress(ProcessLookupError):
                os.sched_setaffinity(thread, own if thread == threading.get_native_id() else others)

    place({min(cores)}, cores - {min(cores)})
    try:
        yield
    finally:
        place(cores, cores)


def _best_times(case: Case, rounds: int) -> list[float]:
    """They take turns, except that BLAS goes last, as its threads spin when they are done."""
    ours: list[float] = []
    theirs: list[float] = []
    turns = [(case.ours, ours), (case.theirs, theirs)] * rounds
    if case.name.startswith("matmul"):
        time.sleep(_BLAS_SPINS)
        turns = turns[::2] + turns[1::2]
    for call, times in turns:
        if len(times) < 2 or min(times) < _LONG:
            start = time.perf_counter()
            call()
            times.append(time.perf_counter() - start)
    return [min(ours), min(theirs)]


def measure(rounds: int, pattern: str = "", side: int = SIDE, check: bool = True) -> list[Target]:
    targets = []
    for family, cases in FAMILIES.items():
        speeds: dict[str, float] = {}
        for case in cases(Cases(side)):
            if not re.search(pattern, f"{family}: {case.name}"):
                continue
            if not speeds:
                heading(f"ops: {family}", ["Case", "anymetal, ms", "NumPy, ms", "Speed over NumPy"])
            result = case.ours()
            if check:
                case.check(result)
            with _core_to_itself():
                ours, theirs = _best_times(case, 2 * rounds)
            speeds[case.name] = theirs / ours
            row([case.name, figure(ours, 1e3), figure(theirs, 1e3), figure(theirs / ours)])
        if speeds:
            least, mean = min(speeds.values()), statistics.geometric_mean(speeds.values())
            measured = f"least {figure(least)}, mean {figure(mean)} of {len(speeds)}"
            goal = f"none under {GOAL} of NumPy's speed"
            targets.append(Target(f"`ops`: {family}", goal, measured, least >= GOAL))
    return targets


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="")
    parser.add_argument("--side", type=int, default=SIDE, help="of the squares")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--no-check", action="store_true", help="time without checking results")
    options = parser.parse_args()
    for target in measure(options.rounds, options.pattern, options.side, not options.no_check):
        print(f"\n{target.measure}: {target.measured}")
