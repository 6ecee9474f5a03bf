// The names and overloads that version 0.1 had and Apple's library lacks. A shader that declares
// one of the traits itself gets its own: the front end then leaves `__uses_NAME` undefined.
#pragma once

namespace metal {

#if __uses_is_void || __uses_is_void_v
__METAL_PROPERTY(is_void, __is_void(T))
#endif
#if __uses_is_union || __uses_is_union_v
__METAL_PROPERTY(is_union, __is_union(T))
#endif
#if __uses_is_reference || __uses_is_reference_v
__METAL_PROPERTY(is_reference, __is_reference(T))
#endif
#if __uses_is_rvalue_reference || __uses_is_rvalue_reference_v
__METAL_PROPERTY(is_rvalue_reference, __is_rvalue_reference(T))
#endif
#if __uses_is_object || __uses_is_object_v
__METAL_PROPERTY(is_object, __is_object(T))
#endif
#if __uses_is_trivially_copyable || __uses_is_trivially_copyable_v
__METAL_PROPERTY(is_trivially_copyable, __is_trivially_copyable(T))
#endif
#if __uses_is_standard_layout || __uses_is_standard_layout_v
__METAL_PROPERTY(is_standard_layout, __is_standard_layout(T))
#endif
#if __uses_is_aggregate || __uses_is_aggregate_v
__METAL_PROPERTY(is_aggregate, __is_aggregate(T))
#endif
#if __uses_is_packed_vector || __uses_is_packed_vector_v
__METAL_PROPERTY(is_packed_vector, __metal::shape<__metal::plain<T>>::is_packed)
#endif
#if __uses_is_base_of || __uses_is_base_of_v
__METAL_RELATION(is_base_of)
#endif
#if __uses_is_assignable || __uses_is_assignable_v
__METAL_RELATION(is_assignable)
#endif
#if __uses_remove_all_extents || __uses_remove_all_extents_t
__METAL_TRANSFORM(remove_all_extents, __remove_all_extents(T))
#endif
#if __uses_add_lvalue_reference || __uses_add_lvalue_reference_t
__METAL_TRANSFORM(add_lvalue_reference, __add_lvalue_reference(T))
#endif
#if __uses_add_rvalue_reference || __uses_add_rvalue_reference_t
__METAL_TRANSFORM(add_rvalue_reference, __add_rvalue_reference(T))
#endif
#if __uses_add_volatile || __uses_add_volatile_t
__METAL_TRANSFORM(add_volatile, volatile T)
#endif
#if __uses_add_cv || __uses_add_cv_t
__METAL_TRANSFORM(add_cv, const volatile T)
#endif
#if __uses_remove_cvref || __uses_remove_cvref_t
__METAL_TRANSFORM(remove_cvref, __metal::plain<T>)
#endif
#if __uses_type_identity || __uses_type_identity_t
__METAL_TRANSFORM(type_identity, T)
#endif
#if __uses_void_t
template <typename...>
using void_t = void;
#endif
#if __uses_negation || __uses_negation_v
__METAL_PROPERTY(negation, !bool(T::value))
#endif
#if __uses_decay_t
template <typename T>
using decay_t = typename decay<T>::type;
#endif

#if __uses_atomic_
using atomic_long = atomic<long>;
#endif

constexpr mem_flags& operator|=(mem_flags& a, mem_flags b) { return a = a | b; }
constexpr mem_flags& operator&=(mem_flags& a, mem_flags b) { return a = a & b; }

#if __uses_select
inline float select(float no, float yes, bool condition) { return condition ? yes : no; }

// Unlike arithmetic, this keeps bool and bfloat as they are.
template <typename A, typename B, __fn::nothing... Never,
          typename Common = typename __fn::common<A, B>::type,
          typename T = conditional_t<__is_same(A, B), typename __metal::shape<A>::unpacked, Common>>
T select(A no, B yes, bool condition, Never...) {
  const T x = no, y = yes;
  if constexpr (__metal::shape<T>::is_vector) {
    __METAL_UNPACK_2;
    return T((condition ? b : a)...);
  } else {
    return condition ? y : x;
  }
}

template <typename A, typename B, int N, bool Packed, __fn::nothing... Never,
          typename T = vec<__metal::scalar_of<typename __fn::common<A, B>::type>, N>>
  requires(__is_convertible(A, T) && __is_convertible(B, T))
T select(A no, B yes, __metal::vector<bool, char[N], Packed> z, Never...) {
  const T x = no, y = yes;
  __METAL_UNPACK_3;
  return T((c ? b : a)...);
}
#endif

// The empty pack lets a shader's own `swap` win.
template <typename T, typename... Never>
constexpr void swap(T& a, T& b, Never...) {
  const auto first = a;
  a = b;
  b = first;
}

}  // namespace metal
