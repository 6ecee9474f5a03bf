#include "sdk/metal/commands/command_buffer.h"

#include <algorithm>

#include "sdk/metal/commands/scheduler.h"
#include "sdk/metal/support/machine.h"

using namespace anymetal;
using namespace anymetal::sdk;

@implementation MTLCommandQueueDescriptor
- (instancetype)init {
  self = [super init];
  _maxCommandBufferCount = 64;
  return self;
}
- (id)copyWithZone:(NSZone*)zone {
  MTLCommandQueueDescriptor* copy = [MTLCommandQueueDescriptor new];
  copy.maxCommandBufferCount = _maxCommandBufferCount;
  return copy;
}
@end

@implementation MTLCommandBufferDescriptor
- (instancetype)init {
  self = [super init];
  _retainedReferences = YES;
  return self;
}
- (id)copyWithZone:(NSZone*)zone {
  MTLCommandBufferDescriptor* copy = [MTLCommandBufferDescriptor new];
  copy.retainedReferences = _retainedReferences;
  copy.errorOptions = _errorOptions;
  return copy;
}
@end

@implementation MTLComputePassDescriptor
+ (MTLComputePassDescriptor*)computePassDescriptor {
  return [self new];
}
- (id)copyWithZone:(NSZone*)zone {
  MTLComputePassDescriptor* copy = [MTLComputePassDescriptor new];
  copy.dispatchType = _dispatchType;
  return copy;
}
@end

@implementation MTLBlitPassDescriptor
+ (MTLBlitPassDescriptor*)blitPassDescriptor {
  return [self new];
}
- (id)copyWithZone:(NSZone*)zone {
  return [MTLBlitPassDescriptor new];
}
@end

@interface AnymetalEncoderInfo : NSObject <MTLCommandBufferEncoderInfo>
@property NSString* label;
@property NSMutableArray<NSString*>* debugSignposts;
@property MTLCommandEncoderErrorState errorState;
@property size_t firstCommand;
@property size_t endCommand;
@end

@implementation AnymetalEncoderInfo
@end

@interface AnymetalCommandQueue : AnymetalObject <MTLCommandQueue> {
 @public
  std::shared_ptr<Scheduler> scheduler;
}
- (void)listResidencySets:(Residents&)into;
@end

struct FenceUse {
  std::shared_ptr<Fence> fence;
  size_t firstCommand;  // of its encoder
  bool waits;           // else it updates
};

@interface AnymetalCommandBuffer : AnymetalObject <MTLCommandBuffer> {
 @public
  AnymetalCommandQueue* queue;
  std::shared_ptr<Submission> submission;
  bool isEncoding;
  NSMutableArray<AnymetalEncoderInfo*>* encoders;  // if the program wants their states
  std::vector<FenceUse> fences;
  std::shared_ptr<CommandBufferPast> past;  // under the sanitizer
}
@property(nonatomic) BOOL retainedReferences;
@end

namespace {

using Handlers = std::vector<MTLCommandBufferHandler>;

// The block keeps the command buffer alive until it has been called.
dispatch_block_t callAll(Handlers& handlers, id<MTLCommandBuffer> buffer) {
  if (handlers.empty()) return nil;
  const Handlers all = std::exchange(handlers, {});
  return [^{
    (void)buffer.status;  // by which the sanitizer learns what the handlers know
    for (const MTLCommandBufferHandler& handler : all) handler(buffer);
  } copy];
}

Recording& uncommitted(__unsafe_unretained AnymetalCommandBuffer* buffer, SEL method) {
  require(buffer->submission->status < MTLCommandBufferStatusCommitted, method,
          "the command buffer has already been committed");
  return *buffer->submission->recording;
}

Recording& betweenEncoders(__unsafe_unretained AnymetalCommandBuffer* buffer, SEL method) {
  require(!buffer->isEncoding, method, "the command buffer has an encoder that has not ended");
  return uncommitted(buffer, method);
}

}  // namespace

@implementation AnymetalEncoder {
  AnymetalCommandBuffer* _buffer;
  AnymetalEncoderInfo* _info;
  size_t _firstCommand;
  size_t _firstFence;
}

