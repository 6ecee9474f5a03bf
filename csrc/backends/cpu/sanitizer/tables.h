// What the compiler says about a kernel that it has instrumented, and how that kernel calls us.
// compiler/sanitizer/host.py and compiler/cpu/emit/host_calls.py are the other end.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/kernel/reflection.h"
#include "core/support/wire.h"

namespace anymetal::sanitizer {

inline constexpr uint32_t kLanes = core::kSimdWidth;
inline constexpr uint32_t kAllLanes = ~0U;
inline constexpr uint32_t kMaxSimdGroups = core::kMaxThreadsPerGroup / kLanes;

enum class Event : uint8_t {
  kLoad,
  kStore,
  kAtomicLoad,  // these three only return an address that is safe to use
  kAtomicStore,
  kAtomicUpdate,
  kReadAlignment,
  kReadOutside,  // of a private or constant variable, which the kernel checks itself
  kWriteOutside,
  kUse,
  kArrive,
  kResume,
  kSkip,
  kFence,
  kWriteAlignment,
  kTexelReadOutside,  // with the texture's address; x and y; and the image and the level
  kTexelWriteOutside,
  // These eight have made a value that is a finding if it is used.
  kUnwrittenVariable = 32,
  kUnwrittenOutput,
  kInactiveLane,
  kDivisionByZero,
  kIndexWrap,
  kOutOfRange,
  kNanTest,
  kSubnormal,
  kDivergentMatrix,
  kOutput,  // no call: it names a variable that starts unwritten
  kOutputRead,
  kOutputWrite,
  kFromLane,  // a SIMD function has brought an undefined value, from the lane in the offset
  kLoopUse,   // as kUse, by a branch that may end a loop
};

enum class Space : uint8_t { kDevice, kConstant, kThreadgroup, kPrivate };

inline constexpr int32_t kByAddress = 0;  // the offset is an address
inline constexpr int32_t kVaries = -1;    // the variable is an operand

struct Variable {
  std::string name;
  Space space;
  int64_t position;  // of its parameter, or -1
  uint64_t offset;   // of a static threadgroup variable in the block
  uint64_t size;     // unless it is a parameter
  uint64_t element;
};

// One call in the kernel's code.
struct Site {
  Event event;
  int32_t variable;
  uint32_t size;
  uint32_t align;
  bool mayBeUnshared;  // its pointer could lead to private memory, or to a constant table
  // The loads that an undefined value may come from; the barriers that are skipped.
  std::vector<uint32_t> links;
  std::string file;
  unsigned line;
  unsigned column;
  std::string subject;             // of a finding about a value: a function's name, say
  bool isCoherent = true;          // across threadgroups, for all we know
  std::optional<uint32_t> load{};  // of the same bytes before this store, which is checked with it
  bool needsRaceCheck = true;      // not such a load, nor one that the compiler has proved safe
  uint32_t alike = 0;              // the first site that no report could tell from this one
  bool mayStoreRows = false;       // it stores a defined value of up to a word to a known buffer

  bool isAtomic() const { return event >= Event::kAtomicLoad && event <= Event::kAtomicUpdate; }
  bool isAlignment() const {
    return event == Event::kReadAlignment || event == Event::kWriteAlignment;
  }
  bool writes() const {
    return event == Event::kStore || event == Event::kAtomicStore ||
           event == Event::kAtomicUpdate || event == Event::kWriteOutside;
  }
};

struct Tables {
  explicit Tables(const core::wire::Value& record);

  bool has(Event event) const { return events >> static_cast<unsigned>(event) & 1; }

  std::vector<Site> sites;
  std::vector<Variable> variables;
  uint32_t blockBytes;  // of the exchange and the static threadgroup variables
  uint64_t events = 0;
};

class Worker;

// Lets the kernel read a variable by itself, without a call.
struct DirectLoads {
  uintptr_t start;
  uint64_t before;
  uint64_t limit;  // one more than the bytes from `start - before` on, or 0 if it must call
  uint64_t limitBeforeStore;   // the same for a load that a store will be checked for
  const std::byte* undefined;  // of threadgroup memory: the undefined bits of the byte at `start`
  void* queue;                 // likewise: its LocalShadow::Queue
};

// The start of the block that a kernel gets as its threadgroup memory. Each array holds its lanes
// side by side, in the size of the site's access.
struct Exchange {
  // If `shape` is 0, lane 0 of the operands and of the results stands for all active lanes. If it
  // is 8, 16 or 32, that many lanes at a time store neighbouring elements.
  using Function = void (*)(Exchange*, uint32_t site, uint32_t simdgroup, uint32_t active,
                            uint32_t shape);

  uint64_t offsets[kLanes];
  std::byte values[kLanes * sizeof(uint64_t)];
  std::byte undefined[kLanes * sizeof(uint64_t)];  // a bit for each of the value's
  int32_t variables[2 * kLanes];
  Function function;
  const DirectLoads* direct;  // for each variable
  Worker* worker;
  alignas(8) std::byte spare[8];  // where an atomic goes that is out of bounds
};

static_assert(offsetof(Exchange, function) == 1024 && sizeof(Exchange) <= 1152);

// The lanes of a mask, lowest first.
template <typename Visit>
void forEachLane(uint32_t mask, Visit visit) {
  for (; mask != 0; mask &= mask - 1) visit(static_cast<uint32_t>(__builtin_ctz(mask)));
}

}  // namespace anymetal::sanitizer
