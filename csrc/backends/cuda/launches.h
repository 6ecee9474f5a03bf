// The CUDA launches that make up one dispatch.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>

#include "backends/cuda/abi.h"
#include "backends/cuda/driver.h"
#include "core/device/device.h"

namespace anymetal::cuda {

// All of one launch but its arguments.
struct Configuration {
  Function function;
  core::Extent grid;
  core::Extent block;
  uint32_t sharedBytes;
};

// One that is kept for later.
struct Launch : Configuration {
  const std::string* kernel;
  bool isConcurrent;  // as in core::Dispatch
  abi::Arguments arguments;
};

// The driver takes as many of these as the kernel declares.
inline std::array<void*, 2> parametersOf(abi::Arguments& arguments) {
  return {&arguments.parameters, &arguments.bounds};
}

void launchNow(const Configuration& configuration, abi::Arguments& arguments, Stream stream);

// The same for all of a dispatch's launches.
core::Extent blockOf(const abi::Arguments& arguments);

// In the whole dispatch, if a CUDA thread runs `batch` of Metal's.
core::Extent countBlocks(const abi::Arguments& arguments, const core::Extent& block,
                         uint32_t batch);

// Sets the parameters' origin and calls `launch(const core::Extent& grid)`: once, unless there are
// more blocks than CUDA allows.
template <typename Call>
void forEachGrid(abi::Parameters& parameters, const core::Extent& blocks, Call launch) {
  constexpr core::Extent kMaxGrid = {INT32_MAX, 65535, 65535};
  for (uint64_t z = 0; z < blocks[2]; z += kMaxGrid[2]) {
    for (uint64_t y = 0; y < blocks[1]; y += kMaxGrid[1]) {
      for (uint64_t x = 0; x < blocks[0]; x += kMaxGrid[0]) {
        const std::array<uint64_t, 3> origin = {x, y, z};
        core::Extent grid{};
        for (size_t axis = 0; axis < 3; ++axis) {
          parameters.origin[axis] = static_cast<uint32_t>(origin[axis]);
          grid[axis] = std::min(blocks[axis] - parameters.origin[axis], kMaxGrid[axis]);
        }
        launch(grid);
      }
    }
  }
}

}  // namespace anymetal::cuda
