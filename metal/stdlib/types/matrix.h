// matrix<T, Columns, Rows>, stored by columns, and its operators.
#pragma once

namespace metal {

template <typename T, int Columns, int Rows = Columns>
struct matrix;

#if __METAL_USES_MATRICES

template <typename T, int Columns, int Rows>
struct matrix {
  static_assert(Columns >= 2 && Columns <= 4 && Rows >= 2 && Rows <= 4,
                "a matrix has 2, 3 or 4 columns and rows");
  static_assert(!__METAL_STRICT || __is_floating_point(T),
                "a matrix has elements of half, bfloat or float");
  using __column = vec<T, Rows>;
  __column columns[Columns];

  matrix() = default;
  constexpr explicit(__METAL_STRICT) matrix(T diagonal) : columns{} {
    for (int i = 0; i < Columns && i < Rows; ++i) columns[i][i] = diagonal;
  }
#if __METAL_STRICT
  // Braces give the leading columns or elements, and zero the rest.
  constexpr matrix(std::initializer_list<__column> list) : columns{} {
    for (int i = 0; i < Columns && i < list.size(); ++i) columns[i] = list.begin()[i];
  }
  constexpr matrix(std::initializer_list<T> list) : columns{} {
    for (int i = 0; i < Columns * Rows && i < list.size(); ++i) {
      columns[i / Rows][i % Rows] = list.begin()[i];
    }
  }
#endif
  constexpr matrix(__column a, __column b)
    requires(Columns == 2)
      : columns{a, b} {}
  constexpr matrix(__column a, __column b, __column c)
    requires(Columns == 3)
      : columns{a, b, c} {}
  constexpr matrix(__column a, __column b, __column c, __column d)
    requires(Columns == 4)
      : columns{a, b, c, d} {}
  template <typename... S>
    requires(sizeof...(S) == Columns * Rows && (__is_convertible(S, float) && ...))
  constexpr matrix(S... elements) : columns{} {
    const T all[] = {T(elements)...};
    for (int i = 0; i < Columns * Rows; ++i) columns[i / Rows][i % Rows] = all[i];
  }
  template <typename U>
  constexpr explicit matrix(const matrix<U, Columns, Rows>& other) : columns{} {
    for (int i = 0; i < Columns; ++i) columns[i] = __column(other.columns[i]);
  }

  template <typename Self>
  constexpr auto& operator[](this Self&& self, int column) {
    return self.columns[column];
  }

  constexpr matrix& operator+=(const matrix& other) { return *this = *this + other; }
  constexpr matrix& operator-=(const matrix& other) { return *this = *this - other; }
  constexpr matrix& operator*=(T factor) { return *this = *this * factor; }
  constexpr matrix& operator/=(T divisor) { return *this = *this / divisor; }

  friend constexpr matrix operator+(const matrix& a, const matrix& b) {
    auto& [... l] = a.columns;
    auto& [... r] = b.columns;
    return matrix((l + r)...);
  }
  friend constexpr matrix operator-(const matrix& a, const matrix& b) {
    auto& [... l] = a.columns;
    auto& [... r] = b.columns;
    return matrix((l - r)...);
  }
  // Apple's operators are templates, so they convert neither a scalar nor a packed vector.
  friend constexpr matrix operator*(const matrix& m, __METAL_EXACTLY(T) factor) {
    auto& [... c] = m.columns;
    return matrix((c * factor)...);
  }
  friend constexpr matrix operator*(__METAL_EXACTLY(T) factor, const matrix& m) {
    return m * factor;
  }
  friend constexpr matrix operator/(const matrix& m, __METAL_EXACTLY(T) divisor) {
    auto& [... c] = m.columns;
    return matrix((c / divisor)...);
  }

  friend constexpr __column operator*(const matrix& m, __METAL_EXACTLY(vec<T, Columns>) v) {
    auto& [... c] = m.columns;
    auto& [... weight] = v;
    return (... + (c * weight));
  }
  friend constexpr vec<T, Columns> operator*(__METAL_EXACTLY(__column) v, const matrix& m) {
    auto& [... c] = m.columns;
    return vec<T, Columns>(__dot(v, c)...);
  }
  friend constexpr __column& operator*=(__column& v, const matrix& m)
    requires(Columns == Rows)
  {
    return v = v * m;
  }
  template <int K>
  friend constexpr matrix<T, K, Rows> operator*(const matrix& a, const matrix<T, K, Columns>& b) {
    auto& [... c] = b.columns;
    return matrix<T, K, Rows>((a * c)...);
  }

#ifdef __METAL_LENIENT__
  constexpr matrix& operator*=(const matrix<T, Columns, Columns>& other) {
    return *this = *this * other;
  }
  friend void operator+(const matrix&, T) = delete;
  friend void operator+(T, const matrix&) = delete;
  friend void operator-(const matrix&, T) = delete;
  friend void operator-(T, const matrix&) = delete;
  friend constexpr matrix operator-(const matrix& m) {
    auto& [... c] = m.columns;
    return matrix(-c...);
  }
#endif

 private:
  static constexpr T __dot(const __column& a, const __column& b) {
    auto& [... l] = a;
    auto& [... r] = b;
    return (... + (l * r));
  }
};

#define __METAL_MATRIX_NAMES(T, C)  \
  typedef matrix<T, C, 2> T##C##x2; \
  typedef matrix<T, C, 3> T##C##x3; \
  typedef matrix<T, C, 4> T##C##x4;
__METAL_MATRIX_NAMES(half, 2)
__METAL_MATRIX_NAMES(half, 3)
__METAL_MATRIX_NAMES(half, 4)
__METAL_MATRIX_NAMES(float, 2)
__METAL_MATRIX_NAMES(float, 3)
__METAL_MATRIX_NAMES(float, 4)

#endif

}  // namespace metal
