#include "backends/cpu/sanitizer/reports/reached.h"

#include "core/compile/coverage.h"

namespace anymetal::sanitizer {

Reached::Reached(const core::wire::Value& record)
    : offset_(static_cast<uint64_t>(record["reached_offset"].number())),
      places_(record["reached_places"]),
      states_(places_.items().size()) {}

void Reached::collect(const void* block) const noexcept {
  const uint8_t* flags = static_cast<const uint8_t*>(block) + offset_;
  for (size_t i = 0; i < states_.size(); ++i) {
    if (flags[i] != 0 && states_[i] == kNotRun) states_[i] = kRun;
  }
}

void Reached::save(const core::Program& program, const std::string& path) const {
  std::vector<const core::wire::Value*> fresh;
  for (size_t i = 0; i < states_.size(); ++i) {
    if (states_[i] == kRun && states_[i].exchange(kSaved) == kRun) {
      fresh.push_back(&places_.items()[i]);
    }
  }
  if (!fresh.empty()) core::noteCoverage(program, path, fresh);
}

}  // namespace anymetal::sanitizer
