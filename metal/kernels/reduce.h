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

// A job is one part of the axis, for one result or for a strip of them that lie across. It is at an
// offset in out, an offset in x, a position along the axis, and a position across it.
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
  // A thread keeps this many loads in flight, each with a state. _passes.py has the same rule.
  constexpr uint ways = sizeof(State) < 4 ? 16 / sizeof(State) : 4, strip = 32 * ways;
  const bool across = pass.width > 0;
  const uint length = uint(metal::min(pass.length - at.z, pass.part));
  const uint width = across ? uint(metal::min(pass.width - at.w, long(strip))) : 1;

  // A narrower strip is read whole too, if later rows keep that inside x. The rest is not stored.
  uint whole = length;
  if (across && width < strip) {
    const bool pays = width > 32 && pass.stride >= 32;
    whole = pays ? uint(metal::clamp(pass.length - at.z - long(ways - 1), 0l, long(length))) : 0;
  }

  State states[ways];
#pragma unroll
  for (uint k = 0; k < ways; ++k) states[k] = reducer.empty();
  const uint step = across ? 1 : strip, gap = across ? 0 : 32;
  uint done = 0;
  if (pass.lane_stride == 1 && step <= whole) {
    const device T* next = x + at.y + lane;
#pragma unroll 1
    for (; done + step <= whole; done += step, next += step * pass.stride) {
      T elements[ways];
#pragma unroll
      for (uint k = 0; k < ways; ++k) elements[k] = next[32 * k];
#pragma unroll
      for (uint k = 0; k < ways; ++k)
        states[k] = reducer.add(states[k], elements[k], done + k * gap);
    }
    if (!across) {
#pragma unroll
      for (uint apart = 1; apart < ways; apart *= 2) {
#pragma unroll
        for (uint k = 0; k < ways; k += 2 * apart) {
          states[k] = reducer.join(states[k], states[k + apart]);
        }
      }
    }
  }

#pragma unroll 1
  for (uint first = 0; first < width; first += 32) {
    const uint i = first + lane;
    State a = states[0];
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
#pragma unroll
    for (uint k = 1; k < ways; ++k) states[k - 1] = states[k];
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
