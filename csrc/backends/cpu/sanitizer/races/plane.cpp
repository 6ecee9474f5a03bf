#include "backends/cpu/sanitizer/races/plane.h"

#include <utility>

namespace anymetal::sanitizer {

void Plane::splitRows(Arena& arena) {
  // The arena may throw, and other workers go on for a while.
  uint8_t* fine[8] = {};
  forEachLane(varying_,
              [&](uint32_t byte) { fine[byte] = static_cast<uint8_t*>(arena.borrow(sizeBits_)); });
  forEachLane(varying_, [&](uint32_t byte) {
    for (size_t row = 0; row < size_t{1} << (sizeBits_ - grain_); ++row) {
      std::memset(fine[byte] + (row << grain_), columns_[byte][row], size_t{1} << grain_);
    }
    arena.giveBack(std::exchange(columns_[byte], fine[byte]), columnBits());
  });
  grain_ = 0;
}

void Plane::addColumns(uint64_t different, bool isScattered, Arena& arena) {
  const uint32_t cells = 1U << sizeBits_;
  for (unsigned byte = 0; byte < 8; ++byte) {
    const unsigned shift = 8 * byte;
    const auto theirs = static_cast<uint8_t>(different >> shift);
    if (theirs == 0) continue;
    const auto common = static_cast<uint8_t>(common_ >> shift);
    // Scattered keys may have agreed in some lower bytes so far, but soon will not.
    const bool isFourth = byte >= 3 && (varying_ | (isScattered ? 0b110 : 0)) == 0b111;
    const bool takesHalves = grain_ == 0 && !halves_ && theirs <= 0xF && isFourth;
    if (takesHalves) {
      halves_ = static_cast<uint8_t*>(arena.borrow(sizeBits_ - 1));
      halfShift_ = static_cast<uint8_t>(shift);
      std::memset(halves_, (common & 0xF) * 0x11, cells / 2);
    } else {
      uint8_t* const column = columns_[byte] = static_cast<uint8_t*>(arena.borrow(columnBits()));
      std::memset(column, common, cells >> grain_);
      varying_ |= 1U << byte;
      if (halves_ && halfShift_ == shift) {
        for (uint32_t cell = 0; cell < cells; ++cell) column[cell] |= halfAt(cell);
        dropHalves(arena);
      }
    }
    commonBits_ &= ~(uint64_t{takesHalves ? 0xFU : 0xFFU} << shift);
    common_ &= commonBits_;
  }
}

void Plane::dropHalves(Arena& arena) {
  if (halves_) arena.giveBack(halves_, sizeBits_ - 1);
  halves_ = nullptr;
}

}  // namespace anymetal::sanitizer
