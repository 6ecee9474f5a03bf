#include "sdk/metal/pipelines/pipeline.h"

#include <anymetal/error.h>

#include <algorithm>

#include "sdk/metal/pipelines/library.h"
#include "sdk/metal/pipelines/reflection.h"
#include "sdk/metal/support/machine.h"
#include "sdk/metal/support/reports.h"
#include "sdk/metal/support/rules.h"

using namespace anymetal;
using namespace anymetal::sdk;
using core::concat;

namespace {

// The specification leaves a constant without a value undefined, and programs that ship on Macs,
// such as llama.cpp, use one. So it is 0 here, with a warning, if the program has set any.
std::shared_ptr<Pipeline> specialise(Function function) {
  for (;;) {
    const std::shared_ptr<core::Function> opened = function.open();
    try {
      return std::make_shared<Pipeline>(opened);
    } catch (const CompileError& error) {
      if (function.constants.empty()) throw;
      const auto& all = opened->source().constantsOf(function.kernel);
      const auto describe = [](const core::Constant& constant) {
        return concat("uses function constant '", constant.name, "' (index ", constant.index,
                      "), which was given no value");
      };
      const auto missing = std::find_if(all.begin(), all.end(), [&](const core::Constant& each) {
        return !function.constants.count(each.index) &&
               std::string_view(error.what()).find(describe(each)) != std::string_view::npos;
      });
      if (missing == all.end()) throw;
      printOnce(concat("warning: kernel '", function.kernel, "' ", describe(*missing),
                       ". It is 0 here, and undefined on a Mac"));
      function.constants[missing->index] = std::string(missing->type.size, '\0');
    }
  }
}

unsigned firstPlaceOf(const core::Parameter& parameter) {
  if (parameter.isBuffer()) return 0;
  if (parameter.isThreadgroupMemory()) return kFirstLength;
  return parameter.isTexture() ? kFirstTexture : kFirstSampler;
}

}  // namespace

Pipeline::Pipeline(std::shared_ptr<core::Function> opened)
    : function(std::move(opened)),
      code(function->pipeline()),
      kernel(code.kernel()),
      sizer(kernel),
      threadgroupBytes(code.facts().threadgroupBytes) {
  if (threadgroupBytes > core::kMaxThreadgroupBytes) {
    throw Error(concat(kernel.name, "(): Threadgroup memory size (", threadgroupBytes,
                       ") exceeds the maximum threadgroup memory allowed (",
                       core::kMaxThreadgroupBytes, ")"));
  }
  const bool followsHandles = code.facts().loadsAddresses || code.facts().looksUpTextures;
  for (size_t position = 0; position < kernel.parameters.size(); ++position) {
    const core::Parameter& parameter = kernel.parameters[position];
    if (!parameter.resource) continue;
    const bool isUsed = code.facts().used[position];
    if (isUsed && parameter.isBuffer() &&
        (holdsHandles(parameter.type) || (followsHandles && !residentCarrier))) {
      residentCarrier = parameter.index;
    }
    for (unsigned index = parameter.index; index < parameter.index + parameter.indexCount();
         ++index) {
      const Slot slot{&parameter, *parameter.resource,
                      index,      firstPlaceOf(parameter) + index,
                      isUsed,     code.facts().written[position]};
      const auto same = std::find_if(slots.begin(), slots.end(),
                                     [&](const Slot& other) { return other.place == slot.place; });
      if (same == slots.end()) {
        slots.push_back(slot);
      } else if (isUsed && !same->isWritten) {
        *same = slot;
      }
    }
  }
}

@implementation MTLPipelineBufferDescriptor
- (id)copyWithZone:(NSZone*)zone {
  MTLPipelineBufferDescriptor* copy = [MTLPipelineBufferDescriptor new];
  copy.mutability = _mutability;
  return copy;
}
@end

// Mutability is a promise that only makes Apple's code faster.
@implementation MTLPipelineBufferDescriptorArray {
  MTLPipelineBufferDescriptor* _items[core::kMaxBindings];
}

- (MTLPipelineBufferDescriptor*)objectAtIndexedSubscript:(NSUInteger)index {
  require(index < core::kMaxBindings, _cmd, "there are ", core::kMaxBindings, " buffer indices");
  if (!_items[index]) _items[index] = [MTLPipelineBufferDescriptor new];
  return _items[index];
}

