#include <algorithm>
#include <cctype>
#include <map>
#include <optional>
#include <set>
#include <string_view>
#include <tuple>
#include <utility>

#include "backends/cpu/sanitizer/races/advice.h"
#include "backends/cpu/sanitizer/reports/report.h"
#include "backends/cpu/sanitizer/reports/source_places.h"
#include "backends/cpu/sanitizer/reports/value_findings.h"
#include "backends/cpu/sanitizer/texels.h"
#include "core/support/text.h"

namespace anymetal::sanitizer {
namespace {

using core::concat;

constexpr const char* kKinds[] = {"out-of-bounds",
                                  "divergent-barrier",
                                  "divergent-matrix",
                                  "misaligned",
                                  "race",
                                  "incoherent",
                                  "conflicting-stores",
                                  "uninitialized",
                                  "uninitialized-variable",
                                  "uninitialized-output",
                                  "inactive-lane",
                                  "division-by-zero",
                                  "index-wrap",
                                  "fast-math-range",
                                  "fast-math-nan",
                                  "subnormal",
                                  "unwritten-output"};
constexpr const char* kSpaces[] = {"device", "constant", "threadgroup", "private"};

std::string counted(uint64_t count, const char* noun) {
  return concat(count, " ", noun, count == 1 ? "" : "s");
}

bool hasWord(std::string_view text, const std::string& word) {
  const auto isName = [&text](size_t at) {
    return at < text.size() &&
           (std::isalnum(static_cast<unsigned char>(text[at])) || text[at] == '_');
  };
  for (size_t at = text.find(word); at != std::string_view::npos; at = text.find(word, at + 1)) {
    if (!isName(at - 1) && !isName(at + word.size())) return true;
  }
  return false;
}

class Describer {
 public:
  explicit Describer(const Subject& subject) : subject_(subject), places_(subject) {}

  const Site& siteOf(Stamp stamp) const {
    return subject_.tables.sites[subject_.stamps.site(stamp)];
  }

  // Where arguments overlap, the one that is written gives a race its name.
  Incident inWrittenSpan(Incident race) const {
    const int32_t written = siteOf(race.other).variable;
    if (written <= kByAddress || subject_.spans[race.span].space == Space::kThreadgroup)
      return race;
    race.offset += static_cast<int64_t>(subject_.spans[race.span].start -
                                        subject_.spans[static_cast<size_t>(written)].start);
    race.span = static_cast<uint32_t>(written);
    return race;
  }

  Finding describe(const Incident& incident) {
    Finding finding;
    static_cast<Access&>(finding) = places_.accessOf(incident.access);
    if (incident.other != 0) finding.other = places_.accessOf(incident.other);
    const Span& span = subject_.spans[incident.span];
    finding.kind = kKinds[static_cast<size_t>(incident.kind)];
    finding.variable = nameOf(span, finding.file);
    finding.offset = incident.offset;
    finding.count = incident.count;
    switch (incident.kind) {
      case Kind::kOutOfBounds:
        explainBounds(finding, incident, span);
        break;
      case Kind::kDivergentBarrier:
        explainBarrier(finding);
        break;
      case Kind::kMisaligned:
        explainAlignment(finding, siteOf(incident.access), span);
        break;
      case Kind::kRace:
      case Kind::kIncoherent:
        explainRace(finding, incident, span);
        break;
      case Kind::kConflictingStores:
        explainConflictingStores(finding, span);
        break;
      default:
        explainValue(finding, incident,
                     {siteOf(incident.access), span, placeOf(finding, span),
                      threadsIn(finding.threadgroup), threadsIn({})});
    }
    return finding;
  }

 private:
  // clang numbers the second variable of a name.
  std::string nameOf(const Span& span, const std::string& file) {
    const std::string& text = places_.textOf(file);
    std::string name = span.name;
    while (span.space == Space::kPrivate && !name.empty() && !hasWord(text, name)) {
      if (!std::isdigit(static_cast<unsigned char>(name.back()))) return span.name;
      name.pop_back();
    }
    return name;
  }

