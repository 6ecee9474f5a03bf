// Files that the user names by a variable, and that all processes of a test run add to.
#pragma once

#include <functional>
#include <string>

namespace anymetal::core {

// Empty if it is not set. A relative path keeps the meaning that it had at the first call.
std::string environmentPath(const char* name);

// Replaces the file's text with what `change` makes of it, while other processes wait. A file that
// is not there is made, with its folders, and starts empty. Throws Error.
void updateFile(const std::string& path, const std::function<std::string(std::string)>& change);

}  // namespace anymetal::core
