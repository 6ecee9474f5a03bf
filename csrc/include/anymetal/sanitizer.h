#pragma once

#include <anymetal/error.h>
#include <anymetal/export.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace anymetal {

// What one thread did, and where in the source.
struct Access {
  std::string operation;  // such as "read", "write" or "atomic update"
  std::string file;
  unsigned line = 0;  // from 1; 0 if the library has no source
  unsigned column = 0;
  std::string sourceLine;
  std::array<uint32_t, 3> thread{};       // its position in the grid
  std::array<uint32_t, 3> threadgroup{};  // likewise
};

// One bug, as the first thread met it.
struct Finding : Access {
  std::string kind;      // such as "out-of-bounds" or "race". The sanitizer's reference lists them
  std::string variable;  // the buffer's or the variable's name, if it has one
  int64_t offset = 0;    // in bytes, from its start
  // Of a race, the other access. Of an uninitialized value, its use. Of a divergent barrier, a
  // thread that waited there.
  std::optional<Access> other;
  uint64_t count = 1;   // how often it happened
  std::string message;  // what went wrong, in a sentence
  std::string advice;   // what usually fixes it
};

// A kernel that ran with `sanitize` did something that Metal leaves undefined. what() is a report.
class ANYMETAL_EXPORT SanitizerError : public KernelError {
 public:
  SanitizerError(const std::string& report, std::vector<Finding> findings)
      : KernelError(report), findings_(std::move(findings)) {}

  const std::vector<Finding>& findings() const noexcept { return findings_; }

 private:
  std::vector<Finding> findings_;
};

}  // namespace anymetal
