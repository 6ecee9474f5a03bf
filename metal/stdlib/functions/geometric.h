// <metal_geometric>. Half vectors are worked on as floats, so a squared length does not overflow.
#pragma once

namespace __metal::functions {

template <int N>
float inner(vec<float, N> x, vec<float, N> y) {
  __METAL_UNPACK_2;
  return (... + (a * b));
}

// A vector and the sum of its squares. If precise, the vector is first multiplied by a power of two
// where that sum would overflow or lose its bits. No half vector is that large or that small.
template <int N>
struct scaled {
  vec<float, N> vector;
  float squares, unscale;
};
template <bool Precise, typename T, int N>
scaled<N> in_range(vec<float, N> x) {
#pragma clang fp reassociate(off)
  const float squares = inner(x, x);
  if constexpr (Precise && __is_same(T, float)) {
    const bool is_small = squares < 0x1p-100f, is_large = squares > FLT_MAX;
    if (__builtin_expect(is_small || is_large, false)) {
      // Lanes that are in range may run this too, and subnormal numbers would slow them.
      auto& [... c] = x;
      ((c *= is_small ? 0x1p100f : 1), ...);
      ((c *= is_large ? 0x1p-66f : 1), ...);
      return {x, inner(x, x), is_small ? 0x1p-100f : 0x1p66f};
    }
  }
  return {x, squares, 1};
}

template <int N>
float norm(scaled<N> x) {
  return __builtin_elementwise_sqrt(x.squares) * x.unscale;
}

template <int N>
vec<float, N> direction(scaled<N> x) {
  return x.vector * (1 / __builtin_elementwise_sqrt(x.squares));
}

template <typename T, int N>
using whole_vector = vec<T, N>;
template <typename T, int N>
using one_number = T;

}  // namespace __metal::functions

// The expression sees the arguments as V, a vector of floats.
#define __METAL_GEOMETRY(family, name, Result, arity, ...)         \
  template <typename T, int N, typename = __fn::family<vec<T, N>>> \
  __fn::Result<T, N> name(__METAL_PARAMETERS_##arity(vec<T, N>)) { \
    using V = vec<float, N>;                                       \
    return __fn::Result<T, N>(__VA_ARGS__);                        \
  }                                                                \
  __METAL_MIXED(family, name, arity)
#define __METAL_GEOMETRY_ALONE(name, ...)               \
  __METAL_GEOMETRY(floating_vector, name, __VA_ARGS__); \
  __METAL_NOT_FAST_OR_PRECISE(name)
#define __METAL_GEOMETRY_WITH_VARIANTS(name, ...)       \
  __METAL_GEOMETRY(floating_vector, name, __VA_ARGS__); \
  __METAL_FAST_AND_PRECISE(name, __METAL_GEOMETRY(single_vector, name, __VA_ARGS__))
#define __METAL_GEOMETRIC(name, ...) \
  __METAL_IF_USED(name, __METAL_GEOMETRY_ALONE)(name, __VA_ARGS__)
#define __METAL_NORM_FUNCTION(name, ...) \
  __METAL_IF_USED(name, __METAL_GEOMETRY_WITH_VARIANTS)(name, __VA_ARGS__)

#define __METAL_SCALED(...) __fn::in_range<__is_precise, T>(__VA_ARGS__)

namespace metal {

constexpr bool __is_precise = !__METAL_FAST_MATH__;
namespace fast {
constexpr bool __is_precise = false;
}
namespace precise {
constexpr bool __is_precise = true;
}

__METAL_NORM_FUNCTION(distance, one_number, 2, __fn::norm(__METAL_SCALED(V(x) - V(y))));
__METAL_GEOMETRIC(distance_squared, one_number, 2, __fn::inner(V(x) - V(y), V(x) - V(y)));
__METAL_GEOMETRIC(dot, one_number, 2, __fn::inner(V(x), V(y)));
__METAL_GEOMETRIC(faceforward, whole_vector, 3, __fn::inner(V(z), V(y)) < 0 ? x : -x);
__METAL_NORM_FUNCTION(length, one_number, 1, __fn::norm(__METAL_SCALED(V(x))));
__METAL_GEOMETRIC(length_squared, one_number, 1, __fn::inner(V(x), V(x)));
__METAL_NORM_FUNCTION(normalize, whole_vector, 1, __fn::direction(__METAL_SCALED(V(x))));
__METAL_GEOMETRIC(reflect, whole_vector, 2, V(x) - 2 * __fn::inner(V(x), V(y)) * V(y));

#if __uses_cross
template <__fn::has_maths T>
vec<T, 3> cross(vec<T, 3> x, vec<T, 3> y) {
  const vec<float, 3> a(x), b(y);
  return vec<T, 3>(a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x);
}
template <typename... A, typename T = __fn::floating_vector<typename __fn::common<A...>::type>>
  requires(sizeof...(A) == 2 && __metal::shape<T>::count == 3)
T cross(A... arguments) {
  return cross(T(arguments)...);
}
#endif

#if __uses_refract
template <typename A, typename B, __fn::nothing... Never,
          typename T = __fn::floating_vector<typename __fn::common<A, B>::type>>
T refract(A incident, B normal, float eta, Never...) {
  using V = __fn::alike<float, T>;
  const V i = V(T(incident)), n = V(T(normal));
  const float cosine = __fn::inner(n, i);
  const float k = 1 - eta * eta * (1 - cosine * cosine);
  return k < 0 ? T(0) : T(eta * i - (eta * cosine + __builtin_elementwise_sqrt(k)) * n);
}
#endif

}  // namespace metal
