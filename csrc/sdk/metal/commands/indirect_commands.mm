#include "sdk/metal/commands/indirect_commands.h"

#include <anymetal/error.h>

#include <algorithm>

#include "sdk/metal/commands/executor.h"

using namespace anymetal;
using namespace anymetal::sdk;
using core::ResourceKind;

void IndirectCommand::set(Setting setting) {
  const auto found = std::find_if(settings.begin(), settings.end(),
                                  [&](const Setting& old) { return old.place == setting.place; });
  (found == settings.end() ? settings.emplace_back() : *found) = std::move(setting);
}

void IndirectCommands::run(SEL method, Executor& executor, const Inherited& inherited,
                           NSRange range) const {
  if (!fits(range.location, range.length, commands.size())) {
    throw ArgumentError(
        describeCall(method, "the range must lie within the indirect command buffer"));
  }
  const bool inheritsPipeline = descriptor.inheritPipelineState;
  const bool inheritsBuffers = descriptor.inheritBuffers;
  std::vector<Argument> arguments;
  if (!inherited.isConcurrent) executor.barrier();
  for (NSUInteger i = range.location; i < NSMaxRange(range); ++i) {
    const IndirectCommand& command = commands[i];
    if (command.hasBarrier) executor.barrier();
    if (!command.grid) continue;
    const Pipeline* pipeline = inheritsPipeline ? inherited.pipeline : command.pipeline.get();
    if (!pipeline) {
      throw ArgumentError(describeCall(method, core::concat("command ", i, " has no pipeline")));
    }
    const std::optional<core::Grid> grid = resolveGrid(method, *pipeline, *command.grid);
    if (!grid) continue;
    arguments.clear();
    for (const Slot& slot : pipeline->slots) {
      const bool inherits = inheritsBuffers && slot.kind == ResourceKind::kBuffer;
      arguments.push_back(inherits ? (*inherited.table)[slot.place] : Argument{});
      for (const IndirectCommand::Setting& setting : command.settings) {
        if (!inherits && setting.place == slot.place) arguments.back() = setting.argument;
      }
    }
    checkArguments(method, *pipeline, arguments.data());
    executor.dispatch({pipeline, arguments.data(), inherited.residents, *grid, true});
  }
}

@implementation MTLIndirectCommandBufferDescriptor
- (instancetype)init {
  self = [super init];
  _maxKernelThreadgroupMemoryBindCount = core::kMaxBindings;
  return self;
}

- (id)copyWithZone:(NSZone*)zone {
  MTLIndirectCommandBufferDescriptor* copy = [MTLIndirectCommandBufferDescriptor new];
  copy.commandTypes = _commandTypes;
  copy.inheritPipelineState = _inheritPipelineState;
  copy.inheritBuffers = _inheritBuffers;
  copy.maxKernelBufferBindCount = _maxKernelBufferBindCount;
  copy.maxKernelThreadgroupMemoryBindCount = _maxKernelThreadgroupMemoryBindCount;
  return copy;
}
@end

@interface AnymetalIndirectCommand : NSObject <MTLIndirectComputeCommand> {
 @public
  std::shared_ptr<IndirectCommands> list;
  IndirectCommand* command;
}
@end

@implementation AnymetalIndirectCommand
- (void)setComputePipelineState:(id<MTLComputePipelineState>)state {
  require(state != nil, _cmd, "the pipeline must not be nil");
  validate(!list->descriptor.inheritPipelineState, _cmd, "these commands inherit their pipeline");
  validate(state.supportIndirectCommandBuffers, _cmd,
           "the pipeline must be made with supportIndirectCommandBuffers");
  command->pipeline = pipelineOf(state);
}

