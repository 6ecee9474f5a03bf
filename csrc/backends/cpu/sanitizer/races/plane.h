// A 64-bit key, or none, for each of up to 1,024 cells, in little memory.
//
// The keys of neighbouring cells differ in few of their bytes. A byte in which all agree is stored
// once, and each other byte gets a column with an entry for each cell. Of the lowest byte, the
// difference from the cell's number is stored, so keys that count up with the cells need no column.
// Where three columns are not quite enough, the fourth has half a byte for each cell.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <new>

#include "backends/cpu/sanitizer/allocation.h"
#include "backends/cpu/sanitizer/tables.h"
#include "backends/cpu/sanitizer/words.h"

namespace anymetal::sanitizer {

// Reads what another thread may be writing. The result is only good for a hint.
template <typename T>
__attribute__((no_sanitize("thread"))) T peek(const T& shared) {
  return *static_cast<const volatile T*>(&shared);
}

// Up to 32 cells that are `step` apart. With a step of 1, they lie in one aligned block of 64.
struct Cells {
  uint32_t first;
  uint32_t count;
  uint32_t step = 1;

  // Calls `visit(word, bits)` with their bits in each word of a bitmap.
  template <typename Visit>
  [[gnu::always_inline]] void forEachWord(Visit visit) const {
    if (step == 1) return visit(first / 64, ((uint64_t{1} << count) - 1) << first % 64);
    for (uint32_t cell = first, end = first + count * step; cell < end;) {
      const uint32_t word = cell / 64;
      const uint32_t stop = std::min(end, 64 * word + 64);
      uint64_t bits = 0;
      for (; cell < stop; cell += step) bits |= uint64_t{1} << cell % 64;
      visit(word, bits);
    }
  }

  // Keeps those whose bit is the same as the first one's, and returns that.
  [[gnu::always_inline]] bool narrowBy(const uint64_t* bitmap) {
    const uint64_t all = bitmap[first / 64] >> first % 64;
    if (step == 1) {
      const uint64_t different = (all & 1 ? ~all : all) | uint64_t{1} << count;
      count = static_cast<uint32_t>(__builtin_ctzll(different));
    } else {
      keepWhile([&](uint32_t cell) { return ((bitmap[cell / 64] >> cell % 64 ^ all) & 1) == 0; });
    }
    return all & 1;
  }

  // It is not asked about the first.
  template <typename Test>
  [[gnu::always_inline]] void keepWhile(Test test) {
    uint32_t kept = 1;
    for (uint32_t cell = first + step; kept < count && test(cell); cell += step) ++kept;
    count = kept;
  }
};

class Plane {
 public:
  // Of `1 << sizeBits` cells.
  static Plane* make(unsigned sizeBits, Arena& arena) {
    return new (arena.take(sizeof(Plane) + (size_t{1} << sizeBits) / 8)) Plane(sizeBits);
  }

  // A bit for each cell that has a key.
  const uint64_t* present() const { return reinterpret_cast<const uint64_t*>(this + 1); }

  // Of the first cell, which must have one. It keeps the cells in which the lowest byte counts up.
  uint64_t get(Cells& cells) const {
    uint64_t code = common_;
    if (cells.step != 1 && (varying_ & 1) == 0) cells.count = 1;
    for (uint32_t left = varying_; left != 0; left &= left - 1) {
      const auto byte = static_cast<uint32_t>(__builtin_ctz(left));
      const uint8_t* const column = columns_[byte];
      uint8_t entry = column[cells.first];
      code |= uint64_t{entry} << 8 * byte;
      if (cells.count == 1) continue;
      if (cells.step == 1) {
        cells.count = equalAtStart(column + cells.first, cells.count);
      } else {
        const uint32_t change = changeOf(byte, cells);
        cells.keepWhile([&](uint32_t cell) { return column[cell] == (entry += change); });
      }
    }
    if (halves_) {
      const uint32_t half = halfAt(cells.first);
      code |= uint64_t{half} << halfShift_;
      cells.keepWhile([&](uint32_t cell) { return halfAt(cell) == half; });
    }
    return withLowestByte(code, code + cells.first);
  }

