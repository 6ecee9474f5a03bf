// Part of <anymetal/special.h>: the logarithm of the gamma function, its derivatives, and zeta.
#pragma once

#include <anymetal/detail/polynomials.h>

#include <metal_stdlib>

namespace anymetal {
namespace detail {

// From 1/2 up. The zeros at 1 and 2 are factors, which keeps the relative error small there.
inline float positive_lgamma(float x) {
  if (x < 1.5f) return (x - 1.0f) * lgamma_near_1(x - 1.0f) + 0.0f;  // not -0
  if (x < 4.0f) return (x - 2.0f) * lgamma_near_2(x - 2.0f);
  return (x - 0.5f) * (metal::precise::log(x) - 1.0f) + lgamma_large(1.0f / x);
}

inline float positive_digamma(float x) {
  if (x >= 2.0f) return metal::precise::log(x) - digamma_large(1.0f / x) / x;
  const float t = x < 1.0f ? x : x - 1.0f;
  const float above_1 = (t - digamma_root_high() - digamma_root_low()) * digamma_near_root(t);
  return x < 1.0f ? above_1 - 1.0f / x : above_1;
}

// The sum of ((q + k) scale)^-s over k from 0, for q > 0: eight terms, and the Euler-Maclaurin
// formula for the rest. Its weights are the Bernoulli numbers B(2j) / (2j)!.
inline float zeta_series(float s, float q, float scale) {
  const float a = q + 8.0f;
  const float lead = metal::precise::pow(a * scale, 1.0f - s) / scale;
  float series = 1.0f / 47900160.0f;
  series = -1.0f / 1209600.0f + series * ((s + 7.0f) / a) * ((s + 8.0f) / a);
  series = 1.0f / 30240.0f + series * ((s + 5.0f) / a) * ((s + 6.0f) / a);
  series = -1.0f / 720.0f + series * ((s + 3.0f) / a) * ((s + 4.0f) / a);
  series = 1.0f / 12.0f + series * ((s + 1.0f) / a) * ((s + 2.0f) / a);
  float sum = lead == 0.0f ? 0.0f : lead * (1.0f / (s - 1.0f) + (0.5f + series * s / a) / a);
  for (int k = 7; k >= 0; --k) sum += metal::precise::pow((q + float(k)) * scale, -s);
  return sum;
}

// n! zeta(n + 1, q), for q > 0. Either factor alone may be outside the range of a float, so their
// exponents are kept apart until the end.
inline float factorial_zeta(int n, float q) {
  int shift;
  metal::frexp(q * M_SQRT1_2_F, shift);
  shift = metal::clamp(shift, -100, 100);
  float product = zeta_series(float(n + 1), q, metal::ldexp(1.0f, -shift));
  int exponent = -shift * (n + 1);
  for (int k = 1; k <= n && metal::isfinite(product); ++k) {
    int more;
    product = metal::frexp(product, more) * float(k);
    exponent += more;
  }
  return metal::ldexp(product, exponent);
}

// zeta(s, q), times (s - 1)! if asked. For a negative q, s is whole. The terms left of zero are
// then the difference of two series, however many there are.
template <bool Factorial>
inline float hurwitz(float s, float q) {
  if (q <= 0.0f && q == metal::floor(q)) return INFINITY;
  if (q == INFINITY) return 0.0f;
  const bool even = metal::floor(0.5f * s) == 0.5f * s;
  const float3 starts = float3(q < 0.0f ? q - metal::floor(q) : q, metal::ceil(q) - q, 1.0f - q);
  const float3 signs = even ? float3(1.0f, 1.0f, -1.0f) : float3(1.0f, -1.0f, 1.0f);
  const bool cancels = q < 0.0f && !even && starts.x == starts.y;  // midway between two poles
  float sum = 0.0f;
  for (int part = cancels ? 2 : 0; part < (q < 0.0f ? 3 : 1); ++part) {
    const float start = starts[part];
    sum +=
        signs[part] * (Factorial ? factorial_zeta(int(s) - 1, start) : zeta_series(s, start, 1.0f));
  }
  // If two parts overflow, the nearer pole decides.
  if (q < 0.0f && metal::isnan(sum)) return even || starts.x < starts.y ? INFINITY : -INFINITY;
  return sum;
}

}  // namespace detail

// log |gamma(x)|
inline float lgamma(float x) {
  const float size = metal::abs(x);
  if (size < 0.5f) return x * detail::lgamma_near_1(x) - metal::precise::log(size);
  if (metal::isinf(x)) return INFINITY;
  const float positive = detail::positive_lgamma(size);
  if (!(x < 0.0f)) return positive;
  if (x == metal::floor(x)) return INFINITY;
  return -metal::precise::log(metal::abs(metal::precise::sinpi(x)) * size * M_1_PI_F) - positive;
}

// The derivative of lgamma.
inline float digamma(float x) {
  if (x == 0.0f) return metal::copysign(INFINITY, -x);
  const float positive = detail::positive_digamma(x < 0.0f ? 1.0f - x : x);
  if (!(x < 0.0f)) return positive;
  if (x == metal::floor(x)) return NAN;
  return positive - M_PI_F * metal::precise::cospi(x) / metal::precise::sinpi(x);
}

// Hurwitz's zeta function, the sum of (q + k)^-s over k from 0. With q = 1 it is Riemann's. It is
// NaN for s < 1, and for a negative q unless s is whole.
inline float zeta(float s, float q = 1.0f) {
  if (s == 1.0f) return INFINITY;
  if (!(s > 1.0f) || (q < 0.0f && q != metal::floor(q) && s != metal::floor(s))) return NAN;
  return detail::hurwitz<false>(s, q);
}

// The nth derivative of digamma, for n from 0 to 170, and NaN for any other.
inline float polygamma(int n, float x) {
  if (n == 0) return digamma(x);
  if (n < 0 || n > 170) return NAN;
  const float size = detail::hurwitz<true>(float(n + 1), x);
  return n % 2 == 1 ? size : -size;
}

}  // namespace anymetal
