// Packs who made an access, where in the code and when, into one word:
//
//   threadgroup | time | site | thread
//
// Time is the threadgroup's own. It starts at 1, and goes on at each barrier and fence.
#pragma once

#include <anymetal/error.h>

#include <algorithm>
#include <cstdint>

#include "backends/cpu/sanitizer/tables.h"

namespace anymetal::sanitizer {

// One access. Zero is none.
using Stamp = uint64_t;

class Stamps {
 public:
  Stamps(uint64_t sites, uint64_t groups, uint64_t threadsPerGroup)
      : timeShift_(kThreadBits + bitsFor(sites)),
        groupShift_(64 - bitsFor(groups)),
        usedThreadBits_(bitsFor(std::max<uint64_t>(threadsPerGroup, kLanes) - 1)),
        keySiteShift_(usedThreadBits_ + bitsFor(groups - 1)) {
    if (groupShift_ < timeShift_ + kLeastTimeBits) {
      throw Error("the sanitizer cannot follow that many threadgroups");
    }
  }

  Stamp make(uint64_t group, uint64_t time, uint32_t site = 0, uint32_t thread = 0) const {
    return (group << groupShift_) + (time << timeShift_) + (uint64_t{site} << kThreadBits) + thread;
  }

  uint64_t group(Stamp stamp) const { return stamp >> groupShift_; }
  uint64_t time(Stamp stamp) const { return stamp >> timeShift_ & lastTime(); }
  uint32_t site(Stamp stamp) const {
    return static_cast<uint32_t>((stamp & ((uint64_t{1} << timeShift_) - 1)) >> kThreadBits);
  }
  static uint32_t thread(Stamp stamp) { return stamp & (core::kMaxThreadsPerGroup - 1); }
  static uint32_t simdgroup(Stamp stamp) { return thread(stamp) / kLanes; }

  Stamp withSite(Stamp stamp, uint32_t site) const {
    return (stamp >> timeShift_ << timeShift_) + make(0, 0, site, thread(stamp));
  }

  // The same in an order in which neighbours in the grid differ in few bytes:
  //
  //   time | site | threadgroup | thread
  uint64_t keyOf(Stamp stamp) const {
    const uint64_t timeAndSite = (stamp & lowBits(groupShift_)) >> kThreadBits;
    return timeAndSite << keySiteShift_ | (group(stamp) - 1) << usedThreadBits_ | thread(stamp);
  }
  Stamp ofKey(uint64_t key) const {
    const uint64_t group = ((key & lowBits(keySiteShift_)) >> usedThreadBits_) + 1;
    return group << groupShift_ | key >> keySiteShift_ << kThreadBits |
           (key & lowBits(usedThreadBits_));
  }

  uint64_t lastTime() const { return (uint64_t{1} << (groupShift_ - timeShift_)) - 1; }

  // The bits in which the stamps of one SIMD group agree.
  Stamp simdgroupBits() const {
    return ~uint64_t{0} << groupShift_ | (core::kMaxThreadsPerGroup - kLanes);
  }

 private:
  static constexpr unsigned kThreadBits = 10;
  static constexpr unsigned kLeastTimeBits = 4;

  static unsigned bitsFor(uint64_t count) {
    return 64 - static_cast<unsigned>(__builtin_clzll(count | 1));
  }

  static uint64_t lowBits(unsigned count) { return (uint64_t{1} << count) - 1; }

  unsigned timeShift_;
  unsigned groupShift_;
  unsigned usedThreadBits_;
  unsigned keySiteShift_;
};

}  // namespace anymetal::sanitizer
