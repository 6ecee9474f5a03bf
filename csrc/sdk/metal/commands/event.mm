#include "sdk/metal/commands/event.h"

#include <algorithm>
#include <chrono>
#include <vector>

#include "sdk/metal/hazards/watch.h"
#include "sdk/metal/support/machine.h"

using namespace anymetal;
using namespace anymetal::sdk;

uint64_t Event::value() {
  const std::scoped_lock lock(mutex_);
  return value_;
}

void Event::set(uint64_t value) {
  std::unique_lock lock(mutex_);
  value_ = value;
  announce(std::move(lock));
}

void Event::raiseTo(uint64_t value) {
  std::unique_lock lock(mutex_);
  value_ = std::max(value_, value);
  announce(std::move(lock));
}

bool Event::waitFor(uint64_t value, double seconds) {
  constexpr double kLongest = 1e9;  // a clock's nanoseconds would overflow soon after
  std::unique_lock lock(mutex_);
  return changed_.wait_for(lock, std::chrono::duration<double>(std::min(seconds, kLongest)),
                           [&] { return value_ >= value; });
}

void Event::notifyAt(uint64_t value, std::function<void()> notify) {
  std::unique_lock lock(mutex_);
  listeners_.emplace(value, std::move(notify));
  announce(std::move(lock));
}

// Listeners are called under the lock, to keep their order, and destroyed outside it.
void Event::announce(std::unique_lock<std::mutex> lock) {
  std::vector<std::function<void()>> called;
  while (!listeners_.empty() && listeners_.begin()->first <= value_) {
    called.push_back(std::move(listeners_.begin()->second));
    listeners_.erase(listeners_.begin());
    called.back()();
  }
  changed_.notify_all();
  lock.unlock();
}

@interface AnymetalFence : AnymetalObject <MTLFence> {
 @public
  std::shared_ptr<Fence> fence;
}
@end

@implementation AnymetalFence
@end

@interface AnymetalEvent : AnymetalObject <MTLEvent> {
 @public
  std::shared_ptr<Event> event;
}
@end

@implementation AnymetalEvent
@end

@interface MTLSharedEventHandle () {
 @public
  std::shared_ptr<Event> event;
}
@property NSString* label;
@end

@implementation MTLSharedEventHandle
@end

@implementation MTLSharedEventListener
+ (MTLSharedEventListener*)sharedListener {
  [[clang::no_destroy]] static MTLSharedEventListener* const shared = [self new];
  return shared;
}

- (instancetype)init {
  return [self initWithDispatchQueue:dispatch_queue_create("anymetal.events", nullptr)];
}

- (instancetype)initWithDispatchQueue:(dispatch_queue_t)queue {
  self = [super init];
  _dispatchQueue = queue;
  return self;
}
@end

@interface AnymetalSharedEvent : AnymetalEvent <MTLSharedEvent>
@end

@implementation AnymetalSharedEvent
- (uint64_t)seeValue:(uint64_t)value {
  if (machine().isSanitized) noteHostWait(event, value);
  return value;
}

- (uint64_t)signaledValue {
  return [self seeValue:event->value()];
}

- (void)setSignaledValue:(uint64_t)value {
  if (machine().isSanitized) noteHostSignal(event, value);
  event->set(value);
}

- (BOOL)waitUntilSignaledValue:(uint64_t)value timeoutMS:(uint64_t)milliseconds {
  if (!event->waitFor(value, static_cast<double>(milliseconds) / 1000)) return NO;
  [self seeValue:value];
  return YES;
}

- (void)notifyListener:(MTLSharedEventListener*)listener
               atValue:(uint64_t)value
                 block:(MTLSharedEventNotificationBlock)block {
  const dispatch_queue_t queue = listener.dispatchQueue;
  const dispatch_block_t call = [^{
    block(self, [self seeValue:value]);
  } copy];
  event->notifyAt(value, [queue, call] { dispatch_async(queue, call); });
}

- (MTLSharedEventHandle*)newSharedEventHandle {
  MTLSharedEventHandle* handle = [MTLSharedEventHandle new];
  handle->event = event;
  handle.label = self.label;
  return handle;
}
@end

const std::shared_ptr<Event>& sdk::eventOf(id<MTLEvent> event) {
  return static_cast<AnymetalEvent*>(event)->event;
}

const std::shared_ptr<Fence>& sdk::fenceOf(id<MTLFence> fence) {
  return static_cast<AnymetalFence*>(fence)->fence;
}

id<MTLFence> sdk::newFence() {
  AnymetalFence* made = [AnymetalFence new];
  made->fence = std::make_shared<Fence>();
  return made;
}

id<MTLEvent> sdk::newEvent() {
  AnymetalEvent* made = [AnymetalEvent new];
  made->event = std::make_shared<Event>();
  return made;
}

id<MTLSharedEvent> sdk::newSharedEvent(MTLSharedEventHandle* handle) {
  AnymetalSharedEvent* made = [AnymetalSharedEvent new];
  made->event = handle ? handle->event : std::make_shared<Event>();
  made.label = handle.label;
  return made;
}
