// The ways in which one block could run several threadgroups: see compiler/ptx/coarsening.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "backends/cuda/abi.h"
#include "core/support/wire.h"

namespace anymetal::cuda {

// One that the compiler has offered beside a kernel's usual code.
class Coarsening {
 public:
  explicit Coarsening(const core::wire::Value& offer);

  // Its threadgroups along x and y.
  const std::array<uint8_t, 2>& shape() const { return shape_; }
  bool isForFewWarps() const { return mostWarps_ != 0; }

  // Whether it may run a dispatch, in blocks of so many threads, and would still fill the GPU.
  bool suits(const abi::Parameters& parameters, uint32_t threads, uint32_t multiprocessors) const;

 private:
  struct ZeroBits {
    size_t offset;  // of a word in the parameters
    uint32_t mask;
  };

  std::array<uint8_t, 2> shape_;
  uint32_t leastWarps_;  // for each multiprocessor
  uint32_t mostWarps_;
  std::vector<ZeroBits> zeroBits_;
};

}  // namespace anymetal::cuda