  // Gives the first cell `key`, and counts up from there in the lowest byte.
  void set(Cells cells, uint64_t key, Arena& arena) {
    const uint64_t code = withLowestByte(key, key - cells.first);
    if (usedWords_ == 0) common_ = code;
    const bool lowestVaries = cells.step != 1 && cells.count > 1;
    const uint64_t different = ((code ^ common_) | lowestVaries) & commonBits_;
    if (different != 0) addColumns(different, arena);
    for (uint32_t left = varying_; left != 0; left &= left - 1) {
      const auto byte = static_cast<uint32_t>(__builtin_ctz(left));
      uint8_t* entries = columns_[byte] + cells.first;
      auto entry = static_cast<uint8_t>(code >> 8 * byte);
      if (cells.step == 1 && cells.count >= 8) {
        std::memset(entries, entry, cells.count);
        continue;
      }
      const uint32_t change = changeOf(byte, cells);
      for (size_t i = 0; i < cells.count; ++i, entry += change) entries[i * cells.step] = entry;
    }
    for (uint32_t i = 0, cell = cells.first; halves_ && i < cells.count; ++i, cell += cells.step) {
      halves_[cell / 2] ^= ((code >> halfShift_ & 0xF) ^ halfAt(cell)) << 4 * (cell % 2);
    }
    cells.forEachWord([this](uint32_t word, uint64_t bits) {
      bitmap()[word] |= bits;
      usedWords_ |= 1U << word;
    });
  }

  void erase(Cells cells, Arena& arena) {
    cells.forEachWord([this](uint32_t word, uint64_t bits) {
      bitmap()[word] &= ~bits;
      if (bitmap()[word] == 0) usedWords_ &= ~(1U << word);
    });
    if (usedWords_ == 0) dropColumns(arena);
  }

  // These may be called while another thread changes the plane.
  void prefetchHead(uint32_t cell) const {
    __builtin_prefetch(this, 1);
    __builtin_prefetch(&usedWords_, 1);
    __builtin_prefetch(present() + cell / 64, 1);
  }
  void prefetchEntries(uint32_t cell) const {
    forEachLane(peek(varying_), [&](uint32_t byte) { prefetchAt(peek(columns_[byte]), cell); });
    if (const uint8_t* halves = peek(halves_)) prefetchAt(halves, cell / 2);
  }

  void dropColumns(Arena& arena) {
    forEachLane(varying_, [&](uint32_t byte) { arena.giveBack(columns_[byte], sizeBits_); });
    dropHalves(arena);
    varying_ = 0;
    commonBits_ = ~uint64_t{0};
  }

 private:
  explicit Plane(unsigned sizeBits) : sizeBits_(static_cast<uint8_t>(sizeBits)) {}

  uint64_t* bitmap() { return reinterpret_cast<uint64_t*>(this + 1); }

  static void prefetchAt(const uint8_t* entries, uint32_t number) {
    __builtin_prefetch(bytesAt(reinterpret_cast<uintptr_t>(entries) + number), 1);
  }

  static uint64_t withLowestByte(uint64_t word, uint64_t lowest) {
    return (word & ~uint64_t{0xFF}) | (lowest & 0xFF);
  }

  // From one cell's entry to the next one's, where the keys count up.
  static uint32_t changeOf(uint32_t byte, Cells cells) { return byte == 0 ? 1 - cells.step : 0; }

  static uint32_t equalAtStart(const uint8_t* entries, uint32_t most) {
    const auto* bytes = reinterpret_cast<const std::byte*>(entries);
    const uint64_t eight = entries[0] * uint64_t{0x0101010101010101};
    uint32_t count = 0;
    while (count + 8 <= most && sanitizer::get<uint64_t>(bytes + count) == eight) count += 8;
    while (count < most && entries[count] == entries[0]) ++count;
    return count;
  }

  uint32_t halfAt(uint32_t cell) const { return halves_[cell / 2] >> 4 * (cell % 2) & 0xF; }

  void addColumns(uint64_t different, Arena& arena);
  void dropHalves(Arena& arena);

  uint8_t* columns_[8] = {};
  uint8_t* halves_ = nullptr;
  uint64_t common_ = 0;
  uint64_t commonBits_ = ~uint64_t{0};
  uint32_t usedWords_ = 0;  // of the bitmap, which follows this object
  uint8_t varying_ = 0;     // a bit for each column
  uint8_t halfShift_ = 0;   // of the low half of a byte
  uint8_t sizeBits_;
};

}  // namespace anymetal::sanitizer
