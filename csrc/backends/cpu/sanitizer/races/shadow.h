// The histories of device memory, which all workers share. They take a fraction of the memory that
// they describe where neighbouring threads take neighbouring cells, and lose nothing elsewhere.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "backends/cpu/sanitizer/allocation.h"
#include "backends/cpu/sanitizer/races/history.h"
#include "backends/cpu/sanitizer/races/plane.h"

namespace anymetal::sanitizer {

// The cells of kBytes of memory, with a plane for each slot of their histories that is in use.
// All zeros is a line that nothing has touched.
//
// Several cells have the *same* history if each one's stamps are those of the cell before, but for
// being of the next lane.
class Line {
 public:
  static constexpr unsigned kSizeBits = 10;
  static constexpr size_t kBytes = size_t{1} << kSizeBits;

  struct Tools {
    const Stamps& stamps;
    Arena& arena;
  };

  unsigned shift() const { return kWordShift - finer_; }

  // Makes the cells as small as `1 << wanted`.
  void refine(unsigned wanted, const Tools& tools);

  bool isUntouched(Cells cells) const {
    if (slots_ == 0) return true;
    uint64_t found = 0;
    cells.forEachWord([&](uint32_t word, uint64_t bits) {
      for (uint32_t left = slots_; left != 0; left &= left - 1) {
        found |= planes_[__builtin_ctz(left)]->present()[word] & bits;
      }
    });
    return found == 0;
  }

  Plane& planeOf(size_t slot, Arena& arena) {
    if (!planes_[slot]) addPlane(slot, arena);
    return *planes_[slot];
  }
  void set(size_t slot, Cells cells, Stamp stamp, const Tools& tools) {
    planeOf(slot, tools.arena).set(cells, tools.stamps.keyOf(stamp), tools.arena);
  }

  // Of the first cell. It keeps the cells that have the same.
  History load(Cells& cells, const Stamps& stamps) const;
  void replace(Cells cells, const History& old, const History& history, const Tools& tools);

  // Without the lock: `visit(plane, cell)` for the byte at this place.
  template <typename Visit>
  void peekAtPlanes(uint32_t place, Visit visit) const {
    const uint32_t cell = place >> (kWordShift - peek(finer_));
    forEachLane(peek(slots_), [&](uint32_t slot) {
      if (const Plane* plane = peek(planes_[slot])) visit(*plane, cell);
    });
  }

  void lock() {
    while (busy_.exchange(true, std::memory_order_acquire)) waitUntilFree();
  }
  void unlock() { busy_.store(false, std::memory_order_release); }

 private:
  void waitUntilFree() const;
  void addPlane(size_t slot, Arena& arena);

  Plane* planes_[kSlots];
  uint8_t slots_;  // a bit for each plane
  uint8_t finer_;  // than a word, in halvings
  std::atomic<bool> busy_;
};

// Holds the last line that it gave, for the lanes that follow.
class Cursor {
 public:
  Cursor() = default;
  Cursor(const Cursor&) = delete;
  Cursor& operator=(const Cursor&) = delete;
  ~Cursor() { release(); }

  Line& hold(Line& line) {
    if (&line == held_) return line;
    release();
    line.lock();
    held_ = &line;
    return line;
  }

 private:
  void release() {
    if (held_) held_->unlock();
  }

  Line* held_ = nullptr;
};

class Shadow {
 public:
  // It covers whole lines from `start`, which is rounded down to a word.
  Shadow(uintptr_t start, uintptr_t end)
      : start_(start & ~uintptr_t{3}), lines_(((end - start_) / Line::kBytes + 1) * sizeof(Line)) {}

  Line& lineOf(uintptr_t address) const {
    return reinterpret_cast<Line*>(lines_.data())[(address - start_) / Line::kBytes];
  }
  uint32_t placeInLine(uintptr_t address) const {
    return static_cast<uint32_t>((address - start_) % Line::kBytes);
  }

 private:
  uintptr_t start_;
  Zeros lines_;
};

}  // namespace anymetal::sanitizer
