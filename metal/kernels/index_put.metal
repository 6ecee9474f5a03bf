// x[indices] = values, or += values, in two steps. The first checks the indices, so that a wrong
// one is found before any element changes. If there are several axes, it also joins them into
// offsets.
//
// A threadgroup takes one patch of <anymetal/indexing.h> at a time.
#include <anymetal/atomic.h>
#include <anymetal/indexing.h>

using anymetal::detail::Elements;
using anymetal::detail::Patch;
using anymetal::detail::Patches;

// Negative indices count from the end. An extent of 0 leaves them as they are, as offsets need.
struct IndexedAxis {
  long extent;
  long stride;
  bool is_wide;  // whether the indices are long, and not int

  long index(const device void* indices, long at) const {
    if (is_wide) return static_cast<const device long*>(indices)[at];
    return static_cast<const device int*>(indices)[at];
  }

  long index(const device void* indices, long first, Elements places, uint i) const {
    return places.has_step(1) ? index(indices, first + i)
                              : index(indices, first + places.offset(i));
  }

  long offset(long index) const { return (index < 0 ? index + extent : index) * stride; }
};

// python/anymetal/ops/_index_put.py lists these in the same order.
enum class Offsets : uint { none, write, add };

// An index that is out of range sets found[0], and a negative one found[1]. `strides` has those of
// the offsets and the indices.
kernel void check_indices(
    device long* offsets [[buffer(0)]], const device void* indices [[buffer(1)]],
    constant long* shape [[buffer(2)]], constant long2* strides [[buffer(3)]],
    constant uint& rank [[buffer(4)]], constant IndexedAxis& given [[buffer(5)]],
    constant Offsets& wanted [[buffer(6)]], device metal::atomic_uint* found [[buffer(7)]],
    uint group [[threadgroup_position_in_grid]], uint groups [[threadgroups_per_grid]],
    uint tid [[thread_index_in_threadgroup]], uint size [[threads_per_threadgroup]]) {
  const IndexedAxis axis = given;
  const Patches<long2> patches(shape, strides, rank);
  long least = 0, greatest = 0;
  for (ulong p = group; p < patches.count; p += groups) {
    const Patch<long2> patch = patches.at(p, size);
    for (uint row = 0; row < patch.rows; ++row) {
      const long2 at = patch.start + patch.row_step * long(row);
      for (uint i = tid; i < patch.length; i += size) {
        const long index = axis.index(indices, at.y, patch.of(1), i);
        least = metal::min(least, index);
        greatest = metal::max(greatest, index);
        if (wanted == Offsets::none) continue;
        const bool outside = index < -axis.extent || index >= axis.extent;
        const long earlier = wanted == Offsets::add ? patch.of(0).load(offsets + at.x, i) : 0;
        patch.of(0).store(offsets + at.x, i, earlier + axis.offset(outside ? 0 : index));
      }
    }
  }
  if (least < -axis.extent || greatest >= axis.extent) {
    metal::atomic_store_explicit(found, 1u, metal::memory_order_relaxed);
  }
  if (least < 0 && metal::atomic_load_explicit(found + 1, metal::memory_order_relaxed) == 0) {
    metal::atomic_store_explicit(found + 1, 1u, metal::memory_order_relaxed);
  }
}

// `strides` has those of x, indices and values. Those of x are 0 along the axes of the indices, and
// those of the indices are 0 along the rest.
template <typename T>
kernel void index_put(device T* x [[buffer(0)]], const device void* indices [[buffer(1)]],
                      const device T* values [[buffer(2)]], constant long* shape [[buffer(3)]],
                      constant long3* strides [[buffer(4)]], constant uint& rank [[buffer(5)]],
                      constant IndexedAxis& given [[buffer(6)]],
                      constant bool& accumulate [[buffer(7)]],
                      uint group [[threadgroup_position_in_grid]],
                      uint groups [[threadgroups_per_grid]],
                      uint tid [[thread_index_in_threadgroup]],
                      uint size [[threads_per_threadgroup]]) {
  const IndexedAxis axis = given;
  const Patches<long3> patches(shape, strides, rank);
  for (ulong p = group; p < patches.count; p += groups) {
    const Patch<long3> patch = patches.at(p, size);
    for (uint row = 0; row < patch.rows; ++row) {
      const long3 at = patch.start + patch.row_step * long(row);
      if (!accumulate && patch.of(0).has_step(1) && patch.of(1).has_step(0) &&
          (patch.of(2).has_step(1) || patch.of(2).has_step(0))) {
        device T* target = x + at.x + axis.offset(axis.index(indices, at.y));
        const T first = values[at.z];
        for (uint i = tid; i < patch.length; i += size) {
          target[i] = patch.step.z == 0 ? first : T(values[at.z + i]);
        }
        continue;
      }
      for (uint i = tid; i < patch.length; i += size) {
        const long chosen = axis.offset(axis.index(indices, at.y, patch.of(1), i));
        device T* target = x + (at.x + patch.of(0).offset(i) + chosen);
        const T value = values[at.z + patch.of(2).offset(i)];
        if (accumulate) {
          anymetal::atomic_add(target, value);
        } else {
          *target = value;
        }
      }
    }
  }
}

