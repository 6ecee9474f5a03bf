#include "backends/cuda/queue.h"

#include <anymetal/error.h>

#include <cstring>
#include <initializer_list>
#include <list>
#include <mutex>
#include <optional>
#include <utility>

#include "backends/cuda/allocations.h"
#include "core/library/command_block.h"
#include "core/support/text.h"

namespace anymetal::cuda {
namespace {

using core::BufferView;
using Views = std::initializer_list<const BufferView*>;

constexpr const char* kCopy = "copy an array";
constexpr const char* kFill = "fill an array";
constexpr const char* kWait = "wait for the GPU";

void startPiece(const BufferView& from, const BufferView& to, Stream stream) {
  if (from.home() && to.home()) {
    check(driver().copy(to.address(), from.address(), to.bytes, stream), kCopy);
  } else if (from.home()) {
    check(driver().copyOut(to.host(), from.address(), to.bytes, stream), kCopy);
  } else if (to.home()) {
    check(driver().copyIn(to.address(), from.host(), to.bytes, stream), kCopy);
  } else {
    std::memcpy(to.host(), from.host(), to.bytes);
  }
}

// If the host's memory takes part, the stream must be idle, and be waited for afterwards.
void startCopy(const BufferView& from, const BufferView& to, Stream stream) {
  copyInPieces(from.host(), from.bytes, [&](uint64_t start, uint64_t bytes) {
    copyInPieces(to.part(start, bytes).host(), bytes, [&](uint64_t offset, uint64_t count) {
      startPiece(from.part(start + offset, count), to.part(start + offset, count), stream);
    });
  });
}

void startFill(const BufferView& to, uint8_t byte, Stream stream) {
  if (to.home()) {
    check(driver().fill(to.address(), byte, to.bytes, stream), kFill);
  } else {
    std::memset(to.host(), byte, to.bytes);
  }
}

Stream foreignStream(const BufferView& view) {
  return static_cast<Stream>(view.allocation.foreign.stream);
}

void refuseInCapture(Stream stream, const char* action) {
  if (stream && isCapturing(stream)) {
    throw Error(core::concat("cannot ", action, " while a CUDA graph is being captured"));
  }
}

class StreamEvent final : public core::Event {
 public:
  StreamEvent(const Device& device, Stream stream)
      : device_(device), mark_(std::make_unique<Mark>(stream)) {}

  StreamEvent(const StreamEvent&) = delete;
  StreamEvent& operator=(const StreamEvent&) = delete;

  ~StreamEvent() override {
    Mark* mark = mark_.release();
    cleanUp(device_, [mark] { delete mark; });
  }

  bool isReached() override {
    const CurrentContext current(device_);
    const OutsideCapture outside;
    return mark_->isPassed();
  }

  void wait() override {
    const CurrentContext current(device_);
    const OutsideCapture outside;
    check(driver().eventSynchronize(mark_->event()), kWait);
  }

  const Mark& mark() const { return *mark_; }

 private:
  const Device& device_;
  std::unique_ptr<Mark> mark_;
};

class StreamQueue final : public Queue {
 public:
  StreamQueue(core::Device& owner, const Device& device, InFlight& inFlight)
      : Queue(owner), gpu_(device), inFlight_(inFlight) {
    const Feeding feeding(*this);
    check(driver().streamCreate(&stream_, kStreamNonBlocking), "make a stream");
    backlog_ = std::make_unique<Backlog>(stream_);
  }

  StreamQueue(const StreamQueue&) = delete;
  StreamQueue& operator=(const StreamQueue&) = delete;

  ~StreamQueue() override {
    cleanUp(gpu_, [this] { backlog_->flush(); });
    Backlog* backlog = backlog_.release();
    cleanUp(gpu_, [this, backlog] {
      delete backlog;
      if (!callbacks_.empty()) driver().streamSynchronize(stream_);
      driver().streamDestroy(stream_);
      runCallbacks();
    });
  }

  Stream stream() const override { return stream_; }
  Backlog* backlog() override { return backlog_.get(); }

  void dispatch(const core::Dispatch& dispatch) override {
    const std::scoped_lock lock(mutex_);
    dispatch.pipeline.encode(*this, dispatch);
  }

  std::shared_ptr<core::Event> signal() override {
    const Feeding feeding(*this);
    return std::make_shared<StreamEvent>(gpu_, stream_);
  }

  void wait(const std::shared_ptr<core::Event>& event) override {
    const auto* onStream = dynamic_cast<const StreamEvent*>(event.get());
    if (!onStream) return event->wait();
    const Feeding feeding(*this);
    onStream->mark().holdBack(stream_);
  }

  void commit(std::function<void()> ended) override {
    const Feeding feeding(*this);
    if (ended) callbacks_.emplace_back(std::move(ended), stream_);
    runCallbacks();
  }

