// Command buffers that a program encodes again and again, which a GPU runs as graphs.
#import "harness.h"

enum { kRounds = 12, kSteps = 100, kWords = 64 };

static NSString* const kSource =
    @"#include <metal_stdlib>\n"
     "using namespace metal;\n"
     "struct Step { uint count, from, to, delay; };\n"
     "kernel void mingle(device const uint* from, device uint* to, constant Step& step,\n"
     "                   uint i [[thread_position_in_grid]]) {\n"
     "  uint word = from[step.from + (i + step.count / 2 + 1) % step.count];\n"
     "  for (uint k = 0; k <= step.delay; ++k) word = (word ^ word >> 7) * 747796405u + i;\n"
     "  to[step.to + i] = word;\n"
     "}\n"
     "kernel void swapPairs(device uint* to, device const uint* from, constant uint& count,\n"
     "                      uint i [[thread_position_in_grid]]) {\n"
     "  const uint other = simd_shuffle_xor(from[i], 1);\n"
     "  to[i] = (i ^ 1) < count ? other : 0;\n"
     "}\n";

static id<MTLComputePipelineState> compile(NSString* name) {
  id<MTLLibrary> library = [device newLibraryWithSource:kSource options:nil error:nil];
  return [device newComputePipelineStateWithFunction:[library newFunctionWithName:name] error:nil];
}

// At first nothing changes, then a value, an offset and a size of a few dispatches, and then all.
CASE(repeatedCommandBuffersTakeEachRoundsArguments) {
  id<MTLBuffer> words = zeros(2 * kWords);
  static uint32_t expected[2 * kWords];
  for (uint32_t round = 0; round < kRounds; ++round) {
    compute(^(id<MTLComputeCommandEncoder> encoder) {
      for (uint32_t step = 0; step < kSteps; ++step) {
        const uint32_t change = round < 4 ? 0 : round < 8 && step % 11 > 0 ? 0 : round;
        const uint32_t digit = step + (step % 3 == 0 ? change : 0);
        const uint32_t start = 4 + 4 * (step % 3 == 1 ? change : 0);
        const uint32_t count = step / 2 + 1 + (step % 3 == 2 ? change : 0);
        append(encoder, words, digit, 0);
        [encoder setBufferOffset:4 * start atIndex:0];
        run(encoder, count);
        for (uint32_t i = start; i < start + count; ++i) expected[i] = expected[i] * 10 + digit;
      }
    });
    CHECK(memcmp(words.contents, expected, sizeof expected) == 0);
  }
}

CASE(aLongCommandBufferRunsInOrderWithItsCopies) {
  enum { kEncoders = 12, kDispatches = 400 };
  id<MTLBuffer> word = zeros(1), copies = zeros(kEncoders);
  uint32_t expected[kEncoders], value = 0;
  id<MTLCommandBuffer> commands = [queue commandBuffer];
  for (uint32_t part = 0; part < kEncoders; ++part) {
    id<MTLComputeCommandEncoder> encoder = [commands computeCommandEncoder];
    for (uint32_t digit = part * kDispatches; digit < (part + 1) * kDispatches; ++digit) {
      append(encoder, word, digit, 1);
      expected[part] = value = value * 10 + digit;
    }
    [encoder endEncoding];
    id<MTLBlitCommandEncoder> copier = [commands blitCommandEncoder];
    [copier copyFromBuffer:word sourceOffset:0 toBuffer:copies destinationOffset:4 * part size:4];
    [copier endEncoding];
  }
  finish(commands);
  CHECK(memcmp(copies.contents, expected, sizeof expected) == 0);
}

CASE(aRepeatedCommandBufferFailsOnlyInTheRoundsThatStray) {
  id<MTLBuffer> words = zeros(kWords);
  for (uint32_t round = 0; round < kRounds; ++round) {
    const BOOL strays = round == 4 || round == 5 || round == 9;
    id<MTLCommandBuffer> commands = tryCompute(^(id<MTLComputeCommandEncoder> encoder) {
      for (uint32_t step = 0; step < kSteps; ++step) {
        append(encoder, words, 1, kWords + (strays && step == 10 * round));
      }
    });
    CHECK(strays ? says(commands.error, @"'words'") : !commands.error);
  }
}

