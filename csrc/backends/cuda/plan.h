// Turns a dispatch into the form of the kernel that suits it, and into its arguments.
#pragma once

#include <array>
#include <cstdint>

#include "backends/cuda/abi.h"
#include "core/device/device.h"
#include "core/device/texture_table.h"
#include "core/support/wire.h"

namespace anymetal::cuda {

// What code does about accesses outside its memory: see compiler/bounds.
enum class Policy : uint8_t { kOff, kCheck, kTrack, kRehearse };

// What code may assume about its launches. compiler/ptx/variant.py mirrors it.
struct Variant {
  static constexpr int16_t kNotInlined = -1;

  Policy policy = Policy::kCheck;
  // If `portable`, it assumes nothing, and the rest is unset. Libraries store that one.
  bool portable = true;
  bool apart = false;        // no array that the kernel writes overlaps another,
  uint32_t overlapping = 0;  // except among these buffer indices, a bit for each
  bool aligned = false;      // every array starts at a multiple of 16 bytes
  bool small = false;        // no buffer reaches 2 GiB beyond its pointer
  bool fromStart = false;    // none has bytes before its pointer
  bool whole = false;        // each reference has all the bytes of its type
  core::Extent groupSize{};  // of every threadgroup; zeros if they differ, or if nobody can tell
  uint16_t valueBytes = 0;
  std::array<int16_t, abi::kBindings> valueOffsets{};  // by buffer index
  // By threadgroup index. Checks are cheaper if they are known. All zeros if they are not.
  std::array<uint16_t, abi::kBindings> threadgroupLengths{};
  core::TextureVariant textures = {};
  // The threadgroups that a block runs along x and y. Zeros for the usual code: Code sets it.
  std::array<uint8_t, 2> coarsening{};
  bool hasFewWarps = false;  // it is one for dispatches that leave the multiprocessors few

  bool operator==(const Variant& other) const;
  bool equalsButForLengths(const Variant& other) const;

  // For Program::lower. `capability` is 90 for compute capability 9.0. Code takes the answer.
  core::wire::Value request(int capability) const;
};

// For one dispatch. It allocates nothing, unless for textures. Its arguments must outlive it.
class Plan {
 public:
  // Copies the small values into the parameters.
  Plan(const core::Kernel& kernel, const core::Facts& facts, const core::Bindings& bindings,
       const core::Grid& grid);
  Plan(const Plan&) = delete;
  Plan& operator=(const Plan&) = delete;

  // A bit for each buffer index whose address on the device the caller must put in
  // parameters().buffers: the arrays in use, and the values that were not copied.
  uint32_t needsAddress() const { return needsAddress_; }
  abi::Parameters& parameters() { return parameters_; }
  abi::Arguments& arguments() { return arguments_; }

  // For a kernel that takes textures. Whether it needs more of the table than the parameters hold.
  static bool needsWhole(const core::TextureTable& table, const core::Kernel& kernel);
  void placeTextures(const core::TextureTable& table);

  // The quickest for this dispatch, once the addresses are in. The portable one is right too.
  Variant variant(Policy policy) const;

  // For code that checks: how far each buffer reaches. Without `checks`, as far as it likes.
  void describeMemory(bool checks);

 private:
  void placeValue(const core::Parameter& parameter);
  bool hasTables() const;
  uint32_t overlapping() const;
  bool areTexturesApart() const;

  const core::Kernel& kernel_;
  const core::Facts& facts_;
  const core::Bindings& bindings_;
  const core::Grid& grid_;
  const core::TextureTable* textures_ = nullptr;
  uint32_t needsAddress_ = 0;
  uint32_t written_ = 0;
  uint32_t threadgroups_ = 0;  // a bit for each index in use
  bool small_ = true;
  bool fromStart_ = true;
  bool whole_ = true;
  uint32_t valueBytes_ = 0;
  abi::Arguments arguments_;
  abi::Parameters& parameters_ = arguments_.parameters;
};

}  // namespace anymetal::cuda
