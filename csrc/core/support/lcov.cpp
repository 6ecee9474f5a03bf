#include "core/support/lcov.h"

#include <algorithm>
#include <array>
#include <set>
#include <sstream>
#include <vector>

#include "core/support/system.h"
#include "core/support/text.h"

namespace anymetal::core {
namespace {

constexpr size_t kLongestList = 60;  // characters of missing lines, in a row of the table

struct Tally {
  template <typename Flags>
  void count(const Flags& flags) {
    all += flags.size();
    for (const auto& [place, hasRun] : flags) run += hasRun;
  }

  double percent() const {
    return all ? 100.0 * static_cast<double>(run) / static_cast<double>(all) : 0;
  }

  // Rounded down, so that only all of them are 100%.
  std::string show() const {
    return all ? concat(run, "/", all, " (", 100 * run / all, "%)") : "-";
  }

  size_t run = 0;
  size_t all = 0;
};

// As in "4, 7-9, 12?", where 12 has run but one of its branches has not.
std::string missingOf(const Trace::File& file) {
  std::set<unsigned> partial;
  for (const auto& [branch, hasRun] : file.branches) {
    if (!hasRun) partial.insert(std::get<0>(branch));
  }
  std::string list;
  for (auto at = file.lines.begin(); at != file.lines.end(); ++at) {
    const auto [first, hasRun] = *at;
    if (hasRun && partial.count(first) == 0) continue;
    if (list.size() > kLongestList) return list + ", ...";
    while (!hasRun && std::next(at) != file.lines.end() && !std::next(at)->second) ++at;
    list += concat(list.empty() ? "" : ", ", first, hasRun ? "?" : "",
                   at->first == first ? "" : concat("-", at->first));
  }
  return list;
}

}  // namespace

std::optional<Trace> Trace::parse(const std::string& text) {
  Trace trace;
  File* file = nullptr;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    const std::string key = line.substr(0, line.find(':'));
    std::string rest = line.substr(std::min(key.size() + 1, line.size()));
    if (key == "SF") file = &trace.files[rest];
    if (!file) return std::nullopt;
    if (key == "VER") file->version = rest;
    std::replace(rest.begin(), rest.end(), ',', ' ');
    std::istringstream fields(rest);
    std::array<unsigned, 3> place{};
    std::string count;
    if (key == "DA" && fields >> place[0] >> count) file->lines[place[0]] = count == "1";
    if (key == "BRDA" && fields >> place[0] >> place[1] >> place[2] >> count) {
      file->branches[{place[0], place[1], place[2]}] = count == "1";
    }
  }
  return trace.print() == text ? std::optional(std::move(trace)) : std::nullopt;
}

std::string Trace::print() const {
  std::string text;
  for (const auto& [path, file] : files) {
    Tally lines;
    Tally branches;
    lines.count(file.lines);
    branches.count(file.branches);
    text += concat("SF:", path, "\nVER:", file.version, "\n");
    for (const auto& [branch, hasRun] : file.branches) {
      const auto& [line, column, arm] = branch;
      const auto own = file.lines.find(line);
      const char* missed = own != file.lines.end() && own->second ? "0" : "-";
      text += concat("BRDA:", line, ",", column, ",", arm, ",", hasRun ? "1" : missed, "\n");
    }
    text += concat("BRF:", branches.all, "\nBRH:", branches.run, "\n");
    for (const auto& [line, hasRun] : file.lines)
      text += concat("DA:", line, hasRun ? ",1\n" : ",0\n");
    text += concat("LF:", lines.all, "\nLH:", lines.run, "\nend_of_record\n");
  }
  return text;
}

void Trace::add(const Trace& newer) {
  for (const auto& [path, from] : newer.files) {
    File& file = files[path];
    if (file.version != from.version) file = {from.version, {}, {}};
    for (const auto& [line, hasRun] : from.lines) file.lines[line] |= hasRun;
    for (const auto& [branch, hasRun] : from.branches) file.branches[branch] |= hasRun;
  }
}

std::string Trace::table() const {
  using Row = std::array<std::string, 4>;
  std::vector<Row> rows = {{"Shader", "Lines", "Branches", "Not run"}};
  const std::string here = currentFolder() + "/";
  std::array<Tally, 2> totals;
  for (const auto& [path, file] : files) {
    std::array<Tally, 2> own;
    for (std::array<Tally, 2>* tallies : {&own, &totals}) {
      (*tallies)[0].count(file.lines);
      (*tallies)[1].count(file.branches);
    }
    const std::string name = path.substr(path.rfind(here, 0) == 0 ? here.size() : 0);
    rows.push_back({name, own[0].show(), own[1].show(), missingOf(file)});
  }
  rows.push_back({"Total", totals[0].show(), totals[1].show(), ""});
  std::array<size_t, 4> widths{};
  for (const Row& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string text;
  for (const Row& row : rows) {
    const auto gap = [&](size_t i) { return std::string(widths[i] - row[i].size(), ' '); };
    text += concat(row[0], gap(0), "  ", gap(1), row[1], "  ", gap(2), row[2],
                   row[3].empty() ? "" : "  ", row[3], "\n");
  }
  return text;
}

double Trace::percentRun() const {
  Tally tally;
  for (const auto& [path, file] : files) {
    tally.count(file.lines);
    tally.count(file.branches);
  }
  return tally.percent();
}

}  // namespace anymetal::core
