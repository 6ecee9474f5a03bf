// Loads PTX on a device, and launches it. All of this needs a CurrentContext.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "backends/cuda/coarsenings.h"
#include "backends/cuda/device.h"
#include "backends/cuda/launches.h"
#include "backends/cuda/plan.h"
#include "core/device/strays.h"

namespace anymetal::cuda {

// One kernel's PTX. Its modules stay loaded until the process ends, as a graph may refer to them
// for that long, and the same text is loaded only once.
class Code {
 public:
  // Of the compiler's answer, or of what a library has stored of one, which `record` then is.
  // `ir` is what it was made from. It is needed only for a rehearsal or a coarsening.
  Code(const Device& device, const Variant& variant, const core::wire::Value& record,
       std::string ptx, std::string ir);
  Code(const Device& device, const Variant& variant, const core::wire::Value& answer);

  const core::BoundsPlan& bounds() const { return bounds_; }
  bool checks() const { return !bounds_.sites.empty(); }
  std::string digest() const { return digest_ + planDigest_; }

  // The same variant with kTrack or kRehearse. Null if there is no compiler to make it.
  const std::shared_ptr<const Code>& with(Policy policy) const;

  void launch(abi::Arguments& arguments, Stream stream) const;

  // Calls `visit(const Configuration&)` for each launch that launch() would make, with the
  // arguments set for it.
  template <typename Visit>
  void forEachLaunch(abi::Arguments& arguments, Visit visit) const {
    const core::Extent block = blockOf(arguments);
    const Code& code = codeFor(arguments, block);
    const core::Extent blocks = code.blocksFor(arguments, block);
    Function function = code.functionFor(block, blocks);
    const uint32_t sharedBytes = code.variableBytes_ + arguments.bounds.sharedBytes;
    forEachGrid(arguments.parameters, blocks, [&](const core::Extent& grid) {
      visit(Configuration{function, grid, block, sharedBytes});
    });
  }

  void preload(const abi::Arguments& arguments) const;  // what launch() would

  // The function for blocks of this size. It has as many registers as it wants, unless such a block
  // would then not fit a multiprocessor.
  Function functionFor(uint32_t threads) const {
    if (threads <= unlimitedThreads_.load(std::memory_order_acquire)) return unlimited_;
    return load(threads);
  }

 private:
  // A multiprocessor has four register files, so blocks differ only in steps of four warps.
  static constexpr uint32_t kStep = 128;
  static constexpr size_t kMostCoarsenings = 8;

  struct Other {
    std::atomic<bool> isKnown{false};
    std::shared_ptr<const Code> code;
  };

  std::shared_ptr<const Code> lowered(const Variant& variant) const;
  const Code* coarsened(size_t number, uint32_t threads) const;
  // This, or a coarsened form of it, which has the same checks and takes the same arguments.
  const Code& codeFor(const abi::Arguments& arguments, const core::Extent& block) const;
  core::Extent blocksFor(const abi::Arguments& arguments, const core::Extent& block) const;
  Function functionFor(const core::Extent& block, const core::Extent& blocks) const;
  Function load(uint32_t threads) const;
  Function loadWith(uint32_t registers, std::string_view directive = {}) const;

  const Device& device_;
  const Variant variant_;
  const std::string ptx_;
  const std::string ir_;
  const std::string digest_;
  std::string planDigest_;
  core::BoundsPlan bounds_;
  uint32_t batch_ = 1;
  bool hasLoops_ = false;
  uint32_t variableBytes_ = 0;  // of dynamic shared memory, before the threadgroup parameters
  std::vector<Coarsening> coarsenings_;  // the best first
  mutable std::array<Other, 2> others_;
  mutable std::array<Other, kMostCoarsenings> coarsened_;  // null for one that spills
  mutable std::atomic<Function> forFewThreads_{nullptr};
  mutable Function unlimited_ = nullptr;
  mutable std::atomic<uint32_t> unlimitedThreads_{0};  // 0 until it is loaded
  mutable std::array<std::atomic<Function>, core::kMaxThreadsPerGroup / kStep> limited_{};
};

}  // namespace anymetal::cuda
