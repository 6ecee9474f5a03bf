// What a vector has only if the shader names it: swizzles, packed names and some operators.
#pragma once

namespace __metal {

// The front end defines __METAL_SWIZZLES_N as a list of these: one for each swizzle that the shader
// names and that needs N components. A swizzle that repeats a component cannot be assigned to,
// nor can one of a temporary, since `auto&` does not bind to that. Its value is a copy, and const
// so that no write to it is lost.
#ifdef __METAL_LENIENT__
#define __METAL_COPY
#else
#define __METAL_COPY const
#endif
template <typename T>
concept changeable = !__is_const(T);
#define __METAL_ALIAS(name, c)                                    \
  constexpr T __get_##name(this const auto& self) { return c; }   \
  constexpr T __put_##name(this changeable auto& self, T value) { \
    c = value;                                                    \
    return value;                                                 \
  }                                                               \
  __declspec(property(get = __get_##name, put = __put_##name)) T name;
#define __METAL_GETTER(name, N, ...)                                     \
  constexpr __METAL_COPY vec<T, N> __get_##name(this const auto& self) { \
    return vec<T, N>(__VA_ARGS__);                                       \
  }
#define __METAL_REPEATING_SWIZZLE(name, N, ...) \
  __METAL_GETTER(name, N, __VA_ARGS__) __declspec(property(get = __get_##name)) vec<T, N> name;
#define __METAL_SWIZZLE(name, N, ...)                                             \
  __METAL_GETTER(name, N, __VA_ARGS__)                                            \
  constexpr vec<T, N> __put_##name(this changeable auto& self, vec<T, N> value) { \
    __scatter(value, __VA_ARGS__);                                                \
    return value;                                                                 \
  }                                                                               \
  __declspec(property(get = __get_##name, put = __put_##name)) vec<T, N> name;

template <typename V, typename... T>
constexpr void __scatter(const V& from, T&... to) {
  auto& [... c] = from;
  ((to = c), ...);
}

template <typename T>
struct components<T, 1> {
  T x;
};
template <typename T>
struct components<T, 2> {
  T x, y;
  __METAL_SWIZZLES_2
};
template <typename T>
struct components<T, 3> {
  T x, y, z;
  __METAL_SWIZZLES_2 __METAL_SWIZZLES_3
};
template <typename T>
struct components<T, 4> {
  T x, y, z, w;
  __METAL_SWIZZLES_2 __METAL_SWIZZLES_3 __METAL_SWIZZLES_4
};
template <typename T>
struct components<T, 8> {
  T x, y, z, w, s4, s5, s6, s7;
  __METAL_SWIZZLES_2 __METAL_SWIZZLES_3 __METAL_SWIZZLES_4
};
template <typename T>
struct components<T, 16> {
  T x, y, z, w, s4, s5, s6, s7, s8, s9, sa, sb, sc, sd, se, sf;
  __METAL_SWIZZLES_2 __METAL_SWIZZLES_3 __METAL_SWIZZLES_4
};

// Metal never takes a shader's `template <typename T> T operator+(T, T)` for a built-in vector.
// These are more specialised than that, and than the same with a float.
#if __uses_operator
#define __METAL_PREFERRED(op)                                     \
  template <typename T, int N>                                    \
  constexpr vec<T, N> operator op(vec<T, N> a, vec<T, N> b) {     \
    auto& [... l] = a;                                            \
    auto& [... r] = b;                                            \
    return vec<T, N>((l op r)...);                                \
  }                                                               \
  template <int N>                                                \
  constexpr vec<float, N> operator op(vec<float, N> a, float b) { \
    return a op vec<float, N>(b);                                 \
  }
__METAL_PREFERRED(+)
__METAL_PREFERRED(-)
__METAL_PREFERRED(*)
__METAL_PREFERRED(/)
#endif

}  // namespace __metal

#if __uses_packed_
#define __METAL_PACKED_NAMES(T) __METAL_NAMES(packed_##T, T, true)
__METAL_EACH_SCALAR(__METAL_PACKED_NAMES)
#endif
