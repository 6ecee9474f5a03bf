// <metal_math>. What LLVM has no instruction for is an air.* call, defined in metal/builtins/.
#pragma once

// These do not depend on other threads, so the optimiser may move and merge their calls.
#define __METAL_PURE(label) __asm__("air." label) __attribute__((const, noconvergent))

#if __METAL_FAST_MATH__
#define __METAL_DEFAULT_PRECISION "fast_"
#else
#define __METAL_DEFAULT_PRECISION ""
#endif

// As in Metal, fast:: and precise:: have no half functions: a half argument gives a float.
#define __METAL_VARIANT(space, prefix, name, arity)                                \
  namespace space {                                                                \
  float name(__METAL_PARAMETERS_##arity(float)) __METAL_PURE(prefix #name ".f32"); \
  __METAL_VECTORS(single, same, name, arity);                                      \
  }
#define __METAL_VARIANTS(name, arity)                                                         \
  __METAL_AFTER_FLOAT half name(__METAL_PARAMETERS_##arity(half)) __METAL_PURE(#name ".f16"); \
  float name(__METAL_PARAMETERS_##arity(float))                                               \
      __METAL_PURE(__METAL_DEFAULT_PRECISION #name ".f32");                                   \
  __METAL_VECTORS(floating, same, name, arity);                                               \
  __METAL_IF_USED(fast, __METAL_VARIANT)(fast, "fast_", name, arity);                         \
  __METAL_IF_USED(precise, __METAL_VARIANT)(precise, "", name, arity)
#define __METAL_AIR_FUNCTION(name, arity) __METAL_IF_USED(name, __METAL_VARIANTS)(name, arity)

namespace __metal::air {
half nextafter(half, half) __METAL_PURE("nextafter.f16");
float nextafter(float, float) __METAL_PURE("nextafter.f32");
half ldexp(half, int) __METAL_PURE("ldexp.f16");
float ldexp(float, int) __METAL_PURE("ldexp.f32");
int ilogb(half) __METAL_PURE("ilogb.f16");
int ilogb(float) __METAL_PURE("ilogb.f32");
half frexp(half, int*) __asm__("air.frexp.f16");
float frexp(float, int*) __asm__("air.frexp.f32");
float sin(float) __METAL_PURE("sin.f32");
float cos(float) __METAL_PURE("cos.f32");
float fast_sin(float) __METAL_PURE("fast_sin.f32");
float fast_cos(float) __METAL_PURE("fast_cos.f32");
float powr(float, float) __METAL_PURE("powr.f32");
float rsqrt(float) __METAL_PURE("rsqrt.f32");
}  // namespace __metal::air

namespace __metal::functions {
template <typename T>
using exponent = int;

template <typename T>
T fraction(T x) {
  // A tiny negative x would round up to 1.
  const T limit = sizeof(T) == 2 ? 0x1.ffcp-1f : 0x1.fffffep-1f;
  const T rest = x - __builtin_elementwise_floor(x);
  return rest > limit ? limit : rest;
}
}  // namespace __metal::functions

// For floats, the one that is not NaN.
#define __METAL_MIN __builtin_elementwise_min
#define __METAL_MAX __builtin_elementwise_max
#define __METAL_MEDIAN(x, y, z) __METAL_MAX(__METAL_MIN(x, y), __METAL_MIN(__METAL_MAX(x, y), z))

namespace metal {

__METAL_AIR_FUNCTION(acos, 1);
__METAL_AIR_FUNCTION(acosh, 1);
__METAL_AIR_FUNCTION(asin, 1);
__METAL_AIR_FUNCTION(asinh, 1);
__METAL_AIR_FUNCTION(atan, 1);
__METAL_AIR_FUNCTION(atan2, 2);
__METAL_AIR_FUNCTION(atanh, 1);
__METAL_AIR_FUNCTION(cos, 1);
__METAL_AIR_FUNCTION(cosh, 1);
__METAL_AIR_FUNCTION(cospi, 1);
__METAL_AIR_FUNCTION(exp, 1);
__METAL_AIR_FUNCTION(exp10, 1);
__METAL_AIR_FUNCTION(exp2, 1);
__METAL_AIR_FUNCTION(fmod, 2);
__METAL_AIR_FUNCTION(log, 1);
__METAL_AIR_FUNCTION(log10, 1);
__METAL_AIR_FUNCTION(log2, 1);
__METAL_AIR_FUNCTION(pow, 2);
__METAL_AIR_FUNCTION(powr, 2);
__METAL_AIR_FUNCTION(sin, 1);
__METAL_AIR_FUNCTION(sinh, 1);
__METAL_AIR_FUNCTION(sinpi, 1);
__METAL_AIR_FUNCTION(tan, 1);
__METAL_AIR_FUNCTION(tanh, 1);
__METAL_AIR_FUNCTION(tanpi, 1);

__METAL_FLOAT_FUNCTION(ceil, 1, __builtin_elementwise_ceil(x));
__METAL_FLOAT_FUNCTION(copysign, 2, __builtin_elementwise_copysign(x, y));
__METAL_FLOAT_FUNCTION(divide, 2, x / y);
__METAL_FLOAT_FUNCTION(fabs, 1, __builtin_elementwise_abs(x));
__METAL_FLOAT_FUNCTION(fdim, 2, x <= y ? T(0) : x - y);
__METAL_FLOAT_FUNCTION(floor, 1, __builtin_elementwise_floor(x));
__METAL_FLOAT_FUNCTION(fma, 3, __builtin_elementwise_fma(x, y, z));
__METAL_FLOAT_FUNCTION(fmax, 2, __METAL_MAX(x, y));
__METAL_FLOAT_FUNCTION(fmax3, 3, __METAL_MAX(__METAL_MAX(x, y), z));
__METAL_FLOAT_FUNCTION(fmedian3, 3, __METAL_MEDIAN(x, y, z));
__METAL_FLOAT_FUNCTION(fmin, 2, __METAL_MIN(x, y));
__METAL_FLOAT_FUNCTION(fmin3, 3, __METAL_MIN(__METAL_MIN(x, y), z));
__METAL_FLOAT_FUNCTION(fract, 1, __fn::fraction(x));
#if __METAL_SINCE(310)
__METAL_FLOAT_FUNCTION(nextafter, 2, __metal::air::nextafter(x, y));
#endif
__METAL_FLOAT_FUNCTION(rint, 1, __builtin_elementwise_roundeven(x));
// Adding exactly 1/2 would round the float just below it up to 1.
__METAL_FLOAT_FUNCTION(round, 1, __builtin_truncf(x + __builtin_copysignf(0x1.fffffep-2f, x)));
__METAL_FLOAT_FUNCTION(trunc, 1, __builtin_elementwise_trunc(x));

#define __METAL_ROOT_VARIANT(space, name, ...) \
  namespace space {                            \
  __METAL_SINGLES(same, name, 1, __VA_ARGS__); \
  }
#define __METAL_ROOT(name, ...)                                         \
  __METAL_HALVES_AND_SINGLES(same, name, 1, __VA_ARGS__);               \
  __METAL_IF_USED(fast, __METAL_ROOT_VARIANT)(fast, name, __VA_ARGS__); \
  __METAL_IF_USED(precise, __METAL_ROOT_VARIANT)(precise, name, __VA_ARGS__)
__METAL_IF_USED(sqrt, __METAL_ROOT)(sqrt, __builtin_elementwise_sqrt(float(x)));
__METAL_IF_USED(rsqrt, __METAL_ROOT)(rsqrt, __metal::air::rsqrt(float(x)));

#if __uses_ilogb
__METAL_FLOATS(exponent, ilogb, 1, __metal::air::ilogb(x));
#endif

#if __uses_ldexp || __uses___metal_
#define __METAL_LDEXP(family)                                              \
  inline float ldexp(float x, int k) { return __metal::air::ldexp(x, k); } \
  template <typename A, __fn::nothing... Never,                            \
            typename T = __fn::family<typename __fn::common<A>::type>>     \
  T ldexp(A value, __fn::alike<int, T> y, Never...) {                      \
    const T x = T(value);                                                  \
    if constexpr (__metal::shape<T>::is_vector) {                          \
      __METAL_UNPACK_2;                                                    \
      return T(ldexp(a, b)...);                                            \
    } else {                                                               \
      return __metal::air::ldexp(x, y);                                    \
    }                                                                      \
  }
#if __METAL_STRICT
inline half ldexp(half x, int k) { return __metal::air::ldexp(x, k); }
#endif
__METAL_LDEXP(floating);
// With no half vector to compete, a vector of exponents is enough to choose the float one.
#define __METAL_LDEXP_OF_SCALAR                     \
  template <__metal::number S, int N>               \
  vec<float, N> ldexp(S x, vec<int, N> exponents) { \
    return ldexp(vec<float, N>(x), exponents);      \
  }
__METAL_FAST_AND_PRECISE(ldexp, __METAL_LDEXP(single); __METAL_LDEXP_OF_SCALAR);
#endif

// A function with a second result, of scalar type `Second`, that it writes to a thread reference.
#define __METAL_TWO_SCALARS(T, name, Second, ...) \
  inline T name(T x, __METAL_EXACTLY(__fn::Second<T>) & second) { return __VA_ARGS__; }
#define __METAL_TWO_VECTORS(family, name, Second)                                                \
  template <typename T, int N, bool Packed, typename = __fn::family<vec<T, N>>>                  \
  vec<T, N> name(__metal::vector<T, char[N], Packed> x,                                          \
                 __METAL_EXACTLY(vec<__fn::Second<T>, N>) & y) {                                 \
    __METAL_UNPACK_2;                                                                            \
    return vec<T, N>(name(a, b)...);                                                             \
  }                                                                                              \
  template <typename A, typename V, typename = __fn::floating_vector<V>, __fn::nothing... Never> \
    requires(!__metal::shape<A>::is_vector && __fn::fits<A, V>)                                  \
  auto name(A x, V& y, Never...) -> decltype(name(V(), y)) {                                     \
    return name(V(x), y);                                                                        \
  }
#define __METAL_TWO_RESULTS(name, Second, ...)                        \
  __METAL_EACH_FLOAT(__METAL_TWO_SCALARS, name, Second, __VA_ARGS__); \
  __METAL_TWO_VECTORS(floating, name, Second)
#define __METAL_TWO_SINGLES(name, Second, ...)           \
  __METAL_TWO_SCALARS(float, name, Second, __VA_ARGS__); \
  __METAL_TWO_VECTORS(single, name, Second)
#define __METAL_DECOMPOSITION(name, ...)  \
  __METAL_TWO_RESULTS(name, __VA_ARGS__); \
  __METAL_FAST_AND_PRECISE(name, __METAL_TWO_SINGLES(name, __VA_ARGS__))

#if __uses_frexp || __uses___metal_
__METAL_DECOMPOSITION(frexp, exponent, __metal::air::frexp(x, &second));
#endif

#if __uses_modf
// Comparing, where a subtraction would do, gives an infinity the fraction 0.
__METAL_DECOMPOSITION(modf, same, second = __builtin_elementwise_trunc(x),
                      __builtin_copysignf(x == second ? 0 : x - second, x));
#endif

#if __uses_sincos
#define __METAL_SINCOS(Define, prefix) \
  Define(sincos, same, second = __metal::air::prefix##cos(x), __metal::air::prefix##sin(x))
#if __METAL_STRICT
#define __METAL_SINCOS_VARIANT __METAL_TWO_SINGLES
#else
#define __METAL_SINCOS_VARIANT __METAL_TWO_RESULTS
#endif
namespace fast {
__METAL_SINCOS(__METAL_SINCOS_VARIANT, fast_);
}
namespace precise {
__METAL_SINCOS(__METAL_SINCOS_VARIANT, );
}
#if __METAL_FAST_MATH__
__METAL_SINCOS(__METAL_TWO_RESULTS, fast_);
#else
__METAL_SINCOS(__METAL_TWO_RESULTS, );
#endif
#endif

}  // namespace metal
