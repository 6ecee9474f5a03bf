// The part of Races that enters whole rows of cells with the same history, which mostly is none. It
// is inline, so that a caller who knows the rows' shape gets code for just that.
#pragma once

#include "backends/cpu/sanitizer/races/races.h"
#include "backends/cpu/sanitizer/words.h"

namespace anymetal::sanitizer {

// Active lanes in a row, whose elements are evenly spaced and do not overlap.
struct Run {
  uint32_t count;
  uint32_t stride;
};

// Stores `bytes` of each element. Their values lie `size` apart.
inline void storeRun(uintptr_t address, Run run, uint32_t bytes, const std::byte* values,
                     uint32_t size) {
  if (run.stride == bytes && run.count > 1) {
    return copyFew(bytesAt(address), values, size_t{run.count} * bytes);
  }
  withWordOf(bytes, [=](auto word) {
#pragma GCC unroll 8
    for (size_t i = 0; i < run.count; ++i) {
      put(bytesAt(address + i * run.stride), get<decltype(word)>(values + i * size));
    }
  });
}

// Each element must be one cell. Returns the lanes from the first on that it has not entered.
template <Sort kSort>
uint32_t Races::inRows(const Accesses& accesses, const std::byte* values, Cursor& cursor) {
  const Shadow& shadow = *accesses.span.shadow;
  const Rows rows = accesses.rows;
  const unsigned shift = accesses.shift;
  const uint32_t size = 1U << shift;
  const uint64_t key = stamps_.keyOf(accesses.first);
#pragma GCC unroll 2
  for (uint32_t lane = 0; lane < kLanes; lane += rows.width) {
    const uint32_t active = (accesses.lanes & rows.lanesOf(lane)) >> lane;
    if (active == 0) continue;
    const uintptr_t start = accesses.address(lane);
    const Cells cells{shadow.placeInLine(start) >> shift, rows.width, rows.stride >> shift};
    Line& line = cursor.hold(shadow.lineOf(start));
    if (line.shift() > shift) line.refine(shift, {stamps_, arena_});
    const uint32_t inactive = rows.lanesOf(0) & ~active;
    const uint32_t left = accesses.lanes >> lane << lane;
    if (line.shift() != shift || cells.last() << shift >= Line::kBytes) return left;
    const std::byte* const own = kSort == kWrites ? values + size_t{lane} * size : nullptr;
    if (!line.isUntouched(cells)) {
      if (inactive != 0) return left;
      const Accesses copy = accesses;  // so that the caller's need not be in memory
      const uint32_t count = inLine<kSort>(
          line, cells, {copy, orderOf(accesses.span), accesses.first + lane, start, shift, own});
      if (kSort == kWrites) storeRun(start, {count, rows.stride}, size, own, size);
      if (count == rows.width) continue;
      return left & ~0U << (lane + count);
    }
    Plane& plane = line.planeOf(slotOf(kSort), arena_);
    plane.set(cells, key + lane, arena_);
    if (inactive != 0) plane.omit(cells, inactive);
    if (kSort != kWrites) continue;
    if (inactive == 0) {
      storeRun(start, {rows.width, rows.stride}, size, own, size);
      continue;
    }
    withWordOf(size, [=](auto word) {
      forEachLane(active, [=](size_t i) {
        put(bytesAt(start + i * rows.stride), get<decltype(word)>(own + i * size));
      });
    });
  }
  return 0;
}

inline uint32_t Races::writeRows(const Accesses& accesses, const std::byte* values) {
  if (fences_) fences_->plainAccess(Stamps::simdgroup(accesses.first));
  Cursor cursor;
  return inRows<kWrites>(accesses, values, cursor);
}

}  // namespace anymetal::sanitizer