  uint32_t threadsIn(const core::Extent& threadgroup) const {
    const core::Grid& grid = subject_.grid;
    uint32_t threads = 1;
    for (size_t axis = 0; axis < 3; ++axis) {
      const uint32_t size = grid.groupSize[axis];
      threads *= std::min(size, grid.threads[axis] - threadgroup[axis] * size);
    }
    return threads;
  }

  static std::string memoryOf(const Finding& finding, const Span& span) {
    if (span.texture) return concat("texture '", finding.variable, "'");
    const char* space = kSpaces[static_cast<size_t>(span.space)];
    if (finding.variable.empty()) return concat("a ", space, " variable");
    const bool isBuffer = span.space != Space::kThreadgroup && span.start != 0;
    return concat(space, isBuffer ? " buffer '" : " variable '", finding.variable, "'");
  }

  // "element 3 of device buffer 'x'"
  static std::string placeOf(const Finding& finding, const Span& span) {
    if (span.texture) {
      return concat(texelAt(*span.texture, static_cast<uint64_t>(finding.offset)), " of ",
                    memoryOf(finding, span));
    }
    const auto element = static_cast<int64_t>(span.element);
    if (finding.offset >= 0 && finding.offset < element && span.bytes == span.element) {
      return memoryOf(finding, span);
    }
    const int64_t index = finding.offset / element - (finding.offset % element < 0 ? 1 : 0);
    return concat("element ", index, " of ", memoryOf(finding, span));
  }

  void explainBounds(Finding& finding, const Incident& incident, const Span& span) const {
    const Site& site = siteOf(incident.access);
    const auto offset = static_cast<uint64_t>(incident.offset);
    finding.advice = "check the index before the access; a grid is often larger than its data";
    if (incident.span == kByAddress) {
      finding.message = concat(finding.operation, " through a pointer that leads to no buffer");
      finding.advice = "pass the array as an argument, and check how the pointer was computed";
    } else if (span.type && span.start == 0 && span.space != Space::kThreadgroup) {
      finding.message =
          concat(finding.operation, " of '", span.name, "', to which nothing is bound");
      finding.advice = "bind an array to it, or test the pointer first";
    } else if (span.readOnly && span.holds(offset, site.size)) {
      finding.message = concat("write to ", memoryOf(finding, span), ", which is read-only");
      finding.advice = "pass an array that may be written";
    } else if (offset < span.bytes || span.bytes == span.element) {
      finding.message =
          concat(finding.operation, " of ", counted(site.size, "byte"), " at byte ", finding.offset,
                 " of ", memoryOf(finding, span), ", which has ", counted(span.bytes, "byte"));
    } else {
      finding.message = concat(finding.operation, " of ", placeOf(finding, span), ", which has ",
                               counted(span.bytes / span.element, "element"));
    }
    if (span.space == Space::kThreadgroup || span.space == Space::kPrivate) {
      finding.advice = span.type ? "check the index, or pass a larger threadgroup_memory"
                                 : "check the index, or make the array larger";
    }
  }

  static void explainBarrier(Finding& finding) {
    finding.operation = "skip";
    if (finding.other) finding.other->operation = "wait";
    finding.message = "some threads of a threadgroup skip this barrier, and go on working";
    finding.advice =
        "move the barrier out of the condition, or give all threads the same number of iterations";
  }

  static void explainAlignment(Finding& finding, const Site& site, const Span& span) {
    finding.message =
        concat(site.isAtomic() ? "" : "vector ", finding.operation, " at byte ", finding.offset,
               " of ", memoryOf(finding, span), ", which is not aligned to ", site.align, " bytes");
    finding.advice = site.isAtomic()
                         ? "round the address down to its word, and shift the value"
                         : "use a packed vector type, or pad rows to a multiple of the vector";
  }

