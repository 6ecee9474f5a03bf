"""PyTorch's own c10/metal headers, unedited, agree with PyTorch on the CPU."""

import functools
import subprocess
import sys

import numpy as np
import pytest
import scipy.stats

import anymetal

torch = pytest.importorskip("torch")

HEAD = """
#include <metal_stdlib>
#include <c10/metal/atomic.h>
#include <c10/metal/error.h>
#include <c10/metal/igamma.h>
#include <c10/metal/indexing.h>
#include <c10/metal/random.h>
#include <c10/metal/reduction_utils.h>
#include <c10/metal/special_math.h>
#include <c10/metal/utils.h>
namespace m = c10::metal;
"""


@functools.cache
def library(source, device):
    return anymetal.compile_shader(HEAD + source, device=device)


def test_the_headers_are_found_without_importing_torch():
    program = f"""if True:
        import sys, anymetal
        anymetal.compile_shader({HEAD + "kernel void k() {}"!r})
        assert "torch" not in sys.modules"""
    subprocess.run([sys.executable, "-c", program], check=True)


special = torch.special
# The call, its reference, and the interval of x. y lies in (0.5, 4).
SPECIAL = {
    "erf(x)": (special.erf, -4, 4),
    "erfc(x)": (special.erfc, -3, 2),
    "erfcx(x)": (special.erfcx, -2, 30),
    "erfinv(x)": (special.erfinv, -0.99, 0.99),
    "expm1f(x)": (special.expm1, -5, 5),
    "log1p(x)": (special.log1p, -0.9, 9),
    "log_gamma(x)": (special.gammaln, 0.1, 30),
    "digamma(x)": (special.digamma, 0.1, 30),
    "polygamma(2, x)": (lambda x: special.polygamma(2, x), 0.5, 10),
    "i0(x)": (special.i0, -12, 12),
    "i1e(x)": (special.i1e, -12, 12),
    "sinc(x)": (special.sinc, -5, 5),
    "entr(x)": (special.entr, 0, 5),
    "bessel_j0_forward(x)": (special.bessel_j0, -20, 20),
    "bessel_y1_forward(x)": (special.bessel_y1, 0.1, 20),
    "modified_bessel_k0_forward(x)": (special.modified_bessel_k0, 0.1, 10),
    "chebyshev_polynomial_t_forward(x, 9)":
        (lambda x: special.chebyshev_polynomial_t(x, 9), -1.5, 1.5),
    "hermite_polynomial_h_forward(x, 4)": (lambda x: special.hermite_polynomial_h(x, 4), 2, 5),
    "zeta(x, y)": (special.zeta, 1.5, 6),
    "xlogy(x, y)": (special.xlogy, -3, 3),
    "logaddexp(x, y)": (torch.logaddexp, -9, 9),
    "igamma(x, y)": (special.gammainc, 0.2, 8),
}  # fmt: skip


@pytest.mark.parametrize("call", SPECIAL)
def test_special_functions_agree_with_torch(device, call):
    source = "".join(
        f"""kernel void f{n}(device float* out, constant float* xs, constant float* ys,
                             uint i [[thread_position_in_grid]]) {{
              float x = xs[i], y = ys[i];
              out[i] = m::{expression};
            }}"""
        for n, expression in enumerate(SPECIAL)
    )
    reference, low, high = SPECIAL[call]
    x = torch.linspace(low, high, 1001)
    y = torch.rand(1001, generator=torch.Generator().manual_seed(0)) * 3.5 + 0.5
    out = torch.empty_like(x)
    library(source, device).get_kernel_function(f"f{list(SPECIAL).index(call)}")(out, x, y)
    inputs = (x, y) if call.endswith("y)") else (x,)
    expected = reference(*(value.double() for value in inputs)).float()
    torch.testing.assert_close(out, expected, rtol=1e-4, atol=2e-5)


REDUCTIONS = """
template <typename T>
kernel void reduce(device T* out, device int* where, constant T* x,
                   uint row [[threadgroup_position_in_grid]], uint i [[thread_position_in_grid]],
                   uint t [[thread_position_in_threadgroup]], uint n [[threads_per_threadgroup]]) {
  threadgroup T sums[32], tops[32], values[32];
  threadgroup int places[32];
  T sum = m::threadgroup_sum(sums, x[i], t, n);
  T top = m::threadgroup_max(tops, x[i], t, n);
  int place = m::threadgroup_argmax(values, places, x[i], int(t), t, n);
  if (t == 0) {
    out[2 * row] = sum;
    out[2 * row + 1] = top;
    where[row] = place;
  }
}
template [[host_name("reduce_float32")]] kernel decltype(reduce<float>) reduce<float>;
template [[host_name("reduce_int64")]] kernel decltype(reduce<long>) reduce<long>;

kernel void welford(device float2* out, constant float* x, uint i [[thread_position_in_grid]]) {
  threadgroup float data[100];
  data[i] = x[i];
  out[0] = m::threadgroup_welford_reduce(data, 100).xy;
}
"""


