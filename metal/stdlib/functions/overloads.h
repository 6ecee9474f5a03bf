// How one scalar definition becomes a whole overload set, and only if the shader names it.
//
// Apple declares a plain function for every scalar and vector type. Three layers resolve the same
// calls, and cost far less to parse:
//
// 1. Plain functions for scalars, so `pow(x, 2)` converts and `max(x, 0)` is ambiguous.
// 2. A template for vectors of one type. It is more specialised than a shader's `f(T, T)`, and
//    takes braced lists.
// 3. A variadic template that converts its arguments to the vector among them and calls again:
//    `clamp(v, 0, 1)`, packed vectors. It loses every tie, so a shader may add overloads.
#pragma once

namespace metal {
namespace fast {}
namespace precise {}
}  // namespace metal

// Not in __metal itself, where argument-dependent lookup would find these through vectors.
namespace __metal::functions {

// The type that a scalar function takes in place of T.
template <typename T>
struct scalar_operand {
  using type = T;
};
template <typename T>
  requires(__is_enum(T) || __is_same(T, bool))
struct scalar_operand<T> {
  using type = decltype(+T());
};
template <>
struct scalar_operand<signed char> {
  using type = char;
};
template <>
struct scalar_operand<long long> {
  using type = long;
};
template <>
struct scalar_operand<unsigned long long> {
  using type = ulong;
};
template <>
struct scalar_operand<bfloat> {
  using type = float;
};
template <typename T>
using operand = typename scalar_operand<T>::type;

// The vector that an argument is or converts to, or else void.
template <typename T>
struct widths {
  static vec<T, 2> pick(vec<T, 2>);
  static vec<T, 3> pick(vec<T, 3>);
  static vec<T, 4> pick(vec<T, 4>);
};
template <typename... T>
struct vectors : widths<T>... {
  using widths<T>::pick...;
};
template <typename A, typename Bool = metal::enable_if_t<__is_class(A), bool>>
using converted =
    decltype(vectors<Bool, char, uchar, short, ushort, int, uint, long, ulong, half, float>::pick(
        metal::declval<A>()));

template <typename A>
struct vector_in {
  using type = metal::conditional_t<shape<A>::is_vector, typename shape<A>::unpacked, void>;
};
template <typename A>
  requires(!shape<A>::is_vector && requires { typename converted<A>; })
struct vector_in<A> {
  using type = converted<A>;
};
template <typename A>
using vector_of = typename vector_in<A>::type;

template <typename... A>
struct first_vector {};
template <typename A, typename... Rest>
struct first_vector<A, Rest...>
    : metal::conditional_t<__is_void(vector_of<A>), first_vector<Rest...>, vector_in<A>> {};

template <typename A, typename V>
concept fits = __is_same(vector_of<A>, V) ||
               (__is_void(vector_of<A>) && __is_convertible(A, typename shape<V>::scalar));

#if __METAL_STRICT
// What layer 3 converts its arguments to.
template <typename... A>
struct common {};
template <typename... A>
  requires(fits<A, typename first_vector<A...>::type> && ...)
struct common<A...> : first_vector<A...> {};
#endif

// Whether T is a scalar, or a vector of up to four, of one of these types.
template <typename T, typename... Scalars>
concept made_of = (exactly<typename shape<T>::scalar, Scalars> || ...) &&
                  (!shape<T>::is_vector || (shape<T>::count >= 2 && shape<T>::count <= 4));

constexpr bool lenient = !__METAL_STRICT;

template <typename T>
concept real = __is_floating_point(typename shape<T>::scalar);
template <typename T>
concept whole = __is_integral(typename shape<T>::scalar);
template <typename T>
concept small_integer = made_of<T, char, signed char, uchar, short, ushort, int, uint>;
template <typename T>
concept has_maths = made_of<T, half, float> || (lenient && real<T>);
template <typename T>
concept has_bits = small_integer<T> || made_of<T, long, ulong> || (lenient && whole<T>);

// A family is named by what it makes of a common type T. It has no answer for a T it does not take.
template <typename T>
  requires(has_maths<T> || has_bits<T> || lenient)
using any_number = T;
template <has_bits T>
using integer = T;
template <made_of<int, uint> T>
using integer32 = T;
template <has_maths T>
using floating = T;
template <real T>
using any_floating = T;
template <has_maths T>
  requires(made_of<T, float> || lenient)
using single = metal::conditional_t<shape<T>::is_vector, T, float>;
template <has_maths T>
  requires(shape<T>::is_vector)
using floating_vector = T;
template <typename T>
using single_vector = floating_vector<single<T>>;

// `template <__fn::nothing... Never> f(x, Never...)` takes only x, and like layer 3 loses every
// tie.
template <typename T>
concept nothing = false;

// Scalar result types.
template <typename T>
using same = T;
template <typename T>
using truth = bool;

// The scalar S, or a vector of as many as Model has.
template <typename S, typename Model>
using alike = metal::conditional_t<shape<Model>::is_vector, vec<S, shape<Model>::count>, S>;

// Atomics and shuffles move a scalar's bits as an integer of at least 32.
template <typename T>
using word = metal::conditional_t<sizeof(T) == 8, ulong, uint>;
template <typename T>
word<T> to_word(T x) {
  if constexpr (__is_integral(T)) {
    return x;
  } else {
    return __builtin_bit_cast(metal::conditional_t<sizeof(T) == 2, ushort, uint>, x);
  }
}
template <typename T>
T from_word(word<T> x) {
  if constexpr (__is_integral(T)) {
    return x;
  } else {
    return __builtin_bit_cast(T, metal::conditional_t<sizeof(T) == 2, ushort, uint>(x));
  }
}

}  // namespace __metal::functions

