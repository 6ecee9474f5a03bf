// Chooses how many threadgroups one block runs: see compiler/ptx/coarsening.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "backends/cuda/abi.h"
#include "core/support/wire.h"

namespace anymetal::cuda {

using Shape = std::array<uint8_t, 2>;  // threadgroups along x and y

// What the compiler has offered beside a kernel's usual code.
class Coarsenings {
 public:
  static constexpr size_t kMost = 8;

  Coarsenings() = default;
  explicit Coarsenings(const core::wire::Value& answer);

  // The number of the best that suits a dispatch, in blocks of so many threads.
  std::optional<size_t> choose(const abi::Parameters& parameters, uint32_t threads,
                               uint32_t multiprocessors) const;
  Shape shape(size_t number) const { return offers_[number].shape; }

 private:
  struct Offer {
    Shape shape;
    uint32_t leastWarps;  // for each multiprocessor
  };
  struct ZeroBits {
    size_t offset;  // of a word in the parameters
    uint32_t mask;
  };

  std::vector<Offer> offers_;
  std::vector<ZeroBits> zeroBits_;
};

}  // namespace anymetal::cuda
