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
  long part;    // of the depth
  long2 block;  // the rows and columns that a threadgroup makes
  ulong down;   // the blocks in a column of one result
  ulong across;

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

// The share of a threadgroup that is one SIMD group. The grid's x or its y counts those down, then
// across, then along the batch.
struct Share {
  long3 at;  // its first element in each array
  long depth;
  uint height;
  uint width;
};

inline Share share_of(uint2 group, Product size, constant long* shape, constant long4* strides,
                      uint rank) {
  const ulong strip = anymetal::detail::quotient(group.x + group.y, size.down);
  const ulong matrix = anymetal::detail::quotient(strip, size.across);
  const long row = long(group.x + group.y - strip * size.down) * size.block.x;
  const long column = long(strip - matrix * size.across) * size.block.y;
  const long4 start = anymetal::strided_offset(matrix, shape, strides, rank);
  const long3 inside =
      size.row_strides * long3(row, row, 0) + size.column_strides * long3(column, 0, column);
  return {start.xyz + inside, size.depth_from(start.w),
          uint(metal::min(size.rows - row, size.block.x)),
          uint(metal::min(size.columns - column, size.block.y))};
}

#define THIN_PARAMETERS                                                                      \
  device void *out [[buffer(0)]], const device T *a [[buffer(1)]],                           \
      const device T *b [[buffer(2)]], constant long *shape [[buffer(3)]],                   \
      constant long4 *strides [[buffer(4)]], constant uint &rank [[buffer(5)]],              \
      constant Product &product [[buffer(6)]], uint2 group [[threadgroup_position_in_grid]], \
      uint lane [[thread_index_in_simdgroup]]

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

// For results too small or too thin to fill a tile, and any strides. A block has at most 64
// columns.
template <typename T>
kernel void thin_products(THIN_PARAMETERS) {
  const Product size = product;
  const Share share = share_of(group, size, shape, strides, rank);
#pragma unroll 1
  for (uint row = 0; row < share.height; row += 4) {
    const long3 at = share.at + size.row_strides * long3(row, row, 0);
    thin_block(out, a, b, size, at, metal::min(share.height - row, 4u), share.width, share.depth,
               lane);
  }
}

template <uint count, typename T>
inline float add_column(float sum, thread const float (&factors)[count], const device T* column,
                        long stride) {
#pragma unroll
  for (uint k = 0; k < count; ++k) sum = metal::fma(factors[k], float(column[k * stride]), sum);
  return sum;
}

// Adds multiples of `count` rows of b to a thread's sums, whose columns lie 32 apart.
template <uint count, typename T>
inline void add_rows(thread float (&sums)[32], const device T* left, const device T* right,
                     Product size, uint width, uint lane) {
  float factors[count];
#pragma unroll
  for (uint k = 0; k < count; ++k) factors[k] = float(left[k * size.column_strides.y]);
  const uint whole = width / 32;
  right += lane;
#pragma unroll 1
  for (uint i = 0; i < whole; ++i, right += 32) {
    sums[i % 32] = add_column(sums[i % 32], factors, right, size.row_strides.z);
  }
  if (lane < width % 32) {
    sums[whole % 32] = add_column(sums[whole % 32], factors, right, size.row_strides.z);
  }
}

// Where a is contiguous, and b is too and has few columns, the lanes take several of its rows.
template <typename T>
inline float narrow_sum(const device T* left, const device T* right, uint columns, long depth,
                        uint lane) {
  const uint together = 32 / columns;
  const ushort own_row = ushort(lane / columns);
  float sum = 0.0f;
  for (long k = 0; k < depth; k += together) {
    const uint count = uint(metal::min(depth - k, long(together)));
    const float factor = lane < count ? float(left[k + lane]) : 0.0f;
    const float next = lane < count * columns ? float(right[k * columns + lane]) : 0.0f;
    sum = metal::fma(metal::simd_shuffle(factor, own_row), next, sum);
  }
  float total = 0.0f;
  for (uint row = 0; row < together; ++row) {
    total += metal::simd_shuffle(sum, ushort((row * columns + lane) % 32));
  }
  return total;
}

