#include "backends/cuda/dispatch.h"

#include <anymetal/error.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <optional>
#include <utility>

#include "core/support/text.h"

namespace anymetal::cuda {

using core::Binding;

Dispatch::Dispatch(const Device& device, InFlight& inFlight, const core::Kernel& kernel,
                   const core::Facts& facts, const core::Bindings& bindings, Stream named,
                   Backlog* backlog)
    : inFlight_(inFlight),
      streamIsNamed_(named != nullptr),
      stream_(named),
      backlog_(backlog),
      copies_(device),
      uploads_(device) {
  core::forEachResource(
      kernel, bindings, [&](const Binding& binding, size_t position, size_t entry) {
        // What is written through an address that was loaded is not known.
        const bool isIndirect = entry > 0 && kernel.parameters[position].isBuffer();
        note(binding, facts.used[position], isIndirect || facts.written[position]);
      });
  inFlight.releaseFinished(owners_);
  waits_ = !stream_ || !copies_.empty();
  if (!stream_) stream_ = device.ownStream();
  if (!otherStreams_.empty()) chooseStream();
  if (facts.prints && !isCapturing(stream_)) waits_ = true;
  if (!waits_) {
    errorBuffer_ = nullptr;
    return;
  }
  if (stream_ != device.ownStream() && isCapturing(stream_)) {
    throw ArgumentError(core::concat(kernel.name, "(): a CUDA graph is being captured, which ",
                                     "needs arrays on ", device.name(), ", got one on the host"));
  }
  outside_.emplace();
  if (backlog_) backlog_->flush();
  if (errorBuffer_) copies_.add(*errorBuffer_, true);
  copies_.copyIn(stream_);
}

void Dispatch::note(const Binding& array, bool used, bool written) {
  if (array.kind != Binding::Kind::kArray) return;
  const core::BufferView& view = array.view;
  if (view.home()) {
    const core::ForeignOrder& foreign = view.allocation.foreign;
    if (foreign || !streamIsNamed_) {
      noteStream(foreign ? static_cast<Stream>(foreign.stream) : legacyStream());
    }
    if (used && view.allocation.owner && !foreign.reusesMemory)
      owners_.push_back(view.allocation.owner);
  } else if (used && view.host()) {
    if (array.role == Binding::Role::kReports) {
      errorBuffer_ = &view;
    } else {
      copies_.add(array, written);
    }
  }
}

void Dispatch::noteStream(Stream stream) {
  if (!stream_) stream_ = stream;
  if (stream != stream_ &&
      std::find(otherStreams_.begin(), otherStreams_.end(), stream) == otherStreams_.end()) {
    otherStreams_.push_back(stream);
  }
}

// The arrays belong to frameworks that work on different streams.
void Dispatch::chooseStream() {
  const auto capturing = std::find_if(otherStreams_.begin(), otherStreams_.end(), isCapturing);
  if (!streamIsNamed_ && capturing != otherStreams_.end() && !isCapturing(stream_)) {
    std::swap(stream_, *capturing);
  }
  // A graph runs later, so it has no order with streams that are at work now.
  const bool captured = isCapturing(stream_);
  otherStreams_.erase(std::remove_if(otherStreams_.begin(), otherStreams_.end(),
                                     [&](Stream other) { return isCapturing(other) != captured; }),
                      otherStreams_.end());
  for (Stream other : otherStreams_) Mark(other).holdBack(stream_);
}

// Each of these has the stream do something after the launch.
Backlog* Dispatch::backlog() {
  if (!waits_ && otherStreams_.empty() && owners_.empty() && uploads_.empty()) return backlog_;
  if (backlog_) backlog_->flush();
  return nullptr;
}

Address Dispatch::addressOf(const Binding& binding) {
  const core::BufferView& view = binding.view;
  if (binding.table) return addressOfTable(binding);
  if (binding.kind == Binding::Kind::kValue) {
    return uploads_.add(view.host(), view.bytes, stream_) + binding.offset;
  }
  if (binding.kind != Binding::Kind::kArray) return 0;
  if (view.home()) return view.address() + binding.offset;
  if (binding.role == Binding::Role::kReports && !errorBuffer_) return inFlight_.errorBuffer();
  return copies_.addressOf(view) + binding.offset;
}

bool Dispatch::canReach(const Binding& array) const {
  const core::BufferView& view = array.view;
  return array.kind == Binding::Kind::kArray && !array.table &&
         (view.home() || array.role == Binding::Role::kReports || copies_.has(view));
}

Address Dispatch::addressOfTable(const Binding& table) {
  std::vector<uint64_t> addresses(table.view.bytes / sizeof(uint64_t));
  std::memcpy(addresses.data(), table.view.host(), addresses.size() * sizeof(uint64_t));
  for (size_t i = 0; i < table.table->size(); ++i) {
    const Binding& entry = (*table.table)[i];
    if (entry.kind == Binding::Kind::kArray && !entry.texture) addresses[i] = addressOf(entry);
  }
  return uploads_.add(addresses.data(), table.view.bytes, stream_);
}

void Dispatch::finish() {
  if (waits_) {
    // Before copying, so that a fault is reported as the kernel's and changes no array.
    check(waitInterruptibly(stream_), "run the kernel");
    copies_.copyOut();
    check(driver().streamSynchronize(stream_), "copy an array from the GPU");
    return;
  }
  if (!otherStreams_.empty()) {
    const Mark end(stream_);
    for (Stream other : otherStreams_) end.holdBack(other);
  }
  if (!owners_.empty() && !isCapturing(stream_)) inFlight_.hold(std::move(owners_), stream_);
}

}  // namespace anymetal::cuda
