#include "backends/cpu/sanitizer/touches.h"

#include <algorithm>
#include <map>

#include "backends/cpu/sanitizer/reports/source_places.h"

namespace anymetal::sanitizer {
namespace {

using Use = Footprint::Use;

Use useOf(const Site& site) {
  if (site.isAtomic()) return site.writes() ? Use::kAtomicWrite : Use::kAtomicRead;
  return site.writes() ? Use::kWrite : Use::kRead;
}

std::vector<Touches::Run> merged(std::vector<Touches::Run> runs) {
  std::sort(runs.begin(), runs.end(), [](const auto& a, const auto& b) {
    return std::pair(a.begin, a.access) < std::pair(b.begin, b.access);
  });
  size_t count = 0;
  for (const Touches::Run& run : runs) {
    if (count > 0 && run.begin <= runs[count - 1].end) {
      runs[count - 1].end = std::max(runs[count - 1].end, run.end);
    } else {
      runs[count++] = run;
    }
  }
  runs.resize(count);
  return runs;
}

}  // namespace

void Touches::Bitmap::addStart(Start start, Budget& budget) {
  if (starts.size() == starts.capacity()) {
    const auto hasJoined = [this](const Start& old) { return continuesAt(old.place); };
    starts.erase(std::remove_if(starts.begin(), starts.end(), hasJoined), starts.end());
    if (2 * starts.size() > starts.capacity()) budget.take(2 * starts.size() * sizeof start);
    starts.reserve(2 * starts.size());
  }
  starts.push_back(start);
}

void Touches::add(uint32_t span, const Site& site, Run run) {
  const Span& its = spans_[span];
  const uintptr_t first = its.start - its.before;
  uint64_t place = std::max(run.begin, first) - first;
  const uint64_t end = std::clamp<uintptr_t>(run.end, first, its.start + its.bytes) - first;
  if (place >= end) return;
  auto& bitmap = bitmaps_[span * Footprint::kUses + static_cast<size_t>(useOf(site))];
  if (!bitmap) bitmap = std::make_unique<Bitmap>(its.before + its.bytes);
  if (!bitmap->has(place) && !bitmap->continuesAt(place))
    bitmap->addStart({place, run.access}, budget_);
  for (uint64_t count = 0; place < end; place += count) {
    count = std::min(end - place, 64 - place % 64);
    bitmap->words()[place / 64] |= ~uint64_t{0} >> (64 - count) << place % 64;
  }
}

void Touches::list(uint32_t span, Use use, std::vector<Run>& runs) const {
  const auto& bitmap = bitmaps_[span * Footprint::kUses + static_cast<size_t>(use)];
  if (!bitmap) return;
  const uintptr_t first = spans_[span].start - spans_[span].before;
  for (const Start& start : bitmap->starts) {
    if (bitmap->continuesAt(start.place)) continue;
    uint64_t word = start.place / 64;
    uint64_t gaps = ~bitmap->words()[word] >> start.place % 64 << start.place % 64;
    while (gaps == 0) gaps = ~bitmap->words()[++word];
    const uint64_t end = 64 * word + static_cast<uint64_t>(__builtin_ctzll(gaps));
    runs.push_back({first + start.place, first + end, start.access});
  }
}

Footprint footprintOf(const std::vector<const Touches*>& workers, const Subject& subject) {
  Footprint footprint;
  SourcePlaces places(subject);
  std::map<uint32_t, uint32_t> numbers;  // of the kernel's sites in the footprint
  for (uint32_t span = 0; span < subject.spans.size(); ++span) {
    for (const Use use : {Use::kRead, Use::kWrite, Use::kAtomicRead, Use::kAtomicWrite}) {
      std::vector<Touches::Run> runs;
      for (const Touches* worker : workers) worker->list(span, use, runs);
      if (runs.empty()) continue;
      const Span& its = subject.spans[span];
      Footprint::Part part{its.name, its.texture != nullptr, use, {}};
      for (const Touches::Run& run : merged(std::move(runs))) {
        const auto [number, isNew] = numbers.try_emplace(
            subject.stamps.site(run.access), static_cast<uint32_t>(footprint.sites.size()));
        if (isNew) footprint.sites.push_back(places.accessOf(run.access));
        const auto [thread, threadgroup] = places.threadOf(run.access);
        part.ranges.push_back({run.begin, run.end, number->second, thread, threadgroup});
      }
      footprint.parts.push_back(std::move(part));
    }
  }
  return footprint;
}

}  // namespace anymetal::sanitizer
