#include "backends/cpu/sanitizer/undefined.h"

#include <algorithm>

namespace anymetal::sanitizer {

void Undefined::endGroup() {
  if (!reads_) return;
  for (const auto& [key, read] : reads_->all()) {
    Incident incident = read;
    const size_t place = starts_[read.span] + static_cast<size_t>(read.offset);
    if (bits_[place] != std::byte{0}) incident.divergence = Divergence::kNone;
    incidents_.add(incident);
  }
  reads_.reset();
}

void Undefined::read(Stamp access, uint32_t active, size_t place, uint32_t size, uint32_t span,
                     int64_t offset) {
  size_t first = 0;
  while (first < size && bits_[place + first] == std::byte{0}) ++first;
  const bool isEarlyAtomic = first == size;
  first %= size;
  if (!written_.empty() && written_[place + first].time > groupStart_) {
    return remember(access, written_[place + first]);
  }
  Origin origin{{Kind::kUninitialized, access, 0, span, offset + static_cast<int64_t>(first)}};
  origin.place = place + first;
  const uint32_t existing = std::min(kLanes, threads_ - Stamps::simdgroup(access) * kLanes);
  if (hasMissedBarrier_ && !isEarlyAtomic) {
    origin.cause.divergence = Divergence::kMissedBarrier;
  } else if (static_cast<uint32_t>(__builtin_popcount(active)) < existing && !isEarlyAtomic) {
    origin.cause.divergence = Divergence::kOtherBranch;  // if it is written in the end
  }
  remember(access, origin);
}

void Undefined::write(const Site& site, Stamp access, size_t place) {
  written_.resize(bits_.size());
  std::fill_n(&written_[place], site.size, originOf(site.links, Stamps::thread(access)));
}

void Undefined::use(const std::vector<uint32_t>& sources, Stamp access) {
  const Origin origin = originOf(sources, Stamps::thread(access));
  Incident incident = origin.cause;
  if (incident.access == 0) return;
  if (incident.other == 0) incident.other = access;
  if (incident.divergence != Divergence::kOtherBranch) return incidents_.add(incident);
  if (!reads_) reads_.emplace(stamps_);
  starts_[incident.span] = origin.place - static_cast<size_t>(incident.offset);
  reads_->add(incident);
}

void Undefined::note(const Incident& cause) { remember(cause.access, {cause}); }

void Undefined::pass(const Site& site, Stamp laneZero, uint32_t lanes,
                     const uint32_t (&from)[kLanes]) {
  Origin origins[kLanes];
  const uint32_t first = Stamps::thread(laneZero);
  forEachLane(lanes,
              [&](uint32_t lane) { origins[lane] = originOf(site.links, first + from[lane]); });
  forEachLane(lanes, [&](uint32_t lane) { remember(laneZero + lane, origins[lane]); });
}

void Undefined::blame(size_t place, uint32_t size, const Incident& cause) {
  written_.resize(bits_.size());
  std::fill_n(&written_[place], size, Origin{cause, ++clock_});
}

void Undefined::remember(Stamp access, Origin origin) {
  origin.time = ++clock_;
  std::vector<Origin>& byThread = last_[stamps_.site(access)];
  if (byThread.size() < threads_)
    byThread.resize((threads_ + kLanes - 1) / kLanes * size_t{kLanes});
  byThread[Stamps::thread(access)] = origin;
}

// If the thread has made none itself, a matrix product brought it, or all lanes read it as one.
Undefined::Origin Undefined::originOf(const std::vector<uint32_t>& sources, uint32_t thread) const {
  Origin last;
  last.time = groupStart_;
  const auto search = [&](uint32_t begin, uint32_t end) {
    for (const uint32_t source : sources) {
      const auto found = last_.find(source);
      if (found == last_.end() || found->second.size() < end) continue;
      for (uint32_t i = begin; i < end; ++i) {
        if (found->second[i].time > last.time) last = found->second[i];
      }
    }
    return last.cause.access != 0;
  };
  const uint32_t first = thread / kLanes * kLanes;
  if (!search(thread, thread + 1)) search(first, first + kLanes);
  return last;
}

}  // namespace anymetal::sanitizer