- (instancetype)initWithCommandBuffer:(AnymetalCommandBuffer*)buffer {
  self = [super init];
  _buffer = buffer;
  buffer->isEncoding = true;
  recording = &*buffer->submission->recording;
  _firstCommand = recording->commands.size();
  _firstFence = buffer->fences.size();
  if (buffer->encoders) {
    [buffer->encoders addObject:_info = [AnymetalEncoderInfo new]];
    _info.debugSignposts = [NSMutableArray new];
    _info.firstCommand = _firstCommand;
  }
  return self;
}

- (void)dealloc {
  require(!recording, _cmd, "an encoder was released without endEncoding");
}

- (std::vector<Identity>)fencesThatWait:(bool)waits {
  std::vector<Identity> found;
  for (size_t i = _firstFence; i < _buffer->fences.size(); ++i) {
    if (_buffer->fences[i].waits == waits) found.emplace_back(_buffer->fences[i].fence);
  }
  return found;
}

- (void)endEncoding {
  std::vector<Recording::Command>& commands = recordingOf(self, _cmd).commands;
  if (_buffer->past) {
    commands.emplace_back([awaited = [self fencesThatWait:true],
                           updated = [self fencesThatWait:false]](Executor& executor) {
      executor.watch()->endEncoder(awaited, updated);
    });
  }
  if (_info) {
    _info.endCommand = commands.size();
    _info.label = self.label;
  }
  recording = nullptr;
  _buffer->isEncoding = false;
  _buffer = nil;
}

- (void)insertDebugSignpost:(NSString*)text {
  if (text) [_info.debugSignposts addObject:[text copy]];
}

// Only Xcode shows groups.
- (void)pushDebugGroup:(NSString*)text {
}
- (void)popDebugGroup {
}

- (void)updateFence:(id<MTLFence>)fence {
  recordingOf(self, _cmd);
  if (fence) _buffer->fences.push_back({fenceOf(fence), _firstCommand, false});
}

- (void)waitForFence:(id<MTLFence>)fence {
  recordingOf(self, _cmd);
  if (!fence) return;
  std::vector<FenceUse>& uses = _buffer->fences;
  for (size_t i = _firstFence; isValidating && i < uses.size(); ++i) {
    validate(uses[i].waits || uses[i].fence != fenceOf(fence), _cmd,
             "an encoder must not wait for a fence that it has updated");
  }
  uses.push_back({fenceOf(fence), _firstCommand, true});
}
@end

@implementation AnymetalCommandBuffer {
  Handlers _scheduledHandlers;
  Handlers _completedHandlers;
}

- (void)dealloc {
  if (submission->status == MTLCommandBufferStatusNotEnqueued) queue->scheduler->returnRoom();
}

- (id<MTLCommandQueue>)commandQueue {
  return queue;
}

- (MTLCommandBufferErrorOption)errorOptions {
  return encoders ? MTLCommandBufferErrorOptionEncoderExecutionStatus
                  : MTLCommandBufferErrorOptionNone;
}

- (MTLCommandBufferStatus)status {
  const MTLCommandBufferStatus status = submission->status;
  if (past && status >= MTLCommandBufferStatusCompleted) noteCompletion(*past);
  return status;
}

- (NSError*)error {
  if (self.status != MTLCommandBufferStatusError) return nil;
  const Failure& failure = *submission->failure;
  NSMutableDictionary* details = [NSMutableDictionary new];
  details[NSLocalizedDescriptionKey] = stringOf(failure.read());
  // A GPU may report a fault only when the work has ended, which leaves the states unknown.
  for (AnymetalEncoderInfo* info in machine().isHost ? encoders : nil) {
    info.errorState = failure.command() >= info.endCommand ? MTLCommandEncoderErrorStateCompleted
                      : failure.command() >= info.firstCommand ? MTLCommandEncoderErrorStateFaulted
                                                               : MTLCommandEncoderErrorStatePending;
  }
  if (encoders) details[MTLCommandBufferEncoderInfoErrorKey] = encoders;
  return [NSError errorWithDomain:MTLCommandBufferErrorDomain
                             code:static_cast<NSInteger>(failure.code())
                         userInfo:details];
}

