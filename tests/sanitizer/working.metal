// Kernels without bugs, for mutations.py to break. Each runs in threadgroups of 128.
//
// Bounds are spelled so that they can be found and moved: a test lets through what is below its
// right side, unless it is `>=` and returns. Data are compared with `>`.
#include <metal_stdlib>
using namespace metal;

#define ARGUMENTS                                                                     \
  device float *out, const device float *x, constant uint &n, constant uint &shuffle, \
      uint t [[thread_index_in_threadgroup]], uint g [[threadgroup_position_in_grid]]

constant float kTaps[5] = {1, 4, 6, 4, 1};

kernel void scale(ARGUMENTS) {
  const uint i = g * 128 + t;
  if (i >= n) return;
  out[i] = 2 * x[i];
}

kernel void copy_vectors(ARGUMENTS) {
  for (uint i = g * 128 + t; i < n / 4; i += 256) {
    ((device float4*)out)[i] = ((const device float4*)x)[i];
  }
  if (!g && t < n % 4) out[n / 4 * 4 + t] = x[n / 4 * 4 + t];
}

kernel void tree_sum(ARGUMENTS) {
  threadgroup float partial[128];
  const uint i = g * 128 + t;
  partial[t] = i < n ? x[i] : 0;
  threadgroup_barrier(mem_flags::mem_threadgroup);
  for (uint step = 64; step; step /= 2) {
    if (t < step) partial[t] += partial[t + step];
    threadgroup_barrier(mem_flags::mem_threadgroup);
  }
  if (!t) out[g] = partial[0];
}

kernel void argmax(ARGUMENTS) {
  threadgroup float values[128];
  threadgroup uint places[128];
  values[t] = -INFINITY;
  places[t] = 0;
  for (uint c = t; c < n; c += 128) {
    if (values[t] > x[g * n + c]) continue;
    values[t] = x[g * n + c];
    places[t] = c;
  }
  for (uint step = 64; step; step /= 2) {
    threadgroup_barrier(mem_flags::mem_threadgroup);
    if (t < step && values[t + step] > values[t]) {
      values[t] = values[t + step];
      places[t] = places[t + step];
    }
  }
  if (!t) out[g] = places[0];
}

kernel void softmax(ARGUMENTS) {
  threadgroup float partial[32];
  float top = -INFINITY, sum = 0, total = 0;
  for (uint c = t; c < n; c += 128) top = max(top, x[g * n + c]);
  partial[t / 32] = simd_max(top);
  threadgroup_barrier(mem_flags::mem_threadgroup);
  for (uint s = 0; s < 4; s++) top = max(top, partial[s]);
  threadgroup_barrier(mem_flags::mem_threadgroup);
  for (uint c = t; c < n; c += 128) sum += exp(x[g * n + c] - top);
  partial[t / 32] = simd_sum(sum);
  threadgroup_barrier(mem_flags::mem_threadgroup);
  for (uint s = 0; s < 4; s++) total += partial[s];
  for (uint c = t; c < n; c += 128) out[g * n + c] = exp(x[g * n + c] - top) / total;
}

kernel void rms_norm(ARGUMENTS) {
  threadgroup float partial[32];
  threadgroup float factor;
  float sum = 0;
  for (uint c = t; c < n; c += 128) sum += x[g * n + c] * x[g * n + c];
  if (t < 32) partial[t] = 0;
  threadgroup_barrier(mem_flags::mem_threadgroup);
  partial[t / 32] = simd_sum(sum);
  threadgroup_barrier(mem_flags::mem_threadgroup);
  if (t < 32) factor = rsqrt(simd_sum(partial[t]) / n);
  threadgroup_barrier(mem_flags::mem_threadgroup);
  for (uint c = t; c < n; c += 128) out[g * n + c] = x[g * n + c] * factor;
}

