#include "backends/cuda/launches.h"

namespace anymetal::cuda {
namespace {

using core::Extent;

constexpr uint32_t kMaxBlockDepth = 64;

Extent extentOf(const uint32_t* sizes) { return {sizes[0], sizes[1], sizes[2]}; }

uint32_t powerOfTwoFor(uint32_t threads, uint32_t limit) {
  uint32_t size = 1;
  while (size < threads && size < limit) size *= 2;
  return size;
}

// Rows of one warp make a tile, whose threads share more of their neighbours than a line's do.
Extent freeBlock(const Extent& threads) {
  Extent block = {powerOfTwoFor(threads[0], core::kSimdWidth), 1, 1};
  block[1] = powerOfTwoFor(threads[1], abi::kFreeBlock / block[0]);
  const uint32_t layers = abi::kFreeBlock / (block[0] * block[1]);
  block[2] = powerOfTwoFor(threads[2], std::min(layers, kMaxBlockDepth));
  const uint32_t rows = block[1] * block[2];
  block[0] = std::max(powerOfTwoFor(threads[0], abi::kFreeBlock / rows), core::kSimdWidth / rows);
  return block;
}

Extent wholeWarps(const Extent& size) {
  const uint32_t warps = (size[0] * size[1] * size[2] - 1) / core::kSimdWidth + 1;
  return {warps * core::kSimdWidth, 1, 1};
}

}  // namespace

void launchNow(const Configuration& configuration, abi::Arguments& arguments, Stream stream) {
  const auto& [function, grid, block, sharedBytes] = configuration;
  std::array<void*, 2> parameters = parametersOf(arguments);
  check(driver().launch(function, grid[0], grid[1], grid[2], block[0], block[1], block[2],
                        sharedBytes, stream, parameters.data(), nullptr),
        "launch the kernel");
}

Extent blockOf(const abi::Arguments& arguments) {
  const abi::Parameters& parameters = arguments.parameters;
  return arguments.bounds.observesGroup ? wholeWarps(extentOf(parameters.groupSize))
                                        : freeBlock(extentOf(parameters.threads));
}

Extent countBlocks(const abi::Arguments& arguments, const Extent& block, uint32_t batch) {
  const abi::Parameters& parameters = arguments.parameters;
  if (arguments.bounds.observesGroup) return extentOf(parameters.groups);
  const Extent tile = {block[0] * batch, block[1], block[2]};
  Extent blocks{};
  for (size_t axis = 0; axis < 3; ++axis) {
    blocks[axis] = (parameters.threads[axis] - 1) / tile[axis] + 1;
  }
  return blocks;
}

}  // namespace anymetal::cuda
