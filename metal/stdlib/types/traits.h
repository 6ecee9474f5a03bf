// <metal_type_traits> and <metal_utility>. A vector has the arithmetic traits of its components.
#pragma once

namespace __metal {

// Size is char[N]: unlike a template argument, an array bound is deduced as any integer type, so
// `template <typename T, ushort N> void f(vec<T, N>)` works as it does in Metal.
template <typename T, typename Size, bool Packed>
struct vector;

// What a type is made of: `scalar`, `count`, and `unpacked`, the type that arithmetic on it gives.
template <typename T>
struct shape {
  using scalar = T;
  using unpacked = T;
  static constexpr int count = 1;
  static constexpr bool is_vector = false, is_packed = false;
};

template <typename T, int N, bool Packed>
struct shape<vector<T, char[N], Packed>> {
  using scalar = T;
  using unpacked = vector<T, char[N], false>;
  static constexpr int count = N;
  static constexpr bool is_vector = true, is_packed = Packed;
};

// A value's type without const, volatile, reference or address space.
template <typename T>
T __by_value(T);
template <typename T>
struct without_space {
  using type = T;
};
template <typename T>
struct without_space<device T> {
  using type = T;
};
template <typename T>
struct without_space<threadgroup T> {
  using type = T;
};
template <typename T>
struct without_space<__attribute__((address_space(4))) T> {
  using type = __remove_const(T);
};
template <typename T>
using plain = __remove_cv(typename without_space<__remove_reference_t(T)>::type);

// clang has no conversion between half and bfloat, and float holds both exactly.
template <typename T>
constexpr bool is_narrow_float = __is_same(T, half) || __is_same(T, bfloat);
template <typename T>
constexpr decltype(auto) __widened(T&& value) {
  if constexpr (is_narrow_float<plain<T>>) {
    return float(value);
  } else {
    return static_cast<T&&>(value);
  }
}
template <typename To, typename From>
using via =
    __type_pack_element<is_narrow_float<To> && is_narrow_float<From> && !__is_same(To, From), From,
                        float>;

template <typename T>
using scalar_of = typename shape<__remove_cv(typename without_space<T>::type)>::scalar;

template <typename T, typename Model>
concept exactly = __is_same(T, Model);

}  // namespace __metal

namespace metal {

template <typename T, T Value>
struct integral_constant {
  static constexpr constant T value = Value;
  using value_type = T;
  using type = integral_constant;
#ifdef __METAL_LENIENT__
  constexpr operator T() const { return Value; }
  constexpr T operator()() const { return Value; }
#endif
};
template <bool Value>
using bool_constant = integral_constant<bool, Value>;
using true_type = bool_constant<true>;
using false_type = bool_constant<false>;

template <bool Condition, typename T = void>
struct enable_if {};
template <typename T>
struct enable_if<true, T> {
  using type = T;
};
template <bool Condition, typename T = void>
using enable_if_t = typename enable_if<Condition, T>::type;

template <bool Condition, typename T, typename F>
struct conditional {
  using type = T;
};
template <typename T, typename F>
struct conditional<false, T, F> {
  using type = F;
};
template <bool Condition, typename T, typename F>
using conditional_t = typename conditional<Condition, T, F>::type;

template <typename T>
__add_rvalue_reference(T) declval();

#define __METAL_PROPERTY(name, ...)               \
  template <typename T>                           \
  constexpr constant bool name##_v = __VA_ARGS__; \
  template <typename T>                           \
  struct name : bool_constant<name##_v<T>> {};
#define __METAL_RELATION(name)                       \
  template <typename T, typename U>                  \
  constexpr constant bool name##_v = __##name(T, U); \
  template <typename T, typename U>                  \
  struct name : bool_constant<name##_v<T, U>> {};
#define __METAL_TRANSFORM(name, ...) \
  template <typename T>              \
  struct name {                      \
    using type = __VA_ARGS__;        \
  };                                 \
  template <typename T>              \
  using name##_t = typename name<T>::type;

__METAL_PROPERTY(is_integral, __is_integral(__metal::scalar_of<T>))
__METAL_PROPERTY(is_floating_point, __is_floating_point(__metal::scalar_of<T>))
__METAL_PROPERTY(is_arithmetic, __is_arithmetic(__metal::scalar_of<T>))
__METAL_PROPERTY(is_signed, __is_signed(__metal::scalar_of<T>))
__METAL_PROPERTY(is_unsigned, __is_unsigned(__metal::scalar_of<T>))
__METAL_PROPERTY(is_scalar, __is_scalar(T))
__METAL_PROPERTY(is_const, __is_const(T))
__METAL_PROPERTY(is_pointer, __is_pointer(T))
__METAL_RELATION(is_same)
__METAL_RELATION(is_convertible)
__METAL_TRANSFORM(remove_const, __remove_const(T))
__METAL_TRANSFORM(remove_cv, __remove_cv(T))
__METAL_TRANSFORM(remove_reference, __remove_reference_t(T))

template <typename T>
struct make_unsigned {
  using type = __make_unsigned(T);
};
template <>
struct make_unsigned<bool> {
  using type = bool;
};
template <typename T, typename Size, bool Packed>
struct make_unsigned<__metal::vector<T, Size, Packed>> {
  using type = __metal::vector<typename make_unsigned<T>::type, Size, Packed>;
};
template <typename T>
using make_unsigned_t = typename make_unsigned<T>::type;

template <typename T>
struct make_signed {
  using type = conditional_t<!__METAL_STRICT && sizeof(T) == 1, char, __make_signed(T)>;
};
template <typename T>
  requires(__METAL_STRICT == 1 && __is_signed(T))
struct make_signed<T> {
  using type = __remove_cv(T);
};
template <typename T, typename Size, bool Packed>
struct make_signed<__metal::vector<T, Size, Packed>> {
  using type = __metal::vector<typename make_signed<T>::type, Size, Packed>;
};
template <typename T>
using make_signed_t = typename make_signed<T>::type;

}  // namespace metal
