// <metal_common>, and the functions that <metal_math> and <metal_integer> share.
#pragma once

namespace __metal::functions {

template <typename T>
T magnitude(T x) {
  if constexpr (__is_unsigned(T)) {
    return x;
  } else {
    return __builtin_elementwise_abs(x);
  }
}

template <typename T>
T saturated(T x) {
  return __METAL_MIN(__METAL_MAX(x, T(0)), T(1));
}

inline float hermite(float t) { return t * t * (3 - 2 * t); }

}  // namespace __metal::functions

#define __METAL_NUMBERS(name, arity, ...)                               \
  __METAL_EACH_FLOAT(__METAL_SCALAR, same, name, arity, __VA_ARGS__);   \
  __METAL_EACH_INTEGER(__METAL_SCALAR, same, name, arity, __VA_ARGS__); \
  __METAL_VECTORS(any_number, same, name, arity);                       \
  __METAL_FAST_AND_PRECISE(name, __METAL_SINGLES(same, name, arity, __VA_ARGS__))
#define __METAL_NUMBER_FUNCTION(name, ...) __METAL_IF_USED(name, __METAL_NUMBERS)(name, __VA_ARGS__)

#define __METAL_COMMON(name, ...)                      \
  __METAL_HALVES_AND_SINGLES(same, name, __VA_ARGS__); \
  __METAL_NOT_FAST_OR_PRECISE(name)
#define __METAL_COMMON_FUNCTION(name, ...) __METAL_IF_USED(name, __METAL_COMMON)(name, __VA_ARGS__)

namespace metal {

__METAL_NUMBER_FUNCTION(abs, 1, __fn::magnitude(x));
__METAL_NUMBER_FUNCTION(clamp, 3, __METAL_MIN(__METAL_MAX(x, y), z));
__METAL_NUMBER_FUNCTION(max, 2, __METAL_MAX(x, y));
__METAL_NUMBER_FUNCTION(max3, 3, __METAL_MAX(__METAL_MAX(x, y), z));
__METAL_NUMBER_FUNCTION(median3, 3, __METAL_MEDIAN(x, y, z));
__METAL_NUMBER_FUNCTION(min, 2, __METAL_MIN(x, y));
__METAL_NUMBER_FUNCTION(min3, 3, __METAL_MIN(__METAL_MIN(x, y), z));

__METAL_COMMON_FUNCTION(mix, 3, x + (float(y) - x) * z);
__METAL_FLOAT_FUNCTION(saturate, 1, __fn::saturated(x));
__METAL_COMMON_FUNCTION(sign, 1, x == x ? __builtin_elementwise_copysign(T(x != 0), x) : T(0));
__METAL_COMMON_FUNCTION(smoothstep, 3,
                        __fn::hermite(__fn::saturated((float(z) - x) / (float(y) - x))));
__METAL_COMMON_FUNCTION(step, 2, T(!(y < x)));

}  // namespace metal
