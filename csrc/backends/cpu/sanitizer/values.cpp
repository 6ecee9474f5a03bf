// The part of a worker that answers the calls of compiler/sanitizer/values/.

#include "backends/cpu/sanitizer/words.h"
#include "backends/cpu/sanitizer/worker.h"

namespace anymetal::sanitizer {
namespace {

Kind kindOf(Event event) {
  switch (event) {
    case Event::kUnwrittenVariable:
      return Kind::kUninitializedVariable;
    case Event::kUnwrittenOutput:
      return Kind::kUninitializedOutput;
    case Event::kInactiveLane:
      return Kind::kInactiveLane;
    case Event::kDivisionByZero:
      return Kind::kDivisionByZero;
    case Event::kIndexWrap:
      return Kind::kIndexWrap;
    case Event::kOutOfRange:
      return Kind::kFastMathRange;
    case Event::kNanTest:
      return Kind::kFastMathNan;
    default:
      return Kind::kSubnormal;
  }
}

}  // namespace

void Worker::answerAboutValues(const Call& call) {
  const Site& site = call.site;
  const auto numberIn = [&](uint32_t lane) {
    return static_cast<uint32_t>(site.variable == kVaries ? exchange_.variables[lane]
                                                          : site.variable);
  };
  const auto addressIn = [&](uint32_t lane) {
    return spans_[numberIn(lane)].start + exchange_.offsets[lane];
  };
  const auto slotOf = [&](uint32_t lane) { return call.lanes == call.active ? lane : 0; };
  const Stamp laneZero = call.first - Stamps::thread(call.first) % kLanes;
  if (site.event == Event::kOutputWrite) {
    uintptr_t start = 0;
    uintptr_t end = 0;
    forEachLane(call.lanes, [&](uint32_t lane) {
      const uintptr_t address = addressIn(lane);
      // A run that began in front of its array would not be found.
      if (address != end || site.variable <= kByAddress || exchange_.offsets[lane] == 0) {
        shared_.outputs.write(start, end - start);
        start = address;
      }
      end = address + site.size;
    });
    shared_.outputs.write(start, end - start);
  } else if (site.event == Event::kOutputRead) {
    forEachLane(call.lanes, [&](uint32_t lane) {
      const uint64_t bits = shared_.outputs.unwrittenBits(addressIn(lane), site.size);
      std::memcpy(exchange_.values + size_t{lane} * site.size, &bits, site.size);
    });
  } else if (site.event == Event::kLoopUse) {
    forEachLane(call.lanes, [&](uint32_t lane) { undefined_.use(site.links, call.first + lane); });
    if (undefined_.seemsEndless(call.simdgroup)) {
      stoppedALoop_ = true;
      shared_.status.cancelled = 1;
    }
  } else if (site.event == Event::kFromLane) {
    uint32_t from[kLanes]{};
    forEachLane(call.active,
                [&](uint32_t lane) { from[lane] = exchange_.offsets[slotOf(lane)] % kLanes; });
    undefined_.pass(site, laneZero, call.active, from);
  } else if (site.event == Event::kDivergentMatrix) {
    const auto lane = static_cast<uint32_t>(__builtin_ctz(call.active));
    incidents_.add({Kind::kDivergentMatrix, laneZero + lane, 0, kByAddress, call.active});
  } else {
    forEachLane(call.active, [&](uint32_t lane) {
      const uint32_t slot = slotOf(lane);
      undefined_.note({kindOf(site.event), laneZero + lane, 0, numberIn(slot),
                       static_cast<int64_t>(exchange_.offsets[slot])});
    });
  }
}

}  // namespace anymetal::sanitizer
