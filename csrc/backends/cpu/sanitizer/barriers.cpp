#include "backends/cpu/sanitizer/barriers.h"

#include <algorithm>
#include <utility>

namespace anymetal::sanitizer {
namespace {

template <typename List>
auto* findSkips(List& list, uint32_t barrier) {
  const auto found = std::find_if(list.begin(), list.end(),
                                  [&](const auto& skips) { return skips.barrier == barrier; });
  return found == list.end() ? nullptr : &*found;
}

}  // namespace

void Barriers::beginGroup(uint32_t threads) {
  threads_ = threads;
  count_ = (threads + kLanes - 1) / kLanes;
  for (uint32_t i = 0; i < count_; ++i) {
    SimdGroup& group = groups_[i];
    group.existing = ~0U >> (kLanes - std::min(kLanes, threads - i * kLanes));
    group.unsettled = group.arrived = 0;
    group.skips.clear();
    group.debts.clear();
  }
}

void Barriers::arrive(Stamp first, uint32_t lanes, uint32_t memoryFlags) {
  const uint32_t simdgroup = Stamps::simdgroup(first);
  SimdGroup& group = groups_[simdgroup];
  for (Debt& debt : group.debts) blame(simdgroup, debt, debt.lanes & lanes);
  group.arrived = lanes;
  group.arrival = first + static_cast<uint32_t>(__builtin_ctz(lanes));
  waiting_ |= 1U << simdgroup;
  flags_ &= memoryFlags;
}

void Barriers::skip(uint32_t barrier, uint32_t simdgroup, uint32_t lanes) {
  SimdGroup& group = groups_[simdgroup];
  Skips* skips = findSkips(group.skips, barrier);
  if (!skips) skips = &group.skips.emplace_back(Skips{barrier});
  forEachLane(lanes, [skips](uint32_t lane) { ++skips->made[lane]; });
  group.unsettled |= lanes;
}

void Barriers::settle(uint32_t simdgroup, uint32_t lanes) {
  SimdGroup& group = groups_[simdgroup];
  for (Skips& skips : group.skips) {
    forEachLane(lanes, [&skips](uint32_t lane) { skips.beforeWork[lane] = skips.made[lane]; });
  }
  group.unsettled &= ~lanes;
  collect(simdgroup);
}

bool Barriers::haveAllArrived() const {
  uint32_t arrived = 0;
  for (uint32_t i = 0; i < count_; ++i) {
    arrived += static_cast<uint32_t>(__builtin_popcount(groups_[i].arrived));
  }
  return arrived == threads_;
}

uint32_t Barriers::pass() {
  const SimdGroup& first = groups_[static_cast<size_t>(__builtin_ctz(waiting_))];
  forgiveCommonSkips(first);
  chargeAbsent(first);
  for (uint32_t i = 0; i < count_; ++i) {
    SimdGroup& group = groups_[i];
    if (group.arrived == group.existing) group.skips.clear();
    for (Skips& skips : group.skips) {
      forEachLane(group.arrived,
                  [&skips](uint32_t lane) { skips.made[lane] = skips.beforeWork[lane] = 0; });
    }
    group.unsettled &= ~group.arrived;
    group.arrived = 0;
  }
  waiting_ = 0;
  return std::exchange(flags_, ~0U);
}

void Barriers::forgiveCommonSkips(const SimdGroup& waiting) {
  for (const Skips& common : waiting.skips) {
    const uint32_t count = common.made[Stamps::thread(waiting.arrival) % kLanes];
    for (uint32_t i = 0; i < count_ && count > 0; ++i) {
      const uint32_t absent = groups_[i].existing & ~groups_[i].arrived;
      Skips* skips = absent != 0 ? findSkips(groups_[i].skips, common.barrier) : nullptr;
      forEachLane(skips ? absent : 0, [&](uint32_t lane) {
        skips->made[lane] -= std::min(skips->made[lane], count);
        skips->beforeWork[lane] -= std::min(skips->beforeWork[lane], count);
      });
    }
  }
}

void Barriers::chargeAbsent(const SimdGroup& waiting) {
  const uint32_t barrier = stamps_.site(waiting.arrival);
  for (uint32_t i = 0; i < count_; ++i) {
    SimdGroup& group = groups_[i];
    const bool isElsewhere = group.arrived != 0 && stamps_.site(group.arrival) != barrier;
    Debt debt{waiting.arrival, isElsewhere ? group.arrived : 0};
    blame(i, debt, debt.lanes);
    debt.lanes = group.existing & ~group.arrived;
    // A thread that has returned misses every later barrier, and owes for each only once.
    for (const Debt& old : group.debts) {
      if (stamps_.site(old.waiter) == barrier) debt.lanes &= ~old.lanes;
    }
    if (debt.lanes == 0) continue;
    group.debts.push_back(debt);
    collect(i);
  }
}

void Barriers::collect(uint32_t simdgroup) {
  SimdGroup& group = groups_[simdgroup];
  for (Debt& debt : group.debts) {
    const Skips* skips = findSkips(group.skips, stamps_.site(debt.waiter));
    uint32_t guilty = 0;
    forEachLane(skips ? debt.lanes : 0, [&](uint32_t lane) {
      if (skips->beforeWork[lane] > 0) guilty |= 1U << lane;
    });
    blame(simdgroup, debt, guilty);
  }
}

void Barriers::blame(uint32_t simdgroup, Debt& debt, uint32_t lanes) {
  if (lanes == 0) return;
  const uint32_t thread = simdgroup * kLanes + static_cast<uint32_t>(__builtin_ctz(lanes));
  Incident incident{Kind::kDivergentBarrier, debt.waiter - Stamps::thread(debt.waiter) + thread,
                    debt.waiter};
  incident.count = static_cast<uint64_t>(__builtin_popcount(lanes));
  incidents_.add(incident);
  // What else these threads have missed follows from this.
  for (Debt& other : groups_[simdgroup].debts) other.lanes &= ~lanes;
  groups_[simdgroup].existing &= ~lanes;
}

}  // namespace anymetal::sanitizer
