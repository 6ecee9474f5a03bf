// Where each buffer and variable of a dispatch lies.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "backends/cpu/abi.h"
#include "backends/cpu/sanitizer/races/shadow.h"
#include "backends/cpu/sanitizer/tables.h"
#include "core/device/device.h"

namespace anymetal::sanitizer {

struct Span {
  uintptr_t start = 0;  // of threadgroup memory, an offset in the block
  uint64_t bytes = 0;
  uint64_t before = 0;       // a buffer that is bound at an offset may be indexed backwards
  Shadow* shadow = nullptr;  // of device memory, unless nothing writes to it
  Space space = Space::kDevice;
  bool readOnly = false;
  uint64_t element = 1;
  const core::Type* type = nullptr;              // of a parameter
  const core::TextureLayout* texture = nullptr;  // if it holds texels
  std::string name;

  bool holds(uint64_t offset, uint64_t size) const {
    return size <= before + bytes && before + offset <= before + bytes - size;
  }
  // Byte and half atomics work on the word around them.
  bool holdsWordAt(uint64_t offset, uint64_t size) const {
    const uintptr_t first = (start - before) & ~uintptr_t{3};
    const uint64_t length = ((start + bytes + 3) & ~uintptr_t{3}) - first;
    return before + bytes > 0 && size <= length && start + offset - first <= length - size;
  }
  bool allows(const Site& site, uint64_t offset) const {
    return !(readOnly && site.writes()) &&
           (site.isAtomic() ? holdsWordAt(offset, site.size) : holds(offset, site.size));
  }

  // Whether the byte at this offset belongs to no member of the parameter's type.
  bool isPadding(uint64_t offset) const;
};

class MemoryMap {
 public:
  MemoryMap(const Tables& tables, const core::Kernel& kernel, const core::Facts& facts,
            const core::Bindings& bindings, const cpu::abi::Dispatch& dispatch);

  // First those of the tables' variables, by their numbers; then the arrays in tables of pointers,
  // and the textures that are no such variables.
  const std::vector<Span>& spans() const { return spans_; }
  uint64_t blockBytes() const { return blockBytes_; }

 private:
  void shadowWhatIsWritten(const std::vector<bool>& written);

  std::vector<Span> spans_;
  std::vector<std::unique_ptr<Shadow>> shadows_;
  uint64_t blockBytes_;
};

}  // namespace anymetal::sanitizer
