// Cases whose output, files or exit status the tests judge.
#include <malloc.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#import "harness.h"

CASE(describeTheDevice) {
  printf("%s\n%s\n", device.name.UTF8String, device.architecture.name.UTF8String);
  for (MTLGPUFamily family = 1000; family < 6000; ++family) {
    if ([device supportsFamily:family]) printf("%ld ", (long)family);
  }
  printf("\n%d %lu\n", device.hasUnifiedMemory, pipeline(@"append").maxTotalThreadsPerThreadgroup);
}

CASE(faultAndIgnoreIt) {
  static id<MTLCommandBuffer> kept;
  for (uint32_t count = 1; count <= 2; ++count) {
    kept = [queue commandBuffer];
    id<MTLComputeCommandEncoder> encoder = [kept computeCommandEncoder];
    append(encoder, zeros(count), 1, 3);
    [encoder endEncoding];
    [kept commit];
    if (count == 1) [kept waitUntilCompleted];
  }
}

static void commitWorkThatWaitsForever(void) {
  id<MTLCommandBuffer> commands = [queue commandBuffer];
  [commands encodeWaitForEvent:[device newSharedEvent] value:1];
  [commands commit];
}

CASE(exitWithWorkLeft) { commitWorkThatWaitsForever(); }

// The race is reached after one queue has waited for another, and long after main() has returned.
CASE(raceWhileExiting) {
  id<MTLEvent> event = [device newEvent];
  id<MTLCommandBuffer> late = [[device newCommandQueue] commandBuffer];
  [late encodeWaitForEvent:event value:1];
  id<MTLComputeCommandEncoder> encoder = [late computeCommandEncoder];
  [encoder setComputePipelineState:pipeline(@"racy")];
  [encoder setBuffer:zeros(64) offset:0 atIndex:0];
  [encoder dispatchThreadgroups:MTLSizeMake(1, 1, 1) threadsPerThreadgroup:MTLSizeMake(64, 1, 1)];
  [encoder endEncoding];
  [late commit];

  id<MTLBuffer> flag = zeros(1);
  id<MTLCommandBuffer> slow = [queue commandBuffer];
  encoder = [slow computeCommandEncoder];
  [encoder setComputePipelineState:pipeline(@"spin")];
  [encoder setBuffer:flag offset:0 atIndex:0];
  run(encoder, 1);
  [encoder endEncoding];
  [slow encodeSignalEvent:event value:1];
  [slow commit];
  dispatch_async(dispatch_get_global_queue(0, 0), ^{
    sleep(3);
    wordsOf(flag)[0] = 1;
  });
}

// Prints the child's wait status. It leaves the work to the queue's thread, and has a handler.
CASE(useTheQueueInAForkedChild) {
  id<MTLBuffer> word = zeros(1);
  dispatch_semaphore_t done = dispatch_semaphore_create(0);
  void (^appendOne)(void) = ^{
    id<MTLCommandBuffer> commands = appending(queue, word, 1);
    [commands addCompletedHandler:^(id<MTLCommandBuffer> ended) {
      dispatch_semaphore_signal(done);
    }];
    [commands commit];
    dispatch_semaphore_wait(done, DISPATCH_TIME_FOREVER);
    [commands waitUntilCompleted];
  };
  appendOne();
  if (getenv("BUSY")) commitWorkThatWaitsForever();
  if (fork() == 0) {
    alarm(60);
    appendOne();
    exit(wordsOf(word)[0] != 11);
  }
  int status;
  wait(&status);
  printf("%d\n", WIFSIGNALED(status) ? -WTERMSIG(status) : WEXITSTATUS(status));
  fflush(stdout);
  _exit(0);
}

CASE(raceThrice) {
  id<MTLBuffer> words = zeros(64), after = zeros(1);
  for (int i = 0; i < 3; ++i) {
    compute(^(id<MTLComputeCommandEncoder> encoder) {
      [encoder setComputePipelineState:pipeline(@"racy")];
      [encoder setBuffer:words offset:0 atIndex:0];
      [encoder dispatchThreadgroups:MTLSizeMake(1, 1, 1)
              threadsPerThreadgroup:MTLSizeMake(64, 1, 1)];
      append(encoder, after, 1, 1);
    });
  }
  printf("%u\n", wordsOf(after)[0]);
}

CASE(overrunAndThenTrap) {
  NSString* text = @"kernel void both(device uint* words) { words[1] = 1; __builtin_trap(); }";
  id<MTLLibrary> library = [device newLibraryWithSource:text options:nil error:nil];
  id<MTLFunction> both = [library newFunctionWithName:@"both"];
  id<MTLCommandBuffer> commands = tryCompute(^(id<MTLComputeCommandEncoder> encoder) {
    [encoder setComputePipelineState:[device newComputePipelineStateWithFunction:both error:nil]];
    [encoder setBuffer:zeros(1) offset:0 atIndex:0];
    run(encoder, 1);
  });
  puts(commands.error.localizedDescription.UTF8String ?: "no error");
}

// LIBRARY names a metallib, or else the default one is taken.
CASE(runFromAFile) {
  const char* path = getenv("LIBRARY");
  id<MTLLibrary> library =
      path ? [device newLibraryWithFile:@(path) error:nil] : [device newDefaultLibrary];
  id<MTLFunction> function = [library newFunctionWithName:@"append"];
  id<MTLBuffer> words = counting(32);
  compute(^(id<MTLComputeCommandEncoder> encoder) {
    append(encoder, words, 3, 0);
    [encoder setComputePipelineState:[device newComputePipelineStateWithFunction:function
                                                                           error:nil]];
    run(encoder, 32);
  });
  CHECK(wordsOf(words)[31] == 313);
}