- (void)setObject:(MTLPipelineBufferDescriptor*)buffer atIndexedSubscript:(NSUInteger)index {
  self[index].mutability = buffer.mutability;
}

- (void)copyFrom:(MTLPipelineBufferDescriptorArray*)other {
  for (unsigned i = 0; i < core::kMaxBindings; ++i) _items[i] = [other->_items[i] copy];
}
@end

@implementation MTLComputePipelineDescriptor
- (instancetype)init {
  self = [super init];
  [self reset];
  return self;
}

- (void)reset {
  _label = nil;
  _computeFunction = nil;
  _threadGroupSizeIsMultipleOfThreadExecutionWidth = NO;
  _maxTotalThreadsPerThreadgroup = 0;
  _maxCallStackDepth = 1;
  _supportIndirectCommandBuffers = NO;
  _binaryArchives = nil;
  _buffers = [MTLPipelineBufferDescriptorArray new];
}

- (id)copyWithZone:(NSZone*)zone {
  MTLComputePipelineDescriptor* copy = [MTLComputePipelineDescriptor new];
  copy.label = _label;
  copy.computeFunction = _computeFunction;
  copy.threadGroupSizeIsMultipleOfThreadExecutionWidth =
      _threadGroupSizeIsMultipleOfThreadExecutionWidth;
  copy.maxTotalThreadsPerThreadgroup = _maxTotalThreadsPerThreadgroup;
  copy.maxCallStackDepth = _maxCallStackDepth;
  copy.supportIndirectCommandBuffers = _supportIndirectCommandBuffers;
  copy.binaryArchives = _binaryArchives;
  [copy.buffers copyFrom:_buffers];
  return copy;
}
@end

@implementation AnymetalPipeline
- (NSUInteger)maxTotalThreadsPerThreadgroup {
  return pipeline->sizer.maxThreads();
}
- (NSUInteger)threadExecutionWidth {
  return pipeline->code.executionWidth();
}
- (NSUInteger)staticThreadgroupMemoryLength {
  return pipeline->threadgroupBytes;
}
- (BOOL)supportIndirectCommandBuffers {
  return pipeline->supportsIndirectCommands;
}
- (MTLSize)requiredThreadsPerThreadgroup {
  const core::Extent size = pipeline->kernel.requiredGroupSize.value_or(core::Extent{});
  return {size[0], size[1], size[2]};
}
- (NSUInteger)allocatedSize {
  return 0;
}
@end

// It is specialised now. Its machine code depends on the dispatch, and is made for the first.
id<MTLComputePipelineState> sdk::newPipeline(SEL method, MTLComputePipelineDescriptor* descriptor,
                                             MTLPipelineOption options,
                                             MTLAutoreleasedComputePipelineReflection* reflection,
                                             NSError** error) {
  setError(error, nil);
  if (reflection) *reflection = nil;
  require(descriptor.computeFunction != nil, method, "computeFunction must not be nil");
  const Function& function = functionOf(descriptor.computeFunction);
  std::shared_ptr<Pipeline> pipeline;
  try {
    if (options & MTLPipelineOptionFailOnBinaryArchiveMiss && !isInArchives(descriptor)) {
      throw Error(concat(function.kernel, "(): the pipeline is in none of the binary archives"));
    }
    pipeline = specialise(function);
  } catch (const std::exception& thrown) {
    if (!error) print(thrown.what());
    function.library->noteThatErrorWasGiven();
    return failToCompile(error, MTLLibraryErrorCompileFailure, thrown.what());
  }
  // A kernel or a program that names a limit gets it, on a Mac too.
  const uint64_t named = descriptor.maxTotalThreadsPerThreadgroup
                             ? descriptor.maxTotalThreadsPerThreadgroup
                             : function.mostThreads;
  if (named) pipeline->sizer.nameLimit(named);
  pipeline->needsWholeSimdGroups = descriptor.threadGroupSizeIsMultipleOfThreadExecutionWidth;
  pipeline->supportsIndirectCommands = descriptor.supportIndirectCommandBuffers;
  if (reflection && options & (MTLPipelineOptionBindingInfo | MTLPipelineOptionBufferTypeInfo)) {
    *reflection = reflect(pipeline->kernel, pipeline->code.facts(),
                          (options & MTLPipelineOptionBufferTypeInfo) != 0);
  }
  AnymetalPipeline* made = [AnymetalPipeline new];
  made->pipeline = std::move(pipeline);
  made.label = descriptor.label;
  return made;
}
