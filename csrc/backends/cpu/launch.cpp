#include "backends/cpu/launch.h"

#include <anymetal/error.h>
#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <new>
#include <optional>

#include "backends/cpu/fault_text.h"
#include "backends/cpu/large_outputs.h"
#include "backends/cpu/system.h"
#include "backends/cpu/trap.h"
#include "backends/cpu/version2.h"
#include "core/kernel/kernel_log.h"

namespace anymetal::cpu {
namespace {

// How many bytes can be read from a buffer's start on, if that is less than the smallest page.
std::optional<uint64_t> bytesToUnreadablePage(const void* buffer, uint64_t length) {
  constexpr uintptr_t kSmallestPage = 4096;
  const auto start = reinterpret_cast<uintptr_t>(buffer);
  const uintptr_t first = start & ~(kSmallestPage - 1);
  for (uintptr_t page = first; page < start + kSmallestPage; page += kSmallestPage) {
    const uint64_t offset = std::max(page, start) - start;
    if (offset >= length && !isReadable(page)) return offset;
  }
  return std::nullopt;
}

// A log is all zeros at first. One that was never written to is kept, so that a kernel whose
// assertions hold is launched as quickly as any.
std::atomic<std::byte*> spareLog{nullptr};

std::byte* takeLog() {
  if (std::byte* spare = spareLog.exchange(nullptr)) return spare;
  void* log = mmap(nullptr, core::kLogBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
  if (log == MAP_FAILED) throw Error("cannot allocate memory for a kernel's log");
  new (log) core::LogHeader(core::emptyLog());
  return static_cast<std::byte*>(log);
}

void giveBack(std::byte* log) {
  if (core::logExtent(*reinterpret_cast<const core::LogHeader*>(log)) == 0) {
    log = spareLog.exchange(log);
  }
  if (log) munmap(log, core::kLogBytes);
}

uint64_t addressOf(const core::Binding& binding) { return binding.view.address(); }

}  // namespace

std::unique_ptr<core::TextureTable> describeTextures(const core::Kernel& kernel,
                                                     const core::Facts& facts,
                                                     const core::Bindings& bindings) {
  if (!facts.takesTextures) return nullptr;
  const auto onHost = [](const core::Binding& texture) {
    return reinterpret_cast<uintptr_t>(texture.view.host());
  };
  auto table = std::make_unique<core::TextureTable>(kernel, facts, bindings, onHost, false);
  table->setAddress(reinterpret_cast<uintptr_t>(table->data()));
  return table;
}

Launch::Launch(const core::Kernel& kernel, const core::Facts& facts, const core::Bindings& bindings,
               const core::Grid& grid, const void* constants, const core::BoundsPlan* plan,
               bool checksBounds, const core::TextureTable* textures)
    : kernel_(kernel), facts_(facts), bindings_(bindings) {
  const uint32_t threadgroupBytes =
      bind(std::max<uint32_t>(facts.threadgroupBytes, plan ? plan->threadgroupBytes : 0));
  std::copy(grid.threads.begin(), grid.threads.end(), dispatch_.threads);
  std::copy(grid.groups.begin(), grid.groups.end(), dispatch_.groups);
  std::copy(grid.groupSize.begin(), grid.groupSize.end(), dispatch_.groupSize);
  dispatch_.version = abi::kVersion;
  dispatch_.constants = constants;
  dispatch_.status = &status_;
  dispatch_.textures = textures ? textures->data() : nullptr;
  dispatch_.largeOutputs = largeOutputs(kernel, facts, bindings, volume(grid.threads));
  version2::connect(dispatch_, bindings, threadgroupBytes, checksBounds);
  if (plan) {
    strays_.emplace(*plan, checksBounds);
    if (!checksBounds) liftLimits();
    if (plan->listsArrays) {
      arrays_ =
          checksBounds ? core::listArrays(kernel, bindings, addressOf) : core::listAllMemory();
      dispatch_.arrays = arrays_.data();
    }
  }
  if (facts.logs) status_.log = takeLog();
}

// Returns where the threadgroup memory ends.
uint32_t Launch::bind(uint32_t staticThreadgroupBytes) {
  uint32_t offset = staticThreadgroupBytes;
  uint32_t placed = 0;
  for (const core::Parameter& parameter : kernel_.parameters) {
    const unsigned index = parameter.index;
    if (parameter.isBuffer()) {
      const core::Binding& binding = bindings_.buffers[index];
      dispatch_.buffers[index] = binding.view.host() + binding.offset;
      dispatch_.lengths[index] = binding.view.bytes - binding.offset;
      dispatch_.before[index] = binding.offset;
    } else if (parameter.isThreadgroupMemory() && !(placed >> index & 1)) {
      placed |= 1U << index;
      offset = (offset + abi::kAlignment - 1) & ~(abi::kAlignment - 1);
      dispatch_.threadgroupOffsets[index] = offset;
      dispatch_.threadgroupLengths[index] = bindings_.threadgroupBytes[index];
      offset += bindings_.threadgroupBytes[index];
    }
  }
  return offset;
}

// Precompiled code has its checks even if they are turned off, so it gets limits that nothing
// meets. Their low bits stay, since lanes that are off may read what those say is there.
void Launch::liftLimits() {
  for (size_t index = 0; index < abi::kBindings; ++index) {
    dispatch_.lengths[index] |= core::kUncheckedBytes;
    dispatch_.before[index] |= core::kUncheckedBytes;
    dispatch_.threadgroupLengths[index] |= 1U << 31;
  }
  // The code loads fixed places near a constant buffer's start before it knows that it needs them.
  for (const core::Parameter& parameter : kernel_.parameters) {
    if (!parameter.isBuffer() || !parameter.mayBeConstant()) continue;
    uint64_t& length = dispatch_.lengths[parameter.index];
    const void* buffer = dispatch_.buffers[parameter.index];
    length = bytesToUnreadablePage(buffer, length & ~core::kUncheckedBytes).value_or(length);
  }
}

GroupRange Launch::allGroups() const {
  return {0, volume({dispatch_.groups[0], dispatch_.groups[1], dispatch_.groups[2]})};
}

Launch::~Launch() {
  if (status_.log) giveBack(status_.log);
}

void Launch::drainLog() const {
  if (status_.log) core::drainLog(kernel_.name + "()", status_.log);
}

Job::Timing Launch::run(const GroupSizes& sizes, const Job::Entries& entries, uint64_t scratchBytes,
                        GroupRange groups, Job::Schedule schedule, Seconds forecast) {
  Job::Timing timing{};
  try {
    timing = Job(dispatch_, sizes, entries, scratchBytes, groups, strays_ ? &*strays_ : nullptr)
                 .run(ThreadPool::instance(), schedule, forecast);
  } catch (const Fault& fault) {
    drainLog();  // a failed assertion is the likely reason, and is then what is thrown
    if (fault.cause.kind == Cause::Kind::kStray) return timing;
    throw KernelError(describeFault(fault.cause, kernel_, facts_, bindings_));
  } catch (const Error&) {
    // An interrupt must get through. What was printed may show why the kernel did not end.
    if (status_.log) reinterpret_cast<core::LogHeader*>(status_.log)->failures = 0;
    drainLog();
    throw;
  }
  drainLog();
  return timing;
}

}  // namespace anymetal::cpu