namespace __fn = __metal::functions;

#ifdef __METAL_LENIENT__
#include "../lenient/overloads.h"
#endif

// Arguments are always x, y and z.
#define __METAL_PARAMETERS_1(...) __VA_ARGS__ x
#define __METAL_PARAMETERS_2(...) __VA_ARGS__ x, __VA_ARGS__ y
#define __METAL_PARAMETERS_3(...) __VA_ARGS__ x, __VA_ARGS__ y, __VA_ARGS__ z
#define __METAL_UNPACK_1 \
  ;                      \
  auto& [... a] = x
#define __METAL_UNPACK_2 \
  __METAL_UNPACK_1;      \
  auto& [... b] = y
#define __METAL_UNPACK_3 \
  __METAL_UNPACK_2;      \
  auto& [... c] = z
#define __METAL_COMPONENTS_1 S(a)
#define __METAL_COMPONENTS_2 S(a), S(b)
#define __METAL_COMPONENTS_3 S(a), S(b), S(c)

// Layer 1, for one type and for a family's types. The expression may name the type as T.
#define __METAL_SCALAR(Type, Result, name, arity, ...)               \
  inline __fn::Result<Type> name(__METAL_PARAMETERS_##arity(Type)) { \
    using T = Type;                                                  \
    return __VA_ARGS__;                                              \
  }
// In version 0.1, being a template made the half function lose the tie in `sqrt(2)`.
#define __METAL_AFTER_FLOAT __METAL_IF_LENIENT(template <int = 0>)
#define __METAL_EACH_FLOAT(F, ...)          \
  __METAL_AFTER_FLOAT F(half, __VA_ARGS__); \
  F(float, __VA_ARGS__)
#define __METAL_EACH_INTEGER(F, ...) \
  F(char, __VA_ARGS__);              \
  F(uchar, __VA_ARGS__);             \
  F(short, __VA_ARGS__);             \
  F(ushort, __VA_ARGS__);            \
  F(int, __VA_ARGS__);               \
  F(uint, __VA_ARGS__);              \
  F(long, __VA_ARGS__);              \
  F(ulong, __VA_ARGS__)

// Layer 3.
#define __METAL_MIXED(family, name, arity)                                               \
  template <typename... A, typename T = __fn::family<typename __fn::common<A...>::type>> \
    requires(sizeof...(A) == arity)                                                      \
  auto name(A... arguments) {                                                            \
    return name(T(arguments)...);                                                        \
  }

// Layers 2 and 3.
#define __METAL_VECTORS(family, Result, name, arity)                     \
  template <typename T, int N, typename = __fn::family<vec<T, N>>>       \
  vec<__fn::Result<T>, N> name(__METAL_PARAMETERS_##arity(vec<T, N>)) {  \
    using S = __fn::operand<T>;                                          \
    __METAL_UNPACK_##arity;                                              \
    return vec<__fn::Result<T>, N>(name(__METAL_COMPONENTS_##arity)...); \
  }                                                                      \
  __METAL_MIXED(family, name, arity)

// Puts definitions in fast:: and precise::, for a function that has one precision here. As in
// Metal, those namespaces have only float functions: any other scalar gives a float. Version 0.1
// had the whole overload set in each, even where Metal has nothing.
#if __METAL_STRICT
#define __METAL_IN(space, ...) \
  namespace space {            \
  __VA_ARGS__;                 \
  }
#define __METAL_FAST_AND_PRECISE(name, ...)             \
  __METAL_IF_USED(fast, __METAL_IN)(fast, __VA_ARGS__); \
  __METAL_IF_USED(precise, __METAL_IN)(precise, __VA_ARGS__)
#else
#define __METAL_FAST_AND_PRECISE(name, ...) \
  namespace fast {                          \
  using metal::name;                        \
  }                                         \
  namespace precise {                       \
  using metal::name;                        \
  }
#endif
#define __METAL_NOT_FAST_OR_PRECISE(name) __METAL_IF_LENIENT(__METAL_FAST_AND_PRECISE(name))

#define __METAL_SINGLES(Result, name, arity, ...)          \
  __METAL_SCALAR(float, Result, name, arity, __VA_ARGS__); \
  __METAL_VECTORS(single, Result, name, arity)
#define __METAL_HALVES_AND_SINGLES(Result, name, arity, ...)            \
  __METAL_EACH_FLOAT(__METAL_SCALAR, Result, name, arity, __VA_ARGS__); \
  __METAL_VECTORS(floating, Result, name, arity)

// `__METAL_FLOAT_FUNCTION(name, arity, expression)` defines a function of half and float.
#define __METAL_FLOAT_FUNCTION(name, ...) \
  __METAL_IF_USED(name, __METAL_FLOATS)(same, name, __VA_ARGS__)
#define __METAL_FLOATS(Result, name, ...)                \
  __METAL_HALVES_AND_SINGLES(Result, name, __VA_ARGS__); \
  __METAL_FAST_AND_PRECISE(name, __METAL_SINGLES(Result, name, __VA_ARGS__))
