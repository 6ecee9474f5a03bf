// One view of the arrays that arrive through the buffer protocol and through DLPack.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "core/device/device.h"
#include "python/arrays/dlpack.h"
#include "python/arrays/dtype.h"
#include "python/error_context.h"
#include "python/support.h"

namespace anymetal::python {

// Holds the memory for as long as it lives. Destroy it with the GIL held.
class Array {
 public:
  // The rest of the Py_buffer stays unset, since zeroing it would slow every call.
  Array() { view_.obj = nullptr; }  // NOLINT(cppcoreguidelines-pro-type-member-init)
  Array(const Array&) = delete;
  Array& operator=(const Array&) = delete;
  ~Array();

  // False if the object is no array. It must be in host memory, unless a device is given: then it
  // may also be on that one, or on an NVIDIA GPU.
  bool take(py::handle object, const ErrorContext& context, core::Device* device = nullptr);

  // The same for an array in any memory, which cannot then be bound.
  bool takeToDescribe(py::handle object, const ErrorContext& context);

  // Of one axis. Ask before any Python code runs, which could resize a tensor.
  int64_t extent(int axis) const;
  int64_t byteStride(int axis) const;

  // Of the first element. On a device it serves only to tell whether two arrays overlap.
  uintptr_t address() const;

  // Binds all memory that the elements span, with the offset at the first element.
  void fill(core::Binding& empty) const;

  // Throws ArgumentError if its source no longer has the memory that `call` bound.
  void requireUnmoved(const ErrorContext& context, core::Device& device, const char* call) const;

  // As its library names it.
  std::string dtypeName(py::handle object) const;

  std::byte* data = nullptr;  // null if it is on a device
  Dtype dtype;
  uint64_t itemBytes = 0;
  uint64_t elements = 0;
  int dimensions = 0;
  int64_t lastExtent = 0;
  bool contiguous = true;  // in row-major order
  bool readOnly = false;
  bool isTensor = false;  // torch's
  py::object source;      // set only if its library can give it other memory: torch's and MLX's

 private:
  bool takeBuffer(py::handle object, const ErrorContext& context);
  bool takeTensor(py::handle object, const ErrorContext& context, dlpack::Placement allowed);
  void describeImported();
  void locateOnMetal(py::handle object, const ErrorContext& context, core::Device& device);
  void locateOnCuda();

  template <typename Integer>
  void measure(const Integer* shape, const Integer* strides, int64_t strideUnit);

  uint64_t bytesBefore_ = 0;  // not zero if a stride is negative
  uint64_t bytesFrom_ = 0;
  uint8_t skew_ = 0;
  std::optional<core::BufferView> onDevice_;
  core::Binding::Role role_ = core::Binding::Role::kPlain;
  Py_buffer view_;
  dlpack::ImportedTensor imported_;
};

// An array that any thread may release, as C++ code may be what ends a command block.
std::shared_ptr<Array> makeSharedArray();

// Null unless one of those owns the binding.
const Array* sharedArrayOf(const core::Binding& binding);

// If a Metal array is bound, waits for what its framework has queued.
void waitForFrameworks(const core::Kernel& kernel, const core::Bindings& bindings);

}  // namespace anymetal::python
