"""What a kernel may rely on, in the places where CUDA by itself promises less."""

import functools
import itertools

import ml_dtypes
import numpy as np
import pytest

import anymetal

SOURCE = """
#include <metal_stdlib>
using namespace metal;
#define IDS uint t [[thread_index_in_threadgroup]], uint lane [[thread_index_in_simdgroup]]

kernel void scan_without_barriers(device int* x, IDS) {
  threadgroup int s[64];
  s[t] = x[t];
  for (uint d = 1; d < 32; d *= 2) {
    if (lane >= d) s[t] += s[t - d];
  }
  if (lane == 31) s[t - 31] = -s[t];
  x[t] = s[t] * 1000 + s[t - lane];
}

kernel void slide_in_device_memory(device int* x, IDS) {
  for (int k = 0; k < 4; k++) x[t + k] += k + 1;
  x[t + 40] = x[t + 1];
}

kernel void barriers_in_an_uneven_loop(device int* out, constant uint& n, IDS) {
  threadgroup int s[96];
  if (t % 5 == 4) return;
  int total = 0;
  for (uint i = t; i < n; i += 96) {
    s[t] = i;
    threadgroup_barrier(mem_flags::mem_threadgroup);
    total += s[t - t % 5] + simd_sum(1);
    threadgroup_barrier(mem_flags::mem_threadgroup);
  }
  out[t] = total;
}

kernel void take_a_lock(device atomic_int* lock, coherent(device) device volatile int* count, IDS) {
  for (bool done = false; !done;) {
    if (atomic_exchange_explicit(lock, 1, memory_order_relaxed) == 0) {
      atomic_thread_fence(mem_flags::mem_device, memory_order_seq_cst);
      *count += simd_sum(1);
      atomic_thread_fence(mem_flags::mem_device, memory_order_seq_cst);
      atomic_store_explicit(lock, 0, memory_order_relaxed);
      done = true;
    }
  }
}

kernel void positions(device uint* out, uint3 p [[thread_position_in_grid]],
                      uint3 n [[threads_per_grid]], uint3 g [[threadgroup_position_in_grid]],
                      uint t [[thread_index_in_threadgroup]]) {
  out[(p.z * n.y + p.y) * n.x + p.x] = (g.x + g.y + g.z) * 1024 + t;
}

kernel void count(device uint* out, uint3 p [[thread_position_in_grid]],
                  uint3 n [[threads_per_grid]]) {
  uint i = (p.z * n.y + p.y) * n.x + p.x;
  out[i] += i + 1;
}

kernel void many_registers(device float* x, constant uint& rounds, IDS) {
  float v[96];
  #pragma unroll
  for (int k = 0; k < 96; k++) v[k] = x[t * 96 + k];
  for (uint r = 0; r < rounds; r++) {
    #pragma unroll
    for (int k = 0; k < 95; k++) v[k] += v[k + 1];
  }
  #pragma unroll
  for (int k = 0; k < 96; k++) x[t * 96 + k] = v[k];
}

kernel void row_sums(device float* out, const device half* x, constant ulong& stride,
                     uint i [[thread_position_in_grid]]) {
  float sum = 0;
  for (int k = 0; k < 8; k++) sum += x[i * stride + k] * (k + 1);
  out[i] = sum;
}

kernel void vectors_anywhere(device float* out, const device half* x, constant uint& start, IDS) {
  threadgroup float s[4 * 33];
  *(threadgroup float4*)(s + start + 4 * t) = float4(*(const device half4*)(x + start + 4 * t));
  threadgroup_barrier(mem_flags::mem_threadgroup);
  *(device float4*)(out + start + 4 * t) = 2 * *(threadgroup float4*)(s + start + 4 * (31 - t));
}

kernel void narrow_indices(device int* out, const device int* x,
                           uint i [[thread_position_in_grid]]) {
  const device int* middle = x + 128;
  char first = char(i * 3);
  uint sum = (i & 127) + 3;
  out[i] = middle[first] + 3 * middle[char(first + 1)] + 5 * middle[char(first + 2)];
  out[i] += 7 * middle[char(sum)] + sum;
}

kernel void negated_shorts(device int4* out, const device short* x, IDS) {
  short negated = -x[t], absolute = abs(x[t]);
  out[t] = int4(negated, negated >> 3, absolute, absolute < x[3]);
}

kernel void ragged_rows(device long4* out, const device uint* starts, const device short* at,
                        const device uchar* bytes, const device long* longs,
                        const device half* halves, uint row [[thread_position_in_grid]]) {
  uint first = starts[row], end = starts[row + 1], where = 0;
  long sum = 0, last = -1;
  for (uint k = first; k < end; k++) sum += last = bytes[at[k]];
  long top = 0;
  for (uint k = end; k > first; k--) {
    if (longs[k - 1] >= top) top = longs[k - 1], where = k;
  }
  float weighted = 0;
  for (uint k = first; k < end; k += 3) weighted = weighted / 2 + halves[k];
  out[row] = long4(sum, last, top + where, weighted * 64);
}

template <typename T>
kernel void beside_a_product(device float* out, device uint* seen, const device T* x, IDS) {
  simdgroup_matrix<T, 8, 8> a, b;
  simdgroup_load(a, x);
  simdgroup_load(b, x + 64);
  simdgroup_float8x8 c;
  simdgroup_multiply(c, a, b);
  out[2 * t] = c.thread_elements()[0];
  out[2 * t + 1] = c.thread_elements()[1];
  if (lane % 3 == 0) return;
  seen[4 * t] = simd_prefix_exclusive_sum(lane);
  seen[4 * t + 1] = simd_shuffle_down(lane, 1);
  seen[4 * t + 2] = uint(ulong(simd_ballot(lane < 20)));
  seen[4 * t + 3] = quad_sum(lane);
}
#define PRODUCT(T) \\
  template [[host_name("beside_" #T)]] kernel decltype(beside_a_product<T>) beside_a_product<T>;
PRODUCT(half) PRODUCT(bfloat)
"""


