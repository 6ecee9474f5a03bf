"""index_put, with and without accumulation."""

import numpy as np
import pytest
import torch

from .dtypes import ALL, assert_same, is_float, sample


@pytest.mark.parametrize("dtype", ALL.values())
def test_repeated_indices_accumulate(ops, dtype):
    indices = np.random.default_rng(0).integers(-50, 50, 3000)
    values = sample(dtype, 3000)
    values = np.sign(values) if is_float(dtype) else values  # so that the order does not matter
    x = np.zeros(53, dtype)
    expected = x.copy()
    assert ops.index_put(x[1:51], indices, values, accumulate=True).base is x
    np.add.at(expected[1:51], indices, values)
    assert_same(x, expected)

    number = True if dtype is np.bool_ else 2.5 if is_float(dtype) else int(np.iinfo(dtype).max)
    ops.index_put(x, [0, -1], number)
    expected[[0, -1]] = number
    assert_same(x, expected)


@pytest.mark.parametrize("accumulate", [False, True])
def test_indices_and_values_broadcast_as_in_numpy(ops, accumulate):
    rows, columns = np.array([[4], [0], [-3]], np.int32), np.arange(6)[::-2]
    for indices in ((rows,), (rows, columns), (2, columns), (rows, 1, [3, 0]), (1, 2, 3), ([],)):
        base = sample(np.int32, 40, 6, 5)
        expected = base.copy()
        shape = expected.T[::-1][indices].shape
        for values in (sample(np.int32, *shape), sample(np.int32, *shape[-1:])):
            ops.index_put(base.T[::-1], indices, values, accumulate=accumulate)
            expected.T[::-1][indices] = values + accumulate * expected.T[::-1][indices]
            assert_same(base, expected)


@pytest.mark.parametrize("accumulate", [False, True])
@pytest.mark.parametrize("shape", [(1001,), (1_200_000,), (400_000, 3), (300, 70)])
def test_elements_and_rows_of_small_and_large_arrays_are_written(ops, shape, accumulate):
    chosen = np.random.default_rng(0).permutation(shape[0])[:5003]
    for indices in (chosen, chosen.astype(np.int32), chosen - shape[0], chosen[::-2]):
        x, values = sample(np.int32, *shape), sample(np.int32, len(indices), *shape[1:], seed=1)
        expected = x.copy()
        expected[indices] = values + accumulate * x[indices]
        assert_same(ops.index_put(x, indices, values, accumulate=accumulate), expected)


def test_values_and_indices_may_be_the_array_itself(ops):
    x = torch.randperm(5000, generator=torch.Generator().manual_seed(0))
    expected = x.index_put((x,), x)
    assert torch.equal(ops.index_put(x, x, x), expected)


@pytest.mark.parametrize("wrong", [4, -5, 2**40, -(2**63)])
def test_an_index_out_of_range_changes_nothing(ops, wrong):
    x = np.zeros((3, 4), np.float32)
    with pytest.raises(IndexError, match="outside axis 1 of x, whose size is 4"):
        ops.index_put(x, ([0, 1], np.array([0, wrong])), 1)
    assert not x.any()


@pytest.mark.slow
def test_accumulation_reaches_the_far_end_of_more_than_four_gigabytes(ops):
    length = 2**31 + 5
    x = np.ones((2, length), np.int8)
    rows, columns = np.array([0, 1, 1, 1, 1]), np.array([-1, 0, length - 1, -1, -2])
    ops.index_put(x, (rows, columns), np.array([1, 2, 3, 4, 5], np.int8), accumulate=True)
    assert x[:, -3:].tolist() == [[1, 1, 2], [1, 6, 8]]
    assert x[:, :2].tolist() == [[1, 1], [3, 1]]

    ops.add(x, 1, out=x)
    assert x[1, -3:].tolist() == [2, 7, 9]
    assert ops.argmax(x) == x.size - 1
    assert ops.sum(x) == 2 * x.size + 15


@pytest.mark.parametrize("dtype", [np.int8, np.float16, np.float32, np.int64, np.bool_])
def test_the_launches_for_gpus_are_right_on_every_device(ops, monkeypatch, dtype):
    for module in (ops._index_put, ops._layout):
        monkeypatch.setattr(module, "runs_on_cpu", lambda _: False)
    for columns in (1, 3, 100, 1500):
        indices = np.random.default_rng(0).integers(-9, 9, 40)
        x, values = np.zeros((9, columns), dtype), (sample(np.int8, 40, columns) > 0).astype(dtype)
        expected = x.copy()
        np.add.at(expected, indices, values)
        assert_same(ops.index_put(x, indices, values, accumulate=True), expected)
        assert_same(ops.copy(values[:, ::-1]), values[:, ::-1])
        assert_same(ops.copy(values[1:]), values[1:])
