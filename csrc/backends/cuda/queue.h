// The two kinds of queue on an NVIDIA GPU. A command on the host's memory has ended when its call
// returns. One on the GPU's is then on a stream.
#pragma once

#include <memory>

#include "backends/cuda/backlog.h"
#include "backends/cuda/device.h"
#include "backends/cuda/in_flight.h"
#include "core/device/queue.h"

namespace anymetal::cuda {

class Queue : public core::Queue {
 public:
  using core::Queue::Queue;

  // For the next dispatch. Null lets its arrays decide.
  virtual Stream stream() const = 0;

  // Where launches on that stream may wait until the queue is committed. Null if they may not.
  virtual Backlog* backlog() { return nullptr; }
};

// It has a stream of its own.
std::unique_ptr<core::Queue> makeStreamQueue(core::Device& owner, const Device& device,
                                             InFlight& inFlight);

// A dispatch goes on the stream that the open command block names, or else on its arrays' stream.
// As the queue does not know which streams are at work, its other commands wait for the whole GPU.
std::unique_ptr<core::Queue> makeFollowingQueue(core::Device& owner, const Device& device);

}  // namespace anymetal::cuda
