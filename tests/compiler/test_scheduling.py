"""Kernels that count on threads running side by side end, and give what they give on a GPU."""

import numpy as np
import pytest

import anymetal

HEAD = """#include <metal_stdlib>
using namespace metal;
#define RELAXED memory_order_relaxed
#define BARRIER threadgroup_barrier(mem_flags::mem_threadgroup)
#define INDEX uint t [[thread_index_in_threadgroup]]
"""


@pytest.mark.parametrize(
    "take",
    [
        "uint e = 0; while (!atomic_compare_exchange_weak_explicit(lock, &e, 1, RELAXED, RELAXED)) e = 0;",  # noqa: E501
        "while (atomic_exchange_explicit(lock, 1, RELAXED)) {}",
        "while (atomic_fetch_or_explicit(lock, 1, RELAXED) & 1) {}",
    ],
)
def test_threadgroups_of_one_thread_take_turns_at_a_lock(take):
    source = f"""{HEAD} kernel void k(device uint* count, device atomic_uint* lock) {{
      {take}
      atomic_thread_fence(mem_flags::mem_device, memory_order_seq_cst);
      *count += 1;
      atomic_thread_fence(mem_flags::mem_device, memory_order_seq_cst);
      atomic_store_explicit(lock, 0, RELAXED);
    }}"""
    count, lock = np.zeros((2, 1), np.uint32)
    anymetal.compile_shader(source).k(count, lock, groups=1000, group_size=1)
    assert count[0] == 1000


@pytest.mark.parametrize("space", ["device", "threadgroup"])
def test_each_simd_group_waits_for_the_next_and_none_passes_the_barrier_early(space):
    source = f"""{HEAD} kernel void k(device uint* out, device atomic_uint* in_device, INDEX) {{
      threadgroup atomic_uint in_threadgroup[1];
      threadgroup uint order[4];
      {space} atomic_uint* turn = in_{space};
      if (t == 0) atomic_store_explicit(turn, 0, RELAXED);
      BARRIER;
      const uint mine = 3 - t / 32;
      uint seen;
      while ((seen = atomic_load_explicit(turn, RELAXED)) < mine) {{}}
      order[t / 32] = 10 + seen;
      simdgroup_barrier(mem_flags::mem_threadgroup);
      if (t % 32 == 0) atomic_store_explicit(turn, mine + 1, RELAXED);
      BARRIER;
      out[t] = order[t % 4];
    }}"""
    out = np.zeros(128, np.uint32)
    anymetal.compile_shader(source).k(out, np.zeros(1, np.uint32), group_size=128)
    assert out.tolist() == [13, 12, 11, 10] * 32


@pytest.mark.parametrize(
    "read", ["sums[0] + sums[1] + sums[2]", "simd_sum(t % 32 < 3 ? sums[t % 32] : 0)"]
)
@pytest.mark.parametrize("memory", ["own", "given"])
def test_all_simd_groups_read_shared_words_before_one_overwrites_them(read, memory):
    source = f"""{HEAD} kernel void k(device float* out, threadgroup float* given, INDEX) {{
      threadgroup float own[3];
      threadgroup float* sums = {memory};
      float total = 1;
      for (int round = 0; round < out[t]; round++) {{
        if (t % 32 == 0) sums[t / 32] = total;
        BARRIER;
        total = {read};
      }}
      BARRIER;
      out[t] = total;
    }}"""
    out = np.full(96, 4, np.float32)
    anymetal.compile_shader(source).k(out, group_size=96, threadgroup_memory=16)
    assert (out == 3**4).all()
    library = anymetal.compile_shader(source, sanitize=True)
    with pytest.raises(anymetal.KernelError, match="race"):
        library.k(np.full(96, 4, np.float32), group_size=96, threadgroup_memory=16)
