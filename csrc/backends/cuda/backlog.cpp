#include "backends/cuda/backlog.h"

#include <algorithm>

namespace anymetal::cuda {

void Backlog::add(const std::string* kernel, const Code& code, abi::Arguments& arguments,
                  bool isConcurrent) {
  code.forEachLaunch(arguments, [&](const Configuration& configuration) {
    // Launches that may run together stay in one batch, unless they are very many.
    if (launches_.size() >= (isConcurrent ? 2 * batch_ : batch_)) {
      batch_ = std::min(kGrowth * batch_, kLargestBatch);
      start();
    }
    launches_.push_back({configuration, kernel, isConcurrent && !launches_.empty(), arguments});
  });
}

void Backlog::flush() {
  batch_ = kFirstBatch;
  if (!launches_.empty()) start();
}

void Backlog::start() {
  const std::string* kernel = launches_.front().kernel;
  try {
    if (!graphs_.launch(launches_, stream_)) {
      for (Launch& launch : launches_) {
        kernel = launch.kernel;
        launchNow(launch, launch.arguments, stream_);
      }
    }
  } catch (const DriverError& error) {
    launches_.clear();
    throw KernelError(*kernel + "(): " + error.what());
  }
  launches_.clear();
}

}  // namespace anymetal::cuda
