// Which bits of threadgroup memory are undefined, and where an undefined value began.
//
// The kernel follows the bits themselves (compiler/sanitizer/undefined.py). It knows only which
// sites a value may have come from, so of those the last one that made such bits is blamed.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <unordered_map>
#include <vector>

#include "backends/cpu/sanitizer/incidents.h"
#include "backends/cpu/sanitizer/tables.h"
#include "backends/cpu/sanitizer/words.h"

namespace anymetal::sanitizer {

class Undefined {
 public:
  Undefined(const Stamps& stamps, Incidents& incidents, size_t blockBytes)
      : stamps_(stamps), incidents_(incidents), bits_(blockBytes) {}

  void beginGroup(uint32_t threads) {
    endGroup();
    std::memset(bitsAt(sizeof(Exchange)), 0xFF, bits_.size() - sizeof(Exchange));
    groupStart_ = ++clock_;
    threads_ = threads;
    hasMissedBarrier_ = false;
    clearChunks<sizeof rounds_>(reinterpret_cast<std::byte*>(rounds_.data()));
    barrier(false);
  }

  // Reports the reads of threadgroup memory, whose advice depends on what happened after them.
  void endGroup();

  void barrier(bool wasMissed) {
    hasMissedBarrier_ = hasMissedBarrier_ || wasMissed;
    if (!initialisers_.empty()) initialisers_.clear();
  }

  // Atomics do not race, so a cell that an atomic store has defined is defined for other SIMD
  // groups only after a barrier: they could have run first.
  void noteAtomicStore(size_t place, uint32_t simdgroup, bool wasUndefined) {
    if (wasUndefined || initialisers_.count(place) != 0) initialisers_[place] |= 1U << simdgroup;
  }
  bool hasEarlyStores() const { return !initialisers_.empty(); }
  bool isTooEarly(size_t place, uint32_t simdgroup) const {
    const auto found = initialisers_.find(place);
    return found != initialisers_.end() && (found->second >> simdgroup & 1) == 0;
  }

  // A bit for each of the block's.
  std::byte* bitsAt(size_t place) { return bits_.data() + place; }

  // These are for accesses that have met undefined bits. `place` is in the block.
  void read(Stamp access, uint32_t active, size_t place, uint32_t size, uint32_t span,
            int64_t offset);
  void write(const Site& site, Stamp access, size_t place);
  void use(const std::vector<uint32_t>& sources, Stamp access);

  // Counts a round of a loop whose end an undefined value decides. Such a loop may never end, and
  // its findings would never be reported.
  bool seemsEndless(uint32_t simdgroup) { return ++rounds_[simdgroup] > kMostRounds; }

  // The kernel has computed an undefined value, whose use would be reported as `cause`.
  void note(const Incident& cause);
  // A SIMD function has brought one to each of these lanes, from its lane in `from`.
  void pass(const Site& site, Stamp laneZero, uint32_t lanes, const uint32_t (&from)[kLanes]);
  // As `note`, for the bits that the caller has just made undefined in threadgroup memory.
  void blame(size_t place, uint32_t size, const Incident& cause);

 private:
  static constexpr uint32_t kMostRounds = 1 << 14;

  struct Origin {
    Incident cause{Kind::kUninitialized, 0};
    uint64_t time = 0;  // on `clock_`
    size_t place = 0;   // of a read
  };

  void remember(Stamp access, Origin origin);
  Origin originOf(const std::vector<uint32_t>& sources, uint32_t thread) const;

  const Stamps& stamps_;
  Incidents& incidents_;
  std::vector<std::byte> bits_;
  uint64_t clock_ = 0;
  uint64_t groupStart_ = 0;
  uint32_t threads_ = 0;
  bool hasMissedBarrier_ = false;
  std::array<uint32_t, kMaxSimdGroups> rounds_{};
  std::unordered_map<uint32_t, std::vector<Origin>> last_;  // by site, then by thread
  std::unordered_map<size_t, uint32_t> initialisers_;       // by place, a bit for each SIMD group
  std::vector<Origin> written_;     // by place, of undefined values that were stored again
  std::optional<Incidents> reads_;  // of this threadgroup, by lanes that a branch had set apart
  std::unordered_map<uint32_t, size_t> starts_;  // the places of their spans
};

}  // namespace anymetal::sanitizer
