"""Reductions, softmax, layer norm and matmul."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from scipy import special

from .dtypes import ALL, FLOATS, assert_close, assert_same, is_float, sample

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

LENGTHS = (1, 3, 32, 33, 1000, 4097, 20_001)


@pytest.mark.parametrize("dtype", ALL.values())
def test_rows_of_any_length_reduce_as_in_numpy(ops, dtype):
    for length in LENGTHS:
        x = sample(dtype, 3, length)
        for name in ("min", "max", "argmin", "argmax"):
            assert_same(getattr(ops, name)(x, -1), getattr(np, name)(x, -1))
        if is_float(dtype):
            exact = x.astype(float)
            assert_close(ops.sum(x, 1), exact.sum(1), dtype, length**0.5)
            assert_close(ops.mean(x, 1), exact.mean(1), dtype, 1)
            assert_close(ops.var(x, 1), exact.var(1), dtype)
            assert_close(ops.prod(x[:, :5], 1), exact[:, :5].prod(1), dtype)
        else:
            assert_same(ops.sum(x, 1), x.sum(1))
            odd = x | dtype(1)  # or the product would wrap to 0
            assert_same(ops.prod(odd, 1), odd.prod(1))


@pytest.mark.parametrize("keepdims", [False, True])
def test_any_axes_of_any_view_reduce(ops, keepdims):
    base = np.rint(4 * sample(np.float32, 9, 10, 40))
    for x in (base, base.T, base[::-1, 1::2, ::-3], np.broadcast_to(base[:, :1], base.shape)):
        for axis in (None, 0, 1, -1, (0, 2), (2, 1), ()):
            for name in ("sum", "max") if isinstance(axis, tuple) else ("sum", "max", "argmin"):
                expected = np.asarray(getattr(np, name)(x, axis, keepdims=keepdims))
                assert_same(getattr(ops, name)(x, axis, keepdims=keepdims), expected)


def large_views(base):
    """Each takes other loops: lanes along or across, whole or ragged, and each kind of step."""
    matrix = base.reshape(150, -1)
    yield from (matrix, matrix.T, matrix[::-1, ::-1], matrix[:, ::2], matrix[1:, 1::3])
    yield from (matrix[:, ::5], base.reshape(-1, 3), base.reshape(3, -1), base.reshape(-1, 20))
    yield from (base.reshape(90, 4, -1)[:, 1:, 1:], np.broadcast_to(matrix[0], matrix.shape))


@pytest.mark.parametrize("dtype", ALL.values())
def test_reductions_of_several_passes_agree_with_numpy(ops, dtype):
    for x in large_views(sample(dtype, 150 * 420)):
        for axis in (None, *range(x.ndim)):
            for name in ("min", "max", "argmin", "argmax"):
                assert_same(getattr(ops, name)(x, axis), np.asarray(getattr(np, name)(x, axis)))
        for axis in (None, *range(x.ndim), (0, -1)):
            if is_float(dtype):
                exact = x.astype(float)
                assert_close(ops.mean(x, axis), np.asarray(exact.mean(axis)), dtype, 1)
                assert_close(ops.var(x, axis), np.asarray(exact.var(axis)), dtype, 1e-6)
            else:
                assert_same(ops.sum(x, axis), np.asarray(x.sum(axis)))


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float32])
def test_columns_of_any_width_take_nothing_from_beside_them(ops, dtype):
    for width in (32, 33, 100, 127, 129, 170, 256, 300, 511, 512, 550, 1100):
        for rows, gap in ((2, 0), (4, 0), (17, 1), (65, 0), (131, 40)):
            memory = np.full((rows, width + gap), np.nan if is_float(dtype) else 255, dtype)
            x = memory[:, :width]
            x[...] = np.random.default_rng(0).integers(0, 250, x.shape)
            for view in (x, x[::-1]):
                for name in ("sum", "min", "max", "argmax"):
                    assert_same(getattr(ops, name)(view, 0), getattr(np, name)(view, 0))
                assert_same(ops.max(view, 1), view.max(1))


@pytest.mark.parametrize("dtype", FLOATS.values())
def test_the_first_nan_or_zero_of_either_sign_wins_across_passes(ops, dtype):
    x = np.full((200, 300), -1, dtype)
    x[[150, 70, 71], [5, 290, 0]] = [0.0, -0.0, 0.0]
    for nan in (False, True):
        if nan:
            x[[199, 90, 90], [0, 200, 131]] = [np.nan, -np.nan, np.nan]
        for view in (x, x.T, -x[:, 1:], x[::-1]):
            for axis in (None, 0, 1):
                for name in ("min", "max", "argmin", "argmax"):
                    expected = np.asarray(getattr(np, name)(view.astype(np.float32), axis))
                    expected = expected if name.startswith("arg") else expected.astype(dtype)
                    assert_same(getattr(ops, name)(view, axis), expected)


def test_the_variance_of_huge_numbers_is_infinite_and_that_of_infinity_is_nan(ops):
    x = np.tile(np.array([[3e38, 1e20, np.inf, 3e38], [-3e38, 0, 1, 3e38]], np.float32), (5000, 1))
    expected = np.array([np.inf, np.inf, np.nan, 0], np.float32)
    assert_same(ops.var(x, 0), expected)
    assert_same(ops.var(np.ascontiguousarray(x.T), 1), expected)
    assert_same(ops.var(np.tile(x, 40), 0), np.tile(expected, 40))


def test_a_reduction_may_write_into_its_input(ops):
    x = np.rint(sample(np.float32, 50, 50))
    expected = x.sum(1)
    assert_same(ops.sum(x, 1, out=x[-1, ::-1]), expected)


def test_nan_and_ties_follow_torch(ops):
    x = torch.zeros(6, 9000)
    x[1, [8000, 4100]], x[2, -1], x[3, 0], x[4] = torch.nan, torch.nan, torch.nan, -torch.inf
    x[5, [7000, 33, 5000]], x[5, [8999, 64]] = 1, -1
    for name, theirs in (("min", "amin"), ("max", "amax"), ("argmin",) * 2, ("argmax",) * 2):
        assert_same(getattr(ops, name)(x, 1).numpy(), getattr(x, theirs)(1).numpy())
    assert_close(ops.var(x, 1, correction=1).numpy(), x.double().var(1).numpy(), np.float32)


def test_reductions_of_nothing_and_of_one_number(ops):
    for x in (np.zeros((2, 0), np.float32), np.zeros((0, 2), np.float32)):
        for name in ("sum", "prod", "mean", "var"):
            assert_same(getattr(ops, name)(x, 1), getattr(np, name)(x, 1))
    assert_same(ops.sum(np.array(3, np.float32)), np.array(3, np.float32))
    assert ops.softmax(torch.zeros(2, 0)).shape == (2, 0)


def test_long_sums_keep_their_small_terms(ops):
    x = np.full(4_000_000, 0.1, np.float32)
    np.testing.assert_allclose(ops.sum(x), x.sum(dtype=float), 5e-6)
    columns = x.reshape(-1, 40)
    np.testing.assert_allclose(ops.sum(columns, 0), columns.sum(0, dtype=float), 5e-6)


@pytest.mark.parametrize("dtype", FLOATS.values())
def test_softmax_and_layer_norm_agree_with_scipy_and_torch(ops, dtype):
    for length in LENGTHS:
        x, weight, bias = (sample(dtype, 4, length, seed=seed) for seed in range(3))
        exact = x.astype(float)
        assert_close(ops.softmax(x), special.softmax(exact, -1), dtype, 1 / length)
        for w, b in ((None, None), (weight[0], None), (None, bias[0]), (weight[0, ::-1], bias[0])):
            vectors = [v if v is None else torch.from_numpy(v.astype(float)) for v in (w, b)]
            expected = torch.nn.functional.layer_norm(torch.from_numpy(exact), [length], *vectors)
            assert_close(ops.layer_norm(x, w, b), expected.numpy(), dtype, 2)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_softmax_takes_any_axis_and_works_in_place(ops, dtype):
    for axis in range(3):
        x = sample(dtype, 9, 50, 40)
        expected = special.softmax(x.astype(float), axis)
        got = ops.softmax(x, axis)
        assert got.flags.c_contiguous
        assert_close(got, expected, dtype, 1)
        assert_close(ops.softmax(np.asfortranarray(x), axis), expected, dtype, 1)
        assert ops.softmax(x, axis, out=x) is x
        assert_same(x, got)


def test_softmax_of_extreme_rows_follows_torch(ops):
    inf = torch.inf
    x = torch.tensor([[1e4, 1e4, 0], [-inf, 0, 0], [-inf] * 3, [inf, 0, 0], [torch.nan, 0, 0]])
    assert_same(ops.softmax(x).numpy(), x.softmax(1).numpy())
    long = torch.cat([x, torch.full((5, 40), -inf)], 1)
    for view, axis in ((long, 1), (long.T.contiguous(), 0)):
        assert_same(ops.softmax(view, axis).numpy(), view.softmax(axis).numpy())


def test_a_large_mean_does_not_spoil_the_variance(ops):
    x = 1e6 + sample(np.float32, 3, 5000)
    exact = x.astype(float)
    np.testing.assert_allclose(ops.var(x, 1), exact.var(1), 1e-5)
    columns = np.ascontiguousarray(np.tile(x, (50, 1)).T)
    np.testing.assert_allclose(ops.var(columns, 0), np.tile(exact.var(1), 50), 1e-5)
    centred = exact - exact.mean(1, keepdims=True)
    expected = centred / exact.std(1, keepdims=True)
    np.testing.assert_allclose(ops.layer_norm(x, eps=0), expected, atol=1e-5)


def assert_product(got, x, y):
    assert_close(got, x.astype(float) @ y.astype(float), x.dtype, x.shape[-1])


@pytest.mark.parametrize("dtype", FLOATS.values())
def test_matmul_takes_sizes_on_and_off_the_tiles(ops, dtype):
    sizes = [
        (1, 1, 1),
        (32, 32, 64),
        (33, 65, 129),
        (259, 40, 70),
        (70, 3, 9),
        (50, 100, 2),
        (2, 100, 50),
    ]
    sizes += [(21, 70, 30), (13, 9, 200), (3, 300, 130), (1, 130, 700), (100, 20, 3)]  # thin
    sizes += [(101, 3, 3), (3001, 16, 2), (77, 13, 1), (99, 5, 14)]  # short rows
    sizes += [(2, 20_000, 3), (40, 1100, 40), (20, 300, 9)]  # threadgroups share the depth
    sizes += [(24, 600, 70), (25, 600, 70), (10, 300, 45), (300, 70, 7), (45, 300, 11)]
    for rows, depth, columns in (*sizes, (0, 3, 9), (9, 0, 9), (3, 0, 2), (9, 3, 0)):
        x, y = sample(dtype, rows, depth), sample(dtype, depth, columns, seed=1)
        assert_product(ops.matmul(x, y), x, y)
        assert_product(ops.matmul(np.asfortranarray(x), np.asfortranarray(y)), x, y)
        assert_product(ops.matmul(x, np.asfortranarray(y)), x, y)
        assert_product(ops.matmul(x[:, ::-1], y[::-1]), x, y)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_a_matrix_of_any_width_meets_a_vector_on_either_side(ops, dtype):
    for width in (1, 2, 3, 5, 6, 8, 9, 31, 32, 33, 64, 65, 96, 97, 128, 129, 1024, 1061):
        for rows in (1, 7, 17, 267, 2100) if width < 200 else (7, 267):
            memory = np.full((rows, width + 3), np.nan, dtype)
            memory[:, :width] = sample(dtype, rows, width)
            if rows > 7:
                memory[rows // 2, width - 1] = np.inf  # which must keep to its row, or its column
            across, down = sample(dtype, width, seed=1), sample(dtype, rows, seed=2)
            for x in (memory[:, :width].copy(), memory[:, :width], memory[::-1, :width]):
                assert_product(ops.matmul(x, across), x, across)
                assert_product(ops.matmul(down, x), down, x)
                assert_product(ops.matmul(x.T, down[::-1]), x.T, down[::-1])


def test_a_row_has_the_same_products_in_the_blocks_for_gpus(ops, monkeypatch):
    x, y = sample(np.float32, 2, 1, 600), sample(np.float32, 2, 600, 1100, seed=1)
    results = []
    for answer in (True, False):
        monkeypatch.setattr(ops._matmul, "runs_on_cpu", lambda _, answer=answer: answer)
        results.append(ops.matmul(x, y))
        assert_product(results[-1], x, y)
    assert_same(*results)


def test_matmul_treats_vectors_and_batches_as_numpy_does(ops):
    shapes = [(12,), (12, 12), (3, 12, 12), (2, 1, 12, 12)]
    for left in shapes:
        for right in shapes:
            x, y = sample(np.float32, *left), sample(np.float32, *right, seed=1)[::-1]
            assert_product(ops.matmul(x, y), x, y)
            out = np.zeros((*np.shape(x @ y), 2), np.float32)[..., 0]
            assert_product(ops.matmul(x, y, out=out), x, y)


def test_matmul_shares_the_depth_within_a_batch(ops):
    for rows, columns in ((1, 70), (70, 1), (2, 2), (35, 35)):
        x, y = sample(np.float32, 2, 1, rows, 9000), sample(np.float32, 3, 9000, columns, seed=1)
        assert_product(ops.matmul(x, y), x, y)


def test_matmul_may_overwrite_a_factor_and_keeps_infinities_to_their_rows(ops):
    x = sample(np.float32, 70, 70)
    x[3, 69] = np.inf
    y = sample(np.float32, 70, 70, seed=1)
    before = x.copy()
    assert_product(ops.matmul(x, y, out=x), before, y)
    points = np.ascontiguousarray(before[:, -3:])
    assert_product(ops.matmul(points, y[:3, :3]), points, y[:3, :3])


def test_grids_too_long_for_one_axis_take_the_next(ops, monkeypatch):
    monkeypatch.setattr(ops._layout, "_MAX_THREADS", 256)
    monkeypatch.setattr(ops._matmul, "_plan", ops._matmul._Plan)  # which remembers no grid
    for columns in (5, 20, 50):
        x, y = sample(np.float32, 700, columns), sample(np.float32, columns, 2, seed=1)
        exact = x.astype(float)
        assert_close(ops.softmax(x), special.softmax(exact, 1), np.float32, 1)
        assert_close(ops.sum(x, 1), exact.sum(1), np.float32, columns)
        assert_product(ops.matmul(x, y), x, y)


def test_ops_run_under_the_lowest_thread_limit():
    script = """if True:
        import numpy as np
        from anymetal import ops
        ops._layout.runs_on_cpu = lambda _: False
        x = ops.fill_uniform(np.empty((70, 20_000), np.float32), seed=0)
        ops.fill_integers(np.empty(999, np.int8), 0, 9)
        assert np.allclose(ops.matmul(x, x.T), x @ x.T)
        assert np.allclose(ops.sum(ops.softmax(x), 1), 1)
        assert np.allclose(ops.add(ops.layer_norm(x), 1).mean(), 1)
    """
    environment = os.environ | {"ANYMETAL_MAX_THREADS": "32"}
    environment.pop("ANYMETAL_DEVICE", None)  # the built-in kernels are for the default device
    subprocess.run([sys.executable, "-c", script], check=True, env=environment)
