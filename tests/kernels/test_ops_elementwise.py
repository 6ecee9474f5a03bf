"""Elementwise ops, and what all ops share: kinds of array, strides, `out` and errors."""

import array
import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from scipy import special

from .dtypes import (
    ALL,
    FLOATS,
    NUMBERS,
    SIGNED,
    UNSIGNED,
    assert_close,
    assert_same,
    corners,
    is_float,
    sample,
)

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.mark.parametrize("dtype", NUMBERS.values())
def test_arithmetic_is_exactly_that_of_numpy(ops, dtype):
    values = np.concatenate([corners(dtype), sample(dtype, 40)])
    x, y = values[:, None], values
    names = ["add", "subtract", "multiply", "minimum", "maximum", "floor_divide", "remainder"]
    wide = np.float32 if is_float(dtype) else dtype
    for name in names + ["divide"] * is_float(dtype):
        got = getattr(ops, name)(x, y)
        expected = getattr(np, name)(x.astype(wide), y.astype(wide)).astype(dtype)
        assert_same(got, expected)
        if name in ("floor_divide", "remainder"):
            assert_same(np.signbit(got[got == 0]), np.signbit(expected[got == 0]))
    assert_same(ops.abs(values), np.abs(values))
    assert_same(ops.negative(values), np.negative(values))


@pytest.mark.parametrize("dtype", FLOATS.values())
def test_functions_of_floats_agree_with_scipy(ops, dtype):
    x = np.concatenate([corners(dtype), sample(dtype, 500), np.array([-80, 1e-4], dtype)])
    references = {name: getattr(np, name) for name in ("sqrt", "exp", "expm1", "log", "log1p")}
    references |= {"sin": np.sin, "cos": np.cos, "tanh": np.tanh}
    for name, reference in (references | {"sigmoid": special.expit, "erf": special.erf}).items():
        assert_close(getattr(ops, name)(x), reference(x.astype(float)), dtype)


def views(base):
    yield from (base, base.T, base[::-1, 1::2, ::-3], base.transpose(0, 2, 1), base[..., :3])
    yield from (base[1, 2, 3, ...], base[:, :0], base[:, None, 5], base.ravel()[1:])
    yield np.broadcast_to(base[:, :1], base.shape)


@pytest.mark.parametrize("dtype", ALL.values())
def test_copy_takes_any_strides(ops, dtype):
    for x in views(sample(dtype, 9, 37, 70)):
        got = ops.copy(x)
        assert got.flags.c_contiguous
        assert_same(got, x)


def test_inputs_and_out_take_any_strides(ops):
    base = sample(np.float32, 9, 37, 70)
    for x in views(base):
        assert_same(ops.subtract(x, np.flip(x).copy() if x.ndim else x), np.asarray(x - np.flip(x)))
    memory, expected = np.zeros_like(base), np.zeros_like(base)
    for out, wanted in zip(views(memory), views(expected), strict=True):
        if out.flags.writeable:
            x = sample(np.float32, *out.shape)
            assert ops.negative(x, out=out) is out
            wanted[...] = -x
            assert_same(memory, expected)


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float16, np.float32, np.int64])
def test_rows_of_any_length_take_any_step_and_any_broadcast(ops, dtype):
    for columns in (2, 3, 15, 16, 100, 129, 2049, 9000):
        rows = 20_000 // columns + 1
        x, wide = sample(dtype, rows, columns), sample(dtype, rows, 5 * columns, seed=1)
        others = [wide[:, ::step][:, :columns] for step in (1, -1, 2, 3, 5)]
        for y in (*others, wide[0, :columns], wide[:, :1], wide[0, 0, ...]):
            assert_same(ops.subtract(x, y), x - y)
            assert_same(ops.subtract(y, x), y - x)
            assert_same(ops.negative(y), np.asarray(-y))


@pytest.mark.parametrize("dtype", [np.int8, np.float16, np.float32, np.uint64])
def test_large_transposed_operands_are_read_before_out_changes(ops, dtype):
    x, y = sample(dtype, 2, 190, 190), sample(dtype, 190, 190, seed=1)
    turned = x.transpose(0, 2, 1)
    assert_same(ops.subtract(turned, y), turned - y)
    assert_same(ops.subtract(turned, y.T), turned - y.T)
    expected = x - y.T
    assert_same(ops.subtract(x, y.T, out=x), expected)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.uint16])
