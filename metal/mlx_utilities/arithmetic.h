// Functions that Metal lacks and MLX adds.
#pragma once

#include <mlx_utilities/complex.h>
#include <mlx_utilities/types.h>

template <typename Count, typename Step>
inline Count ceildiv(Count count, Step step) {
  return Count((count + (step - 1)) / step);
}

inline float hypot(float x, float y) {
  if (isinf(x) || isinf(y)) return INFINITY;
  const float longer = fmax(fabs(x), fabs(y));
  if (longer == 0.0f) return fabs(x + y);  // fmax skips a NaN, which this keeps
  const float2 scaled = precise::divide(float2(x, y), float2(longer));
  return longer * precise::sqrt(dot(scaled, scaled));
}

inline float log1p(float x) {
  // Near 0, where adding 1 would round x away, log(1 + x) is 2 atanh(x / (2 + x)) by its series.
  if (!(fabs(x) < 0.25f)) return precise::log(1.0f + x);
  const float s = x / (2.0f + x), t = s * s;
  const float tail = t * (2.0f / 3 + t * (2.0f / 5 + t * (2.0f / 7 + t * (2.0f / 9))));
  return x - s * (x - tail);
}

#if __METAL_VERSION__ >= 310
inline bfloat log1p(bfloat x) { return bfloat(log1p(float(x))); }
#endif

inline complex64_t log1p(complex64_t z) {
  const float shifted = 1.0f + z.real;
  const bool is_small = fmax(fabs(z.real), fabs(z.imag)) < 0.375f;
  const float growth = fma(z.imag, z.imag, fma(z.real, z.real, 2.0f * z.real));  // |1 + z|^2 - 1
  return complex64_t(is_small ? log1p(growth) / 2 : precise::log(hypot(shifted, z.imag)),
                     precise::atan2(z.imag, shifted));
}

namespace anymetal_mlx {

template <typename To>
struct caster {
  template <typename From>
  static To cast(From value) {
    return To(value);
  }
};

// By the bits, since a GPU compares a subnormal number equal to zero.
template <>
struct caster<bool> {
  template <typename From>
  static bool cast(From value) {
    return bool(value);
  }
  static bool cast(float value) { return as_type<uint>(value) << 1 != 0; }
#if __METAL_VERSION__ >= 310
  static bool cast(bfloat value) { return ushort(as_type<ushort>(value) << 1) != 0; }
#endif
  static bool cast(complex64_t z) { return cast(z.real) || cast(z.imag); }
};

}  // namespace anymetal_mlx

template <typename To, typename From>
inline To cast_to(From value) {
  return anymetal_mlx::caster<To>::cast(value);
}
