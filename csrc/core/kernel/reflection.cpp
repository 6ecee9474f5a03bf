#include "core/kernel/reflection.h"

#include <algorithm>
#include <array>

#include "core/support/text.h"
#include "core/support/wire.h"

namespace anymetal::core {
namespace {

// In the order of Type::Kind.
constexpr std::array<std::string_view, 10> kKinds = {"void",    "scalar", "vector", "matrix",
                                                     "array",   "struct", "atomic", "pointer",
                                                     "texture", "sampler"};

constexpr int64_t kNoIndex = -1;  // of a built-in input

template <typename Names>
size_t positionIn(const Names& names, std::string_view name) {
  return static_cast<size_t>(std::find(names.begin(), names.end(), name) - names.begin());
}

uint64_t readSize(const wire::Value& value) {
  if (value.number() < 0) throw wire::Malformed("a size is negative");
  return static_cast<uint64_t>(value.number());
}

// For a flag that a record may leave out.
bool holds(const wire::Value& record, const char* key, bool otherwise = false) {
  const wire::Value* value = record.find(key);
  return value ? value->number() != 0 : otherwise;
}

Type readType(const wire::Value& record);

Field readField(const wire::Value& record) {
  Field field{record["name"].text(), readSize(record["offset"]), readType(record["type"])};
  if (const wire::Value* width = record.find("bits")) {
    const uint64_t bits = readSize(*width);
    const uint64_t first = readSize(record["first_bit"]);
    if (bits > 64 || first > 7) throw wire::Malformed("a bit-field is out of range");
    field.bits = static_cast<unsigned>(bits);
    field.firstBit = static_cast<unsigned>(first);
  }
  if (const wire::Value* index = record.find("id")) field.argumentIndex = readSize(*index);
  return field;
}

const Type* handleAtByte(const Type& type, uint64_t byte) {
  if (type.element && type.element->size > 0) {
    return handleAtByte(*type.element, byte % type.element->size);
  }
  const auto covers = [byte](const Field& field) { return byte - field.offset < field.type.size; };
  const auto field = std::find_if(type.fields.begin(), type.fields.end(), covers);
  if (field == type.fields.end()) return type.isHandle() ? &type : nullptr;
  // A union leaves it open.
  if (std::any_of(field + 1, type.fields.end(), covers)) return nullptr;
  return handleAtByte(field->type, byte - field->offset);
}

// The record names its class: "texture2d_array", "depthcube", "texture_buffer".
void readTexture(const wire::Value& record, Type& type) {
  std::string_view name = record["texture"].text();
  const auto strip = [&name](std::string_view prefix) {
    const bool has = name.substr(0, prefix.size()) == prefix;
    if (has) name.remove_prefix(prefix.size());
    return has;
  };
  type.isDepth = strip("depth");
  if (!strip("texture_")) strip("texture");
  const std::optional<TextureType> textureType = textureTypeNamed(name);
  const std::optional<TextureAccess> access = textureAccessNamed(record["access"].text());
  if (!textureType || !access) throw wire::Malformed("a texture is of an unknown kind");
  type.textureType = *textureType;
  type.access = *access;
}

Type readType(const wire::Value& record) {
  Type type;
  const size_t kind = positionIn(kKinds, record["kind"].text());
  if (kind == kKinds.size()) throw wire::Malformed("a type is of an unknown kind");
  type.kind = static_cast<Type::Kind>(kind);
  type.name = record["name"].text();
  type.size = readSize(record["size"]);
  type.align = std::max<uint64_t>(readSize(record["align"]), 1);
  if (const wire::Value* name = record.find("scalar")) {
    const std::optional<Scalar> scalar = scalarNamed(name->text());
    if (!scalar) throw wire::Malformed(concat("there is no scalar type '", name->text(), "'"));
    type.scalar = *scalar;
  }
  if (const wire::Value* count = record.find("count")) type.count = readSize(*count);
  if (type.kind == Type::Kind::kMatrix || type.kind == Type::Kind::kArray) {
    type.element = std::make_shared<Type>(readType(record["element"]));
  }
  if (const wire::Value* fields = record.find("fields")) {
    for (const wire::Value& field : fields->items()) {
      type.fields.push_back(readField(field));
    }
  }
  if (const wire::Value* target = record.find("target")) {
    type.target = std::make_shared<Type>(readType(*target));
  }
  if (type.kind == Type::Kind::kTexture) readTexture(record, type);
  type.targetIsConst = holds(record, "const");
  type.hidesBits = holds(record, "hides_bits");
  return type;
}

std::optional<ResourceKind> resourceOf(std::string_view role) {
  if (role == "device" || role == "constant") return ResourceKind::kBuffer;
  if (role == "threadgroup") return ResourceKind::kThreadgroupMemory;
  if (role == "texture") return ResourceKind::kTexture;
  if (role == "sampler") return ResourceKind::kSampler;
  return std::nullopt;
}

Parameter readParameter(const wire::Value& record) {
  Parameter parameter;
  parameter.name = record["name"].text();
  parameter.role = record["role"].text();
  parameter.resource = resourceOf(parameter.role);
  parameter.inConstantSpace = parameter.role == "constant";
  parameter.type = readType(record["type"]);
  if (parameter.resource) {
    const uint64_t index = readSize(record["index"]);
    if (index + parameter.indexCount() > tableOf(*parameter.resource).indices) {
      throw wire::Malformed("a binding index is out of range");
    }
    parameter.index = static_cast<unsigned>(index);
  } else if (record["index"].number() != kNoIndex) {
    // It expects the host to bind something, so the kernel must not run without that.
    throw wire::Malformed(concat("parameter '", parameter.name, "' has the role '", parameter.role,
                                 "', which this version of anymetal does not know"));
  }
  parameter.reference = record["reference"].number() != 0;
  parameter.isConst = record["const"].number() != 0;
  return parameter;
}

std::array<uint32_t, 3> readGroupSize(const wire::Value& list) {
  std::array<uint32_t, 3> size{};
  if (list.items().size() != size.size()) throw wire::Malformed("a group size has three axes");
  for (size_t axis = 0; axis < size.size(); ++axis) {
    const uint64_t threads = readSize(list.items()[axis]);
    if (threads < 1 || threads > kMaxThreadsPerGroup) {
      throw wire::Malformed("a group size is out of range");
    }
    size[axis] = static_cast<uint32_t>(threads);
  }
  return size;
}

}  // namespace

std::string_view functionKind(size_t number) {
  constexpr std::array<std::string_view, 9> kNames = {
      "a vertex function",        "a fragment function", "a kernel",
      "an ordinary function",     "a visible function",  "an external function",
      "an intersection function", "a mesh function",     "an object function"};
  return number < kNames.size() ? kNames[number] : "of an unknown kind";
}

std::optional<OtherFunction> findOther(const std::vector<OtherFunction>& all,
                                       const std::string& name) {
  for (const OtherFunction& other : all) {
    if (other.name == name) return other;
  }
  return std::nullopt;
}

std::vector<OtherFunction> readOthers(const wire::Value& record) {
  std::vector<OtherFunction> others;
  if (const wire::Value* list = record.find("others")) {
    for (const wire::Value& entry : list->items()) {
      const wire::Value* error = entry.find("error");
      others.push_back({entry["name"].text(), entry["kind"].text(), error ? error->text() : ""});
    }
  }
  return others;
}

Reflection readReflection(const wire::Value& record) {
  Reflection reflection;
  reflection.others = readOthers(record);
  for (const wire::Value& entry : record["kernels"].items()) {
    Kernel& kernel = reflection.kernels.emplace_back();
    kernel.name = entry["name"].text();
    kernel.maxThreads = static_cast<uint32_t>(
        std::clamp<uint64_t>(readSize(entry["max_threads"]), 1, kMaxThreadsPerGroup));
    kernel.namesLimit = kernel.maxThreads < kMaxThreadsPerGroup || entry.find("names_limit");
    if (const wire::Value* size = entry.find("required_group_size")) {
      kernel.requiredGroupSize = readGroupSize(*size);
    }
    for (const wire::Value& parameter : entry["parameters"].items()) {
      kernel.parameters.push_back(readParameter(parameter));
    }
  }
  for (const wire::Value& entry : record["constants"].items()) {
    reflection.constants.push_back(
        {entry["name"].text(), entry["index"].number(), readType(entry["type"])});
  }
  return reflection;
}

Facts readFacts(const wire::Value& record, size_t parameters) {
  const auto flags = [&](std::string_view key) {
    std::vector<bool> result(parameters);
    for (const wire::Value& item : record[key].items()) {
      const auto position = static_cast<size_t>(item.number());
      if (position >= parameters) throw wire::Malformed("there is no such parameter");
      result[position] = true;
    }
    return result;
  };
  const int64_t bytes = std::clamp<int64_t>(record["threadgroup_bytes"].number(), 0, UINT32_MAX);
  Facts facts{flags("used"), flags("written"), static_cast<uint32_t>(bytes),
              record["observes_group"].number() != 0};
  facts.logs = record["logs"].number() != 0;
  facts.prints = record["prints"].number() != 0;
  facts.loadsAddresses = holds(record, "loads_addresses", true);
  facts.writesIndirectly = holds(record, "writes_indirectly", true);
  facts.takesTextures = holds(record, "takes_textures");
  facts.looksUpTextures = holds(record, "looks_up_textures");
  facts.testsForNull = holds(record, "tests_for_null", true);
  return facts;
}

std::string nameOf(Type::Kind kind) { return std::string(kKinds[static_cast<size_t>(kind)]); }

bool holdsTextureOrSampler(const Type& type) {
  if (type.element) return holdsTextureOrSampler(*type.element);
  const auto qualifies = [](const Field& field) { return holdsTextureOrSampler(field.type); };
  return type.kind == Type::Kind::kTexture || type.kind == Type::Kind::kSampler ||
         std::any_of(type.fields.begin(), type.fields.end(), qualifies);
}

const Type* handleAt(const Type& type, size_t entry) {
  return type.size > 0 ? handleAtByte(type, entry * sizeof(uint64_t) % type.size) : nullptr;
}

std::string describe(const Kernel& kernel, const Parameter& parameter) {
  const std::string start = concat(kernel.name, "(): parameter '", parameter.name, "' (");
  if (parameter.isBuiltIn()) {
    return concat(start, parameter.type.name, " [[", parameter.role, "]])");
  }
  if (parameter.isTexture() || parameter.isSampler())
    return concat(start, parameter.type.name, ")");
  if (parameter.uncertain) {
    return concat(start, parameter.isConst ? "const " : "", parameter.type.name, ")");
  }
  const bool showConst = parameter.isConst && !parameter.inConstantSpace;
  return concat(start, showConst ? "const " : "", parameter.role, " ", parameter.type.name,
                parameter.reference ? "&)" : "*)");
}

}  // namespace anymetal::core
