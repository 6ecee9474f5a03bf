#include "backends/cpu/sanitizer/reports/source_places.h"

#include <algorithm>
#include <charconv>
#include <string_view>
#include <tuple>

#include "core/support/system.h"
#include "core/support/text.h"

namespace anymetal::sanitizer {
namespace {

using core::concat;

std::string operationOf(const Site& site) {
  if (site.event == Event::kAtomicUpdate) return "atomic update";
  if (site.event == Event::kWriteAlignment) return "write";
  if (site.event == Event::kUse) return "use";
  return concat(site.isAtomic() ? "atomic " : "", site.writes() ? "write" : "read");
}

core::Extent positionOf(uint64_t index, const core::Extent& size) {
  return {static_cast<uint32_t>(index % size[0]), static_cast<uint32_t>(index / size[0] % size[1]),
          static_cast<uint32_t>(index / size[0] / size[1])};
}

// `text` is the file `name`, and may give its lines to others with #line.
std::string_view findLine(std::string_view text, std::string_view name, std::string_view file,
                          unsigned wanted) {
  constexpr std::string_view kDirective = "#line ";
  for (unsigned number = 1; !text.empty(); ++number) {
    const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
    const size_t ending = text.substr(line.size(), 2) == "\r\n" ? 2 : 1;
    text.remove_prefix(std::min(line.size() + ending, text.size()));
    if (line.substr(0, kDirective.size()) == kDirective) {
      std::from_chars(line.data() + kDirective.size(), line.data() + line.size(), number);
      --number;
      const size_t open = line.find('"');
      if (open < line.rfind('"')) name = line.substr(open + 1, line.rfind('"') - open - 1);
    } else if (number == wanted && name == file) {
      return line;
    }
  }
  return {};
}

}  // namespace

Access SourcePlaces::accessOf(Stamp stamp) {
  const Site& site = subject_.tables.sites[subject_.stamps.site(stamp)];
  Access access{operationOf(site), site.file, site.line, site.column, lineOf(site.file, site.line)};
  std::tie(access.thread, access.threadgroup) = threadOf(stamp);
  return access;
}

std::pair<core::Extent, core::Extent> SourcePlaces::threadOf(Stamp stamp) const {
  const core::Grid& grid = subject_.grid;
  const core::Extent group = positionOf(subject_.stamps.group(stamp) - 1, grid.groups);
  core::Extent thread{};
  core::Extent size{};
  for (size_t axis = 0; axis < 3; ++axis) {
    thread[axis] = group[axis] * grid.groupSize[axis];
    size[axis] = std::min(grid.groupSize[axis], grid.threads[axis] - thread[axis]);
  }
  const core::Extent inside = positionOf(Stamps::thread(stamp), size);
  for (size_t axis = 0; axis < 3; ++axis) thread[axis] += inside[axis];
  return {thread, group};
}

const std::string& SourcePlaces::textOf(const std::string& file) {
  if (file == subject_.source.name) return subject_.source.text;
  const auto [place, isNew] = files_.try_emplace(file);
  if (isNew && !file.empty()) place->second = core::readFile(file).value_or("");
  return place->second;
}

std::string SourcePlaces::lineOf(const std::string& file, unsigned line) {
  if (line == 0) return "";
  const core::Source& source = subject_.source;
  const std::string_view found = findLine(source.text, source.name, file, line);
  return std::string(found.empty() ? findLine(textOf(file), file, file, line) : found);
}

}  // namespace anymetal::sanitizer
