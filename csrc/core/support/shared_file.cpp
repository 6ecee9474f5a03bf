#include "core/support/shared_file.h"

#include <anymetal/error.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <map>
#include <optional>

#include "core/support/fork.h"
#include "core/support/system.h"
#include "core/support/text.h"

namespace anymetal::core {

std::string environmentPath(const char* name) {
  const std::string given = environmentVariable(name);
  if (given.empty()) return {};
  const BriefLock lock;
  static auto* const known = new std::map<std::string, std::string>;
  return known->try_emplace(given, absolute(given)).first->second;
}

void updateFile(const std::string& path, const std::function<std::string(std::string)>& change) {
  const auto check = [&](bool worked) {
    if (!worked) throw Error(concat("cannot write '", path, "': ", errorText(errno)));
  };
  std::error_code ignored;  // open() gives the reason
  std::filesystem::create_directories(parentOf(path), ignored);
  const File file(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
  check(static_cast<bool>(file));
  while (flock(file.get(), LOCK_EX) != 0) check(errno == EINTR);
  // A child that was forked meanwhile would keep the lock of a file that is only closed.
  const struct Unlock {
    int descriptor;
    ~Unlock() { flock(descriptor, LOCK_UN); }
  } unlock{file.get()};
  const std::optional<std::string> before = file.readAll();
  check(before.has_value());
  const std::string after = change(before.value_or(""));
  if (after == before) return;
  check(lseek(file.get(), 0, SEEK_SET) == 0 && file.writeAll(after) &&
        ftruncate(file.get(), static_cast<off_t>(after.size())) == 0);
}

}  // namespace anymetal::core
