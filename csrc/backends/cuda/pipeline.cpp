#include "backends/cuda/pipeline.h"

#include <array>
#include <atomic>
#include <cstddef>
#include <exception>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "backends/cuda/dispatch.h"
#include "backends/cuda/modules.h"
#include "backends/cuda/plan.h"
#include "backends/cuda/queue.h"
#include "core/device/profile.h"
#include "core/kernel/kernel_log.h"
#include "core/support/fork.h"

namespace anymetal::cuda {
namespace {

// A kernel that is launched in more ways than this gets its portable code for the others.
constexpr size_t kMaxVariants = 8;

// A fault may be noticed after the kernel's library has gone.
const std::string* lastingName(const std::string& name) {
  static auto* names = new std::set<std::string>;
  const core::BriefLock lock;
  return &*names->insert(name).first;
}

class Pipeline final : public core::Pipeline {
 public:
  Pipeline(const Device& device, InFlight& inFlight, const core::Kernel& kernel,
           std::unique_ptr<CodeSupply> supply, bool checksBounds)
      : device_(device),
        inFlight_(inFlight),
        kernel_(kernel),
        name_(lastingName(kernel.name)),
        supply_(std::move(supply)),
        facts_(supply_->facts()),
        policy_(checksBounds ? Policy::kCheck : Policy::kOff),
        judge_(std::make_shared<KernelJudge>(kernel, checksBounds)) {}

  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;

  ~Pipeline() override {
    for (const Slot& slot : special_) delete slot.load();
    delete portable_.load();
  }

  const core::Kernel& kernel() const override { return kernel_; }
  const core::Facts& facts() const override { return facts_; }

  void prepare() override {
    if (facts_.takesTextures && !supply_->isOnlyPortable()) return;  // the formats decide the code
    blaming(kernel_.name, [&] {
      const CurrentContext current(device_);
      filled(portable_, Variant{policy_}).usual.code->functionFor(1);
    });
  }

  void encode(core::Queue& queue, const core::Dispatch& command) override {
    blaming(kernel_.name, [&] {
      const CurrentContext current(device_);
      inFlight_.catchUp();
      run(command, static_cast<Queue&>(queue));
    });
  }

 private:
  struct Checked {
    std::shared_ptr<const Code> code;
    Verdicts::Watched* watched = nullptr;  // null if the code checks nothing
  };
  struct Made {
    Variant variant;
    Checked usual;
    mutable Checked tracking;
    mutable std::atomic<bool> hasTracking;
  };
  using Slot = std::atomic<const Made*>;  // owns it

  void run(const core::Dispatch& command, Queue& queue) {
    const core::Bindings& bindings = command.bindings;
    Plan plan(kernel_, facts_, bindings, command.grid);
    Dispatch dispatch(device_, inFlight_, kernel_, facts_, bindings, queue.stream(),
                      queue.backlog());
    for (uint32_t left = plan.needsAddress(); left; left &= left - 1) {
      const auto index = static_cast<size_t>(__builtin_ctz(left));
      plan.parameters().buffers[index] = dispatch.addressOf(bindings.buffers[index]);
    }
    std::optional<core::TextureTable> textures;
    const bool texturesLast =
        !facts_.takesTextures || placeTextures(textures, plan, dispatch, bindings);
    const bool tablesLast = placeConstants(plan, dispatch) && texturesLast;

    // The wait for an error would end a capture, so that is left for a later call.
    Verdicts& verdicts = inFlight_.verdicts();
    if (verdicts.hasLateStrays() && !isCapturing(dispatch.stream())) verdicts.judgeLateStrays();

    const auto& [code, watched] = codeFor(plan, dispatch, bindings, tablesLast);
    if (!watched) return launchWithLog(*code, plan, dispatch, command);
    describeMemory(*code, plan, dispatch, bindings);
    if (!dispatch.waits()) {
      verdicts.reportLate(*watched, plan.arguments().bounds);
      return launchWithLog(*code, plan, dispatch, command);
    }
    Verdicts::Waited waited(verdicts, *watched, plan.arguments().bounds);
    std::exception_ptr failure;
    try {
      launchWithLog(*code, plan, dispatch, command);
    } catch (const DriverError&) {
      throw;
    } catch (const KernelError&) {  // an assertion may have failed because a read gave 0
      failure = std::current_exception();
    }
    verdicts.judge(*code, judge_, waited.take(), plan.arguments(), &bindings);
    if (failure) std::rethrow_exception(failure);
  }

