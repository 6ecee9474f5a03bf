// All of one dispatch but its code: where its memory is, and what it is ordered with.
#pragma once

#include <optional>
#include <vector>

#include "backends/cuda/backlog.h"
#include "backends/cuda/device.h"
#include "backends/cuda/host_copies.h"
#include "backends/cuda/in_flight.h"
#include "backends/cuda/uploads.h"
#include "core/device/device.h"

namespace anymetal::cuda {

// It needs a CurrentContext. On arrays of one stream and small values, it calls no driver function
// and allocates nothing.
class Dispatch {
 public:
  // Chooses the stream unless one is `named`, orders it behind the arrays' own, and copies the
  // host's arrays in.
  Dispatch(const Device& device, InFlight& inFlight, const core::Kernel& kernel,
           const core::Facts& facts, const core::Bindings& bindings, Stream named,
           Backlog* backlog);

  Stream stream() const { return stream_; }

  // Whether finish() waits for the kernel.
  bool waits() const { return waits_; }

  // Where its launches may be left for later. Null if they must go to the stream now, and all that
  // the backlog had has then gone there.
  Backlog* backlog();

  // Of an array that the kernel uses, or of a value, which is uploaded.
  Address addressOf(const core::Binding& binding);
  bool canReach(const core::Binding& array) const;  // whether it has such an address
  Address upload(const void* data, uint64_t bytes) { return uploads_.add(data, bytes, stream_); }

  // After the launch. It waits for the kernel unless that is on a stream of the caller's, needs no
  // array of the host's, and does not print.
  void finish();

 private:
  void note(const core::Binding& array, bool used, bool written);
  void noteStream(Stream stream);
  void chooseStream();
  Address addressOfTable(const core::Binding& table);

  InFlight& inFlight_;
  const bool streamIsNamed_;
  bool waits_ = false;
  Stream stream_;
  Backlog* backlog_;
  std::vector<Stream> otherStreams_;
  const core::BufferView* errorBuffer_ = nullptr;  // if it is the host's own that is bound
  InFlight::Owners owners_;
  std::optional<OutsideCapture> outside_;  // another thread may be capturing
  HostCopies copies_;
  Uploads uploads_;
};

}  // namespace anymetal::cuda
