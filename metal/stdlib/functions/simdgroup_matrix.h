// <metal_simdgroup_matrix>. Each of a SIMD group's 32 threads holds two of the 64 elements.
#pragma once

#if __uses_simdgroup_matrix || __uses_simdgroup_float8x8 || __uses_simdgroup_half8x8 || \
    __uses_simdgroup_bfloat8x8 || __uses_make_filled_simdgroup_matrix ||                \
    __uses_is_simdgroup_matrix_element

namespace __metal::air {

template <typename T>
using pair = T __attribute__((ext_vector_type(2)));

#define __METAL_MATRIX_LABEL(rest) __asm__("air.simdgroup_matrix_8x8_" rest)
#define __METAL_MATRIX_ACCESS(T, type, space, number)                             \
  pair<T> load(const space T*, ulong stride, pair<ulong> origin, bool transpose)  \
      __METAL_MATRIX_LABEL("load.v2" type ".p" number type);                      \
  void store(pair<T>, space T*, ulong stride, pair<ulong> origin, bool transpose) \
      __METAL_MATRIX_LABEL("store.v2" type ".p" number type);
#define __METAL_MATRIX_CALLS(T, type)                                     \
  __METAL_MATRIX_ACCESS(T, type, device, "1");                            \
  __METAL_MATRIX_ACCESS(T, type, threadgroup, "3");                       \
  pair<T> diagonal(T) __METAL_MATRIX_LABEL("init_diag.v2" type "." type); \
  pair<float> multiply_accumulate(pair<T>, pair<T>, pair<float>)          \
      __METAL_MATRIX_LABEL("multiply_accumulate.v2f32.v2" type ".v2" type ".v2f32");

__METAL_MATRIX_CALLS(float, "f32");
__METAL_MATRIX_CALLS(half, "f16");
__METAL_MATRIX_CALLS(bfloat, "bf16");

template <typename To, typename From>
pair<To> paired(vec<From, 2> x) {
  return {To(x.x), To(x.y)};
}
template <typename To, typename Pair>
vec<To, 2> unpaired(Pair x) {
  return vec<To, 2>(To(x.x), To(x.y));
}

}  // namespace __metal::air

namespace metal {

template <typename T, int Columns, int Rows = Columns>
struct simdgroup_matrix {
  static_assert(__is_floating_point(T) && Columns == 8 && Rows == 8,
                "a simdgroup_matrix has 8 x 8 elements of half, bfloat or float");
  using storage_type = vec<T, 2>;

  simdgroup_matrix() = default;
  explicit(__METAL_STRICT) simdgroup_matrix(T diagonal)
      : __elements(__metal::air::unpaired<T>(__metal::air::diagonal(diagonal))) {}

  template <typename Self>
  auto& thread_elements(this Self&& self) {
    return self.__elements;
  }

  storage_type __elements;
};

using simdgroup_half8x8 = simdgroup_matrix<half, 8, 8>;
using simdgroup_float8x8 = simdgroup_matrix<float, 8, 8>;
#if __METAL_SINCE(310)
using simdgroup_bfloat8x8 = simdgroup_matrix<bfloat, 8, 8>;
#endif

template <typename T, int Columns, int Rows = Columns>
simdgroup_matrix<T, Columns, Rows> make_filled_simdgroup_matrix(T value) {
  simdgroup_matrix<T, Columns, Rows> result;
  result.__elements = value;
  return result;
}

#define __METAL_LOAD_AND_STORE(space)                                                         \
  template <typename T, int Columns, int Rows>                                                \
  void simdgroup_load(simdgroup_matrix<T, Columns, Rows>& d, const space T* source,           \
                      ulong elements_per_row = Columns, ulong2 origin = 0,                    \
                      bool transpose = false) {                                               \
    d.__elements = __metal::air::unpaired<T>(__metal::air::load(                              \
        source, elements_per_row, __metal::air::paired<ulong>(origin), transpose));           \
  }                                                                                           \
  template <typename T, int Columns, int Rows>                                                \
  void simdgroup_store(simdgroup_matrix<T, Columns, Rows> a, space T* destination,            \
                       ulong elements_per_row = Columns, ulong2 origin = 0,                   \
                       bool transpose = false) {                                              \
    __metal::air::store(__metal::air::paired<T>(a.__elements), destination, elements_per_row, \
                        __metal::air::paired<ulong>(origin), transpose);                      \
  }
__METAL_LOAD_AND_STORE(device);
__METAL_LOAD_AND_STORE(threadgroup);

// Sums are kept in float. Factors keep their type if they share one, for targets with tensor cores.
template <typename D, typename A, typename B, typename C, int Columns, int Rows, int K>
void simdgroup_multiply_accumulate(simdgroup_matrix<D, Columns, Rows>& d,
                                   simdgroup_matrix<A, K, Rows> a,
                                   simdgroup_matrix<B, Columns, K> b,
                                   simdgroup_matrix<C, Columns, Rows> c) {
  using namespace __metal::air;
  using Factor = conditional_t<__is_same(A, B), A, float>;
  d.__elements = unpaired<D>(multiply_accumulate(
      paired<Factor>(a.__elements), paired<Factor>(b.__elements), paired<float>(c.__elements)));
}

template <typename D, typename A, typename B, int Columns, int Rows, int K>
void simdgroup_multiply(simdgroup_matrix<D, Columns, Rows>& d, simdgroup_matrix<A, K, Rows> a,
                        simdgroup_matrix<B, Columns, K> b) {
  simdgroup_multiply_accumulate(d, a, b, make_filled_simdgroup_matrix<float, Columns, Rows>(0));
}

template <typename T, typename U, int Columns, int Rows, int K>
simdgroup_matrix<T, Columns, Rows> operator*(simdgroup_matrix<T, K, Rows> a,
                                             simdgroup_matrix<U, Columns, K> b) {
  simdgroup_matrix<T, Columns, Rows> d;
  simdgroup_multiply(d, a, b);
  return d;
}

#if __METAL_STRICT
template <typename T, typename U, int N>
simdgroup_matrix<T, N, N>& operator*=(simdgroup_matrix<T, N, N>& a, simdgroup_matrix<U, N, N> b) {
  return a = a * b;
}

template <typename T>
struct is_simdgroup_matrix_element : bool_constant<__is_floating_point(T)> {};
#endif

}  // namespace metal

#endif
