// One dispatch while it runs: hands out its threadgroups, and calls the kernel on rows of them.
#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "backends/cpu/abi.h"
#include "backends/cpu/extra_threads.h"
#include "backends/cpu/layout.h"
#include "backends/cpu/stray_log.h"
#include "backends/cpu/thread_pool.h"
#include "backends/cpu/trap.h"

namespace anymetal::cpu {

using Seconds = std::chrono::duration<double>;

// Work that takes less than this is done before another thread could be of use.
Seconds worthSharing(const ThreadPool& pool);

class Job final : public ThreadPool::Task {
 public:
  using Entries = std::array<abi::Entry, GroupSizes::kCount>;

  enum class Schedule : uint8_t {
    kBeginAlone,  // and call for help if it proves long
    kShare,
    kSideBySide,  // threadgroups may wait for each other, so no worker holds one back
  };

  struct Timing {
    Seconds elapsed;
    Seconds work;  // an estimate of how long one thread would have taken
  };

  // It runs these of the grid's threadgroups. `strays` is null for code that has no checks.
  Job(const abi::Dispatch& dispatch, const GroupSizes& sizes, const Entries& entries,
      uint64_t scratchBytes, GroupRange groups, StrayLog* strays);

  // Returns when all of it has run. Throws Fault, or what the host's check for interrupts threw.
  // `forecast` is the work that the caller expects, or 0 if it cannot tell.
  Timing run(ThreadPool& pool, Schedule schedule, Seconds forecast = {});

  void help(unsigned worker) noexcept override;
  void whileWaiting() noexcept override { trap_.checkInterrupt(); }

 private:
  class Workspace;

  // What the calling thread has run itself.
  struct Sample {
    uint64_t groups = 0;
    Seconds time{};
  };

  Timing runAll(Schedule schedule, Seconds forecast);
  void runShared(Seconds forecast, const Workspace& memory, Sample& own);
  void runSideBySide(const Workspace& memory, Sample& own);
  void runTimed(GroupRange groups, const Workspace& memory, Sample& own) noexcept;
  GroupRange take(unsigned worker);
  bool runNextGroup(const Workspace& memory) noexcept;
  void runGroups(uint64_t begin, uint64_t end, const Workspace& memory) noexcept;

  const abi::Dispatch& dispatch_;
  const GroupSizes sizes_;
  const Entries entries_;
  const uint64_t scratchBytes_;
  const uint64_t firstGroup_;
  const uint64_t groups_;
  StrayLog* const strays_;
  Trap trap_;
  ThreadPool* pool_ = nullptr;
  uint64_t firstShared_ = 0;
  uint64_t groupsPerPiece_ = 1;
  uint32_t few_ = 0;  // as ThreadPool::take() has it
  std::optional<ExtraThreads> extra_;
  alignas(64) std::atomic<uint64_t> next_{0};  // of threadgroups that run side by side
};

}  // namespace anymetal::cpu
