// Gets threads out of a kernel that has gone wrong, or that the host wants stopped.
//
// A kernel's code holds no lock and owns nothing, so it can be left at any instruction: the thread
// jumps back to where it called the kernel. The first to do so signals the others. The kernel
// itself need test nothing, so this costs it no time and works for all precompiled code.
#pragma once

#include <anymetal/error.h>

#include <atomic>
#include <cstdint>
#include <exception>

#include "backends/cpu/abi.h"
#include "core/support/interrupt.h"

namespace anymetal::cpu {

namespace version2 {
struct Site;
}

struct Cause {
  enum class Kind : uint8_t {
    kNone,
    kStray,  // the dispatch's StrayLog has it
    kVersion2Write,
    kWildAccess,
    kStackOverflow,
    kTrap,
  };

  Kind kind = Kind::kNone;
  const version2::Site* site = nullptr;
  uint64_t where = 0;  // an offset from the site's target, if it has one, or an address
  uintptr_t root = 0;  // the pointer from which the address was worked out
};

// For whoever knows the kernel's parameters to put into words.
struct Fault : KernelError {
  explicit Fault(const Cause& its) : KernelError("a kernel has faulted"), cause(its) {}

  Cause cause;
};

struct Worker;

// There is one for each dispatch.
class Trap {
 public:
  // While it lives, the thread that made it checks for interrupts, if it is the one to do that.
  class Watch {
   public:
    explicit Watch(Trap& trap);
    Watch(const Watch&) = delete;
    Watch& operator=(const Watch&) = delete;
    ~Watch();

   private:
    Worker* outermost_ = nullptr;
  };

  // While it lives, the thread that made it may call the kernel, and is told if another faults.
  class Presence {
   public:
    explicit Presence(const Trap& trap);
    Presence(const Presence&) = delete;
    Presence& operator=(const Presence&) = delete;
    ~Presence();

   private:
    Worker& worker_;
    const Trap* const outer_;  // a check for interrupts may have dispatched this
  };

  explicit Trap(abi::Status& status) : status_(status) {}

  // Calls the kernel, on any thread that is present. Returns early if the dispatch is stopped.
  void call(abi::Entry entry, const abi::Dispatch& dispatch, const abi::Run& run, void* threadgroup,
            void* scratch, abi::Exchange* exchange) noexcept;

  // For the thread that watches. It must not be in the kernel.
  void checkInterrupt() noexcept;

  bool isStopped() const { return status_.cancelled.load() != 0; }
  void throwIfStopped() const;

  // From inside a kernel.
  [[noreturn]] static void stop(const Cause& cause);

 private:
  void stopAll(const Cause& cause, std::exception_ptr interruption) noexcept;

  abi::Status& status_;
  core::InterruptCheck check_ = nullptr;
  std::atomic<bool> hasCause_{false};
  Cause cause_;
  std::exception_ptr interruption_;
};

// A function of the host that a kernel calls, and that allocates or locks, starts with one of
// these. The thread is then left alone until it ends. If the dispatch was stopped meanwhile, it
// never returns to the kernel.
class HostCall {
 public:
  HostCall();
  HostCall(const HostCall&) = delete;
  HostCall& operator=(const HostCall&) = delete;
  ~HostCall();

 private:
  Worker& worker_;
};

}  // namespace anymetal::cpu
