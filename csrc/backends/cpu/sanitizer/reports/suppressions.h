// The findings that a project has chosen to live with. docs/reference/sanitizer.md has the format.
#pragma once

#include <anymetal/sanitizer.h>

#include <climits>
#include <string>
#include <vector>

namespace anymetal::sanitizer {

class Suppressions {
 public:
  // Those of the file that ANYMETAL_SUPPRESSIONS names, if any. Throws ArgumentError.
  Suppressions();

  // The text of the first rule that matches, or null.
  const std::string* find(const std::string& kernel, const Finding& finding) const;

 private:
  struct Rule {
    void set(const std::string& key, const std::string& value);
    bool covers(const Access& access) const;

    std::string text;
    std::string kind = "*";  // these four are patterns
    std::string kernel = "*";
    std::string variable = "*";
    std::string file = "*";
    unsigned firstLine = 0;
    unsigned lastLine = UINT_MAX;
  };

  void addLine(const std::string& line);

  std::vector<Rule> rules_;
};

}  // namespace anymetal::sanitizer
