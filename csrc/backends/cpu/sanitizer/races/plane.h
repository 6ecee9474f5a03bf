// A 64-bit key, or none, for each of up to 1,024 cells, in little memory.
//
// The keys of neighbouring cells differ in few of their bytes. A byte in which all agree is stored
// once, and each other byte gets a column of entries. Of the lowest byte, the difference from the
// number of the cell's *element* is stored, so keys that count up with the elements need no column.
// An element is the cells from one lane's to the next one's, as the plane's first access had them.
//
// While whole rows of eight elements are set at once, a column has one entry for each such row, and
// after that one for each cell. Where three of those are not quite enough, the fourth has half a
// byte for each cell.
#pragma once

#include <algorithm>
#include <array>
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

// For each step up to 64, the bits at its multiples.
inline constexpr auto kMultiples = [] {
  std::array<uint64_t, 65> multiples{};
  for (size_t step = 1; step < multiples.size(); ++step) {
    for (size_t bit = 0; bit < 64; bit += step) multiples[step] |= uint64_t{1} << bit;
  }
  return multiples;
}();

// Up to 32 cells that are `step` apart.
struct Cells {
  uint32_t first;
  uint32_t count;
  uint32_t step = 1;

  uint32_t last() const { return first + (count - 1) * step; }

  // Calls `visit(word, bits)` with their bits in each word of a bitmap.
  template <typename Visit>
  [[gnu::always_inline]] void forEachWord(Visit visit) const {
    if (step == 1) return forEachWordOf((uint64_t{1} << count) - 1, visit);
    const uint64_t multiples = kMultiples[std::min(step, 64U)];
    for (uint32_t cell = first, end = last(); cell <= end;) {
      const uint32_t word = cell / 64;
      uint64_t bits = multiples << cell % 64;
      if (word == end / 64) bits &= ~uint64_t{0} >> (63 - end % 64);
      visit(word, bits);
      cell = 64 * word + 63 - static_cast<uint32_t>(__builtin_clzll(bits)) + step;
    }
  }

  // The same for some of them, which are a bit each, if the step is 1.
  template <typename Visit>
  [[gnu::always_inline]] void forEachWordOf(uint64_t some, Visit visit) const {
    visit(first / 64, some << first % 64);
    if (first % 64 + count > 64) visit(first / 64 + 1, some >> (64 - first % 64));
  }

