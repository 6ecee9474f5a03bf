#include "backends/cpu/sanitizer/races/shadow.h"

#include <algorithm>
#include <thread>

#include "backends/cpu/processor.h"

namespace anymetal::sanitizer {

void Line::refine(unsigned wanted, const Tools& tools) {
  const unsigned halvings = shift() - wanted;
  finer_ = static_cast<uint8_t>(kWordShift - wanted);
  if (slots_ == 0) return;
  Line old{};
  std::copy_n(planes_, kSlots, old.planes_);
  std::fill_n(planes_, kSlots, nullptr);
  std::swap(slots_, old.slots_);
  for (uint32_t cell = 0; cell < kBytes >> wanted; ++cell) {
    Cells whole{cell >> halvings, 1};
    if (!old.isUntouched(whole)) replace({cell, 1}, {}, old.load(whole, tools.stamps), tools);
  }
  forEachLane(old.slots_, [&](uint32_t slot) { old.planes_[slot]->dropColumns(tools.arena); });
}

[[gnu::flatten]] History Line::load(Cells& cells, const Stamps& stamps) const {
  History history{};
  forEachLane(slots_, [&](uint32_t slot) {
    if (!cells.narrowBy(planes_[slot]->present())) return;
    history[slot] = stamps.ofKey(planes_[slot]->get(cells));
    cells.count = std::min(cells.count, kLanes - Stamps::thread(history[slot]) % kLanes);
  });
  return history;
}

void Line::replace(Cells cells, const History& old, const History& history, const Tools& tools) {
#pragma GCC unroll 7
  for (size_t slot = 0; slot < kSlots; ++slot) {
    if (history[slot] == old[slot]) continue;
    if (history[slot] != 0) {
      set(slot, cells, history[slot], tools);
    } else {
      planes_[slot]->erase(cells, tools.arena);
    }
  }
}

void Line::waitUntilFree() const {
  constexpr unsigned kSpins = 64;  // after that, its holder is probably not running
  for (unsigned spins = 0; busy_.load(std::memory_order_relaxed); ++spins) {
    spins < kSpins ? cpu::relax() : std::this_thread::yield();
  }
}

void Line::addPlane(size_t slot, Arena& arena) {
  planes_[slot] = Plane::make(kSizeBits - shift(), arena);
  slots_ |= 1U << slot;
}

}  // namespace anymetal::sanitizer
