"""A call to the standard library picks the overload that Apple's would."""

import numpy as np
import pytest

import anymetal

from .elementwise import Expressions, assert_identical

VALUES = """
#include <metal_stdlib>
using namespace metal;
struct Wrapped { operator float() const { return 2; } };
struct Point { operator float3() const { return 2; } };
enum Plain { first };
void calls(float f, half h, bfloat b, int i, uint u, long l, char c, short s, uchar uc,
           float2 f2, float3 f3, float4 f4, half3 h3, half4 h4, int4 i4, uint2 u2, bool4 m,
           packed_float3 p3, device float4* memory, constant float& uniform_value, Wrapped w,
           float4x4 square, half2x3 wide, device atomic_uint* counter, Point point) {
"""

RESULTS = {
    # Mixed scalars.
    "pow(f, 2)": "float",
    "pow(2, f)": "float",
    "pow(h, 2)": "half",
    "fast::log2(i)": "float",
    "fast::max(i, i)": "float",
    "fast::floor(h)": "float",
    "mix(f, 0, 1)": "float",
    "mul24(s, s)": "int",
    "max(true, false)": "int",
    "min(first, first)": "int",
    "clamp(l, l, l)": "long",
    "abs(c)": "char",
    "abs(u)": "uint",
    # half keeps its type, except in fast:: and precise::. bfloat becomes float.
    "exp(h)": "half",
    "fast::exp(h)": "float",
    "precise::rsqrt(h)": "float",
    "tanh(b)": "float",
    "fmax(b, b)": "float",
    "isnan(b)": "bool",
    "select(b, b, true)": "bfloat",
    "select(b, f, true)": "float",
    "isordered(b, f)": "bool",
    # Scalars spread over vectors.
    "clamp(f4, 0.0f, 1.0f)": "float4",
    "clamp(h4, 0.0f, 1.0f)": "half4",
    "mix(f3, f3, f)": "float3",
    "step(0.5f, f4)": "float4",
    "smoothstep(0.0f, 1.0f, f3)": "float3",
    "select(f4, 0.0f, m)": "float4",
    "select(f4, f4, true)": "float4",
    "max(i4, 0.5f)": "int4",
    "sincos(f, f4)": "float4",
    "precise::ldexp(f, i4)": "float4",
    "precise::select(0, 1, m)": "float4",
    "select(m, m, m)": "bool4",
    "ldexp(f4, 2)": "float4",
    # Packed vectors, swizzles, braces, other address spaces and classes.
    "fabs(p3)": "float3",
    "dot(p3, f3)": "float",
    "cross(p3, f4.xyz)": "float3",
    "refract(f3, p3, 0.5f)": "float3",
    "length(f4.zw)": "float",
    "normalize(h3)": "half3",
    "dot(f3, {1, 2, 3})": "float",
    "max(memory[0], uniform_value)": "float4",
    "sin(w)": "float",
    "min(w, f)": "float",
    "atan2(w, w)": "float",
    "clamp(f4, w, w)": "float4",
    "cross(point, point)": "float3",
    # Results of another type.
    "absdiff(i4, i4)": "uint4",
    "signbit(h4)": "bool4",
    "all(f2 < 0)": "bool",
    "ilogb(h4)": "int4",
    "transpose(wide)": "half3x2",
    "determinant(square)": "float",
    "pack_half_to_unorm565(h3)": "ushort",
    "unpack_unorm4x8_srgb_to_half(u)": "half4",
    # Narrow integers are not promoted.
    "clz(s)": "short",
    "madsat(uc, uc, uc)": "uchar",
    "popcount(u2)": "uint2",
    "extract_bits(s, 1, 2)": "short",
    "insert_bits(u2, u2, 1, 2)": "uint2",
    "simd_sum(uc)": "uchar",
    "simd_shuffle(h4, i)": "half4",
    "quad_max(s)": "short",
    "sincos(f, f)": "float",
    "frexp(f4, i4)": "float4",
    "modf(h, h)": "half",
    "atomic_fetch_add_explicit(counter, 1, memory_order_relaxed)": "uint",
}


def compile_calls(results):
    checks = [
        f'static_assert(is_same_v<decltype({call}), {kind}>, "");\n(void){call};\n'
        for call, kind in results.items()
    ]
    anymetal.compile_shader(VALUES + "".join(checks) + "}\nkernel void k() {}")


def test_calls_have_the_types_that_metal_gives_them():
    compile_calls(RESULTS)


def test_no_function_needs_the_shader_to_name_another():
    """The library leaves out what a shader does not name."""
    for call, kind in {call.partition("(")[0]: (call, t) for call, t in RESULTS.items()}.values():
        compile_calls({call: kind})


