// Turns the sizes that a caller asks for into a grid within Metal's limits.
#pragma once

#include <anymetal/export.h>

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "core/device/device.h"
#include "core/kernel/reflection.h"

namespace anymetal::core {

using WideExtent = std::array<uint64_t, 3>;

struct GridRequest {
  WideExtent size = {1, 1, 1};
  bool countsGroups = false;  // else threads
  std::optional<WideExtent> groupSize;
};

class ANYMETAL_EXPORT Sizer {
 public:
  explicit Sizer(const Kernel& kernel);

  // On a Mac it depends on the kernel's registers, and ANYMETAL_MAX_THREADS pretends so here.
  uint32_t maxThreads() const { return maxThreads_; }
  void nameLimit(uint64_t threads);  // as a program may, in place of the kernel

  // Nothing for a grid of no threads. Throws ArgumentError.
  std::optional<Grid> resolve(const GridRequest& request) const;

 private:
  // A built-in input whose type bounds the grid more tightly than 32 bits do.
  struct NarrowInput {
    const Parameter* parameter;
    bool countsGroups;
    uint64_t limit;
  };

  WideExtent groupSizeOf(const GridRequest& request, bool empty) const;
  void checkNarrowInputs(const Grid& grid) const;

  const Kernel& kernel_;
  uint32_t maxThreads_;
  bool isPretending_;
  std::vector<NarrowInput> narrowInputs_;
};

}  // namespace anymetal::core
