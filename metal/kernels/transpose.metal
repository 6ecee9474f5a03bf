// Copies matrices whose columns are contiguous to ones whose rows are. Done element by element, one
// side would touch a cache line for each; through a tile, both go along their lines.
#include <anymetal/indexing.h>
#include <anymetal/types.h>

struct Transposition {
  long rows;
  long columns;
  long out_row_stride;
  long x_column_stride;
};

// A threadgroup of 64 moves 64 x 64 elements, or 32 rows of 64 if they have 8 bytes. The grid's x
// counts tiles across, its y tiles down, and its z the matrices, which `shape`, `strides` (of out,
// then x) and `rank` describe. Arrays come untyped, as only the size of an element matters.
template <typename T>
[[kernel, max_total_threads_per_threadgroup(64)]] void transposed_copy(
    device void* out [[buffer(0)]], const device void* x [[buffer(1)]],
    constant long* shape [[buffer(2)]], constant long2* strides [[buffer(3)]],
    constant uint& rank [[buffer(4)]], constant Transposition& given [[buffer(5)]],
    uint3 group [[threadgroup_position_in_grid]], uint simd [[simdgroup_index_in_threadgroup]],
    uint lane [[thread_index_in_simdgroup]]) {
  constexpr uint tile_rows = sizeof(T) == 8 ? 32 : 64, together = sizeof(T) == 8 ? 4 : 8;
  // The spare word puts the lanes' elements in different banks.
  threadgroup T tile[64][tile_rows + (3 + sizeof(T)) / sizeof(T)];
  const Transposition matrix = given;
  const long2 start = anymetal::strided_offset(group.z, shape, strides, rank);
  const long row = tile_rows * long(group.y), column = 64 * long(group.x) + 32 * simd;
  const uint height = uint(metal::min(matrix.rows - row, long(tile_rows)));
  const uint width = uint(metal::clamp(matrix.columns - column, 0l, 32l));
  const uint own = simd % 2 * 32;

  const device T* source = static_cast<const device T*>(x) + start.y + row + lane;
  source += column * matrix.x_column_stride;
  for (uint c = 0; c < width; ++c, source += matrix.x_column_stride) {
    for (uint r = 0; r < tile_rows; r += 32) {
      if (r + lane < height) tile[own + c][r + lane] = source[r];
    }
  }
  metal::simdgroup_barrier(metal::mem_flags::mem_threadgroup);

  // A thread reads neighbours together, which a CPU turns with shuffles.
  device T* target = static_cast<device T*>(out) + start.x + column + lane;
  if (lane >= width) return;
  uint r = 0;
#pragma unroll 1
  for (; r + together <= height; r += together) {
    T values[together];
    for (uint k = 0; k < together; ++k) values[k] = tile[own + lane][r + k];
    for (uint k = 0; k < together; ++k) target[(row + r + k) * matrix.out_row_stride] = values[k];
  }
#pragma unroll 1
  for (; r < height; ++r) target[(row + r) * matrix.out_row_stride] = tile[own + lane][r];
}

ANYMETAL_KERNELS(transposed_copy, ANYMETAL_SIGNED_TYPES)
