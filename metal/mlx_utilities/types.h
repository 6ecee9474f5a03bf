// MLX's names for the element types, and what it knows about each.
#pragma once

#include <metal_stdlib>

using namespace metal;

using float16_t = half;

#if __METAL_VERSION__ >= 310
using bfloat16_t = bfloat;

inline ushort bfloat16_to_uint16(bfloat value) { return as_type<ushort>(value); }
inline bfloat uint16_to_bfloat16(ushort bits) { return as_type<bfloat>(bits); }
#endif

// `max` and `min` are where a reduction starts, so those of a float are infinite.
template <typename T>
struct Limits {
  static constexpr constant T finite_max = numeric_limits<T>::max();
  static constexpr constant T finite_min = numeric_limits<T>::min();
  static constexpr constant T max = finite_max;
  static constexpr constant T min = finite_min;
};

#define ANYMETAL_MLX_FLOAT_LIMITS(T)                                    \
  template <>                                                           \
  struct Limits<T> {                                                    \
    static constexpr constant T finite_max = numeric_limits<T>::max();  \
    static constexpr constant T finite_min = -numeric_limits<T>::max(); \
    static constexpr constant T max = numeric_limits<T>::infinity();    \
    static constexpr constant T min = -numeric_limits<T>::infinity();   \
  };
ANYMETAL_MLX_FLOAT_LIMITS(float)
ANYMETAL_MLX_FLOAT_LIMITS(half)
#if __METAL_VERSION__ >= 310
ANYMETAL_MLX_FLOAT_LIMITS(bfloat)
#endif
#undef ANYMETAL_MLX_FLOAT_LIMITS

template <>
struct Limits<bool> {
  static constexpr constant bool max = true, min = false;
};

// How many elements make eight bytes.
template <typename T>
struct WorkPerThread {
  static constexpr constant int n = 8 / sizeof(T);
};

template <bool First, typename A, typename B>
struct ConditionalType {
  using type = conditional_t<First, A, B>;
};
