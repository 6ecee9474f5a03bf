// Batches of matrix products, summed in float.
//
// `shape`, `strides` and `rank` number the batch. Each stride is that of out, of a, of b, and of
// the position along the depth: a long depth is cut into parts, which count as one more axis of the
// batch. Their products are stored as floats, for the host to sum.
#include <anymetal/indexing.h>
#include <anymetal/types.h>

using anymetal::detail::Elements;

struct Product {
  long3 row_strides;  // of out, a and b
  long3 column_strides;
  long rows;
  long columns;
  long depth;
  long part;  // of the depth

  long depth_from(long first) const { return metal::min(depth - first, part); }

  // Writes element i of those that are `step` apart.
  template <typename T>
  void store(device void* out, long first, long step, uint i, float sum) const {
    if (sizeof(T) == sizeof(float) || part < depth) {
      Elements{step}.store(static_cast<device float*>(out) + first, i, sum);
    } else {
      Elements{step}.store(static_cast<device T*>(out) + first, i, T(sum));
    }
  }
};

// A threadgroup of 8 SIMD groups makes one tile of the result. Each thread keeps a small block of
// it in registers, so that a number read from threadgroup memory serves several products.
constexpr constant uint rows_per_thread = 4;
constexpr constant uint columns_per_thread = 2;
constexpr constant uint tile_rows = 8 * rows_per_thread;
constexpr constant uint tile_columns = 32 * columns_per_thread;
constexpr constant uint tile_depth = 32;  // a lane for each

// In threadgroups of 256: the grid's x counts tiles across, its y tiles down, and its z the batch.
// All rows are contiguous.
template <typename T>
kernel void matmul(device void* out [[buffer(0)]], const device T* a [[buffer(1)]],
                   const device T* b [[buffer(2)]], constant long* shape [[buffer(3)]],
                   constant long4* strides [[buffer(4)]], constant uint& rank [[buffer(5)]],
                   constant Product& product [[buffer(6)]],
                   uint3 group [[threadgroup_position_in_grid]],
                   uint simd [[simdgroup_index_in_threadgroup]],
                   uint lane [[thread_index_in_simdgroup]]) {
  threadgroup float a_tile[tile_rows][tile_depth];
  threadgroup float b_tile[tile_depth][tile_columns];
  const Product size = product;
  const long3 row_strides = size.row_strides;
  const long4 start = anymetal::strided_offset(group.z, shape, strides, rank);
  const long depth = size.depth_from(start.w);
  const uint tile_row = simd * rows_per_thread;
  const long row = long(group.y) * tile_rows + tile_row;
  const long column = long(group.x) * tile_columns + lane;

  float sums[rows_per_thread][columns_per_thread] = {};
  for (long first = 0; first < depth; first += tile_depth) {
    // Beyond the edges the tiles hold zeros, so the products need no checks.
#pragma unroll
    for (uint r = 0; r < rows_per_thread; ++r) {
      const device T* source = a + start.y + (row + r) * row_strides.y + first;
      const bool inside = row + r < size.rows && first + lane < depth;
      a_tile[tile_row + r][lane] = inside ? float(source[lane]) : 0.0f;
    }
    for (uint k = simd; k < tile_depth; k += 8) {
      const device T* source = b + start.z + (first + k) * row_strides.z;
#pragma unroll
      for (uint c = 0; c < tile_columns; c += 32) {
        const bool inside = first + k < depth && column + c < size.columns;
        b_tile[k][c + lane] = inside ? float(source[column + c]) : 0.0f;
      }
    }
    metal::threadgroup_barrier(metal::mem_flags::mem_threadgroup);

    if (row < size.rows) {
#pragma unroll 1
      for (uint k = 0; k < tile_depth; ++k) {
#pragma unroll
        for (uint r = 0; r < rows_per_thread; ++r) {
#pragma unroll
          for (uint c = 0; c < columns_per_thread; ++c) {
            sums[r][c] = metal::fma(a_tile[tile_row + r][k], b_tile[k][32 * c + lane], sums[r][c]);
          }
        }
      }
    }
    metal::threadgroup_barrier(metal::mem_flags::mem_threadgroup);
  }

#pragma unroll
  for (uint r = 0; r < rows_per_thread; ++r) {
#pragma unroll
    for (uint c = 0; c < columns_per_thread; ++c) {
      if (row + r < size.rows && column + 32 * c < size.columns) {
        const long at = start.x + (row + r) * row_strides.x + long(group.x) * tile_columns;
        size.store<T>(out, at, 1, 32 * c + lane, sums[r][c]);
      }
    }
  }
}

template <typename T>
inline float4 four_of(const device T* x, long4 places) {
  return float4(float(x[places.x]), float(x[places.y]), float(x[places.z]), float(x[places.w]));
}