kernel void doubling_scan(ARGUMENTS) {
  threadgroup float sums[128];
  sums[t] = t < n ? x[g * n + t] : 0;
  for (uint step = 1; step < 128; step *= 2) {
    threadgroup_barrier(mem_flags::mem_threadgroup);
    const float earlier = step <= t ? sums[t - step] : 0;
    threadgroup_barrier(mem_flags::mem_threadgroup);
    sums[t] += earlier;
  }
  if (t < n) out[g * n + t] = sums[t];
}

kernel void tree_scan(ARGUMENTS) {
  threadgroup float sums[256];
  for (uint k = t; k < 256; k += 128) sums[k] = x[g * 256 + k];
  for (uint width = 1; width < 256; width *= 2) {
    threadgroup_barrier(mem_flags::mem_threadgroup);
    const uint right = 2 * width * (t + 1) - 1;
    if (t < 128 / width) sums[right] += sums[right - width];
  }
  if (!t) sums[255] = 0;
  for (uint width = 128; width; width /= 2) {
    threadgroup_barrier(mem_flags::mem_threadgroup);
    const uint right = 2 * width * (t + 1) - 1;
    if (t < 128 / width) {
      const float left = sums[right - width];
      sums[right - width] = sums[right];
      sums[right] += left;
    }
  }
  threadgroup_barrier(mem_flags::mem_threadgroup);
  for (uint k = t; k < 256; k += 128) out[g * 256 + k] = sums[k];
}

kernel void bitonic_sort(ARGUMENTS) {
  threadgroup float keys[256];
  for (uint k = t; k < 256; k += 128) keys[k] = k < n ? x[g * n + k] : INFINITY;
  for (uint size = 2; size <= 256; size *= 2) {
    for (uint stride = size / 2; stride; stride /= 2) {
      threadgroup_barrier(mem_flags::mem_threadgroup);
      const uint low = 2 * t - (t & (stride - 1));
      const float a = keys[low], b = keys[low + stride];
      if ((a > b) == !(low & size)) {
        keys[low] = b;
        keys[low + stride] = a;
      }
    }
  }
  threadgroup_barrier(mem_flags::mem_threadgroup);
  for (uint k = t; k < n; k += 128) out[g * n + k] = keys[k];
}

// The square of a matrix of up to 32 x 32, in tiles of 8 x 16.
kernel void tiled_product(ARGUMENTS) {
  threadgroup float left[8][8];
  threadgroup float right[8][16];
  const uint y = t / 16, z = t % 16, row = g / 2 * 8 + y, column = g % 2 * 16 + z;
  float sum = 0;
  for (uint start = 0; start < n; start += 8) {
    if (z < 8) left[y][z] = row < n && start + z < n ? x[row * n + start + z] : 0;
    right[y][z] = start + y < n && column < n ? x[(start + y) * n + column] : 0;
    threadgroup_barrier(mem_flags::mem_threadgroup);
    for (uint k = 0; k < 8; k++) sum += left[y][k] * right[k][z];
    threadgroup_barrier(mem_flags::mem_threadgroup);
  }
  if (row < n && column < n) out[row * n + column] = sum;
}

// Of 16 rows of n, and their transpose.
kernel void simd_product(ARGUMENTS) {
  threadgroup float tile[128];
  simdgroup_float8x8 left, right, sum = make_filled_simdgroup_matrix<float, 8>(0);
  for (uint start = 0; start < n; start += 8) {
    threadgroup_barrier(mem_flags::mem_threadgroup);
    tile[t] = start + t % 8 < n ? x[t / 8 * n + start + t % 8] : 0;
    threadgroup_barrier(mem_flags::mem_threadgroup);
    simdgroup_load(left, tile + t / 64 * 64, 8);
    simdgroup_load(right, tile + t / 32 % 2 * 64, 8, 0, true);
    simdgroup_multiply_accumulate(sum, left, right, sum);
  }
  simdgroup_store(sum, out + t / 64 * 128 + t / 32 % 2 * 8, 16);
}

