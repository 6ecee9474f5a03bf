#include <anymetal/error.h>

#include <array>
#include <cstring>
#include <new>

#include "sdk/metal/commands/command_buffer.h"
#include "sdk/metal/commands/executor.h"
#include "sdk/metal/commands/indirect_commands.h"
#include "sdk/metal/resources/texture.h"

using namespace anymetal;
using namespace anymetal::sdk;
using core::ResourceKind;

namespace {

constexpr uint64_t kMostBytes = 4096;
constexpr Argument kNil = {Argument::Kind::kNil, 0, {}, 0};

bool checkIndirectBuffer(Recording& recording, SEL method, id<MTLBuffer> buffer, uint64_t offset,
                         uint64_t bytes) {
  return recording.check(buffer && offset % 4 == 0 && fits(offset, bytes, buffer.length), method,
                         "the indirect buffer must have ", bytes,
                         " bytes from the offset on, which must be a multiple of 4");
}

}  // namespace

@implementation AnymetalComputeEncoder {
  const Pipeline* _pipeline;
  Residents* _residents;
  ArgumentTable _table;
  bool _isConcurrent;  // whether a dispatch may now start before the last one has ended
}

// For the next dispatch, or list of indirect commands.
- (bool)takeConcurrency {
  return std::exchange(_isConcurrent, _dispatchType == MTLDispatchTypeConcurrent);
}

- (Residents&)residents {
  if (!_residents) {
    const auto made = std::make_shared<Residents>();
    _residents = made.get();
    recording->hold(made);
  }
  return *_residents;
}

- (void)setComputePipelineState:(__unsafe_unretained id<MTLComputePipelineState>)state {
  Recording& open = recordingOf(self, _cmd);
  require(state != nil, _cmd, "the pipeline must not be nil");
  if (_pipeline == pipelineOf(state).get()) return;
  _pipeline = pipelineOf(state).get();
  open.hold(pipelineOf(state));
}

- (void)setBytes:(const void*)bytes length:(NSUInteger)length atIndex:(NSUInteger)index {
  Recording& open = recordingOf(self, _cmd);
  if (!checkIndex(_cmd, index, ResourceKind::kBuffer)) return;
  _table[index] = kNil;
  if (!validate(bytes && length > 0, _cmd, "there must be bytes")) return;
  // Apple's GPUs take somewhat more, and Apple's driver ends the process beyond that.
  validate(length <= kMostBytes, _cmd, "the length must be at most ", kMostBytes, ", got ", length);
  if (!open.check(length <= 8 * kMostBytes, _cmd, length, " bytes are too many: use a buffer"))
    return;
  _table[index] = {Argument::Kind::kBytes, static_cast<uint32_t>(length), {}, 0};
  _table[index].bytes = static_cast<std::byte*>(std::memcpy(open.allocate(length), bytes, length));
}

- (void)setBuffer:(__unsafe_unretained id<MTLBuffer>)buffer
           offset:(NSUInteger)offset
          atIndex:(NSUInteger)index {
  Recording& open = recordingOf(self, _cmd);
  if (!checkIndex(_cmd, index, ResourceKind::kBuffer)) return;
  Argument& argument = _table[index];
  if (!buffer) {
    validate(offset == 0, _cmd, "the offset must be 0 for no buffer");
    argument = kNil;
    return;
  }
  const std::shared_ptr<Resource>& resource = resourceOf(buffer);
  if (argument.kind != Argument::Kind::kResource || argument.resource != resource.get())
    open.hold(resource);
  argument = {
      Argument::Kind::kResource, 0, {resource.get()}, checkedOffset(_cmd, offset, resource->bytes)};
}

- (void)setBufferOffset:(NSUInteger)offset atIndex:(NSUInteger)index {
  recordingOf(self, _cmd);
  if (!checkIndex(_cmd, index, ResourceKind::kBuffer)) return;
  Argument& argument = _table[index];
  const bool isBuffer = argument.kind == Argument::Kind::kResource;
  if (validate(isBuffer || argument.kind == Argument::Kind::kBytes, _cmd,
               "no buffer is set at index ", index)) {
    argument.offset =
        checkedOffset(_cmd, offset, isBuffer ? argument.resource->bytes : argument.length);
  }
}

