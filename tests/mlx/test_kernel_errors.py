"""A mistake is reported in the user's own terms."""

import mlx.core as mx
import numpy as np
import pytest

import anymetal

DEFINITION = {
    "name": "twice",
    "input_names": ["x"],
    "output_names": ["y"],
    "source": "y[thread_position_in_grid.x] = 2 * x[thread_position_in_grid.x];",
}
CALL = {
    "inputs": [np.ones(8, np.float32)],
    "output_shapes": [(8,)],
    "output_dtypes": [np.float32],
    "grid": (8, 1, 1),
    "threadgroup": (8, 1, 1),
}


def twice(x):
    return anymetal.metal_kernel(**DEFINITION)(**CALL | {"inputs": [x]})[0]


def compile_error(template=None, **changes):
    with pytest.raises(anymetal.CompileError) as caught:
        anymetal.metal_kernel(**DEFINITION | changes)(**CALL, template=template)
    return caught.value


@pytest.mark.parametrize("template", [None, [("T", np.float32)]])
def test_an_error_in_the_body_has_the_line_and_column_in_the_body(template):
    error = compile_error(template, source="\r\n// one\r\n  y[0] =   nope;", header="// a\n// b\n")
    assert (error.filename, error.lineno, error.offset) == ("<twice source>", 3, 12)
    assert error.text == "  y[0] =   nope;"
    assert str(error).startswith("<twice source>:3:12: error: ")
    assert "  y[0] =   nope;\n           ^" in str(error)


def test_an_error_in_the_header_has_the_line_in_the_header():
    header = "\ntemplate <typename T> T f(T x) { return x.nope; }"
    error = compile_error(header=header, source="y[0] = f(x[0]);")
    assert (error.filename, error.lineno) == ("<twice header>", 2)
    assert "<twice source>:1:8: note: " in str(error)


def test_an_error_inside_a_utility_blames_its_caller():
    error = compile_error(source="\ny[0] = ceildiv(y, x);")
    assert (error.filename, error.lineno, error.offset) == ("<twice source>", 2, 8)


def test_an_error_in_the_signature_has_its_line_in_what_verbose_prints(capsys):
    with pytest.raises(anymetal.CompileError, match="'x'") as caught:
        anymetal.metal_kernel("k", ["x"], ["x"], "")(**CALL, verbose=True)
    assert caught.value.filename == "<k generated>"
    assert "device float* x" in capsys.readouterr().out.split("\n")[caught.value.lineno - 1]


@pytest.mark.parametrize(
    ("change", "error", "text"),
    [
        ({"name": "a b"}, ValueError, "name expects letters"),
        ({"input_names": "x"}, TypeError, "input_names expects a list of names, got str"),
        ({"output_names": []}, ValueError, "at least one"),
        ({"source": None}, TypeError, "source expects a str, got NoneType"),
        ({"compile_options": "fast"}, TypeError, "expects a dict"),
        ({"compile_options": {"mode": "fast"}}, ValueError, "only 'math_mode', got 'mode'"),
        ({"compile_options": {"math_mode": "quick"}}, ValueError, "got 'quick'"),
    ],
)
def test_a_wrong_definition_is_refused(change, error, text):
    with pytest.raises(error, match=text):
        anymetal.metal_kernel(**DEFINITION | change)


@pytest.mark.parametrize(
    ("change", "error", "text"),
    [
        ({"inputs": []}, ValueError, r"inputs expects a list of 1, for \['x'\], got one of 0"),
        ({"inputs": np.ones((1, 8))}, TypeError, "inputs expects a list, got ndarray"),
        ({"inputs": [np.ones(8)]}, TypeError, r"inputs\[0\] \(x\) .* got float64: Metal has no"),
        ({"inputs": [np.ones(8, ">f4")]}, TypeError, "got >f4"),
        ({"inputs": [[1.0]]}, TypeError, "expects a number, or an array .* got list"),
        ({"inputs": [2**63]}, ValueError, "9223372036854775807"),
        ({"output_shapes": [8]}, TypeError, r"output_shapes\[0\] \(y\) expects a tuple"),
        ({"output_shapes": [(-1,)]}, ValueError, "negative"),
        ({"output_dtypes": [mx.float64]}, TypeError, "got float64"),
        ({"output_dtypes": [mx.float32] * 2}, ValueError, "output_dtypes expects a list of 1"),
        ({"grid": (8,)}, TypeError, "grid expects three sizes"),
        ({"threadgroup": (64, 32, 1)}, ValueError, "1 to 1024 threads, got 2048"),
        ({"threadgroup": (0, 1, 1)}, ValueError, "1 to 1024 threads, got 0"),
        ({"template": [("T", 1.5)]}, TypeError, "an int, a bool or a dtype of Metal for T"),
        ({"template": [("N", 2**31)]}, ValueError, "2147483647 for N"),
        ({"template": {"N": 1}}, TypeError, r"list of \(name, value\)"),
        ({"init_value": "0"}, TypeError, "init_value expects a real number"),
    ],
)
def test_a_wrong_call_is_refused(change, error, text):
    with pytest.raises(error, match=rf"^twice\(\): .*{text}"):
        anymetal.metal_kernel(**DEFINITION)(**CALL | change)


def test_a_trace_that_has_no_values_is_refused():
    for transformed, x in ((mx.compile(twice), mx.ones(8)), (mx.vmap(twice), mx.ones((2, 8)))):
        with pytest.raises(ValueError, match=r"has no values inside mx\.compile, mx\.vmap"):
            transformed(x)


def test_a_derivative_is_an_error_and_not_zero():
    with pytest.raises(ValueError, match="no derivative"):
        mx.grad(lambda x: twice(x).sum())(mx.ones(8))
    with pytest.raises(ValueError, match="no derivative"):
        mx.jvp(twice, [mx.ones(8)], [mx.ones(8)])


def test_a_kernel_that_the_derivative_does_not_pass_through_is_no_error():
    gradient = mx.grad(lambda x: (x * twice(mx.stop_gradient(x))).sum())(mx.ones(8))
    assert gradient.tolist() == [2] * 8


def test_a_warning_has_the_line_in_the_body_and_is_given_once():
    kernel = anymetal.metal_kernel(**DEFINITION | {"source": "y[0] = 1;\n  y[0] == 2;"})
    with pytest.warns(anymetal.CompileWarning, match="<twice source>:2:8: warning") as caught:
        kernel(**CALL)
    (only,) = caught
    assert (only.filename, only.message.filename) == (__file__, "<twice source>")
    assert (only.message.lineno, only.message.text) == (2, "  y[0] == 2;")
    for dtype in (np.float32, np.int32):  # another warning would be an error
        assert kernel(**CALL | {"output_dtypes": [dtype]})[0][0] == 1


@pytest.mark.parametrize(
    ("version", "number"), [(None, 320), ("2.4", 240), ((3, 1), 310), (4, 400), ("4.1", 410)]
)
def test_a_kernel_can_be_given_a_language_version(version, number):
    definition = DEFINITION | {"source": "y[0] = __METAL_VERSION__;"}
    assert anymetal.metal_kernel(**definition, language_version=version)(**CALL)[0][0] == number


def test_a_language_version_that_metal_lacks_is_refused_at_once():
    with pytest.raises(ValueError, match=r"language_version is one of .*4\.1, got '3\.3'"):
        anymetal.metal_kernel(**DEFINITION, language_version="3.3")
