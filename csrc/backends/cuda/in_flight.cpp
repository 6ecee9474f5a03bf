#include "backends/cuda/in_flight.h"

#include <anymetal/error.h>

#include <chrono>
#include <cstdio>
#include <cstring>
#include <future>
#include <optional>
#include <thread>
#include <utility>

#include "core/device/error_buffer.h"
#include "core/kernel/kernel_log.h"
#include "core/support/text.h"

namespace anymetal::cuda {
namespace {

constexpr std::chrono::seconds kPatienceAtExit{2};

std::optional<double> secondsBetween(const Mark& first, const Mark& second) {
  float milliseconds = 0;
  if (driver().eventElapsedTime(&milliseconds, first.event(), second.event()) != kSuccess) {
    return std::nullopt;
  }
  return static_cast<double>(milliseconds) / 1000;
}

}  // namespace

InFlight::Timed::Timed(core::DispatchRecord made, Stream stream)
    : record(std::move(made)), start(stream, Mark::Use::kTiming) {}

// Nothing may use the legacy stream while a stream that it is ordered with is being captured.
bool InFlight::Held::hasEnded() {
  const OutsideCapture outside;
  if (!isExtended) return end.isPassed();
  int status = kStreamCaptureStatusNone;
  if (driver().streamIsCapturing(stream, &status) == kErrorStreamCaptureImplicit) return false;
  if (driver().streamQuery(stream) != kErrorNotReady) return true;
  isExtended = driver().eventRecord(end.event(), stream) != kSuccess;
  return false;
}

// An event would cost a loop over the same arrays half as much again as its launches. It can be put
// off on the legacy stream, since nobody can destroy that.
void InFlight::hold(Owners owners, Stream stream) {
  if (stream == legacyStream()) {
    const std::scoped_lock lock(mutex_);
    if (!held_.empty() && held_.back().stream == stream && held_.back().owners == owners) {
      held_.back().isExtended = true;
      return;
    }
  }
  std::list<Held> added;
  added.emplace_back(std::move(owners), stream);
  const std::scoped_lock lock(mutex_);
  held_.splice(held_.end(), added);
  holdsAny_ = true;
}

void InFlight::askAndRelease(const Owners& needed) {
  std::list<Held> finished;
  const std::scoped_lock lock(mutex_);
  // Only the oldest are asked, or a long queue would make each launch slower than the last.
  const auto isNeeded = [&] { return held_.size() == 1 && held_.front().owners == needed; };
  while (!held_.empty() && !isNeeded() && held_.front().hasEnded()) {
    finished.splice(finished.end(), held_, held_.begin());
  }
  holdsAny_ = !held_.empty();
}

void InFlight::addTimed(std::unique_ptr<Timed> timed, Stream stream) {
  timed->stop = std::make_unique<Mark>(stream, Mark::Use::kTiming);
  const std::scoped_lock lock(mutex_);
  timed_.push_back(std::move(timed));
}

void InFlight::finishRecords() {
  // A profile must not end while another thread has taken its records and is yet to report them.
  const std::scoped_lock finishing(finishing_);
  std::vector<std::unique_ptr<Timed>> taken;
  {
    const std::scoped_lock lock(mutex_);
    taken.swap(timed_);
  }
  if (taken.empty()) return;
  const OutsideCapture outside;
  for (const auto& timed : taken) {
    check(driver().eventSynchronize(timed->stop->event()), "time a kernel");
  }
  // The GPU has a clock of its own. This is one moment on both.
  const Mark now(device_.ownStream(), Mark::Use::kTiming);
  driver().eventSynchronize(now.event());
  const double hostNow = core::monotonicSeconds();
  for (const auto& timed : taken) {
    timed->record.seconds = secondsBetween(timed->start, *timed->stop).value_or(0);
    timed->record.end = hostNow - secondsBetween(*timed->stop, now).value_or(0);
    core::recordDispatch(timed->record);
  }
}

Address InFlight::errorBuffer() {
  if (reports_.load(std::memory_order_acquire)) return reportsOnDevice_;
  const std::scoped_lock lock(mutex_);
  if (!reports_.load()) {
    constexpr const char* kAction = "make the error buffer";
    const OutsideCapture outside;
    void* made = nullptr;
    check(driver().hostAllocate(&made, core::errorBufferBytes(), kMemhostallocDevicemap), kAction);
    check(driver().hostGetDevicePointer(&reportsOnDevice_, made, 0), kAction);
    reports_.store(std::memset(made, 0, core::errorBufferBytes()), std::memory_order_release);
  }
  return reportsOnDevice_;
}

// Of kernels that nobody waited for, so which of them wrote it is not known.
void InFlight::drainLateLog() {
  std::unique_lock lock = log_.lock();
  if (log_.isEmpty()) return;  // it was another thread's, which has taken it
  waitForAll();
  const std::vector<std::byte> taken = log_.take();
  lock.unlock();
  if (!taken.empty()) core::drainLog("an earlier kernel on " + device_.name(), taken.data());
}

bool InFlight::hasReports() const {
  const void* reports = reports_.load(std::memory_order_acquire);
  return reports && core::hasReports(reports);
}

void InFlight::throwReports() {
  waitForAll();  // the kernel may still be writing its message
  std::optional<std::string> text;
  {
    const std::scoped_lock lock(mutex_);
    text = core::reportedErrors(reports_.load());
    std::memset(reports_.load(), 0, core::errorBufferBytes());
  }
  if (text) throw KernelError(*text);  // else another thread has
}

void InFlight::waitForAll() const {
  const Result result = driver().contextSynchronize();
  if (result == kSuccess) return;
  const std::string* last = lastKernel_.load();
  fail(result, core::concat("finish the work on ", device_.name()).c_str(),
       last ? core::concat("; the last kernel launched there was ", *last, "()") : "");
}

void InFlight::synchronize() {
  waitForAll();
  releaseFinished();
  finishRecords();
  throwLateErrors();
}

void InFlight::throwLateErrors() {
  if (verdicts_.hasLateStrays()) verdicts_.judgeLateStrays();
  if (!log_.isEmpty()) drainLateLog();
  if (hasReports()) throwReports();
}

void InFlight::reportAtExit() noexcept {
  if (!lastKernel_.load()) return;
  try {
    std::packaged_task<Result()> wait([context = device_.context()] {
      const Result result = driver().contextPush(context);
      return result == kSuccess ? driver().contextSynchronize() : result;
    });
    std::future<Result> ended = wait.get_future();
    std::thread(std::move(wait)).detach();
    if (ended.wait_for(kPatienceAtExit) != std::future_status::ready) return;
    // After a fault nothing can be read, and a framework may have shut the driver down.
    if (ended.get() != kSuccess) return;
    const CurrentContext current(device_);
    throwLateErrors();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "anymetal: a kernel failed after the last call on %s: %s\n",
                 device_.name().c_str(), error.what());
  }
}

}  // namespace anymetal::cuda
