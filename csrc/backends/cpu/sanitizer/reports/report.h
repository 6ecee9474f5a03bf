// Puts what the workers saw into words.
#pragma once

#include <anymetal/sanitizer.h>

#include <string>
#include <vector>

#include "backends/cpu/sanitizer/incidents.h"
#include "backends/cpu/sanitizer/memory_map.h"
#include "core/compile/program.h"
#include "core/device/device.h"

namespace anymetal::sanitizer {

struct Subject {
  const core::Source& source;
  const core::Grid& grid;
  const Tables& tables;
  const Stamps& stamps;
  const std::vector<Span>& spans;
};

// One for each line that is at fault, causes before their effects.
std::vector<Finding> findingsOf(const Incidents& incidents, const Subject& subject);

ANYMETAL_EXPORT std::string reportOn(const std::string& kernel,
                                     const std::vector<Finding>& findings);

}  // namespace anymetal::sanitizer
