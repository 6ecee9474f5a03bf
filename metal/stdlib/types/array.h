// metal::array, an aggregate whose elements stay in the address space of the whole.
#pragma once

namespace metal {

template <typename T, size_t N>
struct array {
  T __elements[N ? N : 1];

  constexpr size_t size() const { return N; }
  constexpr size_t max_size() const { return N; }
  constexpr bool empty() const { return N == 0; }

  constexpr auto& operator[](this auto&& self, size_t i) { return self.__elements[i]; }
  constexpr auto& front(this auto&& self) { return self.__elements[0]; }
  constexpr auto& back(this auto&& self) { return self.__elements[N - 1]; }
  constexpr auto* data(this auto&& self) { return self.__elements; }

#ifdef __METAL_LENIENT__
  using value_type = T;
  using size_type = size_t;
  using difference_type = ptrdiff_t;

  constexpr auto* begin(this auto&& self) { return self.__elements; }
  constexpr auto* end(this auto&& self) { return self.__elements + N; }

  constexpr void fill(T value) {
    for (size_t i = 0; i < N; ++i) __elements[i] = value;
  }
#endif
};

}  // namespace metal
