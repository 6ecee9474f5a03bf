// Finds the elements of arrays that are not contiguous.
#pragma once

#include <metal_stdlib>

namespace anymetal {
namespace detail {

// GPUs have no 64-bit divider, and few arrays need one.
inline ulong quotient(ulong a, ulong b) { return (a | b) >> 32 == 0 ? uint(a) / uint(b) : a / b; }

}  // namespace detail

// How many elements past the first lies number `index`, counted in row-major order. Strides are in
// elements, and may be zero or negative. `Stride` is long for one array. With long2, long3 or
// long4, that many arrays of one shape share the divisions.
template <typename Stride>
inline Stride strided_offset(ulong index, constant long* shape, constant Stride* strides,
                             uint rank) {
  if (rank == 0) return Stride(0);
  Stride offset = Stride(0);
  for (uint axis = rank - 1; axis > 0; --axis) {
    const ulong extent = ulong(shape[axis]);
    const ulong outer = detail::quotient(index, extent);
    offset += strides[axis] * long(index - outer * extent);
    index = outer;
  }
  return offset + strides[0] * long(index);
}

// Neighbours along the last axis: element i is at `start + step * i`.
template <typename Stride>
struct Run {
  Stride start;
  Stride step;
  uint length;
};

// Cuts the rows of arrays into runs of at most 1,024 elements, so that the divisions are paid for
// once a run. `rank` is at least 1. With these loops, any number of threadgroups covers any array:
//
//   for (ulong r = group; r < run_count(shape, rank); r += groups) {
//     const auto run = strided_run(r, shape, strides, rank);
//     for (uint i = tid; i < run.length; i += size) ...
inline ulong run_count(constant long* shape, uint rank) {
  ulong count = ulong(shape[rank - 1] + 1023) / 1024;
  for (uint axis = 0; axis + 1 < rank; ++axis) count *= ulong(shape[axis]);
  return count;
}

template <typename Stride>
inline Run<Stride> strided_run(ulong index, constant long* shape, constant Stride* strides,
                               uint rank) {
  const long columns = shape[rank - 1];
  const ulong per_row = ulong(columns + 1023) / 1024;
  const ulong row = detail::quotient(index, per_row);
  const long column = long(index - row * per_row) * 1024;
  const Stride step = strides[rank - 1];
  return {strided_offset(row, shape, strides, rank - 1) + step * column, step,
          uint(metal::min(columns - column, 1024l))};
}

namespace detail {

// Elements of one array: number i lies at `step * i`, and `jump` further for each row before it.
// The usual steps have branches of their own, in which the compiler can see where neighbouring
// threads go. All threads take the same one.
struct Elements {
  long step;
  long jump;
  uint reciprocal;  // of a row's length, in units of 2^-20

  long offset(uint i) const { return step * long(i) + jump * long(i * reciprocal >> 20); }
  bool has_step(long usual) const { return jump == 0 && step == usual; }

  template <typename T>
  T load(const device T* first, uint i) const {
    // If every branch ended in a load, LLVM would make one load of them, from any address.
    const T repeated = has_step(0) ? first[0] : T();
    if (has_step(1)) return first[i];
    if (has_step(0)) return repeated;
    if (has_step(-1)) return first[-long(i)];
    if (has_step(2)) return first[2 * long(i)];
    if (has_step(3)) return first[3 * long(i)];
    return first[offset(i)];
  }

  template <typename T>
  void store(device T* first, uint i, T value) const {
    if (has_step(1)) {
      first[i] = value;
    } else {
      first[offset(i)] = value;
    }
  }
};

// A part of the last two axes: `rows` runs, which lie `row_step` apart.
template <typename Stride>
struct Patch {
  Stride start;
  Stride row_step;
  uint rows;
  uint length;
  Stride step;
  Stride jump;
  uint reciprocal;

  Elements of(int array) const { return {step[array], jump[array], reciprocal}; }
};

// Cuts arrays into patches of at most 4,096 elements. Rows too short to occupy half of the
// threadgroup are joined into one run.
template <typename Stride>
struct Patches {
  constant long* shape;
  constant Stride* strides;
  uint rank;
  ulong columns;
  ulong rows;
  ulong rows_each;
  ulong across;
  ulong down;
  ulong count;

  Patches(constant long* extents, constant Stride* steps, uint axes)
      : shape(extents), strides(steps), rank(axes) {
    columns = ulong(shape[rank - 1]);
    rows = rank > 1 ? ulong(shape[rank - 2]) : 1;
    rows_each = columns > 0 && columns <= 2048 ? 4096 / uint(columns) : 1;
    across = (columns + 4095) / 4096;
    down = rows_each == 1 ? rows : quotient(rows + rows_each - 1, rows_each);
    count = across * down;
    for (uint axis = 0; axis + 2 < rank; ++axis) count *= ulong(shape[axis]);
  }

  Patch<Stride> at(ulong index, uint threads) const {
    const ulong band = quotient(index, across), matrix = quotient(band, down);
    const ulong column = (index - band * across) * 4096, row = (band - matrix * down) * rows_each;
    const Stride step = strides[rank - 1];
    Stride row_step = Stride(0), start = step * long(column);
    if (rank > 1) {
      row_step = strides[rank - 2];
      start += row_step * long(row) + strided_offset(matrix, shape, strides, rank - 2);
    }
    const uint height = uint(metal::min(rows - row, rows_each));
    const uint length = uint(metal::min(columns - column, 4096ul));
    if (height == 1 || length >= metal::min(threads / 2, 256u)) {
      return {start, row_step, height, length, step, Stride(0), 0};
    }
    const Stride jump = row_step - step * long(length);
    return {start, row_step, 1, height * length, step, jump, (1u << 20) / length + 1};
  }
};

}  // namespace detail
}  // namespace anymetal
