// The histories of one threadgroup variable. It is small and one worker's own, so they are plain
// arrays.
//
// Between two barriers, most parts of a variable are only read, or only used atomically. Those
// accesses cannot race with each other, so they just wait in a backlog, which the barrier forgets.
// They are entered late if another access comes near them.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

#include "backends/cpu/sanitizer/races/history.h"

namespace anymetal::sanitizer {

// The least range of addresses that holds some accesses.
struct Hull {
  uintptr_t begin = UINTPTR_MAX;
  uintptr_t end = 0;

  bool overlaps(const Hull& other) const { return begin < other.end && other.begin < end; }
  void add(const Hull& other) {
    begin = std::min(begin, other.begin);
    end = std::max(end, other.end);
  }
};

class LocalShadow {
 public:
  using Planes = std::array<Stamp*, kSlots>;  // null for a sort that was never entered

  struct Waiting {
    Stamp first;  // of lane 0
    uint32_t lanes;
    uint8_t size;
    Sort sort;
    uint16_t places[kLanes];  // from start()
  };

  LocalShadow(uintptr_t start, uint64_t bytes)
      : start_(start & ~uintptr_t{3}), words_((start + bytes - start_) / 4 + 1) {
    static_assert(core::kMaxThreadgroupBytes + 4 <= UINT16_MAX);
  }

  uintptr_t start() const { return start_; }
  unsigned shift() const { return shift_; }

  // All that happened so far is ordered before all that follows.
  void barrier() {
    used_.fill({});
    waiting_ = {};
    waitingCount_ = 0;
  }

  // The sorts that may have been used there since then, as a bit for each.
  unsigned sortsIn(const Hull& hull) const {
    unsigned sorts = 0;
    for (unsigned sort = 0; sort < kSorts; ++sort) sorts |= used_[sort].overlaps(hull) << sort;
    return sorts;
  }
  void noteUse(Sort sort, const Hull& hull) { used_[sort].add(hull); }

  // Null if the backlog is full.
  Waiting* wait(const Hull& hull) {
    if (waitingCount_ == kMostWaiting) return nullptr;
    if (waitingCount_ == backlog_.size()) backlog_.emplace_back();
    waiting_.add(hull);
    return &backlog_[waitingCount_++];
  }

  bool hasWaitingIn(const Hull& hull) const { return waiting_.overlaps(hull); }

  template <typename Visit>
  void drain(Visit visit) {
    for (size_t i = 0; i < waitingCount_; ++i) visit(backlog_[i]);
    waiting_ = {};
    waitingCount_ = 0;
  }

  // Makes the cells no larger than `1 << wanted`.
  void refine(unsigned wanted) {
    if (wanted < shift_) split(shift_ - wanted);
  }

  // With those of these sorts, which are a bit each.
  const Planes& planes(unsigned sorts) {
    if (sorts & ~sorts_) addPlanes(sorts);
    return planes_;
  }

 private:
  static constexpr size_t kMostWaiting = 8192;

  void split(unsigned halvings);
  void addPlanes(unsigned sorts);

  uintptr_t start_;
  size_t words_;
  unsigned shift_ = kWordShift;
  unsigned sorts_ = 0;
  Planes planes_{};
  std::array<std::vector<Stamp>, kSlots> stamps_;
  std::array<Hull, kSorts> used_;
  Hull waiting_;
  std::vector<Waiting> backlog_;
  size_t waitingCount_ = 0;
};

}  // namespace anymetal::sanitizer
