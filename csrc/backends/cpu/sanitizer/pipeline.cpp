#include "backends/cpu/sanitizer/pipeline.h"

#include <anymetal/sanitizer.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <exception>
#include <map>
#include <mutex>
#include <new>
#include <optional>
#include <set>
#include <utility>

#include "backends/cpu/code_supply.h"
#include "backends/cpu/image.h"
#include "backends/cpu/launch.h"
#include "backends/cpu/sanitizer/device_copies.h"
#include "backends/cpu/sanitizer/reports/reached.h"
#include "backends/cpu/sanitizer/reports/report.h"
#include "backends/cpu/sanitizer/reports/triage.h"
#include "backends/cpu/sanitizer/worker.h"
#include "core/compile/coverage.h"
#include "core/device/profile.h"
#include "core/support/fork.h"
#include "core/support/system.h"
#include "core/support/text.h"
#include "core/support/warning.h"

namespace anymetal::sanitizer {
namespace {

namespace abi = cpu::abi;
using core::wire::Value;

constexpr const char* kStage = "sanitizer";

struct Code {
  explicit Code(const Value& record)
      : image(record["image"].text()),
        scratchBytes(static_cast<uint64_t>(record["scratch_bytes"].number())),
        schedule(record["waits"].number() != 0 ? cpu::Job::Schedule::kSideBySide
                                               : cpu::Job::Schedule::kBeginAlone),
        tables(record),
        reached(record) {}

  cpu::Image image;
  uint64_t scratchBytes;
  cpu::Job::Schedule schedule;
  Tables tables;
  Reached reached;
};

// For each size of threadgroup that a grid has. All have the same tables.
using Codes = std::array<const Code*, cpu::GroupSizes::kCount>;

uint64_t scratchBytesOf(const Codes& codes) {
  uint64_t bytes = 0;
  for (const Code* code : codes) bytes = std::max(bytes, code ? code->scratchBytes : 0);
  return bytes;
}

// One dispatch. It stands between the CPU's job and the kernel, to give each thread a worker.
class Session {
 public:
  Session(const Codes& codes, const core::Kernel& kernel, const core::Facts& facts,
          const core::Bindings& bindings, const core::Grid& grid, Budget& budget,
          bool wantsFootprint)
      : grid_(grid),
        sizes_(grid),
        codes_(codes),
        facts_(withBlock(facts, codes[0]->tables)),
        textures_(cpu::describeTextures(kernel, facts, bindings)),
        // The kernel has its function constants built in, so their place can hold the session.
        launch_(kernel, facts_, bindings, grid, this, nullptr, false, textures_.get()),
        map_(codes[0]->tables, kernel, facts, bindings, launch_.dispatch()),
        stamps_(codes[0]->tables.sites.size(), cpu::volume(grid.groups), cpu::volume(sizes_.inner)),
        publications_(budget),
        outputs_(codes[0]->tables, map_.spans()),
        shared_{codes[0]->tables,
                map_,
                stamps_,
                budget,
                publications_,
                outputs_,
                *launch_.dispatch().status,
                scratchBytesOf(codes),
                wantsFootprint} {}

  cpu::Seconds run() {
    cpu::Job::Entries entries{};
    entries.fill(enter);
    const cpu::Job::Timing timing =
        launch_.run(sizes_, entries, shared_.scratchBytes, launch_.allGroups(), schedule());
    for (const auto& [scratch, worker] : workers_) {
      ranOutOfMemory_ = ranOutOfMemory_ || (worker && worker->ranOutOfMemory());
    }
    if (ranOutOfMemory_) throw std::bad_alloc();
    for (const auto& [scratch, worker] : workers_) {
      if (!worker || !worker->stoppedALoop()) continue;
      throw KernelError("the sanitizer stopped a long loop, whose end an undefined value decides");
    }
    hasEnded_ = true;
    return timing.elapsed;
  }

  const Reached& reached() const { return codes_[0]->reached; }

  std::vector<Finding> findings(const core::Source& source) const {
    Incidents all(stamps_);
    for (const auto& [scratch, worker] : workers_) {
      if (!worker) continue;
      for (const auto& [key, incident] : worker->incidents().all()) all.add(incident);
    }
    if (hasEnded_) outputs_.reportUnwritten(stamps_, all);
    if (all.all().empty()) return {};
    return findingsOf(all, {source, grid_, shared_.tables, stamps_, map_.spans()});
  }

