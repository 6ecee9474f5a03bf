"""torch, CuPy and JAX on a real GPU."""

import numpy as np
import pytest

import anymetal
from anymetal import ops

from .models import SOURCE

NAP = 500_000_000  # cycles: much longer than a launch
TABLE = list(range(7, 40_000))

doubling = anymetal.metal_kernel(
    name="doubling",
    input_names=["by", "x"],
    output_names=["y"],
    source="y[thread_position_in_grid.x] = by * x[thread_position_in_grid.x];",
)


@pytest.fixture
def lib(gpu):
    return anymetal.compile_shader(SOURCE)


@pytest.fixture
def torch(gpu):
    module = pytest.importorskip("torch")
    if not module.cuda.is_available():
        pytest.skip("needs torch for CUDA")
    return module


@pytest.fixture
def cupy(gpu):
    return pytest.importorskip("cupy")


@pytest.fixture
def jax(gpu, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    module = pytest.importorskip("jax")
    if module.default_backend() != "gpu":
        pytest.skip("needs JAX for CUDA")
    return module


@pytest.fixture
def ints(torch):
    return lambda values: torch.tensor(values, dtype=torch.int32, device="cuda")


def doubled(x, by=2.0):
    shape = {"output_shapes": [x.shape], "output_dtypes": [x.dtype]}
    return doubling(inputs=[by, x], grid=(len(x), 1, 1), threadgroup=(64, 1, 1), **shape)[0]


@pytest.mark.parametrize("own_stream", [False, True])
def test_work_on_tensors_joins_the_current_stream_and_nothing_waits(lib, torch, ints, own_stream):
    stream = torch.cuda.Stream() if own_stream else torch.cuda.default_stream()
    with torch.cuda.stream(stream):
        x, y = ints([0] * 1001), ints([0] * 1000)

        def work():
            x.fill_(30_000)
            lib.add(x[1:], 2)
            lib.look_up(x, TABLE)
            lib.positive(x, error_buf_idx=1)
            lib.through([x, y], threads=1000)

        work()  # loading code may wait
        torch.cuda._sleep(NAP)
        work()
        assert not stream.query()
        assert y.tolist() == [30_007] + [30_009] * 999


def test_a_graph_replays_kernels_and_their_values(lib, torch, ints):
    x, y, graph = ints([0, 1]), ints([0, 0]), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):  # none of them has run before
        lib.look_up(x, list(TABLE))
        lib.add(x, 1)
        lib.positive(x, error_buf_idx=1)
        lib.through([x, y], threads=2)
        z = ops.add(y, y)
    assert x.tolist() == [0, 1]
    for _ in range(2):
        lib.look_up(ints([0]), [-1] * len(TABLE))
        graph.replay()
    assert z.tolist() == [32, 34]
    del graph
    lib.look_up(x, TABLE)
    assert x.tolist() == [23, 24]


def test_a_report_from_tensors_is_raised_by_synchronize(lib, ints):
    lib.positive(ints([1, -1, -1]), error_buf_idx=1)
    with pytest.raises(anymetal.KernelError, match=r":7: in : - \(and 1 more\)"):
        anymetal.synchronize()
    anymetal.synchronize()


def test_tensors_are_checked_as_on_the_host(lib, torch, ints):
    x = ints([1, 2])
    with pytest.raises(TypeError, match="int32, got float32"):
        lib.add(x.float(), 1)
    with pytest.raises(ValueError, match="the host"):
        lib.copy(x, x.cpu())
    lib.add(x[:0], 1)
    lib.add(x, torch.tensor(3))
    lib.add(x, ints(10))
    assert x.tolist() == [14, 15]


def test_a_profile_times_kernels_on_the_gpu(lib, torch, ints):
    x = ints([0] * 64)
    lib.add(x, 1)
    with anymetal.profile() as profile:
        torch.cuda._sleep(NAP)
        lib.add(x, 1)
    ((kernel, device, time),) = [(d.kernel, d.device, d.time) for d in profile.dispatches]
    assert (kernel, device, time > 0) == ("add", "cuda", True)


def test_results_are_tensors_on_the_same_gpu(torch):
    x = torch.randn(70, 130, device="cuda")
    torch.testing.assert_close(ops.softmax(x), x.softmax(-1))
    torch.testing.assert_close(
        ops.matmul(x, x.T), (x.double() @ x.T.double()).float(), atol=1e-3, rtol=0
    )
    torch.testing.assert_close(ops.add(x.bfloat16(), 1), x.bfloat16() + 1)
    torch.testing.assert_close(doubled(x[0], torch.tensor(3.0)), 3 * x[0])
    ops.index_put(x, torch.tensor([1, 3], device="cuda"), 0.0)
    assert not x[[1, 3]].any()


def test_work_on_cupys_arrays_joins_its_current_stream(lib, cupy, torch, ints):
    with cupy.cuda.Stream(non_blocking=True) as stream:
        x, y = cupy.zeros(1001, np.int32), ints([0] * 1000)

        def work(value):
            x.fill(value)
            lib.add(x[1:], 2)
            lib.copy(y, x[1:])

        work(1)
        with torch.cuda.stream(torch.cuda.ExternalStream(stream.ptr)):
            torch.cuda._sleep(NAP)
        work(5)
        assert not stream.done
        assert (y.tolist(), x[:2].tolist()) == ([7] * 1000, [5, 7])


