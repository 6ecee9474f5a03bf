#include "backends/cpu/sanitizer/reports/triage.h"

#include <string_view>
#include <utility>

#include "backends/cpu/sanitizer/reports/suppressions.h"
#include "core/support/shared_file.h"
#include "core/support/text.h"
#include "core/support/utf8.h"

namespace anymetal::sanitizer {
namespace {

using core::concat;

constexpr std::string_view kEnd = "\n]\n";

std::string textOrNull(const std::string& text) {
  if (text.empty()) return "null";
  std::string json = "\"";
  for (const char letter : core::escapeStrayBytes(text)) {
    if (static_cast<unsigned char>(letter) < ' ') {
      json += concat("\\u00", letter / 16, std::string(1, "0123456789abcdef"[letter % 16]));
      continue;
    }
    if (letter == '"' || letter == '\\') json += '\\';
    json += letter;
  }
  return json + '"';
}

std::string listOf(const std::array<uint32_t, 3>& position) {
  return concat("[", position[0], ", ", position[1], ", ", position[2], "]");
}

std::string placeOf(const Access& access) {
  if (access.line == 0) return R"("file": null, "line": null, "column": null)";
  return concat("\"file\": ", textOrNull(access.file), ", \"line\": ", access.line,
                ", \"column\": ", access.column);
}

std::string detailsOf(const Access& access) {
  return concat("\"source_line\": ", textOrNull(access.sourceLine),
                ", \"operation\": ", textOrNull(access.operation),
                ", \"thread\": ", listOf(access.thread),
                ", \"threadgroup\": ", listOf(access.threadgroup));
}

// One line of the file. Another with the same head is the same bug.
struct Entry {
  std::string head;
  std::string rest;
};

Entry entryOf(const std::string& kernel, const Finding& finding, const std::string* rule) {
  const std::optional<Access>& other = finding.other;
  return {concat("\n{\"kind\": ", textOrNull(finding.kind), ", \"kernel\": ", textOrNull(kernel),
                 ", ", placeOf(finding), ", \"variable\": ", textOrNull(finding.variable),
                 ", \"suppressed_by\": ", textOrNull(rule ? *rule : ""),
                 ", \"other\": ", other ? concat("{", placeOf(*other)) : "null", ", "),
          concat(other ? detailsOf(*other) + "}, " : "", detailsOf(finding),
                 ", \"offset\": ", finding.offset, ", \"count\": ", finding.count,
                 ", \"message\": ", textOrNull(finding.message),
                 ", \"advice\": ", textOrNull(finding.advice), "}")};
}

// The file is a whole JSON list after each change.
void append(const std::string& path, const std::vector<Entry>& entries) {
  core::updateFile(path, [&](std::string text) {
    if (text.empty()) text = concat("[", kEnd);
    const bool isOurs = text == concat("[", kEnd) || text.rfind("[\n{\"kind\": ", 0) == 0;
    if (!isOurs || text.compare(text.size() - kEnd.size(), kEnd.size(), kEnd) != 0) {
      throw Error(
          concat("'", path, "' is no file of anymetal's findings: remove it, or name another"));
    }
    text.resize(text.size() - kEnd.size());
    for (const auto& [head, rest] : entries) {
      if (text.find(head) == std::string::npos) text += concat(text == "[" ? "" : ",", head, rest);
    }
    return concat(text, kEnd);
  });
}

}  // namespace

std::vector<Finding> triage(const std::string& kernel, std::vector<Finding> findings) {
  const Suppressions suppressions;
  const std::string path = core::environmentPath("ANYMETAL_FINDINGS");
  std::vector<Finding> kept;
  std::vector<Entry> entries;
  for (Finding& finding : findings) {
    const std::string* rule = suppressions.find(kernel, finding);
    if (!path.empty()) entries.push_back(entryOf(kernel, finding, rule));
    if (!rule) kept.push_back(std::move(finding));
  }
  if (!path.empty()) append(path, entries);
  return kept;
}

}  // namespace anymetal::sanitizer