def test_narrow_integers_divide_exactly(ops, dtype):
    every = np.arange(np.iinfo(dtype).min, np.iinfo(dtype).max + 1).astype(dtype)
    y = every if every.size == 256 else np.concatenate([corners(dtype), every[7::4099]])
    assert_same(ops.floor_divide(every, y[:, None]), every // y[:, None])
    assert_same(ops.remainder(every, y[:, None]), every % y[:, None])


@pytest.mark.parametrize("dtype", (SIGNED | UNSIGNED).values())
def test_integers_divide_exactly_by_any_number(ops, dtype):
    info = np.iinfo(dtype)
    powers = [sign * 2**n + more for n in range(65) for sign in (1, -1) for more in (-1, 0, 1)]
    others = range(-128, 256) if info.bits == 8 else sample(dtype, 30).tolist()
    for number in {n for n in (*powers, *others, 7, 10, 641) if info.min <= n <= info.max}:
        # A multiplier that is slightly off shows first beside the largest multiples.
        ends = [end // (number or 1) * number for end in (info.min, info.max, number)]
        near = [n + more for n in ends for more in (-1, 0, 1) if info.min <= n + more <= info.max]
        every = np.arange(-128, 128).astype(dtype)
        x = np.concatenate([corners(dtype), np.array(near, dtype), every, sample(dtype, 99)])
        assert_same(ops.floor_divide(x, number), x // dtype(number))
        assert_same(ops.remainder(x[::-1], dtype(number)), x[::-1] % dtype(number))


@pytest.mark.parametrize("dtype", [np.int64, FLOATS["bfloat"]])
def test_a_large_result_keeps_its_memory_while_any_view_of_it_lives(ops, dtype):
    ones = np.broadcast_to(dtype(1), (4099, 8192 // np.dtype(dtype).itemsize))
    holders = [lambda a: a, lambda a: a[::-1].T, lambda a: memoryview(a.view(np.uint8))]
    kept = [hold(ops.add(ones, number)) for number, hold in enumerate(holders)]
    for rows in (4099, 6000, 4000):  # spare memory grows and shrinks
        result = ops.negative(np.broadcast_to(dtype(1), (rows, ones.shape[1])))
        assert (result.flags.c_contiguous, result.flags.writeable) == (True, True)
        assert (result.dtype, result.shape[0]) == (dtype, rows)
        assert (result == dtype(-1)).all()
        del result
    for number, held in enumerate(kept):
        array = np.frombuffer(held, dtype) if isinstance(held, memoryview) else held
        assert (array == dtype(number + 1)).all()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux keeps spare memory")
def test_large_results_leave_little_memory_behind_and_exit_quietly():
    script = """if True:
        import os, numpy as np
        from anymetal import ops
        def megabytes():
            return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGESIZE") >> 20
        ones = np.broadcast_to(np.int64(1), (4096, 1024))
        ops.copy(ones[:64])
        before = megabytes()
        results = [ops.copy(ones) for _ in range(5)]
        assert megabytes() - before > 4 * 32
        del results
        assert megabytes() - before < 3 * 32
        os.kept = ops.copy(ones)
    """
    environment = os.environ | {"ANYMETAL_DEVICE": "cpu"}
    command = [sys.executable, "-c", script]
    done = subprocess.run(command, check=False, env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_number_goes_on_either_side(ops):
    x = np.arange(1, 3000, dtype=np.float32)
    assert_same(ops.divide(1, x), 1 / x)
    assert_same(ops.subtract(x, np.float64(0.5)), x - 0.5)
    assert_same(ops.minimum(x, np.inf), x)
    bytes_ = sample(np.uint8, 100)
    assert_same(ops.add(bytes_, 200), bytes_ + 200)


def test_out_may_overlap_the_inputs_in_any_way(ops):
    for choose in (
        lambda a: (a, a, a),
        lambda a: (a[1:], a[:-1], a[1:]),
        lambda a: (a, a.T, a),
        lambda a: (a, a[::-1], a[0]),
    ):
        got, expected = sample(np.float32, 80, 80), sample(np.float32, 80, 80)
        for function, memory in ((ops.add, got), (np.add, expected)):
            out, x, y = choose(memory)
            function(x, y, out=out)
        assert_same(got, expected)


class OnlyDlpack:
    def __init__(self, inner):
        self.__dlpack__, self.__dlpack_device__ = inner.__dlpack__, inner.__dlpack_device__


def test_the_result_is_of_the_kind_of_the_first_array(ops):
    x = torch.arange(12.0).reshape(3, 4).T[1:]
    assert torch.equal(ops.add(x, x.numpy()), 2 * x)
    assert torch.equal(ops.multiply(2, x.bfloat16()), 2 * x.bfloat16())
    assert torch.equal(ops.argmax(x, 1), x.argmax(1))
    assert type(ops.add(x.numpy(), x)) is np.ndarray
    assert ops.negative(array.array("i", [1, -2])).tolist() == [-1, 2]
    assert ops.negative(OnlyDlpack(x)).tolist() == (-x).tolist()


@pytest.mark.parametrize("mutable", [True, False])
def test_an_array_api_library_gets_its_own_kind_if_that_can_be_written(ops, mutable):
    class Standard(OnlyDlpack):
        float32 = np.float32

        def __array_namespace__(self):
            return self

        def zeros(self, shape, dtype):
            inner = np.zeros(shape, dtype)
            inner.flags.writeable = mutable
            return Standard(inner)

    result = ops.add(Standard(np.ones(3, np.float32)), 1)
    assert type(result) is (Standard if mutable else np.ndarray)
    assert np.from_dlpack(result).tolist() == [2, 2, 2]


@pytest.mark.parametrize("wrap", [OnlyDlpack, memoryview, torch.from_numpy])
def test_overlap_is_found_for_every_kind_of_array(ops, wrap):
    x = np.arange(3000, dtype=np.float32)
    ops.copy(wrap(x[:-1]), out=wrap(x[1:]))
    assert_same(x[1:], np.arange(2999, dtype=np.float32))


F, I8 = np.ones((2, 3), np.float32), np.ones(3, np.int8)
REPEATED = np.lib.stride_tricks.as_strided(F, strides=(4, 4))
FIELD = np.zeros(3, [("x", np.float32), ("y", np.int8)])["x"]


@pytest.mark.parametrize(
    ("call", "error", "text"),
    [
        (lambda ops: ops.exp(F.astype(float)), TypeError, "float16 or bfloat16, got float64"),
        (lambda ops: ops.exp(F.astype(">f4")), TypeError, "got >f4"),
        (lambda ops: ops.exp([1.0]), TypeError, "x expects an array, got list"),
        (lambda ops: ops.add(1, 2), TypeError, "expects an array, got int"),
        (lambda ops: ops.add(F, I8), TypeError, "y expects an array of float32, got int8"),
        (lambda ops: ops.add(I8, 0.5), TypeError, "y expects an integer for int8, got float"),
        (lambda ops: ops.add(I8, 128), ValueError, "-128 to 127 for int8, got 128"),
        (lambda ops: ops.add(F, 1e39), ValueError, "float32 cannot hold"),
        (lambda ops: ops.divide(I8, I8), TypeError, "got int8"),
        (lambda ops: ops.add(F, F.T), ValueError, r"\(2, 3\) and \(3, 2\) do not broadcast"),
        (lambda ops: ops.exp(F, out=F.T), ValueError, r"out expects the shape \(2, 3\)"),
        (lambda ops: ops.exp(F, out=I8), TypeError, "out expects an array of float32"),
        (lambda ops: ops.exp(F, out=np.broadcast_to(F, F.shape)), ValueError, "read-only"),
        (lambda ops: ops.exp(F, out=REPEATED), ValueError, "do not share memory"),
        (lambda ops: ops.exp(FIELD), ValueError, "multiples of 4 bytes"),
        (lambda ops: ops.sum(np.frombuffer(bytes(9), "f", 2, 1)), ValueError, "multiple of 4"),
        (lambda ops: ops.sum(F, 2), ValueError, "2 dimensions has no axis 2"),
        (lambda ops: ops.sum(F, (0, -2)), ValueError, "twice"),
        (lambda ops: ops.argmax(F, (0, 1)), TypeError, "got tuple"),
        (lambda ops: ops.max(F[:, :0], 1), ValueError, "no elements"),
        (lambda ops: ops.mean(I8), TypeError, "got int8"),
        (lambda ops: ops.layer_norm(F, F), ValueError, r"weight expects the shape \(3,\)"),
        (lambda ops: ops.layer_norm(F, eps=-1), ValueError, "at least 0"),
        (lambda ops: ops.matmul(F, F), ValueError, "do not multiply"),
        (lambda ops: ops.fill_uniform(F, 1, 0), ValueError, "low <= high"),
        (lambda ops: ops.fill_normal(F, seed=-1), ValueError, "seed expects 0 to"),
        (lambda ops: ops.fill_integers(I8, 0, 129), ValueError, "high <= 128"),
        (lambda ops: ops.index_put(F, I8 > 0, 1), TypeError, "int32 or int64, got bool"),
        (lambda ops: ops.index_put(F, [True, False], 1), TypeError, "got bool"),
        (lambda ops: ops.index_put(F, (0, 0, 0), 1), IndexError, "2 dimensions"),
        (lambda ops: ops.index_put(F, 0, F), ValueError, "does not broadcast"),
    ],
)
def test_a_wrong_call_says_what_is_wrong(ops, call, error, text):
    with pytest.raises(error, match=text):
        call(ops)


def test_ops_need_no_compiler_no_cache_and_no_array_library(tmp_path):
    script = """if True:
        import array, sys
        from anymetal import ops
        assert ops.add(array.array("f", [1, 2]), 1).tolist() == [2, 3]
        x = array.array("f", [1, 2])
        assert ops.floor_divide(x, 2, out=x).tolist() == [0, 1]
        assert not {"numpy", "torch"} & set(sys.modules)
    """
    missing = dict.fromkeys(("ANYMETAL_COMPILER", "ANYMETAL_ZIG"), str(tmp_path / "missing"))
    environment = os.environ | missing | {"ANYMETAL_CACHE_DIR": str(tmp_path / "cache")}
    del environment["ANYMETAL_DEVICE"]  # the built-in kernels are for the default device
    subprocess.run([sys.executable, "-c", script], check=True, env=environment)
