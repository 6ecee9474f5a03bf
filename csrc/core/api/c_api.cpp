// The C interface, on top of the C++ one.
#include <anymetal/anymetal.h>
#include <anymetal/c_api.h>
#include <anymetal/cuda.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <new>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/compile/options.h"
#include "core/library/command_block.h"
#include "core/support/text.h"

// NOLINTBEGIN(readability-identifier-naming)
struct anymetal_options {
  anymetal::CompileOptions options;
};

struct anymetal_library {
  std::unique_ptr<anymetal::MetalShaderLibrary> library;
  std::vector<std::string> names;
};

struct anymetal_constants {
  std::vector<anymetal::FunctionConstant> values;
};

struct anymetal_function {
  std::shared_ptr<anymetal::MetalShaderFunction> function;
  std::vector<anymetal::ParameterInfo> parameters;
};

struct anymetal_buffer {
  anymetal::Buffer buffer;
};

struct anymetal_texture {
  anymetal::Texture texture;
};
// NOLINTEND(readability-identifier-naming)

namespace {

using namespace anymetal;
using core::concat;

thread_local std::string lastError;
thread_local std::vector<Finding> lastFindings;

anymetal_status fail(anymetal_status status, const char* reason,
                     const std::vector<Finding>& findings = {}) noexcept {
  lastFindings.clear();
  try {
    lastError = reason;
    lastFindings = findings;
  } catch (const std::bad_alloc&) {
    lastError.clear();
  }
  return status;
}

template <typename Body>
anymetal_status guarded(Body body) noexcept {
  try {
    body();
    return ANYMETAL_OK;
  } catch (const CompileError& error) {
    return fail(ANYMETAL_COMPILE_ERROR, error.what());
  } catch (const SanitizerError& error) {
    return fail(ANYMETAL_KERNEL_ERROR, error.what(), error.findings());
  } catch (const KernelError& error) {
    return fail(ANYMETAL_KERNEL_ERROR, error.what());
  } catch (const ArgumentTypeError& error) {
    return fail(ANYMETAL_TYPE_ERROR, error.what());
  } catch (const ArgumentError& error) {
    return fail(ANYMETAL_ARGUMENT_ERROR, error.what());
  } catch (const std::bad_alloc&) {
    return fail(ANYMETAL_OUT_OF_MEMORY, "out of memory");
  } catch (const std::exception& error) {
    return fail(ANYMETAL_ERROR, error.what());
  } catch (...) {
    return fail(ANYMETAL_ERROR, "an unknown error");
  }
}

template <typename T>
T* given(T* pointer, const char* name) {
  if (!pointer) throw ArgumentError(concat("the argument '", name, "' is null"));
  return pointer;
}

// Stores what `make` returns.
template <typename T, typename Make>
anymetal_status give(T* result, Make make) {
  return guarded([&] {
    *given(result, "result") = {};
    *result = make();
  });
}

template <typename T>
const T& itemAt(const std::vector<T>& items, size_t position) {
  if (position >= items.size()) {
    throw ArgumentError(concat("expected a position below ", items.size(), ", got ", position));
  }
  return items[position];
}

const std::vector<std::string>& deviceNames() {
  static const auto* names = new std::vector<std::string>(devices());
  return *names;
}

CompileOptions& edit(anymetal_options* options) { return given(options, "options")->options; }

CompileOptions compileOptions(const anymetal_options* options) {
  return options ? options->options : CompileOptions();
}

LoadOptions loadOptions(const anymetal_options* options) {
  const CompileOptions all = compileOptions(options);
  return {all.device, all.boundsCheck, all.sanitize};
}

template <typename Make>
anymetal_status giveLibrary(anymetal_library** result, Make make) {
  return give(result, [&] {
    // Not make_unique, as a library cannot be moved.
    std::unique_ptr<MetalShaderLibrary> library(new auto(make()));
    std::vector<std::string> names = library->getFunctionNames();
    return new anymetal_library{std::move(library), std::move(names)};
  });
}

template <typename T>
void addConstant(anymetal_constants* constants, const char* name, unsigned index, const T& value) {
  given(constants, "constants")
      ->values.push_back(name ? FunctionConstant(name, value) : FunctionConstant(index, value));
}

MetalShaderFunction& of(const anymetal_function* function) {
  return *given(function, "function")->function;
}

GridSize gridOf(anymetal_size size) { return {size.x, size.y, size.z}; }

// C can store any int in an enum. One that is out of range stays so, and is refused later.
template <typename To, typename From>
To enumOf(const From& value) {
  unsigned number = 0;
  static_assert(sizeof number == sizeof value);
  std::memcpy(&number, &value, sizeof number);
  return static_cast<To>(std::min<unsigned>(number, UINT8_MAX));
}

TextureDescriptor descriptorOf(const anymetal_texture_descriptor* descriptor) {
  const anymetal_texture_descriptor& from = *given(descriptor, "descriptor");
  return {given(from.format, "format"),
          from.width,
          std::max(from.height, 1U),
          enumOf<TextureType>(from.type),
          std::max(from.depth, 1U),
          std::max(from.layers, 1U),
          std::max(from.levels, 1U),
          from.row_bytes,
          from.image_bytes};
}

Sampler samplerOf(const anymetal_sampler& from) {
  Sampler sampler;
  sampler.minFilter = enumOf<Sampler::Filter>(from.min_filter);
  sampler.magFilter = enumOf<Sampler::Filter>(from.mag_filter);
  sampler.mipFilter = enumOf<Sampler::MipFilter>(from.mip_filter);
  for (size_t axis = 0; axis < sampler.address.size(); ++axis) {
    sampler.address[axis] = enumOf<Sampler::Address>(from.address[axis]);
  }
  sampler.normalized = from.pixel_coordinates == 0;
  sampler.borderColor = enumOf<Sampler::BorderColor>(from.border_color);
  sampler.compare = enumOf<Sampler::Compare>(from.compare);
  sampler.maxAnisotropy = std::max(from.max_anisotropy, 1U);
  if (from.clamps_lod) {
    sampler.lodMin = from.lod_min;
    sampler.lodMax = from.lod_max;
  }
  return sampler;
}

StructMember memberOf(const anymetal_struct_member& member) {
  if ((member.buffer && member.texture) || (member.sampler && (member.buffer || member.texture))) {
    throw ArgumentError("a member of a struct is only one of a buffer, a texture and a sampler");
  }
  if (member.texture) return {member.offset, member.texture->texture};
  if (member.sampler) return {member.offset, samplerOf(*member.sampler)};
  return {member.offset, member.buffer ? member.buffer->buffer : Buffer()};
}

anymetal_access accessOf(const Access& access) {
  return {access.operation.c_str(),
          access.file.c_str(),
          access.line,
          access.column,
          access.sourceLine.c_str(),
          {access.thread[0], access.thread[1], access.thread[2]},
          {access.threadgroup[0], access.threadgroup[1], access.threadgroup[2]}};
}

}  // namespace

