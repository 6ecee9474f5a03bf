// Metal source, which our front end reads now. Each kernel is lowered on first use.
#include <unordered_map>
#include <utility>

#include "core/compile/coverage.h"
#include "core/library/kernel_source.h"

namespace anymetal::core {
namespace {

class CompiledSource final : public KernelSource {
 public:
  CompiledSource(Source source, Device* device, Checks checks)
      : KernelSource(device, checks), program_(std::move(source)) {
    for (const Kernel& kernel : program_.reflection().kernels) byName_[kernel.name] = &kernel;
    if (const std::string path = coveragePath(); !path.empty()) declareCoverage(program_, path);
  }

  std::vector<std::string> kernelNames() const override {
    std::vector<std::string> names;
    names.reserve(byName_.size());
    for (const Kernel& kernel : program_.reflection().kernels) names.push_back(kernel.name);
    return names;
  }

  std::optional<OtherFunction> other(const std::string& name) const override {
    return findOther(program_.reflection().others, name);
  }

  std::vector<OtherFunction> others() const override { return program_.reflection().others; }

  const std::vector<Constant>& constantsOf(const std::string&) const override {
    return program_.reflection().constants;
  }

  std::vector<const Constant*> constants() const override {
    return addressesOf(program_.reflection().constants);
  }

  std::string warnings() const override { return program_.warnings(); }
  std::string remarks() const override { return program_.remarks(); }

  OpenedKernel open(const std::string& kernel, const ConstantValues&) const override {
    return {*byName_.at(kernel), nullptr};
  }

  std::unique_ptr<Pipeline> makePipeline(Device& device, const Kernel& kernel,
                                         const ConstantValues& constants) const override {
    return device.makePipeline(program_, kernel, constants, checks());
  }

  const Source* source() const override { return &program_.source(); }

  Input input() const override {
    return CompiledText{program_.source(), wire::Value::decode(program_.included())};
  }

 private:
  const Program program_;
  std::unordered_map<std::string_view, const Kernel*> byName_;
};

}  // namespace

SharedKernelSource makeCompiledSource(Source source, Device* device, Checks checks) {
  return std::make_shared<CompiledSource>(std::move(source), device, checks);
}

}  // namespace anymetal::core
