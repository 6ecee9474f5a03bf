#include "backends/cpu/sanitizer/outputs.h"

#include <algorithm>

namespace anymetal::sanitizer {
namespace {

constexpr uint64_t kWordBits = 64;

}  // namespace

std::atomic<uint64_t>& Outputs::Output::wordOf(uint64_t offset) const {
  return reinterpret_cast<std::atomic<uint64_t>*>(flags->data())[offset / kWordBits];
}

bool Outputs::Output::isWritten(uint64_t offset) const {
  return wordOf(offset).load(std::memory_order_relaxed) >> offset % kWordBits & 1;
}

Outputs::Outputs(const Tables& tables, const std::vector<Span>& spans) {
  for (uint32_t site = 0; tables.has(Event::kOutput) && site < tables.sites.size(); ++site) {
    if (tables.sites[site].event != Event::kOutput) continue;
    const auto number = static_cast<uint32_t>(tables.sites[site].variable);
    const Span& span = spans[number];
    const uint64_t words = span.bytes / kWordBits + 1;
    outputs_.push_back({site, number, span, std::make_unique<Zeros>(words * sizeof(uint64_t))});
  }
}

const Outputs::Output* Outputs::find(uintptr_t address) const {
  for (const Output& output : outputs_) {
    if (address - output.span.start < output.span.bytes) return &output;
  }
  return nullptr;
}

void Outputs::write(uintptr_t address, uint64_t size) {
  const Output* output = find(address);
  if (!output) return;
  uint64_t offset = address - output->span.start;
  for (const uint64_t end = std::min(offset + size, output->span.bytes); offset < end;) {
    const uint64_t count = std::min(end - offset, kWordBits - offset % kWordBits);
    const uint64_t bits = ~uint64_t{0} >> (kWordBits - count) << offset % kWordBits;
    std::atomic<uint64_t>& word = output->wordOf(offset);
    if (~word.load(std::memory_order_relaxed) & bits)
      word.fetch_or(bits, std::memory_order_relaxed);
    offset += count;
  }
}

uint64_t Outputs::unwrittenBits(uintptr_t address, uint32_t size) const {
  const Output* output = find(address);
  uint64_t bits = 0;
  for (uint32_t i = 0; output && i < size; ++i) {
    const uint64_t offset = address - output->span.start + i;
    if (offset < output->span.bytes && !output->isWritten(offset)) bits |= uint64_t{0xFF} << 8 * i;
  }
  return bits;
}

void Outputs::reportUnwritten(const Stamps& stamps, Incidents& incidents) const {
  for (const Output& output : outputs_) {
    const Span& span = output.span;
    Incident incident{Kind::kUnwrittenOutput, stamps.make(1, 1, output.site), 0, output.number};
    incident.count = 0;
    for (uint64_t offset = 0; offset < span.bytes;) {
      if (offset % kWordBits == 0 && ~output.wordOf(offset).load(std::memory_order_relaxed) == 0) {
        offset += kWordBits;
      } else if (output.isWritten(offset)) {
        ++offset;
      } else {
        if (incident.count++ == 0) incident.offset = static_cast<int64_t>(offset);
        offset += span.element - offset % span.element;
      }
    }
    if (incident.count > 0) incidents.add(incident);
  }
}

}  // namespace anymetal::sanitizer
