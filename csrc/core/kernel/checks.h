// What is checked when a library's kernels are called and run.
#pragma once

#include <anymetal/export.h>

namespace anymetal::core {

struct Checks {
  bool arguments = true;  // beyond Metal's limits, which always hold
  bool bounds = true;     // on the CPU and CUDA: see docs/internals/bounds.md
  bool sanitize = false;  // run on the CPU, and throw SanitizerError
};

// With `sanitize` set if ANYMETAL_SANITIZE or ANYMETAL_COVERAGE asks for it.
ANYMETAL_EXPORT Checks withEnvironment(Checks checks);

}  // namespace anymetal::core
