// <metal_packed_numeric>: runs of 2-, 4- and 8-bit numbers. The first takes the lowest bits.
#pragma once

#if __METAL_SINCE(400) && __METAL_USES_PACKED_NUMERIC

#include "small_float.h"

namespace metal {

struct int4b_format {};
struct uint4b_format {};

#if __METAL_SINCE(410)
struct int2b_format {};
struct uint2b_format {};
struct metal_fp4_e2m1_format {};
struct metal_fp8_e4m3_format {};
struct metal_fp8_e5m2_format {};
struct metal_fp8_ue8m0_format {};

enum class rounding_mode {
  to_nearest_even,
  to_nearest_away,
  toward_zero,
  toward_pos_inf,
  toward_neg_inf,
};
enum class saturation_mode { none, saturate, symmetric_saturate };
#endif

}  // namespace metal

namespace __metal::functions {

// A format's width, and from Metal 4.1 its conversions if it has any.
template <typename Format>
struct numeric_format {
  static constexpr int bits = 0;
};
template <int Bits>
struct stored_only {
  static constexpr int bits = Bits;
};

#if __METAL_SINCE(410)
using metal::rounding_mode, metal::saturation_mode;

template <rounding_mode Mode>
float rounded(float x) {
  if constexpr (Mode == rounding_mode::to_nearest_even) return __builtin_elementwise_roundeven(x);
  if constexpr (Mode == rounding_mode::toward_zero) return __builtin_elementwise_trunc(x);
  if constexpr (Mode == rounding_mode::toward_pos_inf) return __builtin_elementwise_ceil(x);
  if constexpr (Mode == rounding_mode::toward_neg_inf) return __builtin_elementwise_floor(x);
  return __builtin_truncf(x + __builtin_copysignf(0x1.fffffep-2f, x));
}

template <bool Signed, int Bits>
struct integer_format : stored_only<Bits> {
  static constexpr auto rounding = rounding_mode::toward_zero;
  static constexpr auto saturation = saturation_mode::saturate;

  static float decode(uint code) {
    return field(metal::conditional_t<Signed, int, uint>(code), 0, Bits);
  }
  template <rounding_mode Rounding, saturation_mode Saturation>
  static uint encode(float x) {
    constexpr bool wraps = Saturation == saturation_mode::none;
    constexpr float most = wraps ? 0x1p30f : (1 << (Bits - Signed)) - 1;
    constexpr float least = wraps || Signed ? -most - (Saturation == saturation_mode::saturate) : 0;
    const float bounded = x == x ? __METAL_MIN(__METAL_MAX(x, least), most) : 0;
    return int(rounded<Rounding>(bounded)) & ((1 << Bits) - 1);
  }
};

// The code after `Largest` is infinity if the format has one. Any others above it are NaNs.
template <int ExponentBits, int FractionBits, uint Largest, bool HasInfinity>
struct float_format : stored_only<1 + ExponentBits + FractionBits> {
  using Magnitude = small_float<ExponentBits, FractionBits>;
  static constexpr uint sign = 1 << (ExponentBits + FractionBits);
  static constexpr bool has_nan = Largest < sign - 1;
  static constexpr auto rounding = rounding_mode::to_nearest_even;
  static constexpr auto saturation =
      HasInfinity ? saturation_mode::none : saturation_mode::saturate;