// At most 4 rows of 64 columns, by one SIMD group. `at` has their first element in each array.
template <typename T>
inline void thin_block(device void* out, const device T* a, const device T* b, Product size,
                       long3 at, uint height, uint width, long depth, uint lane) {
  // Rows beyond the edge repeat the last one, and are not stored.
  const long4 rows = long4(metal::min(uint4(0, 1, 2, 3), height - 1)) * size.row_strides.y;
  const long a_step = size.column_strides.y, b_step = size.row_strides.z;

  float4 sums = 0.0f, later_sums = 0.0f;
  const bool is_contiguous = size.column_strides.z == 1, is_whole = is_contiguous && width == 64;
  const device T* left = a + at.y;
  const device T* right = b + at.z + lane;
  for (long k = 0; is_whole && k < depth; ++k, left += a_step, right += b_step) {
    const float4 factors = four_of(left, rows);
    sums = metal::fma(factors, float4(float(right[0])), sums);
    later_sums = metal::fma(factors, float4(float(right[32])), later_sums);
  }
#pragma unroll 1
  for (uint i = lane; i - lane < width; i += 32, sums = later_sums) {
    if (i >= width) continue;
    left = a + at.y;
    right = b + at.z;
    long k = is_whole ? depth : 0;
    // Neighbours along a's rows share their bounds checks.
    for (; is_contiguous && a_step == 1 && k + 4 <= depth; k += 4, left += 4) {
      float4 factors[4];
      for (int j = 0; j < 4; ++j) factors[j] = four_of(left + j, rows);
      for (int j = 0; j < 4; ++j, right += b_step) {
        sums = metal::fma(factors[j], float4(float(right[i])), sums);
      }
    }
    for (; k < depth; ++k, left += a_step, right += b_step) {
      const T next = Elements{size.column_strides.z}.load(right, i);
      sums = metal::fma(four_of(left, rows), float4(float(next)), sums);
    }
#pragma unroll 1
    for (uint r = 0; r < height; ++r, sums = sums.yzww) {
      size.store<T>(out, at.x + r * size.row_strides.x, size.column_strides.x, i, sums.x);
    }
  }
}

// One row of 256 columns. It only reads b, and goes faster with more of each of its rows.
template <typename T>
inline void long_row(device void* out, const device T* a, const device T* b, Product size, long3 at,
                     long depth, uint lane) {
  const long4 places = long4(0, 32, 64, 96);
  const device T* left = a + at.y;
  const device T* right = b + at.z + lane;
  float4 sums = 0.0f, later_sums = 0.0f;
  for (long k = 0; k < depth; ++k, left += size.column_strides.y, right += size.row_strides.z) {
    const float4 factor = float(*left);
    sums = metal::fma(factor, four_of(right, places), sums);
    later_sums = metal::fma(factor, four_of(right + 128, places), later_sums);
  }
#pragma unroll 1
  for (uint i = lane; i - lane < 256; i += 32) {
    size.store<T>(out, at.x, size.column_strides.x, i, sums.x);
    sums = float4(sums.yzw, later_sums.x);
    later_sums = later_sums.yzww;
  }
}

// For results too small or too thin to fill a tile, and any strides. A threadgroup is one SIMD
// group, which makes 16 rows of 64 columns, or 256 columns of a single row. The grid's x or its y
// counts those down, then across, then along the batch.
template <typename T>
kernel void thin_products(device void* out [[buffer(0)]], const device T* a [[buffer(1)]],
                          const device T* b [[buffer(2)]], constant long* shape [[buffer(3)]],
                          constant long4* strides [[buffer(4)]], constant uint& rank [[buffer(5)]],
                          constant Product& product [[buffer(6)]],
                          uint2 group [[threadgroup_position_in_grid]],
                          uint lane [[thread_index_in_simdgroup]]) {
  const Product size = product;
  const long span = size.rows == 1 ? 256 : 64;
  const ulong down = ulong(size.rows + 15) / 16;
  const ulong across = ulong(size.columns + span - 1) >> (size.rows == 1 ? 8 : 6);
  const ulong strip = anymetal::detail::quotient(group.x + group.y, down);
  const ulong matrix = anymetal::detail::quotient(strip, across);
  long row = long(group.x + group.y - strip * down) * 16;
  long column = long(strip - matrix * across) * span;
  const long bottom = metal::min(row + 16, size.rows),
             end = metal::min(column + span, size.columns);
  const long4 start = anymetal::strided_offset(matrix, shape, strides, rank);
  const long depth = size.depth_from(start.w);
#pragma unroll 1
  while (row < bottom && column < end) {
    const long3 at = start.xyz + size.row_strides * long3(row, row, 0) +
                     size.column_strides * long3(column, 0, column);
    if (end - column == 256 && size.column_strides.z == 1) {
      long_row(out, a, b, size, at, depth, lane);
      return;
    }
    const uint height = uint(metal::min(bottom - row, 4l));
    thin_block(out, a, b, size, at, height, uint(metal::min(end - column, 64l)), depth, lane);
    row += size.rows == 1 ? 0 : 4;
    column += size.rows == 1 ? 64 : 0;
  }
}

// For thin results where a's rows and b's columns are contiguous. A threadgroup is one SIMD group,
// which makes one element.
template <typename T>
kernel void dot_products(device void* out [[buffer(0)]], const device T* a [[buffer(1)]],
                         const device T* b [[buffer(2)]], constant long* shape [[buffer(3)]],
                         constant long4* strides [[buffer(4)]], constant uint& rank [[buffer(5)]],
                         constant Product& product [[buffer(6)]],
                         uint2 group [[threadgroup_position_in_grid]],
                         uint lane [[thread_index_in_simdgroup]]) {
  const Product size = product;
  const long4 start = anymetal::strided_offset(group.x + group.y, shape, strides, rank);
  const long depth = size.depth_from(start.w);
  const device T* left = a + start.y + lane;
  const device T* right = b + start.z + lane;
  const long4 places = long4(0, 32, 64, 96);
  float4 sums = 0.0f;
  long k = 0;
  for (; k + 128 <= depth; k += 128) {
    sums = metal::fma(four_of(left + k, places), four_of(right + k, places), sums);
  }
  for (; k + lane < depth; k += 32) sums.x += float(left[k]) * float(right[k]);
  const float sum = metal::simd_sum((sums.x + sums.y) + (sums.z + sums.w));
  if (lane == 0) size.store<T>(out, start.x, 1, 0, sum);
}

ANYMETAL_KERNELS(matmul, ANYMETAL_FLOAT_TYPES)
ANYMETAL_KERNELS(thin_products, ANYMETAL_FLOAT_TYPES)
ANYMETAL_KERNELS(dot_products, ANYMETAL_FLOAT_TYPES)
