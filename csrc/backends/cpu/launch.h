// One dispatch on the CPU, from its bindings to what it printed and why it failed.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "backends/cpu/abi.h"
#include "backends/cpu/job.h"
#include "backends/cpu/layout.h"
#include "backends/cpu/stray_log.h"
#include "core/device/device.h"
#include "core/device/texture_table.h"

namespace anymetal::cpu {

// Null unless the kernel takes textures.
std::unique_ptr<core::TextureTable> describeTextures(const core::Kernel& kernel,
                                                     const core::Facts& facts,
                                                     const core::Bindings& bindings);

class Launch {
 public:
  // Its arguments outlive it. `plan` is that of the code, if it has one.
  Launch(const core::Kernel& kernel, const core::Facts& facts, const core::Bindings& bindings,
         const core::Grid& grid, const void* constants, const core::BoundsPlan* plan,
         bool checksBounds, const core::TextureTable* textures = nullptr);
  Launch(const Launch&) = delete;
  Launch& operator=(const Launch&) = delete;
  ~Launch();

  const abi::Dispatch& dispatch() const { return dispatch_; }
  GroupRange allGroups() const;

  // As Job::run(), and then prints the log. Throws KernelError if the kernel faults or asserts. A
  // fatal stray only ends it early, and is for the caller to judge.
  Job::Timing run(const GroupSizes& sizes, const Job::Entries& entries, uint64_t scratchBytes,
                  GroupRange groups, Job::Schedule schedule, Seconds forecast = {});

  // Null if the code has no plan.
  const StrayLog* strays() const { return strays_ ? &*strays_ : nullptr; }
  bool isStopped() const { return status_.cancelled.load() != 0; }

 private:
  uint32_t bind(uint32_t staticThreadgroupBytes);
  void liftLimits();
  void drainLog() const;

  const core::Kernel& kernel_;
  const core::Facts& facts_;
  const core::Bindings& bindings_;
  abi::Status status_{};
  abi::Dispatch dispatch_{};
  std::vector<core::ListedArray> arrays_;
  std::optional<StrayLog> strays_;
};

}  // namespace anymetal::cpu
