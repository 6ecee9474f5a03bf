#include <anymetal/error.h>

#include <algorithm>

#include "sdk/metal/commands/command_buffer.h"
#include "sdk/metal/commands/executor.h"
#include "sdk/metal/commands/indirect_commands.h"
#include "sdk/metal/resources/texels.h"

using namespace anymetal;
using namespace anymetal::sdk;
using core::concat;
using core::TextureLayout;

namespace {

// What `encode` throws is a broken rule.
template <typename Encode>
void blit(AnymetalEncoder* encoder, SEL method, const Encode& encode) {
  Recording& recording = recordingOf(encoder, method);
  try {
    encode(recording);
  } catch (const ArgumentError& error) {
    recording.refuse(method, error.what());
  }
}

const Resource& use(Recording& recording, id<MTLResource> object) {
  if (!object) throw ArgumentError("a buffer or texture must not be nil");
  return *recording.hold(resourceOf(object));
}

void checkRange(const Resource& buffer, uint64_t offset, uint64_t bytes) {
  if (fits(offset, bytes, buffer.bytes)) return;
  throw ArgumentError(concat("the range must lie within the buffer's ", buffer.bytes,
                             " bytes, got ", bytes, " at ", offset));
}

void copyBox(Recording& recording, const Resource& source, Pitched from, const Resource& target,
             Pitched to, BoxSize size) {
  recording.commands.emplace_back([&source, from, &target, to, size](Executor& executor) {
    const core::BufferView read = source.forCopies();
    const core::BufferView written = target.forCopies();
    forEachCopy(from, to, size, [&](uint64_t start, uint64_t place, uint64_t bytes) {
      // A copy onto itself changes nothing, and programs make them.
      if (read.address() + start == written.address() + place && read.home() == written.home())
        return;
      if (Watch* watch = executor.watch()) {
        watch->blit({&source, false}, start, bytes);
        watch->blit({&target, true}, place, bytes);
      }
      executor.queue().copy(read.part(start, bytes), written.part(place, bytes));
    });
  });
}

void copyTexels(Recording& recording, const Resource& source, uint64_t sourceSlice,
                uint64_t sourceLevel, MTLRegion region, const Resource& target, uint64_t slice,
                uint64_t level, MTLOrigin origin) {
  const TextureLayout& from = source.texture->layout;
  const TextureLayout& to = target.texture->layout;
  if (from.format->bytes() != to.format->bytes()) {
    throw ArgumentError(concat(from.format->name, " cannot be copied to ", to.format->name));
  }
  copyBox(recording, source, locate(from, sourceSlice, sourceLevel, region), target,
          locate(to, slice, level, {origin, region.size}), boxOf(from, region.size));
}

bool operator==(MTLSize one, MTLSize other) {
  return one.width == other.width && one.height == other.height && one.depth == other.depth;
}

// No format here has both depth and a stencil.
void checkOptions(MTLBlitOption options) {
  if (options > MTLBlitOptionDepthFromDepthStencil)
    throw ArgumentError("these options are not supported");
}

IndirectCommand* rangeIn(id<MTLIndirectCommandBuffer> buffer, NSRange range) {
  if (buffer && fits(range.location, range.length, buffer.size)) {
    return commandsOf(buffer)->commands.data() + range.location;
  }
  throw ArgumentError("the range must lie within the indirect command buffer");
}

}  // namespace

@implementation AnymetalBlitEncoder
// ggml names too long a range, and a Mac stops at the buffer's end.
- (void)fillBuffer:(id<MTLBuffer>)buffer range:(NSRange)range value:(uint8_t)value {
  blit(self, _cmd, [&](Recording& open) {
    const Resource& target = use(open, buffer);
    checkRange(target, range.location, isValidating ? range.length : 0);
    const uint64_t bytes = std::min(range.length, target.bytes - range.location);
    open.commands.emplace_back(
        [&target, offset = range.location, bytes, value](Executor& executor) {
          if (Watch* watch = executor.watch()) watch->blit({&target, true}, offset, bytes);
          executor.queue().fill(target.forCopies().part(offset, bytes), value);
        });
  });
}

- (void)copyFromBuffer:(id<MTLBuffer>)source
          sourceOffset:(NSUInteger)sourceOffset
              toBuffer:(id<MTLBuffer>)target
     destinationOffset:(NSUInteger)targetOffset
                  size:(NSUInteger)size {
  blit(self, _cmd, [&](Recording& open) {
    const Resource& from = use(open, source);
    const Resource& to = use(open, target);
    checkRange(from, sourceOffset, size);
    checkRange(to, targetOffset, size);
    copyBox(open, from, {sourceOffset, size, size}, to, {targetOffset, size, size}, {size, 1, 1});
  });
}

