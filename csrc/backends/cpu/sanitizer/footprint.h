// The bytes of device memory that one dispatch has touched, for whoever compares dispatches.
#pragma once

#include <anymetal/sanitizer.h>

#include <array>
#include <cstdint>
#include <string>
#include <vector>

namespace anymetal::sanitizer {

struct Footprint {
  enum class Use : uint8_t { kRead, kWrite, kAtomicRead, kAtomicWrite };
  static constexpr size_t kUses = 4;

  // Its addresses are the caller's, also if the kernel worked on a copy. The site and the thread
  // are those of an access to its first byte.
  struct Range {
    uintptr_t begin;
    uintptr_t end;
    uint32_t site;
    std::array<uint32_t, 3> thread;
    std::array<uint32_t, 3> threadgroup;
  };

  // One use of one buffer or texture. The ranges ascend, and no two touch.
  struct Part {
    std::string variable;
    bool isTexture = false;
    Use use = Use::kRead;
    std::vector<Range> ranges;
  };

  Access accessOf(const Range& range) const {
    Access access = sites[range.site];
    access.thread = range.thread;
    access.threadgroup = range.threadgroup;
    return access;
  }

  std::vector<Part> parts;
  std::vector<Access> sites;
};

}  // namespace anymetal::sanitizer
