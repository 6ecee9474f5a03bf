// Makes elementwise kernels for a list of types from a functor.
//
//   struct Square {
//     template <typename T> T operator()(T x) const { return x * x; }
//   };
//   ANYMETAL_UNARY_KERNELS(square, Square, ANYMETAL_NUMBER_TYPES)  // square_float32,
//   square_int8...
//
// The functor gets half and bfloat as float. If it returns the type that it gets, the output has
// the type of the input, and otherwise the type that it returns. If it has members, the host passes
// them as the kernel's last argument.
#pragma once

#include <anymetal/indexing.h>
#include <anymetal/types.h>

namespace anymetal {
namespace detail {

template <typename T, typename Result>
using stored = metal::conditional_t<metal::is_same<Result, compute_t<T>>::value, T, Result>;
template <typename T, typename Functor>
using unary_result = stored<T, decltype(Functor()(compute_t<T>()))>;
template <typename T, typename Functor>
using binary_result = stored<T, decltype(Functor()(compute_t<T>(), compute_t<T>()))>;

template <typename T, typename Functor>
kernel void unary(device unary_result<T, Functor>* out [[buffer(0)]],
                  const device T* x [[buffer(1)]], constant Functor& functor [[buffer(2)]],
                  uint i [[thread_position_in_grid]]) {
  Functor apply = functor;
  out[i] = unary_result<T, Functor>(apply(compute_t<T>(x[i])));
}

template <typename T, typename Functor>
kernel void binary(device binary_result<T, Functor>* out [[buffer(0)]],
                   const device T* x [[buffer(1)]], const device T* y [[buffer(2)]],
                   constant Functor& functor [[buffer(3)]], uint i [[thread_position_in_grid]]) {
  Functor apply = functor;
  out[i] = binary_result<T, Functor>(apply(compute_t<T>(x[i]), compute_t<T>(y[i])));
}

// A SIMD group's worth of narrow integers is too little work for the tests and branches around it.
// So where it can, a thread takes four elements at a time, which lie 32 apart.
template <typename T>
struct Four {
  T values[4];

  static bool suits(Elements out, Elements x, Elements y, uint threads) {
    const bool are_plain = (out.jump | x.jump | y.jump) == 0 && ulong(x.step | y.step) <= 1;
    return sizeof(compute_t<T>) <= 2 && are_plain && out.step == 1 && threads % 32 == 0;
  }

  static ulong first_of(uint tid) { return tid / 32 * 128 + tid % 32; }