@functools.cache
def _library(device):
    return anymetal.compile_shader(SOURCE, device=device)


@pytest.fixture
def lib(device):
    if device == "metal":
        pytest.skip("on Metal the GPU decides")
    return _library(device)


def test_lanes_share_threadgroup_memory_in_lock_step(lib):
    x = np.random.default_rng(0).integers(0, 9, 64, np.int32)
    sums = x.reshape(2, 32).cumsum(1)
    sums[:, 0] = -sums[:, 31]
    lib.scan_without_barriers(x, threads=64, group_size=64)
    assert np.array_equal(x.reshape(2, 32), sums * 1000 + sums[:, :1])


def test_lanes_share_device_memory_in_lock_step(lib):
    x = np.arange(72, dtype=np.int32)
    answer = x.copy()
    for k in range(4):
        answer[k : k + 32] += k + 1
    answer[40:] = answer[1:33]
    lib.slide_in_device_memory(x, threads=32, group_size=32)
    assert np.array_equal(x, answer)


def test_lanes_that_have_left_do_not_hold_up_a_barrier(lib):
    n, out, t = 96 * 2 + 45, np.zeros(96, np.int32), np.arange(96)
    answer = np.zeros(96, int)
    for start in range(0, n, 96):
        active = (t % 5 != 4) & (start + t < n)
        answer += active * (start + t - t % 5 + active.reshape(3, 32).sum(1).repeat(32))
    lib.barriers_in_an_uneven_loop(out, n, threads=96, group_size=96)
    assert np.array_equal(out, answer)


def test_lanes_of_one_simd_group_take_turns_with_a_lock(lib):
    lock, count = np.zeros((2, 1), np.int32)
    lib.take_a_lock(lock, count, threads=200, group_size=64)
    assert count[0] == 200


@pytest.mark.parametrize(
    ("threads", "group"),
    [
        ((2, 70_001, 1), (2, 1, 1)),
        ((1, 2, 140_003), (1, 2, 2)),
        ((1, 1, 2048), (1, 1, 1024)),
        ((7, 5, 300), (3, 2, 130)),
    ],
)
def test_every_shape_that_metal_allows_runs(lib, threads, group):
    out = np.zeros(threads[::-1], np.uint32)
    lib.positions(out, threads=threads, group_size=group)
    position = np.indices(out.shape)[::-1]
    (gx, x), (gy, y), (gz, z) = map(divmod, position, group)
    width = np.minimum(group[0], threads[0] - gx * group[0])
    height = np.minimum(group[1], threads[1] - gy * group[1])
    assert np.array_equal(out, (gx + gy + gz) * 1024 + (z * height + y) * width + x)


@pytest.mark.parametrize(
    "threads",
    [(1, 1, 1), (2047, 1, 1), (2049, 1, 1), (257, 9, 3), (32, 530_000, 1), (1, 1, 4_200_000)],
)
def test_each_thread_of_an_independent_kernel_runs_once(lib, threads):
    out = np.zeros(np.prod(threads) + 1, np.uint32)
    lib.count(out, threads=threads)
    assert np.array_equal(out[:-1], np.arange(1, len(out), dtype=np.uint32))
    assert out[-1] == 0


@pytest.mark.parametrize(("threads", "group"), [(1024, 1024), (1023, 1024), (64, 64)])
def test_the_largest_group_launches_whatever_its_registers(lib, threads, group):
    x = np.random.default_rng(0).integers(0, 9, (threads, 96)).astype(np.float32)
    answer = x.copy()
    for _ in range(3):
        answer[:, :-1] += answer[:, 1:].copy()
    lib.many_registers(x, 3, threads=threads, group_size=group)
    assert np.array_equal(x, answer)


