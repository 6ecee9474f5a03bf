#include "sdk/metal/commands/dispatch_rules.h"

#include <anymetal/error.h>

#include <algorithm>

#include "core/kernel/dtype.h"
#include "sdk/metal/pipelines/reflection.h"
#include "sdk/metal/support/machine.h"
#include "sdk/metal/support/reports.h"

namespace anymetal::sdk {
namespace {

using core::concat;
using core::ResourceKind;

constexpr uint64_t kWord = 4;
constexpr uint64_t kThreadgroupGranule = 16;

// Of an offset into the constant address space. A virtual machine's GPU is older than Apple7.
uint64_t constantAlignment() {
  if (machine().appleFamily >= 7) return kWord;
  return machine().supports(MTLGPUFamilyMac2) ? 32 : 256;
}

// Apple's GPUs take a vector at any multiple of a word, and so does our code.
void checkOffset(const Pipeline& pipeline, const Slot& slot, const Argument& argument) {
  const uint64_t align = std::min(slot.parameter->type.align, kWord);
  if ((argument.offset & (align - 1)) == 0) return;
  throw ArgumentError(concat(describe(pipeline.kernel, *slot.parameter), " expects an offset that ",
                             "is a multiple of ", slot.parameter->type.align, ", got ",
                             argument.offset));
}

void checkTexture(const Pipeline& pipeline, const Slot& slot, const Resource& resource) {
  const core::Type& type = core::innermost(slot.parameter->type);
  const core::TextureLayout& layout = resource.texture->layout;
  const auto isReal = [](core::ScalarKind kind) { return kind == core::ScalarKind::kFloat; };
  if (layout.type == type.textureType && isReal(layout.format->seenAs()) == type.scalar.isReal())
    return;
  throw ArgumentError(concat(describe(pipeline.kernel, *slot.parameter), " cannot take a ",
                             core::nameOf(layout.type), " texture of ", layout.format->name));
}

void validateBuffer(SEL method, const std::string& subject, const core::Parameter& parameter,
                    const Argument& argument) {
  const bool isBytes = argument.kind == Argument::Kind::kBytes;
  const uint64_t room = (isBytes ? argument.length : argument.resource->bytes) - argument.offset;
  validate(room >= parameter.type.size, method, subject, " expects at least ", parameter.type.size,
           " bytes, got ", room);
  validate(!isBytes || !isWritable(parameter), method, subject,
           " may be written, so it expects a buffer, got bytes");
  const uint64_t align =
      std::max(parameter.type.align, parameter.inConstantSpace ? constantAlignment() : 1);
  validate(argument.offset % align == 0, method, subject,
           " expects an offset that is a multiple of ", align, ", got ", argument.offset);
}

void validateTexture(SEL method, const std::string& subject, const core::Type& type,
                     const Resource& resource) {
  const MTLTextureUsage needed =
      (core::canWrite(type.access) ? MTLTextureUsageShaderWrite : 0) |
      (type.access != core::TextureAccess::kWrite ? MTLTextureUsageShaderRead : 0);
  validate(resource.usage == MTLTextureUsageUnknown || (resource.usage & needed) == needed, method,
           subject, " expects a texture whose usage has MTLTextureUsageShader",
           needed & ~resource.usage & MTLTextureUsageShaderWrite ? "Write" : "Read");
  const core::PixelFormat& format = *resource.texture->layout.format;
  validate(format.seenAs() == type.scalar.kind, method, subject, " cannot take a texture of ",
           format.name);
}

void validateSlot(SEL method, const Pipeline& pipeline, const Slot& slot,
                  const Argument& argument) {
  const core::Parameter& parameter = *slot.parameter;
  const std::string subject = describe(pipeline.kernel, parameter);
  if (argument.kind == Argument::Kind::kUnset) {
    // A kernel need not use every element of an array of textures.
    validate(parameter.isArrayOfHandles(), method, subject, " is used, but nothing is set at ",
             core::tableOf(slot.kind).attribute, " index ", slot.index);
  } else if (argument.kind == Argument::Kind::kLength) {
    validate(argument.length >= std::max<uint64_t>(parameter.type.size, 1), method, subject,
             " expects a length of at least ", parameter.type.size, " bytes, got ",
             argument.length);
  } else if (slot.kind == ResourceKind::kBuffer && argument.kind != Argument::Kind::kNil) {
    validateBuffer(method, subject, parameter, argument);
  } else if (argument.kind == Argument::Kind::kResource) {
    validateTexture(method, subject, core::innermost(parameter.type), *argument.resource);
  }
}

}  // namespace

std::optional<core::Grid> resolveGrid(SEL method, const Pipeline& pipeline,
                                      const WantedGrid& grid) {
  const auto [size, group, countsGroups] = grid;
  if (size.width == 0 || size.height == 0 || size.depth == 0) return std::nullopt;
  const std::optional<core::Grid> resolved =
      pipeline.sizer.resolve({{size.width, size.height, size.depth},
                              countsGroups,
                              core::WideExtent{group.width, group.height, group.depth}});
  if (!isValidating) return resolved;
  validate(countsGroups || machine().appleFamily >= 4 || machine().supports(MTLGPUFamilyMac2),
           method, "this needs a GPU of the family Apple4 or Mac2");
  validate(!pipeline.needsWholeSimdGroups ||
               group.width * group.height * group.depth % core::kSimdWidth == 0,
           method, pipeline.kernel.name,
           "(): the pipeline's descriptor promised threadgroups of a ", "multiple of ",
           core::kSimdWidth, " threads");
  return resolved;
}

void checkArguments(SEL method, const Pipeline& pipeline, const Argument* arguments) {
  uint64_t threadgroupBytes = pipeline.threadgroupBytes;
  for (const Slot& slot : pipeline.slots) {
    const Argument& argument = *arguments++;
    if (!slot.isUsed) continue;
    if (isValidating) validateSlot(method, pipeline, slot, argument);
    if (argument.kind == Argument::Kind::kLength) {
      threadgroupBytes += argument.length;
    } else if (slot.kind == ResourceKind::kBuffer) {
      checkOffset(pipeline, slot, argument);
    } else if (argument.kind == Argument::Kind::kResource) {
      checkTexture(pipeline, slot, *argument.resource);
    }
  }
  if (threadgroupBytes <= core::kMaxThreadgroupBytes) return;
  throw ArgumentError(concat(pipeline.kernel.name, "(): a threadgroup has at most ",
                             core::kMaxThreadgroupBytes, " bytes of memory, got ", threadgroupBytes,
                             ", of which ", pipeline.threadgroupBytes, " are static"));
}

bool checkIndex(SEL method, NSUInteger index, ResourceKind kind) {
  const core::ResourceTable table = core::tableOf(kind);
  if (index < table.indices) return true;
  const std::string text =
      concat("there are ", table.indices, " ", table.attribute, " indices, got index ", index);
  if (!isValidating) printOnce(describeCall(method, "has no effect: " + text));
  return validate(false, method, text);
}

Argument lengthArgument(SEL method, NSUInteger length) {
  validate(length % kThreadgroupGranule == 0, method, "the length must be a multiple of ",
           kThreadgroupGranule, ", got ", length);
  validate(length <= core::kMaxThreadgroupBytes, method, "a threadgroup has at most ",
           core::kMaxThreadgroupBytes, " bytes of memory, got ", length);
  const uint64_t rounded = roundUp(std::min<uint64_t>(length, INT32_MAX), kThreadgroupGranule);
  return {Argument::Kind::kLength, static_cast<uint32_t>(rounded), {}, 0};
}

}  // namespace anymetal::sdk
