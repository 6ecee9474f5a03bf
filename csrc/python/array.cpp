#include "python/array.h"

#include <anymetal/error.h>

#include <algorithm>
#include <string_view>
#include <tuple>

#include "python/tensors.h"

namespace anymetal::python {
namespace {

using core::ScalarKind;

Dtype number(ScalarKind kind, uint64_t bytes) {
  if (bytes > sizeof(uint64_t)) return {};
  return {Dtype::Kind::kNumber, {kind, static_cast<uint8_t>(bytes)}};
}

Dtype complex(uint64_t bytes) {
  if (bytes > 2 * sizeof(uint64_t)) return {};
  return {Dtype::Kind::kComplex, {ScalarKind::kFloat, static_cast<uint8_t>(bytes / 2)}};
}

// In the syntax of the struct module.
Dtype dtypeOfFormat(std::string_view format, uint64_t bytes) {
  if (format.size() > 1 && (format[0] == '<' || format[0] == '=' || format[0] == '@')) {
    format.remove_prefix(1);
  }
  if (format == "Ze" || format == "Zf" || format == "Zd") return complex(bytes);
  if (format == "bfloat16") return number(ScalarKind::kBfloat, bytes);  // MLX's own spelling
  switch (format.size() == 1 ? format[0] : '\0') {
    case 'e':
    case 'f':
    case 'd':
      return number(ScalarKind::kFloat, bytes);
    case 'b':
    case 'h':
    case 'i':
    case 'l':
    case 'q':
    case 'n':
      return number(ScalarKind::kSigned, bytes);
    case 'B':
    case 'H':
    case 'I':
    case 'L':
    case 'Q':
    case 'N':
      return number(ScalarKind::kUnsigned, bytes);
    case 'F':
    case 'D':
      return complex(bytes);
    case '?':
      return number(ScalarKind::kBool, bytes);
    default:
      return {};
  }
}

Dtype dtypeOfTensor(const dlpack::Tensor& tensor) {
  if (tensor.lanes != 1 || tensor.bits % 8 != 0 || tensor.bits == 0) return {};
  const uint64_t bytes = tensor.bits / 8;
  switch (tensor.typeCode) {
    case dlpack::kInt:
      return number(ScalarKind::kSigned, bytes);
    case dlpack::kUInt:
      return number(ScalarKind::kUnsigned, bytes);
    case dlpack::kFloat:
      return bytes > 1 ? number(ScalarKind::kFloat, bytes) : Dtype{};
    case dlpack::kBfloat:
      return number(ScalarKind::kBfloat, bytes);
    case dlpack::kComplex:
      return complex(bytes);
    case dlpack::kBool:
      return number(ScalarKind::kBool, bytes);
    default:
      return {};
  }
}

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

py::module_ frameworks() { return py::module_::import("anymetal._frameworks"); }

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

bool isOnMetal(const core::Binding& binding) {
  return (binding.memory.home && !binding.memory.stream) ||
         (binding.table && std::any_of(binding.table->begin(), binding.table->end(), isOnMetal));
}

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
    const int64_t reach = stride * (shape[axis] - 1);
    (reach < 0 ? bytesBefore_ : bytesFrom_) += static_cast<uint64_t>(std::abs(reach));
  }
  if (elements == 0) {
    contiguous = true;
    bytesBefore_ = bytesFrom_ = 0;
  }
}

