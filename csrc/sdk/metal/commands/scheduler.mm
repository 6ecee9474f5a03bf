#include "sdk/metal/commands/scheduler.h"

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <new>
#include <thread>

#include "core/kernel/checks.h"
#include "core/support/interrupt.h"
#include "core/support/system.h"
#include "sdk/dispatch/spinning.h"
#include "sdk/metal/support/machine.h"

namespace anymetal::sdk {
namespace {

// To wake a thread takes longer than a small dispatch does. So while commits keep coming, the
// queue's thread wakes by itself this often, and a few commands are left for it or a waiter to
// find.
constexpr std::chrono::microseconds kDoze{200};
constexpr size_t kFewCommands = 4;

constexpr std::chrono::seconds kSuspiciousWait{10};
constexpr double kSecondsAtExit = 2;

// Of all queues together.
struct Totals {
  std::atomic<uint64_t> unfinished{0};  // of the command buffers that are scheduled
  std::atomic<uint64_t> running{0};
  std::atomic<uint64_t> handlers{0};
};

Totals& totals() { return core::perProcess<Totals>(); }

thread_local const Scheduler* handlersOf = nullptr;

// So that a late failure is still printed. Under the sanitizer, only time in which no queue can
// run counts.
void finishAtExit() {
  const bool isSanitized = core::withEnvironment({}).sanitize;
  double since = core::monotonicSeconds();
  while ((totals().unfinished > 0 || (totals().handlers > 0 && !handlersOf)) &&
         core::monotonicSeconds() < since + kSecondsAtExit) {
    std::this_thread::sleep_for(kDoze);
    if (isSanitized && totals().running > Executor::blockedCount())
      since = core::monotonicSeconds();
  }
  if (const uint64_t left = totals().unfinished) {
    print(core::concat("the program exits with ", left, " unfinished command buffer",
                       left > 1 ? "s" : "", ", whose faults would go unseen"));
  }
}

bool isUrgent(const Submission& submission) {
  const std::vector<Recording::Command>& commands = submission.recording->commands;
  return submission.whenCompleted || commands.size() > kFewCommands ||
         std::any_of(commands.begin(), commands.end(), [](const Recording::Command& command) {
           return std::holds_alternative<Recording::EventUse>(command);
         });
}

}  // namespace

// A forked child has none of the parent's threads, and one of them may have held the lock.
Scheduler::Lock Scheduler::lockInThisProcess() {
  if (const uint32_t generation = core::processGeneration(); generation_ != generation) {
    const core::BriefLock once;
    if (generation_ != generation) {
      new (&mutex_) std::mutex;
      new (&progressed_) std::condition_variable;
      new (&hasWork_) std::condition_variable;
      wasBusyAtFork_ = wasBusyAtFork_ || isRunning_ || !scheduled_.empty() || waitingHandlers_ > 0;
      hasThread_ = isDozing_ = false;
      handlerQueue_ = nil;
      generation_ = generation;
    }
  }
  return Lock(mutex_);
}

Scheduler::Lock Scheduler::lockForWork() {
  Lock lock = lockInThisProcess();
  if (wasBusyAtFork_) {
    print("a forked child uses a command queue that had unfinished work at the fork: wait for that "
          "work before the fork, or make a new queue in the child");
    std::abort();
  }
  return lock;
}

// A host that checks for Ctrl-C on this thread would have that end the kernel.
template <typename Condition>
void Scheduler::helpUntil(Lock& lock, const Condition& isDone, const char* hint) {
  while (!isDone()) {
    if (canRun() && !core::interruptCheck()) {
      runNext(lock);
      continue;
    }
    if (canRun()) wakeThread();
    if (!machine().isHost && dispatch::spinUntil(lock, isDone)) break;
    if (progressed_.wait_for(lock, kSuspiciousWait) == std::cv_status::timeout && !isRunning_ &&
        waitingHandlers_ == 0) {
      printOnce(hint);
    }
  }
  if (canRun()) wakeThread();
}

void Scheduler::takeRoom() {
  Lock lock = lockForWork();
  if (room_ == 0 && canRun()) wakeThread();
  while (!progressed_.wait_for(lock, kSuspiciousWait, [&] { return room_ > 0; })) {
    if (isRunning_) continue;
    printOnce("a queue has as many unfinished command buffers as it can hold, and none of them is "
              "running: commit or release some");
  }
  --room_;
}

void Scheduler::returnRoom() {
  const Lock lock = lockInThisProcess();
  ++room_;
  progressed_.notify_all();
}

void Scheduler::enqueue(const std::shared_ptr<Submission>& submission) {
  const Lock lock = lockForWork();
  submission->status = MTLCommandBufferStatusEnqueued;
  enqueued_.push_back(submission);
}

void Scheduler::commit(const std::shared_ptr<Submission>& submission) {
  submission->committed = core::monotonicSeconds();
  const Lock lock = lockForWork();
  if (submission->status == MTLCommandBufferStatusNotEnqueued) enqueued_.push_back(submission);
  submission->status = MTLCommandBufferStatusCommitted;
  ++commits_;
  bool wakes = !isDozing_;
  while (!enqueued_.empty() && enqueued_.front()->status == MTLCommandBufferStatusCommitted) {
    const std::shared_ptr<Submission>& next = scheduled_.emplace_back(std::move(enqueued_.front()));
    enqueued_.pop_front();
    ++totals().unfinished;
    wakes = wakes || isUrgent(*next);
    next->status = MTLCommandBufferStatusScheduled;
    next->isPastScheduling = !next->whenScheduled;
    if (next->whenScheduled) {
      runHandlers(next, std::exchange(next->whenScheduled, nil), &Submission::isPastScheduling);
    }
  }
  progressed_.notify_all();
  if (wakes && canRun()) wakeThread();
}

void Scheduler::waitUntilScheduled(const Submission& submission) {
  Lock lock = lockForWork();
  progressed_.wait(lock, [&] {
    return handlersOf == this ? submission.status >= MTLCommandBufferStatusScheduled
                              : submission.isPastScheduling;
  });
}

void Scheduler::waitUntilCompleted(const Submission& submission) {
  Lock lock = lockForWork();
  const auto hasEnded = [&] { return submission.status >= MTLCommandBufferStatusCompleted; };
  helpUntil(lock, hasEnded,
            "waitUntilCompleted is waiting for a command buffer that has not been committed, or "
            "for one that was enqueued before it");
  if (handlersOf != this) progressed_.wait(lock, [&] { return submission.isPastCompletion; });
}

core::Queue& Scheduler::drain() {
  Lock lock = lockForWork();
  helpUntil(lock, [&] { return scheduled_.empty() && !isRunning_; }, "a queue does not end");
  return executor_.queue();
}

void Scheduler::waitForAll() {
  while ((totals().unfinished > 0 || totals().handlers > 0) && !handlersOf &&
         Executor::blockedCount() == 0) {
    std::this_thread::sleep_for(kDoze);
  }
}

void Scheduler::close() {
  const Lock lock = lockInThisProcess();
  isClosed_ = true;
  hasWork_.notify_one();
}

void Scheduler::wakeThread() {
  if (hasThread_) return hasWork_.notify_one();
  callAtExit(finishAtExit);
  std::thread([self = shared_from_this()] { self->serve(); }).detach();
  hasThread_ = true;
}

void Scheduler::serve() {
  Lock lock(mutex_);
  uint64_t seen = 0;
  while (!isClosed_ || canRun()) {
    if (canRun()) {
      runNext(lock);
      if (!machine().isHost) dispatch::spinUntil(lock, [&] { return isClosed_ || canRun(); });
    } else if (std::exchange(seen, commits_) != commits_) {
      isDozing_ = true;
      hasWork_.wait_for(lock, kDoze);
      isDozing_ = false;
    } else {
      hasWork_.wait(lock);
    }
  }
  hasThread_ = false;
}

// A buffer's deallocator may run when the recording is destroyed, so no lock is held then.
void Scheduler::runNext(Lock& lock) {
  std::shared_ptr<Submission> next = std::move(scheduled_.front());
  scheduled_.pop_front();
  isRunning_ = true;
  lock.unlock();
  next->started = core::monotonicSeconds();
  ++totals().running;
  next->failure = executor_.run(*next->recording);
  --totals().running;
  next->ended = core::monotonicSeconds();
  next->recording.reset();
  lock.lock();
  isRunning_ = false;
  ++room_;
  next->status = next->failure ? MTLCommandBufferStatusError : MTLCommandBufferStatusCompleted;
  // A wait for this one also covers the handlers of those before it.
  if (next->whenCompleted || waitingHandlers_ > 0) {
    runHandlers(next, std::exchange(next->whenCompleted, nil), &Submission::isPastCompletion);
  } else {
    next->isPastCompletion = true;
  }
  next.reset();
  --totals().unfinished;
  progressed_.notify_all();
}

void Scheduler::runHandlers(const std::shared_ptr<Submission>& submission,
                            dispatch_block_t handlers, bool Submission::* done) {
  struct Call {
    std::shared_ptr<Scheduler> scheduler;
    std::shared_ptr<Submission> submission;
    dispatch_block_t handlers;
    bool Submission::* done;
  };
  if (!handlerQueue_) handlerQueue_ = dispatch_queue_create("anymetal.handlers", nullptr);
  ++waitingHandlers_;
  ++totals().handlers;
  dispatch_async_f(handlerQueue_, new Call{shared_from_this(), submission, handlers, done},
                   [](void* context) {
                     const std::unique_ptr<Call> call(static_cast<Call*>(context));
                     Scheduler& self = *call->scheduler;
                     handlersOf = &self;
                     @autoreleasepool {
                       if (call->handlers) call->handlers();
                       call->handlers = nil;
                     }
                     handlersOf = nullptr;
                     const Lock lock(self.mutex_);
                     *call->submission.*call->done = true;
                     --self.waitingHandlers_;
                     --totals().handlers;
                     self.progressed_.notify_all();
                   });
}

}  // namespace anymetal::sdk
