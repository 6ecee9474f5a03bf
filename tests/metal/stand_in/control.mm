// What tests choose, count and inject. stand_in.py calls the C functions.
#include <cstdio>
#include <cstdlib>
#include <map>
#include <mutex>

#include "machine.h"

namespace stand_in {
namespace {

struct Tally {
  std::mutex mutex;
  std::map<std::string, int64_t> calls;
  std::map<std::string, int64_t> failures;
};

Tally& tally() {
  static auto* state = new Tally;
  return *state;
}

}  // namespace

void violation(const std::string& rule) {
  std::fprintf(stderr, "Metal stand-in: broken rule: %s\n", rule.c_str());
  std::abort();
}

const Machine& machine() {
  static const Machine chosen = [] {
    const char* variable = std::getenv("METAL_STAND_IN");
    const std::string name = variable ? variable : "apple-15";
    const int macos = std::atoi(name.c_str() + name.find('-') + 1);
    const std::map<std::string, Machine> known = {{"apple", {Machine::Gpu::kApple, macos, 4}},
                                                  {"mac2", {Machine::Gpu::kMac2, macos, 32}},
                                                  {"virtual", {Machine::Gpu::kVirtual, macos, 256}},
                                                  {"old", {Machine::Gpu::kOld, macos, 256}},
                                                  {"none", {Machine::Gpu::kNone, macos, 0}}};
    const auto found = known.find(name.substr(0, name.find('-')));
    const bool released = macos == 14 || macos == 15 || macos == 26 || macos == 27;
    require(found != known.end() && released, "METAL_STAND_IN names a machine");
    return found->second;
  }();
  return chosen;
}

void count(const char* call) {
  const std::scoped_lock lock(tally().mutex);
  ++tally().calls[call];
}

bool failsNow(const char* what) {
  const std::scoped_lock lock(tally().mutex);
  int64_t& left = tally().failures[what];
  return left > 0 && left-- > 0;
}

}  // namespace stand_in

using namespace stand_in;

extern "C" {

int64_t stand_in_calls(const char* call) {
  const std::scoped_lock lock(tally().mutex);
  return tally().calls[call];
}

void stand_in_fail(const char* what, int64_t times) {
  const std::scoped_lock lock(tally().mutex);
  tally().failures[what] = times;
}

// A buffer as a framework would own it: private, and not tracked. objc_release() ends it.
void* stand_in_new_buffer(uint64_t length, int shared) {
  id buffer = [device()
      newBufferWithLength:length
                  options:shared ? MTLResourceStorageModeShared : MTLResourceStorageModePrivate];
  stateOf<Buffer>(buffer).tracked = false;
  return buffer;
}

void* stand_in_bytes_of(void* buffer) { return stateOf<Buffer>(static_cast<id>(buffer)).bytes; }
}
