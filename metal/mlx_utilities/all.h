// The names that a body written for MLX's custom kernels may use without including anything.
// anymetal.metal_kernel puts this before the user's header. It keeps to what Apple's compiler
// takes.
#pragma once

#include <mlx_utilities/arithmetic.h>
#include <mlx_utilities/complex.h>
#include <mlx_utilities/indexing.h>
#include <mlx_utilities/shuffles.h>
#include <mlx_utilities/types.h>

#if __METAL_VERSION__ >= 310
#include <mlx_utilities/bfloat.h>
#endif

#define MTL_CONST constant
#define MLX_MTL_PRAGMA_UNROLL _Pragma("clang loop unroll(full)")
#define instantiate_kernel(label, function, ...) \
  template [[host_name(label)]] [[kernel]] decltype(function<__VA_ARGS__>) function<__VA_ARGS__>;

// Bodies that began as one of MLX's own kernels name its tuning constants.
#pragma clang diagnostic push
#pragma clang diagnostic ignored "-Wunused-variable"
constexpr constant int CROSS_ENTROPY_N_READS = 4, REDUCE_N_READS = 4, REDUCE_N_WRITES = 4,
                       RMS_N_READS = 4, SOFTMAX_N_READS = 4, MAX_REDUCE_SPECIALIZED_DIMS = 4,
                       RMS_LOOPED_LIMIT = 4096;
#pragma clang diagnostic pop