def test_each_launch_sees_an_array_of_cupys_as_it_is_then(lib, cupy):
    x = cupy.zeros((2, 3, 4), np.int32)
    for part in (x, x, x[1], x[1, 2, 1:], x[0, 0, 0], x[:0], x.reshape((1,) * 9 + (24,))):
        lib.add(part, 1)
    expected = np.full((2, 3, 4), 3)
    expected[1] += 1
    expected[1, 2, 1:] += 1
    expected[0, 0, 0] += 1
    np.testing.assert_array_equal(x.get(), expected)
    for _ in range(2):
        with pytest.raises(TypeError, match="int32, got float32"):
            lib.add(x.view(np.float32), 1)
        with pytest.raises(ValueError, match="contiguous"):
            lib.add(x.T, 1)


def test_cupy_captures_a_kernel_in_a_graph(lib, cupy):
    with cupy.cuda.Stream(non_blocking=True) as stream:
        x = cupy.zeros(4, np.int32)
        stream.begin_capture()
        lib.look_up(x, TABLE)
        graph = stream.end_capture()
        graph.launch()
        graph.launch()
        assert x.tolist() == [14] * 4


def test_results_are_cupys_arrays(cupy):
    host = np.random.default_rng(0).random((33, 65), np.float32)
    x = cupy.asarray(host)
    np.testing.assert_allclose(ops.sum(x[::-1].T, axis=1).get(), host.sum(0), rtol=1e-5)
    np.testing.assert_array_equal(ops.argmax(x, axis=1).get(), host.argmax(1))
    np.testing.assert_array_equal(doubled(x[:, 1]).get(), 2 * host[:, 1])


def test_jaxs_arrays_are_inputs(lib, jax, torch, ints):
    x, y = jax.numpy.arange(1000, dtype="int32") * 3, ints([0] * 1000)
    with torch.cuda.stream(torch.cuda.Stream()):
        lib.copy(y, x + 1)
        assert y.tolist() == list(range(1, 3000, 3))
    with pytest.raises(ValueError, match="read-only"):
        lib.add(x, 1)


def test_an_array_of_jaxs_lasts_until_its_last_launch_has_ended(lib, jax, torch, ints):
    x, y = jax.numpy.arange(1 << 20, dtype="int32"), ints([0] * (1 << 20))
    lib.copy(y, x)
    torch.cuda._sleep(NAP)
    y.zero_()
    lib.copy(y, x)
    x.delete()
    with pytest.raises(TypeError, match="deleted"):
        lib.copy(y, x)
    for value in range(4):  # these would take its memory
        lib.copy(torch.empty_like(y), jax.numpy.full(1 << 20, value, "int32"))
    assert torch.equal(y.cpu(), torch.arange(1 << 20, dtype=torch.int32))


def test_an_array_of_jaxs_can_be_donated_once_its_launches_have_ended(lib, jax, ints):
    x, y = jax.numpy.arange(4, dtype="int32"), ints([0] * 4)
    for _ in range(3):
        lib.copy(y, x)
    anymetal.synchronize()
    assert jax.jit(lambda x: x + 1, donate_argnums=0)(x).tolist() == [1, 2, 3, 4]
    assert x.is_deleted()


def test_results_are_jaxs_arrays(jax):
    host = np.random.default_rng(0).random((33, 65), np.float32)
    x = jax.numpy.asarray(host)
    for result, expected in [
        (ops.add(x, x), 2 * host),
        (ops.argmax(x, axis=1), host.argmax(1)),
        (doubled(x[0]), 2 * host[0]),
    ]:
        assert result.devices() == x.devices()
        np.testing.assert_array_equal(result, expected)


def test_a_group_of_1024_launches_whatever_its_registers(gpu):
    source = """kernel void k(device float* x, constant uint& n, uint i [[thread_position_in_grid]],
                              uint t [[thread_index_in_threadgroup]]) {
        float kept[120];
        _Pragma("unroll") for (uint j = 0; j < 120; ++j) kept[j] = x[i] + j * t % 7;
        for (uint round = 0; round < n; ++round) {
            _Pragma("unroll") for (uint j = 0; j < 120; ++j) kept[j] += kept[(j + 1) % 120];
        }
        _Pragma("unroll") for (uint j = 0; j < 120; ++j) x[i] += kept[j];
    }"""
    kernel = anymetal.compile_shader(source, device="cuda").k
    for threads, size in [(2048, 1024), (2000, 1024), (2000, 600), (2000, 64)]:
        kept = np.outer(np.arange(threads) % size, np.arange(120)) % 7
        for _ in range(2):
            kept[:, :-1] += kept[:, 1:].copy()
            kept[:, -1] += kept[:, 0]
        x = np.zeros(threads, np.float32)
        kernel(x, 2, group_size=size)
        np.testing.assert_array_equal(x, kept.sum(1))
