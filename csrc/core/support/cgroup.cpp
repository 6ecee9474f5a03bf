#include "core/support/cgroup.h"

#include <algorithm>
#include <cstdint>
#include <fstream>
#include <sstream>
#include <vector>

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

// The folders of this process's groups for one controller. A parent's limit binds too, and a
// container may see its own group as the topmost.
std::vector<std::string> groupFolders(const std::string& root, const std::string& controller) {
  std::vector<std::string> folders;
  std::istringstream lines(textOf(root + "/proc/self/cgroup"));
  std::string number, controllers, group;
  while (getline(lines, number, ':') && getline(lines, controllers, ':') && getline(lines, group)) {
    const bool hasIt = ("," + controllers + ",").find("," + controller + ",") != std::string::npos;
    if (!controllers.empty() && !hasIt) continue;
    const std::string mount = root + "/sys/fs/cgroup" + (hasIt ? "/" + controller : "");
    for (size_t end = group.size(); end != std::string::npos;
         end = end ? group.rfind('/', end - 1) : std::string::npos) {
      folders.push_back(mount + group.substr(0, end));
    }
  }
  return folders;
}

// The number that a file starts with, or that follows `key` at the start of one of its lines.
std::optional<uint64_t> numberIn(const std::string& text, const std::string& key = "") {
  const size_t at = ("\n" + text).find("\n" + key);
  uint64_t number = 0;
  if (at == std::string::npos || !(std::istringstream(text.substr(at + key.size())) >> number)) {
    return std::nullopt;
  }
  return number;
}

// The kernel drops cached files before it kills.
std::optional<uint64_t> spareMemoryOf(const std::string& folder) {
  std::optional<uint64_t> limit = numberIn(textOf(folder + "/memory.max"));
  const bool isVersion2 = limit.has_value();
  if (!isVersion2) limit = numberIn(textOf(folder + "/memory.limit_in_bytes"));
  constexpr uint64_t kUnlimited = uint64_t{1} << 60;
  if (!limit || *limit > kUnlimited) return std::nullopt;
  const char* usage = isVersion2 ? "/memory.current" : "/memory.usage_in_bytes";
  const uint64_t used = numberIn(textOf(folder + usage)).value_or(0);
  const std::string details = textOf(folder + "/memory.stat");
  uint64_t room = *limit;
  for (const char* files : {"active_file ", "inactive_file "}) {
    room += numberIn(details, std::string(isVersion2 ? "" : "total_") + files).value_or(0);
  }
  return room - std::min(room, used);
}

}  // namespace

std::optional<unsigned> processorQuota(const std::string& root) {
  std::optional<unsigned> least;
  for (const std::string& folder : groupFolders(root, "cpu")) {
    if (const auto quota = quotaOf(folder)) least = std::min(least.value_or(*quota), *quota);
  }
  return least;
}

std::optional<uint64_t> spareMemory(const std::string& root) {
  const std::string system = textOf(root + "/proc/meminfo");
  std::optional<uint64_t> least = numberIn(system, "MemAvailable:");
  if (least) least = (*least + numberIn(system, "SwapFree:").value_or(0)) * 1024;
  for (const std::string& folder : groupFolders(root, "memory")) {
    if (const auto spare = spareMemoryOf(folder)) least = std::min(least.value_or(*spare), *spare);
  }
  return least;
}

}  // namespace anymetal::core
