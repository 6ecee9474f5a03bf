#include "backends/cpu/sanitizer/reports/suppressions.h"

#include <fnmatch.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <optional>
#include <set>
#include <sstream>

#include "core/support/shared_file.h"
#include "core/support/system.h"
#include "core/support/text.h"
#include "core/support/utf8.h"

namespace anymetal::sanitizer {
namespace {

using core::concat;

constexpr const char* kBlanks = " \t";
constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

bool matches(const std::string& pattern, const char* text) {
  return fnmatch(pattern.c_str(), text, 0) == 0;
}

// The whole path, or its last names.
bool matchesEnd(const std::string& pattern, const std::string& path) {
  for (size_t at = 0; at < path.size(); at = std::min(path.find('/', at), path.size()) + 1) {
    if (matches(pattern, path.c_str() + at)) return true;
  }
  return false;
}

// From `at` to the next blank outside quotes. Backslashes stay, for the pattern.
std::string takeWord(const std::string& line, size_t& at) {
  std::string word;
  bool isQuoted = false;
  for (; at < line.size() && (isQuoted || (line[at] != ' ' && line[at] != '\t')); ++at) {
    if (line[at] == '"') {
      isQuoted = !isQuoted;
      continue;
    }
    if (line[at] == '\\' && at + 1 < line.size()) word += line[at++];
    word += line[at];
  }
  if (isQuoted) throw ArgumentError("a quote is not closed");
  return word;
}

std::optional<unsigned> lineNumber(std::string_view text) {
  unsigned number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  const bool isWhole = error == std::errc() && end == text.data() + text.size();
  return isWhole && number > 0 ? std::optional(number) : std::nullopt;
}

}  // namespace

Suppressions::Suppressions() {
  const std::string path = core::environmentPath("ANYMETAL_SUPPRESSIONS");
  if (path.empty()) return;
  std::optional<std::string> text = core::readFile(path);
  if (!text) {
    throw ArgumentError(
        concat("cannot read the suppressions in '", path, "': ", core::errorText(errno)));
  }
  if (core::startsAsUtf16(*text) || text->find('\0') != std::string::npos) {
    throw ArgumentError(concat(path, " is UTF-16: save it as UTF-8"));
  }
  if (text->rfind(kByteOrderMark, 0) == 0) text->erase(0, kByteOrderMark.size());
  std::istringstream lines(*text);
  std::string line;
  for (unsigned number = 1; std::getline(lines, line); ++number) {
    std::istringstream parts(line);
    try {
      for (std::string part; std::getline(parts, part, '\r');) addLine(part);
    } catch (const ArgumentError& error) {
      throw ArgumentError(concat(path, ":", number, ": ", error.what()));
    }
  }
}

void Suppressions::addLine(const std::string& line) {
  Rule rule;
  std::set<std::string> keys;
  const size_t start = line.find_first_not_of(kBlanks);
  for (size_t at = start; at < line.size() && line[at] != '#';
       at = line.find_first_not_of(kBlanks, at)) {
    const std::string word = takeWord(line, at);
    const size_t equals = word.find('=');
    if (equals == std::string::npos || equals + 1 == word.size()) {
      throw ArgumentError(concat("expected a word such as kind=race, got '", word, "'"));
    }
    const std::string key = word.substr(0, equals);
    if (!keys.insert(key).second) throw ArgumentError(concat("'", key, "' is given twice"));
    rule.set(key, word.substr(equals + 1));
    rule.text = line.substr(start, at - start);
  }
  if (!keys.empty()) rules_.push_back(std::move(rule));
}

void Suppressions::Rule::set(const std::string& key, const std::string& value) {
  if (key == "kind") {
    kind = value;
  } else if (key == "kernel") {
    kernel = value;
  } else if (key == "variable") {
    variable = value;
  } else if (key == "file") {
    file = value.substr(value.rfind("./", 0) == 0 ? 2 : 0);
  } else if (key == "line") {
    const size_t dash = value.find('-');
    const std::optional<unsigned> first = lineNumber(value.substr(0, dash));
    const std::optional<unsigned> last =
        dash == std::string::npos ? first : lineNumber(value.substr(dash + 1));
    if (!first || !last || *last < *first) {
      throw ArgumentError(concat("expected a line such as 12 or 12-20, got '", value, "'"));
    }
    firstLine = *first;
    lastLine = *last;
  } else {
    throw ArgumentError(concat("there is no key '", key, "'; ",
                               core::suggest(key, {"kind", "kernel", "variable", "file", "line"})));
  }
}

bool Suppressions::Rule::covers(const Access& access) const {
  if (access.line < firstLine || access.line > lastLine) return false;
  return file == "*" || (access.line != 0 && matchesEnd(file, core::absolute(access.file)));
}

const std::string* Suppressions::find(const std::string& kernel, const Finding& finding) const {
  // Which of two accesses that conflict ran first is chance.
  const bool hasTwoSides = finding.other && matches("*race", finding.kind.c_str());
  for (const Rule& rule : rules_) {
    if (matches(rule.kind, finding.kind.c_str()) && matches(rule.kernel, kernel.c_str()) &&
        matches(rule.variable, finding.variable.c_str()) &&
        (rule.covers(finding) || (hasTwoSides && rule.covers(*finding.other)))) {
      return &rule.text;
    }
  }
  return nullptr;
}

}  // namespace anymetal::sanitizer
