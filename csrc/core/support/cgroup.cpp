#include "core/support/cgroup.h"

#include <algorithm>
#include <cstdint>
#include <fstream>
#include <sstream>

namespace anymetal::core {
namespace {

// The SDK's runtime compiles this file too, so it uses nothing else of the core.
std::string textOf(const std::string& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

// Version 2 has "QUOTA PERIOD" or "max PERIOD" in one file. Version 1 has two, with -1 for none.
std::optional<unsigned> quotaOf(const std::string& folder) {
  std::string text;
  for (const char* name : {"/cpu.max", "/cpu.cfs_quota_us", "/cpu.cfs_period_us"}) {
    text += textOf(folder + name) + " ";
  }
  int64_t quota = 0;
  int64_t period = 0;
  std::istringstream(text) >> quota >> period;
  if (quota <= 0 || period <= 0) return std::nullopt;
  return static_cast<unsigned>((quota + period - 1) / period);
}

}  // namespace

std::optional<unsigned> processorQuota(const std::string& root) {
  std::optional<unsigned> least;
  std::istringstream lines(textOf(root + "/proc/self/cgroup"));
  std::string number, controllers, group;
  while (getline(lines, number, ':') && getline(lines, controllers, ':') && getline(lines, group)) {
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos) {
      continue;
    }
    // A parent's quota binds too, and a container may see its own group as the topmost.
    const std::string mount =
        root + (controllers.empty() ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu");
    for (size_t end = group.size(); end != std::string::npos;
         end = end ? group.rfind('/', end - 1) : std::string::npos) {
      if (const auto quota = quotaOf(mount + group.substr(0, end))) {
        least = std::min(least.value_or(*quota), *quota);
      }
    }
  }
  return least;
}

}  // namespace anymetal::core
