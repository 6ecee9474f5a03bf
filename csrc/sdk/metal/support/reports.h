// What the framework prints because no call can return it, and the exit status that shows it.
#pragma once

#include <anymetal/sanitizer.h>

#include <cstdint>
#include <string>
#include <vector>

namespace anymetal::sdk {

void print(const std::string& text);
void printOnce(const std::string& text);

// A process that would exit with 0 exits with 1.
void failAtExit();

// Calls it at exit, unless that is the exit of a forked child.
void callAtExit(void (*work)());

// Prints the findings that are new, and fails the process at exit.
void reportFindings(const std::string& kernel, const std::vector<Finding>& findings);

// Why a command buffer failed. If the program never reads it, it is printed when it is destroyed,
// or at exit.
class Failure {
 public:
  Failure(uint64_t code, std::string text, size_t command);
  Failure(const Failure&) = delete;
  Failure& operator=(const Failure&) = delete;
  ~Failure();

  uint64_t code() const { return code_; }      // an MTLCommandBufferError
  size_t command() const { return command_; }  // the position of the one that failed
  const std::string& read() const;

  static void printUnread();

 private:
  void printAsUnread() const;

  const uint64_t code_;
  const std::string text_;
  const size_t command_;
};

}  // namespace anymetal::sdk