  static float decode(uint code) {
    const uint size = code & (sign - 1);
    const float special = HasInfinity && size == Largest + 1 ? INFINITY : NAN;
    const float value = size <= Largest ? Magnitude::value(size) : special;
    return code & sign ? -value : value;
  }
  template <rounding_mode Rounding, saturation_mode Saturation>
  static uint encode(float x) {
    const auto round = [x](float size) __attribute__((nodebug)) {
      return __builtin_fabsf(rounded<Rounding>(__builtin_copysignf(size, x)));
    };
    // Rounding toward zero never takes a finite value out of range.
    const bool overflows =
        has_nan && Saturation == saturation_mode::none && (round(0.75f) != 0 || __builtin_isinf(x));
    const uint size = __METAL_MIN(Magnitude::code(__builtin_fabsf(x), round), Largest + overflows);
    if (x != x) return has_nan ? sign - 1 : 0;
    return as_type<int>(x) < 0 ? size | sign : size;
  }
};
#else
template <bool Signed, int Bits>
using integer_format = stored_only<Bits>;
#endif

#define __METAL_NUMERIC_FORMAT(Format, ...) \
  template <>                               \
  struct numeric_format<Format> : __VA_ARGS__ {}
__METAL_NUMERIC_FORMAT(metal::int4b_format, integer_format<true, 4>);
__METAL_NUMERIC_FORMAT(metal::uint4b_format, integer_format<false, 4>);
#if __METAL_SINCE(410)
__METAL_NUMERIC_FORMAT(char, integer_format<true, 8>);
__METAL_NUMERIC_FORMAT(signed char, integer_format<true, 8>);
__METAL_NUMERIC_FORMAT(uchar, integer_format<false, 8>);
__METAL_NUMERIC_FORMAT(metal::int2b_format, stored_only<2>);
__METAL_NUMERIC_FORMAT(metal::uint2b_format, stored_only<2>);
__METAL_NUMERIC_FORMAT(metal::metal_fp4_e2m1_format, float_format<2, 1, 7, false>);
__METAL_NUMERIC_FORMAT(metal::metal_fp8_e4m3_format, float_format<4, 3, 126, false>);
__METAL_NUMERIC_FORMAT(metal::metal_fp8_e5m2_format, float_format<5, 2, 123, true>);
__METAL_NUMERIC_FORMAT(metal::metal_fp8_ue8m0_format, stored_only<8>);

// Metal converts 32 or 64 bits at a time.
template <typename Format, size_t N, typename T>
concept convertible_run =
    (numeric_format<Format>::bits * N == 32 || numeric_format<Format>::bits * N == 64) && real<T> &&
    requires { numeric_format<Format>::rounding; };
#endif

}  // namespace __metal::functions

namespace metal {

__METAL_PROPERTY(is_numeric_format, __is_class(T) && __fn::numeric_format<T>::bits != 0)

template <typename Format, size_t N>
struct packed_numeric_type {
  static constexpr int __bits = __fn::numeric_format<Format>::bits;
  static_assert(__bits != 0 && N >= 1 && N <= 32 && N * __bits % 8 == 0,
                "a packed_numeric_type has up to 32 numbers of a format, and fills whole bytes");
  using storage_type = packed_vec<uchar, N * __bits / 8>;

  packed_numeric_type() = default;
  explicit packed_numeric_type(storage_type storage) : __storage(storage) {}
  storage_type as_storage_type() const { return __storage; }

  uint __code(uint i) const {
    return __storage[i * __bits / 8] >> (i * __bits % 8) & ((1 << __bits) - 1);
  }
  static packed_numeric_type __from_codes(auto code) {
    storage_type bytes(uchar(0));
#pragma unroll
    for (uint i = 0; i < N; ++i) bytes[i * __bits / 8] |= code(i) << (i * __bits % 8);
    return packed_numeric_type(bytes);
  }

#if __METAL_SINCE(410)
  template <size_t K>
  packed_numeric_type<Format, K> extract(ushort start = 0) const {
    return packed_numeric_type<Format, K>::__from_codes(
        [&](uint i) __attribute__((nodebug)) { return __code((start + i) % N); });
  }
#endif

  storage_type __storage;
};

template <size_t N>
using packed_int4b = packed_numeric_type<int4b_format, N>;
template <size_t N>
using packed_uint4b = packed_numeric_type<uint4b_format, N>;

#if __METAL_SINCE(410)
template <typename T, typename Format, size_t N>
  requires __fn::convertible_run<Format, N, T>
vec<T, N> unpack(packed_numeric_type<Format, N> run) {
  vec<T, N> values;
  auto& [... value] = values;
  uint i = 0;
  ((value = T(__fn::numeric_format<Format>::decode(run.__code(i++)))), ...);
  return values;
}

template <typename Format, rounding_mode Rounding = __fn::numeric_format<Format>::rounding,
          saturation_mode Saturation = __fn::numeric_format<Format>::saturation, typename T,
          size_t N>
  requires __fn::convertible_run<Format, N, T>
packed_numeric_type<Format, N> pack(vec<T, N> values) {
  return packed_numeric_type<Format, N>::__from_codes([&](uint i) __attribute__((nodebug)) {
    return __fn::numeric_format<Format>::template encode<Rounding, Saturation>(values[i]);
  });
}
#endif

}  // namespace metal

#endif
