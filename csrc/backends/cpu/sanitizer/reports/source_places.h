// Finds the line of source and the thread that a stamp stands for.
#pragma once

#include <anymetal/sanitizer.h>

#include <map>
#include <string>
#include <utility>

#include "backends/cpu/sanitizer/reports/report.h"

namespace anymetal::sanitizer {

class SourcePlaces {
 public:
  explicit SourcePlaces(const Subject& subject) : subject_(subject) {}

  Access accessOf(Stamp stamp);

  // The positions in the grid of the thread, and of its threadgroup.
  std::pair<core::Extent, core::Extent> threadOf(Stamp stamp) const;

  const std::string& textOf(const std::string& file);

 private:
  std::string lineOf(const std::string& file, unsigned line);

  const Subject& subject_;
  std::map<std::string, std::string> files_;
};

}  // namespace anymetal::sanitizer
