"""Private variables that are read before they are written. With `n` = 1, each kernel is right."""

import numpy as np
import pytest

KIND = "uninitialized-variable"
HEADER = """
struct Pair { float first; short second; };
struct Flags { uint low : 3; uint high : 4; };
struct Sum { float total; int count = 0; void add(float v) { total += v; } };
void maybe_set(thread float& v, uint n) { if (n) v = 1; }
Pair half_made(uint n) { Pair made; made.second = 1; if (n) made.first = 1; return made; }
"""
# The variable, how the message names what is read, and the body.
READS = {
    "accumulator": ("acc", "'acc'", """
        float acc; if (n) acc = 0;
        for (uint j = 0; j <= i; j++) acc += x[j];  // here
        out[i] = acc;  // there"""),
    "element of an array in memory": ("a", "element 3 of private variable 'a'", """
        float a[4];
        for (uint j = 0; j < 3 + n; j++) a[j] = 0;
        a[t % 4] += 1;  // here
        out[i] = a[t % 4];  // there"""),
    "element of an array in registers": ("a", "'a[1][0]'", """
        float a[2][2]; a[0][0] = 1; if (n) a[1][0] = 1;
        out[i] = a[0][0] + a[1][0];  // here"""),
    "element of a long array": ("a", "element 999 of", """
        float a[1000];
        for (uint j = 0; j < 999 + n; j++) a[j] = j;
        out[i] = a[999 - t];  // here"""),
    "member": ("p", "'p.second'", """
        Pair p; p.first = 1; if (n) p.second = 1;
        Pair copy = p;
        out[i] = copy.first + copy.second;  // here"""),
    "member of a result": ("made", "'made.first'", "out[i] = half_made(n).first + 1;  // here"),
    "bit-field": ("f", "'f", """
        Flags f; f.low = t; if (n) f.high = 1;
        out[i] = f.low;
        out[i] += f.high;  // here"""),
    "component": ("v", "'v.z'", """
        float4 v; v.xy = 1; v.w = 1; if (n) v.z = 1;
        out[i] = dot(v, v);  // here"""),
    "matrix": ("c", "'c'", """
        simdgroup_float8x8 c, a(1.f); if (n) c = a;
        simdgroup_multiply_accumulate(c, a, a, c);  // here
        if (t < 32) simdgroup_store(c, out, 8);"""),
    "left by a helper": ("v", "'v'", "float v; maybe_set(v, n);\nout[i] = 2 * v;  // here"),
    "from the round before": ("v", "'v'", """
        for (uint j = 0; j < 2 + x[0]; j++) {
          float v; if (j == 0 || n) v = x[j];
          out[i] += v;  // here
        }"""),
    "index": ("k", "'k'", "uint k; if (n) k = t;\nout[i] = x[k];  // here"),
    "divisor": ("d", "'d'", "uint d; if (n) d = t + 1;\nout[i] = 7 / d;  // here"),
    "condition": ("b", "'b'", "bool b; if (n) b = x[i] > 3;\nif (b) out[i] = 1;  // here"),
    "bits": ("m", "'m'", "uint m; if (n) m = 0;\nm |= 1 << t % 8;  // here\nout[i] = m;"),
    "one of two": ("b", "'b'", """
        float a, b; if (x[0] > 0) a = 1; if (n) b = 2;
        out[i] = 1 + (t < 9 ? a : b);  // here"""),
}  # fmt: skip
HARMLESS = """
    float unused; out[i] = 1;
    float guarded; if (t < n) guarded = x[i];
    out[i] += t < n ? sqrt(guarded) : 0;
    float some[8]; for (uint j = 0; j < n % 8; j++) some[j] = j;
    float copy[8]; for (uint j = 0; j < 8; j++) copy[(j + n) % 8] = 2 * some[j];
    out[i] += copy[n % 8];
    int a, b = t; if (t == 0) a = 0;
    if (b == 0 && a == 0) out[i] += 1;
    float first; if (t % 32 == 0) first = 1;
    out[i] += simd_broadcast_first(first);
    float p, q; thread float* either = t & 1 ? &p : &q; *either = 1; out[i] += *either;
    const device float* row; if (t < n) row = x + t; if (t < n) out[i] += *row;
    float kept[2]; thread float* places[2] = {kept, kept + 1}; *places[t & 1] = 1;
    out[i] += kept[t & 1];
"""


@pytest.mark.parametrize("case", READS)
def test_a_read_before_any_write_is_a_finding(sanitized, case):
    variable, words, body = READS[case]
    kernel = sanitized(body, HEADER)
    assert words in kernel.finding(KIND, variable, 0).message
    kernel.run(1)


def test_a_member_that_the_constructor_leaves_is_a_finding_in_the_method(sanitized):
    header = HEADER.replace("total += v; } };", "total += v; } };  // here")
    kernel = sanitized("Sum s; s.add(x[i]); out[i] = s.total + s.count;", header)
    assert "'s.total'" in kernel.finding(KIND, "s").message


def test_a_loop_that_an_unwritten_variable_makes_endless_is_stopped(sanitized):
    kernel = sanitized("""
        uint step;
        for (uint j = 0; j < n; j += step) out[i] += x[j];  // here""")
    kernel.finding(KIND, "step", 5)
    assert "stopped a long loop" in str(kernel.error(5))


def test_what_is_unwritten_and_unused_is_no_finding(sanitized):
    assert sanitized(HARMLESS).run(3).all()


def test_padding_may_be_stored_whatever_the_buffers_type(sanitized):
    body = """
        float3 v; v.x = v.y = v.z = 1;
        Pair p[300]; p[t].first = 2; p[t].second = 0;
        ((device float3*)out)[2 * i] = v;
        ((device Pair*)out)[4 * i + 2] = p[t];"""
    out = sanitized(body, HEADER).run(out=np.zeros(64 * 8, np.float32))
    assert out.reshape(64, 8)[:, [0, 2, 4]].tolist() == [[1, 1, 2]] * 64


def test_the_blame_stays_with_the_variable_through_threadgroup_memory(sanitized):
    kernel = sanitized("""
        threadgroup float sums[32];
        float acc;
        acc += x[i];  // here
        sums[t / 32] = simd_sum(acc);
        threadgroup_barrier(mem_flags::mem_threadgroup);
        float v = sums[t % 32];
        out[i] = simd_sum(t % 32 < 2 ? v : 0);  // there""")
    kernel.finding(KIND, "acc")
