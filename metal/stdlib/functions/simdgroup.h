// <metal_simdgroup> and <metal_quadgroup>. Shuffles move 32-bit words, and reductions work in float
// or in integers of at least 32 bits, so a target needs few air.* functions.
#pragma once

#if __METAL_STRICT &&                                                        \
    (__uses___is_valid_simdgroup_type || __uses___is_valid_quadgroup_type || \
     __uses___is_valid_simdgroup_integral_type || __uses___is_valid_quadgroup_integral_type)
#define __METAL_USES_GROUP_TESTS 1
#endif

#if __uses_simd_ || __uses_quad_ || __uses___metal_ || __METAL_USES_GROUP_TESTS

namespace __metal::functions {

template <typename T>
concept shared_integer = small_integer<T> || (lenient && whole<T>);
template <typename T>
concept shared_number = shared_integer<T> || has_maths<T>;

// Calls `Move` on each 32 bits of x.
template <auto Move, typename T, typename... Lanes>
T moved(T x, Lanes... lanes) {
  if constexpr (shape<T>::is_vector) {
    auto& [... a] = x;
    return T(moved<Move>(a, lanes...)...);
  } else if constexpr (sizeof(T) == 8) {
    return ulong(Move(uint(ulong(x) >> 32), lanes...)) << 32 | Move(uint(x), lanes...);
  } else {
    return from_word<T>(Move(to_word(x), lanes...));
  }
}

template <auto Move, typename T>
T moved_and_filled(T x, T y, ushort delta, ushort modulo) {
  if constexpr (shape<T>::is_vector) {
    __METAL_UNPACK_2;
    return T(moved_and_filled<Move>(a, b, delta, modulo)...);
  } else if constexpr (sizeof(T) == 8) {
    const ulong high = Move(uint(ulong(x) >> 32), uint(ulong(y) >> 32), delta, modulo);
    return high << 32 | Move(uint(x), uint(y), delta, modulo);
  } else {
    return from_word<T>(Move(to_word(x), to_word(y), delta, modulo));
  }
}

template <typename T>
using widened = metal::conditional_t<real<T>, float, decltype(+operand<T>())>;

// The threads for which a condition held, out of `Width`.
template <typename Bits, int Width>
class vote {
 public:
  using vote_t = Bits;

  constexpr explicit vote(vote_t bits = 0) : bits(bits) {}
  constexpr explicit operator vote_t() const { return bits; }
  constexpr bool all() const { return (bits & everyone) == everyone; }
  constexpr bool any() const { return (bits & everyone) != 0; }

 private:
  static constexpr vote_t everyone = (1ul << Width) - 1;
  vote_t bits;
};

}  // namespace __metal::functions

// Each of these declares an air.* function, and defines two of the same name. The one in
// __metal::groups takes any scalar or vector, as AIR does. Metal's has no bool, bfloat or 64 bits.

