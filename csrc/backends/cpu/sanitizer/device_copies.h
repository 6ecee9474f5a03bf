// The arrays of one dispatch that are on a GPU, copied to the host and back. So are the host's
// arrays that have a skew, to where they would lie on a Mac.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "backends/cpu/sanitizer/allocation.h"
#include "core/device/device.h"

namespace anymetal::sanitizer {

// Arrays that overlap share one copy, and each keeps its alignment.
class DeviceCopies {
 public:
  DeviceCopies(const core::Kernel& kernel, const core::Facts& facts, core::Bindings given,
               Budget& budget);

  // The same bindings, with host memory alone.
  const core::Bindings& bindings() const { return bindings_; }

  void copyBack() const;  // what the kernel may have written

  // Of a byte in one of those bindings.
  uintptr_t originalAddress(uintptr_t address) const;

 private:
  struct Array {
    core::BufferView original;
    core::Binding* binding = nullptr;  // only while the copies are made
    bool written = false;
    std::byte* copy = nullptr;
  };

  void copyIn(Budget& budget);

  core::Bindings bindings_;
  std::vector<Array> arrays_;
  std::vector<std::unique_ptr<Zeros>> copies_;
};

}  // namespace anymetal::sanitizer