  // Keeps those whose bit is the same as the first one's, and returns that. With a step of 1, they
  // must lie in one word.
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
    const bool isEven = takesEachElement(cells);
    if (!isEven && (varying_ & 1) == 0) cells.count = 1;
    const uint32_t start = cells.first >> grain_;
    for (uint32_t left = varying_; left != 0; left &= left - 1) {
      const auto byte = static_cast<uint32_t>(__builtin_ctz(left));
      const uint8_t* const column = columns_[byte];
      const uint8_t entry = column[start];
      code |= uint64_t{entry} << 8 * byte;
      if (cells.count == 1) continue;
      if (isEven && grain_ >= spread_) {
        const uint32_t last = (cells.last() >> grain_) - start;
        const uint8_t* const entries = column + start;
        // Of up to four entries, these are all.
        if (last < 4 && ((entries[last / 2] ^ entry) | (entries[(last + 1) / 2] ^ entry) |
                         (entries[last] ^ entry)) == 0) {
          continue;
        }
        const uint32_t equal = equalAtStart(entries, last + 1);
        cells.count =
            std::min(cells.count, elementOf((start + equal) << grain_) - elementOf(cells.first));
      } else if (byte == 0) {
        auto lowest = static_cast<uint8_t>(entry + elementOf(cells.first));
        cells.keepWhile([&](uint32_t cell) {
          return static_cast<uint8_t>(column[cell >> grain_] + elementOf(cell)) == ++lowest;
        });
      } else {
        cells.keepWhile([&](uint32_t cell) { return column[cell >> grain_] == entry; });
      }
    }
    if (halves_) {
      const uint32_t half = halfAt(cells.first);
      code |= uint64_t{half} << halfShift_;
      cells.keepWhile([&](uint32_t cell) { return halfAt(cell) == half; });
    }
    return withLowestByte(code, code + elementOf(cells.first));
  }

  // Gives the first cell `key`, and counts up from there in the lowest byte.
  void set(Cells cells, uint64_t key, Arena& arena) {
    if (usedWords_ == 0) begin(cells, key);
    const uint64_t code = codeOf(key, cells.first);
    const bool lowestVaries = cells.count > 1 && !takesEachElement(cells);
    const uint64_t different = ((code ^ common_) | lowestVaries) & commonBits_;
    if (different != 0 || varying_ != 0) {
      if (grain_ != 0 && !canSetRows(cells, code, different)) splitRows(arena);
      if (different != 0) addColumns(different, cells.count == 1, arena);
      grain_ != 0 ? setRows(cells, code) : setCells(cells, code);
    }
    cells.forEachWord([this](uint32_t word, uint64_t bits) {
      bitmap()[word] |= bits;
      usedWords_ |= 1U << word;
    });
  }

  // Takes back what set() has just given to some of the cells, which are a bit each. One must stay.
  void omit(Cells cells, uint32_t omitted) {
    if (cells.step == 1) {
      return cells.forEachWordOf(omitted,
                                 [this](uint32_t word, uint64_t bits) { clear(word, bits); });
    }
    forEachLane(omitted, [&](uint32_t i) {
      const uint32_t cell = cells.first + i * cells.step;
      clear(cell / 64, uint64_t{1} << cell % 64);
    });
  }

  void erase(Cells cells, Arena& arena) {
    cells.forEachWord([this](uint32_t word, uint64_t bits) { clear(word, bits); });
    if (usedWords_ == 0) dropColumns(arena);
  }

  // These may be called while another thread changes the plane.
  void prefetchHead(uint32_t cell) const {
    __builtin_prefetch(this, 1);
    __builtin_prefetch(&usedWords_, 1);
    __builtin_prefetch(present() + cell / 64, 1);
  }
  void prefetchEntries(uint32_t cell) const {
    const uint32_t entry = cell >> peek(grain_);
    forEachLane(peek(varying_), [&](uint32_t byte) { prefetchAt(peek(columns_[byte]), entry); });
    if (const uint8_t* halves = peek(halves_)) prefetchAt(halves, cell / 2);
  }

  void dropColumns(Arena& arena) {
    forEachLane(varying_, [&](uint32_t byte) { arena.giveBack(columns_[byte], columnBits()); });
    dropHalves(arena);
    varying_ = 0;
    commonBits_ = ~uint64_t{0};
  }

 private:
  static constexpr unsigned kRowBits = 3;
  static constexpr uint32_t kRow = 1U << kRowBits;

  explicit Plane(unsigned sizeBits) : sizeBits_(static_cast<uint8_t>(sizeBits)) {}

  uint64_t* bitmap() { return reinterpret_cast<uint64_t*>(this + 1); }

  void clear(uint32_t word, uint64_t bits) {
    bitmap()[word] &= ~bits;
    if (bitmap()[word] == 0) usedWords_ &= ~(1U << word);
  }

  uint32_t elementOf(uint32_t cell) const { return cell >> spread_; }
  bool takesEachElement(Cells cells) const { return cells.step == 1U << spread_; }
  uint64_t codeOf(uint64_t key, uint32_t cell) const {
    return withLowestByte(key, key - elementOf(cell));
  }

  // The arena lends no less than a pointer's size.
  unsigned columnBits() const { return static_cast<unsigned>(std::max(sizeBits_ - grain_, 3)); }

  [[gnu::noinline]] void begin(Cells cells, uint64_t key) {
    const bool hasElements = cells.count >= kRow && (cells.step & (cells.step - 1)) == 0;
    spread_ = static_cast<uint8_t>(hasElements ? __builtin_ctz(cells.step) : 0);
    grain_ = static_cast<uint8_t>(spread_ + kRowBits);
    common_ = codeOf(key, cells.first);
  }

  // Whether they fill rows, in which no other cell has another key.
  bool canSetRows(Cells cells, uint64_t code, uint64_t different) const {
    if (!takesEachElement(cells) || (elementOf(cells.first) | cells.count) % kRow != 0)
      return false;
    if (spread_ == 0) return true;
    const uint32_t bytes = 1U << spread_;  // of a row in the bitmap
    const auto* const bits = reinterpret_cast<const uint8_t*>(present());
    for (uint32_t row = cells.first >> grain_; row <= cells.last() >> grain_; ++row) {
      bool isSame = different == 0;
      forEachLane(varying_, [&](uint32_t byte) {
        isSame &= columns_[byte][row] == static_cast<uint8_t>(code >> 8 * byte);
      });
      const uint8_t* const own = bits + size_t{row} * bytes;
      if (!isSame && (own[0] != 0 || equalAtStart(own, bytes) != bytes)) return false;
    }
    return true;
  }

  void setRows(Cells cells, uint64_t code) {
    const uint32_t first = cells.first >> grain_;
    const uint32_t last = cells.count / kRow - 1;
    forEachLane(varying_, [&](uint32_t byte) {
      // Of up to four entries, these are all.
      uint8_t* const entries = columns_[byte] + first;
      entries[0] = entries[last / 2] = entries[(last + 1) / 2] = entries[last] =
          static_cast<uint8_t>(code >> 8 * byte);
    });
  }

  void setCells(Cells cells, uint64_t code) {
    const unsigned spread = spread_;
    for (uint32_t left = varying_; left != 0; left &= left - 1) {
      const auto byte = static_cast<uint32_t>(__builtin_ctz(left));
      uint8_t* const column = columns_[byte];
      const auto entry = static_cast<uint8_t>(code >> 8 * byte);
      if (byte == 0 && !takesEachElement(cells)) {
        const uint32_t lowest = entry + elementOf(cells.first);
        for (uint32_t i = 0, cell = cells.first; i < cells.count; ++i, cell += cells.step) {
          column[cell] = static_cast<uint8_t>(lowest + i - (cell >> spread));
        }
      } else if (cells.step == 1 && cells.count >= 8) {
        std::memset(column + cells.first, entry, cells.count);
      } else {
        for (size_t i = 0; i < cells.count; ++i) column[cells.first + i * cells.step] = entry;
      }
    }
    for (uint32_t i = 0, cell = cells.first; halves_ && i < cells.count; ++i, cell += cells.step) {
      halves_[cell / 2] ^= ((code >> halfShift_ & 0xF) ^ halfAt(cell)) << 4 * (cell % 2);
    }
  }

  static void prefetchAt(const uint8_t* entries, uint32_t number) {
    __builtin_prefetch(bytesAt(reinterpret_cast<uintptr_t>(entries) + number), 1);
  }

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

  uint32_t halfAt(uint32_t cell) const { return halves_[cell / 2] >> 4 * (cell % 2) & 0xF; }

  void splitRows(Arena& arena);
  void addColumns(uint64_t different, bool isScattered, Arena& arena);
  void dropHalves(Arena& arena);

  uint8_t* columns_[8] = {};
  uint8_t* halves_ = nullptr;
  uint64_t common_ = 0;
  uint64_t commonBits_ = ~uint64_t{0};
  uint16_t usedWords_ = 0;  // of the bitmap, which follows this object
  uint8_t varying_ = 0;     // a bit for each column
  uint8_t halfShift_ = 0;   // of the low half of a byte
  uint8_t spread_ = 0;      // an element has `1 << spread_` cells
  uint8_t grain_ = 0;       // and an entry stands for `1 << grain_`
  uint8_t sizeBits_;
};

}  // namespace anymetal::sanitizer