  Footprint footprint(const core::Source& source, const DeviceCopies& copies) const {
    std::vector<const Touches*> all;
    for (const auto& [scratch, worker] : workers_) {
      if (worker) all.push_back(worker->touches());
    }
    Footprint footprint = footprintOf(all, {source, grid_, shared_.tables, stamps_, map_.spans()});
    for (Footprint::Part& part : footprint.parts) {
      const uintptr_t shift = copies.originalAddress(part.ranges[0].begin) - part.ranges[0].begin;
      for (Footprint::Range& range : part.ranges) {
        range.begin += shift;
        range.end += shift;
      }
    }
    return footprint;
  }

  std::vector<Warning> warnings(const std::string& kernel) const {
    std::vector<Warning> all;
    for (const auto& [scratch, worker] : workers_) {
      if (!worker) continue;
      for (const auto& [site, texel] : worker->outsideTexels()) {
        all.push_back(warningOf(kernel, shared_.tables.sites[site], texel, map_.spans()));
      }
    }
    return all;
  }

 private:
  // So many threads are sure to be worth sharing, and to try some alone would only take time.
  cpu::Job::Schedule schedule() const {
    using Schedule = cpu::Job::Schedule;
    constexpr uint64_t kManyThreads = uint64_t{1} << 20;
    const bool isLong = cpu::volume(grid_.threads) >= kManyThreads;
    const Schedule usual = codes_[0]->schedule;
    return usual == Schedule::kBeginAlone && isLong ? Schedule::kShare : usual;
  }

  static core::Facts withBlock(core::Facts facts, const Tables& tables) {
    facts.threadgroupBytes = tables.blockBytes + abi::kAlignment / 2;
    return facts;
  }

  // The thread may be taken out of this at any point but in a host call, so it owns nothing.
  static void enter(const abi::Dispatch* dispatch, const abi::Run* run, void*, void* scratch,
                    abi::Exchange* exchange) {
    auto& self = *const_cast<Session*>(static_cast<const Session*>(dispatch->constants));
    Worker* worker = nullptr;
    unsigned size = 0;
    for (unsigned axis = 0; axis < 3; ++axis) {
      if (run->size[axis] != self.sizes_.inner[axis]) size |= 1U << axis;
    }
    const abi::Entry entry = self.codes_[size]->image.entry();
    abi::Run one = *run;
    one.moreRows = 0;
    one.count = 1;
    const uint64_t row = uint64_t{run->first[2]} * dispatch->groups[1] + run->first[1];
    for (uint32_t i = 0; i < run->count; ++i, ++one.first[0]) {
      void* block = self.beginGroup(worker, scratch, row * dispatch->groups[0] + one.first[0],
                                    one.size[0] * one.size[1] * one.size[2], entry);
      entry(dispatch, &one, block, scratch, exchange);
      worker->endGroup();
      self.reached().collect(block);
    }
  }

  void* beginGroup(Worker*& worker, const void* scratch, uint64_t group, uint32_t threads,
                   abi::Entry entry) noexcept {
    const cpu::HostCall guard;
    try {
      if (!worker) {
        const std::lock_guard lock(mutex_);
        std::unique_ptr<Worker>& own = workers_[scratch];
        if (!own) own = std::make_unique<Worker>(shared_, scratch);
        worker = own.get();
      }
      return worker->beginGroup(group, threads, entry);
    } catch (const std::bad_alloc&) {
      ranOutOfMemory_ = true;
      shared_.status.cancelled = 1;  // so the guard does not return
      return nullptr;
    }
  }

  const core::Grid& grid_;
  const cpu::GroupSizes sizes_;
  const Codes codes_;
  const core::Facts facts_;
  const std::unique_ptr<core::TextureTable> textures_;
  cpu::Launch launch_;
  const MemoryMap map_;
  const Stamps stamps_;
  Publications publications_;
  Outputs outputs_;
  bool hasEnded_ = false;
  const Shared shared_;
  std::mutex mutex_;
  std::map<const void*, std::unique_ptr<Worker>> workers_;  // by their threads' scratch memory
  std::atomic<bool> ranOutOfMemory_{false};
};

class Pipeline final : public core::Pipeline {
 public:
  Pipeline(const core::Program& program, const core::Kernel& kernel,
           const core::ConstantValues& constants)
      : program_(program),
        coverage_(core::coveragePath()),
        specialised_(
            program.specialise(kernel, constants, coverage_.empty() ? kStage : "coverage")) {
    triage(kernel.name, {});
  }

  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;
  ~Pipeline() override {
    for (const auto& code : codes_) delete code.load();
  }

