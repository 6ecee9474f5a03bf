#include "backends/cpu/sanitizer/races/shadow.h"

#include <algorithm>

namespace anymetal::sanitizer {
namespace {

constexpr size_t kLastWrite = slotOf(kWrites);
constexpr size_t kLastRead = slotOf(kReads);

}  // namespace

void Line::refine(unsigned wanted, const Tools& tools) {
  const unsigned halvings = shift() - wanted;
  Line old{};
  std::copy_n(planes_, kSlots, old.planes_);
  std::fill_n(planes_, kSlots, nullptr);
  std::swap(implied_, old.implied_);
  std::swap(impliedSite_, old.impliedSite_);
  std::swap(slots_, old.slots_);
  finer_ = static_cast<uint8_t>(kWordShift - wanted);
  for (uint32_t cell = 0; old.slots_ != 0 && cell < kBytes >> wanted; ++cell) {
    Cells whole{cell >> halvings, 1};
    if (!old.isUntouched(whole)) replace({cell, 1}, {}, old.load(whole, tools.stamps), tools);
  }
  forEachLane(old.slots_, [&](uint32_t slot) { old.planes_[slot]->dropColumns(tools.arena); });
}

History Line::load(Cells& cells, const Stamps& stamps) const {
  History history{};
  forEachLane(slots_, [&](uint32_t slot) {
    if (!cells.narrowBy(planes_[slot]->present())) return;
    history[slot] = stamps.ofKey(planes_[slot]->get(cells));
    cells.count = std::min(cells.count, kLanes - Stamps::thread(history[slot]) % kLanes);
  });
  if (implied_ && cells.narrowBy(implied_)) {
    history[kLastRead] = stamps.withSite(history[kLastWrite], impliedSite_);
  }
  return history;
}

void Line::replace(Cells cells, History old, History history, const Tools& tools) {
  if (finer_ != 0 && takeOutImpliedRead(old, tools) != takeOutImpliedRead(history, tools)) {
    implied_[cells.word()] ^= cells.bits();
  }
  for (size_t slot = 0; slot < kSlots; ++slot) {
    if (history[slot] == old[slot]) continue;
    if (history[slot] != 0) {
      setFirst(slot, cells, history[slot], tools);
    } else {
      planes_[slot]->erase(cells, tools.arena);
    }
  }
}

void Line::addPlane(size_t slot, Arena& arena) {
  planes_[slot] = Plane::make(kSizeBits - shift(), arena);
  slots_ |= 1U << slot;
}

bool Line::takeOutImpliedRead(History& history, const Tools& tools) {
  const Stamp write = history[kLastWrite];
  const Stamp read = history[kLastRead];
  if (write == 0 || read == 0) return false;
  const uint32_t site = implied_ ? impliedSite_ : tools.stamps.site(read);
  if (read != tools.stamps.withSite(write, site)) return false;
  if (!implied_) implied_ = static_cast<uint64_t*>(tools.arena.take((kBytes >> shift()) / 8));
  impliedSite_ = site;
  history[kLastRead] = 0;
  return true;
}

}  // namespace anymetal::sanitizer
