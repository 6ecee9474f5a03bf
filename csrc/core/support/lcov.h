// Which lines and branches have run, in lcov's format for trace files.
#pragma once

#include <anymetal/export.h>

#include <map>
#include <optional>
#include <string>
#include <tuple>

namespace anymetal::core {

struct ANYMETAL_EXPORT Trace {
  struct File {
    std::string version;  // of its text
    std::map<unsigned, bool> lines;
    std::map<std::tuple<unsigned, unsigned, unsigned>, bool> branches;  // by line, column and arm
  };

  // Nothing if the text is not what print() gives.
  static std::optional<Trace> parse(const std::string& text);
  std::string print() const;

  // What was known of another version of a file is dropped.
  void add(const Trace& newer);

  // For people. It shows paths from the working folder.
  std::string table() const;
  double percentRun() const;  // of lines and branches together

  std::map<std::string, File> files;  // by path
};

}  // namespace anymetal::core