- (void)setBuffers:(const id<MTLBuffer>[])buffers
           offsets:(const NSUInteger[])offsets
         withRange:(NSRange)range {
  for (NSUInteger i = 0; i < range.length; ++i) {
    [self setBuffer:buffers[i] offset:offsets[i] atIndex:range.location + i];
  }
}

- (void)setTexture:(id<MTLTexture>)texture atIndex:(NSUInteger)index {
  Recording& open = recordingOf(self, _cmd);
  if (!checkIndex(_cmd, index, ResourceKind::kTexture)) return;
  _table[kFirstTexture + index] =
      texture ? Argument{Argument::Kind::kResource, 0, {open.hold(resourceOf(texture))}, 0} : kNil;
}

- (void)setTextures:(const id<MTLTexture>[])textures withRange:(NSRange)range {
  for (NSUInteger i = 0; i < range.length; ++i) {
    [self setTexture:textures[i] atIndex:range.location + i];
  }
}

// Null if there is no sampler there now.
- (core::SamplerState*)setSampler:(id<MTLSamplerState>)sampler
                            index:(NSUInteger)index
                           method:(SEL)method {
  Recording& open = recordingOf(self, method);
  if (!checkIndex(method, index, ResourceKind::kSampler)) return nullptr;
  Argument& argument = _table[kFirstSampler + index] = kNil;
  if (!sampler) return nullptr;
  auto* copy = new (open.allocate(sizeof(core::SamplerState)))
      core::SamplerState(static_cast<AnymetalSampler*>(sampler)->state);
  argument.kind = Argument::Kind::kSampler;
  argument.sampler = copy;
  return copy;
}

- (void)setSamplerState:(id<MTLSamplerState>)sampler atIndex:(NSUInteger)index {
  [self setSampler:sampler index:index method:_cmd];
}

- (void)setSamplerState:(id<MTLSamplerState>)sampler
            lodMinClamp:(float)least
            lodMaxClamp:(float)most
                atIndex:(NSUInteger)index {
  if (core::SamplerState* state = [self setSampler:sampler index:index method:_cmd]) {
    state->lodMin = least;
    state->lodMax = most;
  }
}

- (void)setSamplerStates:(const id<MTLSamplerState>[])samplers withRange:(NSRange)range {
  for (NSUInteger i = 0; i < range.length; ++i) {
    [self setSamplerState:samplers[i] atIndex:range.location + i];
  }
}

- (void)setThreadgroupMemoryLength:(NSUInteger)length atIndex:(NSUInteger)index {
  recordingOf(self, _cmd);
  if (checkIndex(_cmd, index, ResourceKind::kThreadgroupMemory)) {
    _table[kFirstLength + index] = lengthArgument(_cmd, length);
  }
}

- (void)useResource:(id<MTLResource>)resource usage:(MTLResourceUsage)usage {
  recordingOf(self, _cmd);
  validate(usage != 0, _cmd, "the usage must be to read or to write");
  if (std::shared_ptr<Resident> resident = residentOf(resource)) {
    [self residents].push_back({std::move(resident), (usage & MTLResourceUsageWrite) != 0});
  }
}

- (void)useResources:(const id<MTLResource>[])resources
               count:(NSUInteger)count
               usage:(MTLResourceUsage)usage {
  for (NSUInteger i = 0; i < count; ++i) [self useResource:resources[i] usage:usage];
}

- (void)useHeap:(id<MTLHeap>)heap {
  recordingOf(self, _cmd);
  if (heap) [self residents].push_back({residentOf(heap), true});
}

- (void)useHeaps:(const id<MTLHeap>[])heaps count:(NSUInteger)count {
  for (NSUInteger i = 0; i < count; ++i) [self useHeap:heaps[i]];
}

// All but the grid. Throws ArgumentError.
- (Recording::Dispatch)describeDispatch:(SEL)method {
  auto* arguments =
      static_cast<Argument*>(recording->allocate(_pipeline->slots.size() * sizeof(Argument)));
  for (size_t i = 0; i < _pipeline->slots.size(); ++i)
    arguments[i] = _table[_pipeline->slots[i].place];
  checkArguments(method, *_pipeline, arguments);
  const Residents* residents = _pipeline->residentCarrier ? &[self residents] : nullptr;
  return {_pipeline, arguments, residents, {}, [self takeConcurrency]};
}

