// Launches that come again, as CUDA graphs. One call of the driver then starts them all, and the
// GPU leaves smaller gaps between them.
#pragma once

#include <cstdint>
#include <memory>
#include <unordered_map>
#include <vector>

#include "backends/cuda/device.h"
#include "backends/cuda/launches.h"

namespace anymetal::cuda {

// Those of one stream. One thread at a time may use it, with a CurrentContext.
//
// Sequences of launches have the same *shape* if their functions and their order are the same. A
// graph serves any sequence of its shape, once the nodes whose arguments differ have been updated.
class Graphs {
 public:
  Graphs();
  Graphs(const Graphs&) = delete;
  Graphs& operator=(const Graphs&) = delete;
  ~Graphs();

  // False, with nothing started, if they had better be launched one by one.
  bool launch(const std::vector<Launch>& launches, Stream stream);

 private:
  class Instance;
  struct Shape {
    bool isRefused = false;  // by the driver
    std::vector<std::unique_ptr<Instance>> instances;
  };

  Instance* choose(Shape& shape, const std::vector<Launch>& launches);
  void dropIdle();

  std::unordered_map<uint64_t, Shape> shapes_;  // by a hash
  uint64_t clock_ = 0;                          // counts the launches that it was asked for
  uint64_t lastDrop_ = 0;
  size_t nodes_ = 0;
};

}  // namespace anymetal::cuda