  const core::Kernel& kernel() const override { return *specialised_.kernel; }
  const core::Facts& facts() const override { return specialised_.facts; }

  void prepare() override { code(kLanes); }

  void encode(core::Queue&, const core::Dispatch& dispatch) override {
    Budget budget;
    try {
      run(dispatch, budget);
    } catch (const std::bad_alloc&) {
      throw Error(core::concat(
          kernel().name, "(): the sanitizer has run out of memory at ", budget.taken() >> 20,
          " MB, and has stopped the kernel. It needs up to four times the size of the writable "
          "memory that a kernel touches: use smaller arrays, or give the process more memory"));
    }
  }

 private:
  void run(const core::Dispatch& dispatch, Budget& budget) {
    const core::Grid& grid = dispatch.grid;
    const DeviceCopies copies(kernel(), facts(), dispatch.bindings, budget);
    Session session(codesFor(grid), kernel(), facts(), copies.bindings(), grid, budget,
                    dispatch.footprint != nullptr);
    try {
      const cpu::Seconds elapsed = session.run();
      if (dispatch.isTimed) core::recordDispatch({kernel().name, "cpu", grid, elapsed.count()});
    } catch (const KernelError& fault) {
      const auto found = report(session, core::concat("\n\nThen: ", fault.what()));
      if (found) std::throw_with_nested(*found);
      throw;
    }
    copies.copyBack();
    if (dispatch.footprint) *dispatch.footprint = session.footprint(program_.source(), copies);
    if (const auto found = report(session, "")) throw SanitizerError(*found);
    for (const Warning& warning : session.warnings(kernel().name)) {
      if (isFirstOfItsLine(warning)) core::warn(warning);
    }
  }

  bool isFirstOfItsLine(const Warning& warning) {
    const core::BriefLock lock;
    return warned_.emplace(warning.location.file, warning.location.line).second;
  }

  // Nothing if all findings are suppressed.
  std::optional<SanitizerError> report(const Session& session, const std::string& ending) const {
    session.reached().save(program_, coverage_);
    std::vector<Finding> findings = session.findings(program_.source());
    if (!findings.empty()) findings = triage(kernel().name, std::move(findings));
    if (findings.empty()) return std::nullopt;
    const std::string report = reportOn(kernel().name, findings) + ending;
    return SanitizerError(report, std::move(findings));
  }

  Codes codesFor(const core::Grid& grid) {
    const cpu::GroupSizes sizes(grid);
    const auto layouts = cpu::chooseLayouts(sizes);
    Codes codes{};
    for (unsigned size = 0; size < codes.size(); ++size) {
      if (sizes.has(size)) codes[size] = &code(layouts[size].row);
    }
    return codes;
  }

  // Code for full SIMD groups alone would gain too little for a second compile.
  const Code& code(uint32_t row) {
    std::atomic<const Code*>& code = codes_[cpu::LaneLayout{row, false}.number()];
    if (const Code* loaded = code.load(std::memory_order_acquire)) return *loaded;
    const core::AddressLock lock(&code);
    if (!code.load()) {
      const Value request = Value::dict({{"stage", std::string(kStage)},
                                         {"target", cpu::allowedTargets().back()},
                                         {"row", int64_t{row}},
                                         {"system", std::string(core::systemName())}});
      code.store(new Code(program_.lower(specialised_, request)));
    }
    return *code.load();
  }

  const core::Program& program_;
  const std::string coverage_;  // the path of its file
  const core::Specialised specialised_;
  std::array<std::atomic<const Code*>, cpu::LaneLayout::kCount> codes_{};  // owned
  std::set<std::pair<std::string, unsigned>> warned_;
};

}  // namespace

std::unique_ptr<core::Pipeline> makePipeline(const core::Program& program,
                                             const core::Kernel& kernel,
                                             const core::ConstantValues& constants) {
  return std::make_unique<Pipeline>(program, kernel, constants);
}

}  // namespace anymetal::sanitizer
