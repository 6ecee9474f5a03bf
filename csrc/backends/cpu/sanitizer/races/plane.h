// A 64-bit key, or none, for each of up to 1,024 cells, in little memory.
//
// The keys of neighbouring cells differ in few of their bytes. A byte in which all agree is stored
// once, and each other byte gets a column with an entry for each cell. Of the lowest byte, the
// difference from the cell's number is stored, so keys that count up with the cells need no column.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <new>

#include "backends/cpu/sanitizer/allocation.h"
#include "backends/cpu/sanitizer/tables.h"
#include "backends/cpu/sanitizer/words.h"

namespace anymetal::sanitizer {

// Up to 32 cells in a row, within one aligned block of 64.
struct Cells {
  uint32_t first;
  uint32_t count;

  uint32_t word() const { return first / 64; }
  uint64_t bits() const { return ((uint64_t{1} << count) - 1) << first % 64; }

  // Keeps those whose bit is the same as the first one's, and returns that.
  bool narrowBy(const uint64_t* bitmap) {
    const uint64_t all = bitmap[word()] >> first % 64;
    const uint64_t different = (all & 1 ? ~all : all) | uint64_t{1} << count;
    count = static_cast<uint32_t>(__builtin_ctzll(different));
    return all & 1;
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
    forEachLane(varying_, [&](uint32_t byte) {
      const uint8_t* entries = columns_[byte] + cells.first;
      code |= uint64_t{entries[0]} << 8 * byte;
      if (cells.count > 1) cells.count = equalAtStart(entries, cells.count);
    });
    return withLowestByte(code, code + cells.first);
  }

  // Gives the first cell `key`, and counts up from there in the lowest byte.
  void set(Cells cells, uint64_t key, Arena& arena) {
    const uint64_t code = withLowestByte(key, key - cells.first);
    if (usedWords_ == 0) common_ = code;
    if (const uint64_t different = (code & commonBits_) ^ common_) addColumns(different, arena);
    forEachLane(varying_, [&](uint32_t byte) {
      uint8_t* entries = columns_[byte] + cells.first;
      const auto entry = static_cast<uint8_t>(code >> 8 * byte);
      if (cells.count == 1) {
        *entries = entry;
      } else {
        std::memset(entries, entry, cells.count);
      }
    });
    bitmap()[cells.word()] |= cells.bits();
    usedWords_ |= 1U << cells.word();
  }

  void erase(Cells cells, Arena& arena) {
    if ((bitmap()[cells.word()] &= ~cells.bits()) != 0) return;
    usedWords_ &= ~(1U << cells.word());
    if (usedWords_ == 0) dropColumns(arena);
  }

  void dropColumns(Arena& arena) {
    forEachLane(varying_, [&](uint32_t byte) { arena.giveBack(columns_[byte], sizeBits_); });
    varying_ = 0;
    commonBits_ = ~uint64_t{0};
  }

 private:
  explicit Plane(unsigned sizeBits) : sizeBits_(static_cast<uint8_t>(sizeBits)) {}

  uint64_t* bitmap() { return reinterpret_cast<uint64_t*>(this + 1); }

  static uint64_t withLowestByte(uint64_t word, uint64_t lowest) {
    return (word & ~uint64_t{0xFF}) | (lowest & 0xFF);
  }

  static uint32_t equalAtStart(const uint8_t* entries, uint32_t most) {
    const auto* bytes = reinterpret_cast<const std::byte*>(entries);
    const uint64_t eight = entries[0] * uint64_t{0x0101010101010101};
    uint32_t count = 0;
    while (count + 8 <= most && sanitizer::get<uint64_t>(bytes + count) == eight) count += 8;
    while (count < most && entries[count] == entries[0]) ++count;
    return count;
  }

  [[gnu::noinline]] void addColumns(uint64_t different, Arena& arena) {
    for (unsigned byte = 0; byte < 8; ++byte) {
      const uint64_t bits = uint64_t{0xFF} << 8 * byte;
      if ((different & bits) == 0) continue;
      columns_[byte] = static_cast<uint8_t*>(arena.borrow(sizeBits_));
      std::memset(columns_[byte], static_cast<uint8_t>(common_ >> 8 * byte), 1U << sizeBits_);
      varying_ |= 1U << byte;
      commonBits_ &= ~bits;
      common_ &= ~bits;
    }
  }

  uint8_t* columns_[8] = {};
  uint64_t common_ = 0;
  uint64_t commonBits_ = ~uint64_t{0};
  uint32_t usedWords_ = 0;  // of the bitmap, which follows this object
  uint8_t varying_ = 0;     // a bit for each column
  uint8_t sizeBits_;
};

}  // namespace anymetal::sanitizer