@pytest.mark.parametrize(("stride", "start"), [(8, 0), (9, 0), (12, 0), (8, 1)])
def test_rows_are_read_at_any_alignment(lib, stride, start):
    x = np.random.default_rng(0).integers(0, 9, start + 3000 * stride).astype(np.float16)[start:]
    out = np.zeros(3000, np.float32)
    lib.row_sums(out, x, stride)
    assert np.array_equal(out, x.reshape(-1, stride)[:, :8].astype(int) @ np.arange(1, 9))


@pytest.mark.parametrize("start", range(4))
def test_a_vector_needs_only_the_alignment_of_its_elements(lib, start):
    x, out = np.arange(132, dtype=np.float16), np.zeros(132, np.float32)
    lib.vectors_anywhere(out, x, start, threads=32, group_size=32)
    part = slice(start, start + 128)
    assert np.array_equal(out[part].reshape(32, 4), 2 * x[part].reshape(32, 4)[::-1])


def test_a_vector_that_is_only_copied_needs_only_the_alignment_of_its_elements(device):
    source = """kernel void k(device half2* out, const device char* x, constant ulong& stride,
                              uint2 at [[thread_position_in_grid]]) {
      out[at.y * 32 + at.x] = ((const device half2*)(x + at.y * stride))[at.x];
    }"""
    x, out = np.arange(4 * 65, dtype=np.float16).reshape(4, 65), np.zeros((4, 64), np.float16)
    kernel = anymetal.compile_shader(source, device=device).k
    kernel(out, x.view(np.int8), x.strides[0], threads=(32, 4))
    assert np.array_equal(out, x[:, :64])


def test_a_narrow_index_wraps(lib):
    x, i = np.random.default_rng(0).integers(0, 9999, 256, np.int32), np.arange(256)
    out = np.zeros(256, np.int32)
    lib.narrow_indices(out, x)
    indices = np.array([3 * i, 3 * i + 1, 3 * i + 2, i % 128 + 3])
    assert np.array_equal(out, [1, 3, 5, 7] @ x[(indices + 128) % 256] + indices[3])


def test_the_lowest_short_is_its_own_negation(lib):
    x, out = np.array([-32768, -32767, 32767, 5], np.int16), np.zeros((4, 4), np.int32)
    lib.negated_shorts(out, x, threads=4)
    assert np.array_equal(out.T, [-x, -x >> 3, abs(x), abs(x) < 5])


def test_each_lane_has_its_own_number_of_rounds(lib):
    rng = np.random.default_rng(0)
    starts = np.concatenate([[0], rng.permutation(np.arange(150) % 50).cumsum()]).astype(np.uint32)
    at, table = rng.integers(0, 99, starts[-1], np.int16), rng.integers(0, 256, 99, np.uint8)
    longs, halves = rng.integers(1, 2**50, len(at)), rng.integers(0, 9, len(at)).astype(np.float16)
    out = np.zeros((150, 4), np.int64)
    lib.ragged_rows(out, starts, at, table, longs, halves, threads=150)
    for got, (first, end) in zip(out.tolist(), itertools.pairwise(starts.tolist()), strict=True):
        found, part = table[at[first:end]].tolist(), longs[first:end]
        top = part.max() + first + part.argmax() + 1 if found else 0
        weighted = functools.reduce(lambda a, b: a / 2 + b, halves[first:end:3].tolist(), 0)
        assert got == [sum(found), [-1, *found][-1], top, int(weighted * 64)]


@pytest.mark.parametrize(("name", "dtype"), [("half", np.float16), ("bfloat", ml_dtypes.bfloat16)])
def test_lanes_keep_their_numbers_beside_a_narrow_product(lib, name, dtype):
    x = np.random.default_rng(0).integers(-8, 8, (2, 8, 8))
    out, seen = np.zeros((32, 2), np.float32), np.zeros((32, 4), np.uint32)
    getattr(lib, f"beside_{name}")(out, seen, x.astype(dtype), threads=32, group_size=32)

    lane = np.arange(32)
    row, column = (lane // 4 & 4) + lane // 2 % 4, (lane // 4 & 2) * 2 + lane % 2 * 2
    assert np.array_equal(out, (x[0] @ x[1])[row[:, None], column[:, None] + [0, 1]])
    active = lane % 3 != 0
    own = lane * active
    votes = np.full(32, (1 << lane[active & (lane < 20)]).sum())
    answers = own.cumsum() - own, [*own[1:], 31], votes, own.reshape(8, 4).sum(1).repeat(4)
    assert np.array_equal(seen[active], np.transpose(answers)[active])


def test_sixteen_bytes_are_read_at_any_alignment(device):
    source = """
    kernel void copy(device uchar* out, const device uchar* x, uint i [[thread_position_in_grid]]) {
      for (uint k = 0; k < 16; k++) out[16 * i + k] = ~(x + 17 * i)[k];
    }"""
    x, out = np.random.default_rng(0).integers(0, 256, (40, 17), np.uint8), np.zeros(640, np.uint8)
    anymetal.compile_shader(source, device=device).copy(out, x.ravel()[:-1], threads=40)
    assert np.array_equal(out, ~x[:, :16].ravel())
