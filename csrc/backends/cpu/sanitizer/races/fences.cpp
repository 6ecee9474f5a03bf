#include "backends/cpu/sanitizer/races/fences.h"

#include <algorithm>

namespace anymetal::sanitizer {
namespace {

// Of metal::memory_order and metal::thread_scope. The system's scope is not documented.
constexpr uint32_t kRelaxed = 0;
constexpr uint32_t kAcquire = 2;
constexpr uint32_t kRelease = 3;
constexpr uint32_t kThreadgroupScope = 1;
constexpr uint32_t kDeviceScope = 2;
constexpr uint32_t kSystemScope = 3;

constexpr size_t kAnyBarrier = 3;
constexpr size_t kBytesOfLink = sizeof(Link) + 64;

uint32_t shortcomings(const Link& link, bool isFar, uint32_t memoryFlag) {
  const Fence fence = link.fence;
  const bool releases = link.kind == Link::Kind::kRelease;
  const bool isWide = fence.scope() == kDeviceScope || fence.scope() == kSystemScope ||
                      (fence.scope() == kThreadgroupScope && !isFar);
  uint32_t lacks = 0;
  if (!isWide) lacks |= releases ? Lack::kReleaseScope : Lack::kAcquireScope;
  if (!(fence.flags() & memoryFlag)) lacks |= releases ? Lack::kReleaseFlag : Lack::kAcquireFlag;
  if (fence.order() == kRelaxed || fence.order() == (releases ? kAcquire : kRelease)) {
    lacks |= releases ? Lack::kReleaseOrder : Lack::kAcquireOrder;
  }
  return lacks;
}

}  // namespace

const Link* Publications::add(Link link) {
  budget_.take(kBytesOfLink);
  const std::lock_guard lock(mutex_);
  return &links_.emplace_back(std::move(link));
}

const Link* Publications::join(const Link* older, const Link* newer) {
  if (!older || !newer) return older ? older : newer;
  const bool hasIt =
      older == newer || (older->kind == Link::Kind::kJoin && older->earlier.back() == newer);
  if (hasIt) return older;
  Link both;
  both.earlier = {older, newer};
  return add(std::move(both));
}

void Publications::publish(uintptr_t address, const Link* release) {
  const std::lock_guard lock(mutex_);
  const Link*& known = byAddress_[address];
  if (!known) budget_.take(kBytesOfLink / 2);
  known = join(known, release);
}

const Link* Publications::at(uintptr_t address) {
  const std::lock_guard lock(mutex_);
  const auto found = byAddress_.find(address);
  return found == byAddress_.end() ? nullptr : found->second;
}

void Fences::atomic(uint32_t simdgroup, uintptr_t address, bool writes, bool inDeviceMemory) {
  Address& its = addresses_[address];
  its.observers |= 1U << simdgroup;
  const Link* released = groups_[simdgroup].released;
  if (!writes || !released) return;
  its.published = publications_.join(its.published, released);
  if (inDeviceMemory) publications_.publish(address, released);
}

// One thread may publish for all that fenced before a barrier, and one may look for all.
void Fences::barrier(uint64_t time, uint32_t memoryFlags) {
  busy_ = ~0U;
  for (size_t bit = 0; bit < barriers_.size(); ++bit) {
    if (bit == kAnyBarrier || (memoryFlags >> bit & 1)) barriers_[bit] = time;
  }
  for (auto& [address, its] : addresses_) its.observers = ~0U;
  share(&SimdGroup::released);
  share(&SimdGroup::acquired);
}

void Fences::share(const Link* SimdGroup::* which) {
  Link all;
  for (const SimdGroup& group : groups_) {
    const bool isNew = std::count(all.earlier.begin(), all.earlier.end(), group.*which) == 0;
    if (group.*which && isNew) all.earlier.push_back(group.*which);
  }
  if (all.earlier.empty()) return;
  const Link* shared = all.earlier.size() == 1 ? all.earlier[0] : publications_.add(std::move(all));
  for (SimdGroup& group : groups_) group.*which = shared;
}

template <typename Visit>
void Fences::forEachObserved(uint32_t simdgroup, Visit visit) {
  for (const auto& [address, its] : addresses_) {
    if ((its.observers >> simdgroup & 1) == 0) continue;
    if (its.published) visit(Link::Source{its.published, false});
    if (const Link* far = publications_.at(address)) visit(Link::Source{far, true});
  }
}

void Fences::acquire(Fence fence, uint32_t simdgroup) {
  SimdGroup& group = groups_[simdgroup];
  Link link{Link::Kind::kAcquire, fence, 0, {}, {}, {}};
  forEachObserved(simdgroup, [&](Link::Source source) {
    if (group.sources.emplace(source.link, source.isFar, fence.bits).second) {
      link.sources.push_back(source);
    }
  });
  if (link.sources.empty()) return;
  if (group.acquired) link.earlier.push_back(group.acquired);
  group.acquired = publications_.add(std::move(link));
}

bool Fences::fence(Fence fence, Stamp stamp) {
  const uint32_t simdgroup = Stamps::simdgroup(stamp);
  SimdGroup& group = groups_[simdgroup];
  const Link* const known = group.acquired;
  acquire(fence, simdgroup);
  std::vector<uint32_t>& idle = group.idleFences;
  const bool hasWorked = busy_ >> simdgroup & 1;
  if (hasWorked) idle.clear();
  const bool isIdle = std::count(idle.begin(), idle.end(), fence.bits) != 0;
  if (isIdle && group.acquired == known) return false;
  if (!isIdle) idle.push_back(fence.bits);
  busy_ &= ~(1U << simdgroup);
  Link link{Link::Kind::kRelease, fence, stamp, barriers_, {}, {}};
  if (group.released) link.earlier.push_back(group.released);
  if (group.acquired) link.sources.push_back({group.acquired, false});
  group.released = publications_.add(std::move(link));
  return !isIdle;
}

bool Fences::covers(const Link& release, const Question& question, uint32_t excused) const {
  const uint64_t time = stamps_.time(question.earlier);
  if (Stamps::simdgroup(release.stamp) == Stamps::simdgroup(question.earlier)) {
    return time <= stamps_.time(release.stamp);
  }
  const bool needsFlag = question.writes && !(excused & Lack::kBarrierFlagBeforeFence);
  return time < release.barriers[needsFlag ? __builtin_ctz(question.memoryFlag) : kAnyBarrier];
}

bool Fences::ordersBut(const Question& question, uint32_t excused) {
  Knowledge& known = knowledge_[{question.simdgroup, question.memoryFlag, excused}];
  const uint64_t group = stamps_.group(question.earlier);
  const auto [first, last] = known.byGroup.equal_range(group);
  const auto coversIt = [&](const auto& entry) { return covers(*entry.second, question, excused); };
  if (std::any_of(first, last, coversIt)) return true;
  const auto learn = [&known](Link::Source source) {
    if (source.link && known.seen[source.isFar].insert(source.link).second) {
      known.unread.push_back(source);
    }
  };
  learn({groups_[question.simdgroup].acquired, false});
  if (excused & Lack::kAcquireFence) forEachObserved(question.simdgroup, learn);
  while (!known.unread.empty()) {
    const auto [link, isFar] = known.unread.back();
    known.unread.pop_back();
    for (const Link* earlier : link->earlier) learn({earlier, isFar});
    const bool acquires = link->kind == Link::Kind::kAcquire;
    const auto isStrongEnough = [&, its = link](bool reachesFar) {
      return (shortcomings(*its, reachesFar, question.memoryFlag) & ~excused) == 0;
    };
    for (const Link::Source& source : link->sources) {
      if (isStrongEnough(acquires ? source.isFar : isFar)) learn(source);
    }
    if (link->kind != Link::Kind::kRelease || !isStrongEnough(isFar)) continue;
    known.byGroup.emplace(stamps_.group(link->stamp), link);
    if (stamps_.group(link->stamp) == group && covers(*link, question, excused)) return true;
  }
  return false;
}

uint32_t Fences::lacks(const Question& question) {
  uint32_t needed = Lack::kOfFences;
  if (!ordersBut(question, needed)) {
    const uint32_t bit = 1U << question.simdgroup;
    const auto isSeen = [bit](const auto& entry) { return entry.second.observers & bit; };
    if (std::none_of(addresses_.begin(), addresses_.end(), isSeen)) return 0;
    return Lack::kReleaseFence;
  }
  // A fence that is there but too weak is a better thing to name than one that is missing.
  for (uint32_t lack = Lack::kAcquireFence; lack & Lack::kOfFences; lack <<= 1) {
    if (ordersBut(question, needed & ~lack)) needed &= ~lack;
  }
  return needed;
}

}  // namespace anymetal::sanitizer
