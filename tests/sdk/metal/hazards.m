// Two commands on one buffer, with and without what orders them on a Mac. The sanitizer must pass
// the cases whose names start with "ordered", and find a race in the others.
#import "harness.h"

static id<MTLBuffer> untracked(NSUInteger words) {
  return [device newBufferWithLength:words * 4 options:MTLResourceHazardTrackingModeUntracked];
}

static void concurrently(void (^encode)(id<MTLComputeCommandEncoder>)) {
  id<MTLCommandBuffer> commands = [queue commandBuffer];
  id<MTLComputeCommandEncoder> encoder =
      [commands computeCommandEncoderWithDispatchType:MTLDispatchTypeConcurrent];
  encode(encoder);
  [encoder endEncoding];
  finish(commands);
}

// 32 words, from one offset in words to another.
static void copy(id<MTLComputeCommandEncoder> encoder, id<MTLBuffer> from, NSUInteger start,
                 id<MTLBuffer> to, NSUInteger place) {
  [encoder setComputePipelineState:pipeline(@"copy")];
  [encoder setBuffer:from offset:4 * start atIndex:0];
  [encoder setBuffer:to offset:4 * place atIndex:1];
  run(encoder, 32);
}

static void encode(id<MTLCommandBuffer> commands, void (^body)(id<MTLComputeCommandEncoder>)) {
  id<MTLComputeCommandEncoder> encoder = [commands computeCommandEncoder];
  body(encoder);
  [encoder endEncoding];
}

CASE(concurrentDispatchesShareOneWord) {
  id<MTLBuffer> arena = counting(256);
  concurrently(^(id<MTLComputeCommandEncoder> encoder) {
    copy(encoder, arena, 0, arena, 32);
    copy(encoder, arena, 0, arena, 200);
    copy(encoder, arena, 63, arena, 100);
  });
}

CASE(orderedByTouchingOtherBytesOrByABarrier) {
  id<MTLBuffer> arena = counting(256);
  concurrently(^(id<MTLComputeCommandEncoder> encoder) {
    copy(encoder, arena, 0, arena, 32);
    copy(encoder, arena, 0, arena, 64);
    [encoder memoryBarrierWithScope:MTLBarrierScopeBuffers];
    copy(encoder, arena, 63, arena, 100);
    [encoder memoryBarrierWithResources:(id<MTLResource>[]){arena} count:1];
    copy(encoder, arena, 100, arena, 63);
  });
  id<MTLBuffer> words = untracked(32);
  compute(^(id<MTLComputeCommandEncoder> encoder) {
    append(encoder, words, 1, 32);
    append(encoder, words, 2, 32);
  });
}

static void indirectly(BOOL hasBarrier) {
  MTLIndirectCommandBufferDescriptor* descriptor = [MTLIndirectCommandBufferDescriptor new];
  descriptor.commandTypes = MTLIndirectCommandTypeConcurrentDispatchThreads;
  descriptor.inheritBuffers = descriptor.inheritPipelineState = YES;
  id<MTLIndirectCommandBuffer> list = [device newIndirectCommandBufferWithDescriptor:descriptor
                                                                     maxCommandCount:2
                                                                             options:0];
  for (NSUInteger i = 0; i < 2; ++i) {
    id<MTLIndirectComputeCommand> command = [list indirectComputeCommandAtIndex:i];
    [command concurrentDispatchThreads:MTLSizeMake(32, 1, 1)
                 threadsPerThreadgroup:MTLSizeMake(32, 1, 1)];
    if (hasBarrier) [command setBarrier];
  }
  compute(^(id<MTLComputeCommandEncoder> encoder) {
    append(encoder, zeros(32), 1, 0);
    [encoder executeCommandsInBuffer:list withRange:NSMakeRange(0, 2)];
  });
}

CASE(indirectCommandsLackABarrier) { indirectly(NO); }
CASE(orderedIndirectCommands) { indirectly(YES); }

static void twoEncoders(id<MTLBuffer> words, id<MTLFence> updated, id<MTLFence> awaited) {
  id<MTLCommandBuffer> commands = [queue commandBuffer];
  encode(commands, ^(id<MTLComputeCommandEncoder> encoder) {
    append(encoder, words, 1, 32);
    [encoder updateFence:updated];
  });
  encode(commands, ^(id<MTLComputeCommandEncoder> encoder) {
    append(encoder, words, 2, 32);
    [encoder waitForFence:awaited];  // which counts from the encoder's start
  });
  finish(commands);
}

