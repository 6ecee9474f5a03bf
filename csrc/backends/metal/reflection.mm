#include "backends/metal/reflection.h"

#include <anymetal/error.h>

#include <algorithm>
#include <array>
#include <memory>
#include <utility>

#include "backends/metal/support.h"
#include "core/device/texture_binding.h"
#include "core/kernel/dtype.h"
#include "core/support/text.h"

// What a pipeline has from macOS 26 on. An older SDK builds a core that runs there too.
@protocol AnymetalPipelineOfMacos26
- (MTLSize)requiredThreadsPerThreadgroup;
@end

namespace anymetal::metal {
namespace {

using core::concat;
using core::Parameter;
using core::Scalar;
using core::ScalarKind;
using core::Type;
using Kind = core::Type::Kind;

constexpr uint64_t kUnbounded = UINT64_MAX;

// In MTLDataType, a scalar is followed by its three vectors, and then by any matrices.
struct Family {
  MTLDataType first{};
  MTLDataType last{};
  Scalar scalar;
};

constexpr std::array<Family, 12> kFamilies = {{
    {MTLDataTypeFloat, MTLDataTypeFloat4x4, {ScalarKind::kFloat, 4}},
    {MTLDataTypeHalf, MTLDataTypeHalf4x4, {ScalarKind::kFloat, 2}},
    {MTLDataTypeBFloat, MTLDataTypeBFloat4, {ScalarKind::kBfloat, 2}},
    {MTLDataTypeBool, MTLDataTypeBool4, {ScalarKind::kBool, 1}},
    {MTLDataTypeChar, MTLDataTypeChar4, {ScalarKind::kSigned, 1}},
    {MTLDataTypeUChar, MTLDataTypeUChar4, {ScalarKind::kUnsigned, 1}},
    {MTLDataTypeShort, MTLDataTypeShort4, {ScalarKind::kSigned, 2}},
    {MTLDataTypeUShort, MTLDataTypeUShort4, {ScalarKind::kUnsigned, 2}},
    {MTLDataTypeInt, MTLDataTypeInt4, {ScalarKind::kSigned, 4}},
    {MTLDataTypeUInt, MTLDataTypeUInt4, {ScalarKind::kUnsigned, 4}},
    {MTLDataTypeLong, MTLDataTypeLong4, {ScalarKind::kSigned, 8}},
    {MTLDataTypeULong, MTLDataTypeULong4, {ScalarKind::kUnsigned, 8}},
}};

// What is known of where a type lies. Only this tells a packed vector from a padded one.
struct Room {
  uint64_t bytes = kUnbounded;
  uint64_t align = kUnbounded;  // the most that it can have
  bool isTarget = false;        // behind a pointer. Further ones are not followed: they may loop
};

Type plain(Kind kind, std::string name, uint64_t size, uint64_t align) {
  Type type;
  type.kind = kind;
  type.name = std::move(name);
  type.size = size;
  type.align = std::max<uint64_t>(align, 1);
  return type;
}

Type vectorOf(Scalar scalar, uint64_t count, Room room) {
  const uint64_t padded = (count == 3 ? 4 : count) * scalar.bytes;
  const bool packed = count > 1 && (room.bytes < padded || room.align < padded);
  Type type = plain(count == 1 ? Kind::kScalar : Kind::kVector,
                    concat(packed ? "packed_" : "", nameOf(scalar), count > 1 ? concat(count) : ""),
                    packed ? count * scalar.bytes : padded, packed ? scalar.bytes : padded);
  type.scalar = scalar;
  type.count = count > 1 ? count : 0;
  return type;
}

// Void if it is no scalar, vector or matrix.
Type numericType(MTLDataType code, Room room) {
  for (const Family& family : kFamilies) {
    if (code < family.first || code > family.last) continue;
    const uint64_t position = code - family.first;
    if (position < 4) return vectorOf(family.scalar, position + 1, room);
    const uint64_t columns = (position - 4) / 3 + 2;
    const Type column = vectorOf(family.scalar, (position - 4) % 3 + 2, {});
    Type type = plain(Kind::kMatrix, concat(nameOf(family.scalar), columns, "x", column.count),
                      columns * column.size, column.align);
    type.scalar = family.scalar;
    type.count = columns;
    type.element = std::make_shared<Type>(column);
    return type;
  }
  return plain(Kind::kVoid, "void", 0, 1);
}

// Reflection does not tell access::read from access::sample.
Type textureOf(MTLTextureType kind, MTLDataType element, MTLBindingAccess access, bool isDepth) {
  Type type = plain(Kind::kTexture, "", 8, 8);
  type.textureType = static_cast<core::TextureType>(kind);
  type.scalar = numericType(element, {}).scalar;
  type.isDepth = isDepth;
  if (access == MTLBindingAccessWriteOnly) type.access = core::TextureAccess::kWrite;
  if (access == MTLBindingAccessReadWrite) type.access = core::TextureAccess::kReadWrite;
  type.name = core::spellTexture(type);
  return type;
}

Type typeOf(MTLDataType code, MTLStructType* members, MTLArrayType* elements,
            MTLPointerType* pointer, MTLTextureReferenceType* texture, Room room);

uint64_t alignmentAt(uint64_t offset, uint64_t outer) {
  return offset == 0 ? outer : std::min(outer, offset & (~offset + 1));
}

Type arrayOf(MTLArrayType* array, Room room) {
  const uint64_t stride = array.stride;
  Type element =
      typeOf(array.elementType, [array elementStructType], [array elementArrayType],
             [array elementPointerType], [array elementTextureReferenceType],
             { stride ? stride : kUnbounded, alignmentAt(stride, room.align), room.isTarget });
  if (stride) element.size = stride;
  Type type = plain(Kind::kArray, concat(element.name, "[", array.arrayLength, "]"),
                    array.arrayLength * element.size, element.align);
  type.count = array.arrayLength;
  type.element = std::make_shared<Type>(std::move(element));
  return type;
}

Type structOf(MTLStructType* structure, Room room) {
  Type type = plain(Kind::kStruct, "struct", 0, 1);
  type.hidesBits = true;
  NSArray<MTLStructMember*>* members = structure.members;
  for (NSUInteger i = 0; i < members.count; ++i) {
    MTLStructMember* member = [members objectAtIndex:i];
    const uint64_t offset = member.offset;
    const uint64_t next = i + 1 < members.count ? [members objectAtIndex:i + 1].offset : 0;
    const uint64_t end = next > offset ? next : room.bytes;
    core::Field field{textOf(member.name), offset,
                      typeOf(member.dataType, [member structType], [member arrayType],
                             [member pointerType], [member textureReferenceType],
                             { end - offset, alignmentAt(offset, room.align), room.isTarget })};
    type.size = std::max(type.size, offset + field.type.size);
    type.align = std::max(type.align, field.type.align);
    if (field.name.empty() && field.type.kind == Kind::kStruct) {  // a base, or an unnamed union
      for (const core::Field& inner : field.type.fields) {
        type.fields.push_back({inner.name, offset + inner.offset, inner.type});
      }
    } else {
      type.fields.push_back(std::move(field));
    }
  }
  type.size = (type.size + type.align - 1) / type.align * type.align;

  // metal::array and metal::atomic are structs with one member of a reserved name.
  if (type.fields.size() != 1 || type.fields[0].name.rfind("__", 0) != 0) return type;
  Type wrapped = type.fields[0].type;
  if (wrapped.kind == Kind::kScalar) {
    wrapped.kind = Kind::kAtomic;
    wrapped.name = "atomic_" + wrapped.name;
  }
  return wrapped;
}

// The layout of the whole is Metal's to say. A number's is known, and is all that it needs.
Type filling(Room room, Type type) {
  if (type.kind == Kind::kStruct || type.kind == Kind::kArray || type.kind == Kind::kVoid) {
    type.size = room.bytes;
    type.align = room.align;
  }
  return type;
}

Type pointerOf(MTLPointerType* pointer) {
  Type type = plain(Kind::kPointer, "pointer", 8, 8);
  if (!pointer) return type;
  const Room room = {pointer.dataSize, std::max<uint64_t>(pointer.alignment, 1), true};
  type.target =
      std::make_shared<Type>(filling(room, typeOf(pointer.elementType, [pointer elementStructType],
                                                  [pointer elementArrayType], nil, nil, room)));
  type.targetIsConst = pointer.access == MTLBindingAccessReadOnly;
  return type;
}

Type typeOf(MTLDataType code, MTLStructType* members, MTLArrayType* elements,
            MTLPointerType* pointer, MTLTextureReferenceType* texture, Room room) {
  if (code == MTLDataTypeStruct && members) return structOf(members, room);
  if (code == MTLDataTypeArray && elements) return arrayOf(elements, room);
  if (code == MTLDataTypePointer) return pointerOf(room.isTarget ? nil : pointer);
  if (code == MTLDataTypeTexture && texture) {
    return textureOf(texture.textureType, texture.textureDataType, texture.access,
                     texture.isDepthTexture);
  }
  if (code == MTLDataTypeSampler) return plain(Kind::kSampler, "sampler", 8, 8);
  return numericType(code, room);
}

// Only the older form of reflection gives the length of an array of samplers.
uint64_t countOfSamplers(MTLComputePipelineReflection* reflection, NSUInteger index) {
#pragma clang diagnostic push
#pragma clang diagnostic ignored "-Wdeprecated-declarations"
  for (MTLArgument* argument in reflection.arguments) {
    if (argument.type == MTLArgumentTypeSampler && argument.index == index) {
      return argument.arrayLength;
    }
  }
#pragma clang diagnostic pop
  return 1;
}

// A parameter that is a texture or a sampler, or an array of them.
Type typeOfHandles(MTLComputePipelineReflection* reflection, id<MTLBinding> binding) {
  const bool isSampler = binding.type == MTLBindingTypeSampler;
  id<MTLTextureBinding> texture = (id<MTLTextureBinding>)binding;
  Type one = isSampler ? plain(Kind::kSampler, "sampler", 8, 8)
                       : textureOf(texture.textureType, texture.textureDataType, binding.access,
                                   texture.isDepthTexture);
  const uint64_t count =
      isSampler ? countOfSamplers(reflection, binding.index) : texture.arrayLength;
  if (count <= 1) return one;
  Type type = plain(Kind::kArray, concat("array<", one.name, ", ", count, ">"), count * one.size,
                    one.align);
  type.count = count;
  type.element = std::make_shared<Type>(std::move(one));
  return type;
}

Type typeOfBuffer(id<MTLBufferBinding> buffer) {
  const Room room = {buffer.bufferDataSize, std::max<uint64_t>(buffer.bufferAlignment, 1)};
  MTLPointerType* pointer = buffer.bufferPointerType;
  MTLStructType* members = buffer.bufferStructType;
  return filling(room,
                 typeOf(buffer.bufferDataType, members ? members : [pointer elementStructType],
                        [pointer elementArrayType], nil, nil, room));
}

}  // namespace

std::vector<core::Constant> readConstants(id<MTLFunction> function) {
  std::vector<core::Constant> constants;
  NSDictionary<NSString*, MTLFunctionConstant*>* known = function.functionConstantsDictionary;
  NSEnumerator<NSString*>* names = [known keyEnumerator];
  while (NSString* name = [names nextObject]) {
    MTLFunctionConstant* constant = [known objectForKey:name];
    Type type = numericType(constant.type, {});
    if (type.kind == Kind::kVoid) {
      throw CompileError(concat("function constant '", textOf(name), "' is of an unknown type"));
    }
    constants.push_back({textOf(name), static_cast<int64_t>(constant.index), std::move(type)});
  }
  return constants;
}

void readBindings(MTLComputePipelineReflection* reflection, CompiledKernel& compiled) {
  core::Kernel& kernel = compiled.kernel;
  core::Facts& facts = compiled.facts;
  kernel.maxThreads = static_cast<uint32_t>(
      std::min<uint64_t>(compiled.state.maxTotalThreadsPerThreadgroup, core::kMaxThreadsPerGroup));
  kernel.namesLimit = true;  // Metal's answer needs no pretending
  if ([compiled.state respondsToSelector:@selector(requiredThreadsPerThreadgroup)]) {
    const MTLSize size =
        [(id<AnymetalPipelineOfMacos26>)compiled.state requiredThreadsPerThreadgroup];
    if (size.width > 0) {
      kernel.requiredGroupSize = {static_cast<uint32_t>(size.width),
                                  static_cast<uint32_t>(size.height),
                                  static_cast<uint32_t>(size.depth)};
    }
  }
  facts.threadgroupBytes = static_cast<uint32_t>(compiled.state.staticThreadgroupMemoryLength);
  facts.writesKnown = false;

  NSArray<id<MTLBinding>>* bindings = reflection.bindings;
  for (NSUInteger i = 0; i < bindings.count; ++i) {
    id<MTLBinding> binding = [bindings objectAtIndex:i];
    Parameter parameter;
    parameter.name = textOf(binding.name);
    if (binding.type == MTLBindingTypeBuffer) {
      parameter.role = "device";
      parameter.resource = core::ResourceKind::kBuffer;
      parameter.type = typeOfBuffer((id<MTLBufferBinding>)binding);
      parameter.isConst = binding.access == MTLBindingAccessReadOnly;
      parameter.uncertain = true;
    } else if (binding.type == MTLBindingTypeThreadgroupMemory) {
      id<MTLThreadgroupBinding> memory = (id<MTLThreadgroupBinding>)binding;
      parameter.role = "threadgroup";
      parameter.resource = core::ResourceKind::kThreadgroupMemory;
      parameter.type = plain(Kind::kVoid, "void", memory.threadgroupMemoryDataSize,
                             memory.threadgroupMemoryAlignment);
    } else if (binding.type == MTLBindingTypeTexture || binding.type == MTLBindingTypeSampler) {
      parameter.resource = binding.type == MTLBindingTypeTexture ? core::ResourceKind::kTexture
                                                                 : core::ResourceKind::kSampler;
      parameter.role = core::tableOf(*parameter.resource).attribute;
      parameter.type = typeOfHandles(reflection, binding);
    } else if (binding.used) {
      throw CompileError(concat(
          "kernel '", kernel.name, "' has the parameter '", parameter.name,
          "', which is a kind of resource that is not supported: pass the data in a buffer"));
    } else {
      continue;
    }
    if (binding.index + parameter.indexCount() > core::tableOf(*parameter.resource).indices) {
      continue;  // not one that the host binds
    }
    parameter.index = static_cast<unsigned>(binding.index);
    facts.used.push_back(binding.used);
    facts.written.push_back(parameter.isTexture()
                                ? core::canWrite(core::innermost(parameter.type).access)
                                : parameter.isBuffer() && !parameter.isConst);
    kernel.parameters.push_back(std::move(parameter));
  }
}

}  // namespace anymetal::metal
