#include "core/kernel/checks.h"

#include <anymetal/error.h>

#include <algorithm>
#include <cctype>
#include <string>

#include "core/support/system.h"
#include "core/support/text.h"

namespace anymetal::core {

Checks withEnvironment(Checks checks) {
  const std::string given = environmentVariable("ANYMETAL_SANITIZE");
  std::string word = given;
  std::transform(word.begin(), word.end(), word.begin(),
                 [](unsigned char letter) { return static_cast<char>(std::tolower(letter)); });
  if (word == "1" || word == "true" || word == "on" || word == "yes") {
    checks.sanitize = true;
  } else if (!word.empty() && word != "0" && word != "false" && word != "off" && word != "no") {
    throw ArgumentError(concat("ANYMETAL_SANITIZE is 1 or 0, got '", given, "'"));
  }
  checks.sanitize = checks.sanitize || !environmentVariable("ANYMETAL_COVERAGE").empty();
  return checks;
}

}  // namespace anymetal::core
