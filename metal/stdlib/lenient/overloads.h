// In version 0.1, layer 3 of functions/overloads.h took mixed scalars too.
#pragma once

namespace __metal::functions {

// What mixed arguments convert to: the vector among them, or else the type of their sum.
template <typename... A>
struct common {};
template <number A>
struct common<A> {
  using type = operand<A>;
};
template <typename T, typename Size, bool Packed>
struct common<vector<T, Size, Packed>> {
  using type = vector<T, Size, false>;
};
template <number A, number B>
struct common<A, B> {
  using type =
      metal::conditional_t<__is_same(A, B), operand<A>, decltype(operand<A>() + operand<B>())>;
};
template <typename A, typename B>
  requires requires { typename operands<A, B>::type; }
struct common<A, B> : operands<A, B> {};
template <typename A, typename B, typename C>
  requires requires { typename common<A, B>::type; }
struct common<A, B, C> : common<typename common<A, B>::type, C> {};

}  // namespace __metal::functions