// Of a matrix of up to 64 x 64.
kernel void transpose_tiles(ARGUMENTS) {
  threadgroup float tile[32][33];
  const uint top = g / 2 * 32, left = g % 2 * 32, c = t % 32;
  for (uint r = t / 32; r < 32; r += 4) {
    if (top + r < n && left + c < n) tile[r][c] = x[(top + r) * n + left + c];
  }
  threadgroup_barrier(mem_flags::mem_threadgroup);
  for (uint r = t / 32; r < 32; r += 4) {
    if (left + r < n && top + c < n) out[(left + r) * n + top + c] = tile[c][r];
  }
}

kernel void histogram(ARGUMENTS) {
  threadgroup atomic_uint bins[16];
  if (t < 16) atomic_store_explicit(&bins[t], 0, memory_order_relaxed);
  threadgroup_barrier(mem_flags::mem_threadgroup);
  for (uint i = g * 128 + t; i < n; i += 256) {
    atomic_fetch_add_explicit(&bins[min(uint(8 * abs(x[i])), 16u - 1)], 1, memory_order_relaxed);
  }
  threadgroup_barrier(mem_flags::mem_threadgroup);
  if (t >= 16) return;
  const float count = atomic_load_explicit(&bins[t], memory_order_relaxed);
  atomic_fetch_add_explicit((device atomic_float*)out + t, count, memory_order_relaxed);
}

kernel void convolve(ARGUMENTS) {
  threadgroup float tile[132];
  for (uint k = t; k < 132; k += 128) {
    const uint i = g * 128 + k;
    tile[k] = 2 <= i && i < n + 2 ? x[i - 2] : 0;
  }
  threadgroup_barrier(mem_flags::mem_threadgroup);
  float sum = 0;
  for (uint k = 0; k < 5; k++) sum += kTaps[k] * tile[t + k];
  if (g * 128 + t < n) out[g * 128 + t] = sum;
}

kernel void differences(ARGUMENTS) {
  const uint i = g * 128 + t, row = i / n, column = i % n;
  if (row >= n) return;
  out[i] = x[min(row + 1, n - 1) * n + column] - x[row * n + min(column + 1, n - 1)];
}

kernel void attract(ARGUMENTS) {
  threadgroup float others[128];
  const uint i = g * 128 + t;
  const float own = x[min(i, n - 1)];
  float pull = 0;
  for (uint start = 0; start < n; start += 128) {
    if (start + t < n) others[t] = x[start + t];
    threadgroup_barrier(mem_flags::mem_threadgroup);
    for (uint k = 0; k < 128 && start + k < n; k++) pull += abs(others[k] - own);
    threadgroup_barrier(mem_flags::mem_threadgroup);
  }
  if (i < n) out[i] = pull;
}

// Moves what is positive to the front of its row.
kernel void compact(ARGUMENTS) {
  threadgroup uint counts[4];
  const float value = t < n ? x[g * n + t] : 0;
  uint place = simd_prefix_exclusive_sum(uint(value > 0));
  counts[t / 32] = simd_sum(uint(value > 0));
  threadgroup_barrier(mem_flags::mem_threadgroup);
  for (uint s = 0; s < t / 32; s++) place += counts[s];
  if (value > 0) out[g * n + place] = value;
}

// In place, in device memory.
kernel void smooth(ARGUMENTS) {
  device float* row = out + g * n;
  if (t >= n) return;
  row[t] = x[g * n + t];
  for (uint left = 3; left; left--) {
    threadgroup_barrier(mem_flags::mem_device);
    const float next = row[min(t + 1, n - 1)];
    threadgroup_barrier(mem_flags::mem_device);
    row[t] = (row[t] + next) / 2;
  }
}

