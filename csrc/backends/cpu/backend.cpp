// The CPU as a device.
#include "backends/cpu/backend.h"

#include <anymetal/error.h>
#include <sys/mman.h>

#include <cstring>
#include <new>

#include "backends/cpu/abi.h"
#include "backends/cpu/code_supply.h"
#include "backends/cpu/pipeline.h"
#include "backends/cpu/queue.h"
#include "backends/cpu/sanitizer/pipeline.h"
#include "core/support/system.h"
#include "core/support/text.h"

namespace anymetal::cpu {
namespace {

using core::concat;

class CpuDevice final : public core::Device {
 public:
  std::string name() const override { return kDeviceName; }

  Description describe() const override {
    return {{"target", allowedTargets().back()},
            {"processors", core::concat(core::usableProcessors())}};
  }

  core::Allocation allocate(uint64_t bytes, core::Storage) override {
    // The system hands out large blocks as zeros, without touching them.
    constexpr uint64_t kLarge = 65536;
    constexpr std::align_val_t kAlignment{abi::kAlignment};
    if (bytes < kLarge) {
      void* made = std::memset(operator new(bytes, kAlignment), 0, bytes);
      return core::Allocation::ofHost(
          made, bytes, {made, [](void* block) { operator delete(block, kAlignment); }});
    }
    void* made = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
    if (made == MAP_FAILED) throw Error(concat("cannot allocate ", bytes, " bytes"));
#ifdef MADV_HUGEPAGE
    // Kernels then meet far fewer page faults, and miss the TLB less.
    if (bytes >= uint64_t{4} << 20) madvise(made, bytes, MADV_HUGEPAGE);
#endif
    return core::Allocation::ofHost(made, bytes,
                                    {made, [bytes](void* block) { munmap(block, bytes); }});
  }

  std::unique_ptr<core::Queue> makeQueue() override {
    return std::make_unique<Queue>(*this, Queue::Threads::kTakeTurns);
  }

  // One thread feeds it.
  std::unique_ptr<core::Queue> makeBlockQueue() override {
    return std::make_unique<Queue>(*this, Queue::Threads::kSideBySide);
  }

  core::Queue& defaultQueue() override { return defaultQueue_; }

  std::unique_ptr<core::Pipeline> makePipeline(const core::Program& program,
                                               const core::Kernel& kernel,
                                               const core::ConstantValues& constants,
                                               core::Checks checks) override {
    if (checks.sanitize) return sanitizer::makePipeline(program, kernel, constants);
    return cpu::makePipeline(kernel, supplyFrom(program, kernel, constants), checks.bounds);
  }

  std::unique_ptr<core::Pipeline> loadPipeline(const core::StoredKernel& stored,
                                               const core::ConstantValues& constants,
                                               core::Checks checks) override {
    return cpu::makePipeline(stored.kernel, supplyFrom(stored, constants), checks.bounds);
  }

  void synchronize() override {}

 private:
  Queue defaultQueue_{*this, Queue::Threads::kSideBySide};
};

}  // namespace

core::Device& device() {
  static auto* instance = new CpuDevice;
  return *instance;
}

}  // namespace anymetal::cpu
