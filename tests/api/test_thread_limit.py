"""ANYMETAL_MAX_THREADS pretends that a kernel's threadgroups must be smaller, as on a Mac."""

import numpy as np
import pytest

import anymetal

SHADER = """
kernel void plain(device uint* out, uint size [[threads_per_threadgroup]],
                  uint i [[thread_position_in_grid]]) { out[i] = size; }
[[max_total_threads_per_threadgroup(1024)]]
kernel void named(device uint* out, uint size [[threads_per_threadgroup]],
                  uint i [[thread_position_in_grid]]) { out[i] = size; }
"""


@pytest.fixture
def library(monkeypatch):
    monkeypatch.setenv("ANYMETAL_MAX_THREADS", "400")
    return anymetal.compile_shader(SHADER, device="cpu")


def test_a_program_that_asks_gets_whole_simd_groups_and_one_that_does_not_an_error(library):
    out = np.zeros(1024, np.uint32)
    assert library.plain.max_threads_per_threadgroup == 384
    library.plain(out)
    assert out[0] == 384
    with pytest.raises(ValueError, match=r"holds 1 to 384 threads.*ANYMETAL_MAX_THREADS"):
        library.plain(out, group_size=512)


def test_a_kernel_that_names_its_limit_keeps_it(library):
    out = np.zeros(1024, np.uint32)
    library.named(out, group_size=library.named.max_threads_per_threadgroup)
    assert (out == 1024).all()
