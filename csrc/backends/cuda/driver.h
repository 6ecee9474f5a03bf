// The part of NVIDIA's driver API that we use. It is opened at run time, so no toolkit is needed.
// tests/cuda/test_declarations.py holds all of this against <cuda.h>.
#pragma once

#include <anymetal/error.h>

#include <cstddef>
#include <cstdint>
#include <string>

// NOLINTBEGIN(readability-identifier-naming): the driver's own names
struct CUctx_st;
struct CUevent_st;
struct CUfunc_st;
struct CUgraph_st;
struct CUgraphExec_st;
struct CUgraphNode_st;
struct CUmemPoolHandle_st;
struct CUmod_st;
struct CUstream_st;
struct CUuserObject_st;
// NOLINTEND(readability-identifier-naming)

namespace anymetal::cuda {

using Context = CUctx_st*;
using Event = CUevent_st*;
using Function = CUfunc_st*;
using Graph = CUgraph_st*;
using GraphExec = CUgraphExec_st*;
using GraphNode = CUgraphNode_st*;
using Module = CUmod_st*;
using Pool = CUmemPoolHandle_st*;
using Stream = CUstream_st*;
using UserObject = CUuserObject_st*;
using Address = unsigned long long;
using Result = int;

// Each is the driver's constant of that name.
inline constexpr Result kSuccess = 0;
inline constexpr Result kErrorNotReady = 600;
inline constexpr Result kErrorStreamCaptureImplicit = 906;
inline constexpr int kDeviceAttributeMultiprocessorCount = 16;
inline constexpr int kDeviceAttributeComputeCapabilityMajor = 75;
inline constexpr int kDeviceAttributeComputeCapabilityMinor = 76;
inline constexpr int kDeviceAttributePageableMemoryAccess = 88;
inline constexpr int kDeviceAttributeConcurrentManagedAccess = 89;
inline constexpr int kDeviceAttributeMaxSharedMemoryPerBlockOptin = 97;
inline constexpr int kDeviceAttributeMemoryPoolsSupported = 115;
inline constexpr int kPointerAttributeDeviceOrdinal = 9;
inline constexpr int kFuncAttributeMaxThreadsPerBlock = 0;
inline constexpr int kFuncAttributeLocalSizeBytes = 3;
inline constexpr int kFuncAttributeMaxDynamicSharedSizeBytes = 8;
inline constexpr int kJitMaxRegisters = 0;
inline constexpr int kJitErrorLogBuffer = 5;
inline constexpr int kJitErrorLogBufferSizeBytes = 6;
inline constexpr int kStreamCaptureStatusNone = 0;
inline constexpr int kStreamCaptureModeRelaxed = 2;
inline constexpr int kMemAllocationTypePinned = 1;
inline constexpr int kMemLocationTypeDevice = 1;
inline constexpr int kMempoolAttrReleaseThreshold = 4;
inline constexpr unsigned kStreamNonBlocking = 1;
inline constexpr unsigned kEventDisableTiming = 2;
inline constexpr unsigned kMemhostallocDevicemap = 2;
inline constexpr unsigned kMemhostregisterDevicemap = 2;
inline constexpr unsigned kMemAttachGlobal = 1;
inline constexpr unsigned kUserObjectNoDestructorSync = 1;
inline constexpr unsigned kGraphUserObjectMove = 1;
inline constexpr uintptr_t kStreamLegacy = 1;

struct PoolProperties {
  int allocationType;
  int handleTypes;
  int locationType;
  int locationId;
  uint64_t unused[9];
};

struct KernelNode {
  Function function;
  unsigned gridX, gridY, gridZ;
  unsigned blockX, blockY, blockZ;
  unsigned sharedBytes;
  void** parameters;
  void** extra;
};

// Our name, the exported symbol, and the parameters. All have been there since CUDA 11.4.
#define ANYMETAL_CUDA_FUNCTIONS(X)                                                                 \
  X(init, cuInit, unsigned)                                                                        \
  X(getErrorName, cuGetErrorName, Result, const char**)                                            \
  X(getErrorString, cuGetErrorString, Result, const char**)                                        \
  X(deviceGetCount, cuDeviceGetCount, int*)                                                        \
  X(deviceGet, cuDeviceGet, int*, int)                                                             \
  X(deviceGetAttribute, cuDeviceGetAttribute, int*, int, int)                                      \
  X(primaryContextRetain, cuDevicePrimaryCtxRetain, Context*, int)                                 \
  X(contextGetCurrent, cuCtxGetCurrent, Context*)                                                  \
  X(contextPush, cuCtxPushCurrent_v2, Context)                                                     \
  X(contextPop, cuCtxPopCurrent_v2, Context*)                                                      \
  X(contextSynchronize, cuCtxSynchronize, void)                                                    \
  X(moduleLoad, cuModuleLoadDataEx, Module*, const void*, unsigned, int*, void**)                  \
  X(moduleGetFunction, cuModuleGetFunction, Function*, Module, const char*)                        \
  X(functionGetAttribute, cuFuncGetAttribute, int*, int, Function)                                 \
  X(functionSetAttribute, cuFuncSetAttribute, Function, int, int)                                  \
  X(launch, cuLaunchKernel, Function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,  \
    unsigned, Stream, void**, void**)                                                              \
  X(pointerGetAttribute, cuPointerGetAttribute, void*, int, Address)                               \
  X(allocate, cuMemAlloc_v2, Address*, size_t)                                                     \
  X(allocateManaged, cuMemAllocManaged, Address*, size_t, unsigned)                                \
  X(memoryInfo, cuMemGetInfo_v2, size_t*, size_t*)                                                 \
  X(free, cuMemFree_v2, Address)                                                                   \
  X(poolCreate, cuMemPoolCreate, Pool*, const PoolProperties*)                                     \
  X(poolSetAttribute, cuMemPoolSetAttribute, Pool, int, void*)                                     \
  X(allocateFromPool, cuMemAllocFromPoolAsync, Address*, size_t, Pool, Stream)                     \
  X(freeAsync, cuMemFreeAsync, Address, Stream)                                                    \
  X(hostAllocate, cuMemHostAlloc, void**, size_t, unsigned)                                        \
  X(hostGetDevicePointer, cuMemHostGetDevicePointer_v2, Address*, void*, unsigned)                 \
  X(hostFree, cuMemFreeHost, void*)                                                                \
  X(hostRegister, cuMemHostRegister_v2, void*, size_t, unsigned)                                   \
  X(hostUnregister, cuMemHostUnregister, void*)                                                    \
  X(copy, cuMemcpyAsync, Address, Address, size_t, Stream)                                         \
  X(copyIn, cuMemcpyHtoDAsync_v2, Address, const void*, size_t, Stream)                            \
  X(copyOut, cuMemcpyDtoHAsync_v2, void*, Address, size_t, Stream)                                 \
  X(fill, cuMemsetD8Async, Address, unsigned char, size_t, Stream)                                 \
  X(streamCreate, cuStreamCreate, Stream*, unsigned)                                               \
  X(streamDestroy, cuStreamDestroy_v2, Stream)                                                     \
  X(streamQuery, cuStreamQuery, Stream)                                                            \
  X(streamSynchronize, cuStreamSynchronize, Stream)                                                \
  X(streamWaitEvent, cuStreamWaitEvent, Stream, Event, unsigned)                                   \
  X(streamIsCapturing, cuStreamIsCapturing, Stream, int*)                                          \
  X(streamGetCaptureInfo, cuStreamGetCaptureInfo_v2, Stream, int*, uint64_t*, Graph*,              \
    const GraphNode**, size_t*)                                                                    \
  X(exchangeCaptureMode, cuThreadExchangeStreamCaptureMode, int*)                                  \
  X(userObjectCreate, cuUserObjectCreate, UserObject*, void*, void (*)(void*), unsigned, unsigned) \
  X(graphRetainUserObject, cuGraphRetainUserObject, Graph, UserObject, unsigned, unsigned)         \
  X(graphCreate, cuGraphCreate, Graph*, unsigned)                                                  \
  X(graphDestroy, cuGraphDestroy, Graph)                                                           \
  X(graphAddKernelNode, cuGraphAddKernelNode, GraphNode*, Graph, const GraphNode*, size_t,         \
    const KernelNode*)                                                                             \
  X(graphInstantiate, cuGraphInstantiateWithFlags, GraphExec*, Graph, unsigned long long)          \
  X(graphUpdateKernelNode, cuGraphExecKernelNodeSetParams, GraphExec, GraphNode,                   \
    const KernelNode*)                                                                             \
  X(graphLaunch, cuGraphLaunch, GraphExec, Stream)                                                 \
  X(graphExecDestroy, cuGraphExecDestroy, GraphExec)                                               \
  X(eventCreate, cuEventCreate, Event*, unsigned)                                                  \
  X(eventDestroy, cuEventDestroy_v2, Event)                                                        \
  X(eventRecord, cuEventRecord, Event, Stream)                                                     \
  X(eventQuery, cuEventQuery, Event)                                                               \
  X(eventSynchronize, cuEventSynchronize, Event)                                                   \
  X(eventElapsedTime, cuEventElapsedTime, float*, Event, Event)

struct Driver {
#define ANYMETAL_DECLARE(name, symbol, ...) Result (*name)(__VA_ARGS__) = nullptr;
  ANYMETAL_CUDA_FUNCTIONS(ANYMETAL_DECLARE)
#undef ANYMETAL_DECLARE

  int deviceCount = 0;
  std::string whyNone;  // if that is 0
};

// Opens and initialises the driver the first time. Its functions are there if it has a device.
const Driver& driver();

// The driver does not survive a fork. This is true in the child of a process that had started it.
bool isLostToFork();
void requireOwnProcess();  // throws Error there

class DriverError : public KernelError {
 public:
  using KernelError::KernelError;
};

// Calls `work`, and puts the kernel's name before what the driver has to say against it.
template <typename Work>
auto blaming(const std::string& kernel, Work work) {
  try {
    return work();
  } catch (const DriverError& error) {
    throw KernelError(kernel + "(): " + error.what());
  }
}

// Throws DriverError unless the result is a success. `action` is as in "cannot launch".
[[noreturn]] void fail(Result result, const char* action, const std::string& detail = {});
inline void check(Result result, const char* action) {
  if (result != kSuccess) fail(result, action);
}

// The driver passes numbers and special streams as pointers.
template <typename T = void>
T* asPointer(uintptr_t number) {
  return reinterpret_cast<T*>(number);  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace anymetal::cuda
