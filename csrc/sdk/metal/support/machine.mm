#include "sdk/metal/support/machine.h"

#import <Metal/Metal.h>
#include <anymetal/error.h>
#include <strings.h>

#include <algorithm>

#include "core/device/device.h"
#include "core/support/system.h"
#include "sdk/metal/support/reports.h"
#include "sdk/metal/support/rules.h"

namespace anymetal::sdk {
namespace {

// Apple8 adds 64-bit atomics and textures that we lack, and Metal4 another interface.
constexpr const char* kUsualFamilies = "apple7,mac2,common3,metal3";

// A family includes the lower ones of its series.
struct Series {
  const char* name;
  int first;
  int last;
  int64_t firstFamily;
};

constexpr Series kSeries[] = {{"apple", 1, 10, MTLGPUFamilyApple1},
                              {"mac", 1, 2, MTLGPUFamilyMac1},
                              {"common", 1, 3, MTLGPUFamilyCommon1},
                              {"metal", 3, 4, MTLGPUFamilyMetal3}};

void addFamily(Machine& made, const std::string& word) {
  if (word == "none") return;
  for (const Series& series : kSeries) {
    for (int number = series.first; number <= series.last; ++number) {
      if (strcasecmp(word.c_str(), core::concat(series.name, number).c_str()) != 0) continue;
      for (int i = 0; i <= number - series.first; ++i) {
        made.families.push_back(series.firstFamily + i);
      }
      if (&series == kSeries) made.appleFamily = std::max(made.appleFamily, number);
      return;
    }
  }
  throw ArgumentError(core::concat("ANYMETAL_SDK_FAMILIES is a list such as '", kUsualFamilies,
                                   "', or 'none', got '", word, "'"));
}

std::string variableOr(const char* name, const std::string& usual) {
  const std::string value = core::environmentVariable(name);
  return value.empty() ? usual : value;
}

// The core's device "metal" is a client of this framework, if it is there at all.
core::Device& chooseEngine(bool isSanitized) {
  const std::string name = variableOr("ANYMETAL_DEVICE", "cpu");
  if (isSanitized || name == "cpu" || name == "metal") return core::hostDevice();
  return core::deviceNamed(name);
}

Machine describe() {
  Machine made;
  made.isSanitized = core::withEnvironment({}).sanitize;
  made.engine = &chooseEngine(made.isSanitized);
  made.engineName = made.engine->name();
  made.isHost = made.engine == &core::hostDevice();
  made.hasUnifiedMemory =
      core::environmentNumber("ANYMETAL_SDK_UNIFIED_MEMORY", 0).value_or(made.isHost) != 0;
  made.memoryBytes = made.engine->availableBytes();
  made.name = variableOr("ANYMETAL_SDK_NAME", "anymetal " + made.engineName);
  const std::string families = variableOr("ANYMETAL_SDK_FAMILIES", kUsualFamilies);
  for (size_t at = 0; (at = families.find_first_not_of(", ", at)) != std::string::npos;) {
    const size_t end = std::min(families.find_first_of(", ", at), families.size());
    addFamily(made, families.substr(at, end - at));
    at = end;
  }
  return made;
}

}  // namespace

bool Machine::supports(int64_t family) const {
  return std::find(families.begin(), families.end(), family) != families.end();
}

const Machine* findMachine() {
  static const Machine* const found = []() -> const Machine* {
    startValidation();
    try {
      return new Machine(describe());
    } catch (const Error& error) {
      print(core::concat("there is no Metal device: ", error.what()));
      return nullptr;
    }
  }();
  return found;
}

}  // namespace anymetal::sdk
