// Floating-point formats of under 16 bits, without their sign, infinities or NaNs.
#pragma once

namespace __metal::functions {

inline float power_of_two(int exponent) { return as_type<float>((exponent + 127) << 23); }
inline int exponent_of(float positive) { return (as_type<int>(positive) >> 23) - 127; }

template <int ExponentBits, int FractionBits>
struct small_float {
  static constexpr int least = 2 - (1 << (ExponentBits - 1));  // the smallest normal exponent

  static float value(uint code) {
    const int field = code >> FractionBits, steps = __METAL_MAX(field - 1, 0);
    return int(code - (steps << FractionBits)) * power_of_two(least + steps - FractionBits);
  }

  // A code beyond the format's largest shows an overflow. `round` gives a whole number.
  static uint code(float positive, auto round) {
    const float bounded = __METAL_MIN(positive, 0x1p40f);
    const int exponent = __METAL_MAX(exponent_of(bounded), least);
    const float fraction = round(bounded * power_of_two(FractionBits - exponent));
    return ((exponent - least) << FractionBits) + int(fraction);
  }
};

}  // namespace __metal::functions
