// What a library says about its kernels. It mirrors compiler/records.py.
#pragma once

#include <anymetal/export.h>

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/kernel/limits.h"
#include "core/kernel/scalar.h"
#include "core/kernel/texture_type.h"

namespace anymetal::core {

namespace wire {
class Value;
}

struct Field;

struct Type {
  enum class Kind : uint8_t {
    kVoid,
    kScalar,
    kVector,
    kMatrix,
    kArray,
    kStruct,
    kAtomic,
    kPointer,
    kTexture,
    kSampler
  };

  Kind kind = Kind::kVoid;
  std::string name;
  uint64_t size = 0;
  uint64_t align = 1;
  Scalar scalar;                        // of a scalar, vector, matrix, atomic or texture
  uint64_t count = 0;                   // components, columns or elements
  std::shared_ptr<const Type> element;  // a matrix's column or an array's element
  std::vector<Field> fields;
  std::shared_ptr<const Type> target;  // what a pointer leads to, if that is known
  bool targetIsConst = false;
  // Apple's compiler described the struct, and lists a bit-field as it does any other member.
  bool hidesBits = false;
  TextureType textureType = TextureType::k2D;
  TextureAccess access = TextureAccess::kSample;
  bool isDepth = false;  // such as depth2d

  // Whether it is 8 bytes that stand for something that the host binds.
  bool isHandle() const {
    return kind == Kind::kPointer || kind == Kind::kTexture || kind == Kind::kSampler;
  }
};

struct Field {
  std::string name;
  uint64_t offset = 0;
  Type type;
  unsigned bits = 0;      // the width of a bit-field; 0 for any other member
  unsigned firstBit = 0;  // within the byte at `offset`, counted from the lowest
  std::optional<uint64_t> argumentIndex = {};  // its [[id]]
};

// What the host binds to a kernel. Each kind has its own indices.
enum class ResourceKind : uint8_t { kBuffer, kThreadgroupMemory, kTexture, kSampler };

struct ResourceTable {
  const char* attribute;  // that gives a parameter its index, as in [[buffer(0)]]
  unsigned indices;
};

constexpr ResourceTable tableOf(ResourceKind kind) {
  switch (kind) {
    case ResourceKind::kBuffer:
      return {"buffer", kMaxBindings};
    case ResourceKind::kThreadgroupMemory:
      return {"threadgroup", kMaxBindings};
    case ResourceKind::kTexture:
      return {"texture", kMaxTextures};
    case ResourceKind::kSampler:
      return {"sampler", kMaxSamplers};
  }
  return {"", 0};
}

struct Parameter {
  std::string name;
  std::string role;                      // its address space, or else its attribute
  std::optional<ResourceKind> resource;  // nothing for a built-in input
  unsigned index = 0;                    // among the resources of its kind
  bool inConstantSpace = false;
  Type type;
  bool reference = false;
  bool isConst = false;
  // It is described as a device pointer, but may be a reference, or if const a `constant` one.
  bool uncertain = false;

  bool mayBeConstant() const { return inConstantSpace || (uncertain && isConst); }
  bool isBuffer() const { return resource == ResourceKind::kBuffer; }
  bool isThreadgroupMemory() const { return resource == ResourceKind::kThreadgroupMemory; }
  bool isTexture() const { return resource == ResourceKind::kTexture; }
  bool isSampler() const { return resource == ResourceKind::kSampler; }
  bool isBuiltIn() const { return !resource; }

  // An array of textures or samplers takes one index for each element, from `index` on.
  bool isArrayOfHandles() const { return (isTexture() || isSampler()) && type.element; }
  unsigned indexCount() const {
    return isArrayOfHandles() ? static_cast<unsigned>(type.size / sizeof(uint64_t)) : 1;
  }
};

struct Kernel {
  std::string name;
  std::vector<Parameter> parameters;
  uint32_t maxThreads = kMaxThreadsPerGroup;
  bool namesLimit = false;  // by an attribute, so that every Mac allows `maxThreads`
  std::optional<std::array<uint32_t, 3>> requiredGroupSize;  // [[required_threads_per_threadgroup]]
};

struct Constant {
  std::string name;
  int64_t index = 0;
  Type type;

  // A device's own compiler does not describe a constant that no kernel uses.
  bool isUnused() const { return type.kind == Type::Kind::kVoid; }
};

// An entry point that may be asked for by name, and that cannot run here.
struct OtherFunction {
  std::string name;
  std::string kind;   // "a vertex function", "a kernel"
  std::string error;  // why, if it is a kernel. As a compiler prints it
};

// How messages call a kind of function, by its number in Apple's metallib.
ANYMETAL_EXPORT std::string_view functionKind(size_t number);
ANYMETAL_EXPORT std::optional<OtherFunction> findOther(const std::vector<OtherFunction>& all,
                                                       const std::string& name);

struct Reflection {
  std::vector<Kernel> kernels;
  std::vector<Constant> constants;
  std::vector<OtherFunction> others;
};

// By function constant index, each in the layout of its declared type.
using ConstantValues = std::map<int64_t, std::string>;

// What a kernel does once its function constants are known.
struct Facts {
  std::vector<bool> used;  // by parameter position
  std::vector<bool> written;
  uint32_t threadgroupBytes = 0;
  bool observesGroup = true;
  bool writesKnown = true;  // else `written` marks each parameter that is not declared const
  bool logs = false;  // it prints or asserts, and so needs the block of core/kernel/kernel_log.h
  bool prints = false;
  bool writesIndirectly = true;  // it may write through an address that it has loaded
  bool takesTextures = false;    // our compiler's code needs a TextureTable
  bool looksUpTextures = false;  // by handles that it chooses or loads as it runs
  bool loadsAddresses = true;    // it may reach memory that no parameter points to
  bool testsForNull = true;      // it may call is_null_texture()
};

// These throw wire::Malformed.
// From a record that may have the key "others".
std::vector<OtherFunction> readOthers(const wire::Value& record);
Reflection readReflection(const wire::Value& record);
Facts readFacts(const wire::Value& record, size_t parameters);

// As compiler/records.py spells it.
ANYMETAL_EXPORT std::string nameOf(Type::Kind kind);

// Whether it is a texture or a sampler, or has one at any depth. Pointers are not followed.
ANYMETAL_EXPORT bool holdsTextureOrSampler(const Type& type);

// The pointer, texture or sampler that holds this entry of a table of values of the type. Null if
// none does.
ANYMETAL_EXPORT const Type* handleAt(const Type& type, size_t entry);

// "add(): parameter 'x' (const device float*)", with which messages about it begin.
ANYMETAL_EXPORT std::string describe(const Kernel& kernel, const Parameter& parameter);

}  // namespace anymetal::core
