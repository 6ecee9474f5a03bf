// Turns the warnings that the core gives while a kernel runs into KernelWarnings.
//
// The core may warn without the GIL, under its own locks or on a thread of its own. So a warning is
// only noted then, and is given once the work has returned. If Python raises it, no work is cut
// short.
#pragma once

#include <anymetal/warning.h>

#include <atomic>

#include "python/support.h"

namespace anymetal::python {

// The core's WarningSink. It leaves the warnings of another extension's calls to the handler.
bool noteKernelWarning(const Warning& warning, bool hasHandler);

// The arguments of a CompileWarning or a KernelWarning.
py::tuple fieldsOf(const Warning& warning);

// Marks a call from Python that may run kernels or wait for them. It needs the GIL at both ends.
class KernelWarningScope {
 public:
  // Calls `work`, then gives its warnings. An exception of `work` outranks one of theirs.
  template <typename Work>
  static void run(const Work& work) {
    try {
      const KernelWarningScope scope;
      work();
    } catch (const std::exception&) {
      if (anyNoted.load(std::memory_order_relaxed)) give(true);
      throw;
    }
    if (anyNoted.load(std::memory_order_relaxed)) give(false);
  }

  KernelWarningScope(const KernelWarningScope&) = delete;
  KernelWarningScope& operator=(const KernelWarningScope&) = delete;

 private:
  friend bool noteKernelWarning(const Warning& warning, bool hasHandler);

  KernelWarningScope() { count(1); }
  ~KernelWarningScope() { count(-1); }

  // The GIL orders the writers, so this needs no atomic addition.
  static void count(int change) {
    openHere += change;
    openAnywhere.store(openAnywhere.load(std::memory_order_relaxed) + change,
                       std::memory_order_relaxed);
  }

  static void give(bool workFailed);

  static inline thread_local int openHere = 0;
  static inline std::atomic<int> openAnywhere{0};
  static inline std::atomic<bool> anyNoted{false};
};

}  // namespace anymetal::python
