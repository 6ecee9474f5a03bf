"""Programs written for MLX on a Mac, after `anymetal.mlx.install()`."""

import sys
import types
from functools import partial

import mlx.core as mx
import numpy as np
import pytest

import anymetal

pytestmark = pytest.mark.skipif(mx.metal.is_available(), reason="MLX has Metal of its own")


def multiply(x, y):
    body = "uint i = thread_position_in_grid.x; out[i] = x[i] * y[i];"
    return mx.fast.metal_kernel("multiply", ["x", "y"], ["out"], body)(
        inputs=[x, y],
        output_shapes=[x.shape],
        output_dtypes=[mx.float32],
        grid=(x.size, 1, 1),
        threadgroup=(32, 1, 1),
        stream=mx.gpu,
    )[0]


def test_programs_find_a_gpu_with_metal(installed):
    assert mx.metal.is_available()
    assert mx.default_device() == mx.gpu
    with mx.stream(mx.gpu):
        assert mx.add(1, 2, stream=mx.new_stream(mx.default_device())).item() == 3


def test_installing_again_or_where_mlx_has_metal_changes_nothing(monkeypatch):
    monkeypatch.setattr(mx.metal, "is_available", lambda: True)
    before = (mx.fast.metal_kernel, mx.gpu)
    anymetal.mlx.install()
    assert (mx.fast.metal_kernel, mx.gpu) == before


def test_installing_after_mlx_lm_made_its_kernels_warns(request, device, monkeypatch):
    monkeypatch.setitem(sys.modules, "mlx_lm", types.ModuleType("mlx_lm"))
    with pytest.warns(RuntimeWarning, match="before"):
        request.getfixturevalue("installed")


def test_numpy_inputs_become_mlx_arrays_as_they_do_on_a_mac(installed):
    out = multiply(np.arange(8.0), np.arange(8.0))
    assert isinstance(out, mx.array)
    assert out.tolist() == [n * n for n in range(8)]


def test_kernels_run_inside_compiled_functions_that_keep_state(request, device):
    state = [mx.ones(8)]

    @partial(mx.compile, inputs=state, outputs=state)
    def step(x):
        state[0] = multiply(state[0] + 1, x)

    request.getfixturevalue("installed")
    step(mx.full(8, 2.0))
    step(mx.full(8, 3.0))
    assert state[0].tolist() == [15] * 8


def test_a_custom_function_takes_its_gradient_from_a_kernel(installed):
    @mx.custom_function
    def square(x):
        return multiply(x, x)

    @square.vjp
    def _(x, cotangent, output):
        return multiply(2 * x, cotangent)

    x = mx.arange(8.0)
    value, gradient = mx.value_and_grad(lambda x: 3 * square(x + 1).sum())(x)
    assert value.item() == 3 * sum(n * n for n in range(1, 9))
    assert gradient.tolist() == (6 * (x + 1)).tolist()


def test_every_kernel_can_be_given_a_language_version(installed, monkeypatch):
    monkeypatch.setattr(mx.metal, "is_available", lambda: False)
    anymetal.mlx.install(language_version="4.0")
    kernel = mx.fast.metal_kernel("version", [], ["out"], "out[0] = __METAL_VERSION__;")
    shapes = {"output_shapes": [(1,)], "output_dtypes": [mx.int32]}
    assert kernel(inputs=[], **shapes, grid=(1, 1, 1), threadgroup=(1, 1, 1))[0].item() == 400
