// <metal_integer>, less the functions that floats have too, which are in common.h.
#pragma once

namespace __metal::functions {

template <typename T>
using unsigned_of = __make_unsigned(T);
template <typename T>
constexpr int width = 8 * sizeof(T);

// The upper half of the product. No target has a vector instruction for 64 bits.
template <typename T>
T high_product(T x, T y) {
  if constexpr (sizeof(T) < 8) {
    using Wide = metal::conditional_t<sizeof(T) == 4, ulong, uint>;
    return T(Wide(x) * Wide(y) >> width<T>);
  } else {
    const ulong x0 = uint(x), x1 = ulong(x) >> 32, y0 = uint(y), y1 = ulong(y) >> 32;
    const ulong middle = x1 * y0 + (x0 * y0 >> 32);
    const ulong high = x1 * y1 + (middle >> 32) + ((x0 * y1 + uint(middle)) >> 32);
    return high - (x < 0 ? y : 0) - (y < 0 ? x : 0);
  }
}

// Adds in twice T's width. The sum fits T if its upper half only extends the lower one.
template <typename T>
T saturating_multiply_add(T x, T y, T z) {
  using U = unsigned_of<T>;
  const U low = U(ulong(x) * ulong(y) + ulong(z));
  const T high = T(ulong(high_product(x, y)) + (low < U(z)) - (z < 0));
  const T largest = U(-1) >> __is_signed(T);
  if (high == (T(low) < 0 ? T(-1) : T(0))) return low;
  return high < 0 ? ~largest : largest;
}

// Metal leaves a field that overhangs the word undefined. Shifts wrap, to keep that out of LLVM.
template <typename T>
T field(T x, uint offset, uint bits) {
  constexpr uint last = width<T> - 1;
  const T at_top = unsigned_of<T>(x) << ((width<T> - offset - bits) & last);
  return bits ? at_top >> ((width<T> - bits) & last) : 0;
}

template <typename T>
T with_field(T base, T insert, uint offset, uint bits) {
  using U = unsigned_of<T>;
  offset &= width<T> - 1;
  const U mask = field(U(-1), 0, bits) << offset;
  return (base & ~mask) | (U(insert) << offset & mask);
}

#if __METAL_STRICT && __METAL_SINCE(410)
// Of the lower half of T's bits, each moves to twice its position.
template <typename T>
T spread(T x) {
#pragma unroll
  for (int step = width<T> / 4; step; step /= 2)
    x = (x | x << step) & T(~0ul / ((1ul << step) + 1));
  return x;
}

// The inverse, which ignores the odd bits.
template <typename T>
T gathered(T x) {
#pragma unroll
  for (int step = 1; step < width<T> / 2; step *= 2) {
    x &= T(~0ul / ((1ul << step) + 1));
    x |= x >> step;
  }
  return x;
}
#endif

}  // namespace __metal::functions

#define __METAL_INTEGERS(Result, name, arity, ...)                        \
  __METAL_EACH_INTEGER(__METAL_SCALAR, Result, name, arity, __VA_ARGS__); \
  __METAL_VECTORS(integer, Result, name, arity)
#define __METAL_INTEGER_FUNCTION(name, ...) \
  __METAL_IF_USED(name, __METAL_INTEGERS)(same, name, __VA_ARGS__)

#if __METAL_STRICT
#define __METAL_WORDS(Result, name, arity, ...)           \
  __METAL_SCALAR(int, Result, name, arity, __VA_ARGS__);  \
  __METAL_SCALAR(uint, Result, name, arity, __VA_ARGS__); \
  __METAL_VECTORS(integer32, Result, name, arity)
#else
#define __METAL_WORDS __METAL_INTEGERS
#endif
#define __METAL_WORD_FUNCTION(name, ...) \
  __METAL_IF_USED(name, __METAL_WORDS)(same, name, __VA_ARGS__)

