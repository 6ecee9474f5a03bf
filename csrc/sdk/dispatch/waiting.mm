// Groups, semaphores and dispatch_once.
#include <utility>
#include <vector>

#include "sdk/dispatch/spinning.h"
#include "sdk/dispatch/workers.h"
#include "sdk/objc/runtime.h"

using namespace anymetal::dispatch;
using anymetal::objc::fatal;

// A thread that stops waiting may release the object while another is still unlocking it.
#define HELD __attribute__((objc_precise_lifetime))

@interface AMSemaphore : NSObject <OS_dispatch_semaphore> {
 @package
  std::mutex mutex;
  std::condition_variable changed;
  intptr_t value, waiters;
}
@end

@implementation AMSemaphore
@end

@interface AMGroup : NSObject <OS_dispatch_group> {
 @package
  std::mutex mutex;
  std::condition_variable changed;
  size_t members, timesEmptied;
  AMGroup* itself;  // while it has members
  std::vector<std::pair<dispatch_queue_t, dispatch_block_t>> toNotify;
}
@end

@implementation AMGroup
@end

dispatch_semaphore_t dispatch_semaphore_create(intptr_t value) {
  if (value < 0) return nil;
  AMSemaphore* semaphore = [AMSemaphore new];
  semaphore->value = value;
  return semaphore;
}

intptr_t dispatch_semaphore_signal(dispatch_semaphore_t object) {
  HELD AMSemaphore* semaphore = static_cast<AMSemaphore*>(object);
  const std::lock_guard lock(semaphore->mutex);
  semaphore->changed.notify_one();
  return semaphore->value++ < semaphore->waiters;
}

intptr_t dispatch_semaphore_wait(dispatch_semaphore_t object, dispatch_time_t deadline) {
  HELD AMSemaphore* semaphore = static_cast<AMSemaphore*>(object);
  std::unique_lock lock(semaphore->mutex);
  ++semaphore->waiters;
  const auto isFree = [&] { return semaphore->value > 0; };
  if (deadline == DISPATCH_TIME_FOREVER) spinUntil(lock, isFree);
  const bool taken = waitUntil(semaphore->changed, lock, deadline, isFree);
  --semaphore->waiters;
  semaphore->value -= taken;
  return !taken;
}

dispatch_group_t dispatch_group_create() { return [AMGroup new]; }

void dispatch_group_enter(dispatch_group_t object) {
  auto* group = static_cast<AMGroup*>(object);
  const std::lock_guard lock(group->mutex);
  ++group->members;
  group->itself = group;
}

void dispatch_group_leave(dispatch_group_t object) {
  HELD AMGroup* group = static_cast<AMGroup*>(object);
  std::unique_lock lock(group->mutex);
  if (group->members == 0) fatal("dispatch_group_leave has no dispatch_group_enter to match");
  if (--group->members > 0) return;
  ++group->timesEmptied;
  group->itself = nil;
  group->changed.notify_all();
  const auto due = std::exchange(group->toNotify, {});
  lock.unlock();
  for (const auto& [queue, block] : due) dispatch_async(queue, block);
}

intptr_t dispatch_group_wait(dispatch_group_t object, dispatch_time_t deadline) {
  HELD AMGroup* group = static_cast<AMGroup*>(object);
  std::unique_lock lock(group->mutex);
  const size_t before = group->timesEmptied;
  return !waitUntil(group->changed, lock, deadline,
                    [&] { return group->members == 0 || group->timesEmptied != before; });
}

void dispatch_group_notify(dispatch_group_t object, dispatch_queue_t queue,
                           dispatch_block_t block) {
  HELD AMGroup* group = static_cast<AMGroup*>(object);
  const dispatch_block_t copy = [block copy];
  const std::lock_guard lock(group->mutex);
  if (group->members == 0) return dispatch_async(queue, copy);
  group->toNotify.emplace_back(queue, copy);
}

void dispatch_group_async(dispatch_group_t group, dispatch_queue_t queue, dispatch_block_t block) {
  dispatch_group_enter(group);
  dispatch_async(queue, ^{
    block();
    dispatch_group_leave(group);
  });
}

void dispatch_group_async_f(dispatch_group_t group, dispatch_queue_t queue, void* context,
                            dispatch_function_t work) {
  dispatch_group_async(group, queue, ^{
    work(context);
  });
}

// The predicate is zero, then names the thread that runs the block, and at last is -1.
void dispatch_once(dispatch_once_t* once, OS_NOESCAPE dispatch_block_t block) {
  constexpr dispatch_once_t kDone = -1;
  if (__atomic_load_n(once, __ATOMIC_ACQUIRE) == kDone) return;
  ANYMETAL_FOREVER static std::mutex mutex;
  ANYMETAL_FOREVER static std::condition_variable finished;
  const auto thisThread = static_cast<dispatch_once_t>(pthread_self());
  std::unique_lock lock(mutex);
  if (*once == thisThread) fatal("dispatch_once was called from inside its own block");
  if (*once != 0) return finished.wait(lock, [&] { return *once == kDone; });
  __atomic_store_n(once, thisThread, __ATOMIC_RELAXED);
  lock.unlock();
  call(block);
  lock.lock();
  __atomic_store_n(once, kDone, __ATOMIC_RELEASE);
  finished.notify_all();
}

void dispatch_once_f(dispatch_once_t* once, void* context, dispatch_function_t work) {
  dispatch_once(once, ^{
    work(context);
  });
}
