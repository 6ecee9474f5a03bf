// A queue starts its items in order. A barrier runs alone, and on a serial queue every item is one.
#include <atomic>
#include <deque>
#include <map>
#include <memory>
#include <string>

#include "core/support/processors_linux.h"
#include "sdk/dispatch/workers.h"
#include "sdk/objc/runtime.h"

using namespace anymetal::dispatch;
using anymetal::objc::fatal;

struct dispatch_queue_attr_s {};
const dispatch_queue_attr_s _dispatch_queue_attr_concurrent{};

namespace {

enum class Kind : uint8_t { kSerial, kConcurrent, kGlobal, kMain };

struct Item {
  dispatch_block_t block;  // or a caller waits until `admitted` is set, and runs its own
  bool* admitted;
  bool isBarrier;
};

struct Specific {
  void* value;
  dispatch_function_t destructor;
};

}  // namespace

@interface AMQueue : NSObject <OS_dispatch_queue> {
 @package
  Kind kind;
  std::string label;
  std::mutex mutex;
  std::condition_variable changed;
  std::deque<Item> waiting;
  size_t running, suspensions;
  bool barrierRuns;
  std::map<const void*, Specific> specifics;
}
@end

@implementation AMQueue
- (void)dealloc {
  for (const auto& [key, specific] : specifics) {
    if (specific.destructor) specific.destructor(specific.value);
  }
}
@end

// Programs may release the main and the global queue, which they do not own.
@interface AMLastingQueue : AMQueue
@end

@implementation AMLastingQueue
+ (void)load {
  anymetal::objc::markStatic(self);
}
@end

namespace {

// The items that this thread is inside, innermost first.
struct Running {
  static inline thread_local const Running* innermost = nullptr;

  __unsafe_unretained AMQueue* queue;
  bool isBarrier;
  const Running* outer = innermost;

  Running(AMQueue* owner, bool barrier) : queue(owner), isBarrier(barrier) { innermost = this; }
  Running(const Running&) = delete;
  ~Running() { innermost = outer; }

  static const Running* find(AMQueue* wanted) {
    const Running* item = innermost;
    while (item && item->queue != wanted) item = item->outer;
    return item;
  }
};

AMQueue* newQueue(Kind kind, const char* label) {
  const bool lasts = kind == Kind::kGlobal || kind == Kind::kMain;
  AMQueue* queue = lasts ? [AMLastingQueue new] : [AMQueue new];
  queue->kind = kind;
  queue->label = label ? label : "";
  return queue;
}

AMQueue* checked(dispatch_queue_t queue) {
  if (!queue) fatal("a dispatch function was given no queue");
  return static_cast<AMQueue*>(queue);
}

AMQueue* currentQueue() {
  if (Running::innermost) return Running::innermost->queue;
  return checked(isMainThread() ? dispatch_get_main_queue() : dispatch_get_global_queue(0, 0));
}

bool isOn(AMQueue* queue) {
  return Running::find(queue) || (queue->kind == Kind::kMain && isMainThread());
}

bool actsAsBarrier(AMQueue* queue, bool wanted) {
  return queue->kind == Kind::kConcurrent ? wanted : queue->kind != Kind::kGlobal;
}

void run(AMQueue* queue, dispatch_block_t block, bool isBarrier);

// Needs the queue's lock.
void startItems(AMQueue* queue) {
  if (queue->kind == Kind::kMain) return queue->changed.notify_all();
  while (!queue->waiting.empty() && queue->suspensions == 0 && !queue->barrierRuns &&
         !(queue->waiting.front().isBarrier && queue->running > 0)) {
    const Item item = std::move(queue->waiting.front());
    queue->waiting.pop_front();
    ++queue->running;
    queue->barrierRuns = item.isBarrier;
    if (item.admitted) {
      *item.admitted = true;
      queue->changed.notify_all();
    } else {
      runOnWorker(
          ^{
            run(queue, item.block, item.isBarrier);
          },
          queue->kind == Kind::kSerial);
    }
  }
}

void run(AMQueue* queue, dispatch_block_t block, bool isBarrier) {
  {
    const Running running(queue, isBarrier);
    call(block);
  }
  const std::lock_guard lock(queue->mutex);
  --queue->running;
  queue->barrierRuns = false;
  startItems(queue);
}

void submit(AMQueue* queue, dispatch_block_t block, bool barrier) {
  Item item{[block copy], nullptr, actsAsBarrier(queue, barrier)};
  const std::lock_guard lock(queue->mutex);
  queue->waiting.push_back(std::move(item));
  startItems(queue);
}

void runHere(AMQueue* queue, __unsafe_unretained dispatch_block_t block, bool barrier) {
  barrier = actsAsBarrier(queue, barrier);
  const Running* outer = Running::find(queue);
  if (isOn(queue) && (barrier || outer->isBarrier)) {
    fatal("dispatch_sync on the queue '%s' would wait for its own caller", queue->label.c_str());
  }
  if (queue->kind == Kind::kMain) {
    dispatch_semaphore_t done = dispatch_semaphore_create(0);
    submit(
        queue,
        ^{
          block(), dispatch_semaphore_signal(done);
        },
        true);
    dispatch_semaphore_wait(done, DISPATCH_TIME_FOREVER);
    return;
  }
  std::unique_lock lock(queue->mutex);
  bool admitted = false;
  queue->waiting.push_back({nil, &admitted, barrier});
  startItems(queue);
  queue->changed.wait(lock, [&] { return admitted; });
  lock.unlock();
  run(queue, block, barrier);
}

// The caller and some workers take indices until none is left. A worker may start after the call
// has returned, so they share this.
struct Loop {
  std::atomic<size_t> next{0}, finished{0};
  dispatch_semaphore_t done = dispatch_semaphore_create(0);
};

}  // namespace

