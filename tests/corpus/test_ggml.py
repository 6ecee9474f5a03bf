"""The ggml kernels that the benchmarks launch agree with gguf's decoders and NumPy in float64."""

import functools

import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose

from . import ggml_launch as ggml
from .cases import cases


@pytest.fixture
def draw():
    """Makes a random tensor of a type and shape."""
    return functools.partial(ggml.random_tensor, np.random.default_rng(0))


def exact(tensor):
    return tensor.values.astype(np.float64)


def assert_near(out, expected, error):
    """No element is further off than `error` times the largest one."""
    assert_allclose(out.astype(np.float64), expected, rtol=0, atol=error * np.abs(expected).max())


@cases(
    "kind, n, k",
    quick=[("q4_0", 37, 1056)],
    slow=[
        ("q4_0", 64, 512), ("q4_K", 64, 1024), ("q8_0", 64, 512), ("q8_0", 37, 96),
        ("f16", 64, 1024), ("f16", 37, 333), ("f32", 37, 260), ("bf16", 37, 333),
    ],
)  # fmt: skip
def test_mul_mv_agrees_with_numpy(device, draw, kind, n, k):
    w, x = draw(kind, n, k), draw("f32", 2, 3, k)
    assert_near(ggml.mul_mv(device, w, x), exact(x) @ exact(w).T, 1e-5)


@cases(
    "kind, m, n, k",
    quick=[("q4_K", 45, 70, 512)],
    slow=[
        ("q4_K", 64, 128, 256), ("q4_0", 64, 128, 256), ("q4_0", 45, 70, 96),
        ("q8_0", 64, 128, 256), ("q8_0", 45, 70, 96), ("f16", 64, 128, 256), ("f16", 45, 70, 77),
    ],
)  # fmt: skip
def test_mul_mm_agrees_with_numpy(device, draw, kind, m, n, k):
    w, x = draw(kind, n, k), draw("f32", 2, m, k)
    # The kernel rounds both factors to half.
    assert_near(ggml.mul_mm(device, w, x), exact(x) @ exact(w).T, 1e-3)


@cases(
    "kind, m, n, k",
    quick=[("q4_0", 173, 70, 96)],
    slow=[("q4_K", 128, 128, 512), ("q8_0", 45, 70, 96), ("f16", 130, 70, 77), ("bf16", 9, 64, 64)],
)
def test_mul_mm_on_tensors_agrees_with_numpy(device, draw, kind, m, n, k):
    w, x = draw(kind, n, k), draw("f32", 2, m, k)
    assert_near(ggml.mul_mm(device, w, x, "mul_mm_tensor"), exact(x) @ exact(w).T, 1e-3)


@cases(
    "unit, kind",
    quick=[("mul_mm_tensor", "q8_0")],
    slow=[("mul_mm", "q8_0"), ("mul_mm_tensor", "f16")],
)
def test_mul_mm_id_agrees_with_numpy(device, draw, unit, kind):
    w, x = draw(kind, 3, 72, 96), draw("f32", 61, 1, 96)
    chosen = np.random.default_rng(0).random((61, 3)).argsort()[:, :2].astype(np.int32)
    expected = np.einsum("tenk,tk->ten", exact(w)[chosen], exact(x)[:, 0])
    assert_near(ggml.mul_mm_id(device, w, x, chosen, unit), expected, 1e-3)


def attention(draw, kind, queries, keys, width):
    """Four heads that share two of keys and values, a causal mask with a bias, and the result."""
    q, mask = draw("f32", 4, queries, width), draw("f16", queries, keys)
    k, v = draw(kind, 2, keys, width), draw(kind, 2, keys, width)
    q.values[:] /= k.values.std(dtype=np.float64)
    mask.values[~np.tri(queries, keys, keys - queries, bool)] = -np.inf
    mask.values[:, :64] = -np.inf  # whole tiles, which the kernels skip
    scores = exact(q) @ exact(k).repeat(2, axis=0).swapaxes(1, 2) / np.sqrt(width) + exact(mask)
    out = scipy.special.softmax(scores, axis=-1) @ exact(v).repeat(2, axis=0)
    return (q, k, v, mask), out.swapaxes(0, 1)


@cases(
    "kind, queries, keys, width",
    quick=[("f16", 21, 203, 64)],
    slow=[("f16", 32, 256, 128), ("f16", 9, 130, 80), ("q8_0", 21, 203, 64)],
)
def test_flash_attention_agrees_with_numpy(device, draw, kind, queries, keys, width):
    inputs, expected = attention(draw, kind, queries, keys, width)
    assert_near(ggml.flash_attention(device, *inputs), expected, 2e-3)