  // Code that tracks stray values gives its own verdict, but is slower than code that is rehearsed.
  const Checked& codeFor(Plan& plan, const Dispatch& dispatch, const core::Bindings& bindings,
                         bool tablesLast) {
    const Made& made = madeFor(plan);
    const core::BoundsPlan& bounds = made.usual.code->bounds();
    if (!bounds.mayNeedRehearsal || policy_ == Policy::kOff) return made.usual;
    // A late rehearsal has nothing but the parameters.
    const bool canRehearse = dispatch.waits()
                                 ? core::canRehearse(bounds, kernel_, facts_, bindings)
                                 : (bounds.deciding & plan.needsAddress()) == 0 && tablesLast &&
                                       !bounds.decidedIndirectly && !bounds.listsArrays;
    plan.arguments().bounds.canRehearse = canRehearse;
    const bool tracks = judge_->hasStrayed.load(std::memory_order_relaxed) ||
                        (!canRehearse && (dispatch.waits() || bounds.tracksInRegisters));
    return tracks ? tracking(made) : made.usual;
  }

  void describeMemory(const Code& code, Plan& plan, Dispatch& dispatch,
                      const core::Bindings& bindings) const {
    const bool checks = policy_ != Policy::kOff;
    plan.describeMemory(checks);
    if (!code.bounds().listsArrays) return;
    const auto startOf = [&](const core::Binding& binding) -> uint64_t {
      for (uint32_t left = plan.needsAddress(); left; left &= left - 1) {
        const auto index = static_cast<size_t>(__builtin_ctz(left));
        if (&binding == &bindings.buffers[index]) {
          return plan.parameters().buffers[index] - binding.offset;
        }
      }
      return dispatch.canReach(binding) ? dispatch.addressOf(binding) - binding.offset : 0;
    };
    const std::vector<core::ListedArray> list =
        checks ? core::listArrays(kernel_, bindings, startOf) : core::listAllMemory();
    plan.arguments().bounds.arrays = dispatch.upload(list.data(), list.size() * sizeof list[0]);
  }

  // Returns whether they stay where they are after the dispatch.
  bool placeConstants(Plan& plan, Dispatch& dispatch) const {
    const Constants* constants = supply_->constants();
    if (!constants) return true;
    const Address lasting = constants->lastingAddress();
    const core::ConstantTable& table = constants->table();
    plan.parameters().constants = lasting ? lasting : dispatch.upload(table.data(), table.bytes());
    return lasting != 0;
  }

  // Returns whether the parameters hold all of the table.
  bool placeTextures(std::optional<core::TextureTable>& table, Plan& plan, Dispatch& dispatch,
                     const core::Bindings& bindings) const {
    const auto addressOf = [&](const core::Binding& texture) -> uint64_t {
      return dispatch.canReach(texture) ? dispatch.addressOf(texture) : 0;
    };
    table.emplace(kernel_, facts_, bindings, addressOf, true);
    const bool needsWhole = Plan::needsWhole(*table, kernel_);
    if (needsWhole) table->setAddress(dispatch.upload(table->data(), table->bytes()));
    plan.placeTextures(*table);
    return !needsWhole;
  }

