// Finds accesses to one cell that nothing orders, whichever of them happened to run first.
//
// Two accesses are ordered if one SIMD group made both, or if a barrier of their threadgroup lies
// between. After a write, the barrier must name that memory; after a read, any barrier will do.
// Only fences order threadgroups.
#pragma once

#include <cstdint>
#include <optional>
#include <unordered_map>
#include <vector>

#include "backends/cpu/sanitizer/incidents.h"
#include "backends/cpu/sanitizer/memory_map.h"
#include "backends/cpu/sanitizer/races/fences.h"
#include "backends/cpu/sanitizer/races/local_shadow.h"
#include "backends/cpu/sanitizer/races/shadow.h"

namespace anymetal::sanitizer {

// How all 32 lanes lie, active or not: in rows of `width` lanes, within which their elements are
// evenly spaced and do not overlap.
struct Rows {
  uint32_t lanesOf(uint32_t first) const { return ~0U >> (kLanes - width) << first; }

  uint32_t width = 0;  // if they do not
  uint32_t stride = 0;
};

// What the lanes of one call do inside one span.
struct Accesses {
  uintptr_t address(uint32_t lane) const { return origin + offsets[lane]; }

  const Site& site;
  const Span& span;
  uint32_t number = 0;  // of the span
  Stamp first{};        // of lane 0
  uint32_t lanes = 0;
  uintptr_t origin = 0;
  const uint64_t* offsets = nullptr;  // for each lane
  Hull hull{};
  unsigned shift = 0;  // as cellShiftFor() gives it
  bool isRow = false;  // all 32 lanes take neighbouring elements, in order
  Rows rows{};
};

// One for each worker.
class Races {
 public:
  Races(const Tables& tables, const Stamps& stamps, const std::vector<Span>& spans, Budget& budget,
        Publications& publications, Incidents& incidents);

  void beginGroup(uint64_t group);
  void barrier(uint32_t memoryFlags);
  void fence(uint32_t simdgroup, Fence fence);

  Stamp stamp(uint32_t site, uint32_t thread) const {
    return now_ + stamps_.make(0, 0, site, thread);
  }

  // Of a threadgroup variable. Null for any other span.
  LocalShadow::Queue* queueOf(uint32_t span) {
    return localOf_[span] ? &localOf_[span]->queue() : nullptr;
  }
  bool hasQueuedReads() const;
  void checkQueuedReads();

  // Of plain reads and of atomics, which the caller makes itself.
  void check(const Accesses& accesses);

  // Their values lie side by side. It makes those in device memory too, in the order of the lanes,
  // and returns whether it has.
  bool write(const Accesses& accesses, const std::byte* values);

  // In rows.h. The same for rows of device memory, as far as each has one history. Returns the
  // lanes that are left.
  uint32_t writeRows(const Accesses& accesses, const std::byte* values);

 private:
  // Which stamps in one kind of memory come before the present, by barriers.
  struct Order {
    // Stamps count from here, and wrap around. It is this threadgroup's first stamp, or in
    // threadgroup memory the next one's, so that those of all other threadgroups come before.
    Stamp floor = 0;
    Stamp flushed = 0;   // from there to the last barrier that named the memory
    Stamp executed = 0;  // and to the last of any kind
    Stamp simdgroupBits = 0;
    uint32_t memoryFlag = 0;

    bool allows(Stamp earlier, Stamp access, Stamp limit) const {
      return earlier - floor < limit || ((earlier ^ access) & simdgroupBits) == 0 || earlier == 0;
    }
  };

  // One lane's access to one cell.
  struct Visit {
    const Accesses& all;
    const Order& order;
    Stamp access;
    uintptr_t address;
    unsigned shift;
    const std::byte* value;  // of the cell, if it is written
  };

  template <Sort kSort>
  void inDeviceMemory(const Accesses& accesses, const std::byte* values);
  template <Sort kSort>
  uint32_t inRows(const Accesses& accesses, const std::byte* values, Cursor& cursor);
  template <Sort kSort>
  [[gnu::noinline]] uint32_t inLine(Line& line, Cells cells, const Visit& visit);
  template <Sort kSort>
  void inThreadgroupMemory(const Accesses& accesses, const std::byte* values);
  template <Sort kSort>
  void enter(LocalShadow& shadow, const Accesses& accesses, unsigned rivals,
             const std::byte* values);
  void enterUnordered(LocalShadow& shadow, Sort sort, const Visit& visit);
  void catchUp(LocalShadow& shadow);
  void checkQueued(uint32_t span);

  template <typename Cell>
  static bool isOrdered(const Order& order, const Cell& cell, Stamp access, unsigned rivals);
  void remember(const Order& order, Stamp& last, Stamp& other, Stamp access) const;

  // In verdicts.cpp: for an access that barriers do not order after all of a cell's history.
  // Returns the sort as which it is to be remembered.
  Sort examine(const Visit& visit, Sort sort, const History& history);
  bool isRepeat(const Visit& visit, Stamp write);
  bool hasWrittenIt(const Visit& visit) const;
  Fences::Question question(const Visit& visit, Stamp earlier) const;
  void judge(const Visit& visit, Stamp earlier);

  const Order& orderOf(const Span& span) const { return span.texture ? textures_ : device_; }
  void advance();

  const Tables& tables_;
  const Stamps& stamps_;
  const std::vector<Span>& spans_;
  Publications& publications_;
  Incidents& incidents_;
  Budget& budget_;
  Arena arena_;
  std::vector<LocalShadow> locals_;
  std::vector<uint32_t> localSpans_;
  std::vector<LocalShadow*> localOf_;  // by span
  uint64_t group_ = 0;
  uint64_t time_ = 0;
  Stamp now_ = 0;
  Order threadgroup_;
  Order device_;
  Order textures_;
  // Cells in which this threadgroup has written what another writer had just put there.
  std::unordered_multimap<uintptr_t, Stamp> repeats_;
  std::optional<Fences> fences_;
};

}  // namespace anymetal::sanitizer
