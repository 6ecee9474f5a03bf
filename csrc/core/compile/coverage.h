// Keeps the file that ANYMETAL_COVERAGE names up to date. A kernel that reaches something new has
// it written at once, so nothing is lost if the process is killed.
#pragma once

#include <anymetal/export.h>

#include <string>
#include <vector>

#include "core/compile/program.h"
#include "core/support/lcov.h"

namespace anymetal::core {

// Empty if coverage is not measured.
std::string coveragePath();

// Enters every line and branch of the program, as not run unless the file knows better.
void declareCoverage(const Program& program, const std::string& path);

// Each item is a list of places, as compiler/sanitizer/coverage.py writes them.
void noteCoverage(const Program& program, const std::string& path,
                  const std::vector<const wire::Value*>& reached);

// Empty if there is no such file. Throws Error if another program wrote it.
ANYMETAL_EXPORT Trace readCoverage(const std::string& path);

}  // namespace anymetal::core
