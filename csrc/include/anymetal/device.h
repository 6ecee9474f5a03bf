#pragma once

#include <anymetal/export.h>

#include <string>
#include <vector>

namespace anymetal {

// The names of the devices that can run kernels here, the default one first. Beside a Mac's GPU,
// "cpu" is listed only if its compiler is installed; precompiled code runs there even if it is not.
ANYMETAL_EXPORT std::vector<std::string> devices();

// Waits for every command block that has ended. Throws KernelError if one of their kernels failed.
ANYMETAL_EXPORT void synchronize();

}  // namespace anymetal
