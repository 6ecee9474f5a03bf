"""Integer arithmetic that goes wrong in silence, and floats that Apple's GPUs treat otherwise.

Each table is one kernel, in which `n` chooses the line.
"""

import mmap

import numpy as np
import pytest

import anymetal

TINY, INF, NAN = 1e-40, np.inf, np.nan
# An expression of `a` and `b`, the kind, arguments that make it a finding, and some that do not.
PRECISE = [
    ("int(a) / int(b)", "division-by-zero", [(7, 0)], [(0, 7)]),
    ("ulong(a) % ulong(b)", "division-by-zero", [(7, 0)], [(7, 2)]),
    ("(uint2(a) / uint2(1, b)).y", "division-by-zero", [(7, 0)], [(7, 2)]),
    ("x[uint(a) / uint(b) & 1]", "division-by-zero", [(7, 0)], [(7, 2)]),
    ("int(a) / (n - n)", "division-by-zero", [(7, 0)], []),
    ("(uint2(a) / uint2(1, b)).x + (b ? int(a) / int(b) : 0)", None, [], [(7, 0)]),
    ("select(int(a) / int(b), 0, b == 0) + int(b != 0) * (int(a) % int(b))", None, [], [(7, 0)]),
    ("a > b", "subnormal", [(TINY, 0), (2 * TINY, TINY)], [(0, TINY), (1, TINY), (TINY, TINY)]),
    ("a == 0", "subnormal", [(-TINY, 0)], [(0, 0), (2e-38, 0)]),
    ("(float2(a) != b).y", "subnormal", [(TINY, 0)], [(TINY, 1)]),
    ("bfloat(a) > 0", "subnormal", [(1e-39, 0)], [(1, 0)]),
    ("a / b", "subnormal", [(1e-30, TINY), (TINY, 2e-38)], [(TINY, 1), (TINY, 1e-6), (1, 0)]),
    ("1 / (a + 1e-39f)", "subnormal", [(0, 0)], [(1, 0)]),
    ("rsqrt(a + 1e-39f) + 1 / (b + 1)", "subnormal", [(0, 0)], [(1, -1), (1, TINY)]),
    ("rsqrt(a) + log(b)", "subnormal", [(TINY, 1), (1, TINY)], [(0, 0)]),
    ("(a > b ? a : b) + max(a, b) + a * b + (half(1e-6) > half(a))", None, [], [(TINY, 0)]),
    ("length(float2(a, b)) + exp(a) + fract(a) + pow(a, 2)", None, [], [(TINY, 0)]),
    ("(a != a) + isnan(a) + isinf(b) + (b == INFINITY) + tanh(b)", None, [], [(NAN, INF)]),
    ("fast::tanh(a)", "fast-math-range", [(45, 0), (INF, 0)], [(43, 0), (-100, 0)]),
    ("fast::sinh(a) + fast::cosh(b)", "fast-math-range", [(-89, 0), (0, 89)], [(88, 100)]),
    ("fast::asinh(a) + fast::acosh(b)", "fast-math-range", [(-5e3, 1), (0, 1e20)], [(5e3, 1e9)]),
    ("fast::sin(a) + fast::tan(b)", "fast-math-range", [(1e9, 0), (0, -1e9)], [(1e5, 1e5)]),
    ("fast::pow(a, b)", "fast-math-range", [(-2, 3), (0, 0)], [(-2, 2), (2, 3), (0, 1)]),
    ("fast::atan2(a, b)", "fast-math-range", [(0, 0)], [(0, 1)]),
    ("fast::fmod(a, b)", "fast-math-range", [(1e9, 3)], [(1e6, 3)]),
    ("a > 10 ? 1 : fast::tanh(a)", None, [], [(50, 0)]),
    ("select(fast::tanh(a), 1.0f, a > 10)", None, [], [(50, 0)]),
]
FAST = [
    ("a != a", "fast-math-nan", [(NAN, 0)], [(INF, 0)]),
    ("a < b", "fast-math-nan", [(NAN, 0), (0, NAN)], [(-INF, -INF), (0, INF)]),
    ("isnan(a)", "fast-math-nan", [(NAN, 0)], [(INF, 0)]),
    ("isnan(half2(a)).x", "fast-math-nan", [(NAN, 0)], [(1, 0)]),
    ("isinf(a)", "fast-math-nan", [(INF, 0), (-INF, 0)], [(1, 0)]),
    ("isfinite(a)", "fast-math-nan", [(INF, 0), (NAN, 0)], [(-INF, 0)]),
    ("a == -INFINITY", "fast-math-nan", [(-INF, 0)], [(INF, 0)]),
    ("any(float2(a, b) == -INFINITY)", "fast-math-nan", [(0, -INF)], [(INF, 0)]),
    ("all(half2(INFINITY) != half2(a, b))", "fast-math-nan", [(INF, 0)], [(-INF, 0)]),
    ("all(float2(a, b) == float2(b, a))", None, [], [(-INF, -INF)]),
    ("a < numeric_limits<float>::infinity()", "fast-math-nan", [(INF, 0)], [(1, 0)]),
    ("tanh(a)", "fast-math-range", [(50, 0)], [(1, 0)]),
    ("precise::tanh(a) + tanh(half(a))", None, [], [(50, 0)]),
    ("exp(a - max(max(-INFINITY, a), b)) + (a > -FLT_MAX / 2)", None, [], [(-INF, 1)]),
    ("(as_type<uint>(a) << 1 > 0xFF000000) + safely(a)", None, [], [(NAN, 0)]),
]
SAFELY = "bool safely(float v) {\n#pragma METAL fp math_mode(safe)\nreturn v != v; }"


