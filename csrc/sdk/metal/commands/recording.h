// What encoders write into a command buffer, and its queue later runs.
#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "core/device/sampler.h"
#include "sdk/metal/commands/event.h"
#include "sdk/metal/pipelines/pipeline.h"
#include "sdk/metal/resources/resource.h"
#include "sdk/metal/support/rules.h"

namespace anymetal::sdk {

class Executor;

// What is set at one index. Whoever holds it also keeps alive what it points to.
struct Argument {
  enum class Kind : uint8_t { kUnset, kNil, kResource, kBytes, kSampler, kLength };

  Kind kind;
  uint32_t length;  // of bytes, or of threadgroup memory
  union {
    const Resource* resource;
    const std::byte* bytes;
    const core::SamplerState* sampler;
  };
  uint64_t offset;
};

using ArgumentTable = std::array<Argument, kPlaces>;

// What an encoder has made resident. Its dispatches all see the whole list.
struct ResidentUse {
  std::shared_ptr<Resident> resident;
  bool isWritten;
};
using Residents = std::vector<ResidentUse>;

class Recording {
 public:
  struct Dispatch {
    const Pipeline* pipeline;
    const Argument* arguments;  // one for each slot of the pipeline
    const Residents* residents;
    core::Grid grid;
    bool isConcurrent = false;  // as in core::Dispatch
  };

  struct EventUse {
    std::shared_ptr<Event> event;
    uint64_t value;
    bool waits;  // else it signals
  };

  using Step = std::function<void(Executor&)>;
  using Command = std::variant<Dispatch, EventUse, Step>;

  std::vector<Command> commands;
  Residents residencySets;  // of the command buffer and of its queue
  // Those that the program must keep alive itself. Only the debug layer lists them.
  std::vector<const Resource*> unretained;
  bool retainsReferences = true;

  void hold(std::shared_ptr<const void> object) { held_.push_back(std::move(object)); }
  void hold(const std::shared_ptr<const Pipeline>& pipeline);
  const Resource* hold(const std::shared_ptr<Resource>& resource);

  // It is aligned for any of Metal's types, and lasts as long as the recording.
  void* allocate(size_t bytes);

  // A rule that a Mac would break in silence, with undefined results. The debug layer reports it
  // now. Otherwise the command buffer fails when it gets here.
  template <typename... Parts>
  bool check(bool holds, SEL method, const Parts&... parts) {
    if (!holds) refuse(method, core::concat(parts...));
    return holds;
  }

  void refuse(SEL method, const std::string& text);

 private:
  // False if it is known to be held. Most dispatches use what an earlier one did.
  bool isNew(const void* object);

  std::vector<std::shared_ptr<const void>> held_;
  std::array<const void*, 61> recent_{};  // some of those, by a hash
  std::vector<std::unique_ptr<std::byte[]>> blocks_;
  void* next_ = nullptr;
  size_t room_ = 0;
};

}  // namespace anymetal::sdk
