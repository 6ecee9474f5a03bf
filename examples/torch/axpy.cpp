#include <ATen/core/Tensor.h>
#include <anymetal/torch.h>
#include <torch/library.h>

#include EMBEDDED_METALLIB_HEADER

namespace {

void axpy(const at::Tensor& y, const at::Tensor& x, double a) {
  TORCH_CHECK(y.dim() == 2 && y.sizes() == x.sizes(), "axpy expects two matrices of one shape");
  TORCH_CHECK(y.scalar_type() == at::kFloat && x.scalar_type() == at::kFloat,
              "axpy expects float32");
  static const auto kernel = shaders::library().getKernelFunction("axpy");
  kernel->runCommandBlock([&] {
    kernel->startEncoding();
    kernel->setArg(0, y);
    kernel->setArg(1, y.strides());
    kernel->setArg(2, x);
    kernel->setArg(3, x.strides());
    kernel->setArg(4, static_cast<float>(a));
    kernel->dispatch({y.size(1), y.size(0)});
  });
  if (y.is_cpu()) anymetal::synchronize();  // on a GPU, PyTorch's stream keeps the order
}

}  // namespace

TORCH_LIBRARY(example, library) {
  library.def("axpy_(Tensor(a!) y, Tensor x, float a) -> ()", axpy);
}
