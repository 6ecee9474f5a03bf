#include "python/arrays/array.h"

#include <anymetal/error.h>

#include <algorithm>
#include <string_view>
#include <tuple>

#include "core/device/hosted_mps.h"
#include "python/arrays/tensors.h"

namespace anymetal::python {
namespace {

// The buffer protocol has no code for bfloat16, so only the array's own dtype can tell.
bool holdsBfloat(py::handle object) {
  static py::handle known;  // printing a NumPy dtype takes longer than a launch
  const py::object dtype = optionalAttribute(object, "dtype");
  if (!dtype) return false;
  if (dtype.is(known)) return true;
  const std::string name = py::str(dtype);
  if (name.substr(name.rfind('.') + 1) != "bfloat16") return false;
  std::exchange(known, dtype.inc_ref()).dec_ref();
  return true;
}

bool isMasked(py::handle object) {
  if (!PyType_HasFeature(Py_TYPE(object.ptr()), Py_TPFLAGS_HEAPTYPE)) return false;  // as most are
  return derivesFrom(object, "MaskedArray");
}

bool isMlxArray(py::handle object) {
  // Whether the name has the module in it depends on the version of Python.
  const std::string_view name = Py_TYPE(object.ptr())->tp_name;
  return name == "mlx.core.array" ||
         (name == "array" &&
          textOf(py::str(py::type::handle_of(object).attr("__module__"))) == "mlx.core");
}

py::module_ frameworks() { return py::module_::import("anymetal._arrays.binding"); }

// Without a GPU, MLX keeps an allocation's size in front of its elements.
uint8_t skewOfMlx() {
  static int skew = -1;  // the GIL guards it; a call may release that, so no initialiser does
  if (skew < 0) {
    const py::buffer fresh = frameworks().attr("fresh_mlx_array")();
    skew = static_cast<int>(reinterpret_cast<uintptr_t>(fresh.request().ptr) % 16);
  }
  return static_cast<uint8_t>(skew);
}

struct ReleaseArray {
  void operator()(Array* held) const {
    const py::gil_scoped_acquire gil;
    delete held;
  }
};

}  // namespace

Array::~Array() {
  if (view_.obj) PyBuffer_Release(&view_);
}

template <typename Integer>
void Array::measure(const Integer* shape, const Integer* strides, int64_t strideUnit) {
  elements = 1;
  bytesFrom_ = itemBytes;
  lastExtent = dimensions > 0 ? shape[dimensions - 1] : 1;
  for (int axis = dimensions - 1; axis >= 0; --axis) {
    const auto packed = static_cast<int64_t>(elements * itemBytes);
    const int64_t stride = strides ? strides[axis] * strideUnit : packed;
    elements *= static_cast<uint64_t>(shape[axis]);
    if (shape[axis] <= 1) continue;
    contiguous = contiguous && stride == packed;
    const int64_t span = stride * (shape[axis] - 1);
    (span < 0 ? bytesBefore_ : bytesFrom_) += static_cast<uint64_t>(std::abs(span));
  }
  if (elements == 0) {
    contiguous = true;
    bytesBefore_ = bytesFrom_ = 0;
  }
}

bool Array::takeBuffer(py::handle object, const ErrorContext& context) {
  if (!PyObject_CheckBuffer(object.ptr())) return false;
  if (isMasked(object)) {
    context.refuse<ArgumentTypeError>(
        "expects a plain array, got a masked one, whose mask a kernel ",
        "cannot see: pass x.filled(value), or x.data");
  }
  const bool described = PyObject_GetBuffer(object.ptr(), &view_, PyBUF_RECORDS_RO) == 0;
  if (!described) {
    PyErr_Clear();
    if (PyObject_GetBuffer(object.ptr(), &view_, PyBUF_STRIDES) != 0) {
      view_.obj = nullptr;
      takeErrorText();
      return false;
    }
  }
  data = static_cast<std::byte*>(view_.buf);
  itemBytes = static_cast<uint64_t>(view_.itemsize);
  dimensions = view_.ndim;
  readOnly = view_.readonly != 0;
  measure(view_.shape, view_.strides, 1);

  const std::string_view format = described && view_.format ? view_.format : "B";
  if (format == "O") context.refuse<ArgumentTypeError>("expects numbers, got an array of objects");
  if (described && (format != "B" || itemBytes == 1)) {
    dtype = dtypeOfFormat(format, itemBytes);
  } else if (itemBytes == 2 && holdsBfloat(object)) {
    dtype = dtypeOfFormat("bfloat16", itemBytes);
  }
  return true;
}

void Array::locateOnMetal(py::handle object, const ErrorContext& context, core::Device& device) {
  void* buffer = imported_.tensor().data;
  uint64_t offset = imported_.tensor().byteOffset;
  // Old releases of torch export a view as the sum of its MTLBuffer and its offset.
  const auto skipped = frameworks().attr("prepare_for_metal")(object).cast<uint64_t>();
  if (offset == 0 && elements > 0) {
    buffer = static_cast<char*>(buffer) - skipped;
    offset = skipped;
  }
  // To MLX, all memory is both the host's and the GPU's.
  if (isMlxArray(object)) role_ = core::Binding::Role::kAnywhere;
  if (elements == 0) {
    onDevice_ = core::BufferView::of(core::Allocation::ofDevice(device, 0, 0), readOnly);
    return;
  }
  const auto whole =
      core::BufferView::of(device.wrapNative(buffer).value_or(core::Allocation()), readOnly);
  if (offset < bytesBefore_ || offset > whole.bytes || bytesFrom_ > whole.bytes - offset) {
    context.refuse<ArgumentError>("expects an array that lies within its MTLBuffer of ",
                                  whole.bytes, " bytes, got ", bytesFrom_, " at ", offset);
  }
  onDevice_ = whole.part(offset - bytesBefore_, bytesBefore_ + bytesFrom_);
}

void Array::locateOnCuda() {
  const dlpack::ImportedTensor::CudaPlace& place = imported_.cudaPlace();
  const dlpack::Tensor& tensor = imported_.tensor();
  const uint64_t start =
      reinterpret_cast<uintptr_t>(tensor.data) + tensor.byteOffset - bytesBefore_;
  auto allocation = core::Allocation::ofDevice(*place.device, start, bytesBefore_ + bytesFrom_);
  allocation.foreign = {place.stream, place.isCurrent};
  // The call returns before the kernel ends.
  if (!place.isCurrent) allocation.owner = imported_.handOver();
  onDevice_ = core::BufferView::of(std::move(allocation), readOnly);
}

void Array::describeImported() {
  const dlpack::Tensor& tensor = imported_.tensor();
  dtype = dtypeOfTensor(tensor);
  itemBytes = (uint64_t{tensor.bits} * tensor.lanes + 7) / 8;
  dimensions = tensor.dimensions;
  readOnly = imported_.readOnly();
  measure(tensor.shape, tensor.strides, static_cast<int64_t>(itemBytes));
}

bool Array::takeTensor(py::handle object, const ErrorContext& context, dlpack::Placement allowed) {
  isTensor = tensors::isTensor(object);
  if (!imported_.take(object, context, allowed, isTensor)) return false;
  describeImported();
  const dlpack::Tensor& tensor = imported_.tensor();
  if (allowed.isOnlyDescribed) return true;
  if (isTensor) {
    source = py::reinterpret_borrow<py::object>(object);
    tensors::requireResolved(object, dtype.kind == Dtype::Kind::kComplex, context);
    tensors::requireStored(object, itemBytes, bytesFrom_, context);
  }
  if (!tensor.data && elements > 0) {
    context.refuse<ArgumentTypeError>("expects an array, got a ", typeName(object),
                                      " that has no memory");
  }
  if (const auto* mps = imported_.isOnMetal() ? core::hostedMps() : nullptr) {
    data = static_cast<std::byte*>(mps->contents(tensor.data)) + tensor.byteOffset;
  } else if (allowed.device && imported_.isOnMetal()) {
    locateOnMetal(object, context, *allowed.device);
  } else if (imported_.cudaPlace().device) {
    locateOnCuda();
  } else {
    data = static_cast<std::byte*>(tensor.data) + tensor.byteOffset;
  }
  return true;
}

bool Array::take(py::handle object, const ErrorContext& context, core::Device* device) {
  if (imported_.takeFamiliar(object, context, {device})) {
    describeImported();
    locateOnCuda();
    return true;
  }
  if (!isMlxArray(object))
    return takeBuffer(object, context) || takeTensor(object, context, {device});
  source = py::reinterpret_borrow<py::object>(object);
  const auto fault = frameworks().attr("evaluate_mlx_array")(object).cast<std::string>();
  if (!fault.empty()) context.refuse<ArgumentError>(fault);
  // MLX has the buffer protocol too, but only DLPack names its MTLBuffer.
  const bool forMetal = device && device->name() == "metal";
  const bool taken = (forMetal && takeTensor(object, context, {device})) ||
                     takeBuffer(object, context) || takeTensor(object, context, {device});
  if (!onDevice_) skew_ = skewOfMlx();
  return taken;
}

bool Array::takeToDescribe(py::handle object, const ErrorContext& context) {
  return takeBuffer(object, context) || takeTensor(object, context, {nullptr, true});
}

int64_t Array::extent(int axis) const {
  return view_.obj ? view_.shape[axis] : imported_.tensor().shape[axis];
}

int64_t Array::byteStride(int axis) const {
  if (view_.obj && view_.strides) return view_.strides[axis];
  auto stride = static_cast<int64_t>(itemBytes);
  if (!view_.obj && imported_.tensor().strides) return stride * imported_.tensor().strides[axis];
  while (++axis < dimensions) stride *= extent(axis);
  return stride;
}

uintptr_t Array::address() const {
  if (view_.obj) return reinterpret_cast<uintptr_t>(view_.buf);
  return reinterpret_cast<uintptr_t>(imported_.tensor().data) + imported_.tensor().byteOffset;
}

void Array::requireUnmoved(const ErrorContext& context, core::Device& device,
                           const char* call) const {
  if (!source) return;
  const dlpack::Tensor* shared = isTensor ? &imported_.tensor() : nullptr;
  if (shared &&
      tensors::isStillAt(source, static_cast<char*>(shared->data) + shared->byteOffset, elements)) {
    tensors::requireStored(source, itemBytes, bytesFrom_, context);
    return;
  }
  const auto place = [](const Array& array) {
    core::Binding binding;
    array.fill(binding);
    return std::tuple(core::spaceOf(binding.view), binding.view.address(), binding.view.bytes);
  };
  Array now;
  if (!now.take(source, context, &device) || place(now) != place(*this)) {
    context.refuse<ArgumentError>("was resized or given other memory after ", call, ": call ", call,
                                  " again");
  }
}

void Array::fill(core::Binding& empty) const {
  empty.kind = core::Binding::Kind::kArray;
  empty.offset = bytesBefore_;
  if (onDevice_) {
    empty.role = role_;
    empty.view = *onDevice_;
    return;
  }
  empty.view = core::BufferView::ofHost(data - bytesBefore_, bytesBefore_ + bytesFrom_, readOnly);
  empty.view.allocation.skew = skew_;
}

std::string Array::dtypeName(py::handle object) const {
  if (dtype.kind != Dtype::Kind::kOther) return numpyName(dtype);
  if (const py::object own = optionalAttribute(object, "dtype")) return py::str(own);
  return core::concat(itemBytes, "-byte items");
}

std::shared_ptr<Array> makeSharedArray() { return {new Array, ReleaseArray()}; }

const Array* sharedArrayOf(const core::Binding& binding) {
  const std::shared_ptr<void>& owner = binding.view.allocation.owner;
  return std::get_deleter<ReleaseArray>(owner) ? static_cast<const Array*>(owner.get()) : nullptr;
}

void waitForFrameworks(const core::Kernel& kernel, const core::Bindings& bindings) {
  bool isOnMetal = false;
  core::forEachResource(kernel, bindings, [&](const core::Binding& binding, size_t, size_t) {
    isOnMetal = isOnMetal || (binding.view.home() && !binding.view.allocation.foreign);
  });
  if (isOnMetal) frameworks().attr("wait_for_metal")();
}

}  // namespace anymetal::python
