// Lets setArg() take an at::Tensor. Its sizes() and strides() are spans, which setArg() takes
// anyway.
//
// It is all in this header, so the core depends on no version of PyTorch.
#pragma once

#include <ATen/core/TensorBase.h>
#include <anymetal/anymetal.h>
#include <anymetal/cuda.h>

#include <memory>
#include <string>
#include <type_traits>

#if defined(__APPLE__) || __has_include(<Metal/Metal.h>)
#define ANYMETAL_TORCH_HAS_MPS 1
#include <anymetal/torch_mps.h>
#else
#define ANYMETAL_TORCH_HAS_MPS 0
#endif

namespace anymetal::detail {

template <typename Tensor>
struct Array<Tensor, std::enable_if_t<std::is_base_of_v<at::TensorBase, Tensor>>> {
  // Binds the tensor's storage from its first element on, contiguous or not, and keeps the storage
  // alive for the work. Work on a CUDA or MPS tensor goes on PyTorch's current stream.
  static void bind(MetalShaderFunction& function, unsigned index, const at::TensorBase& tensor,
                   uint64_t byteOffset) {
    if (!tensor.defined()) return function.setArg(index, std::nullopt);
    const auto refusal = [&](const std::string& expected, const std::string& got) {
      return function.getName() + "(): buffer " + std::to_string(index) + " expects " + expected +
             ", got " + got;
    };
    if (!tensor.is_cpu() && !tensor.is_cuda() && !(ANYMETAL_TORCH_HAS_MPS && tensor.is_mps())) {
      const std::string gpu = ANYMETAL_TORCH_HAS_MPS ? "MPS" : "CUDA";
      throw ArgumentError(
          refusal("a tensor on the CPU or on " + gpu, "one on " + tensor.device().str()));
    }
    if (tensor.layout() != at::kStrided || tensor.is_nested() || !tensor.has_storage()) {
      throw ArgumentTypeError(refusal("a dense tensor", "one with another layout"));
    }
    if (tensor.is_conj() || tensor.is_neg() || tensor._is_zerotensor()) {
      throw ArgumentError(refusal("a tensor whose memory holds its values",
                                  "a lazy view: use resolve_conj() or resolve_neg()"));
    }
    const uint64_t size = tensor.storage().nbytes();
    const uint64_t start = static_cast<uint64_t>(tensor.storage_offset()) * tensor.itemsize();
    if (tensor.numel() > 0 && start + tensor.itemsize() > size) {
      throw ArgumentError(refusal("a tensor inside its storage", "one whose storage has shrunk"));
    }
    if (tensor.scalar_type() == at::kDouble || tensor.scalar_type() == at::kComplexDouble) {
      for (const ParameterInfo& parameter : function.getParameters()) {
        if (parameter.index != index || parameter.addressSpace == "threadgroup" ||
            !isReal(parameter.type)) {
          continue;
        }
        if (byteOffset == 0 && bindNarrowed(function, parameter, tensor)) return;
        throw ArgumentTypeError(refusal(parameter.type, "64-bit floats, which Metal lacks"));
      }
    }
    // A view of no elements may start beyond its storage.
    function.setArg(index, wrap(tensor, tensor.numel() > 0 ? start : size), byteOffset);
  }

 private:
  static bool isReal(std::string type) {
    if (type.rfind("packed_", 0) == 0) type.erase(0, 7);
    type.erase(type.find_last_not_of("234x") + 1);
    return type == "float" || type == "half" || type == "bfloat";
  }

  // A Python number reaches an operator as a 64-bit CPU tensor of no dimensions, which PyTorch's
  // own setArg() narrows.
  static bool bindNarrowed(MetalShaderFunction& function, const ParameterInfo& parameter,
                           const at::TensorBase& tensor) {
    const bool isComplex = tensor.scalar_type() == at::kComplexDouble;
    if (!tensor.is_cpu() || tensor.dim() > 0 ||
        parameter.type != (isComplex ? "float2" : "float")) {
      return false;
    }
    const auto* wide = static_cast<const double*>(tensor.const_data_ptr());
    const float parts[] = {static_cast<float>(wide[0]),
                           isComplex ? static_cast<float>(wide[1]) : 0.0F};
    function.setArg(parameter.index, parts, parameter.size);
    return true;
  }

  // The tensor's storage, less the first `skipped` bytes.
  static Buffer wrap(const at::TensorBase& tensor, uint64_t skipped) {
#if ANYMETAL_TORCH_HAS_MPS
    if (tensor.is_mps()) return wrapMpsStorage(tensor.storage(), skipped);
#endif
    const auto storage = std::make_shared<c10::Storage>(tensor.storage());
    char* first = static_cast<char*>(storage->mutable_data()) + skipped;
    const size_t bytes = storage->nbytes() - skipped;
    if (tensor.is_cuda()) return wrapTorchCudaMemory(first, bytes, tensor.get_device(), storage);
#if ANYMETAL_TORCH_HAS_MPS
    if (tensor.dim() == 0) return wrapHostScalar(first, bytes, storage);
#endif
    return Buffer::wrap(first, bytes, storage);
  }
};

}  // namespace anymetal::detail
