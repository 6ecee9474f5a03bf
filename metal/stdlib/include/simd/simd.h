#pragma once
#include <simd/matrix_types.h>
