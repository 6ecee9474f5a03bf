#include "sdk/metal/hazards/conflicts.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "backends/cpu/sanitizer/reports/triage.h"
#include "core/support/text.h"
#include "sdk/metal/support/reports.h"

namespace anymetal::sdk {
namespace {

using core::concat;
using sanitizer::Footprint;

bool conflict(Footprint::Use one, Footprint::Use other) {
  using Use = Footprint::Use;
  const auto isAtomic = [](Use use) { return use == Use::kAtomicRead || use == Use::kAtomicWrite; };
  const auto writes = [](Use use) { return use == Use::kWrite || use == Use::kAtomicWrite; };
  return (writes(one) || writes(other)) && !(isAtomic(one) && isAtomic(other));
}

using RangePair = std::pair<const Footprint::Range*, const Footprint::Range*>;

std::optional<RangePair> firstInCommon(const Footprint::Part& one, const Footprint::Part& other) {
  const auto endsAfter = [](uintptr_t address, const Footprint::Range& range) {
    return address < range.end;
  };
  auto a = one.ranges.begin();
  auto b = other.ranges.begin();
  while (a != one.ranges.end() && b != other.ranges.end()) {
    if (a->end <= b->begin) {
      a = std::upper_bound(a, one.ranges.end(), b->begin, endsAfter);
    } else if (b->end <= a->begin) {
      b = std::upper_bound(b, other.ranges.end(), a->begin, endsAfter);
    } else {
      return RangePair{&*a, &*b};
    }
  }
  return std::nullopt;
}

std::string describeUse(const Work& work, const Footprint::Part& part, const Access& access) {
  if (work.kernel.empty()) return concat("a ", access.operation);
  return concat("the ", access.operation, " of ",
                part.variable.empty() ? "memory" : concat("'", part.variable, "'"), " in ",
                work.kernel, "()");
}

// What the commands are, and what would order them.
std::pair<const char*, const char*> explain(Overlap overlap) {
  switch (overlap) {
    case Overlap::kOneEncoder:
      return {"they are concurrent dispatches with no barrier between them",
              "call memoryBarrierWithScope: between the two, or setBarrier on the later of two "
              "indirect commands, or use a serial encoder"};
    case Overlap::kOneQueue:
      return {"Metal does not track that memory, and no fence orders their encoders",
              "call updateFence: in the first encoder and waitForFence: in the second, or give the "
              "resource or its heap MTLHazardTrackingModeTracked"};
    case Overlap::kTwoQueues:
      break;
  }
  return {"Metal does not track that memory, and nothing orders their queues",
          "signal an MTLEvent on one queue and wait for it on the other, or wait until the first "
          "command buffer has completed before you commit the second"};
}

}  // namespace

void reportConflicts(const Work& earlier, const Work& later, Overlap overlap) {
  std::vector<Finding> findings;
  for (const Footprint::Part& part : later.footprint.parts) {
    for (const Footprint::Part& before : earlier.footprint.parts) {
      const auto common =
          conflict(part.use, before.use) ? firstInCommon(part, before) : std::nullopt;
      if (!common) continue;
      Finding& finding = findings.emplace_back();
      static_cast<Access&>(finding) = later.footprint.accessOf(*common->first);
      const Access& other = finding.other.emplace(earlier.footprint.accessOf(*common->second));
      const auto [why, advice] = explain(overlap);
      finding.kind = "dispatch-race";
      finding.variable = part.variable;
      finding.message = concat(describeUse(later, part, finding), " touches the same bytes as ",
                               describeUse(earlier, before, other), ", and ", why);
      finding.advice = advice;
      break;
    }
  }
  if (findings.empty()) return;
  const std::string& kernel = later.kernel.empty() ? earlier.kernel : later.kernel;
  const std::string name = kernel.empty() ? "blit" : kernel;
  reportFindings(name, sanitizer::triage(name, std::move(findings)));
}

}  // namespace anymetal::sdk
