// The __metal_* intrinsics of Apple's compiler. They are undocumented, but MLX builds its bfloat
// functions on them. Qualified calls bind here, so they never reach the overloads that MLX adds.
#pragma once

#if __uses___metal_

// The last argument of a maths intrinsic.
#ifndef __METAL_PRECISE_MATH__
constexpr bool __METAL_PRECISE_MATH__ = false;
#endif
#ifndef __METAL_MAYBE_FAST_MATH__
constexpr bool __METAL_MAYBE_FAST_MATH__ = __METAL_FAST_MATH__;
#endif

#define __METAL_ARGUMENTS_1 x
#define __METAL_ARGUMENTS_2 x, y
#define __METAL_ARGUMENTS_3 x, y, z

#define __METAL_MATH_INTRINSIC(arity, name)                                   \
  template <typename T>                                                       \
  T __metal_##name(__METAL_PARAMETERS_##arity(T), bool fast = false) {        \
    if constexpr (__metal::shape<T>::is_vector && !__fn::made_of<T, float>) { \
      return metal::name(__METAL_ARGUMENTS_##arity);                          \
    } else {                                                                  \
      return T(fast ? metal::fast::name(__METAL_ARGUMENTS_##arity)            \
                    : metal::precise::name(__METAL_ARGUMENTS_##arity));       \
    }                                                                         \
  }
#define __METAL_FORWARDING_INTRINSIC(_, name)   \
  template <typename... A>                      \
  auto __metal_##name(A... arguments) {         \
    return __metal::groups::name(arguments...); \
  }

// Applies F to up to four names.
#define __METAL_EACH_NAME(F, first, a, ...) \
  F(first, a) __VA_OPT__(__METAL_EACH_OF_3(F, first, __VA_ARGS__))
#define __METAL_EACH_OF_3(F, first, a, ...) \
  F(first, a) __VA_OPT__(__METAL_EACH_OF_2(F, first, __VA_ARGS__))
#define __METAL_EACH_OF_2(F, first, a, ...) F(first, a) __VA_OPT__(F(first, __VA_ARGS__))
#define __METAL_MATH_INTRINSICS(...) __METAL_EACH_NAME(__METAL_MATH_INTRINSIC, __VA_ARGS__)
#define __METAL_INTRINSICS(...) __METAL_EACH_NAME(__METAL_FORWARDING_INTRINSIC, , __VA_ARGS__)

__METAL_MATH_INTRINSICS(1, acos, acosh, asin, asinh);
__METAL_MATH_INTRINSICS(1, atan, atanh, ceil, cos);
__METAL_MATH_INTRINSICS(1, cosh, cospi, exp, exp10);
__METAL_MATH_INTRINSICS(1, exp2, fabs, floor, fract);
__METAL_MATH_INTRINSICS(1, log, log10, log2, rint);
__METAL_MATH_INTRINSICS(1, round, rsqrt, saturate);
__METAL_MATH_INTRINSICS(1, sin, sinh, sinpi, sqrt);
__METAL_MATH_INTRINSICS(1, tan, tanh, tanpi, trunc);
__METAL_MATH_INTRINSICS(2, atan2, copysign, divide, fmax);
__METAL_MATH_INTRINSICS(2, fmin, fmod, pow, powr);
#if __METAL_SINCE(310)
__METAL_MATH_INTRINSICS(2, nextafter);
#endif
__METAL_MATH_INTRINSICS(3, fma, fmax3, fmedian3, fmin3);

template <typename T>
T __metal_sign(T x, bool = false) {
  return metal::sign(x);
}
template <typename T>
T __metal_ldexp(T x, __fn::alike<int, T> k, bool = false) {
  return metal::ldexp(x, k);
}
template <typename T>
T __metal_frexp(T x, __fn::alike<int, T>* exponent) {
  return metal::frexp(x, *exponent);
}

__METAL_INTRINSICS(simd_and, simd_or, simd_xor, simd_sum);
__METAL_INTRINSICS(simd_max, simd_min, simd_product, simd_broadcast);
__METAL_INTRINSICS(simd_broadcast_first, simd_shuffle, simd_shuffle_xor);
__METAL_INTRINSICS(simd_shuffle_down, simd_shuffle_rotate_down, simd_shuffle_and_fill_down);
__METAL_INTRINSICS(simd_shuffle_up, simd_shuffle_rotate_up, simd_shuffle_and_fill_up);
__METAL_INTRINSICS(simd_prefix_exclusive_sum, simd_prefix_exclusive_product);
__METAL_INTRINSICS(simd_prefix_inclusive_sum, simd_prefix_inclusive_product);

// The public function takes only integers.
inline float __metal_simd_xor(float x) { return as_type<float>(metal::simd_xor(as_type<uint>(x))); }

namespace __metal::air {
ushort lane() __asm__("air.simd_lane.i16");
}

// The argument of these two only chooses the result's type.
template <typename T>
T __metal_get_simdgroup_size(T) {
  return 32;
}
template <typename T>
T __metal_get_thread_index_in_simdgroup(T) {
  return __metal::air::lane();
}

#endif