template <typename T>
inline T plus(T a, T b) {
  constexpr bool is_float = metal::is_same<anymetal::compute_t<T>, float>::value;
  using Wrapping = metal::conditional_t<is_float, float, ulong>;
  return T(Wrapping(a) + Wrapping(b));
}

// Puts all but the last few of a run. The sooner an address is known, the less often a CPU guesses
// wrongly that it is a new one.
template <typename T, typename Index>
inline void put_by_fours(device T* x, const device Index* indices, const device T* values,
                         long length, bool is_one_value, bool accumulate) {
  const T first = values[0];
#pragma unroll 1
  for (long i = 0; i + 4 <= length; i += 4) {
    const Index at[4] = {indices[i], indices[i + 1], indices[i + 2], indices[i + 3]};
    T next[4] = {first, first, first, first};
    if (!is_one_value) {
      for (int k = 0; k < 4; ++k) next[k] = values[i + k];
    }
    for (int k = 0; k < 4; ++k) x[at[k]] = accumulate ? plus(x[at[k]], next[k]) : next[k];
  }
}

// The same in one thread, which needs no atomics. That is for CPUs, whose cores would spend most
// of their time taking cache lines from each other.
template <typename T>
kernel void index_put_in_order(device T* x [[buffer(0)]], const device void* indices [[buffer(1)]],
                               const device T* values [[buffer(2)]],
                               constant long* shape [[buffer(3)]],
                               constant long3* strides [[buffer(4)]],
                               constant uint& rank [[buffer(5)]],
                               constant IndexedAxis& given [[buffer(6)]],
                               constant bool& adds [[buffer(7)]]) {
  const bool accumulate = adds;
  const IndexedAxis axis = given;
  const long length = shape[rank - 1];
  const long3 step = strides[rank - 1];
  ulong runs = 1;
  for (uint outer = 0; outer + 1 < rank; ++outer) runs *= ulong(shape[outer]);
  for (ulong run = 0; run < runs; ++run) {
    const long3 at = anymetal::strided_offset(run, shape, strides, rank - 1);
    const bool is_plain = axis.extent == 0 && axis.stride == 1 && step.x == 0 && step.y == 1 &&
                          ulong(step.z) <= 1 && length > 0;
    if (is_plain && axis.is_wide) {
      put_by_fours(x + at.x, static_cast<const device long*>(indices) + at.y, values + at.z, length,
                   step.z == 0, accumulate);
    } else if (is_plain) {
      put_by_fours(x + at.x, static_cast<const device int*>(indices) + at.y, values + at.z, length,
                   step.z == 0, accumulate);
    }
#pragma unroll 1
    for (long i = is_plain ? length & ~3 : 0; i < length; ++i) {
      const long3 own = at + step * i;
      device T* target = x + own.x + axis.offset(axis.index(indices, own.y));
      *target = accumulate ? plus(*target, values[own.z]) : values[own.z];
    }
  }
}

// Unsigned integers use the kernels of the signed ones, as the bits come out the same.
#define STORED_TYPES(X, ...)            \
  ANYMETAL_FLOAT_TYPES(X, __VA_ARGS__)  \
  ANYMETAL_SIGNED_TYPES(X, __VA_ARGS__) \
  X(bool, bool, __VA_ARGS__)

ANYMETAL_KERNELS(index_put, STORED_TYPES)
ANYMETAL_KERNELS(index_put_in_order, STORED_TYPES)
