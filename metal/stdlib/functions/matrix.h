// The functions of <metal_matrix>.
#pragma once

namespace metal {

#if __uses_transpose
template <typename T, int Columns, int Rows>
matrix<T, Rows, Columns> transpose(matrix<T, Columns, Rows> m) {
  matrix<T, Rows, Columns> result;
#pragma unroll
  for (int i = 0; i < Columns * Rows; ++i) result[i % Rows][i / Rows] = m[i / Rows][i % Rows];
  return result;
}
#endif

#if __METAL_STRICT && __uses_make_filled_matrix
template <typename T, int Columns, int Rows = Columns>
matrix<T, Columns, Rows> make_filled_matrix(enable_if_t<true, T> value) {
  matrix<T, Columns, Rows> result;
  auto& [... column] = result.columns;
  ((column = value), ...);
  return result;
}
#endif

#if __uses_determinant
// Laplace's expansion along the first two columns, in float.
template <typename T, int N>
T determinant(matrix<T, N, N> m) {
  const auto minor = [&](int column, int top, int bottom) __attribute__((nodebug)) {
    return float(m[column][top]) * m[column + 1][bottom] -
           float(m[column][bottom]) * m[column + 1][top];
  };
  if constexpr (N == 2) {
    return minor(0, 0, 1);
  } else if constexpr (N == 3) {
    return minor(0, 1, 2) * m[2][0] - minor(0, 0, 2) * m[2][1] + minor(0, 0, 1) * m[2][2];
  } else {
    return minor(0, 0, 1) * minor(2, 2, 3) - minor(0, 0, 2) * minor(2, 1, 3) +
           minor(0, 0, 3) * minor(2, 1, 2) + minor(0, 1, 2) * minor(2, 0, 3) -
           minor(0, 1, 3) * minor(2, 0, 2) + minor(0, 2, 3) * minor(2, 0, 1);
  }
}
#endif

}  // namespace metal
