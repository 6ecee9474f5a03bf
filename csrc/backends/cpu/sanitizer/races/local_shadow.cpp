#include "backends/cpu/sanitizer/races/local_shadow.h"

#include <utility>

namespace anymetal::sanitizer {

void LocalShadow::split(unsigned halvings) {
  shift_ -= halvings;
  for (size_t slot = 0; slot < kSlots; ++slot) {
    if (!planes_[slot]) continue;
    std::vector<Stamp> fine(stamps_[slot].size() << halvings);
    for (size_t cell = 0; cell < fine.size(); ++cell) fine[cell] = planes_[slot][cell >> halvings];
    stamps_[slot] = std::move(fine);
    planes_[slot] = stamps_[slot].data();
  }
}

void LocalShadow::addPlanes(unsigned sorts) {
  sorts_ |= sorts;
  for (size_t slot = 0; slot < kSlots; ++slot) {
    if (planes_[slot] || (sorts >> (slot + 1) / 2 & 1) == 0) continue;
    stamps_[slot].resize(words_ << (kWordShift - shift_));
    planes_[slot] = stamps_[slot].data();
  }
}

}  // namespace anymetal::sanitizer
