#include "python/arrays/dlpack.h"

#include <anymetal/error.h>

#include <unordered_map>
#include <utility>

#include "backends/registry.h"
#include "core/device/hosted_mps.h"
#include "python/arrays/tensors.h"

namespace anymetal::python::dlpack {
namespace {

// As DLPack and the driver both write it. To frameworks it is also 0.
constexpr uintptr_t kLegacyStream = 1;

void* streamAt(uintptr_t number) {
  return reinterpret_cast<void*>(number ? number : kLegacyStream);  // NOLINT(*-no-int-to-ptr)
}

bool isCuda(int32_t type) { return type == kCuda || type == kCudaManaged; }

// Returns the NVIDIA GPU that the tensor is on, if it is on one.
core::Device* requireUsable(int32_t type, int32_t number, const ErrorContext& context,
                            Placement allowed) {
  if (type == kCpu || type == kCudaHost || allowed.isOnlyDescribed) return nullptr;
  const core::Device* device = allowed.device;
  if (type == kMetal && device && (device->name() == "metal" || core::hostedMps())) return nullptr;
  if (isCuda(type) && device) {
    try {
      return &cuda::deviceAt(number);
    } catch (const KernelError&) {
      throw;
    } catch (const Error& error) {
      context.refuse<ArgumentError>("got an array on cuda:", number, ", but ", error.what());
    }
  }
  std::string place = core::concat("DLPack device ", type);
  if (isCuda(type)) place = core::concat("cuda:", number);
  if (type == kMetal) place = "metal";
  context.refuse<ArgumentError>(
      "expects an array in host memory, got one on ", place,
      device ? ", which a kernel on " + device->name() + " cannot use" : "");
}

// The exports of JAX's arrays that are still held, by array. Such an array never changes, so one
// export serves many launches. Keeping it for longer would stop JAX from freeing or donating the
// memory. The GIL guards this.
auto& heldExports() {
  static auto* exports = new std::unordered_map<PyObject*, std::weak_ptr<ImportedTensor>>;
  return *exports;
}

py::handle jaxArrayType;  // the GIL guards it

}  // namespace

ImportedTensor::~ImportedTensor() { release(); }

void ImportedTensor::release() {
  if (versioned_ && versioned_->release) versioned_->release(versioned_);
  if (unversioned_ && unversioned_->release) unversioned_->release(unversioned_);
  versioned_ = nullptr;
  unversioned_ = nullptr;
}

const Tensor& ImportedTensor::tensor() const {
  if (versioned_) return versioned_->tensor;
  return unversioned_ ? unversioned_->tensor : viewed_;
}

bool ImportedTensor::isOnMetal() const { return tensor().deviceType == kMetal; }

// Writing to a copy would lose the result.
bool ImportedTensor::readOnly() const {
  return cuda_.readOnly || (versioned_ && (versioned_->flags & (kReadOnlyFlag | kCopiedFlag)));
}

std::shared_ptr<void> ImportedTensor::handOver() {
  if (heir_) return heir_;
  heir_.reset(new ImportedTensor, [](ImportedTensor* held) {
    const py::gil_scoped_acquire gil;
    const auto entry = heldExports().find(held->source_.ptr());
    if (entry != heldExports().end() && entry->second.expired()) heldExports().erase(entry);
    delete held;
  });
  viewed_ = tensor();
  std::swap(heir_->versioned_, versioned_);
  std::swap(heir_->unversioned_, unversioned_);
  if (source_) heldExports()[source_.ptr()] = heir_;
  heir_->source_ = std::move(source_);
  heir_->cuda_ = cuda_;
  return heir_;
}

bool ImportedTensor::shareExport(py::handle object) {
  const auto entry = heldExports().find(object.ptr());
  std::shared_ptr<ImportedTensor> held =
      entry == heldExports().end() ? nullptr : entry->second.lock();
  static PyObject* const isDeleted = PyUnicode_InternFromString("is_deleted");
  if (!held || owned(PyObject_CallMethodNoArgs(object.ptr(), isDeleted)).ptr() != Py_False)
    return false;
  viewed_ = held->tensor();
  cuda_ = held->cuda_;
  heir_ = std::move(held);
  return true;
}

// Without the buffer protocol and __dlpack_device__, which together take as long as the export.
bool ImportedTensor::exportFromJax(py::handle object, const ErrorContext& context,
                                   Placement allowed) {
  PyObject* platform = PyObject_CallMethod(object.ptr(), "platform", nullptr);
  if (!platform) takeErrorText();  // __dlpack__ will say what is wrong
  if (!platform || textOf(owned(platform)) != "gpu") return false;
  cuda_ = {nullptr, streamAt(0), false, true};
  askForCapsule(object, object.attr("__dlpack__"), context);
  if (!isCuda(tensor().deviceType)) {  // pinned host memory, for which the host must wait
    release();
    cuda_ = {};
    return false;
  }
  cuda_.device = requireUsable(kCuda, tensor().deviceNumber, context, allowed);
  source_ = py::reinterpret_borrow<py::object>(object);
  return true;
}

bool ImportedTensor::takeFamiliar(py::handle object, const ErrorContext& context,
                                  Placement allowed) {
  if (!allowed.device) return false;
  if (py::type::handle_of(object).is(jaxArrayType)) {
    return shareExport(object) || exportFromJax(object, context, allowed);
  }
  if (!cupy::view(object, viewed_, axes_)) return false;
  source_ = py::reinterpret_borrow<py::object>(object);
  cuda_.device = requireUsable(kCuda, viewed_.deviceNumber, context, allowed);
  cuda_.stream = streamAt(cupy::currentStream(viewed_.deviceNumber));
  cuda_.isCurrent = true;
  return true;
}

// Returns whether it is CuPy's.
bool ImportedTensor::askForStream(py::handle object, int32_t ordinal) {
  static py::handle ask;  // the GIL guards it; an import may release that, so no initialiser does
  if (!ask) {
    ask = py::object(py::module_::import("anymetal._arrays.binding").attr("cuda_order")).release();
  }
  const py::tuple order = ask(object, ordinal);
  cuda_.isCurrent = !order[0].is_none();
  cuda_.stream = streamAt(cuda_.isCurrent ? order[0].cast<uintptr_t>() : 0);
  cuda_.readOnly = order[1].cast<bool>();
  if (cuda_.readOnly) {
    source_ = py::reinterpret_borrow<py::object>(object);
    std::exchange(jaxArrayType, py::type::handle_of(object).inc_ref()).dec_ref();
  }
  return order[2].cast<bool>();
}

const Exchange* ImportedTensor::exchangeOf(py::handle object) {
  // The arrays of a program mostly have one type. The GIL guards these.
  static py::handle lastType;
  static const Exchange* lastExchange = nullptr;
  const py::handle type = py::type::handle_of(object);
  if (type.is(lastType)) return lastExchange;

  constexpr const char* kName = "dlpack_exchange_api";
  const py::object capsule = optionalAttribute(type, "__dlpack_c_exchange_api__");
  if (!PyCapsule_IsValid(capsule.ptr(), kName)) return nullptr;
  const auto* exchange = static_cast<const Exchange*>(PyCapsule_GetPointer(capsule.ptr(), kName));
  while (exchange && exchange->major != kMajorVersion) exchange = exchange->older;
  lastExchange = exchange;
  std::exchange(lastType, type.inc_ref()).dec_ref();
  return exchange;
}

bool ImportedTensor::takeCapsule(py::handle object, const ErrorContext& context,
                                 Placement allowed) {
  const py::object method = optionalAttribute(object, "__dlpack__");
  if (!method) return false;
  bool isCuPys = false;
  if (const py::object where = optionalAttribute(object, "__dlpack_device__")) {
    if (PyObject* answer = PyObject_CallNoArgs(where.ptr())) {
      const py::tuple place = owned(answer);
      const int32_t number = py::int_(place[1]);
      const int32_t type = py::int_(place[0]);
      requireUsable(type, number, context, allowed);
      isCuPys = isCuda(type) && askForStream(object, number);
    } else {
      takeErrorText();  // __dlpack__ will say what is wrong
    }
  }
  askForCapsule(object, method, context);
  if (isCuPys) cupy::learnFrom(object, tensor());
  return true;
}

void ImportedTensor::askForCapsule(py::handle object, py::handle method,
                                   const ErrorContext& context) {
  const py::dict options(py::arg("max_version") = py::make_tuple(kMajorVersion, 0));
  // We work on a framework's own stream if we can learn it. Else it must order its work before
  // ours.
  if (cuda_.stream) options["stream"] = cuda_.isCurrent ? -1 : static_cast<int>(kLegacyStream);
  PyObject* result = PyObject_Call(method.ptr(), py::tuple().ptr(), options.ptr());
  if (!result && PyErr_ExceptionMatches(PyExc_TypeError)) {
    PyErr_Clear();
    options.attr("pop")("max_version");
    result = PyObject_Call(method.ptr(), py::tuple().ptr(), options.ptr());
  }
  if (!result) {
    const std::string reason = takeErrorText();
    context.refuse<ArgumentTypeError>("expects an array, got a ", typeName(object),
                                      " that cannot share its memory: ", reason);
  }
  // Renaming the capsule tells its maker that we now release the tensor.
  const py::object capsule = owned(result);
  if (PyCapsule_IsValid(result, "dltensor_versioned")) {
    auto* offered = static_cast<Versioned*>(PyCapsule_GetPointer(result, "dltensor_versioned"));
    if (offered->major == kMajorVersion) {
      versioned_ = offered;
      PyCapsule_SetName(result, "used_dltensor_versioned");
    }
  } else if (PyCapsule_IsValid(result, "dltensor")) {
    unversioned_ = static_cast<Unversioned*>(PyCapsule_GetPointer(result, "dltensor"));
    PyCapsule_SetName(result, "used_dltensor");
  }
  if (!versioned_ && !unversioned_) {
    context.refuse<ArgumentTypeError>("expects an array, got a ", typeName(object),
                                      " whose __dlpack__ gives no tensor of DLPack 0 or 1");
  }
}

bool ImportedTensor::view(py::handle object, const Exchange& exchange) {
  if (!tensors::view(object, viewed_)) {
    if (!exchange.view) return false;
    if (exchange.view(object.ptr(), &viewed_) != 0) {
      takeErrorText();
      return false;
    }
  }
  return viewed_.deviceType == kCpu || viewed_.deviceType == kCuda;  // it may not name an MTLBuffer
}

bool ImportedTensor::take(py::handle object, const ErrorContext& context, Placement allowed,
                          bool isHeldTensor) {
  const Exchange* exchange = exchangeOf(object);
  const bool viewed = isHeldTensor && exchange && view(object, *exchange);
  if (exchange && !viewed && exchange->exportTensor(object.ptr(), &versioned_) != 0) {
    versioned_ = nullptr;
    takeErrorText();
  }
  const bool exchanged = viewed || versioned_ != nullptr;
  if (!exchanged && !takeCapsule(object, context, allowed)) return false;
  const Tensor& shared = tensor();
  cuda_.device = requireUsable(shared.deviceType, shared.deviceNumber, context, allowed);
  if (!cuda_.device || cuda_.stream) return true;
  // A producer that was told of no stream has ordered its work before the legacy one's.
  void* current = nullptr;
  if (exchanged && exchange->currentStream(kCuda, shared.deviceNumber, &current) != 0) {
    throw py::error_already_set();
  }
  cuda_.isCurrent = exchanged;
  cuda_.stream = streamAt(reinterpret_cast<uintptr_t>(current));
  return true;
}

}  // namespace anymetal::python::dlpack
