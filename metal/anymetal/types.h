// The element types: what to compute in, and how to make a kernel for each of them.
#pragma once

#include <metal_stdlib>

namespace anymetal {
namespace detail {

template <typename T>
struct traits {
  using compute = T;
  using accumulator = metal::conditional_t<(T(-1) > T(1)), ulong, long>;  // bool counts as signed
};

#define ANYMETAL_DETAIL_FLOAT_TRAITS(T) \
  template <>                           \
  struct traits<T> {                    \
    using compute = float;              \
    using accumulator = float;          \
  };
ANYMETAL_DETAIL_FLOAT_TRAITS(float)
ANYMETAL_DETAIL_FLOAT_TRAITS(half)
#if __METAL_VERSION__ >= 310
ANYMETAL_DETAIL_FLOAT_TRAITS(bfloat)
#endif
#undef ANYMETAL_DETAIL_FLOAT_TRAITS

// A parameter of this type converts its argument, and takes no part in deducing T.
template <typename T>
using converted = metal::enable_if_t<sizeof(T) != 0, T>;

}  // namespace detail

// float for half and bfloat, and T itself for the rest.
template <typename T>
using compute_t = typename detail::traits<T>::compute;

// What holds a sum of many: float for the floats, ulong for unsigned integers, long for the rest.
template <typename T>
using accumulator_t = typename detail::traits<T>::accumulator;

}  // namespace anymetal

// Each list expands to X(type, dtype, ...) for its types. `dtype` is the name that NumPy uses.
// clang-format off
#if __METAL_VERSION__ >= 310
#define ANYMETAL_DETAIL_BFLOAT_TYPE(X, ...) X(bfloat, bfloat16, __VA_ARGS__)
#else
#define ANYMETAL_DETAIL_BFLOAT_TYPE(X, ...)
#endif
#define ANYMETAL_FLOAT_TYPES(X, ...) \
  X(float, float32, __VA_ARGS__)     \
  X(half, float16, __VA_ARGS__)      \
  ANYMETAL_DETAIL_BFLOAT_TYPE(X, __VA_ARGS__)
#define ANYMETAL_SIGNED_TYPES(X, ...) \
  X(char, int8, __VA_ARGS__)          \
  X(short, int16, __VA_ARGS__)        \
  X(int, int32, __VA_ARGS__)          \
  X(long, int64, __VA_ARGS__)
#define ANYMETAL_UNSIGNED_TYPES(X, ...) \
  X(uchar, uint8, __VA_ARGS__)          \
  X(ushort, uint16, __VA_ARGS__)        \
  X(uint, uint32, __VA_ARGS__)          \
  X(ulong, uint64, __VA_ARGS__)
#define ANYMETAL_NUMBER_TYPES(X, ...)   \
  ANYMETAL_FLOAT_TYPES(X, __VA_ARGS__)  \
  ANYMETAL_SIGNED_TYPES(X, __VA_ARGS__) \
  ANYMETAL_UNSIGNED_TYPES(X, __VA_ARGS__)
#define ANYMETAL_ALL_TYPES(X, ...)      \
  ANYMETAL_NUMBER_TYPES(X, __VA_ARGS__) \
  X(bool, bool, __VA_ARGS__)

// Instantiates the kernel template `name<T>` as name_float32 and so on, for a list of types.
#define ANYMETAL_KERNELS(name, TYPES) TYPES(ANYMETAL_DETAIL_KERNEL, name)
#define ANYMETAL_DETAIL_KERNEL(T, dtype, name) \
  template [[host_name(#name "_" #dtype)]] kernel decltype(name<T>) name<T>;
// clang-format on
