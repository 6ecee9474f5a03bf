// metal::array_ref, a view of constant elements. T names their address space too.
#pragma once

#if __uses_array_ref || __uses_make_array_ref

namespace __metal {

template <typename A>
constexpr bool is_array = false;
template <typename T, size_t N>
constexpr bool is_array<metal::array<T, N>> = true;
template <typename A>
concept std_array = is_array<plain<A>>;

// The T of the array_ref for an element. `constant` keeps the const that it implies.
template <typename T>
using viewed = metal::conditional_t<__is_same(const T, constant typename without_space<T>::type),
                                    const T, __remove_const(T)>;

}  // namespace __metal

namespace metal {

template <typename T>
struct array_ref {
  constexpr array_ref() : __data(nullptr), __size(0) {}
  constexpr array_ref(const T& only) : __data(&only), __size(1) {}
  constexpr array_ref(const T* first, size_t count) : __data(first), __size(count) {}
  template <size_t N>
  constexpr array_ref(const T (&all)[N]) : __data(all), __size(N) {}
  template <__metal::std_array A>
    requires(__is_same(const __remove_pointer(decltype(declval<A&>().data())), const T))
  constexpr array_ref(A&& all) : __data(all.data()), __size(all.size()) {}

  constexpr size_t size() const { return __size; }
  constexpr bool empty() const { return __size == 0; }
  constexpr const T* data() const { return __data; }
  constexpr const T& operator[](size_t i) const { return __data[i]; }
  constexpr const T& front() const { return __data[0]; }
  constexpr const T& back() const { return __data[__size - 1]; }

  const T* __data;
  size_t __size;
};

template <typename T>
constexpr array_ref<__metal::viewed<T>> make_array_ref(T* first, size_t count) {
  return {first, count};
}
template <typename A>
constexpr auto make_array_ref(A&& all) {
  if constexpr (__metal::std_array<A>) {
    return make_array_ref(all.data(), all.size());
  } else if constexpr (__is_array(__remove_reference_t(A))) {
    return make_array_ref(&all[0], sizeof(all) / sizeof(all[0]));
  } else {
    return make_array_ref(&all, 1);
  }
}

}  // namespace metal

#endif