  void explainRace(Finding& finding, const Incident& incident, const Span& span) const {
    if (!finding.other) return;
    const bool sameGroup = finding.threadgroup == finding.other->threadgroup;
    finding.message = concat(
        finding.operation, " and ", finding.other->operation, " of ", placeOf(finding, span),
        " by two ", sameGroup ? "SIMD groups" : "threadgroups",
        incident.kind == Kind::kIncoherent ? ", in memory that is coherent only within one" : "");
    finding.advice = adviceOnOrder(finding, incident, subject_);
  }

  static void explainConflictingStores(Finding& finding, const Span& span) {
    finding.message = concat("lanes of one SIMD group write different values to ",
                             placeOf(finding, span), " at once, and any one of them may be kept");
    finding.advice =
        "use an atomic, or combine the values with simd_sum or its like and let one lane write. If "
        "any of the values will do, suppress this kind of finding here";
  }

  const Subject& subject_;
  SourcePlaces places_;
};

}  // namespace

std::vector<Finding> findingsOf(const Incidents& incidents, const Subject& subject) {
  Describer describer(subject);
  // Without lines, as in Apple's binaries, all that happens to one variable counts as one.
  using Place = std::pair<std::string, unsigned>;
  const auto placeOf = [&describer](Stamp stamp) {
    const Site& site = describer.siteOf(stamp);
    return stamp == 0 ? Place{} : Place{site.file, site.line};
  };
  std::map<std::tuple<Kind, Place, Place, uint32_t>, Incident> merged;
  std::set<std::pair<Place, uint32_t>> racing;
  std::set<Place> outside;
  std::set<uint64_t> diverged;  // threadgroups
  std::set<uint64_t> skipping;  // those of them that did so at a barrier
  for (const auto& [key, seen] : incidents.all()) {
    const bool isPair = seen.kind == Kind::kRace || seen.kind == Kind::kIncoherent;
    const Incident incident = isPair ? describer.inWrittenSpan(seen) : seen;
    const Place place = placeOf(incident.access);
    // A read that comes too early for a write is a race, and that it found nothing follows.
    if (incident.kind == Kind::kRace) racing.insert({place, incident.span});
    const bool isEarlyRead =
        incident.kind == Kind::kUninitialized || incident.kind == Kind::kUninitializedOutput;
    if (isEarlyRead && racing.count({place, incident.span})) continue;
    // Threads that miss a barrier or an 8 x 8 store leave memory unwritten, and that follows too.
    const uint64_t group = subject.stamps.group(incident.access);
    if (incident.kind == Kind::kDivergentBarrier || incident.kind == Kind::kDivergentMatrix) {
      diverged.insert(group);
    }
    if (incident.kind == Kind::kDivergentBarrier) skipping.insert(group);
    if (incident.kind == Kind::kUninitialized && diverged.count(group)) continue;
    if (incident.kind == Kind::kOutOfBounds) outside.insert(place);
    if (incident.kind == Kind::kIndexWrap && outside.count(placeOf(incident.other))) continue;
    Place other = isPair ? placeOf(incident.other) : Place{};
    Place first = place;
    if (isPair && other < first) std::swap(first, other);
    const auto [kept, isNew] =
        merged.try_emplace({incident.kind, first, other, incident.span}, incident);
    if (!isNew) incidents.merge(kept->second, incident);
  }
  std::vector<Finding> findings;
  findings.reserve(merged.size());
  for (const auto& [key, incident] : merged) {
    Finding& finding = findings.emplace_back(describer.describe(incident));
    // The race may also be a bug of its own, so it stays.
    const uint64_t group = subject.stamps.group(incident.access);
    if (incident.kind == Kind::kRace && group == subject.stamps.group(incident.other) &&
        skipping.count(group)) {
      finding.advice =
          "mend the barrier that some threads skip. If this remains, " + finding.advice;
    }
  }
  return findings;
}

}  // namespace anymetal::sanitizer
