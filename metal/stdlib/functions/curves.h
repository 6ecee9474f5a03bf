// <metal_curves>. Each basis is a matrix that turns control points into a polynomial in t.
#pragma once

#if __METAL_STRICT && __METAL_SINCE(310) &&                                                    \
    (__uses_bezier || __uses_bezier_ || __uses_bspline || __uses_bspline_ || __uses_hermite || \
     __uses_hermite_ || __uses_catmull_)

namespace __metal::functions {

// A point's weight: the coefficients of 1, t, t^2 and t^3, over a common divisor.
struct basis {
  float divisor, weights[4][4];
};
constexpr basis bezier3 = {1, {{1, -2, 1}, {0, 2, -2}, {0, 0, 1}}};
constexpr basis bezier4 = {1, {{1, -3, 3, -1}, {0, 3, -6, 3}, {0, 0, 3, -3}, {0, 0, 0, 1}}};
constexpr basis bspline3 = {2, {{1, -2, 1}, {1, 2, -2}, {0, 0, 1}}};
constexpr basis bspline4 = {6, {{1, -3, 3, -1}, {4, 0, -6, 3}, {1, 3, 3, -3}, {0, 0, 0, 1}}};
constexpr basis hermite4 = {1, {{1, 0, -3, 2}, {0, 0, 3, -2}, {0, 1, -2, 1}, {0, 0, -1, 1}}};
constexpr basis catmull_rom4 = {2, {{0, -1, 2, -1}, {2, 0, -5, 3}, {0, 1, 4, -3}, {0, 0, -1, 1}}};

template <const basis& Basis, int Point, int Derivative>
float weight(float t) {
  constexpr float a = Basis.weights[Point][0] / Basis.divisor,
                  b = Basis.weights[Point][1] / Basis.divisor,
                  c = Basis.weights[Point][2] / Basis.divisor,
                  d = Basis.weights[Point][3] / Basis.divisor;
  if constexpr (Derivative == 0) return a + t * (b + t * (c + t * d));
  if constexpr (Derivative == 1) return b + t * (2 * c + t * 3 * d);
  return 2 * c + t * 6 * d;
}

template <const basis& Basis, int Derivative, int Point = 0, typename P, typename... Rest>
alike<float, P> curve(float t, P first, Rest... rest) {
  const auto term = alike<float, P>(first) * weight<Basis, Point, Derivative>(t);
  if constexpr (sizeof...(rest) == 0) {
    return term;
  } else {
    return term + curve<Basis, Derivative, Point + 1>(t, rest...);
  }
}

}  // namespace __metal::functions

#define __METAL_POINTS_3(P) P a, P b, P c
#define __METAL_POINTS_4(P) P a, P b, P c, P d
#define __METAL_CURVE(name, basis, points, derivative)                                      \
  template <typename P>                                                                     \
  enable_if_t<__fn::real<P>, P> name(__metal::scalar_of<P> t, __METAL_POINTS_##points(P)) { \
    return P(__fn::curve<__fn::basis##points, derivative>(t, __METAL_POINTS_##points()));   \
  }
#define __METAL_CURVES(basis, points)                  \
  __METAL_CURVE(basis, basis, points, 0);              \
  __METAL_CURVE(basis##_derivative, basis, points, 1); \
  __METAL_CURVE(basis##_second_derivative, basis, points, 2)

namespace metal {
__METAL_CURVES(bezier, 3);
__METAL_CURVES(bezier, 4);
__METAL_CURVES(bspline, 3);
__METAL_CURVES(bspline, 4);
__METAL_CURVES(hermite, 4);
__METAL_CURVES(catmull_rom, 4);
}  // namespace metal

#endif
