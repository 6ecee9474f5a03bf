// What becomes of findings before they are reported: some are suppressed, and all go to the JSON
// file that ANYMETAL_FINDINGS names.
#pragma once

#include <anymetal/export.h>
#include <anymetal/sanitizer.h>

#include <string>
#include <vector>

namespace anymetal::sanitizer {

// Returns those that are not suppressed. With none, it still makes the file, and throws Error if
// either file is at fault.
ANYMETAL_EXPORT std::vector<Finding> triage(const std::string& kernel,
                                            std::vector<Finding> findings);

}  // namespace anymetal::sanitizer
