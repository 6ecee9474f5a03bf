#include "backends/cpu/sanitizer/device_copies.h"

#include <algorithm>
#include <map>
#include <utility>

#include "core/device/binding.h"
#include "core/device/regions.h"

namespace anymetal::sanitizer {
namespace {

constexpr uintptr_t kAlignment = 256;

}  // namespace

DeviceCopies::DeviceCopies(const core::Kernel& kernel, const core::Facts& facts,
                           core::Bindings given, Budget& budget)
    : bindings_(std::move(given)) {
  const auto add = [this](core::Binding& binding, bool written) {
    if (binding.kind != core::Binding::Kind::kArray && !binding.view.home()) return;
    arrays_.push_back({binding.view, &binding, written && !binding.view.isReadOnly()});
  };
  std::map<const core::Parameter*, std::vector<core::Binding>> tables;
  for (size_t position = 0; position < kernel.parameters.size(); ++position) {
    const core::Parameter& parameter = kernel.parameters[position];
    for (unsigned i = 0; parameter.isTexture() && i < parameter.indexCount(); ++i) {
      const size_t index = parameter.index + i;
      if (!facts.used[position] || index >= bindings_.textures.size()) continue;
      add(bindings_.textures.slot(index), facts.written[position]);
    }
    if (!parameter.isBuffer() || !facts.used[position]) continue;
    core::Binding& binding = bindings_.buffers[parameter.index];
    add(binding, facts.written[position]);
    if (!binding.table) continue;
    for (core::Binding& entry : tables[&parameter] = *binding.table) add(entry, true);
  }
  const auto needsCopy = [](const Array& a) {
    return a.original.home() || a.original.allocation.skew != 0;
  };
  if (std::none_of(arrays_.begin(), arrays_.end(), needsCopy)) return;
  copyIn(budget);
  for (auto& [parameter, entries] : tables) {
    bindings_.buffers[parameter->index] = core::makeTable(kernel, parameter, std::move(entries));
  }
}

void DeviceCopies::copyIn(Budget& budget) {
  std::vector<const core::BufferView*> views;
  views.reserve(arrays_.size());
  for (const Array& array : arrays_) views.push_back(&array.original);
  for (const auto& [whole, members] : core::mergeRegions(views, core::Neighbours::kMerged)) {
    uint8_t skew = 0;
    for (const size_t member : members) skew = std::max(skew, views[member]->allocation.skew);
    if (!whole.home() && skew == 0) continue;
    budget.take(whole.bytes);
    // An atomic may reach the rest of a word, at either end.
    std::byte* copy =
        copies_.emplace_back(std::make_unique<Zeros>(whole.bytes + 2 * kAlignment))->data();
    copy += (whole.address() - skew - reinterpret_cast<uintptr_t>(copy)) % kAlignment;
    core::readMemory(whole, copy);
    for (const size_t member : members) {
      Array& array = arrays_[member];
      array.copy = copy + (array.original.address() - whole.address());
      array.binding->view =
          core::BufferView::ofHost(array.copy, array.original.bytes, array.original.isReadOnly());
    }
  }
}

uintptr_t DeviceCopies::originalAddress(uintptr_t address) const {
  for (const Array& array : arrays_) {
    const uintptr_t offset = address - reinterpret_cast<uintptr_t>(array.copy);
    if (array.copy && offset < array.original.bytes) return array.original.address() + offset;
  }
  return address;
}

void DeviceCopies::copyBack() const {
  for (const Array& array : arrays_) {
    if (array.copy && array.written) core::writeMemory(array.original, array.copy);
  }
}

}  // namespace anymetal::sanitizer
