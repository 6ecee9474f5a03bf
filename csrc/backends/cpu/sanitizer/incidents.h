// What a worker has seen go wrong, with repeats counted. report.h puts it into words.
#pragma once

#include <cstdint>
#include <map>
#include <tuple>

#include "backends/cpu/sanitizer/stamps.h"

namespace anymetal::sanitizer {

// In the order of a report, which is that of cause and effect.
enum class Kind : uint8_t {
  kOutOfBounds,
  kDivergentBarrier,
  kDivergentMatrix,
  kMisaligned,
  kRace,
  kIncoherent,
  kConflictingStores,
  kUninitialized,
  kUninitializedVariable,
  kUninitializedOutput,
  kInactiveLane,
  kDivisionByZero,
  kIndexWrap,
  kFastMathRange,
  kFastMathNan,
  kSubnormal,
  kUnwrittenOutput,
};

// Why threadgroup memory may have been left unwritten.
enum class Divergence : uint8_t { kNone, kMissedBarrier, kOtherBranch };

// What was there to order two accesses, and fell short. A release is the fence before an atomic
// write, and an acquire the one after an atomic read.
struct Lack {
  enum : uint16_t {
    kBarrierFlag = 1 << 0,  // a barrier lay between, but did not name that memory
    kReleaseFence = 1 << 1,
    kAcquireFence = 1 << 2,
    kReleaseScope = 1 << 3,
    kAcquireScope = 1 << 4,
    kReleaseFlag = 1 << 5,
    kAcquireFlag = 1 << 6,
    kReleaseOrder = 1 << 7,
    kAcquireOrder = 1 << 8,
    kBarrierFlagBeforeFence = 1 << 9,
    kOfFences = (1 << 10) - kAcquireFence,  // those that leave a chain from one to the other
  };
};

struct Incident {
  Kind kind;
  Stamp access;
  Stamp other = 0;
  uint32_t span = 0;  // in the memory map
  int64_t offset = 0;
  uint32_t lacks = 0;  // of a race: bits of Lack
  Divergence divergence = Divergence::kNone;
  uint64_t count = 1;
};

class Incidents {
 public:
  using Key = std::tuple<Kind, uint32_t, uint32_t, uint32_t>;

  explicit Incidents(const Stamps& stamps) : stamps_(stamps) {}

  // Of repeats, it keeps the lowest thread's, whichever worker came first.
  void add(const Incident& incident) {
    const Key key{incident.kind, stamps_.site(incident.access), stamps_.site(incident.other),
                  incident.span};
    const auto [place, isNew] = byKey_.try_emplace(key, incident);
    if (!isNew) merge(place->second, incident);
  }

  void merge(Incident& kept, const Incident& repeat) const {
    const uint64_t count = kept.count + repeat.count;
    if (rank(repeat) < rank(kept)) kept = repeat;
    kept.count = count;
  }

  const std::map<Key, Incident>& all() const { return byKey_; }

 private:
  std::tuple<uint64_t, uint64_t, uint32_t, Stamp> rank(const Incident& incident) const {
    const Stamp access = incident.access;
    return {stamps_.group(access), stamps_.time(access), Stamps::thread(access), incident.other};
  }

  const Stamps& stamps_;
  std::map<Key, Incident> byKey_;
};

}  // namespace anymetal::sanitizer