- (CFTimeInterval)kernelStartTime {
  return submission->status >= MTLCommandBufferStatusScheduled ? submission->committed : 0;
}
- (CFTimeInterval)kernelEndTime {
  return self.kernelStartTime;
}
- (CFTimeInterval)GPUStartTime {
  return submission->status >= MTLCommandBufferStatusCompleted ? submission->started : 0;
}
- (CFTimeInterval)GPUEndTime {
  return submission->status >= MTLCommandBufferStatusCompleted ? submission->ended : 0;
}

- (id<MTLComputeCommandEncoder>)computeCommandEncoder {
  betweenEncoders(self, _cmd);
  return [[AnymetalComputeEncoder alloc] initWithCommandBuffer:self];
}

- (id<MTLComputeCommandEncoder>)computeCommandEncoderWithDispatchType:(MTLDispatchType)type {
  betweenEncoders(self, _cmd);
  AnymetalComputeEncoder* made = [[AnymetalComputeEncoder alloc] initWithCommandBuffer:self];
  made.dispatchType = type;
  return made;
}

- (id<MTLComputeCommandEncoder>)computeCommandEncoderWithDescriptor:
    (MTLComputePassDescriptor*)descriptor {
  return [self computeCommandEncoderWithDispatchType:descriptor.dispatchType];
}

- (id<MTLBlitCommandEncoder>)blitCommandEncoder {
  betweenEncoders(self, _cmd);
  return [[AnymetalBlitEncoder alloc] initWithCommandBuffer:self];
}

- (id<MTLBlitCommandEncoder>)blitCommandEncoderWithDescriptor:(MTLBlitPassDescriptor*)descriptor {
  return [self blitCommandEncoder];
}

- (void)encodeWaitForEvent:(id<MTLEvent>)event value:(uint64_t)value {
  require(event != nil, _cmd, "the event must not be nil");
  betweenEncoders(self, _cmd)
      .commands.emplace_back(Recording::EventUse{eventOf(event), value, true});
}

- (void)encodeSignalEvent:(id<MTLEvent>)event value:(uint64_t)value {
  require(event != nil, _cmd, "the event must not be nil");
  betweenEncoders(self, _cmd)
      .commands.emplace_back(Recording::EventUse{eventOf(event), value, false});
}

- (void)useResidencySet:(id<MTLResidencySet>)set {
  if (set) uncommitted(self, _cmd).residencySets.push_back({residentOf(set), true});
}

- (void)useResidencySets:(const id<MTLResidencySet>[])sets count:(NSUInteger)count {
  for (NSUInteger i = 0; i < count; ++i) [self useResidencySet:sets[i]];
}

- (void)pushDebugGroup:(NSString*)text {
}
- (void)popDebugGroup {
}

- (void)addScheduledHandler:(MTLCommandBufferHandler)handler {
  uncommitted(self, _cmd);
  if (handler) _scheduledHandlers.push_back([handler copy]);
}

- (void)addCompletedHandler:(MTLCommandBufferHandler)handler {
  uncommitted(self, _cmd);
  if (handler) _completedHandlers.push_back([handler copy]);
}

- (void)enqueue {
  if (validate(submission->status == MTLCommandBufferStatusNotEnqueued, _cmd,
               "the command buffer has already been enqueued")) {
    queue->scheduler->enqueue(submission);
  }
}

// A fence that another queue has updated becomes a wait for the end of that command buffer.
- (void)resolveFences:(Recording&)recording {
  std::shared_ptr<Event> ended;
  size_t added = 0;
  for (const auto& [fence, firstCommand, waits] : fences) {
    const std::scoped_lock lock(fence->mutex);
    if (!waits) {
      ended = ended ? ended : std::make_shared<Event>();
      fence->queue = queue->scheduler.get();
      fence->ended = ended;
    } else if (fence->ended && fence->queue != queue->scheduler.get()) {
      const size_t position = firstCommand + added++;
      recording.commands.emplace(recording.commands.begin() + static_cast<ptrdiff_t>(position),
                                 Recording::EventUse{fence->ended, 1, true});
      for (AnymetalEncoderInfo* info in encoders) {
        info.firstCommand += info.firstCommand > position;
        info.endCommand += info.endCommand > position;
      }
    }
  }
  // The recording is destroyed when it has run.
  if (ended) recording.hold(std::shared_ptr<void>(nullptr, [ended](void*) { ended->raiseTo(1); }));
}

