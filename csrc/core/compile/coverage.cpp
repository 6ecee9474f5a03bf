#include "core/compile/coverage.h"

#include <anymetal/error.h>

#include <atomic>
#include <cstdio>
#include <optional>

#include "core/support/fork.h"
#include "core/support/shared_file.h"
#include "core/support/system.h"
#include "core/support/text.h"

namespace anymetal::core {
namespace {

using wire::Value;

Trace traceIn(const std::string& text, const std::string& path) {
  std::optional<Trace> trace = Trace::parse(text);
  if (trace) return std::move(*trace);
  throw Error(concat("'", path, "' is no coverage file of anymetal's: remove it, or name another"));
}

// Text that came from no file is saved beside the trace, so that its lines can be looked up.
std::string pathOf(const Value& file, const std::string& trace) {
  const std::string& path = file["path"].text();
  return file.find("text") ? concat(trace, ".sources/", path) : path;
}

void enter(Trace& trace, const std::string& path, const Value& survey, const Value& places,
           bool hasRun) {
  for (const Value& place : places.items()) {
    const std::vector<Value>& parts = place.items();
    const Value* source = survey["files"].find(parts.at(0).text());
    if (!source) continue;
    Trace::File& file = trace.files[pathOf(*source, path)];
    file.version = (*source)["version"].text();
    const auto number = [&](size_t i) { return static_cast<unsigned>(parts.at(i).number()); };
    (parts.size() == 2 ? file.lines[number(1)] : file.branches[{number(1), number(2), number(3)}]) =
        hasRun;
  }
}

// A forked child prints none, unless it makes a library of its own.
struct Table {
  std::atomic<const std::string*> path{nullptr};
};

// After the handlers of exit(), which may still run kernels.
[[gnu::destructor]] void printTable() {
  const std::string* path = perProcess<Table>().path;
  try {
    if (path) std::fputs(readCoverage(*path).table().c_str(), stderr);
  } catch (const Error& error) {
    std::fprintf(stderr, "anymetal: %s\n", error.what());
  }
}

}  // namespace

std::string coveragePath() { return environmentPath("ANYMETAL_COVERAGE"); }

void declareCoverage(const Program& program, const std::string& path) {
  noteCoverage(program, path, {});
  const std::vector<Value>& files = program.survey()["files"].items();
  for (size_t i = 1; i < files.size(); i += 2) {
    if (const Value* text = files[i].find("text")) {
      updateFile(pathOf(files[i], path), [&](const std::string&) { return text->text(); });
    }
  }
  if (environmentNumber("ANYMETAL_COVERAGE_TABLE", 0) != 0U) {
    const BriefLock lock;
    if (Table& table = perProcess<Table>(); !table.path) table.path = new std::string(path);
  }
}

void noteCoverage(const Program& program, const std::string& path,
                  const std::vector<const Value*>& reached) {
  const Value& survey = program.survey();
  Trace newer;
  enter(newer, path, survey, survey["places"], false);
  for (const Value* places : reached) enter(newer, path, survey, *places, true);
  updateFile(path, [&](const std::string& text) {
    Trace trace = traceIn(text, path);
    trace.add(newer);
    return trace.print();
  });
}

Trace readCoverage(const std::string& path) {
  Trace trace;
  if (!exists(path)) return trace;
  updateFile(path, [&](std::string text) {
    trace = traceIn(text, path);
    return text;
  });
  return trace;
}

}  // namespace anymetal::core