#define __METAL_SHUFFLE(name)                                                      \
  namespace __metal::air {                                                         \
  uint name(uint, ushort) __asm__("air." #name ".u.i32");                          \
  }                                                                                \
  namespace __metal::groups {                                                      \
  auto name(auto data, ushort lane) { return __fn::moved<air::name>(data, lane); } \
  }                                                                                \
  namespace metal {                                                                \
  template <__fn::shared_number T, __fn::nothing... Never>                         \
  T name(T data, ushort lane, Never...) {                                          \
    return __metal::groups::name(data, lane);                                      \
  }                                                                                \
  }

#define __METAL_OF_ONE(name, Kind)                \
  namespace metal {                               \
  template <__fn::Kind T, __fn::nothing... Never> \
  T name(T data, Never...) {                      \
    return __metal::groups::name(data);           \
  }                                               \
  }

#define __METAL_BROADCAST_FIRST(name)                           \
  namespace __metal::air {                                      \
  uint name(uint) __asm__("air." #name ".u.i32");               \
  }                                                             \
  namespace __metal::groups {                                   \
  auto name(auto data) { return __fn::moved<air::name>(data); } \
  }                                                             \
  __METAL_OF_ONE(name, shared_number)

#define __METAL_SHUFFLE_AND_FILL(name, width)                                           \
  namespace __metal::air {                                                              \
  uint name(uint, uint, ushort, ushort) __asm__("air." #name ".u.i32");                 \
  }                                                                                     \
  namespace __metal::groups {                                                           \
  auto name(auto data, decltype(data) filling, ushort delta, ushort modulo = width) {   \
    return __fn::moved_and_filled<air::name>(data, filling, delta, modulo);             \
  }                                                                                     \
  }                                                                                     \
  namespace metal {                                                                     \
  template <__fn::shared_number T, __fn::nothing... Never>                              \
  T name(T data, __METAL_IF_STRICT(T) __METAL_IF_LENIENT(enable_if_t<true, T>) filling, \
         ushort delta, ushort modulo = width, Never...) {                               \
    return __metal::groups::name(data, filling, delta, modulo);                         \
  }                                                                                     \
  }

// `sign` is AIR's letter for signed integers: "u" where they give the same bits as unsigned ones.
#define __METAL_REDUCTION(name, Kind, sign, longs)       \
  namespace __metal::air {                               \
  float name(float) __asm__("air." #name ".f32");        \
  int name(int) __asm__("air." #name "." sign ".i32");   \
  uint name(uint) __asm__("air." #name ".u.i32");        \
  long name(long) __asm__("air." #name "." sign ".i64"); \
  ulong name(ulong) __asm__("air." #name ".u.i64");      \
  }                                                      \
  namespace __metal::groups {                            \
  template <typename T>                                  \
    requires(longs || sizeof(scalar_of<T>) < 8)          \
  T name(T data) {                                       \
    using S = __fn::widened<scalar_of<T>>;               \
    if constexpr (shape<T>::is_vector) {                 \
      auto& [... a] = data;                              \
      return T(air::name(S(a))...);                      \
    } else {                                             \
      return T(air::name(S(data)));                      \
    }                                                    \
  }                                                      \
  }                                                      \
  __METAL_OF_ONE(name, Kind)

// Apple's headers have these under reserved names, and shaders use them.
#define __METAL_TYPE_TEST(name, Kind)    \
  template <typename T, typename = void> \
  struct name : bool_constant<__fn::Kind<__remove_cv(T)>> {};
#if __METAL_USES_GROUP_TESTS
namespace metal {
__METAL_TYPE_TEST(__is_valid_simdgroup_type, shared_number)
__METAL_TYPE_TEST(__is_valid_simdgroup_integral_type, shared_integer)
__METAL_TYPE_TEST(__is_valid_quadgroup_type, shared_number)
__METAL_TYPE_TEST(__is_valid_quadgroup_integral_type, shared_integer)
}  // namespace metal
#endif

#define __METAL_GROUP(Define, name, ...) \
  __METAL_IF_USED(name, Define)(name __VA_OPT__(, ) __VA_ARGS__)

#define __METAL_GROUP_FUNCTIONS(group, width, Bits, ballot_label, longs)                         \
  __METAL_GROUP(__METAL_SHUFFLE, group##_broadcast);                                             \
  __METAL_GROUP(__METAL_SHUFFLE, group##_shuffle);                                               \
  __METAL_GROUP(__METAL_SHUFFLE, group##_shuffle_down);                                          \
  __METAL_GROUP(__METAL_SHUFFLE, group##_shuffle_rotate_down);                                   \
  __METAL_GROUP(__METAL_SHUFFLE, group##_shuffle_rotate_up);                                     \
  __METAL_GROUP(__METAL_SHUFFLE, group##_shuffle_up);                                            \
  __METAL_GROUP(__METAL_SHUFFLE, group##_shuffle_xor);                                           \
  __METAL_GROUP(__METAL_BROADCAST_FIRST, group##_broadcast_first);                               \
  __METAL_GROUP(__METAL_SHUFFLE_AND_FILL, group##_shuffle_and_fill_down, width);                 \
  __METAL_GROUP(__METAL_SHUFFLE_AND_FILL, group##_shuffle_and_fill_up, width);                   \
  __METAL_GROUP(__METAL_REDUCTION, group##_and, shared_integer, "u", longs);                     \
  __METAL_GROUP(__METAL_REDUCTION, group##_or, shared_integer, "u", longs);                      \
  __METAL_GROUP(__METAL_REDUCTION, group##_xor, shared_integer, "u", longs);                     \
  __METAL_GROUP(__METAL_REDUCTION, group##_max, shared_number, "s", longs);                      \
  __METAL_GROUP(__METAL_REDUCTION, group##_min, shared_number, "s", longs);                      \
  __METAL_GROUP(__METAL_REDUCTION, group##_product, shared_number, "u", longs);                  \
  __METAL_GROUP(__METAL_REDUCTION, group##_sum, shared_number, "u", longs);                      \
  __METAL_GROUP(__METAL_REDUCTION, group##_prefix_exclusive_product, shared_number, "u", longs); \
  __METAL_GROUP(__METAL_REDUCTION, group##_prefix_exclusive_sum, shared_number, "u", longs);     \
  __METAL_GROUP(__METAL_REDUCTION, group##_prefix_inclusive_product, shared_number, "u", longs); \
  __METAL_GROUP(__METAL_REDUCTION, group##_prefix_inclusive_sum, shared_number, "u", longs);     \
  namespace __metal::air {                                                                       \
  Bits group##_ballot(bool) __asm__(ballot_label);                                               \
  }                                                                                              \
  namespace metal {                                                                              \
  using group##_vote = __fn::vote<Bits, width>;                                                  \
  bool group##_all(bool) __asm__("air." #group "_all");                                          \
  bool group##_any(bool) __asm__("air." #group "_any");                                          \
  bool group##_is_first() __asm__("air." #group "_is_first");                                    \
  inline bool group##_is_helper_thread() { return false; }                                       \
  inline group##_vote group##_ballot(bool condition) {                                           \
    return group##_vote(__metal::air::group##_ballot(condition));                                \
  }                                                                                              \
  inline group##_vote group##_active_threads_mask() { return group##_ballot(true); }             \
  }

__METAL_GROUP_FUNCTIONS(simd, 32, ulong, "air.simd_ballot.i64", true);
#if __uses_quad_
__METAL_GROUP_FUNCTIONS(quad, 4, ushort, "air.quad_ballot", false);
#endif

#endif
