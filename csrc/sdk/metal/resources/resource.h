// Buffers and textures, as commands see them and as the program does.
#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "core/device/texture.h"
#include "sdk/metal/resources/memory.h"
#include "sdk/metal/support/object.h"

namespace anymetal::sdk {

struct Resource;
using Resources = std::vector<std::shared_ptr<Resource>>;

// What a kernel can be allowed to reach through addresses: a resource, a heap or a residency set.
class Resident {
 public:
  virtual ~Resident() = default;
  virtual void listResources(Resources& into) = 0;
};

// A range of memory. Command buffers hold it, so it may outlive the program's object.
struct Resource final : Resident, std::enable_shared_from_this<Resource> {
  Resource(std::shared_ptr<Memory> whole, uint64_t from, uint64_t count)
      : memory(std::move(whole)), offset(from), bytes(count) {}

  void listResources(Resources& into) override { into.push_back(shared_from_this()); }

  core::BufferView forKernels() const { return {memory->forKernels(), offset, bytes}; }
  core::BufferView forCopies() const { return {memory->forCopies(), offset, bytes}; }

  const std::shared_ptr<Memory> memory;
  const uint64_t offset;
  const uint64_t bytes;
  std::shared_ptr<const core::Texture> texture;  // null for a buffer
  bool isTracked = true;                         // a Mac orders the encoders that bind it
  MTLTextureUsage usage = MTLTextureUsageUnknown;
  std::shared_ptr<void> claim;  // on its range of a heap, or on the resource that it is a view of
  std::atomic<bool> isReleased{false};  // by the program
};

inline MTLStorageMode storageModeOf(MTLResourceOptions options) {
  return static_cast<MTLStorageMode>((options & MTLResourceStorageModeMask) >>
                                     MTLResourceStorageModeShift);
}

inline MTLCPUCacheMode cacheModeOf(MTLResourceOptions options) {
  return static_cast<MTLCPUCacheMode>(options & MTLResourceCPUCacheModeMask);
}

inline MTLHazardTrackingMode trackingModeOf(MTLResourceOptions options) {
  return static_cast<MTLHazardTrackingMode>((options & MTLResourceHazardTrackingModeMask) >>
                                            MTLResourceHazardTrackingModeShift);
}

inline MTLResourceOptions optionsOf(MTLStorageMode storage, MTLCPUCacheMode cache,
                                    MTLHazardTrackingMode tracking) {
  return storage << MTLResourceStorageModeShift | cache |
         tracking << MTLResourceHazardTrackingModeShift;
}

// Null if it cannot be had, with the reason printed.
std::shared_ptr<Memory> allocateMemory(SEL method, uint64_t bytes, MTLResourceOptions options);

}  // namespace anymetal::sdk

// The properties of whatever has MTLResourceOptions.
@interface AnymetalAllocation : AnymetalObject
@property MTLResourceOptions resourceOptions;
@property(readonly) MTLStorageMode storageMode;
@property(readonly) MTLCPUCacheMode cpuCacheMode;
@property(readonly) MTLHazardTrackingMode hazardTrackingMode;
- (MTLPurgeableState)setPurgeableState:(MTLPurgeableState)state;
- (std::shared_ptr<anymetal::sdk::Resident>)resident;  // null if it has no memory
@end

@interface AnymetalResource : AnymetalAllocation <MTLResource> {
 @public
  std::shared_ptr<anymetal::sdk::Resource> resource;
}
@property id<MTLHeap> heap;
@property NSUInteger heapOffset;
- (instancetype)initWithResource:(std::shared_ptr<anymetal::sdk::Resource>)made
                         options:(MTLResourceOptions)options;
@end

@interface AnymetalBuffer : AnymetalResource <MTLBuffer>
@end

namespace anymetal::sdk {

inline const std::shared_ptr<Resource>& resourceOf(__unsafe_unretained id<MTLResource> object) {
  return static_cast<AnymetalResource*>(object)->resource;
}

// Whatever has memory is returned retained, so that no autorelease pool holds that back.
NS_RETURNS_RETAINED id<MTLBuffer> newBuffer(SEL method, const void* bytes, uint64_t length,
                                            MTLResourceOptions options);
NS_RETURNS_RETAINED id<MTLBuffer> borrowBuffer(SEL method, void* bytes, uint64_t length,
                                               MTLResourceOptions options,
                                               void (^deallocator)(void*, NSUInteger));
id<MTLResidencySet> newResidencySet(MTLResidencySetDescriptor* descriptor);

// Of a resource, a heap or a residency set. Null for anything else that a set may hold.
std::shared_ptr<Resident> residentOf(id object);

}  // namespace anymetal::sdk
