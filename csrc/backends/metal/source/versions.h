// Which language version a shader is compiled at. Versions are as __METAL_VERSION__ spells them.
#pragma once

#include <string>

namespace anymetal::metal {

std::string spelled(unsigned version);  // such as "3.2"
unsigned newestLanguage(long macos);

struct ChosenVersion {
  unsigned number;
  std::string note;  // to follow an error, if the default was too new for this system
};

// `named` is 0 for the default. Throws CompileError if this macOS does not have it.
ChosenVersion chooseVersion(unsigned named, long macos);

}  // namespace anymetal::metal