const char* anymetal_last_error() { return lastError.c_str(); }

size_t anymetal_last_finding_count() { return lastFindings.size(); }

anymetal_status anymetal_last_finding(size_t position, anymetal_finding* finding) {
  if (!finding || position >= lastFindings.size()) return ANYMETAL_ARGUMENT_ERROR;
  const Finding& from = lastFindings[position];
  *finding = {from.kind.c_str(),
              accessOf(from),
              from.other.has_value(),
              from.other ? accessOf(*from.other) : anymetal_access{},
              from.variable.c_str(),
              from.offset,
              from.count,
              from.message.c_str(),
              from.advice.c_str()};
  return ANYMETAL_OK;
}

anymetal_status anymetal_set_warning_handler(anymetal_warning_handler handler, void* context) {
  static_assert(static_cast<int>(Warning::Kind::kCompile) == ANYMETAL_COMPILE_WARNING &&
                static_cast<int>(Warning::Kind::kKernel) == ANYMETAL_KERNEL_WARNING);
  const auto adapted = [handler, context](const Warning& warning) {
    const CompileError::Location& where = warning.location;
    const anymetal_warning plain{static_cast<anymetal_warning_kind>(warning.kind),
                                 warning.text.c_str(), where.file.c_str(), where.line,
                                 where.column};
    handler(&plain, context);
  };
  return guarded([&] { setWarningHandler(handler ? WarningHandler(adapted) : nullptr); });
}