// Each SIMD group takes four rows.
kernel void row_sums(ARGUMENTS) {
  float sums[4] = {};
  const uint first = g * 16 + t / 32 * 4;
  for (uint c = t % 32; c < n; c += 32) {
    for (uint r = 0; r < 4; r++) sums[r] += x[(first + r) * n + c];
  }
  for (uint r = 0; r < 4; r++) out[first + r] = simd_sum(sums[r]);
}

kernel void median(ARGUMENTS) {
  float window[5];
  const uint i = g * 128 + t;
  if (i + 4 >= n) return;
  for (uint k = 0; k < 5; k++) {
    uint place = k;
    for (; place && window[place - 1] > x[i + k]; place--) window[place] = window[place - 1];
    window[place] = x[i + k];
  }
  out[i] = window[2];
}

// Sixteen lanes take a row, so the last SIMD group may be half empty.
kernel void narrow_row_sums(ARGUMENTS) {
  const uint row = g * 8 + t / 16;
  if (row >= 13) return;
  float sum = 0;
  for (uint c = t % 16; c < n; c += 16) sum += x[row * n + c];
  for (ushort step = 8; step; step /= 2) sum += simd_shuffle_xor(sum, step);
  if (t % 16 == 0) out[row] = sum;
}

kernel void shuffled_norm(ARGUMENTS) {
  const uint row = g * 4 + t / 32;
  float sum = 0;
  for (uint c = t % 32; c < n; c += 32) sum += x[row * n + c] * x[row * n + c];
  for (ushort step = 16; step; step /= 2) sum += simd_shuffle_down(sum, step);
  if (t % 32 == 0) out[row] = sqrt(sum);
}

kernel void shuffled_scan(ARGUMENTS) {
  const uint row = g * 4 + t / 32, lane = t % 32;
  float carry = 0;
  for (uint start = 0; start < n; start += 32) {
    float sum = start + lane < n ? x[row * n + start + lane] : 0;
    for (ushort step = 1; step != 32; step *= 2) {
      sum += simd_shuffle_and_fill_up(sum, 0.0f, step);
    }
    if (start + lane < n) out[row * n + start + lane] = carry + sum;
    carry += simd_shuffle(sum, 31);
  }
}

// The threadgroup that ends last adds up all sums. The output is a counter, the total, and those.
kernel void last_group_sum(ARGUMENTS) {
  coherent(device) device float* sums = (coherent(device) device float*)out + 2;
  if (t >= 32) return;
  float sum = 0;
  for (uint c = t; c < n; c += 32) sum += x[g * n + c];
  sum = simd_sum(sum);
  if (t) return;
  sums[g] = sum;
  atomic_thread_fence(mem_flags::mem_device, memory_order_seq_cst, thread_scope_device);
  if (atomic_fetch_add_explicit((device atomic_float*)out, 1, memory_order_relaxed) != 4) return;
  atomic_thread_fence(mem_flags::mem_device, memory_order_seq_cst, thread_scope_device);
  float total = 0;
  for (uint s = 0; s < 5; s++) total += sums[s];
  out[1] = total;
}

// Each threadgroup waits for the sum of all rows before its own. The output is flags, then sums.
kernel void chained_sum(ARGUMENTS) {
  coherent(device) device float* sums = (coherent(device) device float*)out + 3;
  device atomic_float* flags = (device atomic_float*)out;
  if (t >= 32) return;
  float sum = 0;
  for (uint c = t; c < n; c += 32) sum += x[g * n + c];
  sum = simd_sum(sum);
  if (t) return;
  if (g) {
    while (atomic_load_explicit(&flags[g - 1], memory_order_relaxed) == 0) continue;
    atomic_thread_fence(mem_flags::mem_device, memory_order_seq_cst, thread_scope_device);
    sum += sums[g - 1];
  }
  sums[g] = sum;
  atomic_thread_fence(mem_flags::mem_device, memory_order_seq_cst, thread_scope_device);
  atomic_store_explicit(&flags[g], 1, memory_order_relaxed);
}
