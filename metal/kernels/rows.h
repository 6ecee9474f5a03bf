// What the kernels that give a threadgroup to each row share.
//
// A row is contiguous. `shape`, `strides` and `rank` describe the other axes, and the grid's x
// or its y counts along those. A threadgroup is one-dimensional, and a whole number of SIMD groups.
#pragma once

#include <anymetal/indexing.h>
#include <anymetal/reduce.h>

// The columns that one thread visits: `first`, and every 32nd after it up to `end`. Each SIMD group
// has a stretch of the row to itself, and reads it from left to right, which suits a CPU's cache as
// well as a GPU's.
struct Stretch {
  long first;
  long end;

  Stretch(long columns, uint tid, uint size) {
    const long length = (columns + size - 1) / size * 32;
    const long start = tid / 32 * length;
    first = start + tid % 32;
    end = metal::min(start + length, columns);
  }
};

// The sum of term(row[c]) over a stretch. A long chain of float additions loses its small terms,
// so they are added in blocks.
template <typename Sum, typename T, typename Term>
inline Sum sum_stretch(const device T* row, Stretch stretch, Term term) {
  const long block = 32 * 64;
  Sum total = Sum(0);
  for (long start = stretch.first; start < stretch.end; start += block) {
    const long end = metal::min(start / 32 * 32 + block, stretch.end);
    Sum part = Sum(0);
    for (long c = start; c < end; c += 32) part += term(row[c]);
    total += part;
  }
  return total;
}

template <typename To>
struct Convert {
  template <typename T>
  To operator()(T x) const {
    return To(x);
  }
};

// The mean is `rough + correction`, which together are more exact than one float.
struct Moments {
  float rough;
  float correction;
  float squares;  // the sum of squared differences from the mean
};

struct Deviation {
  float from;

  float2 operator()(float x) const { return float2(x - from, (x - from) * (x - from)); }
};

// The deviations' own sum, `excess`, shows how far off the first mean was.
inline Moments corrected(float rough, float excess, float squares, long columns) {
  const float correction = excess / float(columns);
  if (metal::isinf(squares)) return {rough, correction, squares};
  return {rough, correction, anymetal::maximum(squares - excess * correction, 0.0f)};
}

// Two passes need no division for each element, as Welford's one does, and the second finds the
// row in the cache.
template <typename T>
inline Moments row_moments(const device T* row, long columns, threadgroup float* scratch, uint tid,
                           uint size) {
  const Stretch stretch(columns, tid, size);
  const float sum = sum_stretch<float>(row, stretch, Convert<float>());
  const float rough = anymetal::threadgroup_sum(sum, scratch, tid, size) / float(columns);
  const float2 sums = sum_stretch<float2>(row, stretch, Deviation{rough});
  const float excess = anymetal::threadgroup_sum(sums.x, scratch, tid, size);
  const float squares = anymetal::threadgroup_sum(sums.y, scratch, tid, size);
  return corrected(rough, excess, squares, columns);
}
