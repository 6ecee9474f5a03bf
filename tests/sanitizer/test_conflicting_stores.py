"""Lanes of one SIMD group that store to one address at once."""

import numpy as np
import pytest

KIND = "conflicting-stores"


def test_a_sum_without_an_atomic_is_named_with_both_lanes(sanitized):
    kernel = sanitized("out[3] += x[i];  // here")
    finding = kernel.finding(KIND, "out", threads=32)
    assert (finding.offset, finding.count) == (12, 31)
    assert (finding.thread[0], finding.other.thread[0]) == (0, 31)
    assert "atomic" in finding.advice
    assert kernel.run(threads=32, x=np.ones(32, np.float32))[3] == 1


@pytest.mark.parametrize("element", ["uchar", "half", "ulong", "float4"])
def test_one_pair_of_lanes_in_a_scatter_is_enough(sanitized, element):
    kernel = sanitized(f"((device {element}*)out)[t == n ? 5 : 31 - t] = {element}(t);  // here")
    out = np.zeros(128, np.float32)
    kernel.run(26, threads=32, out=out)
    finding = kernel.finding(KIND, "out", 2, threads=32, out=out)
    assert (finding.thread[0], finding.other.thread[0]) == (2, 26)


def test_words_that_overlap_in_part_conflict_only_in_the_bytes_that_they_share(sanitized):
    kernel = sanitized("*(device uint*)((device uchar*)out + 3 * t) = t << n;  // here")
    kernel.run(8, threads=32)
    kernel.finding(KIND, "out", 0, threads=32)


def test_lanes_that_take_turns_do_not_conflict(sanitized):
    kernel = sanitized("for (uint k = 0; k < 32; k++) if (t == k) out[0] += x[i];")
    assert kernel.run(threads=32)[0] == sum(range(33))


def test_a_threadgroup_word_is_a_finding_only_if_it_is_used(sanitized):
    kernel = sanitized("""
        threadgroup float kept[17];
        kept[t < 16 ? t : 16] = x[i];  // here
        if (n == 2 && t == 0) kept[16] = 1;
        threadgroup_barrier(mem_flags::mem_threadgroup);
        float v = kept[t % 17];
        out[i] = n || t % 17 < 16 ? v : 0;""")
    assert kernel.run(0, threads=32)[:17].tolist() == [*range(1, 17), 0]
    assert kernel.run(2, threads=32)[16] == 1
    assert kernel.finding(KIND, "kept", 1, threads=32).offset == 64


def test_stores_through_a_pointer_that_differs_by_lane_conflict_too(sanitized):
    kernel = sanitized("""
        device float* to = t % 2 ? out + t / n : (device float*)x + t;
        *to = t;  // here""")
    kernel.run(2, threads=32)
    kernel.finding(KIND, "out", 4, threads=32)
