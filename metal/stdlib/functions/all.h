// The standard library's functions, one file for each family.
#pragma once

// clang-format off
#include "overloads.h"
#include "math.h"
#include "common.h"
#include "integer.h"
#include "relational.h"
#include "geometric.h"
#include "matrix.h"
#include "curves.h"
#include "pack.h"
#include "synchronisation.h"
#include "atomic.h"
#include "simdgroup.h"
#include "simdgroup_matrix.h"
#include "intrinsics.h"
// clang-format on
