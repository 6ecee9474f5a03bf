// <metal_pack>. The first component takes the lowest bits.
#pragma once

#if __uses_pack_ || __uses_unpack_ || __METAL_USES_PIXELS

namespace __metal::functions {

// One component's encoding: the number that 1.0 becomes, in a field of some bits.
template <bool Signed, int Bits>
struct normalised {
  static constexpr int bits = Bits;
  static constexpr float one = (1 << (Bits - Signed)) - 1;

  static uint encode(float x) {
    const float bounded = x == x ? __METAL_MIN(__METAL_MAX(x, Signed ? -1.0f : 0.0f), 1.0f) : 0;
    return int(__builtin_elementwise_roundeven(bounded * one)) & ((1 << Bits) - 1);
  }
  static float decode(uint word) {
    using Integer = metal::conditional_t<Signed, int, uint>;
    return __METAL_MAX(int(field(Integer(word), 0, Bits)) / one, -1.0f);
  }
};
template <int Bits>
using unorm = normalised<false, Bits>;
template <int Bits>
using snorm = normalised<true, Bits>;

struct srgb : unorm<8> {
  static uint encode(float x) {
    return unorm<8>::encode(x < 0.0031308f ? 12.92f * x : 1.055f * air::powr(x, 1 / 2.4f) - 0.055f);
  }
  static float decode(uint word) {
    const float x = unorm<8>::decode(word);
    return x <= 0.04045f ? x / 12.92f : air::powr((x + 0.055f) / 1.055f, 2.4f);
  }
};

template <typename... Fields>
struct format {
  template <typename T>
  using components = vec<T, sizeof...(Fields)>;

  static constexpr int bits = (Fields::bits + ...);
  using Word = metal::conditional_t<(bits > 32), ulong, uint>;

  template <typename V>
  static Word pack(V x) {
    auto& [... a] = x;
    Word word = 0, offset = 0;
    ((word |= Word(Fields::encode(a)) << offset, offset += Fields::bits), ...);
    return word;
  }
  template <typename T>
  static components<T> unpack(Word word) {
    components<T> x;
    auto& [... a] = x;
    ((a = Fields::decode(word), word >>= Fields::bits), ...);
    return x;
  }
};

using unorm4x8 = format<unorm<8>, unorm<8>, unorm<8>, unorm<8>>;
using snorm4x8 = format<snorm<8>, snorm<8>, snorm<8>, snorm<8>>;
using srgb_unorm4x8 = format<srgb, srgb, srgb, unorm<8>>;
using unorm2x16 = format<unorm<16>, unorm<16>>;
using snorm2x16 = format<snorm<16>, snorm<16>>;
using unorm10a2 = format<unorm<10>, unorm<10>, unorm<10>, unorm<2>>;
using snorm10a2 = format<snorm<10>, snorm<10>, snorm<10>, snorm<2>>;
using unorm565 = format<unorm<5>, unorm<6>, unorm<5>>;

}  // namespace __metal::functions

#define __METAL_PACK(T, Word, name) \
  inline Word pack_##T##_to_##name(__fn::name::components<T> x) { return __fn::name::pack(x); }
#define __METAL_UNPACK(T, Word, name, unpack_name)                            \
  inline __fn::name::components<T> unpack_##unpack_name##_to_##T(Word word) { \
    return __fn::name::unpack<T>(word);                                       \
  }
#define __METAL_FORMAT_OF(T, Word, name, unpack_name)                 \
  __METAL_IF_USED(pack_##T##_to_##name, __METAL_PACK)(T, Word, name); \
  __METAL_IF_USED(unpack_##unpack_name##_to_##T, __METAL_UNPACK)(T, Word, name, unpack_name)
#define __METAL_FORMAT(...)             \
  __METAL_FORMAT_OF(half, __VA_ARGS__); \
  __METAL_FORMAT_OF(float, __VA_ARGS__)

namespace metal {
__METAL_FORMAT(uint, unorm4x8, unorm4x8);
__METAL_FORMAT(uint, snorm4x8, snorm4x8);
__METAL_FORMAT(uint, srgb_unorm4x8, unorm4x8_srgb);
__METAL_FORMAT(uint, unorm2x16, unorm2x16);
__METAL_FORMAT(uint, snorm2x16, snorm2x16);
__METAL_FORMAT(uint, unorm10a2, unorm10a2);
#if __METAL_SINCE(400)
__METAL_FORMAT(uint, snorm10a2, snorm10a2);
#endif
__METAL_FORMAT(ushort, unorm565, unorm565);
}  // namespace metal

#endif
