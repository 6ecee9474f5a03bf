// Which bytes have been written of the outputs that `metal_kernel` makes anew for a dispatch.
// compiler/sanitizer/values/outputs.py makes the calls. All workers share this.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

#include "backends/cpu/sanitizer/incidents.h"
#include "backends/cpu/sanitizer/memory_map.h"

namespace anymetal::sanitizer {

class Outputs {
 public:
  Outputs(const Tables& tables, const std::vector<Span>& spans);

  // Bytes that are in no such output count as written.
  void write(uintptr_t address, uint64_t size);
  uint64_t unwrittenBits(uintptr_t address, uint32_t size) const;

  // Once the dispatch has ended. An incident's count is of elements.
  void reportUnwritten(const Stamps& stamps, Incidents& incidents) const;

 private:
  struct Output {
    uint32_t site;
    uint32_t number;
    const Span& span;
    std::unique_ptr<Zeros> flags;  // a bit for each byte

    std::atomic<uint64_t>& wordOf(uint64_t offset) const;
    bool isWritten(uint64_t offset) const;
  };

  const Output* find(uintptr_t address) const;

  std::vector<Output> outputs_;
};

}  // namespace anymetal::sanitizer
