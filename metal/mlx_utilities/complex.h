// Complex numbers, laid out as in an array of complex64.
#pragma once

#include <mlx_utilities/types.h>

template <typename T>
struct complex_t;

using complex64_t = complex_t<float>;
using complex32_t = complex_t<half>;

template <typename T>
constexpr constant bool is_complex_v = false;
template <typename T>
constexpr constant bool is_complex_v<complex_t<T>> = true;

namespace anymetal_mlx {

#if __METAL_VERSION__ >= 310
template <typename T>
using if_real = enable_if_t<is_arithmetic<T>::value || is_same<T, bfloat>::value, int>;
#else
template <typename T>
using if_real = enable_if_t<is_arithmetic<T>::value, int>;
#endif

}  // namespace anymetal_mlx

// A member function serves objects of one address space only.
#define ANYMETAL_MLX_COMPLEX_MEMBERS(space)                                                      \
  template <typename Real, anymetal_mlx::if_real<Real> = 0>                                      \
  constexpr complex_t(Real number) space : real(T(number)), imag(T(0)) {}                        \
  template <typename Part, enable_if_t<!is_same<Part, T>::value, int> = 0>                       \
  constexpr complex_t(complex_t<Part> other) space : real(T(other.real)), imag(T(other.imag)) {} \
  constexpr complex_t(vec<T, 2> parts) space : real(parts[0]), imag(parts[1]) {}                 \
  template <typename Real, anymetal_mlx::if_real<Real> = 0>                                      \
  constexpr operator Real() const space {                                                        \
    return Real(real);                                                                           \
  }                                                                                              \
  constexpr operator vec<T, 2>() const space { return vec<T, 2>(real, imag); }

template <typename T>
struct complex_t {
  using value_type = T;

  T real, imag;

  constexpr complex_t() thread : real(T(0)), imag(T(0)) {}
  constexpr complex_t() threadgroup : real(T(0)), imag(T(0)) {}
  constexpr complex_t(T re, T im) thread : real(re), imag(im) {}

  ANYMETAL_MLX_COMPLEX_MEMBERS(thread)
  ANYMETAL_MLX_COMPLEX_MEMBERS(threadgroup)
  ANYMETAL_MLX_COMPLEX_MEMBERS(device)
  ANYMETAL_MLX_COMPLEX_MEMBERS(constant)
};

#undef ANYMETAL_MLX_COMPLEX_MEMBERS

template <typename T>
struct Limits<complex_t<T>> {
  static constexpr constant complex_t<T> max = complex_t<T>(Limits<T>::max, Limits<T>::max);
  static constexpr constant complex_t<T> min = complex_t<T>(Limits<T>::min, Limits<T>::min);
};

namespace anymetal_mlx {

// With the sign of the divisor.
inline float floored_rest(float x, float divisor) {
  const float rest = fmod(x, divisor);
  return rest != 0.0f && signbit(rest) != signbit(divisor) ? rest + divisor : rest;
}

}  // namespace anymetal_mlx

#define ANYMETAL_MLX_OPERATOR(Result, symbol) \
  template <typename T>                       \
  constexpr Result operator symbol(complex_t<T> z, complex_t<T> w)

// The order is by real part, then by imaginary part.
ANYMETAL_MLX_OPERATOR(bool, ==) { return z.real == w.real && z.imag == w.imag; }
ANYMETAL_MLX_OPERATOR(bool, <) { return z.real == w.real ? z.imag < w.imag : z.real < w.real; }
ANYMETAL_MLX_OPERATOR(bool, <=) { return z < w || z == w; }
ANYMETAL_MLX_OPERATOR(bool, >) { return w < z; }
ANYMETAL_MLX_OPERATOR(bool, >=) { return w <= z; }

ANYMETAL_MLX_OPERATOR(complex_t<T>, +) { return complex_t<T>(z.real + w.real, z.imag + w.imag); }
ANYMETAL_MLX_OPERATOR(complex_t<T>, -) { return complex_t<T>(z.real - w.real, z.imag - w.imag); }
ANYMETAL_MLX_OPERATOR(complex_t<T>, *) {
  return complex_t<T>(z.real * w.real - z.imag * w.imag, z.imag * w.real + z.real * w.imag);
}
ANYMETAL_MLX_OPERATOR(complex_t<T>, /) {
  // Scaled, so that the square of the divisor's length neither overflows nor vanishes.
  const float scale = fmax(fabs(float(w.real)), fabs(float(w.imag)));
  const float c = isinf(float(w.real)) ? sign(float(w.real)) : float(w.real) / scale;
  const float d = isinf(float(w.imag)) ? sign(float(w.imag)) : float(w.imag) / scale;
  const float a = float(z.real), b = float(z.imag), square = c * c + d * d;
  return complex_t<T>(T((a * c + b * d) / square / scale), T((b * c - a * d) / square / scale));
}
ANYMETAL_MLX_OPERATOR(complex_t<T>, %) {
  return complex_t<T>(T(anymetal_mlx::floored_rest(z.real, w.real)),
                      T(anymetal_mlx::floored_rest(z.imag, w.imag)));
}

#undef ANYMETAL_MLX_OPERATOR

template <typename T>
constexpr complex_t<T> operator-(complex_t<T> z) {
  return complex_t<T>(-z.real, -z.imag);
}

// Only the mixed operators that MLX has: any other would change what a body computes on a Mac.
#define ANYMETAL_MLX_MIXED(symbol, First, Second)                       \
  template <typename T, typename Real, anymetal_mlx::if_real<Real> = 0> \
  constexpr complex_t<T> operator symbol(First z, Second w) {           \
    return complex_t<T>(z) symbol complex_t<T>(w);                      \
  }
ANYMETAL_MLX_MIXED(+, Real, complex_t<T>)
ANYMETAL_MLX_MIXED(+, complex_t<T>, Real)
ANYMETAL_MLX_MIXED(-, Real, complex_t<T>)
ANYMETAL_MLX_MIXED(-, complex_t<T>, Real)
ANYMETAL_MLX_MIXED(/, Real, complex_t<T>)
#undef ANYMETAL_MLX_MIXED

#define ANYMETAL_MLX_ADD_TO(space)                                                    \
  template <typename T>                                                               \
  constexpr space complex_t<T>& operator+=(space complex_t<T>& sum, complex_t<T> z) { \
    sum.real = sum.real + z.real;                                                     \
    sum.imag = sum.imag + z.imag;                                                     \
    return sum;                                                                       \
  }
ANYMETAL_MLX_ADD_TO(thread)
ANYMETAL_MLX_ADD_TO(threadgroup)
ANYMETAL_MLX_ADD_TO(device)
#undef ANYMETAL_MLX_ADD_TO