- (void)setKernelBuffer:(id<MTLBuffer>)buffer offset:(NSUInteger)offset atIndex:(NSUInteger)index {
  if (!checkIndex(_cmd, index, ResourceKind::kBuffer)) return;
  validate(!list->descriptor.inheritBuffers, _cmd, "these commands inherit their buffers");
  validate(index < list->descriptor.maxKernelBufferBindCount, _cmd,
           "the index must be less than maxKernelBufferBindCount");
  IndirectCommand::Setting setting{
      static_cast<unsigned>(index), {Argument::Kind::kNil, 0, {}, 0}, {}};
  if (buffer) {
    setting.resource = resourceOf(buffer);
    setting.argument = {Argument::Kind::kResource,
                        0,
                        {setting.resource.get()},
                        checkedOffset(_cmd, offset, buffer.length)};
  }
  command->set(std::move(setting));
}

- (void)setThreadgroupMemoryLength:(NSUInteger)length atIndex:(NSUInteger)index {
  if (checkIndex(_cmd, index, ResourceKind::kThreadgroupMemory)) {
    command->set({kFirstLength + static_cast<unsigned>(index), lengthArgument(_cmd, length), {}});
  }
}

- (void)concurrentDispatchThreadgroups:(MTLSize)groups threadsPerThreadgroup:(MTLSize)size {
  validate(list->descriptor.commandTypes & MTLIndirectCommandTypeConcurrentDispatch, _cmd,
           "commandTypes must have MTLIndirectCommandTypeConcurrentDispatch");
  command->grid = {groups, size, true};
}

- (void)concurrentDispatchThreads:(MTLSize)threads threadsPerThreadgroup:(MTLSize)size {
  validate(list->descriptor.commandTypes & MTLIndirectCommandTypeConcurrentDispatchThreads, _cmd,
           "commandTypes must have MTLIndirectCommandTypeConcurrentDispatchThreads");
  command->grid = {threads, size, false};
}

- (void)setBarrier {
  command->hasBarrier = true;
}
- (void)clearBarrier {
  command->hasBarrier = false;
}

- (void)reset {
  *command = {};
}
@end

@interface AnymetalIndirectCommandBuffer : AnymetalResource <MTLIndirectCommandBuffer> {
 @public
  std::shared_ptr<IndirectCommands> list;
}
@end

@implementation AnymetalIndirectCommandBuffer
- (NSUInteger)size {
  return list->commands.size();
}

- (id<MTLIndirectComputeCommand>)indirectComputeCommandAtIndex:(NSUInteger)index {
  require(index < self.size, _cmd, "there are ", self.size, " commands, got index ", index);
  validate(self.storageMode != MTLStorageModePrivate, _cmd,
           "the host cannot encode into a private indirect command buffer");
  AnymetalIndirectCommand* made = [AnymetalIndirectCommand new];
  made->list = list;
  made->command = &list->commands[index];
  return made;
}

- (void)resetWithRange:(NSRange)range {
  require(fits(range.location, range.length, self.size), _cmd, "there are ", self.size,
          " commands");
  std::fill_n(list->commands.data() + range.location, range.length, IndirectCommand());
}
@end

const std::shared_ptr<IndirectCommands>& sdk::commandsOf(id<MTLIndirectCommandBuffer> buffer) {
  return static_cast<AnymetalIndirectCommandBuffer*>(buffer)->list;
}

id<MTLIndirectCommandBuffer> sdk::newIndirectCommands(
    SEL method, MTLIndirectCommandBufferDescriptor* descriptor, uint64_t count,
    MTLResourceOptions options) {
  constexpr uint64_t kMostCommands = 1 << 24;
  constexpr MTLIndirectCommandType kDispatches =
      MTLIndirectCommandTypeConcurrentDispatch | MTLIndirectCommandTypeConcurrentDispatchThreads;
  if (descriptor.commandTypes & ~kDispatches || count == 0 || count > kMostCommands) {
    explainNil(method, core::concat("there must be 1 to ", kMostCommands,
                                    " commands, and only dispatches are supported"));
    return nil;
  }
  AnymetalIndirectCommandBuffer* made =
      [[AnymetalIndirectCommandBuffer alloc] initWithResource:nullptr options:options];
  made->list = std::make_shared<IndirectCommands>();
  made->list->commands.resize(count);
  made->list->descriptor = [descriptor copy];
  return made;
}
