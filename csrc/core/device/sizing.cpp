#include "core/device/sizing.h"

#include <anymetal/error.h>

#include <algorithm>

#include "core/support/system.h"
#include "core/support/text.h"

namespace anymetal::core {
namespace {

constexpr std::array<const char*, 3> kAxes = {"x", "y", "z"};
constexpr uint64_t kMaxThreadsInAll = INT64_MAX;

std::string show(const WideExtent& extent) {
  if (extent[1] == 1 && extent[2] == 1) return concat(extent[0]);
  return concat(extent[0], " x ", extent[1], extent[2] == 1 ? "" : concat(" x ", extent[2]));
}

uint64_t saturatedProduct(uint64_t a, uint64_t b) {
  uint64_t product = 0;
  return __builtin_mul_overflow(a, b, &product) ? UINT64_MAX : product;
}

template <typename Sizes>
uint64_t volume(const Sizes& sizes) {
  return saturatedProduct(saturatedProduct(sizes[0], sizes[1]), sizes[2]);
}

uint32_t claimedThreadLimit(const Kernel& kernel) {
  const std::optional<uint64_t> claimed = environmentNumber("ANYMETAL_MAX_THREADS", kSimdWidth);
  if (!claimed || kernel.namesLimit || *claimed >= kernel.maxThreads) return kernel.maxThreads;
  return static_cast<uint32_t>(*claimed) / kSimdWidth * kSimdWidth;
}

}  // namespace

Sizer::Sizer(const Kernel& kernel)
    : kernel_(kernel),
      maxThreads_(claimedThreadLimit(kernel)),
      isPretending_(maxThreads_ < kernel.maxThreads) {
  for (const Parameter& parameter : kernel.parameters) {
    const std::string& role = parameter.role;
    const bool position =
        role == "thread_position_in_grid" || role == "threadgroup_position_in_grid";
    const bool count =
        role == "threads_per_grid" || role == "grid_size" || role == "threadgroups_per_grid";
    if (!(position || count) || !parameter.type.scalar.isInteger()) continue;
    const uint64_t largest = largestOf(parameter.type.scalar);
    if (largest < UINT32_MAX) {
      narrowInputs_.push_back(
          {&parameter, role.rfind("threadgroup", 0) == 0, largest + (position ? 1 : 0)});
    }
  }
}

void Sizer::nameLimit(uint64_t threads) {
  maxThreads_ = static_cast<uint32_t>(std::min<uint64_t>(kernel_.maxThreads, threads));
  isPretending_ = false;
}

WideExtent Sizer::groupSizeOf(const GridRequest& request, bool empty) const {
  std::optional<WideExtent> size = request.groupSize;
  if (const std::optional<Extent>& only = kernel_.requiredGroupSize) {
    const WideExtent required = {(*only)[0], (*only)[1], (*only)[2]};
    if (size && *size != required && !empty) {
      throw ArgumentError(concat(kernel_.name, "(): the kernel requires threadgroups of ",
                                 show(required), ", got a group size of ", show(*size)));
    }
    size = required;
  }
  if (!size) {
    if (request.countsGroups) {
      throw ArgumentError(concat(kernel_.name, "(): a count of threadgroups needs a group size"));
    }
    return {std::min<uint64_t>(request.size[0], maxThreads_), 1, 1};
  }
  const uint64_t threads = volume(*size);
  if (threads > maxThreads_ || (threads == 0 && !empty)) {
    throw ArgumentError(
        concat(kernel_.name, "(): a threadgroup holds 1 to ", maxThreads_,
               " threads, got a group size of ", show(*size),
               isPretending_ ? "; ANYMETAL_MAX_THREADS has lowered that limit, as a Mac may" : ""));
  }
  return *size;
}

void Sizer::checkNarrowInputs(const Grid& grid) const {
  for (const auto& [parameter, countsGroups, limit] : narrowInputs_) {
    const Extent& extent = countsGroups ? grid.groups : grid.threads;
    for (size_t axis = 0; axis < std::clamp<uint64_t>(parameter->type.count, 1, 3); ++axis) {
      if (extent[axis] <= limit) continue;
      throw ArgumentError(concat(describe(kernel_, *parameter), " holds at most ",
                                 largestOf(parameter->type.scalar), ", which allows ", limit,
                                 countsGroups ? " threadgroups" : " threads", " along ",
                                 kAxes[axis], ", got ", extent[axis]));
    }
  }
}

std::optional<Grid> Sizer::resolve(const GridRequest& request) const {
  const bool empty = volume(request.size) == 0;
  const WideExtent groupSize = groupSizeOf(request, empty);
  if (empty) return std::nullopt;

  Grid grid{};
  for (size_t axis = 0; axis < 3; ++axis) {
    const uint64_t threads =
        saturatedProduct(request.size[axis], request.countsGroups ? groupSize[axis] : 1);
    if (threads > UINT32_MAX) {
      throw ArgumentError(concat(kernel_.name,
                                 "(): a grid has fewer than 4294967296 threads along ", kAxes[axis],
                                 " (at most ", UINT32_MAX, "), got ", threads));
    }
    grid.threads[axis] = static_cast<uint32_t>(threads);
    grid.groupSize[axis] = static_cast<uint32_t>(groupSize[axis]);
    grid.groups[axis] = (grid.threads[axis] - 1) / grid.groupSize[axis] + 1;
  }
  if (volume(grid.threads) > kMaxThreadsInAll) {
    throw ArgumentError(concat(kernel_.name, "(): a grid has at most ", kMaxThreadsInAll,
                               " threads in all, got ",
                               show({grid.threads[0], grid.threads[1], grid.threads[2]})));
  }
  checkNarrowInputs(grid);
  return grid;
}

}  // namespace anymetal::core
