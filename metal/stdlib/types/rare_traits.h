// Traits that few shaders use.
#pragma once

namespace metal {

#if __uses_is_enum || __uses_is_enum_v
__METAL_PROPERTY(is_enum, __is_enum(T))
#endif
#if __uses_is_function || __uses_is_function_v
__METAL_PROPERTY(is_function, __is_function(T))
#endif
#if __uses_is_lvalue_reference || __uses_is_lvalue_reference_v
__METAL_PROPERTY(is_lvalue_reference, __is_lvalue_reference(T))
#endif
#if __uses_is_class || __uses_is_class_v
__METAL_PROPERTY(is_class, __is_class(T) && !__metal::shape<__metal::plain<T>>::is_vector)
#endif
#if __uses_is_vector || __uses_is_vector_v
__METAL_PROPERTY(is_vector, __metal::shape<__metal::plain<T>>::is_vector)
#endif
#if __uses_remove_volatile || __uses_remove_volatile_t
__METAL_TRANSFORM(remove_volatile, __remove_volatile(T))
#endif
#if __uses_remove_pointer || __uses_remove_pointer_t
__METAL_TRANSFORM(remove_pointer, __remove_pointer(T))
#endif
#if __uses_underlying_type || __uses_underlying_type_t
__METAL_TRANSFORM(underlying_type, __underlying_type(T))
#endif
#if __uses_remove_addrspace || __uses_remove_addrspace_t
__METAL_TRANSFORM(remove_addrspace, typename __metal::without_space<T>::type)
#endif
#if __uses_make_scalar || __uses_make_scalar_t
__METAL_TRANSFORM(make_scalar, __metal::scalar_of<T>)
#endif
#if __uses_conjunction || __uses_conjunction_v
template <typename... T>
constexpr constant bool conjunction_v = (bool(T::value) && ...);
template <typename... T>
struct conjunction : bool_constant<conjunction_v<T...>> {};
#endif
#if __uses_disjunction || __uses_disjunction_v
template <typename... T>
constexpr constant bool disjunction_v = (bool(T::value) || ...);
template <typename... T>
struct disjunction : bool_constant<disjunction_v<T...>> {};
#endif
#if __uses__conjunction || __uses__disjunction
// Apple's headers have these two under reserved names, and shaders use them.
template <typename... T>
struct _conjunction : bool_constant<(bool(T::value) && ...)> {};
template <typename... T>
struct _disjunction : bool_constant<(bool(T::value) || ...)> {};
#endif
#if __uses_vec_elements
template <typename T, typename Shape = __metal::shape<__metal::plain<T>>>
struct vec_elements
    : conditional_t<__METAL_STRICT, integral_constant<size_t, Shape::is_vector ? Shape::count : 0>,
                    integral_constant<int, Shape::count>> {};
#endif
#if __uses_integer_sequence || __uses_index_sequence || __uses_make_integer_sequence || \
    __uses_make_index_sequence
template <typename T, T... I>
struct integer_sequence {
  using value_type = T;
  static constexpr size_t size() { return sizeof...(I); }
};
template <typename T, T N>
using make_integer_sequence = __make_integer_seq<integer_sequence, T, N>;
#if __METAL_SINCE(400)
template <size_t... I>
using index_sequence = integer_sequence<size_t, I...>;
template <size_t N>
using make_index_sequence = make_integer_sequence<size_t, N>;
#endif
#endif

#if __METAL_SINCE(400)
#if __uses_is_array || __uses_is_array_v
__METAL_PROPERTY(is_array, __is_array(T))
#endif
#if __uses_is_volatile || __uses_is_volatile_v
__METAL_PROPERTY(is_volatile, __is_volatile(T))
#endif
#if __uses_remove_extent || __uses_remove_extent_t
__METAL_TRANSFORM(remove_extent, __remove_extent(T))
#endif
#if __uses_add_pointer || __uses_add_pointer_t
__METAL_TRANSFORM(add_pointer, __add_pointer(T))
#endif
#if __uses_add_const || __uses_add_const_t
__METAL_TRANSFORM(add_const, const T)
#endif
#if __uses_decay || __uses_decay_t
template <typename T>
struct decay {
  using type = decltype(__metal::__by_value(declval<T>()));
};
#endif
#if __uses_common_type || __uses_common_type_t
template <typename T, typename... Rest>
struct common_type {
  using type = __metal::plain<T>;
};
template <typename T, typename U, typename... Rest>
struct common_type<T, U, Rest...>
    : common_type<decltype(true ? declval<T>() : declval<U>()), Rest...> {};
template <typename... T>
using common_type_t = typename common_type<T...>::type;
#endif
#if __uses_is_constructible || __uses_is_constructible_v
template <typename T, typename... A>
constexpr constant bool is_constructible_v = __is_constructible(T, A...);
template <typename T, typename... A>
struct is_constructible : bool_constant<is_constructible_v<T, A...>> {};
#endif
#endif

#if __METAL_STRICT && (__uses_is_metal_buffer || __uses_is_metal_buffer_v)
template <typename T, typename Pointee = __remove_pointer(__remove_reference_t(T)),
          typename Bare = typename __metal::without_space<Pointee>::type>
constexpr bool __binds_buffer = !__is_same(T, Pointee) && (__is_same(Pointee, device Bare) ||
                                                           __is_same(Pointee, constant Bare));
__METAL_PROPERTY(is_metal_buffer, __binds_buffer<T>)
#endif
#if __METAL_STRICT && (__uses_is_metal_buffer_pointee || __uses_is_metal_buffer_pointee_v)
__METAL_PROPERTY(is_metal_buffer_pointee, __is_object(T) || __is_void(T))
#endif

#if __METAL_STRICT && __METAL_SINCE(320) && (__uses_remove_coherent || __uses_remove_coherent_t)
__METAL_TRANSFORM(remove_coherent, T)
#endif

#if __METAL_STRICT && __METAL_SINCE(400)
#if __uses_is_abstract || __uses_is_abstract_v
__METAL_PROPERTY(is_abstract, __is_abstract(T))
#endif
#if __uses_is_default_constructible || __uses_is_default_constructible_v
__METAL_PROPERTY(is_default_constructible, __is_constructible(T))
#endif
#if __uses_is_nothrow_constructible || __uses_is_nothrow_constructible_v
template <typename T, typename... A>
constexpr constant bool is_nothrow_constructible_v = __is_constructible(T, A...);
template <typename T, typename... A>
struct is_nothrow_constructible : bool_constant<is_nothrow_constructible_v<T, A...>> {};
#endif
#endif

}  // namespace metal