@pytest.mark.parametrize(
    "call",
    [
        "max(f3, f4)",
        "dot(f4, h4)",
        "exp(i4)",
        "popcount(f)",
        "cross(f4, f4)",
        "simd_and(f)",
        "simd_sum(f, f)",
        # Mixed or integer scalars.
        "max(f, 0)",
        "min(u, 1)",
        "clamp(h, 0.0f, 1.0f)",
        "mix(h, h, f)",
        "pow(2, i)",
        "sqrt(u)",
        "floor(l)",
        "ldexp(1, i)",
        "isnan(i)",
        "select(f, 0, true)",
        "select(0.0f, 1.0f, m)",
        "insert_bits(u, 1, 0, 4)",
        "mul24(l, l)",
        # Types that a function lacks.
        "abs(b)",
        "exp(bfloat4(b))",
        "max(m, m)",
        "fast::exp(h4)",
        "precise::normalize(h3)",
        "fast::abs(i4)",
        "distance(f, f)",
        "simd_sum(l)",
        "simd_shuffle(b, 0)",
        "quad_broadcast(m, 0)",
        "simd_shuffle_and_fill_up(f, 0, 1)",
        "sincos(f4, memory[0])",
        # Atomics.
        "atomic_fetch_add_explicit((device atomic_ulong*)counter, 1, memory_order_relaxed)",
        "atomic_load_explicit((device atomic<half>*)counter, memory_order_relaxed)",
        "atomic_max_explicit(counter, 1, memory_order_relaxed)",
        "atomic_store_explicit((const device atomic_uint*)counter, 1, memory_order_relaxed)",
        "atomic_load_explicit(counter, memory_order_seq_cst)",
        "atomic_load_explicit(counter, memory_order(i))",
        "atomic_thread_fence(mem_flags(i), memory_order_seq_cst)",
        "atomic_fetch_max_explicit((device atomic_float*)counter, f, memory_order_relaxed)",
        "atomic_load_explicit(&u, memory_order_relaxed)",
    ],
)
def test_a_call_that_fits_no_overload_is_an_error_at_that_call(call):
    line = VALUES.count("\n") + 1
    with pytest.raises(anymetal.CompileError, match=f":{line}:1: error: .*Metal refuses the call"):
        anymetal.compile_shader(f"{VALUES}{call};\n}}")


def test_defining_a_library_function_again_is_ambiguous_as_it_is_on_a_mac():
    source = (
        "using namespace metal; float sign(float) { return 2; } float f() { return sign(1.f); }"
    )
    with pytest.raises(anymetal.CompileError, match="ambiguous"):
        anymetal.compile_shader(source)


def test_a_shaders_own_overloads_rank_as_they_do_against_apples(device):
    header = """
    namespace metal {
    bfloat exp(bfloat) { return bfloat(-1.0f); }
    namespace fast { bfloat exp(bfloat) { return bfloat(-2.0f); } }
    }
    float pow(float, int) { return -3; }
    ulong fmod(ulong, uint) { return 30; }
    float apply(float (*f)(float, float), float x) { return f(x, 2); }
    ulong simd_shuffle_down(ulong, ushort) { return 4; }
    template <typename T> T min(T, T) { return T(-5); }
    template <typename T, typename U> T max(T, U) { return T(-6); }
    template <typename T> enable_if_t<sizeof(T) == 8, T> simd_sum(T) { return T(7); }
    namespace own {
    template <typename T> T log(T) { return T(-8); }
    template <typename T> T use_log(T z) { return log(z); }
    }
    """
    expected = {
        "exp(bfloat(x))": -1,
        "fast::exp(bfloat(x))": -2,
        "exp(x - x)": 1,
        "pow(x, 2)": -3,
        "pow(x, 2.0f)": 9,
        "fmod(ulong(x), 2)": 30,
        "apply(fmin, x) + apply(metal::pow, x)": 11,
        "simd_shuffle_down(ulong(x), 1)": 4,
        # A plain function beats a template, until it needs a conversion.
        "min(x, 1.0f)": 1,
        "min(half(x), half(1))": 1,
        "min(float2(x), float2(1)).x": 1,
        "min(bfloat(x), bfloat(x))": -5,
        "max(x, 1.0f)": 3,
        "max(x, 1)": -6,
        "simd_sum(long(x))": 7,
        # A vector argument does not bring namespace metal into the lookup.
        "own::use_log(float2(x)).x": -8,
    }
    for call, got in Expressions(device, "float", expected, header=header)(
        x=np.float32([3])
    ).items():
        assert_identical(got, expected[call], call)


def test_apples_intrinsics_serve_bfloat_overloads(device):
    header = """
    namespace metal {
    bfloat sqrt(bfloat x) { return bfloat(__metal_sqrt(float(x), __METAL_MAYBE_FAST_MATH__)); }
    }
    """
    x = np.arange(32, dtype=np.float32)
    expected = {
        "sqrt(bfloat(x * x * (x < 16)))": x * (x < 16),
        "__metal_exp2(x, __METAL_FAST_MATH__)": 2**x,
        "__metal_fmedian3(x, 3.0f, 9.0f, __METAL_PRECISE_MATH__)": np.clip(x, 3, 9),
        "__metal_fma(x, x, x)": x * x + x,
        "__metal_ldexp(x, 2, __METAL_PRECISE_MATH__)": 4 * x,
        "__metal_frexp(x, &k)": np.frexp(x)[0],
        "__metal_simd_sum(x)": x.sum(),
        "__metal_simd_shuffle_and_fill_down(ushort(x), ushort(99), 1, "
        "__metal_get_simdgroup_size(ushort()))": [*x[1:], 99],
        "__metal_get_thread_index_in_simdgroup(ushort())": x,
    }
    got = Expressions(device, "float", expected, header=header)(x=x, k=x.astype(np.int32))
    for call, values in got.items():
        assert_identical(values, expected[call], call)
