#include "sdk/metal/device/capture.h"

#include <anymetal/error.h>

#include <atomic>
#include <cstring>
#include <mutex>
#include <optional>

#include "core/capture/capture.h"
#include "core/device/binding.h"
#include "core/support/fork.h"
#include "core/support/system.h"
#include "sdk/metal/commands/scheduler.h"
#include "sdk/metal/pipelines/reflection.h"
#include "sdk/metal/support/object.h"

using namespace anymetal;
using namespace anymetal::sdk;

namespace {

struct Current {
  std::mutex mutex;  // held for a whole dispatch, so that no other changes its memory meanwhile
  std::unique_ptr<core::DispatchCapture> capture;
};

std::atomic<bool> isRecording{false};

// A program usually stops a capture right after its commit.
void stopRecording() {
  Scheduler::waitForAll();
  auto& current = core::perProcess<Current>();
  isRecording = false;
  const std::scoped_lock lock(current.mutex);
  try {
    if (const auto capture = std::move(current.capture)) capture->finish();
  } catch (const Error& error) {
    print(error.what());
  }
}

// What a word of an argument buffer stands for. Its type is null if the kernel declares it as a
// number, which it may still cast.
std::optional<core::Binding> resolve(uint64_t word, const core::Type* type,
                                     const std::vector<core::Binding>& resident) {
  const TypeKind kind = type ? type->kind : TypeKind::kPointer;
  for (core::Binding each : resident) {
    each.offset = each.texture ? 0 : word - each.view.address();
    if (each.texture ? kind == TypeKind::kTexture && each.texture->id == word
                     : kind == TypeKind::kPointer && each.offset < each.view.bytes) {
      return each;
    }
  }
  return std::nullopt;
}

// A replay has other addresses, so each argument buffer becomes a table, which names what it holds.
// Nothing if one cannot be.
std::optional<core::Bindings> withTables(core::Queue& queue, const core::Dispatch& dispatch) {
  constexpr uint64_t kLargestTable = 1 << 20;
  constexpr uint64_t kWord = sizeof(uint64_t);
  const core::Kernel& kernel = dispatch.pipeline.kernel();
  const core::Facts& facts = dispatch.pipeline.facts();
  core::Bindings bindings = dispatch.bindings;
  const std::vector<core::Binding>* resident = nullptr;
  for (const core::Parameter& parameter : kernel.parameters) {
    if (!parameter.isBuffer()) continue;
    if (const auto* list = std::exchange(bindings.buffers[parameter.index].resident, nullptr)) {
      resident = list;
    }
  }
  for (size_t position = 0; resident && position < kernel.parameters.size(); ++position) {
    const core::Parameter& parameter = kernel.parameters[position];
    if (!parameter.isBuffer() || !facts.used[position]) continue;
    core::Binding& binding = bindings.buffers[parameter.index];
    const bool isTyped = holdsHandles(parameter.type);
    const uint64_t room = binding.view.bytes - binding.offset;
    const uint64_t bytes = parameter.reference ? parameter.type.size : room;
    if (facts.written[position] || bytes > std::min(room, kLargestTable)) {
      if (isTyped && room > 0) return std::nullopt;
      continue;
    }
    std::string contents(bytes, '\0');
    queue.copy(binding.view.part(binding.offset, bytes),
               core::BufferView::ofHost(contents.data(), bytes));
    core::Members members;
    for (uint64_t at = 0; at + kWord <= bytes; at += kWord) {
      uint64_t word = 0;
      std::memcpy(&word, &contents[at], kWord);
      const core::Type* type = core::handleAt(parameter.type, at / kWord);
      std::optional<core::Binding> member = resolve(word, type, *resident);
      if (member && type && type->target && holdsHandles(*type->target)) return std::nullopt;
      if (member) members.emplace_back(at, std::move(*member));
    }
    if (members.empty()) continue;
    binding = core::makeArgumentBuffer(kernel, &parameter, contents, std::move(members));
  }
  return bindings;
}

BOOL fail(NSError** error, MTLCaptureError code, std::string_view text) {
  setError(error, makeError(MTLCaptureErrorDomain, static_cast<NSUInteger>(code), text));
  return NO;
}

}  // namespace

