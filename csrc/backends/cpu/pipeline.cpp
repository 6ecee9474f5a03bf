#include "backends/cpu/pipeline.h"

#include <anymetal/error.h>

#include <algorithm>
#include <atomic>
#include <optional>
#include <utility>

#include "backends/cpu/job.h"
#include "backends/cpu/launch.h"
#include "backends/cpu/layout.h"
#include "core/device/profile.h"
#include "core/device/strays.h"
#include "core/support/fork.h"
#include "core/support/interrupt.h"

namespace anymetal::cpu {
namespace {

// A small dispatch takes slower code that is at hand over waiting for the compiler, until such code
// has run for about as long as a compile takes.
constexpr uint64_t kSmallDispatch = 16384;
constexpr std::chrono::microseconds kPatience{50'000};
constexpr std::chrono::microseconds kNegligible{10};

// A kernel that gets more combinations of formats and samplers takes the others with slower code.
constexpr size_t kMaxTextureVariants = 16;

constexpr const char* kNoVerdict = "that needs the shader compiler, which could not do it";
constexpr const char* kSharesArena =
    "the kernel may have changed the buffer that decides what it does";

// The code of one policy, by lane layout. Each is loaded when it is first needed.
class Variants {
 public:
  Variants(const CodeSupply& supply, Policy policy, const core::TextureVariant& textures)
      : supply_(supply), policy_(policy), textures_(textures) {}

  const NativeCode* loaded(LaneLayout layout) const {
    return loaded_[layout.number()].load(std::memory_order_acquire);
  }

  // The best code at hand that is right wherever this layout is.
  const NativeCode* fallback(LaneLayout layout) const {
    const NativeCode* found = loaded({layout.row, false});
    return found ? found : loaded({0, false});
  }

  const NativeCode& load(LaneLayout layout) {
    if (const NativeCode* found = loaded(layout)) return *found;
    std::atomic<const NativeCode*>& slot = loaded_[layout.number()];
    const core::AddressLock lock(&slot);
    if (!slot.load()) {
      owned_[layout.number()] = supply_.code(layout, policy_, textures_);
      slot.store(owned_[layout.number()].get());
    }
    return *slot.load();
  }

 private:
  const CodeSupply& supply_;
  const Policy policy_;
  const core::TextureVariant& textures_;
  std::array<std::atomic<const NativeCode*>, LaneLayout::kCount> loaded_{};
  std::array<std::shared_ptr<const NativeCode>, LaneLayout::kCount> owned_;
};

// The code for one combination of formats and samplers, or for any.
struct ByPolicy {
  ByPolicy(const CodeSupply& supply, bool checksBounds, core::TextureVariant known = {})
      : textures(std::move(known)),
        usual(supply, checksBounds ? Policy::kCheck : Policy::kOff, textures),
        tracking(supply, Policy::kTrack, textures),
        rehearsing(supply, Policy::kRehearse, textures) {}

  const core::TextureVariant textures;
  Variants usual;
  Variants tracking;
  Variants rehearsing;
};

// The code for each size of threadgroup in a grid.
struct Selection {
  Job::Entries entries{};
  uint64_t scratchBytes = 0;
  const core::BoundsPlan* plan = nullptr;
  bool hasFallback = false;
  bool waits = false;

  Job::Schedule schedule(bool share) const {
    if (waits) return Job::Schedule::kSideBySide;
    return share ? Job::Schedule::kShare : Job::Schedule::kBeginAlone;
  }
};

class Pipeline final : public core::Pipeline {
 public:
  Pipeline(const core::Kernel& kernel, std::unique_ptr<CodeSupply> supply, bool checksBounds)
      : kernel_(kernel),
        supply_(std::move(supply)),
        facts_(supply_->facts()),
        checksBounds_(checksBounds),
        portable_(*supply_, checksBounds),
        judge_(kernel) {}

  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;

  ~Pipeline() override {
    for (const auto& slot : byTextures_) delete slot.load();
  }

  const core::Kernel& kernel() const override { return kernel_; }
  const core::Facts& facts() const override { return facts_; }

  void prepare() override {
    if (facts_.takesTextures && !supply_->isOnlyPortable()) return;  // the formats decide the code
    const std::array<LaneLayout, 2> layouts = supply_->usualLayouts();
    core::runInParallel(layouts.size(),
                        [&](size_t number) { portable_.usual.load(layouts[number]); });
  }

  void encode(core::Queue&, const core::Dispatch& dispatch) override {
    const core::Bindings& bindings = dispatch.bindings;
    const core::Grid& requested = dispatch.grid;
    const uint64_t threads = volume(requested.threads);
    const Seconds forecast(secondsPerThread_.load(std::memory_order_relaxed) *
                           static_cast<double>(threads));
    const ThreadPool& pool = ThreadPool::instance();
    const bool share =
        forecast.count() > 0 ? forecast > worthSharing(pool) : volume(requested.groups) > 1;
    // Even alone, a dispatch of some size comes in pieces, in case the forecast proves wrong.
    const unsigned workers = share || volume(requested.groups) > 1 ? pool.size() : 1;
    const core::Grid grid = facts_.observesGroup ? requested : regroup(requested.threads, workers);

    const GroupSizes sizes(grid);
    const bool isSmall = threads <= kSmallDispatch && fallbackMicroseconds_ < kPatience.count();
    const auto textures = describeTextures(kernel_, facts_, bindings);
    ByPolicy& variants = variantsFor(textures.get());
    Selection code = select(variants.usual, sizes, isSmall);
    const bool canRehearse =
        !checksBounds_ || !code.plan || core::canRehearse(*code.plan, kernel_, facts_, bindings);
    // Reads seldom leave a whole arena, so tracking waits until one has.
    const bool isHopeful =
        !canRehearse && !hasLeftArena_.load(std::memory_order_relaxed) &&
        core::canRehearse(*code.plan, kernel_, facts_, bindings, core::Arenas::kApart);
    if (!canRehearse && !isHopeful)
      code = trySelect(variants.tracking, sizes, isSmall).value_or(code);

    Launch launch(kernel_, facts_, bindings, grid, supply_->constants(), code.plan, checksBounds_,
                  textures.get());
    const Job::Timing timing = launch.run(sizes, code.entries, code.scratchBytes,
                                          launch.allGroups(), code.schedule(share), forecast);
    const StrayLog* log = launch.strays();
    if (log && !log->strays().empty() && judge_.judge(*code.plan, log->strays(), &bindings)) {
      if (isHopeful) hasLeftArena_ = true;
      const bool isRehearsed =
          (canRehearse || isHopeful) &&
          rehearse(bindings, textures.get(), grid, log->groupsToRehearse(), isSmall);
      if (!isRehearsed || isHopeful) {
        judge_.warnUnjudged(*code.plan, log->strays(), isRehearsed ? kSharesArena : kNoVerdict);
      }
    }
    record(dispatch, timing, code.hasFallback);
  }

 private:
  ByPolicy& variantsFor(const core::TextureTable* textures) {
    if (!textures || supply_->isOnlyPortable()) return portable_;
    for (std::atomic<ByPolicy*>& slot : byTextures_) {
      ByPolicy* found = slot.load(std::memory_order_acquire);
      if (!found) {
        auto made = std::make_unique<ByPolicy>(*supply_, checksBounds_, textures->variant());
        if (slot.compare_exchange_strong(found, made.get())) return *made.release();
      }
      if (found->textures == textures->variant()) return *found;
    }
    return portable_;
  }

  Selection select(Variants& variants, const GroupSizes& sizes, bool takesFallback) const {
    const CodeSupply::Layouts layouts = supply_->layoutsFor(sizes);
    Selection chosen;
    for (unsigned number = 0; number <= sizes.raggedAxes; ++number) {
      if (!sizes.has(number)) continue;
      const NativeCode* code = variants.loaded(layouts[number]);
      if (!code && takesFallback) {
        code = variants.fallback(layouts[number]);
        chosen.hasFallback = chosen.hasFallback || code;
      }
      if (!code) code = &variants.load(layouts[number]);
      chosen.entries[number] = code->image.entry();
      chosen.scratchBytes = std::max(chosen.scratchBytes, code->scratchBytes);
      chosen.waits = chosen.waits || code->waits;
      if (code->plan) chosen.plan = &*code->plan;
    }
    return chosen;
  }

  // Nothing if the compiler cannot make that code. It is then not asked again.
  std::optional<Selection> trySelect(Variants& variants, const GroupSizes& sizes,
                                     bool takesFallback) {
    try {
      if (!lacksCompiler_) return select(variants, sizes, takesFallback);
    } catch (const CompileError&) {
      lacksCompiler_ = true;
    }
    return std::nullopt;
  }

  // Throws KernelError if these threadgroups use what they read outside. False if it cannot tell.
  bool rehearse(const core::Bindings& bindings, const core::TextureTable* textures,
                const core::Grid& grid, const std::vector<GroupRange>& groups, bool takesFallback) {
    const GroupSizes sizes(grid);
    const std::optional<Selection> code =
        trySelect(variantsFor(textures).rehearsing, sizes, takesFallback);
    if (!code || !code->plan) return false;
    Launch launch(kernel_, facts_, bindings, grid, supply_->constants(), code->plan, true,
                  textures);
    for (const GroupRange range : groups) {
      if (!launch.isStopped())
        launch.run(sizes, code->entries, code->scratchBytes, range, code->schedule(false));
    }
    judge_.judge(*code->plan, launch.strays()->strays(), &bindings);
    return true;
  }

  void record(const core::Dispatch& dispatch, const Job::Timing& timing, bool hadFallback) {
    const core::Grid& grid = dispatch.grid;
    secondsPerThread_.store(timing.work.count() / static_cast<double>(volume(grid.threads)),
                            std::memory_order_relaxed);
    if (hadFallback && timing.elapsed > kNegligible) {
      fallbackMicroseconds_ +=
          std::chrono::duration_cast<std::chrono::microseconds>(timing.elapsed).count();
    }
    if (dispatch.isTimed) {
      core::recordDispatch({kernel_.name, kDeviceName, grid, timing.elapsed.count()});
    }
  }

  const core::Kernel& kernel_;
  const std::unique_ptr<const CodeSupply> supply_;
  const core::Facts& facts_;
  const bool checksBounds_;
  ByPolicy portable_;
  std::array<std::atomic<ByPolicy*>, kMaxTextureVariants> byTextures_{};  // owns them
  core::StrayJudge judge_;
  std::atomic<bool> lacksCompiler_{false};
  std::atomic<bool> hasLeftArena_{false};
  std::atomic<double> secondsPerThread_{0};  // in the last dispatch; 0 before the first
  std::atomic<int64_t> fallbackMicroseconds_{0};
};

}  // namespace

std::unique_ptr<core::Pipeline> makePipeline(const core::Kernel& kernel,
                                             std::unique_ptr<CodeSupply> supply,
                                             bool checksBounds) {
  return std::make_unique<Pipeline>(kernel, std::move(supply), checksBounds);
}

}  // namespace anymetal::cpu
