"""The call of `metal_kernel`, with the arrays of each library."""

import inspect
import re
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import mlx.core as mx
import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

import anymetal

DTYPES = ["bool", "float16", "bfloat16", "float32", "complex64"]
DTYPES += [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
ONE_THREAD = {"grid": (1, 1, 1), "threadgroup": (1, 1, 1)}
COPY = "out[i] = x[i];"


def sample(dtype, shape):
    numbers = np.arange(1, 1 + np.prod(shape, dtype=int)).reshape(shape)
    if dtype == "complex64":
        numbers = numbers * (1 - 2j)
    return np.asarray(numbers).astype(ml_dtypes.bfloat16 if dtype == "bfloat16" else dtype)


def test_the_parameters_are_those_in_mlx_stubs():
    stubs = Path(mx.__file__).with_name("core").joinpath("fast.pyi").read_text()
    declared = re.search(r"def metal_kernel\((.*)\) ->", stubs)[1]
    expected = re.findall(r"(\w+): [^,=]+(?:= ([^,]+))?", declared)
    assert expected == [
        (p.name, "" if p.default is p.empty else repr(p.default))
        for p in inspect.signature(anymetal.metal_kernel).parameters.values()
        if p.kind != p.KEYWORD_ONLY  # our own addition
    ]


def test_the_generated_parameters_are_those_that_mlx_generates(capfd):
    attributes = """dispatch_quadgroups_per_threadgroup dispatch_simdgroups_per_threadgroup
        dispatch_threads_per_threadgroup grid_origin grid_size quadgroup_index_in_threadgroup
        simdgroup_index_in_threadgroup thread_execution_width thread_index_in_quadgroup
        thread_index_in_simdgroup thread_index_in_threadgroup thread_position_in_grid
        thread_position_in_threadgroup threadgroup_position_in_grid threadgroups_per_grid
        threads_per_grid threads_per_simdgroup"""
    body = f"/* {attributes} a_ndim a_shape a_strides b_strides c_shape */"
    large, small, scalar = mx.zeros((2, 4)), mx.zeros(7, mx.bfloat16), mx.array(1, mx.uint8)

    def call(metal_kernel, large):
        return metal_kernel("k", list("abcdefgh"), ["y", "z"], body, atomic_outputs=True)(
            inputs=[large, small, scalar, 1, 2**40, 1.5, True, 1j],
            output_shapes=[(1,), (1,)],
            output_dtypes=[mx.float32, mx.uint32],
            template=[("T", mx.float16), ("N", -3), ("B", True)],
            verbose=True,
            **ONE_THREAD,
        )

    def printed():
        return re.findall(r"(?m)^(?:template <.*|  .* \[\[.*\]\])", capfd.readouterr().out)

    # While it exports a function, MLX writes the source even where it has no Metal.
    mx.export_function(lambda _: None, lambda x: call(mx.fast.metal_kernel, x), large)
    expected = printed()
    call(anymetal.metal_kernel, large)
    assert len(expected) == 35
    assert printed() == expected


@pytest.mark.parametrize("shape", [(), (7,), (3, 4)])
@pytest.mark.usefixtures("on_device")
def test_every_dtype_goes_in_and_comes_out_as_the_same_kind_of_array(arrays, shape):
    index = "[i]" if shape else ""
    body = "uint i = thread_position_in_grid.x;"
    body += "".join(f"out_{name}[i] = in_{name}{index};" for name in DTYPES)
    names = ([f"{side}_{name}" for name in DTYPES] for side in ("in", "out"))
    outputs = anymetal.metal_kernel("copy", *names, body)(
        inputs=[arrays.make(sample(name, shape)) for name in DTYPES],
        output_shapes=[shape] * len(DTYPES),
        output_dtypes=[arrays.dtype(name) for name in DTYPES],
        grid=(np.prod(shape, dtype=int), 1, 1),
        threadgroup=(256, 1, 1),
    )
    assert isinstance(outputs, list)
    for name, out in zip(DTYPES, outputs, strict=True):
        assert_array_equal(arrays.read(out), sample(name, shape), strict=True)


def test_numbers_are_scalars_of_the_types_that_mlx_gives_them(run):
    body = """
        out[0] = a; out[1] = b >> 40; out[2] = c * 2; out[3] = d; out[4] = z.imag; out[5] = h;
        out[6] = isinf(huge);
        out[7] = sizeof(a) * 1000 + sizeof(b) * 100 + sizeof(c) * 10 + sizeof(h);
    """
    numbers = {"a": -7, "b": 3 << 40, "c": 1.5, "d": True, "z": 2 - 5j, "h": np.float16(9)}
    out = run(body, (8,), "int32", threads=1, huge=1e300, **numbers)
    assert out.tolist() == [-7, 3, 3, 1, -5, 9, 1, 4842]


def test_without_an_array_among_the_inputs_the_dtype_chooses_the_library(run, arrays):
    out = run("out[i] = i * step;", (5,), arrays.dtype("int32"), step=3)
    assert arrays.read(out).tolist() == [0, 3, 6, 9, 12]


def test_the_first_array_chooses_the_library(run):
    x, y = torch.arange(9.0), mx.arange(9.0)
    out = run("out[i] = x[i] + y[i];", (9,), np.float32, x=x, y=y)
    assert torch.equal(out, 2 * x)


def test_templates_take_dtypes_ints_and_bools(run, arrays):
    body = "T row[N]; out[i] = (Negate ? -1 : 1) * int(sizeof(row)) + M;"
    for negate, expected in ((True, -15), (np.False_, 5)):
        template = [("T", arrays.dtype("float16")), ("N", np.int64(5)), ("M", -5)]
        out = run(body, (1,), "int32", call={"template": [*template, ("Negate", negate)]})
        assert out[0] == expected


def views(arrays):
    """Pairs of a view and what it holds."""
    whole = sample("float32", (4, 5, 6))
    x = arrays.make(whole)
    broadcast = {"numpy": np, "torch": torch, "mlx": mx}[arrays.name].broadcast_to
    yield x.swapaxes(0, 2), whole.swapaxes(0, 2)
    yield x[1:, ::2, 3], whole[1:, ::2, 3]
    yield x[2], whole[2]
    yield broadcast(x[1, 1], (3, 6)), np.broadcast_to(whole[1, 1], (3, 6))
    if arrays.name != "torch":
        yield x[::-1, :, ::-2], whole[::-1, :, ::-2]
        yield x[::-1, ::-1, ::-1], whole[::-1, ::-1, ::-1]


def test_inputs_are_made_row_contiguous(run, arrays):
    for view, expected in views(arrays):
        out = run(COPY, expected.shape, "float32", threads=expected.size, x=view)
        assert_array_equal(arrays.read(out), expected)


@pytest.mark.parametrize("contiguous", [False, True])
def test_shape_strides_and_ndim_describe_what_the_kernel_is_given(run, arrays, contiguous):
    body = "out[i] = x[elem_to_loc<long>(i, x_shape, x_strides, x_ndim)];"
    options = {"definition": {"ensure_row_contiguous": contiguous}}
    for view, expected in views(arrays):
        out = run(body, expected.shape, "float32", threads=expected.size, x=view, **options)
        assert_array_equal(arrays.read(out), expected)


def test_an_input_keeps_its_strides_when_asked_to(run, arrays):
    x = arrays.make(sample("bfloat16", (3, 5))).T
    options = {"ensure_row_contiguous": False}
    out = run("out[i] = x_strides[i];", (2,), "int64", x=x, definition=options)
    assert out.tolist() == [1, 5]


def test_a_field_of_packed_records_is_read(run):
    records = np.zeros(9, [("tag", "u1"), ("value", "f4")])
    records["value"] = np.arange(9)
    options = {"ensure_row_contiguous": False}
    out = run(
        "out[i] = x[i * x_strides[0]];", (9,), "float32", x=records["value"], definition=options
    )
    assert_array_equal(out, np.arange(9))


def test_torch_tensors_that_are_lazy_views_or_need_gradients_are_read(run):
    z = torch.tensor([1 + 2j] * 9, requires_grad=True)
    assert run(COPY, (9,), torch.complex64, x=z.conj()).tolist() == [1 - 2j] * 9


@pytest.mark.parametrize(
    ("value", "dtype", "expected"),
    [
        (2.75, "bfloat16", 2.75),
        (-2.75, "int8", -2),
        (3, "complex64", 3),
        (0.5, "bool", True),
        (-1e9, "float16", -np.inf),
        (np.inf, "int32", 2**31 - 1),
        (np.inf, "uint64", 2**64 - 1),
        (-np.inf, "int64", -(2**63)),
    ],
)
def test_init_value_fills_what_the_kernel_does_not_write(run, arrays, value, dtype, expected):
    out = run("out[i] = out[0];", (2, 3), arrays.dtype(dtype), call={"init_value": value})
    assert arrays.read(out).tolist() == [[expected] * 3] * 2


def test_atomic_outputs_collect_from_every_thread(run, arrays):
    keys = np.random.default_rng(0).integers(0, 10, 5000, dtype=np.int32)
    out = run(
        "atomic_fetch_add_explicit(&out[keys[i]], 0.5f, memory_order_relaxed);",
        (10,),
        "float32",
        threads=keys.size,
        keys=arrays.make(keys),
        definition={"atomic_outputs": True},
        call={"init_value": 1},
    )
    assert_array_equal(arrays.read(out), 1 + np.bincount(keys) / 2)


@pytest.mark.usefixtures("on_device")
def test_the_grid_counts_threads_and_a_threadgroup_is_no_larger():
    body = """
        uint3 p = thread_position_in_grid, n = threads_per_grid;
        device packed_uint3* row = (device packed_uint3*)out + 2 * ((p.z * n.y + p.y) * n.x + p.x);
        row[0] = threadgroup_position_in_grid;
        row[1] = dispatch_threads_per_threadgroup;
    """
    (out,) = anymetal.metal_kernel("grid", [], ["out"], body)(
        inputs=[],
        output_shapes=[(3, 2, 5, 6)],
        output_dtypes=[np.uint32],
        grid=(5, 2, 3),
        threadgroup=(2, 16, 2),
    )
    for z, y, x in np.ndindex(3, 2, 5):
        assert out[z, y, x].tolist() == [x // 2, 0, z // 2, 2, 2, 2]


def test_empty_arrays_and_an_empty_grid_do_nothing(run, arrays):
    out = run(COPY, (0, 3), "float32", x=arrays.make(np.zeros((0, 3), np.float32)))
    assert arrays.read(out).shape == (0, 3)


def test_the_header_may_end_in_a_comment_and_math_mode_reaches_the_compiler(run):
    header = "#ifdef __FAST_MATH__\n#define FAST 1\n#else\n#define FAST 0\n#endif\n"
    header += "int mode() { return FAST; }  // no line break follows"
    for mode, expected in (("safe", 0), ("fast", 1)):
        options = {"header": header, "compile_options": {"math_mode": mode}}
        assert run("out[i] = mode();", (1,), "int32", definition=options)[0] == expected


def test_a_stream_is_accepted(run):
    for stream in (mx.gpu, mx.default_stream(mx.cpu)):
        out = run(COPY, (9,), mx.float32, x=mx.arange(9.0) + 1, call={"stream": stream})
        assert out.tolist() == list(range(1, 10))


def test_a_signature_is_compiled_once_even_if_its_kernel_is_made_again(run, monkeypatch):
    from anymetal._metal_kernel import program

    sources = []

    def compile_quietly(source, **options):
        sources.append(source)
        return anymetal._library.compile_quietly(source, **options)

    monkeypatch.setattr(program, "compile_quietly", compile_quietly)
    for size, by in ((8, 1), (100, 2), (7, 3), (9, 4), (2, 5)):
        x = np.ones(size, np.float32)
        assert_array_equal(run("out[i] = x[i] * by;", x.shape, x.dtype, x=x, by=by), x * by)
    assert len(sources) == 2  # with x in device memory, and in constant memory


def test_kernels_that_share_a_name_stay_apart(run):
    assert [run(f"out[i] = {n};", (1,), "int32")[0] for n in (1, 2, 1)] == [1, 2, 1]


def test_numpy_alone_is_enough_and_importing_loads_no_array_library():
    script = """if True:
        import sys
        import anymetal, anymetal.mlx
        kernel = anymetal.metal_kernel("k", ["x"], ["y"], "y[0] = ceildiv(x, 4);")
        assert not {"numpy", "torch", "mlx"} & set(sys.modules)
        sys.modules.update(torch=None, mlx=None)
        print(kernel(inputs=[9], output_shapes=[[]], output_dtypes=["int32"], grid=(1, 1, 1),
                     threadgroup=(1, 1, 1))[0])
    """
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "3\n"
