// The histories of one threadgroup variable. It is small and one worker's own, so they are plain
// arrays.
//
// Between two barriers, most parts of a variable are only read, or only used atomically, or used by
// one SIMD group. A bit for each word and sort says so. Such accesses cannot race, so they just
// wait in a backlog, which the barrier forgets. They are entered late if a rival comes near them.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "backends/cpu/sanitizer/races/history.h"

namespace anymetal::sanitizer {

// The least range of addresses that holds some accesses.
struct Hull {
  uintptr_t begin;
  uintptr_t end;
};

class LocalShadow {
 public:
  using Planes = std::array<Stamp*, kSlots>;  // null for a sort that was never entered

  struct Waiting {
    Stamp first;  // of lane 0
    uint32_t lanes;
    uint8_t size;
    Sort sort;
    bool isRow;               // then only the first place is set
    uint16_t places[kLanes];  // from start()
    uint32_t begin;           // of their hull, in a queue
    uint32_t end;
  };
  static_assert(offsetof(Waiting, places) == 16 && sizeof(Waiting) == 88);

  // Reads that the kernel has made by itself, and lists here for a later check. Their stamps have
  // only a site and a thread. compiler/cpu/emit/host_calls.py writes them.
  struct Queue {
    Waiting* next = nullptr;
    Waiting* end = nullptr;
  };

  // `start` is that of a word.
  LocalShadow(uintptr_t start, uint64_t bytes)
      : start_(start), words_(bytes / 4 + 1), blocks_(words_ / 64 + 1) {
    static_assert(core::kMaxThreadgroupBytes + 4 <= UINT16_MAX);
  }

  uintptr_t start() const { return start_; }
  unsigned shift() const { return shift_; }

  // All that happened so far is ordered before all that follows.
  void barrier() {
    interval_ += kMaxSimdGroups;
    waitingCount_ = 0;
  }

  // Notes that a SIMD group may use all of a hull. Returns the rival sorts, as a bit for each, that
  // other SIMD groups may have used there since the barrier.
  template <Sort kSort>
  unsigned use(const Hull& hull, uint32_t simdgroup) {
    const uint64_t user = interval_ + simdgroup;
    const size_t first = (hull.begin - start_) / 4;
    const size_t last = (hull.end - 1 - start_) / 4;
    uint64_t words = ~uint64_t{0} << first % 64;
    unsigned rivals = 0;
    for (size_t number = first / 64; number <= last / 64; ++number, words = ~uint64_t{0}) {
      if (number == last / 64) words &= ~uint64_t{0} >> (63 - last % 64);
      Block& block = blocks_[number];
      if (block.user != user) {
        const uint64_t kept = block.user < interval_ ? 0 : ~uint64_t{0};
        block.user = user;
#pragma GCC unroll 4
        for (size_t sort = 0; sort < kSorts; ++sort) {
          block.others[sort] = (block.others[sort] | std::exchange(block.own[sort], 0)) & kept;
        }
      }
      block.own[kSort] |= words;
#pragma GCC unroll 4
      for (unsigned sort = 0; sort < kSorts; ++sort) {
        if ((rivalsOf(kSort) >> sort & 1) && (block.others[sort] & words)) rivals |= 1U << sort;
      }
    }
    return rivals;
  }

  Queue& queue() { return queue_; }
  bool hasQueued() const { return queue_.next != queued_.data(); }

  // It has no room until then.
  void openQueue() {
    if (!queued_.empty()) return;
    queued_.resize(kMostQueued);
    queue_ = {queued_.data(), queued_.data() + kMostQueued};
  }

  // They last until the kernel runs again.
  std::pair<Waiting*, Waiting*> takeQueued() {
    return {queued_.data(), std::exchange(queue_.next, queued_.data())};
  }

  bool isBacklogFull() const { return waitingCount_ == kMostWaiting; }
  Waiting& wait() {
    if (waitingCount_ == backlog_.size()) backlog_.emplace_back();
    return backlog_[waitingCount_++];
  }

  template <typename Visit>
  void drain(Visit visit) {
    for (size_t i = 0; i < waitingCount_; ++i) visit(backlog_[i]);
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
  static constexpr size_t kMostQueued = 128;

  // Of 64 words, by sort.
  struct Block {
    uint64_t user;  // the last SIMD group to use it, plus `interval_` as it was then
    std::array<uint64_t, kSorts> own;
    std::array<uint64_t, kSorts> others;
  };

  void split(unsigned halvings);
  void addPlanes(unsigned sorts);

  uintptr_t start_;
  size_t words_;
  std::vector<Block> blocks_;
  uint64_t interval_ = 0;
  unsigned shift_ = kWordShift;
  unsigned sorts_ = 0;
  Planes planes_{};
  std::array<std::vector<Stamp>, kSlots> stamps_;
  std::vector<Waiting> queued_;
  Queue queue_;
  std::vector<Waiting> backlog_;
  size_t waitingCount_ = 0;
};

}  // namespace anymetal::sanitizer
