#include "sdk/metal/commands/recording.h"

#include <anymetal/error.h>

#include <algorithm>
#include <utility>

#include "core/device/binding.h"

namespace anymetal::sdk {

bool Recording::isNew(const void* object) {
  const void*& known = recent_[reinterpret_cast<uintptr_t>(object) % recent_.size()];
  return std::exchange(known, object) != object;
}

void Recording::hold(const std::shared_ptr<const Pipeline>& pipeline) {
  if (isNew(pipeline.get())) held_.push_back(pipeline);
}

const Resource* Recording::hold(const std::shared_ptr<Resource>& resource) {
  if (isNew(resource.get())) held_.push_back(resource);
  if (isValidating && !retainsReferences) unretained.push_back(resource.get());
  return resource.get();
}

void* Recording::allocate(size_t bytes) {
  constexpr size_t kFirstBlock = 512;
  constexpr size_t kMostDoublings = 7;
  if (!std::align(core::kValueAlignment, bytes, next_, room_)) {
    room_ = std::max(kFirstBlock << std::min(blocks_.size(), kMostDoublings),
                     bytes + core::kValueAlignment);
    next_ = blocks_.emplace_back(new std::byte[room_]).get();
    std::align(core::kValueAlignment, bytes, next_, room_);
  }
  room_ -= bytes;
  return std::exchange(next_, static_cast<std::byte*>(next_) + bytes);
}

void Recording::refuse(SEL method, const std::string& text) {
  validate(false, method, text);
  commands.emplace_back(
      [described = describeCall(method, text)](Executor&) { throw ArgumentError(described); });
}

}  // namespace anymetal::sdk
