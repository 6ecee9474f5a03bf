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


@pytest.mark.parametrize("sanitize", [False, True])
@pytest.mark.parametrize("space", ["device", "threadgroup"])
def test_each_simd_group_waits_for_the_next_and_none_passes_the_barrier_early(space, sanitize):
    source = f"""{HEAD} kernel void k(device uint* out, device atomic_uint* in_device, INDEX) {{
      threadgroup atomic_uint in_threadgroup[1];
      threadgroup uint order[4];
      {space} atomic_uint* turn = in_{space};
      if (t == 0) atomic_store_explicit(turn, 0, RELAXED);
      threadgroup_barrier(mem_flags::mem_device | mem_flags::mem_threadgroup);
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
    kernel = anymetal.compile_shader(source, sanitize=sanitize).k
    kernel(out, np.zeros(1, np.uint32), group_size=128)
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


GRID_BARRIER = f"""{HEAD}
kernel void k(device uint* out, device atomic_uint* slots, device atomic_uint* arrived, INDEX,
              uint group [[threadgroup_position_in_grid]], uint groups [[threadgroups_per_grid]]) {{
  uint value = group;
  for (uint round = 0; round < 3; round++) {{
    device atomic_uint* row = slots + round * groups;
    if (t == 0) {{
      atomic_store_explicit(&row[group], value, RELAXED);
      atomic_thread_fence(mem_flags::mem_device, memory_order_seq_cst);
      atomic_fetch_add_explicit(arrived, 1, RELAXED);
      while (atomic_load_explicit(arrived, RELAXED) < (round + 1) * groups) {{}}
      atomic_thread_fence(mem_flags::mem_device, memory_order_seq_cst);
    }}
    threadgroup_barrier(mem_flags::mem_device);
    value = atomic_load_explicit(&row[(group + 1) % groups], RELAXED);
  }}
  if (t == 63) out[group] = value;
}}"""


@pytest.mark.parametrize("options", [{}, {"bounds_check": False}, {"sanitize": True}], ids=str)
@pytest.mark.parametrize("groups", [2, 5, 64, 300])
def test_threadgroups_may_wait_for_later_ones(groups, options):
    out, slots = np.zeros(groups, np.uint32), np.zeros(3 * groups, np.uint32)
    kernel = anymetal.compile_shader(GRID_BARRIER, device="cpu", **options).k
    kernel(out, slots, np.zeros(1, np.uint32), groups=groups, group_size=64)
    assert out.tolist() == [(group + 3) % groups for group in range(groups)]


def test_an_error_ends_the_threadgroups_that_wait():
    out, slots = np.zeros(40, np.uint32), np.zeros(39, np.uint32)
    kernel = anymetal.compile_shader(GRID_BARRIER, device="cpu").k
    with pytest.raises(anymetal.KernelError, match=r"'slots' .* written at index 39,"):
        kernel(out, slots, np.zeros(1, np.uint32), groups=40, group_size=64)


def test_the_sanitizer_names_the_race_of_a_spin_on_a_volatile_flag():
    source = f"""{HEAD} kernel void k(volatile device uint* flag, INDEX) {{
      if (t == 32) *flag = 1;
      while (t < 32 && *flag == 0) {{}}
    }}"""
    with pytest.raises(anymetal.KernelError, match="race"):
        anymetal.compile_shader(source, sanitize=True).k(np.zeros(1, np.uint32), threads=64)


@pytest.mark.parametrize("size", [(160, 1, 1), (16, 5, 2), (1024, 1, 1)])
def test_simd_groups_that_take_different_ways_meet_at_each_barrier(size):
    """After barriers that all reach, some return, and the rest loop through their own barriers."""
    source = f"""{HEAD} kernel void k(device uint* out, constant uint& rounds, INDEX,
                                     uint3 at [[thread_position_in_threadgroup]]) {{
      threadgroup uint cells[1024];
      cells[t] = at.x + 3 * at.y;
      BARRIER;
      uint value = cells[t ^ 1];
      BARRIER;
      cells[t] = value;
      BARRIER;
      if (t / 32 == 1) return;
      for (uint round = 0; round < rounds; round++) {{
        if (t / 32 % 2) {{ value += cells[t - 32]; BARRIER; cells[t] = value; BARRIER; }}
        else {{ value ^= cells[(t + 64) % 160]; BARRIER; cells[t] = value + 1; BARRIER; }}
      }}
      out[t] = value + at.y + 7 * at.z;
    }}"""
    t = np.arange(np.prod(size))
    z, y, x = np.unravel_index(t, size[::-1])
    value = (x + 3 * y)[t ^ 1]
    cells, stays, is_odd = value.copy(), t // 32 != 1, t // 32 % 2 == 1
    for _ in range(3):
        value = np.where(is_odd, value + cells[t - 32], value ^ cells[(t + 64) % 160])
        cells = np.where(stays, value + ~is_odd, cells)
    out = np.zeros(len(t), np.uint32)
    anymetal.compile_shader(source).k(out, 3, threads=size, group_size=size)
    np.testing.assert_array_equal(out, np.where(stays, value + y + 7 * z, 0))


def test_barriers_may_lie_between_reads_that_are_sure_to_end_the_kernel():
    source = f"""{HEAD} kernel void k(device uint* out, constant uint& is_large, INDEX) {{
      threadgroup uint cells[64];
      cells[t] = t;
      BARRIER;
      uint far = 70;
      if (is_large) {{ out[t] = cells[far]; BARRIER; out[t] += cells[far + 1]; }}
      out[t] += cells[63 - t];
    }}"""
    kernel, out = anymetal.compile_shader(source).k, np.zeros(64, np.uint32)
    kernel(out, 0, threads=64, group_size=64)
    np.testing.assert_array_equal(out, np.arange(64)[::-1])
    with pytest.raises(anymetal.KernelError, match="cells"):
        kernel(out, 1, threads=64, group_size=64)


@pytest.mark.parametrize("sanitize", [False, True])
@pytest.mark.parametrize("groups", [(1, 700, 1), (1, 1, 700), (3, 5, 70), (2, 1, 300)])
def test_many_short_rows_of_threadgroups_each_know_their_place(groups, sanitize):
    source = f"""{HEAD} kernel void k(device uint4* out, const device uint* x, INDEX,
                                     uint3 at [[threadgroup_position_in_grid]],
                                     uint3 all [[threadgroups_per_grid]]) {{
      const uint n = (at.z * all.y + at.y) * all.x + at.x;
      const uint first = simd_broadcast_first(x[n + t * {int(not sanitize)}]);
      if (t == 0) out[n] += uint4(at, first);
    }}"""
    kernel, count = anymetal.compile_shader(source, sanitize=sanitize).k, np.prod(groups)
    out, x = np.zeros((count, 4), np.uint32), np.arange(count, dtype=np.uint32)
    kernel(out, x, groups=groups, group_size=32)  # unsanitized, the last read beyond x in vain
    np.testing.assert_array_equal(out.T, [*np.unravel_index(x, groups[::-1])[::-1], x])
    with pytest.raises((anymetal.KernelError, anymetal.SanitizerError), match="'x'"):
        kernel(out, x[:-1], groups=groups, group_size=32)