void sdk::dispatchOrCapture(core::Queue& queue, const core::Dispatch& dispatch) {
  if (isRecording.load(std::memory_order_relaxed)) {
    auto& current = core::perProcess<Current>();
    const std::scoped_lock lock(current.mutex);
    if (current.capture) {
      if (const std::optional<core::Bindings> bindings = withTables(queue, dispatch)) {
        core::Dispatch saved{dispatch.pipeline, *bindings, dispatch.grid, dispatch.function};
        saved.footprint = dispatch.footprint;
        return current.capture->dispatch(queue, saved);
      }
      printOnce(core::concat("the capture leaves out ", dispatch.pipeline.kernel().name,
                             "(), whose argument buffers are nested, written or very large"));
    }
  }
  queue.dispatch(dispatch);
}

@implementation MTLCaptureDescriptor
- (instancetype)init {
  self = [super init];
  _destination = MTLCaptureDestinationDeveloperTools;
  return self;
}

- (id)copyWithZone:(NSZone*)zone {
  MTLCaptureDescriptor* copy = [MTLCaptureDescriptor new];
  copy.captureObject = _captureObject;
  copy.destination = _destination;
  copy.outputURL = _outputURL;
  return copy;
}
@end

@interface AnymetalCaptureScope : AnymetalObject <MTLCaptureScope>
@property id<MTLCommandQueue> commandQueue;
@end

@interface MTLCaptureManager ()
@property id captured;  // nil unless it is capturing
@end

@implementation AnymetalCaptureScope
- (void)beginScope {
  if (MTLCaptureManager.sharedCaptureManager.captured != self) return;
  Scheduler::waitForAll();
  isRecording = true;
}

- (void)endScope {
  MTLCaptureManager* manager = MTLCaptureManager.sharedCaptureManager;
  if (manager.captured == self) [manager stopCapture];
}
@end

@implementation MTLCaptureManager
+ (MTLCaptureManager*)sharedCaptureManager {
  [[clang::no_destroy]] static MTLCaptureManager* const shared = [self new];
  return shared;
}

- (BOOL)isCapturing {
  return self.captured != nil;
}

- (id<MTLCaptureScope>)newCaptureScopeWithDevice:(id<MTLDevice>)device {
  return [AnymetalCaptureScope new];
}

- (id<MTLCaptureScope>)newCaptureScopeWithCommandQueue:(id<MTLCommandQueue>)queue {
  AnymetalCaptureScope* made = [AnymetalCaptureScope new];
  made.commandQueue = queue;
  return made;
}

- (BOOL)supportsDestination:(MTLCaptureDestination)destination {
  const auto isOn = [](const char* name) { return core::environmentVariable(name) == "1"; };
  return destination == MTLCaptureDestinationGPUTraceDocument &&
         (isOn("MTL_CAPTURE_ENABLED") || isOn("METAL_CAPTURE_ENABLED"));
}

- (BOOL)startCaptureWithDescriptor:(MTLCaptureDescriptor*)descriptor error:(NSError**)error {
  setError(error, nil);
  if (![self supportsDestination:descriptor.destination]) {
    return fail(
        error, MTLCaptureErrorNotSupported,
        "a capture needs MTL_CAPTURE_ENABLED=1, and a GPU trace document as its destination");
  }
  const std::string path = textOf(descriptor.outputURL.path);
  auto& current = core::perProcess<Current>();
  if (self.isCapturing) return fail(error, MTLCaptureErrorAlreadyCapturing, "Already capturing.");
  if (!descriptor.captureObject || path.empty() || core::exists(path)) {
    return fail(error, MTLCaptureErrorInvalidDescriptor,
                "a capture needs an object, and an output URL at which there is no file yet");
  }
  Scheduler::waitForAll();
  try {
    const std::scoped_lock lock(current.mutex);
    current.capture = std::make_unique<core::DispatchCapture>(path);
  } catch (const Error& thrown) {
    return fail(error, MTLCaptureErrorInvalidDescriptor, thrown.what());
  }
  callAtExit(stopRecording);
  self.captured = descriptor.captureObject;
  isRecording = ![descriptor.captureObject isKindOfClass:[AnymetalCaptureScope class]];
  return YES;
}

- (void)stopCapture {
  if (self.isCapturing) stopRecording();
  self.captured = nil;
}
@end
