// Loads PTX on a device, and launches it. All of this needs a CurrentContext.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <string>

#include "backends/cuda/device.h"
#include "backends/cuda/plan.h"

namespace anymetal::cuda {

// One kernel's PTX. Its modules stay loaded until the process ends, as a graph may refer to them
// for that long, and the same text is loaded only once.
class Code {
 public:
  Code(const Device& device, std::string ptx, uint32_t batch);

  void launch(Plan& plan, Stream stream) const;

  // The function for blocks of this size. It has as many registers as it wants, unless such a block
  // would then not fit a multiprocessor.
  Function functionFor(uint32_t threads) const {
    if (threads <= unlimitedThreads_.load(std::memory_order_acquire)) return unlimited_;
    return load(threads);
  }

 private:
  // A multiprocessor has four register files, so blocks differ only in steps of four warps.
  static constexpr uint32_t kStep = 128;

  Function load(uint32_t threads) const;

  const Device& device_;
  const std::string ptx_;
  const uint32_t batch_;
  mutable Function unlimited_ = nullptr;
  mutable std::atomic<uint32_t> unlimitedThreads_{0};  // 0 until it is loaded
  mutable std::array<std::atomic<Function>, core::kMaxThreadsPerGroup / kStep> limited_{};
};

}  // namespace anymetal::cuda
