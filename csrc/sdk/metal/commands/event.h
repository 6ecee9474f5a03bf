// Events and fences.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>

#include "sdk/metal/support/object.h"

namespace anymetal::sdk {

// A number on the host. A queue finishes its work so far before it signals, so the same serves
// every device.
class Event {
 public:
  uint64_t value();
  void set(uint64_t value);
  void raiseTo(uint64_t value);

  // False if that many seconds pass first.
  bool waitFor(uint64_t value, double seconds);
  void notifyAt(uint64_t value, std::function<void()> notify);  // which must not block

 private:
  void announce(std::unique_lock<std::mutex> lock);

  std::mutex mutex_;
  std::condition_variable changed_;
  uint64_t value_ = 0;
  std::multimap<uint64_t, std::function<void()>> listeners_;
};

// A queue runs its encoders one after the other, so a fence has only other queues left to order.
struct Fence {
  std::mutex mutex;
  // Of the last command buffer that was committed with an update.
  const void* queue = nullptr;
  std::shared_ptr<Event> ended;  // it becomes 1
};

const std::shared_ptr<Fence>& fenceOf(id<MTLFence> fence);
const std::shared_ptr<Event>& eventOf(id<MTLEvent> event);

id<MTLFence> newFence();
id<MTLEvent> newEvent();
id<MTLSharedEvent> newSharedEvent(MTLSharedEventHandle* handle);  // a new one for nil

}  // namespace anymetal::sdk
