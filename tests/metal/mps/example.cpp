// How PyTorch's own C++ interface calls a shader, with anymetal's classes in place of its own.
#include <ATen/ATen.h>
#include <anymetal/torch.h>

at::Tensor fillOnMps() {
  const at::Tensor x = at::empty({8, 16}, at::device(at::kMPS));
  const anymetal::DynamicMetalShaderLibrary lib(R"MTL(
    kernel void full(device float* t, constant ulong2& strides,
                     uint2 idx [[thread_position_in_grid]]) {
      t[idx.x * strides.x + idx.y * strides.y] = idx.x + 33.0 * idx.y;
    })MTL");
  const auto func = lib.getKernelFunction("full");
  func->runCommandBlock([&] {
    func->startEncoding();
    func->setArg(0, x);
    func->setArg(1, x.strides());
    func->dispatch({8, 16});
  });
  return x;
}
