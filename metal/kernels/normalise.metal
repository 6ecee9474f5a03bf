// Softmax and layer norm, with a threadgroup for each row. `strides` has those of out, then of x.
// The two may be the same array: a thread writes only its own columns, after it last reads them.
#include "rows.h"

using anymetal::detail::Elements;

struct ShiftedExp {
  float top;  // the row's greatest element, so that no power overflows

  float operator()(float x) const { return metal::precise::exp(x - top); }
};

template <typename T>
[[kernel, max_total_threads_per_threadgroup(256)]] void softmax(
    device T* out [[buffer(0)]], const device T* x [[buffer(1)]],
    constant long* shape [[buffer(2)]], constant long2* strides [[buffer(3)]],
    constant uint& rank [[buffer(4)]], constant long& columns [[buffer(5)]],
    uint2 group [[threadgroup_position_in_grid]], uint2 size [[threads_per_threadgroup]],
    uint tid [[thread_index_in_threadgroup]]) {
  threadgroup float scratch[32];
  const long2 start = anymetal::strided_offset(group.x + group.y, shape, strides, rank);
  const device T* row = x + start.y;
  const Stretch stretch(columns, tid, size.x);

  // max passes over a NaN, which still reaches the whole row through the sum.
  float top = -INFINITY;
  for (long c = stretch.first; c < stretch.end; c += 32) top = metal::max(top, float(row[c]));
  const ShiftedExp power = {anymetal::threadgroup_max(top, scratch, tid, size.x)};

  const float sum = sum_stretch<float>(row, stretch, power);
  const float scale = 1.0f / anymetal::threadgroup_sum(sum, scratch, tid, size.x);
  for (long c = stretch.first; c < stretch.end; c += 32) {
    out[start.x + c] = T(power(float(row[c])) * scale);
  }
}

template <typename T>
[[kernel, max_total_threads_per_threadgroup(256)]] void layer_norm(
    device T* out [[buffer(0)]], const device T* x [[buffer(1)]],
    constant long* shape [[buffer(2)]], constant long2* strides [[buffer(3)]],
    constant uint& rank [[buffer(4)]], constant long& columns [[buffer(5)]],
    const device T* weight [[buffer(6)]], const device T* bias [[buffer(7)]],
    constant bool& has_weight [[buffer(8)]], constant bool& has_bias [[buffer(9)]],
    constant float& eps [[buffer(10)]], uint2 group [[threadgroup_position_in_grid]],
    uint2 size [[threads_per_threadgroup]], uint tid [[thread_index_in_threadgroup]]) {
  threadgroup float scratch[32];
  const long2 start = anymetal::strided_offset(group.x + group.y, shape, strides, rank);
  const device T* row = x + start.y;
  const Moments moments = row_moments(row, columns, scratch, tid, size.x);
  const float scale = metal::precise::rsqrt(moments.squares / float(columns) + eps);

  const Stretch stretch(columns, tid, size.x);
  for (long c = stretch.first; c < stretch.end; c += 32) {
    float y = (float(row[c]) - moments.rough - moments.correction) * scale;
    if (has_weight) y *= float(weight[c]);
    if (has_bias) y += float(bias[c]);
    out[start.x + c] = T(y);
  }
}

// Many rows, of which threads take one each. Strides are those of out, then of x.
struct ShortRows {
  long2 step;  // along a row
  long2 row_step;
  long rows;
  uint columns;
  bool is_softmax;
  bool has_weight;
  bool has_bias;
  float eps;
};

// Either of those, for rows that are too short for a SIMD group, with any strides. A threadgroup is
// one SIMD group. `shape`, `strides` and `rank` describe the other axes.
template <typename T>
kernel void short_rows(device T* out [[buffer(0)]], const device T* x [[buffer(1)]],
                       constant long* shape [[buffer(2)]], constant long2* strides [[buffer(3)]],
                       constant uint& rank [[buffer(4)]], constant ShortRows& given [[buffer(5)]],
                       const device T* weight [[buffer(6)]], const device T* bias [[buffer(7)]],
                       uint2 group [[threadgroup_position_in_grid]],
                       uint lane [[thread_index_in_simdgroup]]) {
  const ShortRows job = given;
  const ulong bands = ulong(job.rows + 31) / 32, band = group.x + group.y;
  const ulong outer = anymetal::detail::quotient(band, bands);
  const long row = long(band - outer * bands) * 32;
  const long2 start = anymetal::strided_offset(outer, shape, strides, rank) + job.row_step * row;
  if (row + lane >= job.rows) return;

  float values[32];
  const uint columns = metal::min(job.columns, 32u);
  float top = -INFINITY, sum = 0.0f;
  for (uint c = 0; c < columns; ++c) {
    values[c] = float(Elements{job.row_step.y}.load(x + start.y + job.step.y * c, lane));
    top = metal::max(top, values[c]);
    sum += values[c];
  }

  float scale = 0.0f, correction = 0.0f;
  if (job.is_softmax) {
    for (uint c = 0; c < columns; ++c) scale += values[c] = ShiftedExp{top}(values[c]);
    scale = 1.0f / scale;
  } else {
    const float rough = sum / float(columns);
    float2 sums = 0.0f;
    for (uint c = 0; c < columns; ++c) {
      sums += Deviation{rough}(values[c]);
      values[c] -= rough;
    }
    const Moments moments = corrected(rough, sums.x, sums.y, columns);
    scale = metal::precise::rsqrt(moments.squares / float(columns) + job.eps);
    correction = moments.correction;
  }

  for (uint c = 0; c < columns; ++c) {
    float y = (values[c] - correction) * scale;
    if (job.has_weight) y *= float(weight[c]);
    if (job.has_bias) y += float(bias[c]);
    Elements{job.row_step.x}.store(out + start.x + job.step.x * c, lane, T(y));
  }
}

ANYMETAL_KERNELS(short_rows, ANYMETAL_FLOAT_TYPES)
ANYMETAL_KERNELS(softmax, ANYMETAL_FLOAT_TYPES)
ANYMETAL_KERNELS(layer_norm, ANYMETAL_FLOAT_TYPES)
