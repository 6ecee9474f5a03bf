// The file that clang is started on, before there is a shader. It gets as far as the last include,
// and waits there for the front end's text.
// clang-format off
#include "basics.h"
#include "/dev/stdin"
