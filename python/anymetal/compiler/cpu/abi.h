// The contract between the CPU back end and compiled kernels. abi.py reads its numbers, enums and
// structs, so each member has a line of its own. Precompiled kernels must keep working, so fields
// are only ever added at the end of a struct.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

namespace anymetal::cpu::abi {

inline constexpr uint32_t kVersion = 3;
inline constexpr size_t kBindings = 31;
inline constexpr size_t kLanes = 32;
inline constexpr size_t kMaxThreads = 1024;  // in a threadgroup
inline constexpr const char* kEntryName = "anymetal_kernel";

// A kernel may read this far before and after its threadgroup memory and its scratch, for lanes
// that are switched off. Both blocks are aligned to kAlignment, and need no initial contents.
inline constexpr size_t kPadding = 4096;
inline constexpr size_t kAlignment = 128;

// Shared by the host and all workers of one dispatch.
struct Status {
  std::atomic<uint32_t> cancelled;  // once not zero, no further work starts
  std::byte* log;                   // the block of core/kernel/kernel_log.h, if the kernel logs
};

struct Dispatch {
  void* buffers[kBindings];                // by buffer index, offset applied; null if unbound
  uint64_t lengths[kBindings];             // bytes from there on
  uint32_t threadgroupOffsets[kBindings];  // by threadgroup index; the static part is at offset 0
  uint32_t threadgroupLengths[kBindings];
  uint32_t threads[3];    // in the grid
  uint32_t groups[3];     // in the grid
  uint32_t groupSize[3];  // of a threadgroup that is not at an edge
  uint32_t version;
  const void* constants;  // for code that was lowered without knowing its function constants
  Status* status;
  uint64_t before[kBindings];  // bytes in front of each buffer that are the kernel's too

  // Only code of version 2 reads these: see csrc/backends/cpu/version2.h.
  uint32_t threadgroupBytes;
  uint32_t unchecked;
  void* stop;
  void* locate;
  const void* host;

  const void* arrays;     // what core::listArrays() gives, if the code's plan asks for it
  const void* textures;   // the table of textures/abi.h, if the kernel's facts ask for it
  uint32_t largeOutputs;  // a bit for each buffer that the kernel may write past the caches
};

// `count` threadgroups of one size, side by side along x from `first` on. `count` is at least 1.
struct Run {
  uint32_t first[3];
  uint32_t count;
  uint32_t size[3];
  // Above 0 only for a whole row of the grid: as many of the rows after it, along y and then z.
  uint32_t moreRows;
};

// What a kernel wants of the host, for accesses that its own quick test did not find to be inside.
// The host reports each scalar of an active lane that is outside, and ends the dispatch if that
// site is fatal.
enum class Action : uint32_t {  // NOLINT(performance-enum-size)
  kReport,  // there is one scalar, whose offset and whose memory's size are the first two indices
  // A lane is at an offset from one of the `starts`, as its Lane says.
  kVerify,
  kStop,   // one of them is outside, and the kernel cannot go on
  kStage,  // copy the scalars to `data`, with zeros for the bytes that are outside
  // Make the accesses. In `data`, each lane's bytes follow those of the lane before.
  kMoveByAddress,   // the indices are addresses
  kMoveBySigned,    // they are 32 bits wide, and count from the first of the `starts`
  kMoveByUnsigned,  // likewise
  kSpinning,        // there is no access: the threadgroup has been waiting for another for a while
};

enum class RegionKind : uint32_t {  // NOLINT(performance-enum-size)
  kBuffer,
  kThreadgroupParameter,
  kThreadgroupVariable,
  kChosen,  // as the kernel runs: see Exchange::chosen
};

// The memory that an access is meant for.
struct Region {
  RegionKind kind;
  uint32_t place;       // a parameter's binding index, or a variable's offset
  uint32_t bytes;       // of a variable
  uint32_t wholeWords;  // if not zero, both ends are rounded outward to 32-bit words
};

// It is in the kernel's constant data, where its Scalars follow it.
struct Access {
  Action action;
  Region region;
  uint32_t writes;
  uint32_t bytes;    // from the start of a lane's first scalar to the end of its last
  uint32_t scale;    // of an index
  uint32_t lanes;    // how many bytes before this struct its Lanes start
  uint32_t scalars;  // how many
};

struct Scalar {
  uint32_t site;
  uint16_t offset;  // from the lane's address
  uint16_t bytes;
};

struct Lane {
  uint16_t window;  // which of the `starts`
  uint16_t offset;
  uint16_t stagedAt;
};

inline constexpr size_t kMaxWindows = 8;
inline constexpr size_t kStagingBytes = 65536;

struct Exchange;

// `active` has a bit for each lane.
using Handler = void (*)(Exchange*, const Access*, uint32_t active, std::byte* data);

// An array that reaches from `before` bytes in front of the pointer to `after` bytes behind it.
struct Chosen {
  const void* pointer;
  uint64_t before;
  uint64_t after;
  uint64_t reported;  // as core::Stray::bytes
};

// A worker's own memory for those calls. It is aligned to kAlignment.
struct Exchange {
  std::byte staging[kStagingBytes];  // for the kernel to pass as `data`
  uint64_t indices[kLanes];
  std::byte* starts[kMaxWindows];
  Chosen chosen;
  uint32_t group;  // of the threadgroup that is running, from the start of the run's first row
  Handler handler;
  void* host;
  uint32_t spins;  // for the kernel to count in
  // 1 if the scratch is as this entry left it earlier in the same dispatch, else 0.
  uint32_t continues;
  uint32_t moreRows;  // the kernel copies the Run's here. Older code runs only one row
};

// A kernel is lowered for a lane layout (row, full), and is right only for these sizes:
//   row 32        size.x % 32 == 0, or size.y * size.z == 1
//   row 1 to 16   size.x == row, and either size.y % (32 / row) == 0 or size.z == 1
//   row 0         any, but slower
//   full          in addition, the number of threads is a multiple of 32
using Entry = void (*)(const Dispatch*, const Run*, void* threadgroupMemory, void* scratch,
                       Exchange*);

// Released code has these built in.
static_assert(offsetof(Dispatch, threadgroupOffsets) == 496 && offsetof(Dispatch, threads) == 744 &&
              offsetof(Dispatch, constants) == 784 && offsetof(Run, size) == 16);
static_assert(offsetof(Dispatch, before) == 800 && offsetof(Dispatch, stop) == 1056 &&
              offsetof(Status, log) == 8);

}  // namespace anymetal::cpu::abi
