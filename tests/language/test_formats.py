"""Pixel types, packed numbers, interleaved bits and curves, against NumPy, ml_dtypes and SciPy."""

import ml_dtypes
import numpy as np
import pytest
from scipy import interpolate

from .elementwise import Expressions, assert_identical

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.fixture
def newest(device):
    if device == "metal":
        pytest.skip("needs macOS 27")
    return {"language_version": "4.1"}


PIXEL_BITS = """
template <typename P> ulong bits_of(P pixel) {
  ulong word = 0;
  *(thread P*)&word = pixel;
  return word;
}
template <typename P> P from_bits(ulong word) { return *(thread P*)&word; }
"""
# Each with its channels' bits and its alignment.
NORMALISED = {
    "r8unorm<half>": ([8], 1), "r16snorm<float>": ([16], 2), "rg8snorm<float2>": ([8] * 2, 1),
    "rg16unorm<float2>": ([16] * 2, 2), "rgba8unorm<half4>": ([8] * 4, 1),
    "rgba16snorm<float4>": ([16] * 4, 2), "rgb10a2<float4>": ([10, 10, 10, 2], 4),
}  # fmt: skip


@pytest.mark.parametrize("pixel", NORMALISED)
def test_a_normalised_pixel_holds_the_nearest_levels(device, pixel):
    widths, alignment = NORMALISED[pixel]
    value, signed = pixel[pixel.index("<") + 1 : -1], "snorm" in pixel
    x = np.random.default_rng(0).uniform(-1.2, 1.2, (500, 4)).astype(np.float16)
    ones = np.float32(2 ** (np.array(widths) - signed) - 1)
    levels = np.rint(np.clip(x[:, : len(widths)].astype(np.float32), -signed, 1) * ones)
    offsets = np.cumsum([0, *widths[:-1]])
    fields = levels.astype(np.int64) & (2 ** np.array(widths) - 1)
    made = f"{pixel}({value}(x.{'xyzw'[: len(widths)]}))"
    expected = {
        f"bits_of({made})": (fields << offsets).sum(axis=1),
        f"sizeof({pixel}) * 10 + alignof({pixel})": sum(widths) // 8 * 10 + alignment,
        f"{made} == {pixel}({value}(2))": (levels == ones).all(axis=1),
    }
    for call, got in Expressions(device, "ulong", expected, header=PIXEL_BITS)(x=x).items():
        assert_identical(got, expected[call], call)
    (got,) = Expressions(device, value, [made])(x=x).values()
    tolerance = 1e-3 if "half" in value else 1e-6
    np.testing.assert_allclose(got.reshape(levels.shape), levels / ones, rtol=tolerance)


def test_float_pixels_round_to_their_nearest_value(device):
    random = np.random.default_rng(0)
    x = np.float32(2.0 ** random.uniform(-26, 17, (3000, 1)) * random.uniform(0, 1, (3000, 3)))
    x[:2] = [[-1, 0, 1e30], [511.9, 1, 0.25]]

    def nearest(values, fraction_bits):
        # The same exponent as half's, with fewer bits after it.
        codes = np.arange(31 << fraction_bits, dtype=np.uint16) << (10 - fraction_bits)
        every = codes.view(np.float16).astype(np.float64)
        return every[np.abs(values[:, None].clip(0, 65536) - every).argmin(axis=1)]

    # The formulas of OpenGL's EXT_texture_shared_exponent.
    bounded = x.astype(np.float64).clip(0, 65408)
    largest = bounded.max(axis=1, keepdims=True)
    step = 2.0 ** (np.maximum(np.floor(np.log2(largest)), -16) - 8)
    step *= 1 + (np.floor(largest / step + 0.5) == 512)
    expected = {
        "rg11b10f<float3>(x)": np.stack(list(map(nearest, x.T, [6, 6, 5])), axis=1),
        "rgb9e5<float3>(x)": np.floor(bounded / step + 0.5) * step,
        "rg11b10f<float3>(float3(NAN, INFINITY, -INFINITY))": [np.nan, np.inf, 0],
        "from_bits<rg11b10f<float3>>(15 << 6 | 16 << 17 | 14 << 27)": [1, 2, 0.5],
        "from_bits<rgb9e5<float3>>(1 | 2 << 9 | 3 << 18 | 25u << 27)": [2, 4, 6],
        "half4(from_bits<srgba8unorm<float4>>(0xff00ff)).xyz": [1, 0, 1],
    }
    for call, got in Expressions(device, "float3", expected, header=PIXEL_BITS)(x=x).items():
        assert_identical(got, expected[call], call)


SMALL_FLOATS = {
    "metal_fp4_e2m1_format": (ml_dtypes.float4_e2m1fn, 8),
    "metal_fp8_e4m3_format": (ml_dtypes.float8_e4m3fn, 4),
    "metal_fp8_e5m2_format": (ml_dtypes.float8_e5m2, 4),
}


