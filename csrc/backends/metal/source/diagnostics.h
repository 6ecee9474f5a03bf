// Reads the messages of Apple's compiler, which are in clang's format.
#pragma once

#include <anymetal/error.h>

#include <string>

namespace anymetal::metal {

// Metal may start them with "Compilation failed:" or "Compilation succeeded with:".
std::string withoutHeading(const std::string& messages);

// With the place of the first error, if it has one.
CompileError errorFromDiagnostics(const std::string& messages);

// Only the errors, reworded as warnings.
std::string errorsAsWarnings(const std::string& messages);

}  // namespace anymetal::metal
