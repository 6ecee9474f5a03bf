#include "backends/cpu/sanitizer/worker.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstring>
#include <new>

#include "backends/cpu/sanitizer/words.h"
#include "backends/cpu/trap.h"

namespace anymetal::sanitizer {
namespace {

constexpr size_t kAlignment = cpu::abi::kAlignment;
constexpr uintptr_t kPage = 4096;
constexpr uint64_t kNear = 65536;  // an address this close to a buffer is taken to have left it

Exchange& makeExchange(const Zeros& block) {
  const auto start = reinterpret_cast<uintptr_t>(block.data());
  return *new (block.data() + (-start & (kAlignment - 1))) Exchange{};
}

std::vector<Span> placedIn(const Exchange& block, std::vector<Span> spans) {
  for (Span& span : spans) {
    if (span.space == Space::kThreadgroup) span.start += reinterpret_cast<uintptr_t>(&block);
  }
  return spans;
}

const void* imageOf(const void* address) {
  Dl_info info{};
  return dladdr(address, &info) != 0 ? info.dli_fbase : nullptr;
}

}  // namespace

Worker::Worker(const Shared& shared, const void* scratch)
    : shared_(shared),
      scratch_(reinterpret_cast<uintptr_t>(scratch)),
      block_(shared.map.blockBytes() + 2 * kAlignment),
      exchange_(makeExchange(block_)),
      spans_(placedIn(exchange_, shared.map.spans())),
      incidents_(shared.stamps),
      races_(shared.tables, shared.stamps, spans_, shared.budget, shared.publications, incidents_),
      barriers_(shared.stamps, incidents_),
      undefined_(shared.stamps, incidents_, shared.map.blockBytes() + sizeof(uint64_t)) {
  exchange_.function = onCall;
  exchange_.worker = this;
  if (shared.wantsFootprint) touches_ = std::make_unique<Touches>(spans_, shared.budget);
  unshared_.space = Space::kPrivate;
  for (const Span& span : spans_) {
    const bool inBlock = span.space == Space::kThreadgroup;
    const uint64_t limit = touches_ && !inBlock ? 0 : span.before + span.bytes + 1;
    direct_.push_back({span.start, span.before, span.shadow ? 0 : limit, limit,
                       inBlock ? undefined_.bitsAt(placeInBlock(span.start)) : nullptr,
                       races_.queueOf(static_cast<uint32_t>(direct_.size()))});
  }
  exchange_.direct = direct_.data();
}

void* Worker::beginGroup(uint64_t group, uint32_t threads, cpu::abi::Entry entry) {
  entry_ = entry;
  races_.beginGroup(group);
  if (shared_.tables.has(Event::kArrive) || shared_.tables.has(Event::kSkip)) {
    barriers_.beginGroup(threads);
  }
  undefined_.beginGroup(threads);
  // What a faulty kernel does next should not depend on which threadgroup came before.
  std::memset(reinterpret_cast<std::byte*>(&exchange_) + sizeof(Exchange), 0,
              shared_.map.blockBytes() - sizeof(Exchange));
  return &exchange_;
}

template <typename Work>
[[gnu::always_inline]] inline void Worker::guarded(Work work) {
  const cpu::HostCall guard;
  try {
    work();
  } catch (const std::bad_alloc&) {
    ranOutOfMemory_ = true;
    shared_.status.cancelled = 1;
  }
}

void Worker::onCall(Exchange* exchange, uint32_t site, uint32_t simdgroup, uint32_t active,
                    uint32_t shape) noexcept {
  Worker& self = *exchange->worker;
  const Site& described = self.shared_.tables.sites[site];
  const uint32_t lane = shape ? 0 : static_cast<uint32_t>(__builtin_ctz(active));
  const Call call{described, simdgroup, active, shape ? active : 1,
                  self.races_.stamp(site, simdgroup * kLanes + lane)};
  if (shape > 1 && active == kAllLanes && described.mayStoreRows && !self.touches_) {
    return self.answerRowStore(call, shape);
  }
  if (!self.answerUnguarded(call)) self.answerGuarded(call);
}

void Worker::answerRowStore(const Call& call, uint32_t width) {
  guarded([&] {
    barriers_.work(call.simdgroup, call.active);
    if (const uint32_t left = kRowStores[width / 16][call.site.size / 2](*this, call)) {
      answer({call.site, call.simdgroup, call.active, left, call.first});
    }
  });
}

// The commonest calls, where they neither allocate nor lock.
inline bool Worker::answerUnguarded(const Call& call) {
  switch (call.site.event) {
    case Event::kLoad:
      return call.site.variable > kByAddress && loadUnwritten(call);
    case Event::kArrive:
      if (barriers_.hasDebts(call.simdgroup)) return false;
      arrive(call);
      return true;
    case Event::kResume:
      return !barriers_.isFirstToResume(call.simdgroup);
    default:
      return false;
  }
}

void Worker::answerGuarded(const Call& call) {
  guarded([&] { answer(call); });
}

void Worker::endGroup() noexcept {
  if (races_.hasQueuedReads()) guarded([this] { races_.checkQueuedReads(); });
}

inline void Worker::arrive(const Call& call) {
  barriers_.arrive(call.first - Stamps::thread(call.first) % kLanes, call.active, operandOf(call));
}

void Worker::answer(const Call& call) {
  const Site& site = call.site;
  if (site.writes() && site.event != Event::kWriteOutside) {
    barriers_.work(call.simdgroup, call.active);
  }
  if (touches_ && site.event <= Event::kAtomicUpdate) noteTouches(call);
  switch (site.event) {
    case Event::kLoad:
      if (loadAtOnce(call)) return;
      return withWordOf(site.size, [&](auto word) { load<decltype(word)>(call); });
    case Event::kStore:
      return withWordOf(site.size, [&](auto word) { store<decltype(word)>(call); });
    case Event::kAtomicLoad:
    case Event::kAtomicStore:
    case Event::kAtomicUpdate:
      return atomic(call);
    case Event::kReadAlignment:
    case Event::kWriteAlignment:
      return forEachLane(call.lanes, [&](uint32_t lane) { resolve(call, lane); });
    case Event::kReadOutside:
    case Event::kWriteOutside:
      return reportOutside(call);
    case Event::kTexelReadOutside:
    case Event::kTexelWriteOutside:
      return noteOutsideTexel(call);
    case Event::kUse:
      return forEachLane(call.lanes,
                         [&](uint32_t lane) { undefined_.use(site.links, call.first + lane); });
    case Event::kArrive:
      return arrive(call);
    case Event::kResume:
      if (barriers_.isFirstToResume(call.simdgroup)) {
        undefined_.barrier(!barriers_.haveAllArrived());
        const uint32_t memoryFlags = barriers_.pass();
        races_.barrier(memoryFlags);
      }
      return;
    case Event::kSkip:
      barriers_.work(call.simdgroup, call.active);
      for (const uint32_t barrier : site.links)
        barriers_.skip(barrier, call.simdgroup, call.active);
      return;
    case Event::kFence:
      return races_.fence(call.simdgroup, {operandOf(call)});
    default:
      return answerAboutValues(call);
  }
}

Accesses Worker::accessOf(const Call& call, uint32_t lane, const Target& target) const {
  const Site& site = call.site;
  return {site,
          *target.span,
          target.number,
          shared_.stamps.withSite(call.first, site.alike),
          1U << lane,
          target.address - exchange_.offsets[lane],
          exchange_.offsets,
          {target.address, target.address + site.size},
          cellShiftFor(target.address, site.size),
          false};
}

template <typename Word>
void Worker::load(const Call& call) {
  uintptr_t checked = 0;
  forEachLane(call.lanes, [&](uint32_t lane) {
    const Target target = resolve(call, lane);
    Word value = 0;
    Word undefined = 0;
    if (const Span* span = target.span) {
      if (target.address != checked) races_.check(accessOf(call, lane, target));
      checked = target.address;
      value = get<Word>(bytesAt(target.address));
      if (span->space == Space::kThreadgroup) {
        undefined = get<Word>(undefined_.bitsAt(placeInBlock(target.address)));
      }
      if (undefined != 0) {
        undefined_.read(call.first + lane, call.active, placeInBlock(target.address), sizeof(Word),
                        target.number, static_cast<int64_t>(target.address - span->start));
      }
    }
    put(exchange_.values + lane * sizeof(Word), value);
    put(exchange_.undefined + lane * sizeof(Word), undefined);
  });
}

template <typename Word>
void Worker::store(const Call& call) {
  if (storeAtOnce(call)) return;
  Targets targets{};
  const bool mayBeUndefined = !call.site.links.empty();
  forEachLane(call.lanes, [&](uint32_t lane) {
    const Target& target = targets[lane] = resolve(call, lane);
    const Span* span = target.span;
    if (!span) return;
    if (!races_.write(accessOf(call, lane, target), exchange_.values)) {
      put(bytesAt(target.address), get<Word>(exchange_.values + lane * sizeof(Word)));
    }
    const Word undefined =
        mayBeUndefined ? get<Word>(exchange_.undefined + lane * sizeof(Word)) : 0;
    if (span->space == Space::kThreadgroup) {
      put(undefined_.bitsAt(placeInBlock(target.address)), undefined);
    }
    if (undefined != 0) storeUndefined(call, lane, target);
  });
  findConflictingStores(call, targets);
}

void Worker::storeUndefined(const Call& call, uint32_t lane, const Target& target) {
  const Site& site = call.site;
  const Span& span = *target.span;
  if (span.space == Space::kThreadgroup) {
    undefined_.write(site, call.first + lane, placeInBlock(target.address));
    return;
  }
  for (uint32_t i = 0; i < site.size && span.space != Space::kPrivate; ++i) {
    const bool isUndefined = exchange_.undefined[lane * site.size + i] != std::byte{0};
    if (isUndefined && !span.isPadding(target.address - span.start + i)) {
      undefined_.use(site.links, call.first + lane);
      return;
    }
  }
}

void Worker::atomic(const Call& call) {
  if (atomicAtOnce(call)) return;
  const Site& site = call.site;
  forEachLane(call.lanes, [&](uint32_t lane) {
    const Target target = resolve(call, lane);
    auto address = reinterpret_cast<uintptr_t>(exchange_.spare);
    uint64_t undefined = 0;
    if (const Span* span = target.span) {
      address = target.address;
      races_.check(accessOf(call, lane, target));
      if (span->space == Space::kThreadgroup) undefined = undefinedBitsOfAtomic(call, lane, target);
    }
    put<uint64_t>(exchange_.values + lane * sizeof(uint64_t),
                  isAlwaysInBlock(site) ? placeInBlock(address) : address);
    if (site.event == Event::kAtomicLoad) {
      std::memcpy(exchange_.undefined + size_t{lane} * site.size, &undefined, site.size);
    }
  });
}

uint64_t Worker::undefinedBitsOfAtomic(const Call& call, uint32_t lane, const Target& target) {
  const Site& site = call.site;
  const Stamp access = call.first + lane;
  const size_t place = placeInBlock(target.address);
  const uint64_t all = ~uint64_t{0} >> (64 - 8 * site.size);
  uint64_t undefined = get<uint64_t>(undefined_.bitsAt(place)) & all;
  if (site.event == Event::kAtomicStore) {
    // A fence may order the others after it, which only the check for races follows.
    if (!shared_.tables.has(Event::kFence)) {
      undefined_.noteAtomicStore(place, call.simdgroup, undefined != 0);
    }
  } else if (undefined != 0 || undefined_.isTooEarly(place, call.simdgroup)) {
    if (undefined == 0) undefined = all;
    undefined_.read(access, call.active, place, site.size, target.number,
                    static_cast<int64_t>(target.address - target.span->start));
    if (site.writes()) undefined_.use({shared_.stamps.site(access)}, access);
  }
  if (site.writes()) std::memset(undefined_.bitsAt(place), 0, site.size);
  return undefined;
}

inline Worker::Target Worker::resolve(const Call& call, uint32_t lane) {
  const Site& site = call.site;
  const int32_t variable = site.variable == kVaries ? exchange_.variables[lane] : site.variable;
  const Span& span = spans_[static_cast<size_t>(variable)];
  const uint64_t offset = exchange_.offsets[lane];
  const uintptr_t address = span.start + offset;
  if (variable != kByAddress && span.holds(offset, site.size) &&
      (address & (site.align - 1)) == 0 && !(span.readOnly && site.writes())) {
    return {&span, static_cast<uint32_t>(variable), address};
  }
  return resolveRare(call, lane, variable);
}

Worker::Target Worker::resolveRare(const Call& call, uint32_t lane, int32_t variable) {
  const Site& site = call.site;
  const uintptr_t address = spans_[static_cast<size_t>(variable)].start + exchange_.offsets[lane];
  const uint32_t number =
      variable == kByAddress ? nearestSpan(address, site.size) : static_cast<uint32_t>(variable);
  const Span& span = spans_[number];
  const uint64_t offset = address - span.start;
  const bool isInside = number != kByAddress && span.allows(site, offset);
  if (!isInside && variable == kByAddress && isUnshared(address, site)) {
    return {&unshared_, kByAddress, address};
  }
  const auto report = [&](Kind kind) {
    incidents_.add({kind, call.first + lane, 0, number, static_cast<int64_t>(offset)});
  };
  const bool isAligned = (address & (site.align - 1)) == 0;
  if (!isAligned && (isInside || site.isAtomic())) report(Kind::kMisaligned);
  if (!isInside && !site.isAlignment()) report(Kind::kOutOfBounds);
  // Some processors fault on an atomic that is not aligned.
  if (!isInside || (!isAligned && site.isAtomic())) return {nullptr, number, address};
  return {&span, number, address};
}

uint32_t Worker::nearestSpan(uintptr_t address, uint32_t size) const {
  uint32_t nearest = kByAddress;
  uint64_t least = kNear;
  for (uint32_t i = 1; i < spans_.size(); ++i) {
    const Span& span = spans_[i];
    if (span.start == 0) continue;  // it is not bound, or only the kernel knows where it is
    if (span.holds(address - span.start, size) && !span.readOnly) return i;
    // Running off the end is likelier than starting too early.
    const uint64_t distance = span.holds(address - span.start, size) ? 0
                              : address >= span.start
                                  ? address + size - span.start - span.bytes
                                  : 4 * std::min<uint64_t>(span.start - address, kNear);
    if (distance < least) {
      least = distance;
      nearest = i;
    }
  }
  return nearest;
}

bool Worker::isUnshared(uintptr_t address, const Site& site) {
  if (!site.mayBeUnshared) return false;
  if (address - scratch_ < shared_.scratchBytes) return true;
  if (site.writes()) return false;
  const uintptr_t page = address & ~(kPage - 1);
  const auto* entry = reinterpret_cast<const void*>(entry_);
  if (page == 0 || (page != knownPage_ && imageOf(bytesAt(address)) != imageOf(entry)))
    return false;
  knownPage_ = page;
  return true;
}

void Worker::noteTouches(const Call& call) {
  const Site& site = call.site;
  if (isAlwaysInBlock(site)) return;
  uint32_t last = kByAddress;
  Touches::Run run{};
  const auto finishRun = [&] {
    if (last != kByAddress) touches_->add(last, site, run);
  };
  forEachLane(call.lanes, [&](uint32_t lane) {
    auto number =
        static_cast<uint32_t>(site.variable == kVaries ? exchange_.variables[lane] : site.variable);
    const uintptr_t address = spans_[number].start + exchange_.offsets[lane];
    if (number == kByAddress) number = nearestSpan(address, site.size);
    const Span& span = spans_[number];
    if (span.space == Space::kThreadgroup || !span.allows(site, address - span.start)) return;
    if (number != last || address < run.begin || address > run.end) {
      finishRun();
      last = number;
      run = {address, address, call.first + lane};
    }
    run.end = std::max<uintptr_t>(run.end, address + site.size);
  });
  finishRun();
}

void Worker::noteOutsideTexel(const Call& call) {
  const auto lane = static_cast<size_t>(__builtin_ctz(call.lanes));
  const auto word = [lane](const std::byte* pairs, size_t which) {
    return get<uint32_t>(pairs + lane * sizeof(uint64_t) + which * sizeof(uint32_t));
  };
  outsideTexels_.try_emplace(
      shared_.stamps.site(call.first),
      OutsideTexel{exchange_.offsets[lane], word(exchange_.values, 0), word(exchange_.values, 1),
                   word(exchange_.undefined, 0), word(exchange_.undefined, 1)});
}

void Worker::reportOutside(const Call& call) {
  forEachLane(call.lanes, [&](uint32_t lane) {
    const int32_t variable =
        call.site.variable == kVaries ? exchange_.variables[lane] : call.site.variable;
    incidents_.add({Kind::kOutOfBounds, call.first + lane, 0, static_cast<uint32_t>(variable),
                    static_cast<int64_t>(exchange_.offsets[lane])});
  });
}

}  // namespace anymetal::sanitizer
