#include "backends/cpu/sanitizer/reports/report.h"

#include <algorithm>

#include "core/support/text.h"

namespace anymetal::sanitizer {
namespace {

using core::concat;

constexpr size_t kMostShown = 5;
constexpr size_t kLongestQuote = 100;

std::string spell(const std::array<uint32_t, 3>& position, size_t dimensions) {
  std::string text = concat(position[0]);
  for (size_t axis = 1; axis < dimensions; ++axis) text += concat(", ", position[axis]);
  return dimensions > 1 ? concat("(", text, ")") : text;
}

size_t dimensionsOf(const Access& access) {
  return access.thread[2] != 0 ? 3 : access.thread[1] != 0 ? 2 : 1;
}

// Of a long line, the part around the column.
std::string quote(const Access& access) {
  const std::string& line = access.sourceLine;
  const size_t indent = line.find_first_not_of(" \t");
  if (indent == std::string::npos) return "";
  size_t start = indent;
  if (line.size() - indent > kLongestQuote && access.column > indent + kLongestQuote / 2) {
    start = std::min<size_t>(access.column - kLongestQuote / 2, line.size() - kLongestQuote);
  }
  return concat("\n      ", start > indent ? "..." : "", line.substr(start, kLongestQuote),
                line.size() > start + kLongestQuote ? "..." : "");
}

std::string describe(const Access& access, size_t dimensions, bool withQuote) {
  const std::string place =
      access.line == 0 ? "" : concat(access.file, ":", access.line, ":", access.column, ": ");
  // An output that is returned unwritten is no one thread's doing.
  if (access.operation == "return") {
    return access.line == 0 ? "" : concat("\n  ", place, "in this kernel", quote(access));
  }
  if (access.operation.rfind("blit", 0) == 0) return "";  // the message says all there is
  return concat("\n  ", place, access.operation, " by thread ", spell(access.thread, dimensions),
                " in threadgroup ", spell(access.threadgroup, dimensions),
                withQuote ? quote(access) : "");
}

std::string describe(const Finding& finding) {
  const std::optional<Access>& other = finding.other;
  const size_t dimensions = std::max(dimensionsOf(finding), other ? dimensionsOf(*other) : 1);
  const bool sameLine = other && other->file == finding.file && other->line == finding.line;
  return concat(finding.kind, ": ", finding.message,
                finding.count > 1 ? concat(" (", finding.count, " times)") : "",
                describe(finding, dimensions, !sameLine),
                other ? describe(*other, dimensions, true) : "", "\n  fix: ", finding.advice);
}

}  // namespace

std::string reportOn(const std::string& kernel, const std::vector<Finding>& findings) {
  std::string text = concat(kernel, "(): the sanitizer found ", findings.size(),
                            findings.size() == 1 ? " bug" : " bugs");
  for (size_t i = 0; i < std::min(findings.size(), kMostShown); ++i) {
    text += concat("\n\n", describe(findings[i]));
  }
  if (findings.size() > kMostShown) {
    text += concat("\n\nand ", findings.size() - kMostShown, " more, in the error's findings");
  }
  return text;
}

}  // namespace anymetal::sanitizer
