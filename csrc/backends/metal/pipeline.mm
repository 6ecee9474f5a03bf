#include "backends/metal/pipeline.h"

#include <anymetal/error.h>

#include <algorithm>
#include <utility>

#include "backends/metal/queue.h"
#include "core/device/binding.h"
#include "core/support/text.h"

namespace anymetal::metal {
namespace {

using core::concat;
using core::Parameter;
using Kind = core::Binding::Kind;

class Pipeline final : public core::Pipeline {
 public:
  Pipeline(const Gpu& gpu, std::shared_ptr<const CompiledKernel> compiled, bool checksArguments)
      : gpu_(gpu), compiled_(std::move(compiled)), checksArguments_(checksArguments) {}

  const core::Kernel& kernel() const override { return compiled_->kernel; }
  const core::Facts& facts() const override { return compiled_->facts; }

  uint32_t executionWidth() const override {
    return static_cast<uint32_t>(compiled_->state.threadExecutionWidth);
  }

  void prepare() override {}

  void encode(core::Queue& queue, const core::Dispatch& dispatch) override {
    const core::Bindings& bindings = dispatch.bindings;
    const core::Grid& grid = dispatch.grid;
    gpu_.requireUsable();
    if (!gpu_.runsPartialGroups && !hasWholeGroups(grid)) {
      throw ArgumentError(concat(kernel().name, "(): this GPU runs only whole threadgroups (it is ",
                                 "older than Apple4 and Mac2): give a group size that divides the ",
                                 "grid, or count threadgroups"));
    }
    Command command{compiled_, {}, {}, grid};
    uint64_t threadgroupBytes = facts().threadgroupBytes;
    for (size_t position = 0; position < kernel().parameters.size(); ++position) {
      if (!facts().used[position]) continue;
      const Parameter& parameter = kernel().parameters[position];
      if (parameter.isBuffer()) {
        command.arguments.push_back(
            argumentFor(parameter, bindings.buffers[parameter.index], facts().written[position]));
      } else if (parameter.isTexture() || parameter.isSampler()) {
        const core::BindingList& list =
            parameter.isTexture() ? bindings.textures : bindings.samplers;
        for (unsigned i = 0; i < parameter.indexCount(); ++i) {
          command.arguments.push_back(
              {&parameter, list[parameter.index + i], facts().written[position], false, i});
        }
      } else if (parameter.isThreadgroupMemory()) {
        // Metal wants room for one element, and a multiple of 16.
        const auto least =
            static_cast<uint32_t>((std::max<uint64_t>(parameter.type.size, 1) + 15) / 16 * 16);
        const uint32_t bytes = std::max(bindings.threadgroupBytes[parameter.index], least);
        command.threadgroupBytes.emplace_back(parameter.index, bytes);
        threadgroupBytes += bytes;
      }
    }
    if (threadgroupBytes > core::kMaxThreadgroupBytes) {
      throw ArgumentError(concat(kernel().name, "(): a threadgroup has at most ",
                                 core::kMaxThreadgroupBytes, " bytes of memory, got ",
                                 threadgroupBytes, " with one element for each parameter"));
    }
    static_cast<Queue&>(queue).record(std::move(command), dispatch.isTimed);
  }

 private:
  Argument argumentFor(const Parameter& parameter, const core::Binding& given,
                       bool writable) const {
    const core::BufferView& view = given.view;
    const bool isValue = given.kind == Kind::kValue;
    if (given.table && !gpu_.followsAddresses) {
      throw ArgumentError(core::describe(kernel(), parameter) +
                          " got a list of arrays, which needs a GPU with tier 2 argument buffers");
    }
    const bool guarded = checksArguments_ && writable && (isValue || view.isReadOnly());
    if (guarded && view.home()) {
      throw ArgumentError(core::describe(kernel(), parameter) +
                          " expects a writable array, as it is not const, got a read-only one");
    }
    return {&parameter,
            isValue && !view.allocation.owner ? core::copyOfValue(view.host(), view.bytes) : given,
            writable, guarded};
  }

  const Gpu& gpu_;
  const std::shared_ptr<const CompiledKernel> compiled_;
  const bool checksArguments_;
};

}  // namespace

std::unique_ptr<core::Pipeline> makePipeline(const Gpu& gpu,
                                             std::shared_ptr<const CompiledKernel> compiled,
                                             bool checksArguments) {
  return std::make_unique<Pipeline>(gpu, std::move(compiled), checksArguments);
}

}  // namespace anymetal::metal