- (void)copyFromBuffer:(id<MTLBuffer>)source
           sourceOffset:(NSUInteger)offset
      sourceBytesPerRow:(NSUInteger)bytesPerRow
    sourceBytesPerImage:(NSUInteger)bytesPerImage
             sourceSize:(MTLSize)size
              toTexture:(id<MTLTexture>)target
       destinationSlice:(NSUInteger)slice
       destinationLevel:(NSUInteger)level
      destinationOrigin:(MTLOrigin)origin
                options:(MTLBlitOption)options {
  blit(self, _cmd, [&](Recording& open) {
    checkOptions(options);
    const Resource& from = use(open, source);
    const Resource& to = use(open, target);
    const Pitched texels = locate(to.texture->layout, slice, level, {origin, size});
    const BoxSize box = boxOf(to.texture->layout, size);
    copyBox(open, from, locate({offset, bytesPerRow, bytesPerImage}, box, from.bytes), to, texels,
            box);
  });
}

- (void)copyFromBuffer:(id<MTLBuffer>)source
           sourceOffset:(NSUInteger)offset
      sourceBytesPerRow:(NSUInteger)bytesPerRow
    sourceBytesPerImage:(NSUInteger)bytesPerImage
             sourceSize:(MTLSize)size
              toTexture:(id<MTLTexture>)target
       destinationSlice:(NSUInteger)slice
       destinationLevel:(NSUInteger)level
      destinationOrigin:(MTLOrigin)origin {
  [self copyFromBuffer:source
             sourceOffset:offset
        sourceBytesPerRow:bytesPerRow
      sourceBytesPerImage:bytesPerImage
               sourceSize:size
                toTexture:target
         destinationSlice:slice
         destinationLevel:level
        destinationOrigin:origin
                  options:MTLBlitOptionNone];
}

- (void)copyFromTexture:(id<MTLTexture>)source
                 sourceSlice:(NSUInteger)slice
                 sourceLevel:(NSUInteger)level
                sourceOrigin:(MTLOrigin)origin
                  sourceSize:(MTLSize)size
                    toBuffer:(id<MTLBuffer>)target
           destinationOffset:(NSUInteger)offset
      destinationBytesPerRow:(NSUInteger)bytesPerRow
    destinationBytesPerImage:(NSUInteger)bytesPerImage
                     options:(MTLBlitOption)options {
  blit(self, _cmd, [&](Recording& open) {
    checkOptions(options);
    const Resource& from = use(open, source);
    const Resource& to = use(open, target);
    const Pitched texels = locate(from.texture->layout, slice, level, {origin, size});
    const BoxSize box = boxOf(from.texture->layout, size);
    copyBox(open, from, texels, to, locate({offset, bytesPerRow, bytesPerImage}, box, to.bytes),
            box);
  });
}

- (void)copyFromTexture:(id<MTLTexture>)source
                 sourceSlice:(NSUInteger)slice
                 sourceLevel:(NSUInteger)level
                sourceOrigin:(MTLOrigin)origin
                  sourceSize:(MTLSize)size
                    toBuffer:(id<MTLBuffer>)target
           destinationOffset:(NSUInteger)offset
      destinationBytesPerRow:(NSUInteger)bytesPerRow
    destinationBytesPerImage:(NSUInteger)bytesPerImage {
  [self copyFromTexture:source
                   sourceSlice:slice
                   sourceLevel:level
                  sourceOrigin:origin
                    sourceSize:size
                      toBuffer:target
             destinationOffset:offset
        destinationBytesPerRow:bytesPerRow
      destinationBytesPerImage:bytesPerImage
                       options:MTLBlitOptionNone];
}

- (void)copyFromTexture:(id<MTLTexture>)source
            sourceSlice:(NSUInteger)sourceSlice
            sourceLevel:(NSUInteger)sourceLevel
           sourceOrigin:(MTLOrigin)sourceOrigin
             sourceSize:(MTLSize)size
              toTexture:(id<MTLTexture>)target
       destinationSlice:(NSUInteger)targetSlice
       destinationLevel:(NSUInteger)targetLevel
      destinationOrigin:(MTLOrigin)targetOrigin {
  blit(self, _cmd, [&](Recording& open) {
    copyTexels(open, use(open, source), sourceSlice, sourceLevel, {sourceOrigin, size},
               use(open, target), targetSlice, targetLevel, targetOrigin);
  });
}