- (void)dispatch:(const WantedGrid&)size method:(SEL)method {
  Recording& open = recordingOf(self, method);
  if (!open.check(_pipeline != nullptr, method, "no pipeline is set")) return;
  try {
    const std::optional<core::Grid> grid = resolveGrid(method, *_pipeline, size);
    advise(grid.has_value(), method, "the grid has no threads");
    if (!grid) return;
    Recording::Dispatch command = [self describeDispatch:method];
    command.grid = *grid;
    open.commands.emplace_back(command);
  } catch (const ArgumentError& error) {
    open.refuse(method, error.what());
  }
}

- (void)dispatchThreads:(MTLSize)threads threadsPerThreadgroup:(MTLSize)size {
  [self dispatch:WantedGrid{threads, size, false} method:_cmd];
}

- (void)dispatchThreadgroups:(MTLSize)groups threadsPerThreadgroup:(MTLSize)size {
  [self dispatch:WantedGrid{groups, size, true} method:_cmd];
}

- (void)dispatchThreadgroupsWithIndirectBuffer:(id<MTLBuffer>)buffer
                          indirectBufferOffset:(NSUInteger)offset
                         threadsPerThreadgroup:(MTLSize)size {
  using Counts = std::array<uint32_t, 3>;
  Recording& open = recordingOf(self, _cmd);
  if (!open.check(_pipeline != nullptr, _cmd, "no pipeline is set") ||
      !checkIndirectBuffer(open, _cmd, buffer, offset, sizeof(Counts))) {
    return;
  }
  try {
    resolveGrid(_cmd, *_pipeline, {{1, 1, 1}, size, true});
    open.commands.emplace_back([command = [self describeDispatch:_cmd],
                                source = open.hold(resourceOf(buffer)), offset, size,
                                method = _cmd](Executor& executor) {
      Counts counts{};
      executor.read(*source, offset, counts.data(), sizeof counts);
      const WantedGrid wanted{{counts[0], counts[1], counts[2]}, size, true};
      if (const std::optional<core::Grid> grid = resolveGrid(method, *command.pipeline, wanted)) {
        executor.dispatch(
            {command.pipeline, command.arguments, command.residents, *grid, command.isConcurrent});
      } else if (!command.isConcurrent) {
        executor.barrier();
      }
    });
  } catch (const ArgumentError& error) {
    open.refuse(_cmd, error.what());
  }
}

- (Inherited)inherited {
  auto* table = new (recording->allocate(sizeof _table)) ArgumentTable(_table);
  return {_pipeline, table, &[self residents], [self takeConcurrency]};
}

- (void)executeCommandsInBuffer:(id<MTLIndirectCommandBuffer>)commands withRange:(NSRange)range {
  Recording& open = recordingOf(self, _cmd);
  if (!open.check(commands && fits(range.location, range.length, commands.size), _cmd,
                  "the range must lie within the indirect command buffer")) {
    return;
  }
  open.commands.emplace_back(
      [list = commandsOf(commands), inherited = [self inherited], range,
       method = _cmd](Executor& executor) { list->run(method, executor, inherited, range); });
}

- (void)executeCommandsInBuffer:(id<MTLIndirectCommandBuffer>)commands
                 indirectBuffer:(id<MTLBuffer>)buffer
           indirectBufferOffset:(NSUInteger)offset {
  using Range = MTLIndirectCommandBufferExecutionRange;
  Recording& open = recordingOf(self, _cmd);
  if (!open.check(commands != nil, _cmd, "the indirect command buffer must not be nil") ||
      !checkIndirectBuffer(open, _cmd, buffer, offset, sizeof(Range))) {
    return;
  }
  open.commands.emplace_back([list = commandsOf(commands), inherited = [self inherited],
                              source = open.hold(resourceOf(buffer)), offset,
                              method = _cmd](Executor& executor) {
    Range range{};
    executor.read(*source, offset, &range, sizeof range);
    list->run(method, executor, inherited, NSMakeRange(range.location, range.length));
  });
}

// A barrier orders all memory, whatever it names.
- (void)memoryBarrierWithScope:(MTLBarrierScope)scope {
  recordingOf(self, _cmd);
  _isConcurrent = false;
}

- (void)memoryBarrierWithResources:(const id<MTLResource>[])resources count:(NSUInteger)count {
  recordingOf(self, _cmd);
  _isConcurrent = false;
}
@end
