// Collects each thread's dispatches in a batch, submits it as one command buffer with one encoder,
// and keeps what it uses until it has ended.
//
// No encoder is open while our callers' code runs, so no number of open command blocks can use up
// Metal's command buffers.
//
// A dispatch on an MPS tensor joins no batch. It goes to PyTorch's command buffer at once, so that
// it keeps its place among the operators that are called before and after it.
#pragma once

#import <Metal/Metal.h>

#include <deque>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "backends/metal/command.h"
#include "backends/metal/gpu.h"
#include "backends/metal/streams.h"

namespace anymetal::metal {

class Queue {
 public:
  // Needs an autorelease pool. The other methods bring their own.
  explicit Queue(Gpu& gpu);

  void record(Command command);

  // As in core::Backend.
  void commit(std::function<void()> ended);
  void wait();
  void synchronize();
  void finishProfiled() noexcept;

  // What this thread records during `body` goes to the caller's command buffer.
  void redirect(id<MTLCommandBuffer> commandBuffer, dispatch_queue_t queue,
                const std::function<void()>& body);

 private:
  struct Batch;
  struct Thread;

  static const std::shared_ptr<Thread>& thisThread();

  void recordOwn(Command command, bool profiled);
  void encodeOnStream(const Stream& stream, Command command);
  void waitForSharedMemory();
  void waitForOwn();

  void submit(const std::shared_ptr<Batch>& batch);
  void prepare(Batch& batch);
  void encode(Batch& batch, id<MTLCommandBuffer> commandBuffer, bool ours);
  void finish(Batch& batch, id<MTLCommandBuffer> commandBuffer);
  void finishWith(std::shared_ptr<Batch> batch, id<MTLCommandBuffer> commandBuffer);

  // Waits for submitted batches and lets go of them, from the oldest to the last that is `wanted`.
  void retire(const std::function<bool(const Batch&)>& wanted);
  void throwFailure(bool ofAnyThread);

  Gpu& gpu_;
  Streams streams_;
  const dispatch_queue_t serial_;  // guards the next two
  id<MTLCommandQueue> commands_ = nil;
  id<MTLFence> fence_ = nil;
  bool fenceUpdated_ = false;

  // Letting go of a batch may take Python's lock, so that never happens under this one.
  std::mutex mutex_;
  std::deque<std::shared_ptr<Batch>> submitted_;
  std::exception_ptr unreported_;  // the first failure that nobody has heard of
};

}  // namespace anymetal::metal