- (void)copyFromTexture:(id<MTLTexture>)source
            sourceSlice:(NSUInteger)sourceSlice
            sourceLevel:(NSUInteger)sourceLevel
              toTexture:(id<MTLTexture>)target
       destinationSlice:(NSUInteger)targetSlice
       destinationLevel:(NSUInteger)targetLevel
             sliceCount:(NSUInteger)slices
             levelCount:(NSUInteger)levels {
  blit(self, _cmd, [&](Recording& open) {
    const Resource& from = use(open, source);
    const Resource& to = use(open, target);
    if (!fits(sourceLevel, levels, source.mipmapLevelCount) ||
        !fits(targetLevel, levels, target.mipmapLevelCount)) {
      throw ArgumentError("the levels must lie within both textures");
    }
    for (NSUInteger level = 0; level < levels; ++level) {
      const MTLSize size = sizeAt(from.texture->layout, sourceLevel + level);
      if (!(size == sizeAt(to.texture->layout, targetLevel + level))) {
        throw ArgumentError("the levels of the two textures must have the same sizes");
      }
      for (NSUInteger slice = 0; slice < slices; ++slice) {
        copyTexels(open, from, sourceSlice + slice, sourceLevel + level, {{}, size}, to,
                   targetSlice + slice, targetLevel + level, {});
      }
    }
  });
}

// From the largest size that both have, on.
- (void)copyFromTexture:(id<MTLTexture>)source toTexture:(id<MTLTexture>)target {
  blit(self, _cmd, [&](Recording& open) {
    const TextureLayout& from = use(open, source).texture->layout;
    const TextureLayout& to = use(open, target).texture->layout;
    for (uint32_t level = 0; level < from.levelCount; ++level) {
      for (uint32_t other = 0; other < to.levelCount; ++other) {
        if (!(sizeAt(from, level) == sizeAt(to, other))) continue;
        return [self copyFromTexture:source
                         sourceSlice:0
                         sourceLevel:level
                           toTexture:target
                    destinationSlice:0
                    destinationLevel:other
                          sliceCount:std::min(slicesOf(from), slicesOf(to))
                          levelCount:std::min(from.levelCount - level, to.levelCount - other)];
      }
    }
    throw ArgumentError("the textures have no levels of the same size");
  });
}

- (void)generateMipmapsForTexture:(id<MTLTexture>)texture {
  blit(self, _cmd, [&](Recording& open) {
    const Resource& target = use(open, texture);
    const core::PixelFormat& format = *target.texture->layout.format;
    if (!canFilter(format))
      throw ArgumentError(concat("mipmaps of ", format.name, " cannot be generated"));
    validate(texture.mipmapLevelCount > 1, _cmd, "the texture must have more than one level");
    open.commands.emplace_back(
        [&target](Executor& executor) { generateMipmaps(executor.queue(), target); });
  });
}

// A managed resource has one copy here, and a texture has one layout.
- (void)synchronizeResource:(id<MTLResource>)resource {
  recordingOf(self, _cmd);
  validate(resource.storageMode == MTLStorageModeManaged, _cmd, "the resource must be managed");
}

- (void)synchronizeTexture:(id<MTLTexture>)texture slice:(NSUInteger)slice level:(NSUInteger)level {
  [self synchronizeResource:texture];
}

- (void)optimizeContentsForGPUAccess:(id<MTLTexture>)texture {
  recordingOf(self, _cmd);
}

- (void)optimizeContentsForCPUAccess:(id<MTLTexture>)texture {
  recordingOf(self, _cmd);
}

- (void)optimizeIndirectCommandBuffer:(id<MTLIndirectCommandBuffer>)commands
                            withRange:(NSRange)range {
  blit(self, _cmd, [&](Recording&) { rangeIn(commands, range); });
}

// The commands may hold the last references to memory that earlier work is still using.
- (void)resetCommandsInBuffer:(id<MTLIndirectCommandBuffer>)commands withRange:(NSRange)range {
  blit(self, _cmd, [&](Recording& open) {
    open.commands.emplace_back([first = rangeIn(commands, range), range](Executor& executor) {
      executor.queue().finish();
      std::fill_n(first, range.length, IndirectCommand());
    });
    open.hold(commandsOf(commands));
  });
}

- (void)copyIndirectCommandBuffer:(id<MTLIndirectCommandBuffer>)source
                      sourceRange:(NSRange)range
                      destination:(id<MTLIndirectCommandBuffer>)target
                 destinationIndex:(NSUInteger)index {
  blit(self, _cmd, [&](Recording& open) {
    const IndirectCommand* from = rangeIn(source, range);
    IndirectCommand* to = rangeIn(target, NSMakeRange(index, range.length));
    open.commands.emplace_back([from, to, range](Executor& executor) {
      executor.queue().finish();
      std::vector<IndirectCommand> copies(from, from + range.length);
      std::move(copies.begin(), copies.end(), to);
    });
    open.hold(commandsOf(source));
    open.hold(commandsOf(target));
  });
}
@end
