"""Shuffles and 8 x 8 operations that lack lanes, and what divergence leaves unwritten."""

import numpy as np
import pytest

TREE = """
    float v = x[i];
    for (ushort step = FIRST; step > 0; step /= 2) v += simd_shuffle_down(v, step);  // here
    if (t == 0) out[i] = v;  // there"""
# Each reads a lane from 20 on, or from 2 on in a quad, in some thread below that.
SHUFFLES = [
    "simd_shuffle(v, 25)", "simd_broadcast(v, 20)", "simd_shuffle_xor(v, 16)",
    "simd_shuffle_down(v, 1)", "simd_shuffle_rotate_up(v, 1)", "simd_shuffle_rotate_down(v, 1)",
    "simd_shuffle_and_fill_up(v, v, 1)", "simd_shuffle_and_fill_down(v, v, 1, 8)",
]  # fmt: skip
BARRIER = "threadgroup_barrier(mem_flags::mem_threadgroup);"


def test_a_shuffle_from_a_lane_past_the_threadgroups_end_is_a_finding(sanitized):
    kernel = sanitized(TREE.replace("FIRST", "16"))
    finding = kernel.finding("inactive-lane", None, threads=20, size=20)
    assert "only 20 threads" in finding.message
    assert "multiple of 32" in finding.advice
    assert "whole threadgroups" in kernel.finding("inactive-lane", None, threads=84).advice
    assert kernel.run()[0] == 32 * 33 / 2


def test_a_shuffle_that_is_wider_than_the_simd_group_is_a_finding(sanitized):
    assert "by 32" in sanitized(TREE.replace("FIRST", "32")).finding("inactive-lane", None).message
    kernel = sanitized("out[i] = simd_shuffle(x[i], n) + quad_shuffle(x[i], n / 2);  // here")
    assert "quad_shuffle reads lane 4" in kernel.finding("inactive-lane", None, 8).message
    kernel.run(7)


@pytest.mark.parametrize("shuffle", [*SHUFFLES, "quad_shuffle_down(v, 1)"])
def test_a_shuffle_from_a_lane_that_has_returned_is_a_finding(sanitized, shuffle):
    kernel = sanitized(f"if (t >= n) return; float v = x[i];\nout[i] = {shuffle};  // here")
    finding = kernel.finding("inactive-lane", None, 18 if "quad" in shuffle else 20)
    assert shuffle.partition("(")[0] in finding.message
    assert "returned" in finding.message
    kernel.run(32)


def test_edge_lanes_and_ignored_values_are_no_findings(sanitized):
    kernel = sanitized("""
        float v = x[i], sum = v;
        for (ushort step = 16; step > 0; step /= 2) {
          const float other = simd_shuffle_down(sum, step);
          if (t % 32 + step < n) sum += other;
        }
        out[i] = sum + simd_shuffle_up(v, 3) + simd_broadcast_first(v) + quad_sum(v) + simd_sum(v);
        if (n == 32) out[i] += simd_shuffle_down(v, 31);""")
    assert kernel.run(18, threads=18)[0] == 171 + 1 + 1 + 10 + 171
    kernel.run(32)


@pytest.mark.parametrize(
    "operation",
    ["simdgroup_store(a, out, 8)", "simdgroup_load(a, x, 8)", "simdgroup_multiply(a, a, a)"],
)
def test_an_8x8_operation_needs_all_lanes(sanitized, operation):
    kernel = sanitized(f"""
        simdgroup_float8x8 a(2.f);
        if (t < n) {operation};  // here
        out[64 + i] = a.thread_elements()[0];""")
    out = np.zeros(128, np.float32)
    assert "branch" in kernel.finding("divergent-matrix", None, 8, out=out).advice
    x = np.ones(64, np.float32)
    small = kernel.finding("divergent-matrix", None, 32, threads=20, size=20, out=out, x=x)
    assert "multiple of 32" in small.advice
    kernel.run(32, out=out)


@pytest.mark.parametrize(
    ("body", "kind", "advice"),
    [
        (
            f"if (t >= n) return; a[t] = 1; {BARRIER} out[i] = a[63 - t];",
            "uninitialized",
            "returns",
        ),
        ("if (t < 16) out[i] = a[t + 16]; else a[t] = 1;", "uninitialized", "different branches"),
        ("if (t < 16) out[i] = a[t + 16];", "uninitialized", "write it first"),
        (
            f"if (t & 1) {{ a[t]=1; {BARRIER} out[i] = a[t ^ 1]; }} else {{ a[t]=2; {BARRIER} }}",
            "divergent-barrier",
            "move the barrier",
        ),
        (
            f"if (t < 8) simdgroup_store(simdgroup_float8x8(1.f), a); {BARRIER} out[i] = a[t];",
            "divergent-matrix",
            "out of the branch",
        ),
    ],
)
def test_the_advice_on_unwritten_memory_fits_the_cause(sanitized, body, kind, advice):
    (finding,) = sanitized("threadgroup float a[64];" + body).error(40).findings
    assert finding.kind == kind
    assert advice in finding.advice


def test_a_threadgroup_at_the_edge_of_the_grid_is_told_so(sanitized):
    kernel = sanitized(f"threadgroup float a[64]; a[t] = 1; {BARRIER} out[i] = a[63 - t]; // here")
    assert "36 of 64 threads" in kernel.finding("uninitialized", "a", threads=100).advice
