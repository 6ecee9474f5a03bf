// The values of one dispatch that do not fit the kernel's parameters.
#pragma once

#include <cstdint>
#include <vector>

#include "backends/cuda/device.h"

namespace anymetal::cuda {

// What is launched on the stream while this lives can read them. Nothing waits for the stream. If
// it is being captured, they last as long as the graph and its executable copies do.
class Uploads {
 public:
  explicit Uploads(const Device& device) : device_(device) {}
  Uploads(const Uploads&) = delete;
  Uploads& operator=(const Uploads&) = delete;
  ~Uploads();

  // The bytes are not needed after it returns. All calls name the same stream.
  Address add(const void* data, uint64_t bytes, Stream stream);

  bool empty() const { return allocations_.empty(); }  // whether the stream has none to free

 private:
  Address addToGraph(const void* data, uint64_t bytes) const;

  const Device& device_;
  Stream stream_ = nullptr;
  std::vector<Address> allocations_;
};

}  // namespace anymetal::cuda
