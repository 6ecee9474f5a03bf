// <metal_relational>.
#pragma once

// These, and select, are the only functions that Metal has for bfloat.
#define __METAL_WIDENED_1 float(x)
#define __METAL_WIDENED_2 float(x), float(y)
#define __METAL_TESTS(name, arity, ...)                                                         \
  __METAL_EACH_FLOAT(__METAL_SCALAR, truth, name, arity, __VA_ARGS__);                          \
  __METAL_IF_STRICT(__METAL_SCALAR(bfloat, truth, name, arity, name(__METAL_WIDENED_##arity))); \
  __METAL_VECTORS(any_floating, truth, name, arity)
#define __METAL_TEST(name, ...) __METAL_IF_USED(name, __METAL_TESTS)(name, __VA_ARGS__)

#define __METAL_FOLD(name, op)                          \
  inline bool name(bool x) { return x; }                \
  template <int N, bool Packed>                         \
  bool name(__metal::vector<bool, char[N], Packed> x) { \
    auto& [... a] = x;                                  \
    return (... op a);                                  \
  }

#if __METAL_STRICT && __uses_select
namespace __metal::functions {
template <typename... A>
struct selected {};
template <typename A, typename B, typename Condition>
  requires(fits<Condition, alike<bool, typename common<A, B>::type>>)
struct selected<A, B, Condition> : common<A, B> {};
}  // namespace __metal::functions
#endif

namespace metal {

__METAL_TEST(isfinite, 1, __builtin_isfinite(x));
__METAL_TEST(isinf, 1, __builtin_isinf(x));
__METAL_TEST(isnan, 1, __builtin_isnan(x));
__METAL_TEST(isnormal, 1, __builtin_isnormal(x));
__METAL_TEST(isordered, 2, !(__builtin_isnan(x) | __builtin_isnan(y)));
__METAL_TEST(isunordered, 2, __builtin_isnan(x) | __builtin_isnan(y));
__METAL_TEST(signbit, 1, __builtin_bit_cast(conditional_t<sizeof(T) == 2, short, int>, x) < 0);

__METAL_IF_USED(all, __METAL_FOLD)(all, &);
__METAL_IF_USED(any, __METAL_FOLD)(any, |);

#if __METAL_STRICT && __uses_select
#define __METAL_SELECT_SCALAR(T, name) \
  inline T name(T no, T yes, bool condition) { return condition ? yes : no; }
#define __METAL_SELECT_VECTORS(family)                                                            \
  template <typename T, int N, typename = __fn::family<vec<T, N>>>                                \
  vec<T, N> select(vec<T, N> x, vec<T, N> y, vec<bool, N> z) {                                    \
    __METAL_UNPACK_3;                                                                             \
    return vec<T, N>((c ? b : a)...);                                                             \
  }                                                                                               \
  template <typename... A, typename T = __fn::family<typename __fn::selected<A...>::type>>        \
  T select(A... arguments) {                                                                      \
    return select(T(arguments...[0]), T(arguments...[1]), __fn::alike<bool, T>(arguments...[2])); \
  }
__METAL_SELECT_SCALAR(bool, select);
__METAL_SELECT_SCALAR(bfloat, select);
__METAL_EACH_INTEGER(__METAL_SELECT_SCALAR, select);
__METAL_EACH_FLOAT(__METAL_SELECT_SCALAR, select);
__METAL_SELECT_VECTORS(same);
#if __METAL_SINCE(320)
// With no other vector to compete, a vector of conditions is enough to choose the float one.
#define __METAL_SELECT_SINGLES                                        \
  __METAL_SELECT_SCALAR(float, select);                               \
  __METAL_SELECT_VECTORS(single);                                     \
  template <__metal::number A, __metal::number B, int N>              \
  vec<float, N> select(A no, B yes, vec<bool, N> conditions) {        \
    return select(vec<float, N>(no), vec<float, N>(yes), conditions); \
  }
__METAL_FAST_AND_PRECISE(select, __METAL_SELECT_SINGLES);
#endif
#endif

}  // namespace metal
