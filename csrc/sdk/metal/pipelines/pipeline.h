// Pipelines, with all that a dispatch needs worked out in advance.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "core/library/function.h"
#include "sdk/metal/support/object.h"

namespace anymetal::sdk {

// An encoder keeps the indices of all kinds of resource in one table, in this order.
inline constexpr unsigned kFirstLength = core::kMaxBindings;
inline constexpr unsigned kFirstTexture = kFirstLength + core::kMaxBindings;
inline constexpr unsigned kFirstSampler = kFirstTexture + core::kMaxTextures;
inline constexpr unsigned kPlaces = kFirstSampler + core::kMaxSamplers;

// One index at which the kernel has a parameter.
struct Slot {
  const core::Parameter* parameter;  // of several, one that it uses
  core::ResourceKind kind;
  unsigned index;
  unsigned place;  // in an encoder's table
  bool isUsed;
  bool isWritten;
};

struct Pipeline {
  explicit Pipeline(std::shared_ptr<core::Function> opened);  // throws Error

  const std::shared_ptr<core::Function> function;
  core::Pipeline& code;
  const core::Kernel& kernel;
  core::Sizer sizer;
  const uint32_t threadgroupBytes;
  std::vector<Slot> slots;
  // If it may reach resident resources, the buffer index whose binding carries their list.
  std::optional<unsigned> residentCarrier;
  bool needsWholeSimdGroups = false;
  bool supportsIndirectCommands = false;
};

}  // namespace anymetal::sdk

@interface AnymetalPipeline : AnymetalObject <MTLComputePipelineState, MTLAllocation> {
 @public
  std::shared_ptr<const anymetal::sdk::Pipeline> pipeline;
}
@end

namespace anymetal::sdk {

inline const std::shared_ptr<const Pipeline>& pipelineOf(
    __unsafe_unretained id<MTLComputePipelineState> state) {
  return static_cast<AnymetalPipeline*>(state)->pipeline;
}

id<MTLComputePipelineState> newPipeline(SEL method, MTLComputePipelineDescriptor* descriptor,
                                        MTLPipelineOption options,
                                        MTLAutoreleasedComputePipelineReflection* reflection,
                                        NSError** error);

id<MTLBinaryArchive> newBinaryArchive(MTLBinaryArchiveDescriptor* descriptor, NSError** error);
bool isInArchives(MTLComputePipelineDescriptor* descriptor);

}  // namespace anymetal::sdk
