// Arithmetic with the rules of NumPy and torch, where those of C differ.
#pragma once

#include <anymetal/types.h>

namespace anymetal {
namespace detail {

template <typename T>
inline bool is_nan(T) {
  return false;
}
inline bool is_nan(float x) { return metal::isnan(x); }

// Whether a remainder that is not zero has to move by one divisor, to take the divisor's sign.
template <typename T>
inline bool signs_differ(T rest, T divisor) {
  return rest != T(0) && (rest < T(0)) != (divisor < T(0));
}

// Dividing by 0, or the lowest integer by -1, is undefined in Metal.
template <typename T>
inline bool is_awkward(T divisor) {
  return divisor == T(0) || (divisor < T(0) && divisor == T(-1));
}

template <typename T>
inline T floor_quotient(T a, T b) {
  if (sizeof(T) <= 2) {
    // Half a step towards b keeps the quotient further from a whole number than its rounding error.
    const float quotient = (float(a) + (b < T(0) ? -0.5f : 0.5f)) / float(b);
    return T(int(b == T(0) ? 0.0f : metal::floor(quotient)));
  }
  if (is_awkward(b)) return b == T(0) ? T(0) : T(0ul - ulong(a));
  const T quotient = a / b;
  return T(quotient - T(signs_differ(T(a - quotient * b), b)));
}

template <typename T>
inline T floor_rest(T a, T b) {
  if (sizeof(T) <= 2) return b == T(0) ? T(0) : T(uint(a) - uint(floor_quotient(a, b)) * uint(b));
  if (is_awkward(b)) return T(0);
  const T rest = a % b;
  return signs_differ(rest, b) ? T(rest + b) : rest;
}

// floor(a / b) is wrong where the division rounds up to a whole number, as 1 / 0.1f does. Without
// its remainder, `a` is a multiple of `b`, and the quotient is within rounding of the answer.
inline float floor_quotient(float a, float b) {
  if (b == 0.0f) return a / b;
  const float rest = metal::precise::fmod(a, b);
  const float near = (a - rest) / b - (signs_differ(rest, b) ? 1.0f : 0.0f);
  if (near == 0.0f) return metal::copysign(0.0f, a / b);
  const float below = metal::floor(near);
  return near - below > 0.5f ? below + 1.0f : below;
}

inline float floor_rest(float a, float b) {
  const float rest = metal::precise::fmod(a, b);
  if (rest == 0.0f) return metal::copysign(0.0f, b);
  return signs_differ(rest, b) ? rest + b : rest;
}

}  // namespace detail

// Python's a // b. An integer divided by 0 gives 0.
template <typename T>
inline T floor_divide(T a, detail::converted<T> b) {
  return T(detail::floor_quotient(compute_t<T>(a), compute_t<T>(b)));
}

// Python's a % b, which has the sign of b. An integer divided by 0 leaves 0.
template <typename T>
inline T remainder(T a, detail::converted<T> b) {
  return T(detail::floor_rest(compute_t<T>(a), compute_t<T>(b)));
}

// Unlike metal::min and metal::max, these give NaN if either argument is NaN.
template <typename T>
inline T minimum(T a, detail::converted<T> b) {
  return a < b || detail::is_nan(compute_t<T>(a)) ? a : b;
}

template <typename T>
inline T maximum(T a, detail::converted<T> b) {
  return a > b || detail::is_nan(compute_t<T>(a)) ? a : b;
}

}  // namespace anymetal
