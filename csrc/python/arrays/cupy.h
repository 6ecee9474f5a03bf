// Reads CuPy's arrays by their attributes. Its __dlpack__ asks the driver about each pointer, and
// takes about as long as a launch. All of this needs the GIL.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "python/arrays/dlpack_abi.h"
#include "python/support.h"

namespace anymetal::python::cupy {

inline constexpr size_t kMostDimensions = 8;

struct Axes {
  std::array<int64_t, kMostDimensions> shape;
  std::array<int64_t, kMostDimensions> strides;
};

// From now on view() knows the dtype of this cupy.ndarray, which DLPack has described so.
void learnFrom(py::handle array, const dlpack::Tensor& exported);

// False if it is no cupy.ndarray, or if only DLPack can describe it. The description points to
// `axes`, and does not hold the array's memory.
bool view(py::handle object, dlpack::Tensor& description, Axes& axes);

// After view() has succeeded.
uintptr_t currentStream(int32_t ordinal);

// While it lives, this thread asks CuPy for the stream only once, and not for each array of a call.
class OneCall {
 public:
  OneCall();
  OneCall(const OneCall&) = delete;
  OneCall& operator=(const OneCall&) = delete;
  ~OneCall();

 private:
  friend uintptr_t currentStream(int32_t ordinal);

  OneCall* outer_;
  int32_t ordinal_ = -1;
  uintptr_t stream_ = 0;
};

}  // namespace anymetal::python::cupy
