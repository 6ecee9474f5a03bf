#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <chrono>

#include "core/support/processors_linux.h"
#include "core/support/system.h"

namespace anymetal::core {

const char* systemName() { return "linux"; }

std::string userCacheFolder() {
  std::string named = environmentVariable("XDG_CACHE_HOME");
  if (!named.empty() && named[0] == '/') return named;
  const std::string home = environmentVariable("HOME");
  return home.empty() ? "" : home + "/.cache";
}

char** environmentBlock() { return environ; }

int64_t modifiedNanoseconds(const struct stat& status) {
  return status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec;
}

unsigned usableProcessors() { return countProcessors(); }

double monotonicSeconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

uint64_t threadNumber() { return static_cast<uint64_t>(syscall(SYS_gettid)); }

bool isMainThread() { return threadNumber() == static_cast<uint64_t>(getpid()); }

std::pair<File, File> makeSocketPair() {
  std::array<int, 2> ends = {-1, -1};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) return {};
  return {File(ends[0]), File(ends[1])};
}

ssize_t sendQuietly(const File& socket, std::string_view data) {
  return send(socket.get(), data.data(), data.size(), MSG_NOSIGNAL);
}

std::pair<File, std::string> makeMemoryFile() {
  File file(memfd_create("anymetal-kernel", MFD_CLOEXEC));
  // dlopen takes a path that it has seen for a library that it already has, and descriptors are
  // reused. So a serial number is spelled into the path, in steps that lead nowhere.
  static std::atomic<uint64_t> serial{0};
  std::string path = "/proc/self/fd/";
  for (uint64_t bits = ++serial; bits; bits >>= 1) path += (bits & 1) ? "./" : "/";
  path += std::to_string(file.get());
  if (!file || !exists(path)) return {};
  return {std::move(file), path};
}

}  // namespace anymetal::core
