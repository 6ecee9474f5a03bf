#include "backends/cuda/plan.h"

#include <algorithm>
#include <cstring>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "core/device/strays.h"

namespace anymetal::cuda {
namespace {

using core::Binding;
using core::wire::Value;

// Lists of about one length take the same room, and so share their code.
constexpr uint32_t kListGranule = 64;
constexpr std::array<const char*, 4> kPolicies = {"off", "check", "track", "rehearse"};

uint64_t roundUp(uint64_t value, uint64_t multiple) {
  return (value + multiple - 1) / multiple * multiple;
}

uint32_t inlineBytes(const core::Kernel& kernel) {
  return static_cast<uint32_t>(
      std::min<size_t>(core::TextureTable::startBytes(kernel), textures::abi::kMostInlineBytes));
}

template <typename Visit>
void forEachBit(uint32_t bits, Visit visit) {
  for (; bits; bits &= bits - 1) visit(static_cast<unsigned>(__builtin_ctz(bits)));
}

template <typename Numbers>
Value listOf(const Numbers& numbers) {
  std::vector<Value> items;
  items.reserve(numbers.size());
  for (const auto number : numbers) items.emplace_back(int64_t{number});
  return Value::list(std::move(items));
}

}  // namespace

bool Variant::operator==(const Variant& other) const {
  return threadgroupLengths == other.threadgroupLengths && equalsButForLengths(other);
}

bool Variant::equalsButForLengths(const Variant& other) const {
  const auto fields = [](const Variant& v) {
    return std::tie(v.portable, v.apart, v.overlapping, v.aligned, v.small, v.fromStart, v.whole,
                    v.groupSize, v.valueBytes, v.valueOffsets, v.policy, v.textures);
  };
  return fields(*this) == fields(other);
}

Value Variant::request(int capability) const {
  return Value::dict({{"stage", std::string("cuda")},
                      {"capability", int64_t{capability}},
                      {"policy", std::string(kPolicies.at(static_cast<size_t>(policy)))},
                      {"portable", int64_t{portable}},
                      {"apart", int64_t{apart}},
                      {"overlapping", int64_t{overlapping}},
                      {"aligned", int64_t{aligned}},
                      {"small", int64_t{small}},
                      {"from_start", int64_t{fromStart}},
                      {"whole", int64_t{whole}},
                      {"coarsening", listOf(coarsening)},
                      {"has_few_warps", int64_t{hasFewWarps}},
                      {"group_size", listOf(groupSize)},
                      {"threadgroup_lengths", listOf(threadgroupLengths)},
                      {"value_bytes", int64_t{valueBytes}},
                      {"value_offsets", listOf(valueOffsets)},
                      {"textures", textures.request()}});
}

Plan::Plan(const core::Kernel& kernel, const core::Facts& facts, const core::Bindings& bindings,
           const core::Grid& grid)
    : kernel_(kernel), facts_(facts), bindings_(bindings), grid_(grid), arguments_{} {
  if (facts.takesTextures) valueBytes_ = inlineBytes(kernel);
  arguments_.bounds.observesGroup = facts.observesGroup;
  std::copy(grid.threads.begin(), grid.threads.end(), parameters_.threads);
  std::copy(grid.groups.begin(), grid.groups.end(), parameters_.groups);
  std::copy(grid.groupSize.begin(), grid.groupSize.end(), parameters_.groupSize);

  const std::vector<core::Parameter>& all = kernel.parameters;
  for (size_t position = 0; position < all.size(); ++position) {
    if (facts.written[position] && all[position].isBuffer()) written_ |= 1U << all[position].index;
  }
  uint16_t& sharedBytes = arguments_.bounds.sharedBytes;
  for (size_t position = 0; position < all.size(); ++position) {
    const core::Parameter& parameter = all[position];
    const unsigned index = parameter.index;
    if (!facts.used[position]) continue;
    if (parameter.isBuffer()) {
      const Binding& binding = bindings.buffers[index];
      const Binding::Kind kind = binding.kind;
      const bool isBound = kind == Binding::Kind::kArray || kind == Binding::Kind::kValue;
      const uint64_t bytes = isBound ? binding.view.bytes - binding.offset : 0;
      // Of the whole view, so that all offsets into one large buffer share their code.
      small_ = small_ && bytes + (isBound ? binding.offset : 0) <= INT32_MAX;
      fromStart_ = fromStart_ && binding.offset == 0;
      whole_ = whole_ && (!parameter.reference || bytes >= parameter.type.size);
      if (kind == Binding::Kind::kArray) needsAddress_ |= 1U << index;
      if (kind == Binding::Kind::kValue) placeValue(parameter);
    } else if (parameter.isThreadgroupMemory() && !(threadgroups_ >> index & 1)) {
      threadgroups_ |= 1U << index;
      sharedBytes = static_cast<uint16_t>(roundUp(sharedBytes, abi::kSharedAlignment));
      parameters_.threadgroupOffsets[index] = sharedBytes;
      arguments_.bounds.threadgroupLengths[index] = bindings.threadgroupBytes[index];
      sharedBytes = static_cast<uint16_t>(sharedBytes + bindings.threadgroupBytes[index]);
    }
  }
}

void Plan::placeValue(const core::Parameter& parameter) {
  const uint32_t bit = 1U << parameter.index;
  if ((needsAddress_ | parameters_.inlined) & bit) return;
  const Binding& binding = bindings_.buffers[parameter.index];
  const uint64_t bytes = binding.view.bytes - binding.offset;
  const uint64_t start =
      roundUp(valueBytes_, std::max<uint64_t>(parameter.type.align, abi::kVectorBytes));
  const uint64_t end =
      start + roundUp(bytes, parameter.reference ? abi::kVectorBytes : kListGranule);
  if (end > abi::kValueBytes || bytes == 0 || binding.table || (written_ & bit)) {
    needsAddress_ |= bit;
    return;
  }
  std::memcpy(parameters_.values + start, binding.view.host() + binding.offset, bytes);
  parameters_.buffers[parameter.index] = start;
  parameters_.inlined |= bit;
  valueBytes_ = static_cast<uint32_t>(end);
}

bool Plan::needsWhole(const core::TextureTable& table, const core::Kernel& kernel) {
  return table.bytes() > inlineBytes(kernel);
}

void Plan::placeTextures(const core::TextureTable& table) {
  textures_ = &table;
  std::memcpy(parameters_.values, table.data(), inlineBytes(kernel_));
}

// Textures that are looked up count as one array, which each of the others may be part of.
bool Plan::areTexturesApart() const {
  if (facts_.looksUpTextures && facts_.writesIndirectly) return false;
  bool apart = true;
  core::forEachResource(kernel_, bindings_, [&](const Binding& one, size_t position, size_t) {
    if (!facts_.written[position] || one.kind != Binding::Kind::kArray) return;
    apart = apart && !(one.texture && facts_.looksUpTextures);
    core::forEachResource(kernel_, bindings_, [&](const Binding& other, size_t second, size_t) {
      const bool isItself = &other == &one && second == position;
      if (isItself || !facts_.used[second] || !(one.texture || other.texture)) return;
      apart = apart && !core::overlap(one.view, other.view);
    });
  });
  return apart;
}

bool Plan::hasTables() const {
  bool has = false;
  forEachBit(needsAddress_, [&](unsigned index) {
    has = has || bindings_.buffers[index].table || bindings_.buffers[index].resident;
  });
  return has;
}

// A kernel may reach all of a view, also what lies before its pointer. So the offsets of one arena
// overlap, but weights that lie elsewhere keep their quicker loads.
uint32_t Plan::overlapping() const {
  uint32_t indices = 0;
  forEachBit(needsAddress_, [&](unsigned one) {
    forEachBit(needsAddress_ & written_ & ~(1U << one), [&](unsigned other) {
      if (core::overlap(bindings_.buffers[one].view, bindings_.buffers[other].view)) {
        indices |= 1U << one | 1U << other;
      }
    });
  });
  return indices;
}

Variant Plan::variant(Policy policy) const {
  Variant variant{policy};
  variant.portable = false;
  variant.apart = !hasTables() && (!textures_ || areTexturesApart());
  variant.overlapping = variant.apart ? overlapping() : 0;
  if (textures_) variant.textures = textures_->variant();
  variant.small = small_ && policy != Policy::kOff;
  variant.fromStart = fromStart_ && policy != Policy::kOff;
  variant.whole = whole_ && policy != Policy::kOff;
  variant.aligned = true;
  forEachBit(needsAddress_, [&](unsigned index) {
    variant.aligned = variant.aligned && parameters_.buffers[index] % abi::kVectorBytes == 0;
  });
  bool even = arguments_.bounds.observesGroup != 0;
  for (size_t axis = 0; axis < 3; ++axis) {
    even = even && grid_.threads[axis] % grid_.groupSize[axis] == 0;
  }
  if (even) variant.groupSize = grid_.groupSize;
  forEachBit(policy == Policy::kOff ? 0 : threadgroups_, [&](unsigned index) {
    variant.threadgroupLengths[index] = static_cast<uint16_t>(bindings_.threadgroupBytes[index]);
  });
  variant.valueBytes = static_cast<uint16_t>(valueBytes_);
  variant.valueOffsets.fill(Variant::kNotInlined);
  forEachBit(parameters_.inlined, [&](unsigned index) {
    variant.valueOffsets[index] = static_cast<int16_t>(parameters_.buffers[index]);
  });
  return variant;
}

void Plan::describeMemory(bool checks) {
  abi::Bounds& bounds = arguments_.bounds;
  if (!checks) {
    std::fill_n(bounds.extents, abi::kBindings,
                abi::Extent{core::kUncheckedBytes, core::kUncheckedBytes});
    return;
  }
  forEachBit(needsAddress_ | parameters_.inlined, [&](unsigned index) {
    const Binding& binding = bindings_.buffers[index];
    bounds.extents[index] = {needsAddress_ >> index & 1 ? binding.offset : 0,
                             binding.view.bytes - binding.offset};
  });
}

}  // namespace anymetal::cuda
