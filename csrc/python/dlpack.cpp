#include "python/dlpack.h"

#include <anymetal/error.h>

#include <utility>

namespace anymetal::python::dlpack {
namespace {

constexpr uint32_t kMajorVersion = 1;
constexpr uint64_t kReadOnlyFlag = 1;
constexpr uint64_t kCopiedFlag = 2;

enum DeviceType : uint8_t { kCpu = 1, kCuda = 2, kCudaHost = 3, kMetal = 8, kCudaManaged = 13 };

// As DLPack and the driver both write it. To frameworks it is also 0.
constexpr uintptr_t kLegacyStream = 1;

void* streamAt(uintptr_t number) {
  return reinterpret_cast<void*>(number ? number : kLegacyStream);  // NOLINT(*-no-int-to-ptr)
}

// Returns the NVIDIA GPU that the tensor is on, if it is on one.
core::Backend* requireUsable(int32_t type, int32_t number, const Subject& subject,
                             const core::Backend* device) {
  if (type == kCpu || type == kCudaHost) return nullptr;
  if (type == kMetal && device && device->name() == "metal") return nullptr;
  if ((type == kCuda || type == kCudaManaged) && device) {
    try {
      return &core::cudaBackend(number);
    } catch (const KernelError&) {
      throw;
    } catch (const Error& error) {
      subject.refuse<ArgumentError>("got an array on cuda:", number, ", but ", error.what());
    }
  }
  std::string place = core::concat("DLPack device ", type);
  if (type == kCuda || type == kCudaManaged) place = core::concat("cuda:", number);
  if (type == kMetal) place = "metal";
  subject.refuse<ArgumentError>(
      "expects an array in host memory, got one on ", place,
      device ? ", which a kernel on " + device->name() + " cannot use" : "");
}

}  // namespace

struct Loan::Versioned {
  uint32_t major;
  uint32_t minor;
  void* context;
  void (*release)(Versioned*);
  uint64_t flags;
  Tensor tensor;
};

struct Loan::Unversioned {
  Tensor tensor;
  void* context;
  void (*release)(Unversioned*);
};

// The table in a type's __dlpack_c_exchange_api__.
struct Loan::Exchange {
  uint32_t major;
  uint32_t minor;
  const Exchange* older;
  void* allocate;
  int (*lend)(void* object, Versioned** tensor);
  void* adopt;
  int (*view)(void* object, Tensor* tensor);  // may be null
  int (*currentStream)(int32_t deviceType, int32_t deviceNumber, void** stream);
};

Loan::~Loan() {
  if (versioned_ && versioned_->release) versioned_->release(versioned_);
  if (unversioned_ && unversioned_->release) unversioned_->release(unversioned_);
}

const Tensor& Loan::tensor() const {
  if (versioned_) return versioned_->tensor;
  return unversioned_ ? unversioned_->tensor : viewed_;
}

bool Loan::isOnMetal() const { return tensor().deviceType == kMetal; }

// Writing to a copy would lose the result.
bool Loan::readOnly() const {
  return cuda_.readOnly || (versioned_ && (versioned_->flags & (kReadOnlyFlag | kCopiedFlag)));
}

std::shared_ptr<void> Loan::handOver() {
  const std::shared_ptr<Loan> heir(new Loan, [](Loan* held) {
    const py::gil_scoped_acquire gil;
    delete held;
  });
  std::swap(heir->versioned_, versioned_);
  std::swap(heir->unversioned_, unversioned_);
  return heir;
}

void Loan::askForStream(py::handle object, int32_t ordinal) {
  static py::handle ask;  // the GIL guards it; an import may release that, so no initialiser does
  if (!ask) {
    ask = py::object(py::module_::import("anymetal._frameworks").attr("cuda_order")).release();
  }
  const py::tuple order = ask(object, ordinal);
  cuda_.isCurrent = !order[0].is_none();
  cuda_.stream = streamAt(cuda_.isCurrent ? order[0].cast<uintptr_t>() : 0);
  cuda_.readOnly = order[1].cast<bool>();
}

const Loan::Exchange* Loan::exchangeOf(py::handle object) {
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

bool Loan::takeCapsule(py::handle object, const Subject& subject, const core::Backend* device) {
  const py::object method = optionalAttribute(object, "__dlpack__");
  if (!method) return false;
  if (const py::object where = optionalAttribute(object, "__dlpack_device__")) {
    if (PyObject* answer = PyObject_CallNoArgs(where.ptr())) {
      const py::tuple place = owned(answer);
      const int32_t number = py::int_(place[1]);
      if (requireUsable(py::int_(place[0]), number, subject, device)) askForStream(object, number);
    } else {
      takeErrorText();  // __dlpack__ will say what is wrong
    }
  }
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
    subject.refuse<ArgumentTypeError>("expects an array, got a ", typeName(object),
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
    subject.refuse<ArgumentTypeError>("expects an array, got a ", typeName(object),
                                      " whose __dlpack__ gives no tensor of DLPack 0 or 1");
  }
  return true;
}

bool Loan::view(py::handle object, const Exchange& exchange) {
  if (!exchange.view) return false;
  if (exchange.view(object.ptr(), &viewed_) != 0) {
    takeErrorText();
    return false;
  }
  return viewed_.deviceType == kCpu || viewed_.deviceType == kCuda;  // it may not name an MTLBuffer
}

bool Loan::take(py::handle object, const Subject& subject, const core::Backend* device,
                bool isHeld) {
  const Exchange* exchange = exchangeOf(object);
  const bool viewed = isHeld && exchange && view(object, *exchange);
  if (exchange && !viewed && exchange->lend(object.ptr(), &versioned_) != 0) {
    versioned_ = nullptr;
    takeErrorText();
  }
  const bool exchanged = viewed || versioned_ != nullptr;
  if (!exchanged && !takeCapsule(object, subject, device)) return false;
  const Tensor& lent = tensor();
  cuda_.device = requireUsable(lent.deviceType, lent.deviceNumber, subject, device);
  if (!cuda_.device || cuda_.stream) return true;
  // A producer that was told of no stream has ordered its work before the legacy one's.
  void* current = nullptr;
  if (exchanged && exchange->currentStream(kCuda, lent.deviceNumber, &current) != 0) {
    throw py::error_already_set();
  }
  cuda_.isCurrent = exchanged;
  cuda_.stream = streamAt(reinterpret_cast<uintptr_t>(current));
  return true;
}

}  // namespace anymetal::python::dlpack
