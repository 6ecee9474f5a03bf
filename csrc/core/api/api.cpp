// The public C++ classes, each a thin handle on its part of the core.
#include <anymetal/anymetal.h>

#include <utility>

#include "core/api/textures.h"
#include "core/api/tracked_arrays.h"
#include "core/device/binding.h"
#include "core/device/buffer_access.h"
#include "core/device/device.h"
#include "core/library/command_block.h"
#include "core/library/function.h"
#include "core/library/library.h"
#include "core/support/subject.h"
#include "core/support/text.h"
#include "core/support/warning.h"

namespace anymetal {
namespace {

using core::Binding;
using core::CommandBlock;
using core::concat;

core::WideExtent extentOf(GridSize size) { return {size.x, size.y, size.z}; }

std::shared_ptr<const Binding> hostArray(void* pointer, size_t bytes, bool readOnly,
                                         std::shared_ptr<void> owner = nullptr) {
  if (!pointer && bytes > 0) throw ArgumentError(concat("cannot wrap ", bytes, " bytes at null"));
  return std::make_shared<Binding>(Binding::array(
      core::BufferView::of(core::Allocation::ofHost(pointer, bytes, std::move(owner)), readOnly)));
}

std::string_view viewOf(const void* data, size_t bytes) {
  if (!data && bytes > 0) throw ArgumentError(concat("cannot read ", bytes, " bytes at null"));
  return {static_cast<const char*>(data), bytes};
}

template <typename Options>
core::Checks checksOf(const Options& options) {
  return {true, options.boundsCheck, options.sanitize};
}

std::shared_ptr<core::Library> load(core::LibraryBytes bytes, const LoadOptions& options) {
  return std::make_shared<core::Library>(std::move(bytes), options.device, checksOf(options));
}

void bindInBlock(const std::shared_ptr<core::Function>& function, unsigned index, Binding binding) {
  CommandBlock::current(*function, "setArg")
      .bind(function, core::checkedIndex(function->kernel(), index, core::ResourceKind::kBuffer),
            std::move(binding));
}

void dispatchBound(const std::shared_ptr<core::Function>& function,
                   const core::GridRequest& request) {
  CommandBlock& block = CommandBlock::current(*function, "dispatch");
  const core::Bindings& bindings = block.bindingsOf(function);
  const auto dispatch = [&] { block.dispatch(function, bindings, request); };
  core::dispatchTracked(*function, bindings, std::cref(dispatch));
}

std::string constantBytes(const core::Constant& constant, std::string bytes) {
  const core::Type& type = constant.type;
  // A vector of three may come without its padding.
  if (bytes.size() != type.size &&
      (type.count != 3 || bytes.size() != type.count * type.scalar.bytes)) {
    throw ArgumentError(concat("function constant '", constant.name, "' (", type.name, ") expects ",
                               type.size, " bytes, got ", bytes.size()));
  }
  bytes.resize(type.size);
  return bytes;
}

std::string constantBytes(const core::Constant& constant, core::Number number) {
  const std::string subject = concat("function constant '", constant.name, "'");
  if (constant.type.kind != core::Type::Kind::kScalar) {
    throw ArgumentTypeError(concat(subject, " expects ", constant.type.name, ", got one number"));
  }
  std::string bytes(constant.type.size, '\0');
  core::withSubject([&] { return std::string_view(subject); },
                    [&] {
                      core::storeNumber(number, constant.type.scalar,
                                        reinterpret_cast<std::byte*>(bytes.data()));
                    });
  return bytes;
}

}  // namespace

std::vector<std::string> devices() { return core::deviceNames(); }

Buffer::Buffer(std::shared_ptr<const Binding> binding, void* contents)
    : binding_(std::move(binding)), contents_(contents) {}

Buffer Buffer::allocate(size_t bytes) {
  const core::Allocation made = core::defaultDevice().allocate(bytes, core::Storage::kHost);
  const Binding::Role role = made.device ? Binding::Role::kAnywhere : Binding::Role::kPlain;
  return {std::make_shared<Binding>(Binding::array(core::BufferView::of(made), role)), made.host};
}

Buffer Buffer::wrap(void* pointer, size_t bytes) {
  return {hostArray(pointer, bytes, false), pointer};
}

Buffer Buffer::wrap(void* pointer, size_t bytes, std::shared_ptr<void> owner) {
  return {hostArray(pointer, bytes, false, std::move(owner)), pointer};
}

Buffer Buffer::wrap(const void* pointer, size_t bytes) {
  void* contents = const_cast<void*>(pointer);
  return {hostArray(contents, bytes, true), contents};
}

size_t Buffer::size() const noexcept { return binding_ ? binding_->view.bytes : 0; }

MetalShaderFunction::MetalShaderFunction(std::shared_ptr<core::Function> function)
    : function_(std::move(function)) {}

MetalShaderFunction::~MetalShaderFunction() = default;

const std::string& MetalShaderFunction::getName() const { return function_->kernel().name; }

std::vector<ParameterInfo> MetalShaderFunction::getParameters() const {
  std::vector<ParameterInfo> result;
  for (const core::Parameter& parameter : function_->kernel().parameters) {
    if (parameter.isBuiltIn()) continue;
    result.push_back({parameter.name, parameter.role, parameter.index, parameter.type.name,
                      parameter.type.size, parameter.type.align});
  }
  return result;
}

uint64_t MetalShaderFunction::getMaxThreadsPerThreadgroup() const {
  return function_->maxThreadsPerGroup();
}

uint64_t MetalShaderFunction::getThreadExecutionWidth() const {
  return function_->pipeline().executionWidth();
}

uint64_t MetalShaderFunction::getStaticThreadGroupMemoryLength() const {
  return function_->pipeline().facts().threadgroupBytes;
}

void MetalShaderFunction::compile(const std::string& device) const {
  function_->compile(device.empty() ? nullptr : &core::deviceNamed(device));
}

void MetalShaderFunction::runCommandBlock(const std::function<void()>& body) {
  CommandBlock::enter();
  CommandBlock::runAndDetach(body);
}

void MetalShaderFunction::startEncoding() { CommandBlock::current(*function_, "startEncoding"); }

void MetalShaderFunction::setArg(unsigned index, const Buffer& buffer, uint64_t byteOffset) {
  if (!buffer.binding_) throw ArgumentError(getName() + "(): the Buffer holds no memory");
  Binding binding = *buffer.binding_;
  core::advance(function_->kernel(), index, binding, byteOffset);
  core::fitTrackedDtype(*function_, index, binding);
  bindInBlock(function_, index, std::move(binding));
}

void MetalShaderFunction::setArg(unsigned index, const std::vector<Buffer>& buffers) {
  const core::Kernel& kernel = function_->kernel();
  std::vector<Binding> arrays;
  arrays.reserve(buffers.size());
  for (const Buffer& buffer : buffers)
    arrays.push_back(core::BufferAccess::bindingOrNothing(buffer));
  const core::Parameter* parameter =
      function_->parameterAt(core::checkedIndex(kernel, index, core::ResourceKind::kBuffer));
  bindInBlock(function_, index, core::makeTable(kernel, parameter, std::move(arrays)));
}

void MetalShaderFunction::setArg(unsigned index, std::nullopt_t) {
  bindInBlock(function_, index, Binding::nothing());
}

void MetalShaderFunction::setArg(unsigned index, const void* pointer, uint64_t bytes) {
  if (!pointer && bytes > 0) {
    throw ArgumentError(concat(getName(), "(): cannot copy ", bytes, " bytes from null"));
  }
  bindInBlock(function_, index, core::copyOfValue(pointer, bytes));
}

void MetalShaderFunction::setArg(unsigned index, const void* pointer, uint64_t bytes,
                                 const std::vector<StructMember>& members) {
  const core::Kernel& kernel = function_->kernel();
  core::Members bound;
  for (const StructMember& member : members) {
    bound.emplace_back(member.byteOffset, core::bindingOf(member));
  }
  const core::Parameter* parameter =
      function_->parameterAt(core::checkedIndex(kernel, index, core::ResourceKind::kBuffer));
  bindInBlock(
      function_, index,
      core::makeArgumentBuffer(kernel, parameter, viewOf(pointer, bytes), std::move(bound)));
}

void MetalShaderFunction::setTexture(unsigned index, const Texture& texture) {
  CommandBlock::current(*function_, "setTexture")
      .bindHandle(function_, core::ResourceKind::kTexture, index,
                  core::BufferAccess::bindingOrNothing(texture));
}

void MetalShaderFunction::setTrackedTexture(unsigned index, const Buffer& buffer,
                                            const std::vector<int64_t>& sizes,
                                            const std::vector<int64_t>& strides,
                                            const std::string& format) {
  CommandBlock::current(*function_, "setTexture")
      .bindHandle(
          function_, core::ResourceKind::kTexture, index,
          core::trackedTexture(*function_, index, *buffer.binding_, sizes, strides, format));
}

void MetalShaderFunction::setSampler(unsigned index, const Sampler& sampler) {
  CommandBlock::current(*function_, "setSampler")
      .bindHandle(function_, core::ResourceKind::kSampler, index, core::bindingOf(sampler));
}

void MetalShaderFunction::setThreadgroupMemory(unsigned index, uint64_t bytes) {
  CommandBlock& block = CommandBlock::current(*function_, "setThreadgroupMemory");
  core::setThreadgroupBytes(function_->kernel(), block.bindingsOf(function_), index, bytes);
}

void MetalShaderFunction::setErrorBufferIndex(unsigned index) {
  CommandBlock::current(*function_, "setErrorBufferIndex")
      .bindErrorBuffer(function_,
                       core::checkedIndex(function_->kernel(), index, core::ResourceKind::kBuffer));
}

void MetalShaderFunction::dispatch(GridSize threads, std::nullopt_t) {
  dispatchBound(function_, {extentOf(threads), false, std::nullopt});
}

void MetalShaderFunction::dispatch(GridSize threads, GridSize groupSize) {
  dispatchBound(function_, {extentOf(threads), false, extentOf(groupSize)});
}

void MetalShaderFunction::dispatchThreadgroups(GridSize groups, GridSize groupSize) {
  dispatchBound(function_, {extentOf(groups), true, extentOf(groupSize)});
}

MetalShaderLibrary::MetalShaderLibrary(std::shared_ptr<core::Library> library)
    : library_(std::move(library)) {
  for (const Warning& warning : library_->warnings()) core::warn(warning);
}

MetalShaderLibrary::~MetalShaderLibrary() = default;

std::vector<std::string> MetalShaderLibrary::getFunctionNames() const {
  return library_->functionNames();
}

bool MetalShaderLibrary::hasFunction(const std::string& name) const {
  return library_->hasFunction(name);
}

std::shared_ptr<MetalShaderFunction> MetalShaderLibrary::getKernelFunction(
    const std::string& name, const std::vector<FunctionConstant>& constants) const {
  core::ConstantValues values;
  for (const FunctionConstant& given : constants) {
    const core::Constant& constant = library_->constant(name, given.key_);
    if (constant.isUnused()) continue;
    const auto encode = [&](const auto& value) { return constantBytes(constant, value); };
    core::setConstant(values, constant, std::visit(encode, given.value_));
  }
  return std::shared_ptr<MetalShaderFunction>(
      new MetalShaderFunction(library_->function(name, values)));
}

DynamicMetalShaderLibrary::DynamicMetalShaderLibrary(std::shared_ptr<core::Library> library)
    : MetalShaderLibrary(std::move(library)) {}

DynamicMetalShaderLibrary::DynamicMetalShaderLibrary(const std::string& source,
                                                     const CompileOptions& options)
    : MetalShaderLibrary(std::make_shared<core::Library>(core::Source::fromText(source, options),
                                                         checksOf(options))) {}

DynamicMetalShaderLibrary DynamicMetalShaderLibrary::fromFile(const std::string& path,
                                                              const CompileOptions& options) {
  return DynamicMetalShaderLibrary(
      std::make_shared<core::Library>(core::Source::fromFile(path, options), checksOf(options)));
}

PrecompiledMetalShaderLibrary::PrecompiledMetalShaderLibrary(std::shared_ptr<core::Library> library)
    : MetalShaderLibrary(std::move(library)) {}

PrecompiledMetalShaderLibrary::PrecompiledMetalShaderLibrary(const std::string& path,
                                                             const LoadOptions& options)
    : MetalShaderLibrary(load(core::LibraryBytes::fromFile(path), options)) {}

PrecompiledMetalShaderLibrary::PrecompiledMetalShaderLibrary(const void* data, size_t bytes,
                                                             const LoadOptions& options)
    : MetalShaderLibrary(
          load(core::LibraryBytes::fromString(std::string(viewOf(data, bytes))), options)) {}

PrecompiledMetalShaderLibrary PrecompiledMetalShaderLibrary::fromStaticBytes(
    const void* data, size_t bytes, const LoadOptions& options) {
  return PrecompiledMetalShaderLibrary(
      load(core::LibraryBytes::fromStatic(viewOf(data, bytes)), options));
}

}  // namespace anymetal
