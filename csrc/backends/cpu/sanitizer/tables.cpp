#include "backends/cpu/sanitizer/tables.h"

#include <map>
#include <tuple>
#include <utility>

namespace anymetal::sanitizer {
namespace {

using core::wire::Value;

template <typename T>
T number(const Value& value) {
  return static_cast<T>(value.number());
}

Space spaceNamed(const std::string& name) {
  if (name == "device") return Space::kDevice;
  if (name == "constant") return Space::kConstant;
  return name == "threadgroup" ? Space::kThreadgroup : Space::kPrivate;
}

}  // namespace

Tables::Tables(const Value& record) : blockBytes(number<uint32_t>(record["block_bytes"])) {
  constexpr int64_t kAnySpace = 0;
  constexpr int64_t kConstantSpace = 2;
  std::map<std::tuple<Event, int32_t, bool, std::string, unsigned, unsigned>, uint32_t>
      firstOfLikeness;
  for (const Value& variable : record["variables"].items()) {
    variables.push_back({variable["name"].text(), spaceNamed(variable["space"].text()),
                         variable["position"].number(), number<uint64_t>(variable["offset"]),
                         number<uint64_t>(variable["size"]),
                         number<uint64_t>(variable["element"])});
  }
  for (const Value& site : record["sites"].items()) {
    std::vector<uint32_t> links;
    for (const Value& link : site["links"].items()) links.push_back(number<uint32_t>(link));
    const int64_t space = site["space"].number();
    sites.push_back({number<Event>(site["event"]), number<int32_t>(site["variable"]),
                     number<uint32_t>(site["size"]), number<uint32_t>(site["align"]),
                     space == kAnySpace || space == kConstantSpace, std::move(links),
                     site["file"].text(), number<unsigned>(site["line"]),
                     number<unsigned>(site["column"]), site["subject"].text()});
    Site& added = sites.back();
    added.isCoherent = site["is_coherent"].number() != 0;
    added.needsRaceCheck = site["needs_race_check"].number() != 0;
    if (site["load"].number() >= 0) added.load = number<uint32_t>(site["load"]);
    added.mayStoreRows = added.event == Event::kStore && added.links.empty() &&
                         added.size <= sizeof(uint32_t) && added.variable > kByAddress &&
                         variables[static_cast<size_t>(added.variable)].space == Space::kDevice;
    const auto likeness = std::tuple(added.event, added.variable, added.isCoherent, added.file,
                                     added.line, added.column);
    added.alike = firstOfLikeness.try_emplace(likeness, sites.size() - 1).first->second;
    events |= uint64_t{1} << static_cast<unsigned>(sites.back().event);
  }
}

}  // namespace anymetal::sanitizer