@pytest.mark.parametrize("name", SMALL_FLOATS)
def test_small_floats_convert_as_ml_dtypes_does(device, newest, name):
    dtype, count = SMALL_FLOATS[name]
    every = np.arange(2 ** (32 // count), dtype=np.uint8).view(dtype).astype(np.float32)
    finite = np.unique(every[np.isfinite(every)])
    x = np.arange(2**16, dtype=np.uint16).view(np.float16).astype(np.float32)
    x = x[~np.isnan(x)]
    bounded = x.clip(finite[0], finite[-1])
    down = finite[np.searchsorted(finite, bounded, "right") - 1]
    up = finite[np.searchsorted(finite, bounded)]

    def through(rounding, saturation="saturate"):
        modes = f"rounding_mode::{rounding}, saturation_mode::{saturation}"
        return f"unpack<float>(pack<{name}, {modes}>(vec<float, {count}>(x)))[{count - 1}]"

    expected = {
        through("to_nearest_even"): bounded.astype(dtype),
        through("to_nearest_even", "none"): x.astype(dtype),
        through("toward_neg_inf"): down,
        through("toward_pos_inf"): up,
        through("toward_zero"): np.where(x < 0, up, down),
        through("to_nearest_away"): np.where(
            np.where(x < 0, bounded - down <= up - bounded, bounded - down < up - bounded), down, up
        ),
        f"unpack<float>(packed_numeric_type<{name}, {count}>(as_type<uchar4>(i)))[0]": np.resize(
            every, len(x)
        ),
    }
    for call, got in Expressions(device, "float", expected, **newest)(x=x).items():
        np.testing.assert_array_equal(got, np.float32(expected[call]), call)


def test_small_integers_truncate_saturate_and_fill_from_the_lowest_bits(device, newest):
    x = np.float32(np.random.default_rng(0).uniform(-12, 20, (200, 4)))
    eight = np.trunc(np.hstack([x, -x])).astype(np.int64)

    def word(values, bits):
        return ((values & (2**bits - 1)) << bits * np.arange(values.shape[1])).sum(axis=1)

    def stored(run):
        return f"as_type<uint>({run}.as_storage_type())"

    run = "vec<float, 8>(x, -x)"
    symmetric = "rounding_mode::toward_zero, saturation_mode::symmetric_saturate"
    expected = {
        stored(f"pack<int4b_format>({run})"): word(eight.clip(-8, 7), 4),
        stored(f"pack<int4b_format, {symmetric}>({run})"): word(eight.clip(-7, 7), 4),
        stored(f"pack<uint4b_format>({run})"): word(eight.clip(0, 15), 4),
        stored("pack<char>(x * 16)"): word(np.trunc(x * 16).astype(np.int64).clip(-128, 127), 8),
        f"int(unpack<half>(pack<int4b_format>({run}))[5])": eight[:, 5].clip(-8, 7),
        f"as_type<ushort>(pack<uint4b_format>({run}).extract<4>(3).as_storage_type())": word(
            eight[:, 3:7].clip(0, 15), 4
        ),
    }
    for call, got in Expressions(device, "uint", expected, **newest)(x=x).items():
        assert_identical(got, expected[call], call)


@pytest.mark.parametrize(
    ("half", "whole"), [("uchar", "ushort"), ("ushort", "uint"), ("uint", "ulong")]
)
def test_interleaving_alternates_bits(device, newest, half, whole):
    bits = {"uchar": 8, "ushort": 16, "uint": 32}[half]
    x, y = np.random.default_rng(0).integers(0, 2**bits, (2, 100), np.uint64)
    both = sum((x >> k & 1) << 2 * k | (y >> k & 1) << 2 * k + 1 for k in range(bits))
    expected = {
        f"interleave({half}(x), {half}(y))": both,
        f"interleave({half}2(x, y))": both,
        f"deinterleave({whole}(both)).x": x,
        f"deinterleave({whole}(both)).y": y,
    }
    for call, got in Expressions(device, "ulong", expected, **newest)(x=x, y=y, both=both).items():
        assert_identical(got, expected[call], call)


def test_curves_agree_with_scipy(device):
    t = np.linspace(0, 1, 50, dtype=np.float32)
    points = np.array([[1.0, -2], [3, 5], [-1, 0.5], [4, 2]])
    a, b, c, d = points
    curves = {
        ("bezier", 3): interpolate.BPoly(points[:3, None], [0, 1]),
        ("bezier", 4): interpolate.BPoly(points[:, None], [0, 1]),
        ("bspline", 3): interpolate.BSpline(np.arange(-2, 4), points[:3], 2),
        ("bspline", 4): interpolate.BSpline(np.arange(-3, 5), points, 3),
        ("hermite", 4): interpolate.CubicHermiteSpline([0, 1], [a, b], [c, d]),
        ("catmull_rom", 4): interpolate.CubicHermiteSpline(
            [0, 1], [b, c], [(c - a) / 2, (d - b) / 2]
        ),
    }
    arguments = [f"float2({x}, {y})" for x, y in points]
    expected = {
        f"{name}{suffix}(t, {', '.join(arguments[:count])})": curve(t, order)
        for (name, count), curve in curves.items()
        for order, suffix in enumerate(["", "_derivative", "_second_derivative"])
    }
    for call, got in Expressions(device, "float2", expected)(t=t).items():
        np.testing.assert_allclose(got, expected[call], atol=2e-5, err_msg=call)
