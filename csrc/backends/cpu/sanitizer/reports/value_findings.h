// The messages and the advice of the findings about values.
#pragma once

#include <anymetal/sanitizer.h>

#include <cstdint>
#include <string>

#include "backends/cpu/sanitizer/incidents.h"
#include "backends/cpu/sanitizer/memory_map.h"

namespace anymetal::sanitizer {

struct ValueContext {
  const Site& site;
  const Span& span;
  std::string place;     // "element 3 of device buffer 'x'"
  uint32_t threads;      // in the incident's threadgroup
  uint32_t fullThreads;  // in one that is not at the grid's edge
};

void explainValue(Finding& finding, const Incident& incident, const ValueContext& context);

}  // namespace anymetal::sanitizer
