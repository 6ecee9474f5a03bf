// Kernels whose neighbouring threadgroups share work.
#include <metal_stdlib>
using namespace metal;

#define BARRIER threadgroup_barrier(mem_flags::mem_threadgroup)
#define IDS                                                                          \
  uint2 group [[threadgroup_position_in_grid]], uint t [[thread_index_in_threadgroup]], \
      uint simdgroup [[simdgroup_index_in_threadgroup]]

struct Sizes {
  int m, n, k, a_stride, b_stride, shift;
};

enum { kCopied, kByColumns, kSkipping, kLastAfterLoop, kThroughMemory };

// 64 threads make a tile of 32 x 32. With kSkipping, `used` says which steps each row of tiles takes.
template <int Kind>
kernel void multiply(device float* c, const device half* a, const device half* b,
                     const device uchar* used, constant Sizes& sizes, IDS) {
  threadgroup half memory[2048];
  threadgroup half *left = memory, *right = memory + 1024;
  const int top = 32 * ((group.y << sizes.shift) + (group.x & ((1 << sizes.shift) - 1)));
  const int first = 32 * (group.x >> sizes.shift);
  if (top >= sizes.m || first >= sizes.n) return;
  a += long(top + t / 2) * sizes.a_stride + t % 2 * 8;
  b += long(t / 4) * sizes.b_stride + first + t % 4 * 8;
  simdgroup_float8x8 sums[8];
  for (int i = 0; i < 8; i++) sums[i] = simdgroup_float8x8(0);
#define FILL                                                        \
  BARRIER;                                                          \
  for (int i = 0; i < 8; i++) {                                     \
    if (Kind == kByColumns) {                                       \
      left[t % 2 * 256 + t / 16 * 64 + i * 8 + t / 2 % 8] = a[i];   \
    } else {                                                        \
      left[t / 2 * 24 + t % 2 * 8 + i] = a[i];                      \
    }                                                               \
    right[t / 4 * 40 + t % 4 * 8 + i] = b[i];                       \
  }                                                                 \
  BARRIER;
#define MULTIPLY                                                                       \
  _Pragma("clang loop unroll(full)") for (int i = 0; i < 16; i++) {                    \
    const uint step = i / 8, row = 2 * simdgroup + i / 4 % 2;                          \
    simdgroup_half8x8 x, y;                                                            \
    if (Kind == kByColumns) {                                                          \
      simdgroup_load(x, left + step * 256 + row * 64, 8, ulong2(0), true);             \
    } else {                                                                           \
      simdgroup_load(x, left + row * 192 + step * 8, 24);                              \
    }                                                                                  \
    simdgroup_load(y, right + step * 320 + i % 4 * 8, 40);                             \
    simdgroup_multiply_accumulate(sums[i % 8], x, y, sums[i % 8]);                     \
  }
  for (int k = 0; k < sizes.k / 16; k++, a += 16, b += 16 * sizes.b_stride) {
    if (Kind == kSkipping && !used[group.y * (sizes.k / 16) + k]) continue;
    FILL MULTIPLY
  }
  if (Kind == kLastAfterLoop) MULTIPLY  // the last step counts twice
  c += long(top + 16 * simdgroup) * sizes.n + first;
  if (Kind == kThroughMemory && sizes.m > 0) {  // adds what the last step left of B
    for (int i = 0; i < 8; i++) simdgroup_store(sums[i], c + i / 4 * 8 * sizes.n + i % 4 * 8, sizes.n);
    threadgroup_barrier(mem_flags::mem_device);
    c[t % 32] += right[t % 32];
    return;
  }
  for (int i = 0; i < 8; i++) simdgroup_store(sums[i], c + i / 4 * 8 * sizes.n + i % 4 * 8, sizes.n);
}

#define MULTIPLICATION(name, kind) \
  template [[host_name(name)]] kernel decltype(multiply<kind>) multiply<kind>;
MULTIPLICATION("copied", kCopied)
MULTIPLICATION("by_columns", kByColumns)
MULTIPLICATION("skipping", kSkipping)
MULTIPLICATION("last_after_loop", kLastAfterLoop)
MULTIPLICATION("through_memory", kThroughMemory)

// Each SIMD group sums two rows. Those from `m` on are read, but not used.
kernel void weigh(device float* out, const device char* weights, const device float* x,
                  constant Sizes& sizes, IDS) {
  const int row = 4 * group.x + 2 * simdgroup, lane = t % 32;
  float2 sums = 0;
  for (int k = 2 * lane; k < sizes.k; k += 64) {
    for (int i = 0; i < 4; i++) {
      const device char* own = weights + long(row + i / 2) * sizes.a_stride + k;
      sums[i / 2] += own[i % 2] * x[long(k) + i % 2];
    }
  }
  sums = simd_sum(sums);
  for (int i = 0; i < 2; i++) {
    if (lane == 0 && row + i < sizes.m) out[row + i] = sums[i];
  }
}