bool Array::takeBuffer(py::handle object, const Subject& subject) {
  if (!PyObject_CheckBuffer(object.ptr())) return false;
  if (isMasked(object)) {
    subject.refuse<ArgumentTypeError>(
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
  if (format == "O") subject.refuse<ArgumentTypeError>("expects numbers, got an array of objects");
  if (described && (format != "B" || itemBytes == 1)) {
    dtype = dtypeOfFormat(format, itemBytes);
  } else if (itemBytes == 2 && holdsBfloat(object)) {
    dtype = number(ScalarKind::kBfloat, itemBytes);
  }
  return true;
}

void Array::locateOnMetal(py::handle object, const Subject& subject, core::Backend& device) {
  void* buffer = loan_.tensor().data;
  uint64_t offset = loan_.tensor().byteOffset;
  // Old releases of torch export a view as the sum of its MTLBuffer and its offset.
  const auto skipped = frameworks().attr("adopt")(object).cast<uint64_t>();
  if (offset == 0 && elements > 0) {
    buffer = static_cast<char*>(buffer) - skipped;
    offset = skipped;
  }
  core::Memory& memory = onDevice_.emplace();
  if (elements > 0) {
    memory = device.wrapMetalBuffer(buffer).value_or(core::Memory());
    if (offset < bytesBefore_ || offset > memory.bytes || bytesFrom_ > memory.bytes - offset) {
      subject.refuse<ArgumentError>("expects an array that lies within its MTLBuffer of ",
                                    memory.bytes, " bytes, got ", bytesFrom_, " at ", offset);
    }
    memory.start = offset - bytesBefore_;
    memory.bytes = bytesBefore_ + bytesFrom_;
  }
  memory.home = &device;
  memory.readOnly = readOnly;
  memory.mixes = isMlxArray(object);  // to MLX, all memory is both the host's and the GPU's
}

void Array::locateOnCuda() {
  const dlpack::Loan::CudaPlace& place = loan_.cudaPlace();
  const dlpack::Tensor& tensor = loan_.tensor();
  core::Memory& memory = onDevice_.emplace();
  memory.start = reinterpret_cast<uintptr_t>(tensor.data) + tensor.byteOffset - bytesBefore_;
  memory.bytes = bytesBefore_ + bytesFrom_;
  memory.home = place.device;
  memory.readOnly = readOnly;
  memory.stream = place.stream;
  memory.reusedInOrder = place.isCurrent;
  if (!place.isCurrent) memory.owner = loan_.handOver();  // the call returns before the kernel ends
}

bool Array::takeTensor(py::handle object, const Subject& subject, core::Backend* device) {
  isTensor = tensors::isTensor(object);
  if (!loan_.take(object, subject, device, isTensor)) return false;
  const dlpack::Tensor& tensor = loan_.tensor();
  dtype = dtypeOfTensor(tensor);
  itemBytes = (uint64_t{tensor.bits} * tensor.lanes + 7) / 8;
  dimensions = tensor.dimensions;
  readOnly = loan_.readOnly();
  measure(tensor.shape, tensor.strides, static_cast<int64_t>(itemBytes));
  if (isTensor) {
    source = py::reinterpret_borrow<py::object>(object);
    tensors::requireResolved(object, dtype.kind == Dtype::Kind::kComplex, subject);
    tensors::requireStored(object, itemBytes, bytesFrom_, subject);
  }
  if (!tensor.data && elements > 0) {
    subject.refuse<ArgumentTypeError>("expects an array, got a ", typeName(object),
                                      " that has no memory");
  }
  if (device && loan_.isOnMetal()) {
    locateOnMetal(object, subject, *device);
  } else if (loan_.cudaPlace().device) {
    locateOnCuda();
  } else {
    data = static_cast<std::byte*>(tensor.data) + tensor.byteOffset;
  }
  return true;
}

bool Array::take(py::handle object, const Subject& subject, core::Backend* device) {
  if (!isMlxArray(object))
    return takeBuffer(object, subject) || takeTensor(object, subject, device);
  source = py::reinterpret_borrow<py::object>(object);
  // MLX has the buffer protocol too, but only DLPack names its MTLBuffer.
  const bool forMetal = device && device->name() == "metal";
  if (forMetal) frameworks().attr("adopt")(object);
  const bool taken = (forMetal && takeTensor(object, subject, device)) ||
                     takeBuffer(object, subject) || takeTensor(object, subject, device);
  if (!onDevice_) skew_ = skewOfMlx();
  return taken;
}

void Array::requireUnmoved(const Subject& subject, core::Backend& device) const {
  if (!source) return;
  const dlpack::Tensor* lent = isTensor ? &loan_.tensor() : nullptr;
  if (lent &&
      tensors::isStillAt(source, static_cast<char*>(lent->data) + lent->byteOffset, elements)) {
    tensors::requireStored(source, itemBytes, bytesFrom_, subject);
    return;
  }
  const auto place = [](const Array& array) {
    core::Binding binding;
    array.fill(binding);
    return std::tuple(binding.memory.handle, binding.memory.start, binding.memory.bytes);
  };
  Array now;
  if (!now.take(source, subject, &device) || place(now) != place(*this)) {
    subject.refuse<ArgumentError>("was resized or given other memory after set_arg: call set_arg ",
                                  "again");
  }
}

void Array::fill(core::Binding& empty) const {
  empty.kind = core::Binding::Kind::kArray;
  empty.offset = bytesBefore_;
  if (onDevice_) {
    empty.memory = *onDevice_;
    return;
  }
  empty.memory.handle = data - bytesBefore_;
  empty.memory.bytes = bytesBefore_ + bytesFrom_;
  empty.memory.readOnly = readOnly;
  empty.memory.skew = skew_;
}

std::string Array::dtypeName(py::handle object) const {
  if (dtype.kind != Dtype::Kind::kOther) return numpyName(dtype);
  if (const py::object own = optionalAttribute(object, "dtype")) return py::str(own);
  return core::concat(itemBytes, "-byte items");
}

std::shared_ptr<Array> makeSharedArray() { return {new Array, ReleaseArray()}; }

const Array* sharedArrayOf(const core::Binding& binding) {
  const std::shared_ptr<void>& owner = binding.memory.owner;
  return std::get_deleter<ReleaseArray>(owner) ? static_cast<const Array*>(owner.get()) : nullptr;
}

void waitForFrameworks(const core::Kernel& kernel, const core::Bindings& bindings) {
  const auto isForeign = [&](const core::Parameter& parameter) {
    return parameter.isBuffer() && isOnMetal(bindings.buffers[parameter.index]);
  };
  if (std::any_of(kernel.parameters.begin(), kernel.parameters.end(), isForeign)) {
    frameworks().attr("wait")();
  }
}

std::string numpyName(Dtype dtype) {
  const unsigned bits = dtype.scalar.bytes * 8U;
  if (dtype.kind == Dtype::Kind::kComplex) return core::concat("complex", 2 * bits);
  switch (dtype.scalar.kind) {
    case ScalarKind::kSigned:
      return core::concat("int", bits);
    case ScalarKind::kUnsigned:
      return core::concat("uint", bits);
    case ScalarKind::kFloat:
      return core::concat("float", bits);
    case ScalarKind::kBfloat:
      return "bfloat16";
    default:
      return "bool";
  }
}

}  // namespace anymetal::python
