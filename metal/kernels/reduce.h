// The loops of a reduction along one axis, for any strides. A threadgroup is one SIMD group.
//
// A long axis is cut into parts, whose results the host reduces in another pass. So the order of
// the operations follows from the array's shape and strides, and not from the device.
//
// The lanes go either along the axis, and then join their results, or across it, where each has
// results of its own.
#pragma once

#include <anymetal/indexing.h>
#include <anymetal/types.h>

using anymetal::detail::Elements;

// The last axis of the jobs, which threadgroups take in batches so as to share its divisions.
struct Batches {
  long4 step;
  ulong jobs;  // along that axis
  ulong size;
  ulong per_row;
  ulong count;
};

struct Pass {
  Batches batches;
  long length;  // of the axis
  long part;
  long stride;
  long width;  // of the axis that the lanes go across, or 0
  long lane_stride;
  long out_lane_stride;
};

// Where a result goes: to element `i` of `places`, counted from `first`.
struct Target {
  long first;
  Elements places;
  uint i;
  long source;  // the offset in x of the first element that it stands for
  long start;   // and its position along the axis

  template <typename T>
  void store(device void* out, T value) const {
    places.store(static_cast<device T*>(out) + first, i, value);
  }
};

// A job is one part of the axis, for one result or for 128 that lie across. It is at an offset in
// out, an offset in x, a position along the axis, and a position across it.
//
// A Reducer has a State, and these functions:
//   empty()                         the state of no elements
//   add(state, element, position)   positions rise from one call to the next
//   join(state, state)
//   join_lanes(state, lane)         for which `lane` is still to be added to each position
//   store(state, target)
template <typename T, typename Reducer>
inline void reduce_job(Reducer reducer, const device T* x, Pass pass, long4 at, uint lane) {
  using State = typename Reducer::State;
  const bool across = pass.width > 0;
  const uint length = uint(metal::min(pass.length - at.z, pass.part));
  const uint width = across ? uint(metal::min(pass.width - at.w, 128l)) : 1;

  // Four states keep four loads in flight.
  State a = reducer.empty(), b = a, c = a, d = a;
  uint done = 0;
  if (pass.lane_stride == 1 && (across ? width : length) >= 128) {
    const uint step = across ? 1 : 128, gap = across ? 0 : 32;
    const device T* next = x + at.y + lane;
#pragma unroll 1
    for (; done + step <= length; done += step, next += step * pass.stride) {
      const T first = next[0], second = next[32], third = next[64], fourth = next[96];
      a = reducer.add(a, first, done);
      b = reducer.add(b, second, done + gap);
      c = reducer.add(c, third, done + 2 * gap);
      d = reducer.add(d, fourth, done + 3 * gap);
    }
    if (!across) a = reducer.join(reducer.join(a, b), reducer.join(c, d));
  }

#pragma unroll 1
  for (uint first = 0; first < width; first += 32) {
    const uint i = first + lane;
#pragma unroll 1
    for (uint position = done; position < length; position += across ? 1 : 32) {
      if (i < (across ? width : length - position)) {
        const device T* next = x + at.y + position * pass.stride;
        a = reducer.add(a, Elements{pass.lane_stride}.load(next, i), position);
      }
    }
    if (!across) a = reducer.join_lanes(a, lane);
    if (i < width) {
      reducer.store(a, Target{at.x, {pass.out_lane_stride}, i, at.y + pass.lane_stride * i, at.z});
    }
    a = b;
    b = c;
    c = d;
  }
}

// `shape`, `strides` and `rank` describe the other axes of the jobs.
template <typename T, typename Reducer>
inline void reduce(Reducer reducer, const device T* x, constant long* shape,
                   constant long4* strides, uint rank, Pass pass, uint group, uint groups,
                   uint lane) {
  const Batches batches = pass.batches;
  for (ulong batch = group; batch < batches.count; batch += groups) {
    const ulong row = anymetal::detail::quotient(batch, batches.per_row);
    const ulong first = (batch - row * batches.per_row) * batches.size;
    const ulong end = metal::min(first + batches.size, batches.jobs);
    const long4 start = anymetal::strided_offset(row, shape, strides, rank);
    for (ulong job = first; job < end; ++job) {
      reduce_job(reducer, x, pass, start + batches.step * long(job), lane);
    }
  }
}
