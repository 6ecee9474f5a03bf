#include "sdk/metal/commands/executor.h"

#include <anymetal/sanitizer.h>

#include <atomic>
#include <exception>
#include <limits>
#include <new>

#include "core/support/fork.h"
#include "sdk/metal/device/capture.h"
#include "sdk/metal/support/machine.h"

namespace anymetal::sdk {
namespace {

using core::Binding;
using core::concat;

struct Blocked {
  std::atomic<unsigned> count{0};
};

std::atomic<unsigned>& blocked() { return core::perProcess<Blocked>().count; }

// A GPU reports its kernels' errors for the whole device, and late. So queues take turns on it,
// and each finishes its work before the next begins.
struct GpuTurn {
  std::mutex mutex;
};

std::unique_ptr<Failure> currentFailure(size_t command) {
  const auto make = [&](MTLCommandBufferError code, std::string text) {
    return std::make_unique<Failure>(code, std::move(text), command);
  };
  try {
    throw;
  } catch (const KernelError& error) {
    const std::string text = error.what();
    const bool mayNotBeResident = text.find("none of the memory that it was given") != text.npos;
    return make(MTLCommandBufferErrorPageFault,
                text + (mayNotBeResident ? "; is its buffer resident, through useResource:usage:, "
                                           "useHeap: or a residency set?"
                                         : ""));
  } catch (const ArgumentError& error) {
    return make(MTLCommandBufferErrorInvalidResource, error.what());
  } catch (const std::bad_alloc&) {
    return make(MTLCommandBufferErrorOutOfMemory, "Insufficient Memory");
  } catch (const std::exception& error) {
    return make(MTLCommandBufferErrorInternal, error.what());
  }
}

}  // namespace

Executor::Executor() : queue_(machine().engine->makeQueue()) {
  if (!machine().isHost) turn_ = {core::perProcess<GpuTurn>().mutex, std::defer_lock};
  if (machine().isSanitized) watch_ = std::make_unique<Watch>();
}

unsigned Executor::blockedCount() { return blocked(); }

std::unique_ptr<Failure> Executor::run(const Recording& recording) {
  recording_ = &recording;
  std::unique_ptr<Failure> failure;
  size_t position = 0;
  const auto attempt = [&](const auto& work) {
    try {
      work();
    } catch (const std::exception&) {
      if (!failure) failure = currentFailure(position);
    }
  };
  for (; position < recording.commands.size(); ++position) {
    const Recording::Command& command = recording.commands[position];
    if (const auto* event = std::get_if<Recording::EventUse>(&command)) {
      attempt([&] { finish(); });
      if (!failure || !event->waits) use(*event);
    } else if (!failure) {
      if (turn_.mutex() && !turn_) turn_.lock();
      const auto* launch = std::get_if<Recording::Dispatch>(&command);
      attempt([&] { launch ? dispatch(*launch) : std::get<Recording::Step>(command)(*this); });
    }
  }
  attempt([&] { finish(); });
  for (const Resource* resource : recording.unretained) {
    validate(!resource->isReleased, @selector(commandBufferWithUnretainedReferences),
             "a resource was released before the command buffer that uses it had completed");
  }
  listedFor_ = nullptr;
  listed_.clear();
  listedBindings_.clear();
  bindings_.textures.clear();
  return failure;
}

void Executor::finish() {
  if (!turn_) return;
  const std::unique_lock<std::mutex> ending(*turn_.release(), std::adopt_lock);
  turn_ = {*ending.mutex(), std::defer_lock};
  queue_->finish();
}

void Executor::use(const Recording::EventUse& use) {
  if (!use.waits) {
    if (watch_) watch_->signal(use.event, use.value);
    return use.event->raiseTo(use.value);
  }
  if (use.event->value() < use.value) {
    ++blocked();
    use.event->waitFor(use.value, std::numeric_limits<double>::infinity());
    --blocked();
    listedFor_ = nullptr;  // the host may have changed what is resident
  }
  if (watch_) watch_->wait(use.event, use.value);
}

void Executor::read(const Resource& buffer, uint64_t offset, void* into, uint64_t bytes) {
  queue_->copy(buffer.forCopies().part(offset, bytes), core::BufferView::ofHost(into, bytes));
}

void Executor::bind(const Pipeline& pipeline, const Slot& slot, const Argument& argument) {
  if (slot.kind == core::ResourceKind::kThreadgroupMemory) {
    bindings_.threadgroupBytes[slot.index] = slot.isUsed ? argument.length : 0;
    bindings_.threadgroupsSet |= 1U << slot.index;
    return;
  }
  if (slot.kind == core::ResourceKind::kSampler) {
    bindings_.samplers.slot(slot.index) = argument.kind == Argument::Kind::kSampler
                                              ? Binding::ofSampler(*argument.sampler)
                                              : Binding::nothing();
    return;
  }
  const bool isBuffer = slot.kind == core::ResourceKind::kBuffer;
  Binding& binding = isBuffer ? bindings_.buffers[slot.index] : bindings_.textures.slot(slot.index);
  binding.resident = nullptr;
  // What the kernel does not use may be memory that the program has freed.
  if (!slot.isUsed || argument.kind == Argument::Kind::kUnset ||
      argument.kind == Argument::Kind::kNil) {
    binding = Binding::nothing();
    return;
  }
  binding.offset = argument.offset;
  if (argument.kind == Argument::Kind::kBytes) {
    binding.kind = Binding::Kind::kValue;
    binding.view = core::BufferView::ofHost(argument.bytes, argument.length);
    return;
  }
  binding.kind = Binding::Kind::kArray;
  binding.view = argument.resource->forKernels();
  if (!isBuffer) binding.texture = argument.resource->texture;
  if (!slot.isWritten || !argument.resource->memory->isReadOnly()) return;
  binding.view.access = core::BufferView::Access::kRead;  // the sanitizer names the line
  if (!watch_) {
    throw ArgumentError(
        concat(describe(pipeline.kernel, *slot.parameter),
               " is written, but its buffer lies in a read-only mapping of a file"));
  }
}

const std::vector<Binding>& Executor::residentBindings(const Residents& residents) {
  if (listedFor_ == &residents) return listedBindings_;
  listedFor_ = nullptr;
  listedBindings_.clear();
  for (const Residents* list : {&residents, &recording_->residencySets}) {
    for (const auto& [resident, isWritten] : *list) {
      const size_t first = listed_.size();
      resident->listResources(listed_);
      for (size_t i = first; i < listed_.size(); ++i) {
        Binding& binding = listedBindings_.emplace_back(Binding::array(listed_[i]->forKernels()));
        binding.texture = listed_[i]->texture;
        // A Mac lets a write pass that was not announced, and only fails to order it.
        if ((isValidating && !isWritten) || listed_[i]->memory->isReadOnly()) {
          binding.view.access = core::BufferView::Access::kRead;
        }
      }
    }
  }
  listedFor_ = &residents;
  return listedBindings_;
}

void Executor::dispatch(const Recording::Dispatch& command) {
  const Pipeline& pipeline = *command.pipeline;
  const Argument* argument = command.arguments;
  bindings_.threadgroupsSet = 0;
  for (const Slot& slot : pipeline.slots) bind(pipeline, slot, *argument++);
  if (pipeline.residentCarrier) {
    const std::vector<Binding>& residents = residentBindings(*command.residents);
    if (!residents.empty()) bindings_.buffers[*pipeline.residentCarrier].resident = &residents;
  }
  core::Dispatch whole{pipeline.code, bindings_, command.grid, pipeline.function.get()};
  whole.isConcurrent = !std::exchange(hasBarrier_, false) && command.isConcurrent;
  watch_ ? dispatchWatched(command, whole) : dispatchOrCapture(*queue_, whole);
}

void Executor::dispatchWatched(const Recording::Dispatch& command, core::Dispatch whole) {
  const Pipeline& pipeline = *command.pipeline;
  Work work{pipeline.kernel.name, {}};
  whole.footprint = &work.footprint;
  try {
    dispatchOrCapture(*queue_, whole);
  } catch (const SanitizerError& error) {
    reportFindings(pipeline.kernel.name, error.findings());
    std::rethrow_if_nested(error);  // a fault that then ended the kernel
  }
  std::vector<Watch::Use> uses;
  const Argument* argument = command.arguments;
  for (const Slot& slot : pipeline.slots) {
    if (slot.isUsed && argument->kind == Argument::Kind::kResource) {
      uses.push_back({argument->resource, slot.isWritten});
    }
    ++argument;
  }
  if (pipeline.residentCarrier) {
    for (const std::shared_ptr<Resource>& resident : listed_)
      uses.push_back({resident.get(), true});
  }
  watch_->dispatch(std::move(work), uses, whole.isConcurrent);
}

}  // namespace anymetal::sdk
