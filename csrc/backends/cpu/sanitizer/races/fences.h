// The order that fences give. What a SIMD group did before a fence is published by its next atomic
// writes. It is ordered before what another does after an atomic on the same address and a fence.
//
// Both fences must name the memory, and have a scope that holds both threads. Fences that fall
// short are followed too, so that a report can say what they lack.
#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <map>
#include <mutex>
#include <set>
#include <tuple>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

#include "backends/cpu/sanitizer/allocation.h"
#include "backends/cpu/sanitizer/incidents.h"

namespace anymetal::sanitizer {

// Of metal::mem_flags.
inline constexpr uint32_t kDeviceFlag = 1;
inline constexpr uint32_t kThreadgroupFlag = 2;
inline constexpr uint32_t kTextureFlag = 4;

// The arguments of an atomic_thread_fence, as compiler/sanitizer/barriers.py packs them.
struct Fence {
  uint32_t bits = 0;

  uint32_t flags() const { return bits & 0xFF; }
  uint32_t order() const { return bits >> 8 & 0xFF; }
  uint32_t scope() const { return bits >> 16; }
};

// For each memory flag's bit, when the last barrier that named it was passed; then when any was.
using BarrierTimes = std::array<uint64_t, 4>;

// A node of the graph that leads back from a thread to all that came before it.
struct Link {
  enum class Kind : uint8_t { kJoin, kRelease, kAcquire };

  struct Source {
    const Link* link;
    bool isFar;  // it may come from another threadgroup
  };

  Kind kind = Kind::kJoin;
  Fence fence;
  Stamp stamp = 0;                   // a release covers its own SIMD group up to this
  BarrierTimes barriers{};           // and its whole threadgroup up to these
  std::vector<const Link*> earlier;  // these count whatever the fence is
  std::vector<Source> sources;       // and these only if it is strong enough
};

// Shared by the workers of a dispatch.
class Publications {
 public:
  explicit Publications(Budget& budget) : budget_(budget) {}

  const Link* add(Link link);
  const Link* join(const Link* older, const Link* newer);
  void publish(uintptr_t address, const Link* release);
  const Link* at(uintptr_t address);

 private:
  Budget& budget_;
  std::recursive_mutex mutex_;
  std::deque<Link> links_;
  std::unordered_map<uintptr_t, const Link*> byAddress_;
};

// Of one threadgroup.
class Fences {
 public:
  // Is this access ordered before what a SIMD group does now?
  struct Question {
    Stamp earlier;
    bool writes;
    uint32_t memoryFlag;
    uint32_t simdgroup;
  };

  Fences(const Stamps& stamps, Publications& publications)
      : stamps_(stamps), publications_(publications) {}

  void plainAccess(uint32_t simdgroup) { busy_ |= 1U << simdgroup; }
  void atomic(uint32_t simdgroup, uintptr_t address, bool writes, bool inDeviceMemory);
  void barrier(uint64_t time, uint32_t memoryFlags);

  // Returns whether it released anything new. A loop that spins on a flag has many that do not.
  bool fence(Fence fence, Stamp stamp);

  bool orders(const Question& question) { return ordersBut(question, 0); }

  // If they do not: the fewest bits of Lack that are in the way.
  uint32_t lacks(const Question& question);

 private:
  struct Address {
    uint32_t observers = 0;           // the SIMD groups that have seen it
    const Link* published = nullptr;  // by this threadgroup
  };

  struct SimdGroup {
    const Link* released = nullptr;
    const Link* acquired = nullptr;
    std::vector<uint32_t> idleFences;  // that it has passed since it last had news
    std::set<std::tuple<const Link*, bool, uint32_t>> sources;  // with the fence that took each
  };

  // The releases that a SIMD group has come after, searched only as far as was needed.
  struct Knowledge {
    std::unordered_multimap<uint64_t, const Link*> byGroup;
    std::array<std::unordered_set<const Link*>, 2> seen;  // near and far
    std::vector<Link::Source> unread;
  };

  template <typename Visit>
  void forEachObserved(uint32_t simdgroup, Visit visit);
  void acquire(Fence fence, uint32_t simdgroup);
  void share(const Link* SimdGroup::* which);
  bool covers(const Link& release, const Question& question, uint32_t excused) const;
  bool ordersBut(const Question& question, uint32_t excused);

  const Stamps& stamps_;
  Publications& publications_;
  uint32_t busy_ = ~0U;
  BarrierTimes barriers_{};
  std::array<SimdGroup, kMaxSimdGroups> groups_;
  std::unordered_map<uintptr_t, Address> addresses_;
  std::map<std::array<uint32_t, 3>, Knowledge> knowledge_;  // by SIMD group, flag and excuses
};

}  // namespace anymetal::sanitizer