  static Four load(const device T* x, long step, ulong i) {
    const T repeated = step == 0 ? x[0] : T();  // see Elements::load
    if (step == 0) return {{repeated, repeated, repeated, repeated}};
    return {{x[i], x[i + 32], x[i + 64], x[i + 96]}};
  }
};

// A threadgroup takes one patch at a time.
template <typename T, typename Functor>
kernel void strided_unary(device unary_result<T, Functor>* out [[buffer(0)]],
                          const device T* x [[buffer(1)]], constant long* shape [[buffer(2)]],
                          constant long2* strides [[buffer(3)]], constant uint& rank [[buffer(4)]],
                          constant Functor& functor [[buffer(5)]],
                          uint group [[threadgroup_position_in_grid]],
                          uint groups [[threadgroups_per_grid]],
                          uint tid [[thread_index_in_threadgroup]],
                          uint size [[threads_per_threadgroup]]) {
  Functor apply = functor;
  using Result = unary_result<T, Functor>;
  const Patches<long2> patches(shape, strides, rank);
  for (ulong p = group; p < patches.count; p += groups) {
    const Patch<long2> patch = patches.at(p, size);
    const bool by_fours = Four<T>::suits(patch.of(0), patch.of(1), patch.of(1), size);
    for (uint row = 0; row < patch.rows; ++row) {
      const long2 at = patch.start + patch.row_step * long(row);
      uint done = 0;
      for (; by_fours && done + 4 * size <= patch.length; done += 4 * size) {
        const ulong i = done + Four<T>::first_of(tid);
        const Four<T> a = Four<T>::load(x + at.y, patch.step.y, i);
        Result results[4];
#pragma unroll
        for (int k = 0; k < 4; ++k) results[k] = Result(apply(compute_t<T>(a.values[k])));
        for (int k = 0; k < 4; ++k) out[at.x + i + 32 * k] = results[k];
      }
      for (uint i = done + tid; i < patch.length; i += size) {
        const T a = patch.of(1).load(x + at.y, i);
        patch.of(0).store(out + at.x, i, Result(apply(compute_t<T>(a))));
      }
    }
  }
}

template <typename T, typename Functor>
kernel void strided_binary(device binary_result<T, Functor>* out [[buffer(0)]],
                           const device T* x [[buffer(1)]], const device T* y [[buffer(2)]],
                           constant long* shape [[buffer(3)]],
                           constant long3* strides [[buffer(4)]], constant uint& rank [[buffer(5)]],
                           constant Functor& functor [[buffer(6)]],
                           uint group [[threadgroup_position_in_grid]],
                           uint groups [[threadgroups_per_grid]],
                           uint tid [[thread_index_in_threadgroup]],
                           uint size [[threads_per_threadgroup]]) {
  Functor apply = functor;
  using Result = binary_result<T, Functor>;
  const Patches<long3> patches(shape, strides, rank);
  for (ulong p = group; p < patches.count; p += groups) {
    const Patch<long3> patch = patches.at(p, size);
    const bool by_fours = Four<T>::suits(patch.of(0), patch.of(1), patch.of(2), size);
    for (uint row = 0; row < patch.rows; ++row) {
      const long3 at = patch.start + patch.row_step * long(row);
      uint done = 0;
      for (; by_fours && done + 4 * size <= patch.length; done += 4 * size) {
        const ulong i = done + Four<T>::first_of(tid);
        const Four<T> a = Four<T>::load(x + at.y, patch.step.y, i);
        const Four<T> b = Four<T>::load(y + at.z, patch.step.z, i);
        Result results[4];
#pragma unroll
        for (int k = 0; k < 4; ++k) {
          results[k] = Result(apply(compute_t<T>(a.values[k]), compute_t<T>(b.values[k])));
        }
        for (int k = 0; k < 4; ++k) out[at.x + i + 32 * k] = results[k];
      }
      for (uint i = done + tid; i < patch.length; i += size) {
        const T a = patch.of(1).load(x + at.y, i), b = patch.of(2).load(y + at.z, i);
        patch.of(0).store(out + at.x, i, Result(apply(compute_t<T>(a), compute_t<T>(b))));
      }
    }
  }
}

}  // namespace detail
}  // namespace anymetal

// clang-format off
#define ANYMETAL_DETAIL_FUNCTOR_KERNEL(T, dtype, name, Functor, form) \
  template [[host_name(#name "_" #dtype)]] kernel                     \
  decltype(anymetal::detail::form<T, Functor>) anymetal::detail::form<T, Functor>;

// For contiguous arrays: name_dtype(out, x[, y][, functor]), with one thread for each element.
#define ANYMETAL_UNARY_KERNELS(name, Functor, TYPES) \
  TYPES(ANYMETAL_DETAIL_FUNCTOR_KERNEL, name, Functor, unary)
#define ANYMETAL_BINARY_KERNELS(name, Functor, TYPES) \
  TYPES(ANYMETAL_DETAIL_FUNCTOR_KERNEL, name, Functor, binary)

// For any strides: name_dtype(out, x[, y], shape, strides, rank[, functor]). `strides` has a vector
// for each axis, of the arrays' strides in that order. `rank` is at least 1.
#define ANYMETAL_STRIDED_UNARY_KERNELS(name, Functor, TYPES) \
  TYPES(ANYMETAL_DETAIL_FUNCTOR_KERNEL, name, Functor, strided_unary)
#define ANYMETAL_STRIDED_BINARY_KERNELS(name, Functor, TYPES) \
  TYPES(ANYMETAL_DETAIL_FUNCTOR_KERNEL, name, Functor, strided_binary)
// clang-format on