// Each kind of stray read comes first in a round that is a repeat.
CASE(aStrayReadInARepeatedCommandBufferFailsOnlyIfItIsUsed) {
  id<MTLBuffer> to = zeros(kWords), whole = counting(kWords), cut = counting(kWords - 2);
  for (uint32_t firstUse = 4; firstUse <= 8; firstUse += 4) {
    id<MTLComputePipelineState> state = compile(@"swapPairs");
    for (uint32_t round = 0; round < kRounds; ++round) {
      const BOOL isUsed = round == firstUse || round == firstUse + 1;
      id<MTLCommandBuffer> commands = tryCompute(^(id<MTLComputeCommandEncoder> encoder) {
        [encoder setComputePipelineState:state];
        [encoder setBuffer:to offset:0 atIndex:0];
        for (uint32_t step = 0; step < kSteps; ++step) {
          const uint32_t count = isUsed && step == 40 ? kWords : kWords - 2;
          [encoder setBuffer:round >= 4 && step % 20 == 0 ? cut : whole offset:0 atIndex:1];
          [encoder setBytes:&count length:sizeof count atIndex:2];
          run(encoder, kWords);
        }
      });
      CHECK(isUsed ? says(commands.error, @"'from'") : !commands.error);
    }
  }
}

// Each level's dispatches read what other dispatches of the level before have written, and write
// over what those have read. One of them is slow, and it is the first, the last or between.
static void mingleInLevels(uint32_t count, uint32_t parts, MTLDispatchType type) {
  const uint32_t levels = 120 / parts / 2 * 2, rounds = 3;
  const size_t bytes = sizeof(uint32_t) * parts * count;
  id<MTLComputePipelineState> state = compile(@"mingle");
  NSArray<id<MTLBuffer>>* buffers = @[ counting(parts * count), zeros(parts * count) ];
  uint32_t* expected[2] = {memcpy(malloc(bytes), buffers[0].contents, bytes), malloc(bytes)};
  for (uint32_t round = 0; round < rounds; ++round) {
    id<MTLCommandBuffer> commands = [queue commandBuffer];
    id<MTLComputeCommandEncoder> encoder = [commands computeCommandEncoderWithDispatchType:type];
    [encoder setComputePipelineState:state];
    for (uint32_t level = 0; level < levels; ++level) {
      [encoder setBuffer:buffers[level % 2] offset:0 atIndex:0];
      [encoder setBuffer:buffers[1 - level % 2] offset:0 atIndex:1];
      for (uint32_t part = 0; part < parts; ++part) {
        const uint32_t from = (part + level) % parts * count, to = part * count;
        const uint32_t delay = part == level % 5 ? MIN(200000 / count, 1000) : 0;
        const uint32_t step[] = {count, from, to, delay};
        [encoder setBytes:step length:sizeof step atIndex:2];
        run(encoder, count);
        for (uint32_t i = 0; i < count; ++i) {
          uint32_t word = expected[level % 2][from + (i + count / 2 + 1) % count];
          for (uint32_t k = 0; k <= delay; ++k) word = (word ^ word >> 7) * 747796405u + i;
          expected[1 - level % 2][to + i] = word;
        }
      }
      if (type == MTLDispatchTypeConcurrent)
        [encoder memoryBarrierWithScope:MTLBarrierScopeBuffers];
    }
    [encoder endEncoding];
    finish(commands);
    CHECK(memcmp(buffers[0].contents, expected[0], bytes) == 0);
  }
  free(expected[0]);
  free(expected[1]);
}

CASE(aBarrierWaitsForAllTheConcurrentDispatchesBeforeIt) {
  mingleInLevels(32, 4, MTLDispatchTypeConcurrent);
  mingleInLevels(1 << 15, 4, MTLDispatchTypeConcurrent);
  mingleInLevels(256, 11, MTLDispatchTypeConcurrent);
}

CASE(aSerialEncodersDispatchesSeeAllThatEarlierOnesWrote) {
  mingleInLevels(32, 4, MTLDispatchTypeSerial);
  mingleInLevels(1 << 15, 4, MTLDispatchTypeSerial);
}
