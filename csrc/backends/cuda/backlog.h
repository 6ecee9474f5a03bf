// The launches that a queue has taken and has not yet given to its stream.
#pragma once

#include <string>
#include <vector>

#include "backends/cuda/graphs.h"
#include "backends/cuda/modules.h"

namespace anymetal::cuda {

// One thread at a time may use it, with a CurrentContext. Call flush() before the stream is given
// anything else that must come after these launches, or is waited for.
class Backlog {
 public:
  explicit Backlog(Stream stream) : stream_(stream) {}

  // The kernel's name must last until the process ends.
  void add(const std::string* kernel, const Code& code, abi::Arguments& arguments,
           bool isConcurrent);

  void flush();

 private:
  // The GPU may be idle until the first launches come, and later ones can gather while those run.
  static constexpr size_t kFirstBatch = 16;
  static constexpr size_t kGrowth = 4;
  static constexpr size_t kLargestBatch = 256;

  void start();

  Stream stream_;
  std::vector<Launch> launches_;
  size_t batch_ = kFirstBatch;
  Graphs graphs_;
};

}  // namespace anymetal::cuda