- (void)commit {
  Recording& recording = betweenEncoders(self, _cmd);
  [queue listResidencySets:recording.residencySets];
  if (!fences.empty()) [self resolveFences:recording];
  if (past) noteCommit(*past);
  submission->whenScheduled = callAll(_scheduledHandlers, self);
  submission->whenCompleted = callAll(_completedHandlers, self);
  queue->scheduler->commit(submission);
}

- (void)waitUntilScheduled {
  validate(submission->status >= MTLCommandBufferStatusCommitted, _cmd,
           "the command buffer has not been committed");
  queue->scheduler->waitUntilScheduled(*submission);
}

- (void)waitUntilCompleted {
  validate(submission->status >= MTLCommandBufferStatusCommitted, _cmd,
           "the command buffer has not been committed");
  queue->scheduler->waitUntilCompleted(*submission);
  if (past) noteCompletion(*past);
}
@end

@implementation AnymetalCommandQueue {
  std::mutex _mutex;
  Residents _residencySets;
}

- (void)dealloc {
  if (scheduler) scheduler->close();
}

- (void)listResidencySets:(Residents&)into {
  const std::scoped_lock lock(_mutex);
  into.insert(into.end(), _residencySets.begin(), _residencySets.end());
}

- (AnymetalCommandBuffer*)newBufferThatRetains:(BOOL)retains {
  scheduler->takeRoom();
  AnymetalCommandBuffer* made = [AnymetalCommandBuffer new];
  made->queue = self;
  made->submission = std::make_shared<Submission>();
  made->submission->recording->retainsReferences = retains;
  made.retainedReferences = retains;
  if (machine().isSanitized) {
    made->past = std::make_shared<CommandBufferPast>();
    made->submission->recording->commands.emplace_back(
        [past = made->past](Executor& executor) { executor.watch()->beginCommandBuffer(past); });
  }
  return made;
}

- (id<MTLCommandBuffer>)commandBuffer {
  return [self newBufferThatRetains:YES];
}

- (id<MTLCommandBuffer>)commandBufferWithUnretainedReferences {
  return [self newBufferThatRetains:NO];
}

- (id<MTLCommandBuffer>)commandBufferWithDescriptor:(MTLCommandBufferDescriptor*)descriptor {
  AnymetalCommandBuffer* made = [self newBufferThatRetains:descriptor.retainedReferences];
  if (descriptor.errorOptions & MTLCommandBufferErrorOptionEncoderExecutionStatus) {
    made->encoders = [NSMutableArray new];
  }
  return made;
}

- (void)addResidencySet:(id<MTLResidencySet>)set {
  [self removeResidencySet:set];
  const std::scoped_lock lock(_mutex);
  if (set) _residencySets.push_back({residentOf(set), true});
}

- (void)removeResidencySet:(id<MTLResidencySet>)set {
  const std::shared_ptr<Resident> resident = residentOf(set);
  const auto isIt = [&](const ResidentUse& use) { return use.resident == resident; };
  const std::scoped_lock lock(_mutex);
  _residencySets.erase(std::remove_if(_residencySets.begin(), _residencySets.end(), isIt),
                       _residencySets.end());
}

- (void)addResidencySets:(const id<MTLResidencySet>[])sets count:(NSUInteger)count {
  for (NSUInteger i = 0; i < count; ++i) [self addResidencySet:sets[i]];
}

- (void)removeResidencySets:(const id<MTLResidencySet>[])sets count:(NSUInteger)count {
  for (NSUInteger i = 0; i < count; ++i) [self removeResidencySet:sets[i]];
}
@end

id<MTLCommandQueue> sdk::newCommandQueue(uint64_t capacity) {
  AnymetalCommandQueue* made = [AnymetalCommandQueue new];
  try {
    made->scheduler = std::make_shared<Scheduler>(std::max<uint64_t>(capacity, 1));
  } catch (const std::exception& error) {
    print(error.what());
    return nil;
  }
  return made;
}

core::Queue& sdk::drain(id<MTLCommandQueue> queue) {
  return static_cast<AnymetalCommandQueue*>(queue)->scheduler->drain();
}
