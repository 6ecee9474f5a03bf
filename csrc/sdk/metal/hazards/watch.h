// Under the sanitizer: finds commands that run in order here, and that a Mac may run at once.
//
// A Mac orders the dispatches of a serial encoder, and those with a barrier between them. It orders
// two encoders if both bind a tracked resource and one may write it, or through a fence, an event
// or the host. Whatever passes on such an order holds a Past.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "sdk/metal/hazards/conflicts.h"
#include "sdk/metal/hazards/past.h"
#include "sdk/metal/resources/resource.h"

namespace anymetal::sdk {

using Identity = std::weak_ptr<const void>;  // of a fence, an event or a memory

struct CommandBufferPast {
  Past atCommit;
  Past atEnd;
};

// What the host does and learns. Any thread may call these.
void noteCommit(CommandBufferPast& buffer);
void noteCompletion(const CommandBufferPast& buffer);
void noteHostSignal(const Identity& event, uint64_t value);
void noteHostWait(const Identity& event, uint64_t value);

// Follows one queue, as its commands run.
class Watch {
 public:
  struct Use {
    const Resource* resource;
    bool mayWrite;
  };

  void beginCommandBuffer(std::shared_ptr<CommandBufferPast> buffer);
  void dispatch(Work work, const std::vector<Use>& uses, bool isConcurrent);
  void blit(Use use, uint64_t offset, uint64_t bytes);
  void endEncoder(const std::vector<Identity>& awaited, const std::vector<Identity>& updated);
  void signal(const Identity& event, uint64_t value);
  void wait(const Identity& event, uint64_t value);

 private:
  struct Untracked {
    std::shared_ptr<Memory> memory;
    Work work;  // its part in that memory
  };

  void add(const Work& work, const std::vector<Use>& uses);

  std::shared_ptr<CommandBufferPast> buffer_;
  Past known_;  // to each encoder from now on
  Past ran_;    // that, and all that has run on this queue

  // Of the encoder that is running.
  std::vector<Work> sinceBarrier_;
  std::vector<Untracked> untracked_;
  std::vector<std::pair<Identity, bool>> tracked_;  // with whether it may be written
};

}  // namespace anymetal::sdk
