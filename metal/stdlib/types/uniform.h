// <metal_uniform>. The back ends find uniform values by themselves, so the promise adds nothing.
#pragma once

#if __uses_uniform || __uses_make_uniform || __uses_remove_uniform || __uses_remove_uniform_t

namespace metal {

#if __uses_uniform
template <typename T>
using uniform = T;
#endif

template <typename T>
constexpr T make_uniform(T value) {
  return value;
}

#if __METAL_STRICT
template <typename T>
struct remove_uniform {
  using value_type = T;
};
template <typename T>
using remove_uniform_t = T;
#endif

}  // namespace metal

#endif
