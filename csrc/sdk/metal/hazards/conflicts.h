// Finds the bytes that two commands both touch, and puts that into words.
#pragma once

#include <cstdint>
#include <string>

#include "backends/cpu/sanitizer/footprint.h"

namespace anymetal::sdk {

// A dispatch or a blit that has run.
struct Work {
  std::string kernel;  // empty for a blit
  sanitizer::Footprint footprint;
};

// Why a Mac may run two commands at once.
enum class Overlap : uint8_t { kOneEncoder, kOneQueue, kTwoQueues };

// Gives each conflict as a finding of the sanitizer's.
void reportConflicts(const Work& earlier, const Work& later, Overlap overlap);

}  // namespace anymetal::sdk
