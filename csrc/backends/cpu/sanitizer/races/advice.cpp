#include "backends/cpu/sanitizer/races/advice.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "core/support/text.h"

namespace anymetal::sanitizer {
namespace {

using core::concat;

std::string flagOf(const Span& span) {
  if (span.texture) return "mem_flags::mem_texture";
  return span.space == Space::kThreadgroup ? "mem_flags::mem_threadgroup" : "mem_flags::mem_device";
}

// "the writer's fence", "the reader's fence" or "both fences"
std::string whoseFence(uint32_t lacks, uint32_t ofWriter, uint32_t ofReader) {
  if ((lacks & ofWriter) && (lacks & ofReader)) return "both fences";
  return lacks & ofWriter ? "the fence before the atomic write" : "the fence after the atomic read";
}

std::vector<std::string> stepsForFences(uint32_t lacks, const Span& span, bool sameGroup) {
  const std::string flag = flagOf(span);
  const char* scope = sameGroup ? "thread_scope_threadgroup" : "thread_scope_device";
  const std::string fence = concat("atomic_thread_fence(", flag, ", memory_order_seq_cst, ", scope);
  std::vector<std::string> steps;
  if (lacks & Lack::kReleaseFence) {
    steps.push_back(concat("if an atomic hands this data on, put ", fence,
                           ") in the writer, after the data and before the atomic"));
  }
  if (lacks & Lack::kAcquireFence) {
    steps.push_back(concat("put ", fence, ") in the reader, after the atomic and before the data"));
  }
  const auto mend = [&](uint32_t ofWriter, uint32_t ofReader, const std::string& argument) {
    if ((lacks & (ofWriter | ofReader)) == 0) return;
    steps.push_back(concat("give ", argument, " to ", whoseFence(lacks, ofWriter, ofReader)));
  };
  mend(Lack::kReleaseScope, Lack::kAcquireScope, scope);
  mend(Lack::kReleaseFlag, Lack::kAcquireFlag, flag);
  mend(Lack::kReleaseOrder, Lack::kAcquireOrder, "memory_order_seq_cst");
  if (lacks & Lack::kBarrierFlagBeforeFence) {
    steps.push_back(concat("add ", flag, " to the barrier between the write and the fence"));
  }
  return steps;
}

std::string stepForCoherence(const Site& site, const Span& racing, const Subject& subject) {
  const Span& span =
      site.variable > kByAddress ? subject.spans[static_cast<size_t>(site.variable)] : racing;
  return span.texture
             ? concat("give the type of '", span.name, "' the argument memory_coherence_device")
             : concat("declare '", span.name, "' coherent(device)");
}

bool hasDeviceAtomics(const Subject& subject) {
  return std::any_of(subject.tables.sites.begin(), subject.tables.sites.end(), [&](const Site& s) {
    return s.isAtomic() && s.writes() &&
           (s.variable <= kByAddress ||
            subject.spans[static_cast<size_t>(s.variable)].space != Space::kThreadgroup);
  });
}

}  // namespace

std::string adviceOnOrder(const Finding& finding, const Incident& incident,
                          const Subject& subject) {
  if (!finding.other) return "";
  const Span& span = subject.spans[incident.span];
  const Site& site = subject.tables.sites[subject.stamps.site(incident.access)];
  const Site& otherSite = subject.tables.sites[subject.stamps.site(incident.other)];
  const bool sameGroup = finding.threadgroup == finding.other->threadgroup;
  const std::string flag = flagOf(span);
  const bool isHandedOn =
      incident.kind == Kind::kIncoherent || (incident.lacks & Lack::kOfFences) != 0;
  if (!isHandedOn && site.variable > kByAddress &&
      static_cast<uint32_t>(site.variable) != incident.span) {
    return concat("'", subject.spans[static_cast<size_t>(site.variable)].name, "' overlaps '",
                  span.name, "': pass separate arrays");
  }
  if (incident.lacks & Lack::kBarrierFlag) {
    return concat("add ", flag, " to the barrier between them");
  }
  if (sameGroup && !isHandedOn) {
    const bool sameLine = finding.line != 0 && finding.line == finding.other->line &&
                          finding.file == finding.other->file;
    return concat(sameLine ? "use an atomic, give each thread an element of its own, or " : "",
                  "put threadgroup_barrier(", flag, ") between them");
  }
  std::vector<std::string> steps = stepsForFences(incident.lacks, span, sameGroup);
  if (steps.empty() && incident.kind == Kind::kRace) {
    return concat(
        "no barrier orders threadgroups: use atomics, a separate output or a second "
        "dispatch",
        hasDeviceAtomics(subject)
            ? concat(". To hand data on by an atomic, make it coherent(device), with "
                     "atomic_thread_fence(",
                     flag,
                     ", memory_order_seq_cst) before the atomic in the writer, "
                     "and after it in the reader")
            : "");
  }
  for (const Site* one : {&otherSite, &site}) {
    if (sameGroup || one->isCoherent) continue;
    std::string step = stepForCoherence(*one, span, subject);
    if (steps.empty() || steps.back() != step) steps.push_back(std::move(step));
  }
  std::string advice;
  for (const std::string& step : steps) advice += concat(advice.empty() ? "" : ", and ", step);
  return advice;
}

}  // namespace anymetal::sanitizer
