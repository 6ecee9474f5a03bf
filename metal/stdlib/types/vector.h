// vec<T, N> and packed_vec<T, N>.
//
// Metal's vectors are built in, so argument-dependent lookup never finds metal:: functions through
// them. The class therefore lives in namespace __metal, whose functions have reserved names.
// `auto& [...c] = v;` names its components.
#pragma once

namespace __metal {

template <typename T, int N>
using vec = vector<T, char[N], false>;

// vector_parts.h has the sizes that exist.
template <typename T, int N>
struct components {
  static_assert(false, "a vector has 2, 3 or 4 components");
};

template <typename T>
concept number = __is_arithmetic(T) || (__is_enum(T) && !__is_scoped_enum(T));

// Whether an S converts to a T only when cast.
template <typename T, typename S>
concept needs_cast = !__is_same(via<T, S>, S) || (__is_same(T, __bf16) && __is_same(S, float));

template <typename T>
concept is_own_class = __is_class(T) && !shape<T>::is_vector;

// Whether a class converts to V's component type, or to V packed the other way, and so to V.
template <typename V>
struct repacked;
template <typename T, typename Size, bool P>
struct repacked<vector<T, Size, P>> {
  using type = vector<T, Size, !P>;
};
template <typename C, typename V>
concept reaches_vector = is_own_class<plain<C>> && shape<V>::is_vector &&
                         (__is_convertible(C, typename shape<V>::scalar) ||
                          __is_convertible(C, typename repacked<V>::type));

// The vector that `a op b` works on: two vectors of one type, or a vector and a scalar, which is
// converted to the component type. A floating-point scalar does not convert to an integer.
template <typename A, typename B>
struct operands {};
template <typename T, typename Size, bool P, bool Q>
struct operands<vector<T, Size, P>, vector<T, Size, Q>> {
  using type = vector<T, Size, false>;
  using mask = vector<bool, Size, false>;
};
template <typename T, typename Size, bool P, number S>
  requires(__is_floating_point(T) || !__is_floating_point(S))
struct operands<vector<T, Size, P>, S> : operands<vector<T, Size, P>, vector<T, Size, P>> {};
template <number S, typename T, typename Size, bool P>
struct operands<S, vector<T, Size, P>> : operands<vector<T, Size, P>, S> {};
// A shader's own class takes part through its conversion operator.
template <typename T, typename Size, bool P, is_own_class C>
  requires(__is_convertible(C, vector<T, Size, false>) || reaches_vector<C, vector<T, Size, false>>)
struct operands<vector<T, Size, P>, C> : operands<vector<T, Size, P>, vector<T, Size, P>> {};
template <is_own_class C, typename T, typename Size, bool P>
struct operands<C, vector<T, Size, P>> : operands<vector<T, Size, P>, C> {};

#ifdef __METAL_LENIENT__
#define __METAL_PARTS_FIT
#else
#define __METAL_PARTS_FIT                                                                    \
  __attribute__((diagnose_if(((shape<A>::is_vector && !__is_same(scalar_of<A>, T)) || ...),  \
                             "Metal refuses to make a vector from a shorter one of another " \
                             "type; convert that first, as in 'float4(float3(v), 1)'",       \
                             "error")))
#endif

template <typename T, int N, bool Packed>
struct alignas(Packed ? sizeof(T)
                      : sizeof(T) * (N > 8   ? 16
                                     : N > 4 ? 8
                                     : N > 2 ? 4
                                             : N)) vector<T, char[N], Packed> : components<T, N> {
  using __base = components<T, N>;

  vector() = default;
  constexpr vector(T all) {
    auto& [... c] = *this;
    ((c = all), ...);
  }

  template <typename S>
    requires needs_cast<T, S>
  constexpr explicit vector(S all) : vector(T(float(all))) {}

  // Braces give the leading components and zero the rest, where parentheses would repeat one value.
  constexpr vector(std::initializer_list<T> list)
      __attribute__((diagnose_if(list.size() > N, "excess elements in vector initializer",
                                 "error"))) {
    auto& [... c] = *this;
    const T* next = list.begin();
    const T* end = list.end();
    ((c = next != end ? *next++ : T(0)), ...);
  }

  // Only packing and unpacking are implicit.
  template <typename U, bool P>
  constexpr explicit(!__is_same(T, U)) vector(const vector<U, char[N], P>& other) {
    auto& [... to] = *this;
    auto& [... from] = other;
    ((to = T(via<T, U>(from))), ...);
  }
  template <bool P>
  vector(const volatile vector<T, char[N], P>& other) {
    auto& [... to] = *this;
    auto& [... from] = other;
    ((to = from), ...);
  }
  template <bool P>
    requires(P == Packed)
  vector& operator=(const volatile vector<T, char[N], P>& other) {
    return *this = vector(other);
  }
  template <typename Self>
    requires(__is_volatile(Self))
  void operator=(this Self& self, vec<T, N> other) {
    auto& [... to] = self;
    auto& [... from] = other;
    ((to = from), ...);
  }

  constexpr vector(T a, T b)
    requires(N == 2)
      : __base{a, b} {}
  constexpr vector(T a, T b, T c)
    requires(N == 3)
      : __base{a, b, c} {}
  constexpr vector(T a, T b, T c, T d)
    requires(N == 4)
      : __base{a, b, c, d} {}

  // Any other run of scalars and vectors that has N components in all.
  template <typename... A>
    requires(sizeof...(A) > 1 && (shape<A>::count + ...) == N &&
             (sizeof...(A) < N || N > 4 || (needs_cast<T, A> || ...)))
  constexpr vector(A... parts) __METAL_PARTS_FIT : vector(__join(), parts...) {}

  // The specification forbids these two, but shaders that ship on Macs have them.
  template <typename U, int M, bool P>
    requires(M > N)
  constexpr explicit vector(const vector<U, char[M], P>& longer)
      __attribute__((diagnose_if(true,
                                 "this drops a vector's last components, against Metal's "
                                 "specification; select them, as in 'v.xyz'",
                                 "warning"))) {
    auto& [... c] = *this;
    int i = 0;
    ((c = T(via<T, U>(longer[i++]))), ...);
  }
  template <typename... A>
    requires(sizeof...(A) > 1 && (shape<A>::is_vector || ...) && (shape<A>::count + ...) < N)
  constexpr vector(A... parts)
      __attribute__((diagnose_if(true,
                                 "too few components for this vector, against Metal's "
                                 "specification; give them all",
                                 "warning")))
      : vector(__join(), parts...) {}

  template <typename Self>
  constexpr auto& operator[](this Self& self, size_t i) {
    if consteval {
      auto& [... c] = self;
      decltype(&self.x) all[] = {&c...};
      return *all[i];
    }
    return (&self.x)[i];
  }
  // By value, so that assigning to a component of a swizzle's copy is an error, not a lost write.
  constexpr T operator[](this const vector&& self, size_t i) { return self[i]; }

 private:
  struct __join {};

  // Takes the first part apart and moves its components to the end, until only those are left.
  template <int Done = 0, typename First, typename... Rest>
  static constexpr __base __flatten(First first, Rest... rest) {
    if constexpr (Done == 1 + sizeof...(Rest)) {
      return {first, rest...};
    } else if constexpr (shape<First>::is_vector) {
      auto& [... c] = first;
      return __flatten<Done + sizeof...(c)>(rest..., T(via<T, scalar_of<First>>(c))...);
    } else {
      return __flatten<Done + 1>(rest..., T(via<T, First>(first)));
    }
  }
  template <typename... A>
  constexpr vector(__join, A... parts) : __base(__flatten(parts...)) {}
};

template <typename V>
concept integer_vector = __is_integral(typename shape<V>::scalar);

// What an operand is cast to on its way to V.
template <typename V, typename A>
using operand = metal::conditional_t<is_own_class<A> && !__is_convertible(A, V), V, const A&>;

// `Kind` says which vectors have the operator, and `Result` is `type` or `mask`.
#define __METAL_BINARY(op, Kind, Result)                                    \
  template <typename A, typename B, Kind V = typename operands<A, B>::type> \
  constexpr typename operands<A, B>::Result operator op(A a, B b) {         \
    const V &left = operand<V, A>(a), &right = operand<V, B>(b);            \
    auto& [... l] = left;                                                   \
    auto& [... r] = right;                                                  \
    return typename operands<A, B>::Result((l op r)...);                    \
  }
#define __METAL_ASSIGNING(op)                                              \
  template <typename A, typename B>                                        \
    requires(shape<plain<A>>::is_vector && !__is_const(A))                 \
  constexpr auto operator op## = (A & a, B b)->decltype(void(a op b), a) { \
    a = a op b;                                                            \
    return a;                                                              \
  }
