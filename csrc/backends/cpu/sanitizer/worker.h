// One host thread's share of a dispatch: answers the kernel's calls, and does its accesses for it.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <vector>

#include "backends/cpu/abi.h"
#include "backends/cpu/sanitizer/barriers.h"
#include "backends/cpu/sanitizer/memory_map.h"
#include "backends/cpu/sanitizer/outputs.h"
#include "backends/cpu/sanitizer/races/races.h"
#include "backends/cpu/sanitizer/texels.h"
#include "backends/cpu/sanitizer/touches.h"
#include "backends/cpu/sanitizer/undefined.h"
#include "backends/cpu/sanitizer/words.h"

namespace anymetal::sanitizer {

// What the workers of a dispatch share.
struct Shared {
  const Tables& tables;
  const MemoryMap& map;
  const Stamps& stamps;
  Budget& budget;
  Publications& publications;
  Outputs& outputs;
  cpu::abi::Status& status;
  uint64_t scratchBytes;
  bool wantsFootprint;
};

class Worker {
 public:
  Worker(const Shared& shared, const void* scratch);
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker() = default;

  // Returns the kernel's threadgroup memory.
  void* beginGroup(uint64_t group, uint32_t threads, cpu::abi::Entry entry);
  void endGroup() noexcept;

  // Once its last threadgroup has ended.
  const Incidents& incidents() {
    undefined_.endGroup();
    return incidents_;
  }
  const OutsideTexels& outsideTexels() const { return outsideTexels_; }
  const Touches* touches() const { return touches_.get(); }
  bool ranOutOfMemory() const { return ranOutOfMemory_; }
  bool stoppedALoop() const { return stoppedALoop_; }

 private:
  struct Call {
    const Site& site;
    uint32_t simdgroup;
    uint32_t active;
    uint32_t lanes;  // of the exchange, which has only lane 0 if nothing varies
    Stamp first;     // of the thread that lane 0 of the exchange stands for
  };

  // Where a lane's access leads.
  struct Target {
    const Span* span;  // null if the access is not to be made
    uint32_t number;
    uintptr_t address;
  };
  using Targets = std::array<Target, kLanes>;

  static void onCall(Exchange* exchange, uint32_t site, uint32_t simdgroup, uint32_t active,
                     uint32_t shape) noexcept;
  [[gnu::noinline]] void answerRowStore(const Call& call, uint32_t width);
  bool answerUnguarded(const Call& call);
  [[gnu::noinline]] void answerGuarded(const Call& call);
  template <typename Work>
  void guarded(Work work);
  void answer(const Call& call);
  void arrive(const Call& call);
  void answerAboutValues(const Call& call);  // in values.cpp

  // In shortcuts.cpp.
  bool loadUnwritten(const Call& call);
  bool loadAtOnce(const Call& call);
  // For a store by all lanes to a buffer. It returns the lanes that are left.
  using RowStore = uint32_t (*)(Worker&, const Call&);
  static const RowStore kRowStores[3][3];  // by width from 8 and by size from 1, doubling
  template <uint32_t kWidth, unsigned kShift>
  static uint32_t storeInRows(Worker& self, const Call& call);
  bool storeAtOnce(const Call& call);
  bool atomicAtOnce(const Call& call);
  int32_t commonVariable(const Call& call) const;
  template <typename Answer>
  bool withAccesses(const Call& call, Answer answer);

  void findConflictingStores(const Call& call, const Targets& targets);  // in its own file

  Accesses accessOf(const Call& call, uint32_t lane, const Target& target) const;
  template <typename Word>
  void load(const Call& call);
  template <typename Word>
  void store(const Call& call);
  void atomic(const Call& call);
  uint64_t undefinedBitsOfAtomic(const Call& call, uint32_t lane, const Target& target);
  void storeUndefined(const Call& call, uint32_t lane, const Target& target);

  Target resolve(const Call& call, uint32_t lane);
  Target resolveRare(const Call& call, uint32_t lane, int32_t variable);
  uint32_t nearestSpan(uintptr_t address, uint32_t size) const;
  bool isUnshared(uintptr_t address, const Site& site);
  void noteTouches(const Call& call);
  void reportOutside(const Call& call);
  void noteOutsideTexel(const Call& call);

  uint32_t operandOf(const Call& call) const {
    return get<uint32_t>(exchange_.values + sizeof(uint32_t) * __builtin_ctz(call.lanes));
  }
  size_t placeInBlock(uintptr_t address) const {
    return address - reinterpret_cast<uintptr_t>(&exchange_);
  }
  // From a byte of the block to its undefined bits.
  uintptr_t distanceToUndefined() {
    return placeInBlock(reinterpret_cast<uintptr_t>(undefined_.bitsAt(0)));
  }
  // If so, the kernel takes an atomic's address as an offset in the block.
  bool isAlwaysInBlock(const Site& site) const {
    return site.variable > kByAddress &&
           spans_[static_cast<size_t>(site.variable)].space == Space::kThreadgroup;
  }

  const Shared& shared_;
  const uintptr_t scratch_;
  const Zeros block_;
  Exchange& exchange_;
  std::vector<Span> spans_;  // the map's, with threadgroup memory in this worker's block
  Span unshared_;            // stands for private memory and constant tables
  cpu::abi::Entry entry_ = nullptr;
  uintptr_t knownPage_ = 0;           // of the kernel's image
  std::unique_ptr<Touches> touches_;  // if a footprint is wanted
  std::vector<DirectLoads> direct_;
  Incidents incidents_;
  OutsideTexels outsideTexels_;
  Races races_;
  Barriers barriers_;
  Undefined undefined_;
  bool ranOutOfMemory_ = false;
  bool stoppedALoop_ = false;
};

}  // namespace anymetal::sanitizer
