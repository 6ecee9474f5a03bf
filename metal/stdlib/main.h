// The file that clang is started on, before there is a shader. It gets as far as the last line, and
// waits there for the front end's text.
#include "/dev/stdin"
#include "basics.h"