#define __METAL_ARITHMETIC(op, Kind) __METAL_BINARY(op, Kind, type) __METAL_ASSIGNING(op)

__METAL_ARITHMETIC(+, typename)
__METAL_ARITHMETIC(-, typename)
__METAL_ARITHMETIC(*, typename)
__METAL_ARITHMETIC(/, typename)
__METAL_ARITHMETIC(%, integer_vector)
__METAL_ARITHMETIC(&, integer_vector)
__METAL_ARITHMETIC(|, integer_vector)
__METAL_ARITHMETIC(^, integer_vector)
__METAL_BINARY(==, typename, mask)
__METAL_BINARY(!=, typename, mask)
__METAL_BINARY(<, typename, mask)
__METAL_BINARY(>, typename, mask)
__METAL_BINARY(<=, typename, mask)
__METAL_BINARY(>=, typename, mask)
__METAL_BINARY(&&, typename, mask)
__METAL_BINARY(||, typename, mask)

// A shift's count may have any integer type. Components are not promoted to int, so the count
// wraps at the component's own width.
template <typename A, typename B>
concept shiftable =
    integer_vector<A> && (integer_vector<B> || __is_enum(B)) &&
    (shape<A>::count == shape<B>::count || !shape<A>::is_vector || !shape<B>::is_vector) &&
    (shape<A>::is_vector || shape<B>::is_vector);
