// Takes tensors from Python objects that speak DLPack.
#pragma once

#include <cstdint>
#include <memory>

#include "core/device/device.h"
#include "python/arrays/cupy.h"
#include "python/arrays/dlpack_abi.h"
#include "python/error_context.h"
#include "python/support.h"

namespace anymetal::python::dlpack {

// Where an array may be. Host memory always serves.
struct Placement {
  // The device that will run the kernel, if any. It allows an NVIDIA GPU too.
  core::Device* device = nullptr;
  bool isOnlyDescribed = false;  // so it may be anywhere
};

// A tensor whose memory a Python object shares with us. Destroy it with the GIL held.
class ImportedTensor {
 public:
  // NOLINTNEXTLINE(*-use-equals-default,*-member-init): zeroing viewed_ would slow every call
  ImportedTensor() {}
  ImportedTensor(const ImportedTensor&) = delete;
  ImportedTensor& operator=(const ImportedTensor&) = delete;
  ~ImportedTensor();

  // False if the object does not speak DLPack.
  //
  // With `isHeldTensor` it is a torch tensor that the caller keeps alive, which is quicker. The
  // caller then reads the shape and the strides before any Python code runs.
  bool take(py::handle object, const ErrorContext& context, Placement allowed, bool isHeldTensor);

  // A quicker take() for CuPy's and JAX's arrays on an NVIDIA GPU, once one has gone the usual way.
  // False for any other.
  bool takeFamiliar(py::handle object, const ErrorContext& context, Placement allowed);

  bool isOnMetal() const;

  // Where a tensor on an NVIDIA GPU is, and how work on it is ordered.
  struct CudaPlace {
    core::Device* device = nullptr;  // null for any other tensor
    void* stream = nullptr;
    bool isCurrent = false;  // the stream is the one that its framework works and allocates on
    bool readOnly = false;
  };
  const CudaPlace& cudaPlace() const { return cuda_; }

  // Hands the tensor to an owner that any thread may release. This one describes it while that
  // lives.
  std::shared_ptr<void> handOver();

  const Tensor& tensor() const;
  bool readOnly() const;

 private:
  static const Exchange* exchangeOf(py::handle object);
  bool takeCapsule(py::handle object, const ErrorContext& context, Placement allowed);

  bool view(py::handle object, const Exchange& exchange);
  void askForCapsule(py::handle object, py::handle method, const ErrorContext& context);
  bool shareExport(py::handle object);
  bool exportFromJax(py::handle object, const ErrorContext& context, Placement allowed);
  void release();
  bool askForStream(py::handle object, int32_t ordinal);

  CudaPlace cuda_;
  Tensor viewed_;  // counts if neither `versioned_` nor `unversioned_` is set
  cupy::Axes axes_;
  py::object source_;  // an array of CuPy's that is only viewed, or one of JAX's
  std::shared_ptr<ImportedTensor> heir_;
  Versioned* versioned_ = nullptr;
  Unversioned* unversioned_ = nullptr;
};

}  // namespace anymetal::python::dlpack