CASE(runFromApplesFile) {
  id<MTLLibrary> library = [device newLibraryWithURL:[NSURL fileURLWithPath:@(getenv("LIBRARY"))]
                                               error:nil];
  id<MTLFunction> function = [library newFunctionWithName:@"arangeuint32"];
  id<MTLBuffer> words = zeros(32);
  compute(^(id<MTLComputeCommandEncoder> encoder) {
    const uint32_t start = 100, step = 3;
    [encoder setComputePipelineState:[device newComputePipelineStateWithFunction:function
                                                                           error:nil]];
    [encoder setBytes:&start length:4 atIndex:0];
    [encoder setBytes:&step length:4 atIndex:1];
    [encoder setBuffer:words offset:0 atIndex:2];
    run(encoder, 32);
  });
  CHECK(library.functionNames.count > 17000 && wordsOf(words)[31] == 193);
}

// Makes each of the files 0.metal to 3.metal a library, and a pipeline of the one that USE names.
CASE(makeManyLibraries) {
  NSMutableArray* libraries = [NSMutableArray new];
  NSError* error = nil;
  for (int i = 0; i < 4; ++i) {
    NSString* text = [NSString stringWithContentsOfFile:[NSString stringWithFormat:@"%d.metal", i]
                                               encoding:NSUTF8StringEncoding
                                                  error:nil];
    id<MTLLibrary> library = [device newLibraryWithSource:text options:nil error:&error];
    printf("%s\n",
           library ? [library.functionNames componentsJoinedByString:@" "].UTF8String : "nil");
    if (library) [libraries addObject:library];
  }
  id<MTLLibrary> used = libraries[atoi(getenv("USE"))];
  id<MTLFunction> function = [used newFunctionWithName:used.functionNames[0]];
  if (getenv("ONLY_LOOK") && function.functionConstantsDictionary) return;
  [device newComputePipelineStateWithFunction:function error:&error];
  printf("%s\n", error ? error.localizedDescription.UTF8String : "made");
}

CASE(captureInAScope) {
  MTLCaptureManager* manager = [MTLCaptureManager sharedCaptureManager];
  id<MTLCaptureScope> scope = [manager newCaptureScopeWithDevice:device];
  MTLCaptureDescriptor* descriptor = [MTLCaptureDescriptor new];
  descriptor.captureObject = scope;
  descriptor.destination = MTLCaptureDestinationGPUTraceDocument;
  descriptor.outputURL = [NSURL fileURLWithPath:@"run.gputrace"];
  NSError* error = nil;
  if (![manager startCaptureWithDescriptor:descriptor error:&error]) {
    printf("%s\n", error.localizedDescription.UTF8String);
    return;
  }
  id<MTLBuffer> words = counting(8), inner = zeros(4), out = zeros(8);
  [appending(queue, words, 1) commit];
  [scope beginScope];
  [appending(queue, words, 2) commit];
  *(uint64_t*)inner.contents = words.gpuAddress;
  const uint64_t all[] = {
      out.gpuAddress,  2 | 3ULL << 32, words.gpuAddress, 0, words.gpuAddress + 4, 5,
      inner.gpuAddress};
  id<MTLBuffer> arguments = [device newBufferWithBytes:all length:sizeof all options:0];
  compute(^(id<MTLComputeCommandEncoder> encoder) {
    const id<MTLResource> used[] = {words, inner, out};
    [encoder useResources:used count:3 usage:MTLResourceUsageRead | MTLResourceUsageWrite];
    [encoder setComputePipelineState:pipeline(@"gather")];
    [encoder setBuffer:arguments offset:0 atIndex:0];
    run(encoder, 4);
    const uint64_t address = words.gpuAddress + 4;
    [encoder setComputePipelineState:pipeline(@"follow")];
    [encoder setBytes:&address length:8 atIndex:0];
    run(encoder, 4);
  });
  [appending(queue, words, 3) commit];
  [scope endScope];
  CHECK(!manager.isCapturing);
  finish(appending(queue, words, 4));
}

// Prints how many bytes of the heap COUNT command buffers have kept.
CASE(makeManyCommandBuffers) {
  id<MTLSharedEvent> event = [device newSharedEvent];
  const long count = atol(getenv("COUNT"));
  size_t before = 0;
  for (long i = -1000; i < count; ++i) {
    @autoreleasepool {
      id<MTLBuffer> word = zeros(1);
      id<MTLCommandBuffer> commands = appending(queue, word, 1);
      [commands encodeSignalEvent:event value:i + 1001];
      if (i % 10 == 0) {
        [commands addCompletedHandler:^(id<MTLCommandBuffer> done) {
          CHECK(wordsOf(word)[0] == 1);
        }];
      }
      [commands commit];
      if (i == -1 || i == count - 1) [commands waitUntilCompleted];
    }
    if (i == -1) before = mallinfo2().uordblks;
  }
  printf("%ld\n", (long)(mallinfo2().uordblks - before));
}

// Prints where the members of k.metallib's argument buffer lie, by their [[id]].
CASE(findMembersByTheirIds) {
  id<MTLLibrary> library = [device newLibraryWithURL:[NSURL fileURLWithPath:@"k.metallib"]
                                               error:nil];
  id<MTLArgumentEncoder> encoder =
      [[library newFunctionWithName:@"k"] newArgumentEncoderWithBufferIndex:0];
  id<MTLBuffer> arguments = zeros(3);
  [encoder setArgumentBuffer:arguments offset:0];
  for (NSNumber* index in @[ @7, @30, @34 ]) {
    printf("%td\n", [encoder constantDataAtIndex:index.intValue] - arguments.contents);
  }
}
