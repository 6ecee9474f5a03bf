// Which lines and branches of one kernel have run. compiler/sanitizer/coverage.py is the other end.
#pragma once

#include <atomic>
#include <cstdint>
#include <string>
#include <vector>

#include "core/compile/program.h"

namespace anymetal::sanitizer {

class Reached {
 public:
  explicit Reached(const core::wire::Value& record);

  // Takes the flags that a threadgroup has left in its block. Any thread may call it.
  void collect(const void* block) const noexcept;

  // Writes those that are new to the coverage file.
  void save(const core::Program& program, const std::string& path) const;

 private:
  enum State : uint8_t { kNotRun, kRun, kSaved };

  uint64_t offset_;
  core::wire::Value places_;
  mutable std::vector<std::atomic<State>> states_;
};

}  // namespace anymetal::sanitizer