def findings(kernel, *args, **launch):
    try:
        kernel(*args, **launch)
    except anymetal.SanitizerError as error:
        return error.findings
    return []


@pytest.mark.parametrize("table", [PRECISE, FAST], ids=["precise", "fast"])
def test_only_the_arguments_that_a_mac_treats_otherwise_are_findings(table):
    lines = [f"if (n == {n}) out[{n}] = {row[0]};" for n, row in enumerate(table)]
    head = f"""#include <metal_stdlib>
        using namespace metal; {SAFELY}
        kernel void k(device float* out, const device float* x, constant uint& n) {{
          const float a = x[0], b = x[1];
    """
    source = head + "\n".join(lines) + "}"
    kernel = anymetal.compile_shader(source, sanitize=True, fast_math=table is FAST).k
    out = np.zeros(len(table), np.float32)
    for n, (expression, kind, wrong, right) in enumerate(table):
        for arguments in wrong + right:
            found = findings(kernel, out, np.array(arguments, np.float32), n, threads=1)
            expected = [(kind, head.count("\n") + n + 1)] * (arguments in wrong)
            assert [(f.kind, f.line) for f in found] == expected, (expression, arguments)


def test_a_message_shows_the_values(sanitized):
    kernel = sanitized("out[i] = fast::pow(x[i], 3.0f) / x[i];  // here")
    x = np.ones(64, np.float32)
    x[5] = -2
    finding = kernel.finding("fast-math-range", None, x=x)
    assert (finding.thread, finding.message[:15]) == ((5, 0, 0), "fast pow(-2, 3)")
    x[5] = 2.0**-130
    assert "subnormal 7.34684e-40" in kernel.finding("subnormal", None, x=x).message


@pytest.mark.parametrize(
    "body",
    [
        "uint k = t * n;  // here\nout[i] = x[k + 1];  // there",
        "const device float* row = x + (t << 26) * (n >> 26);  // here\nout[i] = row[1];",
        "uint k = t; for (uint j = 0; j < 2 * x[0]; j++) k += n;  // here\nout[i] = x[k];",
    ],
)
def test_an_index_that_wraps_into_its_array_is_a_finding(sanitized, body):
    kernel = sanitized(body.replace("t * n", "t * n * 2").replace("n >> 26", "n >> 25"))
    kernel.finding("index-wrap", "x", 2**31)
    kernel.run(0)


def test_hashes_masks_and_negative_steps_may_wrap(sanitized):
    kernel = sanitized("""
        const uint h = (t + 1) * 2654435761u, size = x[63], back = -n;
        out[i] = x[h % size] + x[h >> 26] + x[h & 63] + x[h - h / size * size] + x[uchar(h) / 4];
        out[i] += x[h - (h >> 6 << 6)];
        if (t > 1) out[i] += x[t + uint(-1)] + x[t + back] + x[t + 2 * back] + x[size + ~t];
        if (t * back + 63 < size) out[i] += x[t * back + 63];
        const device float* far = x + t * (size << 25);
        if (t == 0) out[i] += *far;""")
    assert kernel.run(1).all()


def test_a_wrap_is_found_in_an_array_that_has_the_element_that_was_meant():
    source = """kernel void k(device uchar* o, constant uint& stride,
                              uint row [[thread_position_in_grid]]) { o[row * stride] = 1; }"""
    no_reserve = getattr(mmap, "MAP_NORESERVE", 0x4000)
    memory = mmap.mmap(-1, 2**32 + 1, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | no_reserve)
    kernel, o = anymetal.compile_shader(source, sanitize=True).k, np.frombuffer(memory, np.uint8)
    assert findings(kernel, o, 2**30, threads=4) == []
    (finding,) = findings(kernel, o, 2**30, threads=5)
    assert (finding.kind, finding.thread) == ("index-wrap", (4, 0, 0))
    assert "from 4294967296 to 0" in finding.message
