// What stands behind MetalShaderFunction, in C++ and in Python. Every dispatch passes through here.
#pragma once

#include <anymetal/export.h>

#include <array>
#include <atomic>
#include <memory>
#include <optional>
#include <string>

#include "core/device/device.h"
#include "core/device/sizing.h"
#include "core/kernel/reflection.h"
#include "core/library/kernel_source.h"

namespace anymetal::core {

class ANYMETAL_EXPORT Function {
 public:
  // The source must outlive it.
  Function(const KernelSource& source, const std::string& kernel, const ConstantValues& constants);
  Function(const Function&) = delete;
  Function& operator=(const Function&) = delete;
  ~Function();

  const Kernel& kernel() const { return kernel_; }
  const KernelSource& source() const { return source_; }
  const ConstantValues& constants() const { return constants_; }
  uint32_t maxThreadsPerGroup() const { return sizer_.maxThreads(); }
  bool checksArguments() const { return checksArguments_; }

  // Whether parameterAt() has to compile, the first time.
  bool sharesIndices() const { return sharesIndices_; }

  // Null if no parameter has this buffer index. Of several, the one that the kernel uses.
  const Parameter* parameterAt(unsigned index) {
    return sharesIndices_ ? parameterAt(ResourceKind::kBuffer, index) : byIndex_[index];
  }

  // The same for a texture's or a sampler's index, which may be that of an array's element.
  const Parameter* parameterAt(ResourceKind kind, unsigned index);

  // Whether it has textures or samplers, as parameters or inside them.
  bool takesTextures() const { return takesTextures_; }

  // Made on first use. Null means the device that host arrays would run on.
  Pipeline& pipeline(Device* device = nullptr);

  // Does now the compiling that the first dispatch on that device would do.
  void compile(Device* device);

  // Where arrays that are at `home` would run; null is the host.
  Device& deviceFor(Device* home) const;

  // The sanitizer runs on the CPU, and takes the arrays of any device by copying them.
  bool isSanitized() const { return source_.checks().sanitize; }
  Device& arrayDevice() const;  // the one that a framework's arrays are asked for

  struct Checked {
    Device& device;
    Pipeline& pipeline;
    std::optional<Grid> grid;  // nothing if it has no threads
  };

  // Chooses the device, sizes the grid, and checks the bindings, of which each must have passed
  // checkBinding().
  Checked check(const Bindings& bindings, const GridRequest& request);

 private:
  struct Made {
    const Device* device;
    std::unique_ptr<Pipeline> pipeline;
    std::unique_ptr<const Made> next;
  };

  Function(const KernelSource& source, KernelSource::OpenedKernel opened, ConstantValues constants);

  Pipeline* find(const Device* device) const;
  void add(const Device* device, std::unique_ptr<Pipeline> pipeline);

  const KernelSource& source_;
  const Kernel& kernel_;
  ConstantValues constants_;
  Sizer sizer_;
  bool checksArguments_;
  bool sharesIndices_ = false;
  bool takesTextures_ = false;
  std::string fallbackDevice_;
  std::array<const Parameter*, kMaxBindings> byIndex_{};
  std::atomic<const Made*> pipelines_{nullptr};  // owned; the newest first
};

}  // namespace anymetal::core
