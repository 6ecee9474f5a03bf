// What outlasts a dispatch that the host does not wait for: its arrays, its timing, its reports.
#pragma once

#include <atomic>
#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "backends/cuda/device.h"
#include "backends/cuda/log.h"
#include "backends/cuda/verdicts.h"
#include "core/device/profile.h"

namespace anymetal::cuda {

// One for each device. Its methods need a CurrentContext.
class InFlight {
 public:
  using Owners = std::vector<std::shared_ptr<void>>;

  struct Timed {
    Timed(core::DispatchRecord made, Stream stream);

    core::DispatchRecord record;
    Mark start;
    std::unique_ptr<Mark> stop;
  };

  explicit InFlight(const Device& device)
      : device_(device), verdicts_(device, [this] { waitForAll(); }) {}

  // The name must last until the process ends.
  void noteLaunch(const std::string* kernel) {
    lastKernel_.store(kernel, std::memory_order_relaxed);
  }

  // Until the stream has done what it has been given so far.
  void hold(Owners owners, Stream stream);

  // Before a dispatch: throws what earlier kernels have reported.
  void catchUp() {
    if (!log_.isEmpty()) drainLateLog();
    if (hasReports()) throwReports();
  }

  void addTimed(std::unique_ptr<Timed> timed, Stream stream);  // once it has been launched
  void finishRecords();                                        // waits for those dispatches

  // The device's error buffer, which is host memory, so that looking at it costs nothing.
  Address errorBuffer();

  Log& log() { return log_; }
  Verdicts& verdicts() { return verdicts_; }

  // Lets go of what ended work held. There is no need to ask about owners that are `needed` again.
  void releaseFinished(const Owners& needed = {}) {
    if (holdsAny_.load(std::memory_order_relaxed)) askAndRelease(needed);
  }

  // After a wait: lets go of what ended work held, and throws all that kernels have reported.
  void settle() {
    releaseFinished();
    throwLateErrors();
  }

  void synchronize();

  // Prints what synchronize() would throw. It gives kernels that are still running a few seconds.
  void reportAtExit() noexcept;

 private:
  struct Held {
    Held(Owners held, Stream on) : owners(std::move(held)), stream(on), end(on) {}

    bool hasEnded();

    Owners owners;
    Stream stream;
    Mark end;
    bool isExtended = false;  // by launches after `end`
  };

  void askAndRelease(const Owners& needed);
  void throwLateErrors();
  void drainLateLog();
  bool hasReports() const;
  void throwReports();
  void waitForAll() const;

  const Device& device_;
  std::atomic<const std::string*> lastKernel_{nullptr};
  std::atomic<void*> reports_{nullptr};
  Address reportsOnDevice_ = 0;
  std::atomic<bool> holdsAny_{false};
  Log log_;
  Verdicts verdicts_;

  // Letting go of an owner may take Python's lock, so that never happens under this one.
  std::mutex mutex_;
  std::list<Held> held_;
  std::vector<std::unique_ptr<Timed>> timed_;
  std::mutex finishing_;  // taken before mutex_
};

}  // namespace anymetal::cuda
