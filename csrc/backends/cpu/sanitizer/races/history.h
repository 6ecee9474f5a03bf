// What is remembered of one cell of memory. A cell is a word, until something smaller is accessed
// near it.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "backends/cpu/sanitizer/stamps.h"

namespace anymetal::sanitizer {

inline constexpr unsigned kWordShift = 2;

// Within one sort, only plain writes can race.
enum Sort : uint8_t { kWrites, kReads, kAtomicReads, kAtomicWrites, kSorts };

inline Sort sortOf(const Site& site) {
  if (site.isAtomic()) return site.writes() ? kAtomicWrites : kAtomicReads;
  return site.writes() ? kWrites : kReads;
}

// Those that it can race with, as a bit for each.
constexpr unsigned rivalsOf(Sort sort) {
  constexpr unsigned kRivals[] = {0b1111, 0b1001, 0b0001, 0b0011};
  return kRivals[sort];
}

// The last plain write, and two accesses of each other sort, the later one first. Those are from
// two threadgroups if any two are, and else from the last two SIMD groups. So if an access races
// with any of a sort, it races with one of the two.
inline constexpr size_t kSlots = 2 * kSorts - 1;
using History = std::array<Stamp, kSlots>;

constexpr size_t slotOf(Sort sort) { return sort == kWrites ? 0 : 2 * size_t{sort} - 1; }

// The largest cell, as a shift, that an access covers whole.
inline unsigned cellShiftFor(uint64_t addressBits, uint32_t size) {
  return static_cast<unsigned>(__builtin_ctzll(addressBits | size | 1U << kWordShift));
}

}  // namespace anymetal::sanitizer
