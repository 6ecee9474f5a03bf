#include "python/arrays/cupy.h"

#include <algorithm>
#include <utility>
#include <vector>

namespace anymetal::python::cupy {
namespace {

constexpr size_t kMostDtypes = 64;  // a program can make any number of objects for one

struct KnownDtype {
  py::object dtype;
  uint8_t typeCode;
  uint8_t bits;
};

py::object interned(const char* name) { return owned(PyUnicode_InternFromString(name)); }

struct CuPy {
  py::object arrayType;
  py::object getCurrentStream;
  std::vector<KnownDtype> dtypes = {};
  py::object data = interned("data");
  py::object deviceId = interned("device_id");
  py::object dtype = interned("dtype");
  py::object ptr = interned("ptr");
  py::object shape = interned("shape");
  py::object strides = interned("strides");

  const KnownDtype* find(py::handle wanted) const {
    const auto found = std::find_if(dtypes.begin(), dtypes.end(),
                                    [&](const KnownDtype& each) { return each.dtype.is(wanted); });
    return found == dtypes.end() ? nullptr : &*found;
  }
};

CuPy* loaded = nullptr;  // it is never released
thread_local OneCall* openCall = nullptr;

py::object get(py::handle object, py::handle name) {
  return owned(PyObject_GetAttr(object.ptr(), name.ptr()));
}

int64_t numberOf(py::handle integer) {
  const int64_t number = PyLong_AsLongLong(integer.ptr());
  if (number == -1 && PyErr_Occurred()) throw py::error_already_set();
  return number;
}

}  // namespace

void learnFrom(py::handle array, const dlpack::Tensor& exported) {
  if (!loaded) {
    const py::module_ module = py::module_::import("cupy");
    loaded = new CuPy{module.attr("ndarray"), module.attr("cuda").attr("get_current_stream")};
  }
  const py::object dtype = get(array, loaded->dtype);
  if (exported.lanes == 1 && exported.bits % 8 == 0 && exported.bits > 0 &&
      loaded->dtypes.size() < kMostDtypes && !loaded->find(dtype)) {
    loaded->dtypes.push_back({dtype, exported.typeCode, exported.bits});
  }
}

bool view(py::handle object, dlpack::Tensor& description, Axes& axes) {
  if (!loaded || !py::type::handle_of(object).is(loaded->arrayType)) return false;
  const KnownDtype* known = loaded->find(get(object, loaded->dtype));
  if (!known) return false;
  description = {nullptr,           dlpack::kCuda,       0, 0, known->typeCode, known->bits, 1,
                 axes.shape.data(), axes.strides.data(), 0};
  const py::tuple shape = get(object, loaded->shape);
  const py::tuple strides = get(object, loaded->strides);
  const size_t dimensions = shape.size();
  if (dimensions > kMostDimensions || strides.size() != dimensions) return false;
  const int64_t itemBytes = description.bits / 8;
  for (size_t axis = 0; axis < dimensions; ++axis) {
    const int64_t stride = numberOf(PyTuple_GET_ITEM(strides.ptr(), axis));
    if (stride % itemBytes != 0) return false;
    axes.shape[axis] = numberOf(PyTuple_GET_ITEM(shape.ptr(), axis));
    axes.strides[axis] = stride / itemBytes;
  }
  const py::object data = get(object, loaded->data);
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  description.data = reinterpret_cast<void*>(numberOf(get(data, loaded->ptr)));
  description.deviceNumber = static_cast<int32_t>(numberOf(get(data, loaded->deviceId)));
  description.dimensions = static_cast<int32_t>(dimensions);
  return true;
}

OneCall::OneCall() : outer_(std::exchange(openCall, this)) {}

OneCall::~OneCall() { openCall = outer_; }

uintptr_t currentStream(int32_t ordinal) {
  if (openCall && openCall->ordinal_ == ordinal) return openCall->stream_;
  const py::object stream =
      owned(PyObject_CallOneArg(loaded->getCurrentStream.ptr(), py::int_(ordinal).ptr()));
  const auto handle = static_cast<uintptr_t>(numberOf(get(stream, loaded->ptr)));
  if (openCall) {
    openCall->ordinal_ = ordinal;
    openCall->stream_ = handle;
  }
  return handle;
}

}  // namespace anymetal::python::cupy