anymetal_status anymetal_device_count(size_t* count) {
  return give(count, [] { return deviceNames().size(); });
}

anymetal_status anymetal_device_name(size_t position, const char** name) {
  return give(name, [&] { return itemAt(deviceNames(), position).c_str(); });
}

anymetal_status anymetal_synchronize() { return guarded(synchronize); }

anymetal_status anymetal_options_create(anymetal_options** options) {
  return give(options, [] { return new anymetal_options; });
}

anymetal_status anymetal_options_set_device(anymetal_options* options, const char* device) {
  return guarded([&] { edit(options).device = device ? device : ""; });
}

anymetal_status anymetal_options_define(anymetal_options* options, const char* name,
                                        const char* value) {
  return guarded([&] { edit(options).defines[given(name, "name")] = value ? value : "1"; });
}

anymetal_status anymetal_options_add_include_dir(anymetal_options* options, const char* path) {
  return guarded([&] { edit(options).includeDirs.emplace_back(given(path, "path")); });
}

anymetal_status anymetal_options_set_fast_math(anymetal_options* options, int on) {
  return guarded([&] { edit(options).fastMath = on != 0; });
}

anymetal_status anymetal_options_set_sanitize(anymetal_options* options, int on) {
  return guarded([&] { edit(options).sanitize = on != 0; });
}

anymetal_status anymetal_options_set_language_version(anymetal_options* options, unsigned version) {
  return guarded([&] {
    core::checkLanguageVersion(version);
    edit(options).languageVersion = version;
  });
}

void anymetal_options_release(anymetal_options* options) { delete options; }

anymetal_status anymetal_library_compile(const char* source, const anymetal_options* options,
                                         anymetal_library** library) {
  return giveLibrary(library, [&] {
    return DynamicMetalShaderLibrary(given(source, "source"), compileOptions(options));
  });
}

anymetal_status anymetal_library_compile_file(const char* path, const anymetal_options* options,
                                              anymetal_library** library) {
  return giveLibrary(library, [&] {
    return DynamicMetalShaderLibrary::fromFile(given(path, "path"), compileOptions(options));
  });
}

anymetal_status anymetal_library_load_file(const char* path, const anymetal_options* options,
                                           anymetal_library** library) {
  return giveLibrary(library, [&] {
    return PrecompiledMetalShaderLibrary(std::string(given(path, "path")), loadOptions(options));
  });
}

anymetal_status anymetal_library_load_bytes(const void* data, size_t size,
                                            const anymetal_options* options,
                                            anymetal_library** library) {
  return giveLibrary(
      library, [&] { return PrecompiledMetalShaderLibrary(data, size, loadOptions(options)); });
}

anymetal_status anymetal_library_load_static_bytes(const void* data, size_t size,
                                                   const anymetal_options* options,
                                                   anymetal_library** library) {
  return giveLibrary(library, [&] {
    return PrecompiledMetalShaderLibrary::fromStaticBytes(data, size, loadOptions(options));
  });
}

anymetal_status anymetal_library_function_count(const anymetal_library* library, size_t* count) {
  return give(count, [&] { return given(library, "library")->names.size(); });
}

anymetal_status anymetal_library_function_name(const anymetal_library* library, size_t position,
                                               const char** name) {
  return give(name, [&] { return itemAt(given(library, "library")->names, position).c_str(); });
}

anymetal_status anymetal_library_get_function(const anymetal_library* library, const char* name,
                                              const anymetal_constants* constants,
                                              anymetal_function** function) {
  return give(function, [&] {
    auto made = given(library, "library")
                    ->library->getKernelFunction(
                        given(name, "name"),
                        constants ? constants->values : std::vector<FunctionConstant>());
    return new anymetal_function{made, made->getParameters()};
  });
}

