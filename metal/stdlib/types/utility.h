// The functions of <metal_utility>, and <metal_functional>.
#pragma once

namespace metal {

#if __uses_move
template <typename T>
constexpr remove_reference_t<T>&& move(T&& value) {
  return static_cast<remove_reference_t<T>&&>(value);
}
#endif

#if __METAL_SINCE(400) && __uses_as_const
template <typename T>
constexpr const T& as_const(T& value) {
  return value;
}
#endif

#define __METAL_FUNCTOR(name, op)                                 \
  template <typename T>                                           \
  struct name {                                                   \
    using first_argument_type = T;                                \
    using second_argument_type = T;                               \
    using result_type = T;                                        \
    T operator()(const T& a, const T& b) const { return a op b; } \
  }
#if __uses_plus || __uses_minus || __uses_multiplies || __uses_divides
__METAL_FUNCTOR(plus, +);
__METAL_FUNCTOR(minus, -);
__METAL_FUNCTOR(multiplies, *);
__METAL_FUNCTOR(divides, /);
#endif

}  // namespace metal