CASE(encodersOnAHeapNameDifferentFences) {
  MTLHeapDescriptor* descriptor = [MTLHeapDescriptor new];
  descriptor.size = 1 << 16;
  id<MTLHeap> heap = [device newHeapWithDescriptor:descriptor];
  twoEncoders([heap newBufferWithLength:128 options:MTLResourceStorageModePrivate],
              [device newFence], [device newFence]);
}

CASE(orderedByAFenceOrByTracking) {
  id<MTLFence> fence = [device newFence];
  twoEncoders(untracked(32), fence, fence);
  twoEncoders(zeros(32), [device newFence], [device newFence]);
}

static void throughATrackedBuffer(BOOL isWritten) {
  id<MTLBuffer> words = untracked(32), tracked = zeros(32), other = zeros(32);
  id<MTLCommandBuffer> commands = [queue commandBuffer];
  encode(commands, ^(id<MTLComputeCommandEncoder> encoder) {
    copy(encoder, isWritten ? words : tracked, 0, isWritten ? tracked : words, 0);
    if (!isWritten) copy(encoder, words, 0, other, 0);
  });
  encode(commands, ^(id<MTLComputeCommandEncoder> encoder) {
    copy(encoder, tracked, 0, words, 0);
  });
  finish(commands);
}

CASE(encodersOnlyReadATrackedBuffer) { throughATrackedBuffer(NO); }
CASE(orderedThroughATrackedBuffer) { throughATrackedBuffer(YES); }

CASE(blitLacksAFence) {
  id<MTLBuffer> words = untracked(32);
  id<MTLCommandBuffer> commands = appending(queue, words, 1);
  id<MTLBlitCommandEncoder> encoder = [commands blitCommandEncoder];
  [encoder fillBuffer:words range:NSMakeRange(3, 9) value:0];
  [encoder endEncoding];
  finish(commands);
}

CASE(queuesWaitForTooEarlyASignal) {
  id<MTLBuffer> words = untracked(32);
  id<MTLEvent> event = [device newEvent];
  id<MTLCommandBuffer> first = [queue commandBuffer];
  id<MTLCommandBuffer> second = [[device newCommandQueue] commandBuffer];
  [first encodeSignalEvent:event value:1];
  [second encodeWaitForEvent:event value:1];
  for (id<MTLCommandBuffer> commands in @[ first, second ]) {
    encode(commands, ^(id<MTLComputeCommandEncoder> encoder) {
      append(encoder, words, 1, 32);
    });
  }
  [first encodeSignalEvent:event value:2];
  [first commit];
  finish(second);
  [first waitUntilCompleted];
}

CASE(orderedQueues) {
  id<MTLBuffer> words = untracked(32);
  id<MTLCommandQueue> other = [device newCommandQueue];
  id<MTLSharedEvent> event = [device newSharedEvent];
  finish(appending(queue, words, 1));

  id<MTLCommandBuffer> commands = appending(other, words, 2);
  [commands encodeSignalEvent:event value:1];
  [commands commit];
  CHECK([event waitUntilSignaledValue:1 timeoutMS:100000]);

  id<MTLCommandBuffer> later = [other commandBuffer];
  [later encodeWaitForEvent:event value:2];
  encode(later, ^(id<MTLComputeCommandEncoder> encoder) {
    append(encoder, words, 4, 32);
  });
  dispatch_semaphore_t ended = dispatch_semaphore_create(0);
  [later addCompletedHandler:^(id<MTLCommandBuffer> done) {
    dispatch_semaphore_signal(ended);
  }];
  [later commit];
  commands = appending(queue, words, 3);
  [commands encodeSignalEvent:event value:2];
  [commands commit];
  dispatch_semaphore_wait(ended, DISPATCH_TIME_FOREVER);

  finish(appending(queue, words, 5));
  CHECK(wordsOf(words)[0] == 12345);
}

// The first queue is held up, so only the fence keeps the second from going first.
CASE(orderedByAFenceBetweenQueues) {
  id<MTLBuffer> words = untracked(32);
  id<MTLFence> fence = [device newFence];
  id<MTLSharedEvent> gate = [device newSharedEvent];
  id<MTLCommandBuffer> first = [queue commandBuffer];
  id<MTLCommandBuffer> second = [[device newCommandQueue] commandBuffer];
  [first encodeWaitForEvent:gate value:1];
  encode(first, ^(id<MTLComputeCommandEncoder> encoder) {
    append(encoder, words, 1, 32);
    [encoder updateFence:fence];
  });
  [second encodeSignalEvent:gate value:1];
  encode(second, ^(id<MTLComputeCommandEncoder> encoder) {
    [encoder waitForFence:fence];
    append(encoder, words, 2, 32);
  });
  [first commit];
  finish(second);
  CHECK(wordsOf(words)[31] == 12);
}
