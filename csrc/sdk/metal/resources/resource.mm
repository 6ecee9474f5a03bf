#include "sdk/metal/resources/resource.h"

#include <anymetal/error.h>

#include <utility>

#include "sdk/metal/resources/heap.h"
#include "sdk/metal/support/machine.h"
#include "sdk/metal/support/reports.h"
#include "sdk/metal/support/rules.h"

using namespace anymetal;
using namespace anymetal::sdk;

@implementation AnymetalAllocation {
  std::atomic<NSUInteger> _purgeable;  // 0 until it is set
}

- (MTLStorageMode)storageMode {
  return storageModeOf(_resourceOptions);
}
- (MTLCPUCacheMode)cpuCacheMode {
  return cacheModeOf(_resourceOptions);
}
- (MTLHazardTrackingMode)hazardTrackingMode {
  const MTLHazardTrackingMode mode = trackingModeOf(_resourceOptions);
  return mode == MTLHazardTrackingModeDefault ? MTLHazardTrackingModeTracked : mode;
}

// Volatile memory may be discarded, and never is.
- (MTLPurgeableState)setPurgeableState:(MTLPurgeableState)state {
  const NSUInteger before =
      state == MTLPurgeableStateKeepCurrent ? _purgeable.load() : _purgeable.exchange(state);
  return before != 0 ? static_cast<MTLPurgeableState>(before) : MTLPurgeableStateNonVolatile;
}

- (std::shared_ptr<Resident>)resident {
  return nullptr;
}
@end

@implementation AnymetalResource {
  BOOL _isAliasable;
}

- (instancetype)initWithResource:(std::shared_ptr<Resource>)made
                         options:(MTLResourceOptions)options {
  self = [super init];
  resource = std::move(made);
  self.resourceOptions = options;
  return self;
}

- (void)setResourceOptions:(MTLResourceOptions)options {
  super.resourceOptions = options;
  if (resource) resource->isTracked = self.hazardTrackingMode == MTLHazardTrackingModeTracked;
}

- (void)dealloc {
  if (resource) resource->isReleased = true;
}

- (std::shared_ptr<Resident>)resident {
  return resource;
}

- (NSUInteger)allocatedSize {
  return _heap ? sizeInHeap(resource->bytes).size : resource ? resource->bytes : 0;
}

- (void)makeAliasable {
  if (!validate(_heap && _heap.type == MTLHeapTypeAutomatic, _cmd,
                "only a resource of an automatic heap can be made aliasable")) {
    return;
  }
  _isAliasable = YES;
  resource->claim.reset();
}

- (BOOL)isAliasable {
  return _isAliasable || (_heap && _heap.type == MTLHeapTypePlacement);
}
@end

std::shared_ptr<Resident> sdk::residentOf(id object) {
  return [object respondsToSelector:@selector(resident)] ? [object resident] : nullptr;
}

// A managed buffer has one copy, as on Apple's own GPUs.
std::shared_ptr<Memory> sdk::allocateMemory(SEL method, uint64_t bytes,
                                            MTLResourceOptions options) {
  const MTLStorageMode mode = storageModeOf(options);
  if (!validate(bytes > 0, method, "the length must not be 0")) return nullptr;
  if (mode > MTLStorageModePrivate) {
    explainNil(method, "the storage mode must be shared, managed or private");
  } else if (bytes > machine().memoryBytes) {
    explainNil(method, core::concat(bytes, " bytes are more than maxBufferLength, which is ",
                                    machine().memoryBytes));
  } else {
    try {
      return std::make_shared<Memory>(
          bytes, mode == MTLStorageModePrivate ? core::Storage::kPrivate : core::Storage::kManaged);
    } catch (const std::exception& error) {
      print(error.what());
    }
  }
  return nullptr;
}