dispatch_queue_attr_t dispatch_queue_attr_make_with_qos_class(dispatch_queue_attr_t attribute,
                                                              dispatch_qos_class_t, int) {
  return attribute;
}

dispatch_queue_t dispatch_queue_create(const char* label, dispatch_queue_attr_t attribute) {
  return newQueue(attribute ? Kind::kConcurrent : Kind::kSerial, label);
}

dispatch_queue_t dispatch_get_global_queue(intptr_t, uintptr_t) {
  static AMQueue* queue = newQueue(Kind::kGlobal, "com.apple.root.default-qos");
  return queue;
}

dispatch_queue_t dispatch_get_main_queue() {
  static AMQueue* queue = newQueue(Kind::kMain, "com.apple.main-thread");
  return queue;
}

void dispatch_main() {
  if (!isMainThread()) fatal("dispatch_main must be called on the main thread");
  AMQueue* queue = checked(dispatch_get_main_queue());
  for (;;) {
    @autoreleasepool {
      std::unique_lock lock(queue->mutex);
      queue->changed.wait(lock, [&] { return !queue->waiting.empty() && !queue->suspensions; });
      const Item item = std::move(queue->waiting.front());
      queue->waiting.pop_front();
      lock.unlock();
      const Running running(queue, true);
      call(item.block);
    }
  }
}

const char* dispatch_queue_get_label(dispatch_queue_t queue) {
  return (queue ? checked(queue) : currentQueue())->label.c_str();
}

void dispatch_queue_set_specific(dispatch_queue_t queue, const void* key, void* value,
                                 dispatch_function_t destructor) {
  Specific specific{value, value ? destructor : nullptr};
  std::unique_lock lock(checked(queue)->mutex);
  std::swap(checked(queue)->specifics[key], specific);
  lock.unlock();
  if (specific.destructor) specific.destructor(specific.value);
}

void* dispatch_queue_get_specific(dispatch_queue_t queue, const void* key) {
  const std::lock_guard lock(checked(queue)->mutex);
  const auto found = checked(queue)->specifics.find(key);
  return found == checked(queue)->specifics.end() ? nullptr : found->second.value;
}

void* dispatch_get_specific(const void* key) {
  return dispatch_queue_get_specific(currentQueue(), key);
}

void dispatch_assert_queue(dispatch_queue_t queue) {
  if (!isOn(checked(queue)))
    fatal("expected to run on the queue '%s'", checked(queue)->label.c_str());
}

void dispatch_assert_queue_not(dispatch_queue_t queue) {
  if (isOn(checked(queue))) {
    fatal("expected not to run on the queue '%s'", checked(queue)->label.c_str());
  }
}

void dispatch_suspend(dispatch_queue_t queue) {
  const std::lock_guard lock(checked(queue)->mutex);
  if (checked(queue)->kind != Kind::kGlobal) ++checked(queue)->suspensions;
}

void dispatch_resume(dispatch_queue_t suspended) {
  AMQueue* queue = checked(suspended);
  const std::lock_guard lock(queue->mutex);
  if (queue->kind == Kind::kGlobal) return;
  if (queue->suspensions-- == 0) fatal("the queue '%s' is not suspended", queue->label.c_str());
  startItems(queue);
}

void dispatch_async(dispatch_queue_t queue, dispatch_block_t block) {
  submit(checked(queue), block, false);
}

void dispatch_barrier_async(dispatch_queue_t queue, dispatch_block_t block) {
  submit(checked(queue), block, true);
}

void dispatch_sync(dispatch_queue_t queue, OS_NOESCAPE dispatch_block_t block) {
  runHere(checked(queue), block, false);
}

void dispatch_barrier_sync(dispatch_queue_t queue, OS_NOESCAPE dispatch_block_t block) {
  runHere(checked(queue), block, true);
}

void dispatch_apply(size_t count, dispatch_queue_t target, OS_NOESCAPE void (^block)(size_t)) {
  if (count == 0) return;
  AMQueue* queue = checked(target ? target : dispatch_get_global_queue(0, 0));
  __unsafe_unretained void (^body)(size_t) = block;
  const auto loop = std::make_shared<Loop>();
  const dispatch_block_t work = ^{
    const Running running(queue, false);
    for (size_t index = 0; (index = loop->next++) < count;) {
      @autoreleasepool {
        call(body, index);
      }
      if (++loop->finished == count) dispatch_semaphore_signal(loop->done);
    }
  };
  const size_t threads =
      actsAsBarrier(queue, false) ? 1 : std::min<size_t>(count, anymetal::core::countProcessors());
  const dispatch_block_t all = ^{
    for (size_t i = 1; i < threads; ++i) runOnWorker(work, false);
    work();
    dispatch_semaphore_wait(loop->done, DISPATCH_TIME_FOREVER);
  };
  // A loop inside one of the queue's own items must not wait behind a later barrier.
  !actsAsBarrier(queue, false) && isOn(queue) ? all() : runHere(queue, all, false);
}

void dispatch_async_f(dispatch_queue_t queue, void* context, dispatch_function_t work) {
  dispatch_async(queue, ^{
    work(context);
  });
}

void dispatch_sync_f(dispatch_queue_t queue, void* context, dispatch_function_t work) {
  dispatch_sync(queue, ^{
    work(context);
  });
}

void dispatch_apply_f(size_t count, dispatch_queue_t queue, void* context,
                      void (*work)(void*, size_t)) {
  dispatch_apply(count, queue, ^(size_t index) {
    work(context, index);
  });
}
