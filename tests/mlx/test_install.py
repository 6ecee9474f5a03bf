"""Programs written for MLX on a Mac, after `anymetal.mlx.install()`."""

import pickle
import sys
import threading
import types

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


def test_every_kernel_can_be_given_a_language_version(installed):
    anymetal.mlx.uninstall()
    anymetal.mlx.install(language_version="4.0")
    anymetal.mlx.install(architecture="applegpu_g17s")  # which leaves that as it is
    kernel = mx.fast.metal_kernel("version", [], ["out"], "out[0] = __METAL_VERSION__;")
    shapes = {"output_shapes": [(1,)], "output_dtypes": [mx.int32]}
    assert kernel(inputs=[], **shapes, grid=(1, 1, 1), threadgroup=(1, 1, 1))[0].item() == 400


def test_uninstall_puts_everything_back_and_leaves_kernels_working(on_device):
    owners = (mx, mx.metal, mx.fast, mx.linalg, mx.random, mx.array, mx.Stream)
    before = [dict(vars(owner)) for owner in owners]
    anymetal.mlx.install()
    kernel = mx.fast.metal_kernel("seven", [], ["out"], "out[0] = 7;")
    stream = mx.new_stream(mx.gpu)
    anymetal.mlx.uninstall()
    assert [dict(vars(owner)) for owner in owners] == before
    assert not mx.metal.is_available()
    assert (mx.array(1.0, mx.float64) + 1).item() == 2
    shapes = {"output_shapes": [(1,)], "output_dtypes": [mx.int32], "stream": stream}
    assert kernel(inputs=[], **shapes, grid=(1, 1, 1), threadgroup=(1, 1, 1))[0].item() == 7


def test_the_device_is_described_with_the_keys_of_a_macs(installed):
    info = mx.device_info()
    assert info == mx.device_info(mx.gpu) == mx.metal.device_info()
    assert info["architecture"] == "applegpu_g15s"
    assert 0 < info["max_buffer_length"] <= info["max_recommended_working_set_size"]
    assert info["max_recommended_working_set_size"] < info["memory_size"]
    assert {"device_name", "resource_limit"} < info.keys()
    assert "max_buffer_length" not in mx.device_info(mx.cpu)
    assert (mx.is_available(mx.gpu), mx.device_count(mx.gpu)) == (True, 1)


def test_the_architecture_can_be_set(installed, monkeypatch):
    monkeypatch.setenv("MLX_METAL_GPU_ARCH", "applegpu_g13g")
    for given, expected in ((None, "applegpu_g13g"), ("applegpu_g17s", "applegpu_g17s")):
        if not given:
            anymetal.mlx.uninstall()
        anymetal.mlx.install(architecture=given)
        assert mx.device_info()["architecture"] == expected


def test_the_wired_limit_is_remembered_and_bounded(installed):
    most = mx.device_info()["max_recommended_working_set_size"]
    assert [mx.set_wired_limit(limit) for limit in (most, 5, 0)] == [0, most, 5]
    with pytest.raises(ValueError, match="at most"):
        mx.set_wired_limit(most + 1)


def test_a_capture_needs_its_variable_and_holds_the_kernels(installed, monkeypatch, tmp_path):
    path = tmp_path / "step.capture"
    with pytest.raises(RuntimeError, match="MTL_CAPTURE_ENABLED"):
        mx.metal.start_capture(str(path))
    monkeypatch.setenv("MTL_CAPTURE_ENABLED", "1")
    mx.metal.start_capture(str(path))
    multiply(mx.ones(8), mx.ones(8))
    mx.metal.stop_capture()
    assert b"custom_kernel_multiply" in path.read_bytes()


def test_the_default_device_follows_streams_and_settings(installed):
    of_gpu, of_cpu = mx.new_thread_local_stream(mx.gpu), mx.default_stream(mx.cpu)
    assert mx.gpu != mx.cpu
    assert mx.default_stream(mx.default_device()).device == of_gpu.device == mx.Device(mx.gpu)
    assert of_cpu.device == mx.cpu
    with mx.stream(of_cpu):
        assert mx.default_device().type == mx.cpu
        with mx.stream(of_gpu):
            assert mx.default_device().type == mx.gpu
        assert mx.default_device() == mx.cpu
    assert mx.default_device() == mx.gpu
    mx.set_default_device(mx.cpu)
    assert mx.default_device() == mx.cpu
    mx.set_default_device(mx.Device(mx.gpu))
    mx.synchronize(mx.gpu)
    assert mx.ones(2).astype(mx.int8, mx.gpu).sum(stream=mx.gpu).item() == 2


def test_another_thread_uses_the_gpu(installed):
    stream, results = mx.new_thread_local_stream(mx.gpu), []

    def work():
        with mx.stream(stream):
            results.append(multiply(mx.arange(8.0), mx.full(8, 2.0)).sum().item())

    thread = threading.Thread(target=work)
    thread.start()
    thread.join()
    assert results == [56]


@pytest.mark.parametrize(
    "text",
    [
        "x + 1",
        "2 * x",
        "x[1]",
        "x.sum()",
        "x.astype(mx.float32)",
        "mx.exp(x)",
        "mx.concatenate([x, x])",
        "mx.ones(3).astype(mx.float64)",
        "mx.zeros(3, dtype=mx.float64)",
        "x.__iadd__(1)",
        "x.__setitem__(0, 2)",
    ],
)
def test_float64_is_refused_on_the_gpu_and_works_on_the_cpu(installed, text):
    names = {"mx": mx, "x": mx.array([1, 2, 3], mx.float64)}
    with pytest.raises(ValueError, match="float64 is not supported on the GPU"):
        eval(text, names)
    with mx.stream(mx.cpu):
        mx.eval(eval(text, names))


def test_float64_that_the_gpu_does_not_compute_on_is_allowed(installed):
    x = mx.add(mx.array([1, 2], mx.float64), 1, stream=mx.cpu)
    assert x.astype(mx.float64).reshape(2).tolist() == [2, 3]
    assert x.astype(mx.float32, stream=mx.cpu).sum().item() == 5


def test_what_a_macs_gpu_lacks_is_refused(installed):
    with pytest.raises(ValueError, match="not yet supported on the GPU"):
        mx.linalg.inv(mx.eye(2))
    assert mx.linalg.inv(2 * mx.eye(2), stream=mx.cpu).tolist() == [[0.5, 0], [0, 0.5]]
    kernel = mx.fast.metal_kernel("one", [], ["out"], "out[0] = 1;")
    shapes = {"output_shapes": [(1,)], "output_dtypes": [mx.int32], "grid": (1, 1, 1)}
    for stream in (mx.cpu, mx.new_stream(mx.cpu)):
        with pytest.raises(ValueError, match="Only supports the GPU"):
            kernel(inputs=[], **shapes, threadgroup=(1, 1, 1), stream=stream)


def test_operations_are_still_builtins_to_a_class_and_to_pickle(installed):
    class Layer:
        activation = mx.negative

    assert Layer().activation(mx.array(1)).item() == -1
    assert pickle.loads(pickle.dumps(mx.tanh)) is mx.tanh
    assert "hyperbolic" in mx.tanh.__doc__
