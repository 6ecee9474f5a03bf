// Says what would order two accesses.
#pragma once

#include <string>

#include "backends/cpu/sanitizer/reports/report.h"

namespace anymetal::sanitizer {

// Of a race, or of data that passes between threadgroups and is not coherent. `finding` has its
// two accesses already.
std::string adviceOnOrder(const Finding& finding, const Incident& incident, const Subject& subject);

}  // namespace anymetal::sanitizer
