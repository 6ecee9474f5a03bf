"""The names that MLX gives to every body. Each test also runs with MLX's own headers, which shows
that what it expects is what a body gets from MLX."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

BFLOAT = ml_dtypes.bfloat16


@pytest.fixture(params=["", '#include "mlx/backend/metal/kernels/utils.h"'], ids=["ours", "mlx"])
def columns(request, run):
    """Each expression's value in each thread."""

    def columns(expressions, threads, dtype, setup="", **inputs):
        body = setup + "".join(
            f"out[{row * threads} + i] = {expression};\n"
            for row, expression in enumerate(expressions)
        )
        options = {"header": request.param, "ensure_row_contiguous": False}
        shape = (len(expressions), threads)
        return run(body, shape, dtype, threads=threads, definition=options, **inputs)

    return columns


def test_limits_and_small_helpers(columns):
    expected = {
        "Limits<float>::max": np.inf,
        "Limits<float16_t>::min": -np.inf,
        "Limits<float16_t>::finite_min": -65504,
        "Limits<bfloat16_t>::finite_max": ml_dtypes.finfo(BFLOAT).max,
        "Limits<int8_t>::min": -128,
        "Limits<uint16_t>::finite_max": 65535,
        "Limits<bool>::max": 1,
        "Limits<complex64_t>::min.imag": -np.inf,
        "ceildiv(9, 4) * 10 + ceildiv(8u, 4)": 32,
        "WorkPerThread<half>::n": 4,
        "sizeof(ConditionalType<false, char, long>::type)": 8,
        "bfloat16_to_uint16(uint16_to_bfloat16(0x4049))": 0x4049,
        "cast_to<int>(2.5f)": 2,
        "cast_to<bool>(as_type<float>(1u))": 1,
        "cast_to<bool>(bfloat(-0.0f))": 0,
        "cast_to<bool>(complex64_t(0.0f, 1.0f))": 1,
        "RMS_N_READS": 4,
    }
    out = columns(expected, 1, "float32")
    assert dict(zip(expected, out[:, 0].tolist(), strict=True)) == expected


def test_positions_become_offsets(columns):
    x = np.zeros((5, 4, 7, 6), np.float32)[:, :3, :5].transpose(2, 0, 3, 1)[:2]
    y = np.zeros(x.shape, np.float32)
    setup = """
        uint3 p = uint3(i % 3, i / 3 % 6, i / 18), inner = uint3(p.xy, p.z % 5);
        LoopedElemToLoc<2, long> stepped(x_ndim), jumped(x_ndim);
        for (uint n = 0; n < i; ++n) stepped.next(x_shape, x_strides);
        jumped.next(i, x_shape, x_strides);
    """
    out = columns(
        [
            "elem_to_loc(i, x_shape, x_strides, x_ndim)",
            "elem_to_loc(p, x_shape, x_strides, x_ndim)",
            "elem_to_loc_2_nd(p, x_shape, y_strides, x_strides, x_ndim).y",
            "elem_to_loc_3_nd<int>(p, x_shape, y_strides, y_strides, x_strides, x_ndim).z",
            "elem_to_loc_3(inner, x_strides + 1) + elem_to_loc_1(p.z / 5, x_strides[0])",
            "elem_to_loc_2(p.xy, x_strides + 2) + elem_to_loc(p.z, x_shape, x_strides, 2)",
            "stepped.location()",
            "jumped.location()",
        ],
        x.size,
        "int64",
        setup,
        x=x,
        y=y,
    )
    offsets = np.dot(x.strides, np.unravel_index(np.arange(x.size), x.shape)) // x.itemsize
    assert_array_equal(out, np.broadcast_to(offsets, out.shape))


