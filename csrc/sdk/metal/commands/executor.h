// Runs recordings on a queue of the core. One thread at a time may use it.
#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "core/device/queue.h"
#include "sdk/metal/commands/dispatch_rules.h"
#include "sdk/metal/commands/recording.h"
#include "sdk/metal/hazards/watch.h"
#include "sdk/metal/support/reports.h"

namespace anymetal::sdk {

class Executor {
 public:
  Executor();

  // Returns when all of it has ended. After a failure only its events are signalled, so that
  // nobody waits for ever.
  std::unique_ptr<Failure> run(const Recording& recording);

  // How many executors are waiting for an event.
  static unsigned blockedCount();

  // The rest is for steps. Each throws Error.
  core::Queue& queue() { return *queue_; }
  Watch* watch() { return watch_.get(); }  // null without the sanitizer
  void dispatch(const Recording::Dispatch& command);
  void barrier() { hasBarrier_ = true; }  // the next dispatch is not concurrent

  // As the commands so far have left it.
  void read(const Resource& buffer, uint64_t offset, void* into, uint64_t bytes);

 private:
  void use(const Recording::EventUse& use);
  void bind(const Pipeline& pipeline, const Slot& slot, const Argument& argument);
  const std::vector<core::Binding>& residentBindings(const Residents& residents);
  void dispatchWatched(const Recording::Dispatch& command, core::Dispatch whole);
  void finish();

  const std::unique_ptr<core::Queue> queue_;
  std::unique_ptr<Watch> watch_;
  const Recording* recording_ = nullptr;
  core::Bindings bindings_;
  std::unique_lock<std::mutex> turn_;
  bool hasBarrier_ = false;

  const Residents* listedFor_ = nullptr;
  Resources listed_;
  std::vector<core::Binding> listedBindings_;
};

}  // namespace anymetal::sdk
