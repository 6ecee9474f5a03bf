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

// A threadgroup of 8 SIMD groups makes one tile of the result. A thread keeps small blocks of it in
// registers, so that a number read from threadgroup memory serves several products. It has one
// block in each band of 32 rows, and works on one at a time, which is what a CPU has registers for.
constexpr constant uint bands = 4;
constexpr constant uint tile_rows = 32 * bands;
constexpr constant uint tile_columns = 64;
constexpr constant uint tile_depth = 32;  // a lane for each

// 4 rows of a thread's two columns, which lie 32 apart.
struct Block {
  float4 left;
  float4 right;
};

// In threadgroups of 256: the grid's x counts tiles across, its y tiles down, and its z the batch.
// All rows are contiguous.
template <typename T>
[[kernel, max_total_threads_per_threadgroup(256)]] void matmul(
    device void* out [[buffer(0)]], const device T* a [[buffer(1)]],
    const device T* b [[buffer(2)]], constant long* shape [[buffer(3)]],
    constant long4* strides [[buffer(4)]], constant uint& rank [[buffer(5)]],
    constant Product& product [[buffer(6)]], uint3 group [[threadgroup_position_in_grid]],
    uint simd [[simdgroup_index_in_threadgroup]], uint lane [[thread_index_in_simdgroup]]) {
  threadgroup float a_tile[tile_rows][tile_depth];
  threadgroup float b_tile[tile_depth][tile_columns];
  const Product size = product;
  const long3 row_strides = size.row_strides;
  const long4 start = anymetal::strided_offset(group.z, shape, strides, rank);
  const long depth = size.depth_from(start.w);
  const uint own = simd % 8 * 4;
  const long top = long(group.y) * tile_rows + own, column = long(group.x) * tile_columns;
  const long last_row = size.rows - 1;

  Block blocks[bands] = {};
  const device T* b_rows = b + start.z + own * row_strides.z + column;
  for (long first = 0; first < depth; first += tile_depth, b_rows += tile_depth * row_strides.z) {
    // Beyond the depth the tiles hold zeros, so the products need no checks.
#pragma unroll
    for (uint band = 0; band < tile_rows; band += 32) {
      if (top + band > last_row) continue;
#pragma unroll
      for (uint r = band; r < band + 4; ++r) {
        const device T* source = a + start.y + metal::min(top + r, last_row) * row_strides.y;
        a_tile[own + r][lane] = first + lane < depth ? float(source[first + lane]) : 0.0f;
      }
    }
#pragma unroll
    for (uint r = 0; r < 4; ++r) {
      const uint k = own + r;
      const device T* source = b_rows + r * row_strides.z;
#pragma unroll
      for (uint c = 0; c < tile_columns; c += 32) {
        const bool inside = first + k < depth && column + c + lane < size.columns;
        b_tile[k][c + lane] = inside ? float(source[c + lane]) : 0.0f;
      }
    }
    metal::threadgroup_barrier(metal::mem_flags::mem_threadgroup);

#pragma unroll
    for (uint band = 0; band < bands; ++band) {
      const uint row = 32 * band + own;
      if (top + 32 * band > last_row) continue;
#pragma unroll 1
      for (uint k = 0; k < tile_depth; ++k) {
        const float4 factors =
            float4(a_tile[row][k], a_tile[row + 1][k], a_tile[row + 2][k], a_tile[row + 3][k]);
        blocks[band].left = metal::fma(factors, float4(b_tile[k][lane]), blocks[band].left);
        blocks[band].right = metal::fma(factors, float4(b_tile[k][lane + 32]), blocks[band].right);
      }
    }
    metal::threadgroup_barrier(metal::mem_flags::mem_threadgroup);
  }

#pragma unroll 1
  for (long row = top; row < top + tile_rows && row <= last_row; row += 32) {
#pragma unroll
    for (uint r = 0; r < 4; ++r) {
      const long at = start.x + (row + r) * row_strides.x + column;
      if (row + r > last_row) continue;
      if (column + lane < size.columns) size.store<T>(out, at, 1, lane, blocks[0].left[r]);
      if (column + lane + 32 < size.columns)
        size.store<T>(out, at + 32, 1, lane, blocks[0].right[r]);
    }
    for (uint band = 1; band < bands; ++band) blocks[band - 1] = blocks[band];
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
// which makes 16 columns of one row, four at a time. The grid counts as that of thin_products.
template <typename T>
kernel void dot_products(device void* out [[buffer(0)]], const device T* a [[buffer(1)]],
                         const device T* b [[buffer(2)]], constant long* shape [[buffer(3)]],
                         constant long4* strides [[buffer(4)]], constant uint& rank [[buffer(5)]],
                         constant Product& product [[buffer(6)]],
                         uint2 group [[threadgroup_position_in_grid]],
                         uint lane [[thread_index_in_simdgroup]]) {
  const Product size = product;
  const ulong across = ulong(size.columns + 15) / 16;
  const ulong strip = anymetal::detail::quotient(group.x + group.y, size.rows);
  const ulong matrix = anymetal::detail::quotient(strip, across);
  const long row = long(group.x + group.y - strip * size.rows);
  const long column = long(strip - matrix * across) * 16;
  const long4 start = anymetal::strided_offset(matrix, shape, strides, rank);
  const long depth = size.depth_from(start.w);
  const uint width = uint(metal::min(size.columns - column, 16l));

  float own = 0.0f;
  for (uint first = 0; first < width; first += 4) {
    // Columns beyond the edge repeat the last one, and are not stored.
    const uint4 four = metal::min(first + uint4(0, 1, 2, 3), uint4(width - 1));
    const long4 places = (column + long4(four)) * size.column_strides.z;
    const device T* left = a + start.y + row * size.row_strides.y + lane;
    const device T* right = b + start.z + lane;
    float4 sums = 0.0f, later_sums = 0.0f;
    long k = 0;
    for (; k + 64 <= depth; k += 64) {
      sums = metal::fma(float4(float(left[k])), four_of(right + k, places), sums);
      later_sums =
          metal::fma(float4(float(left[k + 32])), four_of(right + k + 32, places), later_sums);
    }
    for (; k < depth; k += 32) {
      if (k + lane < depth)
        sums = metal::fma(float4(float(left[k])), four_of(right + k, places), sums);
    }
    sums = metal::simd_sum(sums + later_sums);
    for (uint j = 0; j < 4; ++j) own = lane == first + j ? sums[j] : own;
  }
  const long at = start.x + row * size.row_strides.x + column * size.column_strides.x;
  if (lane < width) size.store<T>(out, at, size.column_strides.x, lane, own);
}

struct ShortProduct {
  long2 b_strides;  // between its rows, and between its columns
  long rows;
  long rows_each;  // of a threadgroup, and a multiple of those that it takes at a time
  uint depth;
  uint columns;
};

// Many short rows, such as points or colours, times one matrix of at most 32 x 32. a and out are
// contiguous. A threadgroup is one SIMD group. It loads as many rows as fit its lanes, and each
// lane makes one number of their results.
template <typename T>
kernel void short_products(device T* out [[buffer(0)]], const device T* a [[buffer(1)]],
                           const device T* b [[buffer(2)]],
                           constant ShortProduct& given [[buffer(3)]],
                           uint group [[threadgroup_position_in_grid]],
                           uint lane [[thread_index_in_simdgroup]]) {
  threadgroup float factors[32][32];  // each lane's column of b
  const ShortProduct size = given;
  const uint depth = metal::min(size.depth, 32u), together = 32 / metal::max(depth, size.columns);
  const uint own_row = lane / size.columns, own_column = lane - own_row * size.columns;
  for (uint k = 0; k < depth; ++k) {
    factors[k][lane] = float(b[k * size.b_strides.x + own_column * size.b_strides.y]);
  }
  const long top = group * size.rows_each, end = metal::min(top + size.rows_each, size.rows);
  for (long row = top; row < end; row += together) {
    const uint count = uint(metal::min(end - row, long(together)));
    const float numbers = lane < count * depth ? float(a[row * depth + lane]) : 0.0f;
    float sum = 0.0f;
    for (uint k = 0, source = own_row * depth; k < depth; ++k, ++source) {
      sum = metal::fma(metal::simd_shuffle(numbers, ushort(source % 32)), factors[k][lane], sum);
    }
    if (lane < count * size.columns) out[row * size.columns + lane] = T(sum);
  }
}

ANYMETAL_KERNELS(short_products, ANYMETAL_FLOAT_TYPES)
ANYMETAL_KERNELS(matmul, ANYMETAL_FLOAT_TYPES)
ANYMETAL_KERNELS(thin_products, ANYMETAL_FLOAT_TYPES)
ANYMETAL_KERNELS(dot_products, ANYMETAL_FLOAT_TYPES)