  void finish() override {
    const CurrentContext current(gpu_);
    const OutsideCapture outside;
    try {
      commit({});
    } catch (const KernelError&) {
      waitInterruptibly(stream_);  // the launches before the one that failed may be running
      throw;
    }
    check(waitInterruptibly(stream_), kWait);
    commit({});
    inFlight_.settle();
  }

 private:
  // What a thread needs to feed the stream. Another thread may be capturing a graph.
  // What it then gives the stream comes after all earlier commands.
  class Feeding {
   public:
    explicit Feeding(StreamQueue& queue) : current_(queue.gpu_), lock_(queue.mutex_) {
      if (queue.backlog_) queue.backlog_->flush();
    }

   private:
    const CurrentContext current_;
    const OutsideCapture outside_;
    const std::scoped_lock<std::recursive_mutex> lock_;
  };

  struct Callback {
    Callback(std::function<void()> ended, Stream stream) : call(std::move(ended)), end(stream) {}

    std::function<void()> call;
    Mark end;
  };

  void encodeCopy(const BufferView& from, const BufferView& to) override {
    inOrder({&from, &to}, kCopy, [&] { startCopy(from, to, stream_); });
  }

  void encodeFill(const BufferView& to, uint8_t byte) override {
    inOrder({&to}, kFill, [&] { startFill(to, byte, stream_); });
  }

  // Orders a command with the host and with frameworks, as its memory needs.
  template <typename Start>
  void inOrder(Views views, const char* action, Start start) {
    const Feeding feeding(*this);
    inFlight_.releaseFinished();
    bool usesHost = false;
    InFlight::Owners owners;
    for (const BufferView* view : views) {
      usesHost = usesHost || !view->home();
      if (view->allocation.owner) owners.push_back(view->allocation.owner);
      refuseInCapture(foreignStream(*view), action);
      if (Stream other = foreignStream(*view)) Mark(other).holdBack(stream_);
    }
    if (usesHost) check(waitInterruptibly(stream_), action);
    start();
    if (usesHost) return check(driver().streamSynchronize(stream_), action);
    for (const BufferView* view : views) {
      if (Stream other = foreignStream(*view)) Mark(stream_).holdBack(other);
    }
    if (!owners.empty()) inFlight_.hold(std::move(owners), stream_);
  }

  void runCallbacks() {
    while (!callbacks_.empty() && callbacks_.front().end.isPassed()) {
      const std::function<void()> call = std::move(callbacks_.front().call);
      callbacks_.pop_front();
      call();
    }
  }

  const Device& gpu_;
  InFlight& inFlight_;
  Stream stream_ = nullptr;
  std::unique_ptr<Backlog> backlog_;
  std::recursive_mutex mutex_;  // a callback may feed the queue
  std::list<Callback> callbacks_;
};

class FollowingQueue final : public Queue {
 public:
  FollowingQueue(core::Device& owner, const Device& device) : Queue(owner), gpu_(device) {}

  Stream stream() const override {
    const std::optional<void*> named = core::CommandBlock::namedStream();
    if (!named) return nullptr;
    return *named ? static_cast<Stream>(*named) : legacyStream();
  }

  void dispatch(const core::Dispatch& dispatch) override {
    dispatch.pipeline.encode(*this, dispatch);
  }

  std::shared_ptr<core::Event> signal() override {
    alone({}, kWait, [] {});
    return core::reachedEvent();
  }

  // Kernels that are still to run use no memory of the host's but the device's own.
  void commit(std::function<void()> ended) override {
    if (ended) ended();
  }

  void finish() override {}

 private:
  void encodeCopy(const BufferView& from, const BufferView& to) override {
    const char* action =
        from.home() == to.home() ? kCopy : "copy an array between the GPU and the host";
    alone({&from, &to}, action, [&] { startCopy(from, to, gpu_.ownStream()); });
  }

  void encodeFill(const BufferView& to, uint8_t byte) override {
    alone({&to}, kFill, [&] { startFill(to, byte, gpu_.ownStream()); });
  }

  // With no other work on the GPU before or beside it.
  template <typename Start>
  void alone(Views views, const char* action, Start start) const {
    const CurrentContext current(gpu_);
    refuseInCapture(stream(), action);
    for (const BufferView* view : views) refuseInCapture(foreignStream(*view), action);
    check(driver().contextSynchronize(), action);
    start();
    check(driver().streamSynchronize(gpu_.ownStream()), action);
  }

  const Device& gpu_;
};

}  // namespace

std::unique_ptr<core::Queue> makeStreamQueue(core::Device& owner, const Device& device,
                                             InFlight& inFlight) {
  return std::make_unique<StreamQueue>(owner, device, inFlight);
}

std::unique_ptr<core::Queue> makeFollowingQueue(core::Device& owner, const Device& device) {
  return std::make_unique<FollowingQueue>(owner, device);
}

}  // namespace anymetal::cuda