// For results of one row, where b's rows are contiguous. A block has at most 1,024 columns.
template <typename T>
kernel void row_products(THIN_PARAMETERS) {
  const Product size = product;
  const Share share = share_of(group, size, shape, strides, rank);
  const device T* left = a + share.at.y;
  const device T* right = b + share.at.z;
  const long a_step = size.column_strides.y, b_step = size.row_strides.z;

  float sums[32];
  if (size.columns <= 8 && b_step == size.columns && a_step == 1) {
    sums[0] = narrow_sum(left, right, share.width, share.depth, lane);
  } else {
    for (uint first = 0; first < share.width; first += 32) sums[first / 32 % 32] = 0.0f;
    long k = 0;
    for (; k + 8 <= share.depth; k += 8) {
      add_rows<8>(sums, left + k * a_step, right + k * b_step, size, share.width, lane);
    }
    for (; k < share.depth; ++k) {
      add_rows<1>(sums, left + k * a_step, right + k * b_step, size, share.width, lane);
    }
  }
#pragma unroll 1
  for (uint i = lane, step = 0; i < share.width; i += 32, ++step) {
    size.store<T>(out, share.at.x, size.column_strides.x, i, sums[step % 32]);
  }
}

// The dot products of a's row with 8 of b's columns at a time, for a depth of at most 32 * steps.
// `at` has the first element in each array. Returns how many of `width` columns it has made.
template <uint steps, typename T>
inline uint short_dots(device void* out, const device T* a, const device T* b, Product size,
                       long3 at, uint width, uint lane) {
  const uint depth = uint(size.depth);
  float factors[steps];
#pragma unroll
  for (uint k = 0; k < steps; ++k) {
    factors[k] = 32 * k + lane < depth ? float(a[at.y + 32 * k + lane]) : 0.0f;
  }
  const long stride = size.column_strides.z;
  const device T* right = b + at.z + lane;
#pragma unroll 1
  for (uint first = 0; first + 8 <= width; first += 8, right += 8 * stride) {
    float4 sums[2] = {};
#pragma unroll
    for (uint j = 0; j < 8; ++j) {
#pragma unroll
      for (uint k = 0; k < steps; ++k) {
        const bool inside = k + 1 < steps || 32 * k + lane < depth;
        const float next = inside ? float(right[j * stride + 32 * k]) : 0.0f;
        sums[j / 4][j % 4] = metal::fma(factors[k], next, sums[j / 4][j % 4]);
      }
    }
    const float4 low = metal::simd_sum(sums[0]), high = metal::simd_sum(sums[1]);
    const float4 four = lane & 4 ? high : low;
    const float2 two = lane & 2 ? four.zw : four.xy;
    const long step = size.column_strides.x;
    if (lane < 8) size.store<T>(out, at.x + first * step, step, lane, lane & 1 ? two.y : two.x);
  }
  return width / 8 * 8;
}

// For thin results where a's rows and b's columns are contiguous. A block is a part of one row. It
// has at most 32 columns, unless the depth is at most 128.
template <typename T>
kernel void dot_products(THIN_PARAMETERS) {
  const Product size = product;
  const Share share = share_of(group, size, shape, strides, rank);
  const long3 at = share.at;
  const long depth = share.depth;
  const uint width = share.width;

  uint first = 0;
  if (size.depth <= 32) {
    first = short_dots<1>(out, a, b, size, at, width, lane);
  } else if (size.depth <= 64) {
    first = short_dots<2>(out, a, b, size, at, width, lane);
  } else if (size.depth <= 96) {
    first = short_dots<3>(out, a, b, size, at, width, lane);
  } else if (size.depth <= 128) {
    first = short_dots<4>(out, a, b, size, at, width, lane);
  }

  const uint done = first;
  float own = 0.0f;
  for (; first < width; first += 4) {
    // Columns beyond the edge repeat the last one, and are not stored.
    const uint4 four = metal::min(first + uint4(0, 1, 2, 3), uint4(width - 1));
    const long4 places = long4(four) * size.column_strides.z;
    const device T* left = a + at.y + lane;
    const device T* right = b + at.z + lane;
    float4 sums = 0.0f, later_sums = 0.0f;
    long k = 0;
    if (width == 1) {
      const long4 along = long4(0, 32, 64, 96);
      for (; k + 128 <= depth; k += 128) {
        sums = metal::fma(four_of(left + k, along), four_of(right + k, along), sums);
      }
      sums = (sums.x + sums.y) + (sums.z + sums.w);
    }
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
    for (uint j = 0; j < 4; ++j) own = done + lane == first + j ? sums[j] : own;
  }
  const long step = size.column_strides.x;
  if (done + lane < width) size.store<T>(out, at.x + done * step, step, lane, own);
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
ANYMETAL_KERNELS(row_products, ANYMETAL_FLOAT_TYPES)
ANYMETAL_KERNELS(dot_products, ANYMETAL_FLOAT_TYPES)
