// Finds threads that skip a barrier at which others wait, and then go on working.
//
// compiler/sanitizer/barriers.py says what a skip is. In a loop, all threads may skip a barrier in
// one iteration and meet at it in the next, so a thread is at fault only if it has skipped it more
// often than one that waits. Lanes that a branch has set aside run after their SIMD group's
// barrier, so each thread that misses one owes an answer until it ends.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "backends/cpu/sanitizer/incidents.h"
#include "backends/cpu/sanitizer/tables.h"

namespace anymetal::sanitizer {

class Barriers {
 public:
  Barriers(const Stamps& stamps, Incidents& incidents) : stamps_(stamps), incidents_(incidents) {}

  void beginGroup(uint32_t threads);

  // `first` is the stamp of the SIMD group's lane 0, with the barrier's site.
  void arrive(Stamp first, uint32_t lanes, uint32_t memoryFlags);
  bool hasDebts(uint32_t simdgroup) const { return !groups_[simdgroup].debts.empty(); }
  void skip(uint32_t barrier, uint32_t simdgroup, uint32_t lanes);

  void work(uint32_t simdgroup, uint32_t lanes) {
    if (groups_[simdgroup].unsettled & lanes) settle(simdgroup, lanes);
  }

  // Whether this SIMD group is the first to go on from a barrier. If so, the caller must pass it.
  bool isFirstToResume(uint32_t simdgroup) const { return waiting_ >> simdgroup & 1; }
  bool haveAllArrived() const;
  uint32_t pass();  // returns the memory flags that all agreed on

 private:
  // Of one barrier, since each lane last arrived at any.
  struct Skips {
    uint32_t barrier = 0;
    std::array<uint32_t, kLanes> made{};
    std::array<uint32_t, kLanes> beforeWork{};
  };

  struct Debt {
    Stamp waiter;
    uint32_t lanes;
  };

  struct SimdGroup {
    uint32_t existing = 0;
    uint32_t unsettled = 0;  // have skipped since their last work
    uint32_t arrived = 0;
    Stamp arrival = 0;
    std::vector<Skips> skips;
    std::vector<Debt> debts;
  };

  void settle(uint32_t simdgroup, uint32_t lanes);
  void forgiveCommonSkips(const SimdGroup& waiting);
  void chargeAbsent(const SimdGroup& waiting);
  void collect(uint32_t simdgroup);
  void blame(uint32_t simdgroup, Debt& debt, uint32_t lanes);

  const Stamps& stamps_;
  Incidents& incidents_;
  std::array<SimdGroup, kMaxSimdGroups> groups_;
  uint32_t threads_ = 0;
  uint32_t count_ = 0;
  uint32_t waiting_ = 0;  // SIMD groups
  uint32_t flags_ = ~0U;
};

}  // namespace anymetal::sanitizer
