// What one worker contributes to a footprint: a bit for each byte, and who began each run of them.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "backends/cpu/sanitizer/footprint.h"
#include "backends/cpu/sanitizer/memory_map.h"
#include "backends/cpu/sanitizer/reports/report.h"

namespace anymetal::sanitizer {

class Touches {
 public:
  struct Run {
    uintptr_t begin;
    uintptr_t end;
    Stamp access;  // of its first byte
  };

  Touches(const std::vector<Span>& spans, Budget& budget)
      : spans_(spans), budget_(budget), bitmaps_(spans.size() * Footprint::kUses) {}

  // What lies outside the span is left out.
  void add(uint32_t span, const Site& site, Run run);

  // In no order.
  void list(uint32_t span, Footprint::Use use, std::vector<Run>& runs) const;

 private:
  struct Start {
    uint64_t place;  // from the first byte of the span that the kernel may reach
    Stamp access;
  };

  struct Bitmap {
    explicit Bitmap(uint64_t bytes) : memory((bytes / 64 + 2) * sizeof(uint64_t)) {}

    uint64_t* words() const { return reinterpret_cast<uint64_t*>(memory.data()); }
    bool has(uint64_t place) const { return words()[place / 64] >> place % 64 & 1; }
    bool continuesAt(uint64_t place) const { return place > 0 && has(place - 1); }
    void addStart(Start start, Budget& budget);

    Zeros memory;
    std::vector<Start> starts;  // of all runs, and of some that have since joined the one before
  };

  const std::vector<Span>& spans_;
  Budget& budget_;
  std::vector<std::unique_ptr<Bitmap>> bitmaps_;  // by span, then by use
};

// Its addresses are those that the kernel saw.
Footprint footprintOf(const std::vector<const Touches*>& workers, const Subject& subject);

}  // namespace anymetal::sanitizer
