#include "sdk/metal/support/reports.h"

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <set>
#include <utility>
#include <vector>

#include "backends/cpu/sanitizer/reports/report.h"
#include "core/support/fork.h"
#include "core/support/text.h"

namespace anymetal::sdk {
namespace {

struct Reports {
  std::mutex mutex;
  std::set<std::string> seen;
  std::vector<const Failure*> unread;
  std::vector<void (*)()> atExit;
  std::atomic<bool> hasFailed{false};
};

Reports& reports() { return core::perProcess<Reports>(); }

bool isNew(const std::string& key) {
  const std::scoped_lock lock(reports().mutex);
  return reports().seen.insert(key).second;
}

bool takeUnread(const Failure* failure) {
  const std::scoped_lock lock(reports().mutex);
  std::vector<const Failure*>& unread = reports().unread;
  const auto found = std::find(unread.begin(), unread.end(), failure);
  if (found == unread.end()) return false;
  unread.erase(found);
  return true;
}

// Registered this early, it runs after the program's own handlers, which may still use Metal. In
// glibc, a second call of exit() runs the handlers that are left, and its status counts.
[[gnu::constructor]] void watchExit() {
  on_exit(
      [](int status, void*) {
        Failure::printUnread();
        if (status == 0 && reports().hasFailed) std::exit(EXIT_FAILURE);
      },
      nullptr);
}

}  // namespace

void print(const std::string& text) {
  const std::string line = core::concat("anymetal: ", text, "\n");
  std::fwrite(line.data(), 1, line.size(), stderr);
}

void printOnce(const std::string& text) {
  if (isNew(text)) print(text);
}

void failAtExit() { reports().hasFailed = true; }

void callAtExit(void (*work)()) {
  const std::scoped_lock lock(reports().mutex);
  std::vector<void (*)()>& all = reports().atExit;
  if (std::find(all.begin(), all.end(), work) != all.end()) return;
  all.push_back(work);
  std::atexit([] {
    std::unique_lock taking(reports().mutex);
    if (reports().atExit.empty()) return;
    void (*const last)() = reports().atExit.back();
    reports().atExit.pop_back();
    taking.unlock();
    last();
  });
}

// The instantiations of one template have the same bug at the same place.
void reportFindings(const std::string& kernel, const std::vector<Finding>& findings) {
  for (const Finding& finding : findings) {
    failAtExit();
    const std::string place =
        finding.line ? core::concat(finding.file, ":", finding.line, finding.sourceLine) : kernel;
    if (isNew(finding.kind + place + finding.variable)) {
      print(sanitizer::reportOn(kernel, {finding}));
    }
  }
}

Failure::Failure(uint64_t code, std::string text, size_t command)
    : code_(code), text_(std::move(text)), command_(command) {
  const std::scoped_lock lock(reports().mutex);
  reports().unread.push_back(this);
}

Failure::~Failure() {
  if (takeUnread(this)) printAsUnread();
}

const std::string& Failure::read() const {
  takeUnread(this);
  return text_;
}

void Failure::printAsUnread() const {
  print("a command buffer failed, and the program did not read its error: " + text_);
}

void Failure::printUnread() {
  const std::scoped_lock lock(reports().mutex);
  for (const Failure* failure : std::exchange(reports().unread, {})) failure->printAsUnread();
}

}  // namespace anymetal::sdk