void anymetal_library_release(anymetal_library* library) { delete library; }

anymetal_status anymetal_constants_create(anymetal_constants** constants) {
  return give(constants, [] { return new anymetal_constants; });
}

anymetal_status anymetal_constants_set_int(anymetal_constants* constants, const char* name,
                                           unsigned index, int64_t value) {
  return guarded([&] { addConstant(constants, name, index, value); });
}

anymetal_status anymetal_constants_set_float(anymetal_constants* constants, const char* name,
                                             unsigned index, float value) {
  return guarded([&] { addConstant(constants, name, index, value); });
}

anymetal_status anymetal_constants_set_bytes(anymetal_constants* constants, const char* name,
                                             unsigned index, const void* data, size_t size) {
  return guarded([&] {
    const std::string_view bytes(static_cast<const char*>(given(data, "data")), size);
    addConstant(constants, name, index, bytes);
  });
}

void anymetal_constants_release(anymetal_constants* constants) { delete constants; }

anymetal_status anymetal_buffer_allocate(size_t size, anymetal_buffer** buffer) {
  return give(buffer, [&] { return new anymetal_buffer{Buffer::allocate(size)}; });
}

anymetal_status anymetal_buffer_wrap(void* data, size_t size, anymetal_buffer** buffer) {
  return give(buffer, [&] { return new anymetal_buffer{Buffer::wrap(data, size)}; });
}

anymetal_status anymetal_buffer_wrap_const(const void* data, size_t size,
                                           anymetal_buffer** buffer) {
  return give(buffer, [&] { return new anymetal_buffer{Buffer::wrap(data, size)}; });
}

anymetal_status anymetal_buffer_wrap_cuda(void* data, size_t size, anymetal_buffer** buffer) {
  return give(buffer, [&] { return new anymetal_buffer{wrapCudaPointer(data, size)}; });
}

void* anymetal_buffer_data(const anymetal_buffer* buffer) {
  return buffer ? buffer->buffer.data() : nullptr;
}

size_t anymetal_buffer_size(const anymetal_buffer* buffer) {
  return buffer ? buffer->buffer.size() : 0;
}

void anymetal_buffer_release(anymetal_buffer* buffer) { delete buffer; }

anymetal_status anymetal_texture_allocate(const anymetal_texture_descriptor* descriptor,
                                          anymetal_texture** texture) {
  return give(texture,
              [&] { return new anymetal_texture{Texture::allocate(descriptorOf(descriptor))}; });
}

anymetal_status anymetal_texture_wrap(const anymetal_buffer* buffer,
                                      const anymetal_texture_descriptor* descriptor,
                                      uint64_t offset, anymetal_texture** texture) {
  return give(texture, [&] {
    return new anymetal_texture{
        Texture::wrap(given(buffer, "buffer")->buffer, descriptorOf(descriptor), offset)};
  });
}

anymetal_status anymetal_texture_get_level(const anymetal_texture* texture, unsigned number,
                                           anymetal_texture_level* level) {
  return give(level, [&] {
    const Texture& whole = given(texture, "texture")->texture;
    const TextureLevel at = whole.level(number);
    return anymetal_texture_level{whole.data(number), at.width,    at.height,    at.images,
                                  at.offset,          at.rowBytes, at.imageBytes};
  });
}

void anymetal_texture_release(anymetal_texture* texture) { delete texture; }

const char* anymetal_function_name(const anymetal_function* function) {
  return function ? function->function->getName().c_str() : nullptr;
}

anymetal_status anymetal_function_parameter_count(const anymetal_function* function,
                                                  size_t* count) {
  return give(count, [&] { return given(function, "function")->parameters.size(); });
}

anymetal_status anymetal_function_parameter(const anymetal_function* function, size_t position,
                                            anymetal_parameter* parameter) {
  return give(parameter, [&] {
    const ParameterInfo& info = itemAt(given(function, "function")->parameters, position);
    return anymetal_parameter{info.name.c_str(), info.addressSpace.c_str(),
                              info.type.c_str(), info.size,
                              info.alignment,    info.index};
  });
}