  void launchWithLog(const Code& code, Plan& plan, Dispatch& dispatch,
                     const core::Dispatch& command) {
    if (!facts_.logs) return launch(code, plan, dispatch, command);
    std::unique_lock lock = inFlight_.log().lock();
    plan.parameters().log = inFlight_.log().address();
    launch(code, plan, dispatch, command);
    if (!dispatch.waits()) return;
    const std::vector<std::byte> taken = inFlight_.log().take();
    lock.unlock();  // printing may need Python's lock
    if (!taken.empty()) core::drainLog(kernel_.name + "()", taken.data());
  }

  void launch(const Code& code, Plan& plan, Dispatch& dispatch, const core::Dispatch& command) {
    if (Backlog* backlog = dispatch.backlog()) {
      if (!command.isTimed) {
        backlog->add(name_, code, plan.arguments(), command.isConcurrent);
        return inFlight_.noteLaunch(name_);
      }
      backlog->flush();
    }
    std::unique_ptr<InFlight::Timed> timed;
    if (command.isTimed && !isCapturing(dispatch.stream())) {
      code.preload(plan.arguments());  // loading it is no part of the time
      timed = std::make_unique<InFlight::Timed>(
          core::DispatchRecord{kernel_.name, device_.name(), command.grid, 0}, dispatch.stream());
    }
    code.launch(plan.arguments(), dispatch.stream());
    inFlight_.noteLaunch(name_);
    if (timed) inFlight_.addTimed(std::move(timed), dispatch.stream());
    dispatch.finish();
  }

  const Made& madeFor(const Plan& plan) {
    if (!supply_->isOnlyPortable()) {
      Variant wanted = plan.variant(policy_);
      for (Slot& slot : special_) {
        // Another thread may fill an empty slot first.
        const Made& made = filled(slot, wanted);
        if (!made.variant.equalsButForLengths(wanted)) continue;
        // Only the first lengths get code of their own, since they may follow the input's size.
        if (made.variant.threadgroupLengths != wanted.threadgroupLengths) {
          wanted.threadgroupLengths = {};
        }
        if (made.variant == wanted) return made;
      }
    }
    return filled(portable_, Variant{policy_});
  }

  const Made& filled(Slot& slot, const Variant& variant) {
    if (const Made* made = slot.load(std::memory_order_acquire)) return *made;
    const core::AddressLock lock(&slot);
    if (!slot.load()) slot.store(new Made{variant, watched(supply_->code(variant)), {}, {}});
    return *slot.load();
  }

  Checked watched(std::shared_ptr<const Code> code) {
    Verdicts::Watched* watched =
        code->checks() ? &inFlight_.verdicts().watch(code, judge_) : nullptr;
    return {std::move(code), watched};
  }

  // The usual code if there is no compiler.
  const Checked& tracking(const Made& made) {
    if (made.hasTracking.load(std::memory_order_acquire)) return made.tracking;
    const core::AddressLock lock(&made);
    if (!made.hasTracking) {
      const std::shared_ptr<const Code>& code = made.usual.code->with(Policy::kTrack);
      made.tracking = code ? watched(code) : made.usual;
      made.hasTracking.store(true, std::memory_order_release);
    }
    return made.tracking;
  }

  const Device& device_;
  InFlight& inFlight_;
  const core::Kernel& kernel_;
  const std::string* name_;
  const std::unique_ptr<const CodeSupply> supply_;
  const core::Facts& facts_;
  const Policy policy_;
  const std::shared_ptr<KernelJudge> judge_;
  std::array<Slot, kMaxVariants> special_{};
  Slot portable_{nullptr};
};

}  // namespace

std::unique_ptr<core::Pipeline> makePipeline(const Device& device, InFlight& inFlight,
                                             const core::Kernel& kernel,
                                             std::unique_ptr<CodeSupply> supply,
                                             bool checksBounds) {
  return std::make_unique<Pipeline>(device, inFlight, kernel, std::move(supply), checksBounds);
}

}  // namespace anymetal::cuda
