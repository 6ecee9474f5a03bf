// The memory behind buffers, textures and heaps.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>

#include "core/device/memory.h"

namespace anymetal::sdk {

// Its allocations have no owner, so that binding one counts no reference. A command buffer holds
// the memory instead.
class Memory {
 public:
  // Zeros. Throws Error.
  Memory(uint64_t bytes, core::Storage storage);
  // The program's own. It may free that as soon as no command uses it, so only commands touch it.
  Memory(void* host, uint64_t bytes, std::shared_ptr<void> owner);
  Memory(const Memory&) = delete;
  Memory& operator=(const Memory&) = delete;
  ~Memory();

  const core::Allocation& forCopies() const { return plain_; }

  // The program's own memory reaches a GPU when a kernel first needs it. Throws Error.
  const core::Allocation& forKernels() {
    if (!isPlaced_.load(std::memory_order_acquire)) place();
    return placed_;
  }

  // After forKernels(), on a GPU or under the sanitizer. A GPU then sees a copy.
  bool isReadOnly() const { return isReadOnly_; }

  static uint64_t bytesInUse();

 private:
  void place();

  core::Allocation plain_;
  core::Allocation placed_;
  std::shared_ptr<void> owner_;
  std::shared_ptr<void> placedOwner_;  // it goes first
  std::atomic<bool> isPlaced_;
  bool isReadOnly_ = false;
  std::mutex placing_;
};

}  // namespace anymetal::sdk
