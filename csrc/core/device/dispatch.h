// What one dispatch is made of: a pipeline, what is bound to its parameters, and a grid.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "core/device/memory.h"
#include "core/device/sampler.h"
#include "core/device/texture.h"
#include "core/kernel/reflection.h"

namespace anymetal::sanitizer {
struct Footprint;
}

namespace anymetal::core {

class Function;
class Queue;
struct Dispatch;

struct Binding {
  enum class Kind : uint8_t {
    kUnset,
    kNothing,  // a null pointer, on purpose
    kArray,    // memory, which may be a texture's
    kValue,    // host bytes that last only as long as Queue::dispatch
    kSampler,
  };

  // A plain array decides where the dispatch runs. The others go with the arrays of any device.
  enum class Role : uint8_t {
    kPlain,
    kAnywhere,
    kReports,     // an error buffer, for which a device may use its own
    kHostScalar,  // a device may pass it by value, so as not to wait for the host
  };

  Kind kind = Kind::kUnset;
  Role role = Role::kPlain;
  BufferView view = {};
  uint64_t offset = 0;  // of the kernel's pointer in the view. It may reach what lies before, too
  // Of a value that holds handles: what each 8 bytes stand for, from the first on. Its bytes hold
  // the host's addresses of arrays, the ids of textures and the packed states of samplers. A device
  // with other handles puts in its own. An unset entry marks plain data, which stays.
  // The allocation's owner keeps the list alive.
  const std::vector<Binding>* table = nullptr;
  std::shared_ptr<const Texture> texture = nullptr;  // if the view holds texels. `offset` is then 0
  SamplerState sampler = {};
  // In place of a table, if the memory already holds the device's own handles, anywhere in it or in
  // what they lead to: the arrays and textures that they may stand for. It lasts as long as
  // Queue::dispatch. One binding of a dispatch may carry the list for all.
  const std::vector<Binding>* resident = nullptr;

  static Binding nothing() { return {Kind::kNothing}; }
  // An entry of a table that is 8 bytes of plain data.
  static Binding word(uint64_t bits) { return {Kind::kUnset, Role::kPlain, {}, bits}; }
  static Binding value(BufferView view) { return {Kind::kValue, Role::kPlain, std::move(view)}; }
  static Binding array(BufferView view, Role role = Role::kPlain) {
    return {Kind::kArray, role, std::move(view)};
  }
  // The view starts at the first texel, and holds at least layout.bytes().
  static Binding ofTexture(BufferView view, std::shared_ptr<const Texture> texture) {
    return {Kind::kArray, Role::kPlain, std::move(view), 0, nullptr, std::move(texture)};
  }
  static Binding ofSampler(const SamplerState& state) {
    return {Kind::kSampler, Role::kPlain, {}, 0, nullptr, nullptr, state};
  }
};

// Bindings by index, which take no room until one is set.
class BindingList {
 public:
  const Binding& operator[](size_t index) const {
    static const Binding kUnset;
    return index < items_.size() ? items_[index] : kUnset;
  }

  // It may move the others.
  Binding& slot(size_t index) {
    if (index >= items_.size()) items_.resize(index + 1);
    return items_[index];
  }

  size_t size() const { return items_.size(); }  // none from here on is set
  bool empty() const { return items_.empty(); }
  void clear() { items_.clear(); }

 private:
  std::vector<Binding> items_;
};

struct Bindings {
  std::array<Binding, kMaxBindings> buffers;
  std::array<uint32_t, kMaxBindings> threadgroupBytes{};  // multiples of 16
  uint32_t threadgroupsSet = 0;                           // a bit for each index
  BindingList textures;
  BindingList samplers;

  BindingList& listOf(ResourceKind kind) {
    return kind == ResourceKind::kTexture ? textures : samplers;
  }
};

// Calls `visit(binding, 0)`, and then `visit(array, entry)` for each array of its table or of its
// resident list, from 1.
template <typename Visit>
void forEachResource(const Binding& binding, const Visit& visit) {
  visit(binding, size_t{0});
  const std::vector<Binding>* list = binding.table ? binding.table : binding.resident;
  for (size_t i = 0; list && i < list->size(); ++i) visit((*list)[i], i + 1);
}

// The same for each parameter that is a buffer, a texture or a sampler, as `visit(binding,
// position, entry)`. An array of textures or samplers has only entries from 1, as a table's are.
template <typename Visit>
void forEachResource(const Kernel& kernel, const Bindings& bindings, const Visit& visit) {
  size_t position = 0;
  for (const Parameter& parameter : kernel.parameters) {
    if (parameter.isBuffer()) {
      forEachResource(bindings.buffers[parameter.index], [&](const Binding& binding, size_t entry) {
        visit(binding, position, entry);
      });
    } else if (parameter.isTexture() || parameter.isSampler()) {
      const BindingList& list = parameter.isTexture() ? bindings.textures : bindings.samplers;
      for (size_t i = 0; i < parameter.indexCount(); ++i) {
        visit(list[parameter.index + i], position, parameter.isArrayOfHandles() ? i + 1 : 0);
      }
    }
    ++position;
  }
}

using Extent = std::array<uint32_t, 3>;

// No extent is zero. Groups at the edge are smaller where `groupSize` does not divide `threads`.
struct Grid {
  Extent threads;
  Extent groups;
  Extent groupSize;
};

// One kernel, with its function constants set, on one device. Threads use it concurrently.
class Pipeline {
 public:
  virtual ~Pipeline() = default;

  virtual const Kernel& kernel() const = 0;
  virtual const Facts& facts() const = 0;
  virtual uint32_t executionWidth() const { return kSimdWidth; }

  // Does now the compiling that the first dispatch would do.
  virtual void prepare() = 0;

  // For Queue::dispatch alone, with a queue of its own device. A GPU's pipeline only queues the
  // work, and the CPU's runs it to the end.
  virtual void encode(Queue& queue, const Dispatch& dispatch) = 0;
};

// It has passed the core's checks.
struct Dispatch {
  Pipeline& pipeline;
  const Bindings& bindings;
  const Grid& grid;
  const Function* function = nullptr;  // that the pipeline belongs to, which a capture needs
  bool isTimed = false;                // the device reports it to recordDispatch()
  // It need not wait for the dispatch before it, nor for those for which that one need not.
  bool isConcurrent = false;
  sanitizer::Footprint* footprint = nullptr;  // if set, the sanitizer notes there what it touches
};

}  // namespace anymetal::core