anymetal_status anymetal_function_max_threads_per_threadgroup(const anymetal_function* function,
                                                              uint64_t* threads) {
  return give(threads, [&] { return of(function).getMaxThreadsPerThreadgroup(); });
}

anymetal_status anymetal_function_thread_execution_width(const anymetal_function* function,
                                                         uint64_t* threads) {
  return give(threads, [&] { return of(function).getThreadExecutionWidth(); });
}

anymetal_status anymetal_function_static_threadgroup_memory_length(
    const anymetal_function* function, uint64_t* size) {
  return give(size, [&] { return of(function).getStaticThreadGroupMemoryLength(); });
}

anymetal_status anymetal_function_compile(const anymetal_function* function, const char* device) {
  return guarded([&] { of(function).compile(device ? device : ""); });
}

void anymetal_function_release(anymetal_function* function) { delete function; }

anymetal_status anymetal_begin_command_block() { return guarded(core::CommandBlock::enter); }

anymetal_status anymetal_begin_command_block_on_cuda_stream(void* stream) {
  return guarded([&] { core::CommandBlock::enterOnStream(stream); });
}

anymetal_status anymetal_end_command_block() {
  return guarded([] {
    if (const auto block = core::CommandBlock::leave()) block->detach();
  });
}

anymetal_status anymetal_function_set_buffer(anymetal_function* function, unsigned index,
                                             const anymetal_buffer* buffer, uint64_t offset) {
  return guarded([&] {
    buffer ? of(function).setArg(index, buffer->buffer, offset)
           : of(function).setArg(index, std::nullopt);
  });
}

anymetal_status anymetal_function_set_buffer_table(anymetal_function* function, unsigned index,
                                                   anymetal_buffer* const* buffers, size_t count) {
  return guarded([&] {
    std::vector<Buffer> table(count);
    for (size_t i = 0; i < count; ++i) {
      if (given(buffers, "buffers")[i]) table[i] = buffers[i]->buffer;
    }
    of(function).setArg(index, table);
  });
}

anymetal_status anymetal_function_set_bytes(anymetal_function* function, unsigned index,
                                            const void* data, size_t size) {
  return guarded([&] { of(function).setArg(index, data, size); });
}

anymetal_status anymetal_function_set_struct(anymetal_function* function, unsigned index,
                                             const void* data, size_t size,
                                             const anymetal_struct_member* members, size_t count) {
  return guarded([&] {
    std::vector<StructMember> converted(count);
    for (size_t i = 0; i < count; ++i) converted[i] = memberOf(given(members, "members")[i]);
    of(function).setArg(index, data, size, converted);
  });
}

anymetal_status anymetal_function_set_texture(anymetal_function* function, unsigned index,
                                              const anymetal_texture* texture) {
  return guarded([&] { of(function).setTexture(index, texture ? texture->texture : Texture()); });
}

anymetal_status anymetal_function_set_sampler(anymetal_function* function, unsigned index,
                                              const anymetal_sampler* sampler) {
  return guarded([&] { of(function).setSampler(index, samplerOf(*given(sampler, "sampler"))); });
}

anymetal_status anymetal_function_set_threadgroup_memory(anymetal_function* function,
                                                         unsigned index, uint64_t size) {
  return guarded([&] { of(function).setThreadgroupMemory(index, size); });
}

anymetal_status anymetal_function_set_error_buffer_index(anymetal_function* function,
                                                         unsigned index) {
  return guarded([&] { of(function).setErrorBufferIndex(index); });
}

anymetal_status anymetal_function_dispatch(anymetal_function* function, anymetal_size threads,
                                           const anymetal_size* group_size) {
  return guarded([&] {
    group_size ? of(function).dispatch(gridOf(threads), gridOf(*group_size))
               : of(function).dispatch(gridOf(threads));
  });
}

anymetal_status anymetal_function_dispatch_threadgroups(anymetal_function* function,
                                                        anymetal_size groups,
                                                        anymetal_size group_size) {
  return guarded([&] { of(function).dispatchThreadgroups(gridOf(groups), gridOf(group_size)); });
}