#define __METAL_SHIFT(op)                                                                \
  template <typename A, typename B>                                                      \
    requires shiftable<A, B>                                                             \
  constexpr auto operator op(A a, B b) {                                                 \
    using V = typename shape<metal::conditional_t<shape<A>::is_vector, A, B>>::unpacked; \
    const V left(a), right(b);                                                           \
    auto& [... l] = left;                                                                \
    auto& [... r] = right;                                                               \
    return V((l op(r & (8 * int(sizeof(l)) - 1)))...);                                   \
  }                                                                                      \
  __METAL_ASSIGNING(op)
__METAL_SHIFT(<<)
__METAL_SHIFT(>>)

template <typename T, int N, bool P>
constexpr vec<T, N> operator+(vector<T, char[N], P> v) {
  return v;
}
template <typename T, int N, bool P>
constexpr vec<T, N> operator-(vector<T, char[N], P> v) {
  auto& [... c] = v;
  return vec<T, N>(-c...);
}
template <typename T, int N, bool P>
constexpr vec<bool, N> operator!(vector<T, char[N], P> v) {
  auto& [... c] = v;
  return vec<bool, N>(!c...);
}
template <integer_vector T, int N, bool P>
constexpr vec<T, N> operator~(vector<T, char[N], P> v) {
  auto& [... c] = v;
  return vec<T, N>((__is_same(T, bool) ? T(!c) : T(~c))...);
}

#define __METAL_STEP(op, by)                               \
  template <typename V>                                    \
    requires(shape<plain<V>>::is_vector && !__is_const(V)) \
  constexpr V& operator op(V& v) {                         \
    return v += by;                                        \
  }                                                        \
  template <typename V>                                    \
    requires(shape<plain<V>>::is_vector && !__is_const(V)) \
  constexpr plain<V> operator op(V& v, int) {              \
    plain<V> before = v;                                   \
    v += by;                                               \
    return before;                                         \
  }
__METAL_STEP(++, 1)
__METAL_STEP(--, -1)

}  // namespace __metal

namespace metal {
template <typename T, size_t N>
using vec = __metal::vector<T, char[N], false>;
template <typename T, size_t N>
using packed_vec = __metal::vector<T, char[N], true>;
}  // namespace metal