def test_log1p_and_hypot_are_accurate_at_every_scale(columns):
    small = np.geomspace(1e-30, 0.999, 300)
    x = np.float32([*small, *-small, *np.linspace(-0.9, 1, 300), *1 / small, 0, -1, -2, np.inf])
    y = np.roll(x, 1)
    out = columns(["log1p(x[i])", "hypot(x[i], y[i])"], x.size, "float32", x=x, y=y)
    with np.errstate(all="ignore"):
        assert_allclose(out, [np.log1p(np.float64(x)), np.hypot(np.float64(x), y)], rtol=4e-7)


def test_bfloat_functions_return_bfloat_and_leave_other_calls_alone(columns):
    x = np.linspace(0.25, 2, 32).astype(BFLOAT)
    exact = x.astype(np.float32)
    expected = {
        "exp(v)": np.exp(exact),
        "fast::rsqrt(v)": exact**-0.5,
        "precise::tanh(v)": np.tanh(exact),
        "metal::abs(-v)": exact,
        "max(v, bfloat(1))": np.maximum(exact, 1),
        "pow(v, v)": exact**exact,
        "fma(v, v, v)": exact * exact + exact,
        "ldexp(v, 3)": exact * 8,
        "log1p(v)": np.log1p(exact),
        "simd_sum(v)": np.full(32, exact.sum()),
        "simd_prefix_inclusive_sum(v)": exact.cumsum(),
        "simd_shuffle_xor(v, 31)": exact[::-1],
        "simd_shuffle_and_fill_down(v, v, 1)": np.roll(exact, -1),
    }
    setup = 'bfloat v = x[i]; static_assert(is_same_v<decltype(exp(1.0f) + max(1, 2)), float>, "");'
    setup += "".join(f'static_assert(is_same_v<decltype({e}), bfloat>, "");' for e in expected)
    out = columns(expected, 32, "float32", setup, x=x)
    assert_allclose(out, list(expected.values()), rtol=2**-8)


def test_complex_numbers_do_arithmetic(columns):
    random = np.random.default_rng(0)
    z, w = (random.normal(size=(2, 32)) + 1j * random.normal(size=(2, 32))).astype(np.complex64)
    w[:8].real = z[:8].real
    expected = {
        "z[i] * w[i] - z[i]": z * w - z,
        "z[i] / w[i] + 2": z / w + 2,
        "1.5f - (-z[i]) + 2.0f / w[i]": 1.5 + z + 2 / w,
        "z[i] % w[i]": z.real % w.real + 1j * (z.imag % w.imag),
        "z[i] / complex64_t(INFINITY, 1.0f)": np.zeros(32),
        "sum": z + w,
        "float(z[i])": z.real,
        "complex64_t(float2(z[i]).yx)": z.imag + 1j * z.real,
        "complex64_t(z[i] < w[i], z[i] >= w[i])": (z < w) + 1j * (z >= w),
        "complex64_t(complex32_t(z[i]))": z.view("f4").astype("f2").astype("f4").view("c8"),
        "log1p(z[i])": np.log1p(z.astype(complex)),
        "simd_shuffle(z[i], 31 - i)": z[::-1],
    }
    setup = "complex64_t sum; sum += z[i]; sum += w[i];"
    out = columns(expected, 32, "complex64", setup, z=z, w=w)
    assert_allclose(out, list(expected.values()), rtol=1e-5, atol=1e-6)


def test_shuffles_move_64_bits_and_bools(columns):
    x = np.random.default_rng(0).integers(-(2**62), 2**62, 32)
    expected = {
        "simd_shuffle(x[i], 31 - i)": x[::-1],
        "simd_shuffle_down(ulong(x[i]), 1)": [*x[1:], x[-1]],
        "simd_shuffle_up(x[i] > 0, 1)": np.array([x[0], *x[:-1]]) > 0,
        "simd_shuffle_and_fill_up(x[i], 7l, 1)": [7, *x[:-1]],
        "simd_shuffle_down(int(i), 2)": [*range(2, 32), 30, 31],
    }
    assert_array_equal(columns(expected, 32, "int64", x=x), list(expected.values()))