namespace metal {

#if __uses_absdiff
__METAL_INTEGERS(unsigned_of, absdiff, 2, __METAL_MAX(x, y) - __METAL_MIN(x, y));
#endif
__METAL_INTEGER_FUNCTION(addsat, 2, __builtin_elementwise_add_sat(x, y));
__METAL_INTEGER_FUNCTION(clz, 1, __builtin_clzg(__fn::unsigned_of<T>(x), __fn::width<T>));
__METAL_INTEGER_FUNCTION(ctz, 1, __builtin_ctzg(__fn::unsigned_of<T>(x), __fn::width<T>));
__METAL_INTEGER_FUNCTION(hadd, 2, (x & y) + ((x ^ y) >> 1));
__METAL_INTEGER_FUNCTION(madhi, 3, __fn::unsigned_of<T>(__fn::high_product(x, y)) + z);
__METAL_INTEGER_FUNCTION(madsat, 3, __fn::saturating_multiply_add(x, y, z));
__METAL_INTEGER_FUNCTION(mulhi, 2, __fn::high_product(x, y));
__METAL_INTEGER_FUNCTION(popcount, 1, __builtin_elementwise_popcount(x));
__METAL_INTEGER_FUNCTION(reverse_bits, 1, __builtin_elementwise_bitreverse(x));
__METAL_INTEGER_FUNCTION(rhadd, 2, (x | y) - ((x ^ y) >> 1));
__METAL_INTEGER_FUNCTION(rotate, 2, __builtin_elementwise_fshl(x, x, y));
__METAL_INTEGER_FUNCTION(subsat, 2, __builtin_elementwise_sub_sat(x, y));

// These are defined only for factors that fit 24 bits.
__METAL_WORD_FUNCTION(mad24, 3, x* y + z);
__METAL_WORD_FUNCTION(mul24, 2, x* y);

#if __uses_extract_bits
#define __METAL_EXTRACT(T, name) \
  inline T name(T x, uint offset, uint bits) { return __fn::field(x, offset, bits); }
__METAL_IF_STRICT(__METAL_EACH_INTEGER(__METAL_EXTRACT, extract_bits));
template <typename A, __fn::nothing... Never,
          typename T = __fn::integer<typename __fn::common<A>::type>>
T extract_bits(A value, uint offset, uint bits, Never...) {
  const T x = T(value);
  if constexpr (__metal::shape<T>::is_vector) {
    auto& [... a] = x;
    return T(__fn::field(a, offset, bits)...);
  } else {
    return __fn::field(x, offset, bits);
  }
}
#endif

#if __uses_insert_bits
#define __METAL_INSERT(T, name) \
  inline T name(T x, T y, uint offset, uint bits) { return __fn::with_field(x, y, offset, bits); }
__METAL_IF_STRICT(__METAL_EACH_INTEGER(__METAL_INSERT, insert_bits));
template <typename A, typename B, __fn::nothing... Never,
          typename T = __fn::integer<typename __fn::common<A, B>::type>>
T insert_bits(A base, B insert, uint offset, uint bits, Never...) {
  const T x = T(base), y = T(insert);
  if constexpr (__metal::shape<T>::is_vector) {
    __METAL_UNPACK_2;
    return T(__fn::with_field(a, b, offset, bits)...);
  } else {
    return __fn::with_field(x, y, offset, bits);
  }
}
#endif

#if __METAL_STRICT && __METAL_SINCE(410) && (__uses_interleave || __uses_deinterleave)
#define __METAL_INTERLEAVE(Half, Whole)                                                \
  inline Whole interleave(Half even, Half odd) {                                       \
    return __fn::spread<Whole>(even) | __fn::spread<Whole>(odd) << 1;                  \
  }                                                                                    \
  inline Whole interleave(vec<Half, 2> both) { return interleave(both.x, both.y); }    \
  inline vec<Half, 2> deinterleave(Whole x) {                                          \
    return vec<Half, 2>(Half(__fn::gathered(x)), Half(__fn::gathered<Whole>(x >> 1))); \
  }
__METAL_INTERLEAVE(uchar, ushort);
__METAL_INTERLEAVE(ushort, uint);
__METAL_INTERLEAVE(uint, ulong);
#endif

}  // namespace metal
