"""The outputs of `metal_kernel` start unwritten, unless it is given `init_value`."""

import numpy as np
import pytest

import anymetal


@pytest.fixture(autouse=True)
def _sanitize(monkeypatch):
    monkeypatch.setenv("ANYMETAL_SANITIZE", "1")


def run(body, threads=100, dtype=np.float32, atomic=False, names=("out",), **options):
    source = "uint i = thread_position_in_grid.x;\n" + body
    kernel = anymetal.metal_kernel("k", ["x"], names, source, atomic_outputs=atomic)
    return kernel(
        inputs=[np.ones(100, dtype)],
        output_shapes=[(100,)] * len(names),
        output_dtypes=[dtype] * len(names),
        grid=(threads, 1, 1),
        threadgroup=(64, 1, 1),
        **options,
    )[0]


def finding(*args, **options):
    with pytest.raises(anymetal.SanitizerError) as caught:
        run(*args, **options)
    (found,) = caught.value.findings
    return found


@pytest.mark.parametrize(
    ("body", "atomic"),
    [
        ("out[i] += x[i];", False),
        ("atomic_fetch_add_explicit(&out[i], x[i], memory_order_relaxed);", True),
    ],
)
def test_an_output_that_is_read_first_needs_an_initial_value(body, atomic):
    found = finding(body, atomic=atomic)
    assert (found.kind, found.variable, found.line) == ("uninitialized-output", "out", 2)
    assert "init_value" in found.advice
    assert run(body, atomic=atomic, init_value=1).tolist() == [2] * 100


def test_an_output_may_be_read_once_it_is_written():
    body = "float old = out[i]; out[i] = x[i] > 0 ? 1 : old; out[i] += 1;"
    assert run(body).tolist() == [2] * 100


@pytest.mark.parametrize("dtype", [np.float32, np.uint8])
def test_elements_that_are_returned_unwritten_are_a_finding(dtype):
    found = finding("out[i] = x[i];", 97, dtype)
    assert (found.kind, found.line) == ("unwritten-output", 2)
    assert found.offset == 97 * np.dtype(dtype).itemsize
    assert found.message.startswith("3 of the 100 elements of output 'out'")
    assert run("out[i] = x[i];", 100, dtype).all()
    assert run("out[i] = x[i];", 97, dtype, init_value=0).sum() == 97


def test_a_write_before_the_start_hides_no_other():
    with pytest.raises(anymetal.SanitizerError) as caught:
        run("out[int(i) - 1] = 1;", 101)
    assert [found.kind for found in caught.value.findings] == ["out-of-bounds"]


def test_each_of_several_outputs_is_followed():
    names = "out", "other"
    assert finding("out[i] = 1;", names=names).message == "output 'other' is never written"
    assert run(
        "for (int j = 0; j < 2 * x[0]; j++) ((i + j) % 2 ? out : other)[i] = 1;", names=names
    ).all()