@pytest.mark.parametrize("columns", [32, 256, 1024])
@pytest.mark.parametrize("dtype", ["float32", "int64"])
def test_reductions_agree_with_torch(device, dtype, columns):
    # Positive, because PyTorch's 64-bit maximum counts absent threads, which read as 0.
    x = torch.randperm(5 * columns, generator=torch.Generator().manual_seed(1)) + 1
    x = x.reshape(5, columns).to(getattr(torch, dtype))
    out, where = torch.zeros(5, 2, dtype=x.dtype), torch.zeros(5, dtype=torch.int32)
    kernel = library(REDUCTIONS, device).get_kernel_function(f"reduce_{dtype}")
    kernel(out, where, x, threads=x.numel(), group_size=columns)
    assert torch.equal(out, torch.stack([x.sum(1), x.amax(1)], 1))
    assert torch.equal(where.long(), x.argmax(1))


def test_welfords_variance_agrees_with_torch(device):
    x, out = torch.linspace(-3, 8, 100) ** 2, torch.zeros(2)
    library(REDUCTIONS, device).welford(out, x, threads=100, group_size=100)
    torch.testing.assert_close(out, torch.stack([x.mean(), x.var(correction=0) * 100]))


ATOMIC_TYPES = {"float": torch.float32, "half": torch.float16, "bfloat": torch.bfloat16,
                "int": torch.int32, "long": torch.int64, "char": torch.int8}  # fmt: skip


@pytest.mark.parametrize("name", ATOMIC_TYPES)
def test_atomic_adds_agree_with_index_add(device, name):
    source = "".join(
        f"""kernel void add_{t}(device m::AtomicType_t<{t}>* out, constant {t}* x,
                                constant long* at, uint i [[thread_position_in_grid]]) {{
              m::AtomicType<{t}>::atomic_add(out, at[i], x[i]);
            }}"""
        for t in ATOMIC_TYPES
    )
    generator = torch.Generator().manual_seed(2)
    # Sums this small are exact in every type and order.
    x = torch.randint(-1, 2, (4000,), generator=generator).to(ATOMIC_TYPES[name])
    at = torch.randint(0, 64, (4000,), generator=generator)
    out = torch.zeros(64, dtype=x.dtype)
    add = library(source, device).get_kernel_function(f"add_{name}")
    words = out if name == "float" else out.view(torch.int32)  # the others are atomic<uint>
    add(words, x, at, threads=4000, group_size=96)
    assert torch.equal(out, torch.zeros_like(out).index_add_(0, at, x))


def philox(rounds):
    """Philox4x32 of a zero counter and key."""
    a = b = c = d = 0
    for n in range(rounds):
        (high0, low0), (high1, low1) = divmod(0xD2511F53 * a, 2**32), divmod(0xCD9E8D57 * c, 2**32)
        key0, key1 = n * 0x9E3779B9 % 2**32, n * 0xBB67AE85 % 2**32
        a, b, c, d = high1 ^ b ^ key0, low1, high0 ^ d ^ key1, low0
    return [a, b, c, d]


def test_random_numbers_are_philox_and_have_their_distributions(device):
    source = """
        kernel void draw(device float* uniform, device float* normal, device uint4* raw,
                         uint i [[thread_position_in_grid]]) {
          uniform[i] = m::rand(42, i);
          normal[i] = m::randn(43, i);
          if (i == 0) raw[0] = m::philox4::rand(0, 0);
        }"""
    uniform, normal = np.zeros((2, 50_000), np.float32)
    raw = np.zeros(4, np.uint32)
    library(source, device).draw(uniform, normal, raw)
    assert scipy.stats.kstest(uniform, "uniform").pvalue > 0.001
    assert scipy.stats.kstest(normal, "norm").pvalue > 0.001
    assert philox(10) == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]  # the published answer
    assert raw.tolist() == philox(9)  # the header stops one round early


def test_an_operator_registered_by_pytorchs_macro_runs(device):
    source = """
        using namespace metal;
        struct square_functor { template <typename T> T operator()(T x) { return x * x; } };
        REGISTER_UNARY_OP(square, half, half);"""
    x = torch.linspace(-4, 4, 103, dtype=torch.float16)
    out = torch.zeros_like(x)
    library(source, device).square_dense_half_half(out, x, 103, threads=26)
    assert torch.equal(out, x * x)


def test_a_kernel_reports_an_error_with_its_text(device):
    source = """kernel void fail(device m::ErrorMessages* errors, constant long& index) {
          TORCH_REPORT_ERROR(errors, "index ", index, " is out of range");
        }"""
    errors = np.zeros(4 + 30 * 512, np.uint8)
    library(source, device).fail(errors, -17, threads=1)
    assert errors[0] == 1
    assert b"fail\0" in errors.tobytes()
    assert b"index -17 is out of range\0" in errors.tobytes()
