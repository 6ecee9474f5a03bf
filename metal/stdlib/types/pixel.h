// <metal_pixel>: types that hold a texture's pixel in a buffer, and convert to and from floats.
#pragma once

#if __METAL_USES_PIXELS

#include "small_float.h"

namespace __metal::functions {

// A field of rg11b10f. A negative value gives 0, and a finite one stays finite.
template <int Bits>
struct unsigned_float : small_float<5, Bits - 5> {
  static constexpr int bits = Bits;
  static constexpr uint infinity = 31 << (Bits - 5), mask = (1 << Bits) - 1;

  static float nearest(float x) { return __builtin_elementwise_roundeven(x); }
  static uint encode(float x) {
    const uint finite = __METAL_MIN(unsigned_float::code(x > 0 ? x : 0, nearest), infinity - 1);
    return x != x ? mask : x == INFINITY ? infinity : finite;
  }
  static float decode(uint word) {
    word &= mask;
    return word < infinity ? unsigned_float::value(word) : word == infinity ? INFINITY : NAN;
  }
};

// rgb9e5: three 9-bit integers and their power of two.
struct shared_exponent {
  static constexpr int bits = 32;
  using Word = uint;
  template <typename T>
  using components = vec<T, 3>;

  template <typename V>
  static uint pack(V pixel) {
    vec<float, 3> x(pixel);
    auto& [... a] = x;
    ((a = a > 0 ? __METAL_MIN(a, 511.0f * 128) : 0), ...);
    const auto scaled = [](float c, int field) __attribute__((nodebug)) {
      return uint(c * power_of_two(24 - field) + 0.5f);
    };
    const float largest = __METAL_MAX(__METAL_MAX(x.x, x.y), x.z);
    int field = __METAL_MAX(exponent_of(largest) + 16, 0);
    field += scaled(largest, field) == 512;
    return scaled(x.x, field) | scaled(x.y, field) << 9 | scaled(x.z, field) << 18 | field << 27;
  }
  template <typename T>
  static components<T> unpack(uint word) {
    const vec<float, 3> levels(word & 511, word >> 9 & 511, word >> 18 & 511);
    return components<T>(levels * power_of_two(int(word >> 27) - 24));
  }
};

// T is float or half, with as many components as the format. Half cannot hold a 16-bit level.
template <typename T, typename Format, int Alignment, bool HalfToo>
class pixel {
  using Scalar = scalar_of<T>;
  using Components = typename Format::template components<Scalar>;
  using Other = alike<metal::conditional_t<__is_same(Scalar, float), half, float>, T>;
  using Unit = metal::conditional_t<Alignment == 1, uchar,
                                    metal::conditional_t<Alignment == 2, ushort, uint>>;
  static_assert((made_of<T, float> || (HalfToo && made_of<T, half>)) &&
                    shape<T>::count == shape<Components>::count,
                "a pixel type has float components, as many as its format, or half if those are "
                "under 16 bits");

  Unit units[Format::bits / 8 / Alignment];

  auto word(this const auto& self) {
    auto& [... unit] = self.units;
    typename Format::Word result = 0, offset = 0;
    ((result |= decltype(result)(unit) << offset, offset += 8 * Alignment), ...);
    return result;
  }

 public:
  pixel() = default;
  pixel(T value) {
    const auto packed = Format::pack(Components(value));
    auto& [... unit] = units;
    int offset = 0;
    ((unit = Unit(packed >> offset), offset += 8 * Alignment), ...);
  }
  pixel& operator=(T value) { return *this = pixel(value); }

  operator T() const {
    const Components value = Format::template unpack<Scalar>(word());
    if constexpr (shape<T>::is_vector) {
      return value;
    } else {
      return value.x;
    }
  }
  explicit operator Other() const { return Other(operator T()); }

  bool operator==(const pixel& other) const { return word() == other.word(); }
  bool operator!=(const pixel& other) const { return word() != other.word(); }
};

template <typename T>
constexpr bool is_pixel = false;
template <typename T, typename Format, int Alignment, bool HalfToo>
constexpr bool is_pixel<pixel<T, Format, Alignment, HalfToo>> = true;

}  // namespace __metal::functions

#define __METAL_PIXEL(name, alignment, half_too, ...) \
  template <typename T>                               \
  using name = __fn::pixel<T, __fn::__VA_ARGS__, alignment, half_too>
#define __METAL_NORMALISED_PIXELS(bits, kind)                                                     \
  __METAL_PIXEL(r##bits##kind, bits / 8, bits == 8, format<__fn::kind<bits>>);                    \
  __METAL_PIXEL(rg##bits##kind, bits / 8, bits == 8, format<__fn::kind<bits>, __fn::kind<bits>>); \
  __METAL_PIXEL(rgba##bits##kind, bits / 8, bits == 8,                                            \
                format<__fn::kind<bits>, __fn::kind<bits>, __fn::kind<bits>, __fn::kind<bits>>)

namespace metal {

__METAL_NORMALISED_PIXELS(8, unorm);
__METAL_NORMALISED_PIXELS(8, snorm);
__METAL_NORMALISED_PIXELS(16, unorm);
__METAL_NORMALISED_PIXELS(16, snorm);
__METAL_PIXEL(srgba8unorm, 1, true, srgb_unorm4x8);
__METAL_PIXEL(rgb10a2, 4, true, unorm10a2);
__METAL_PIXEL(rg11b10f, 4, true,
              format<__fn::unsigned_float<11>, __fn::unsigned_float<11>, __fn::unsigned_float<10>>);
__METAL_PIXEL(rgb9e5, 4, true, shared_exponent);

__METAL_PROPERTY(is_pixel_data, __fn::is_pixel<__remove_cv(T)>)

}  // namespace metal

#endif
