// SIMD groups that share a product on a GPU copy each step of its factors to threadgroup memory.
// They then read device memory only once and by whole lines, and get their tiles with `ldmatrix`.
#pragma once

namespace __metal::tensors {

constexpr int staged_numbers = 8192, staging_gaps = 512;

// It does not count towards a kernel's limit, as compiler/ir/threadgroup.py knows its name.
inline threadgroup ushort* staging() {
  alignas(16) static __attribute__((loader_uninitialized)) threadgroup ushort
      memory[staged_numbers + staging_gaps] __asm__("anymetal.tensor.staging");
  return memory;
}

template <typename Factor>
constexpr bool can_be_staged = Factor::is_in_device_memory && sizeof(typename Factor::value) == 2;

// Each run of 8 adjacent numbers lies beside those of the next lines, and gaps keep the runs of one
// line in different banks. A right factor's columns are in the order of a tensor core's sums.
template <typename Factor, int Rows, int Columns, int Threads, bool IsRight>
struct stage {
  using value = typename Factor::value;
  static constexpr bool by_rows = Factor::has_adjacent_columns, splits_runs = IsRight && by_rows;
  static constexpr int lines = by_rows ? Rows : Columns, runs = (by_rows ? Columns : Rows) / 8;
  static constexpr int pitch = 8 * lines + 8 * blocks_for(8, runs >> splits_runs);
  static constexpr int size = runs * pitch, count = Rows * Columns / Threads;
  static constexpr bool is_even = Threads % runs == 0 && count * Threads == Rows * Columns &&
                                  count % 8 == 0 && (runs & (runs - 1)) == 0;

  static uint index(uint line, uint along) {
    if constexpr (splits_runs) {
      const uint run = (along >> 1 & 1) * (runs / 2) + along / 16;
      return run * pitch + 8 * line + (along >> 1 & 6) + along % 2;
    } else {
      const uint place = IsRight ? (line & ~14) | (line >> 1 & 6) | (line & 2) << 2 : line;
      return along / 8 * pitch + 8 * place + along % 8;
    }
  }
  static uint index_of(uint row, uint column) {
    return by_rows ? index(row, column) : index(column, row);
  }

  // A thread's numbers lie at its own position plus theirs. Positions are in the warp's order
  // (compiler/ptx/lanes.py), since banks serve the lanes that are neighbours there.
  static uint own() {
    return uint(simdgroup()) % (Threads / 32) * 32 + position<bits("03124")>(lane(), 0);
  }
  static uint line(uint i) { return i / 8 * (Threads / runs); }

  void fetch(const Factor& from, int top, int left) {
    const long first = long(by_rows ? top : left) + own() / runs;
    const long start = long(by_rows ? left : top) + own() % runs * 8;
    unrolled<count>([&](int i) {
      const long across = first + line(i), along = start + i % 8;
      numbers[i] = by_rows ? from.read(across, along) : from.read(along, across);
    });
  }

  void put() const {
    unrolled<count / 8>([&](int run) {
      threadgroup ushort* to = memory + index(own() / runs + line(8 * run), own() % runs * 8);
      unrolled<8>(
          [&](int i) { to[index(0, i)] = __builtin_bit_cast(ushort, numbers[8 * run + i]); });
    });
  }

  // `top` and `left` are multiples of 16.
  template <typename Tile>
  void load(int top, int left, float* to) const {
    const uint down = uint(top) / 16, across = uint(left) / 16;
    const threadgroup ushort* corner = memory + down * index_of(16, 0) + across * index_of(0, 16);
    const threadgroup ushort* first = corner + index_of(Tile::lane_row(), Tile::lane_column());
    unrolled<Tile::count>([&](int i) {
      const ushort number = first[index_of(Tile::row(i), Tile::column(i))];
      to[i] = float(__builtin_bit_cast(value, number));
    });
  }

  threadgroup ushort* memory;
  value numbers[count];
};

}  // namespace __metal::tensors
