#include "core/library/function.h"

#include <anymetal/error.h>

#include <algorithm>
#include <utility>

#include "core/device/binding.h"
#include "core/support/fork.h"
#include "core/support/text.h"

namespace anymetal::core {

Function::Function(const KernelSource& source, const std::string& kernel,
                   const ConstantValues& constants)
    : Function(source, source.open(kernel, constants), constants) {}

Function::Function(const KernelSource& source, KernelSource::OpenedKernel opened,
                   ConstantValues constants)
    : source_(source),
      kernel_(opened.kernel),
      constants_(std::move(constants)),
      sizer_(kernel_),
      checksArguments_(source.checks().arguments),
      fallbackDevice_(std::move(opened.fallbackDevice)) {
  for (const Parameter& parameter : kernel_.parameters) {
    takesTextures_ = takesTextures_ || holdsTextureOrSampler(parameter.type);
    if (parameter.isBuffer()) {
      if (std::exchange(byIndex_[parameter.index], &parameter)) sharesIndices_ = true;
    } else if (parameter.isTexture() || parameter.isSampler()) {
      for (const Parameter& other : kernel_.parameters) {
        if (&other != &parameter && other.resource == parameter.resource &&
            parameter.index - other.index < other.indexCount()) {
          sharesIndices_ = true;
        }
      }
    }
  }
  if (opened.pipeline) add(source.device(), std::move(opened.pipeline));
}

Function::~Function() { delete pipelines_.load(); }

const Parameter* Function::parameterAt(ResourceKind kind, unsigned index) {
  const Parameter* unused = nullptr;
  for (size_t position = 0; position < kernel_.parameters.size(); ++position) {
    const Parameter& parameter = kernel_.parameters[position];
    if (parameter.resource != kind || index - parameter.index >= parameter.indexCount()) continue;
    if (!sharesIndices_ || pipeline().facts().used[position]) return &parameter;
    if (!unused) unused = &parameter;
  }
  return unused;
}

Device& Function::deviceFor(Device* home) const {
  if (source_.device()) return *source_.device();
  if (home) return *home;
  return fallbackDevice_.empty() ? defaultDevice() : deviceNamed(fallbackDevice_);
}

Device& Function::arrayDevice() const {
  return isSanitized() ? defaultDevice() : deviceFor(nullptr);
}

Pipeline* Function::find(const Device* device) const {
  const Made* made = pipelines_.load(std::memory_order_acquire);
  while (made && made->device != device) made = made->next.get();
  return made ? made->pipeline.get() : nullptr;
}

void Function::add(const Device* device, std::unique_ptr<Pipeline> pipeline) {
  auto* made = new Made{device, std::move(pipeline), nullptr};
  made->next.reset(pipelines_.load());
  pipelines_.store(made);
}

Pipeline& Function::pipeline(Device* device) {
  if (!device) device = &deviceFor(nullptr);
  if (Pipeline* made = find(device)) return *made;
  const AddressLock lock(&pipelines_);
  if (!find(device)) add(device, source_.makePipeline(*device, kernel_, constants_));
  return *find(device);
}

void Function::compile(Device* device) {
  const Device* own = source_.device();
  if (!device || !own || device == own || !source_.source()) {
    pipeline(device).prepare();
    return;
  }
  // The function never runs there, and another compiler may serve that device. Its cache is filled.
  Source source = *source_.source();
  source.options.device = device->name();
  const SharedKernelSource other = openSource(std::move(source), source_.checks());
  const std::vector<std::string> names = other->kernelNames();
  if (std::find(names.begin(), names.end(), kernel_.name) == names.end()) {
    throw ArgumentError(
        concat("the library has no kernel '", kernel_.name, "' on ", device->name()));
  }
  Function(*other, kernel_.name, constants_).pipeline().prepare();
}

Function::Checked Function::check(const Bindings& bindings, const GridRequest& request) {
  Device* home = homeOf(kernel_, bindings);
  Device& device = deviceFor(home);
  if (home && home != &device && !isSanitized()) {
    throw ArgumentError(concat(kernel_.name, "(): the library runs on ", device.name(),
                               ", got an array on ", home->name()));
  }
  Pipeline& target = pipeline(&device);
  const std::optional<Grid> grid = sizer_.resolve(request);
  checkBindings(kernel_, target.facts(), bindings, checksArguments_);
  return {device, target, grid};
}

}  // namespace anymetal::core
