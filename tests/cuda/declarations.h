// With what test_driver.py appends, this holds our declarations of the driver against NVIDIA's.
#include <cuda.h>

#include <type_traits>
#include <utility>

#include "backends/cuda/driver.h"

using namespace anymetal::cuda;

// Newer headers declare only a later form of it. Drivers export every form.
#undef cuStreamGetCaptureInfo_v2
extern "C" CUresult cuStreamGetCaptureInfo_v2(CUstream, CUstreamCaptureStatus*, cuuint64_t*,
                                              CUgraph*, const CUgraphNode**, size_t*);
#undef cuGraphAddKernelNode
extern "C" CUresult cuGraphAddKernelNode(CUgraphNode*, CUgraph, const CUgraphNode*, size_t,
                                         const CUDA_KERNEL_NODE_PARAMS_v1*);
#undef cuGraphExecKernelNodeSetParams
extern "C" CUresult cuGraphExecKernelNodeSetParams(CUgraphExec, CUgraphNode,
                                                   const CUDA_KERNEL_NODE_PARAMS_v1*);

template <typename Ours, typename Theirs>
constexpr bool isAlike() {
  if constexpr (std::is_same_v<Ours, Theirs>) {
    return true;
  } else if constexpr (std::is_pointer_v<Ours> && std::is_pointer_v<Theirs>) {
    return isAlike<std::remove_pointer_t<Ours>, std::remove_pointer_t<Theirs>>();
  } else if constexpr (std::is_enum_v<Theirs>) {
    return std::is_same_v<Ours, int> && sizeof(Theirs) == sizeof(int);
  } else {
    using Both = std::pair<Ours, Theirs>;
    return std::is_same_v<Both, std::pair<const PoolProperties, const CUmemPoolProps>> ||
           std::is_same_v<Both, std::pair<const KernelNode, const CUDA_KERNEL_NODE_PARAMS_v1>>;
  }
}

template <typename... Ours, typename... Theirs>
constexpr bool agree(Result (*)(Ours...), CUresult (*)(Theirs...)) {
  return (isAlike<Ours, Theirs>() && ...);
}

static_assert(sizeof(PoolProperties) == sizeof(CUmemPoolProps));
static_assert(offsetof(PoolProperties, handleTypes) == offsetof(CUmemPoolProps, handleTypes));
static_assert(offsetof(PoolProperties, locationType) == offsetof(CUmemPoolProps, location.type));
static_assert(offsetof(PoolProperties, locationId) == offsetof(CUmemPoolProps, location.id));

static_assert(sizeof(KernelNode) == sizeof(CUDA_KERNEL_NODE_PARAMS_v1));
static_assert(offsetof(KernelNode, blockX) == offsetof(CUDA_KERNEL_NODE_PARAMS_v1, blockDimX));
static_assert(offsetof(KernelNode, sharedBytes) ==
              offsetof(CUDA_KERNEL_NODE_PARAMS_v1, sharedMemBytes));
static_assert(offsetof(KernelNode, parameters) ==
              offsetof(CUDA_KERNEL_NODE_PARAMS_v1, kernelParams));
