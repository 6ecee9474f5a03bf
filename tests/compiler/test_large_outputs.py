"""Stores past the caches write what the usual ones would, and only where that is safe and pays."""

import numpy as np
import pytest

import anymetal
from anymetal.compiler import cpu

from .launch import ROWS, specialised

SOURCE = """#include <metal_stdlib>
using namespace metal;
#define KERNEL(name, T) \\
  kernel void name(device T* out, const device T* x, uint i [[thread_position_in_grid]])
KERNEL(doubled, float) { out[i] = 2 * x[i]; }
KERNEL(swapped, float4) { out[i] = x[i].wzyx; }
KERNEL(rows, float) { out[i / 1024 * 1028 + i % 1024] = x[i]; }
KERNEL(in_place, float) { out[i] += x[i]; }
KERNEL(computed, float) { out[i] = exp(x[i]); }
KERNEL(published, uint) {
  out[i] = x[i];
  atomic_fetch_add_explicit((device atomic_uint*)out, 1, memory_order_relaxed);
}"""
COUNT = (1 << 23) + 1028 + 12


@pytest.fixture(scope="module")
def library():
    return anymetal.compile_shader(SOURCE, device="cpu")


def test_only_a_light_kernel_with_a_plain_output_has_such_stores():
    def has_them(name, target="x86-64-v3"):
        text = cpu.assembly(specialised(SOURCE, name).ir, target, ROWS, "linux")
        assert ("movnt" in text) == ("sfence" in text)
        return "movnt" in text

    assert has_them("doubled")
    assert not any(map(has_them, ["in_place", "computed", "published"]))


@pytest.mark.parametrize("skipped", [4, 5])
def test_a_large_output_is_written_whole_at_any_alignment(library, skipped):
    x, memory = np.arange(COUNT, dtype=np.float32), np.zeros(COUNT + 64, np.float32)
    out = memory[skipped : skipped + COUNT]
    library.doubled(out, x)
    assert (out == 2 * x).all()
    assert not memory[:skipped].any()
    assert not memory[skipped + COUNT :].any()


def test_vectors_and_rows_with_gaps_keep_their_places(library):
    x = np.arange(COUNT, dtype=np.float32)
    out = np.zeros_like(x)
    library.swapped(out, x, threads=COUNT // 4)
    assert (out.reshape(-1, 4) == x.reshape(-1, 4)[:, ::-1]).all()
    padded = np.zeros((8000, 1028), np.float32)
    library.rows(padded, x, threads=8000 * 1024)
    assert (padded[:, :1024].ravel() == x[: 8000 * 1024]).all()
    assert not padded[:, 1024:].any()


def test_a_write_beyond_a_large_output_is_still_an_error(library):
    memory = np.zeros(COUNT, np.float32)
    with pytest.raises(anymetal.KernelError, match="out"):
        library.doubled(memory[:-100], np.ones(COUNT, np.float32), threads=COUNT)
    assert not memory[-100:].any()
