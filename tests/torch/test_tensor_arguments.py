"""What torch must be told of a kernel's writes, and the tensors that cannot be bound."""

import numpy as np
import pytest
import torch
from torch.autograd import forward_ad

import anymetal
import anymetal.torch
from anymetal import ops

SOURCE = """
#include <metal_stdlib>
using namespace metal;
#define I uint i [[thread_position_in_grid]]
struct Two { const device float* from; device float* to; };
struct Rows { array<device float*, 2> rows; };
kernel void scale(device float* out, const device float* x, I) { out[i] = 10 * x[i]; }
kernel void loose(device float* out, device float* x, I) { out[i] = 10 * x[i]; }
kernel void move(constant Two& two, I) { two.to[i] = two.from[i]; }
kernel void add(device float* out, constant Rows& t, I) { out[i] = t.rows[0][i] + t.rows[1][i]; }
"""
tracing = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning", "ignore::torch.jit.TracerWarning"
)


@pytest.fixture
def lib(device):
    return anymetal.compile_shader(SOURCE, device=device)


def in_block(kernel, *arguments, between=lambda: None):
    with kernel.command_block():
        for index, argument in enumerate(arguments):
            kernel.set_arg(index, argument)
        between()
        kernel.dispatch(4)


WRITES = {
    "call": lambda lib, out, x: lib.scale(out, x),
    "view": lambda lib, out, x: lib.scale(anymetal.strided(out.detach()[1:]), x),
    "block": lambda lib, out, x: in_block(lib.scale, out, x),
    "table": lambda lib, out, x: lib.move([x, out], threads=4),
    "table in a block": lambda lib, out, x: in_block(lib.move, [x, out]),
    "out": lambda lib, out, x: ops.multiply(x, 10, out=out),
    "overlapping out": lambda lib, out, x: ops.copy(out[:3], out=out[1:]),
    "index_put": lambda lib, out, x: ops.index_put(out, [1], x[:1]),
    "fill": lambda lib, out, x: ops.fill_normal(out),
}


@pytest.mark.parametrize("write", WRITES)
def test_autograd_notices_a_write_and_not_a_read(lib, write):
    weight, out, x = torch.ones(4, requires_grad=True), torch.ones(4), torch.full((4,), 2.0)
    written, read = (weight * out).sum(), (weight * x).sum()
    WRITES[write](lib, out, x)
    read.backward()
    assert weight.grad.tolist() == [2] * 4
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        written.backward()


def test_a_read_is_no_write_though_the_pointer_is_not_const(lib, device):
    if device == "metal":
        pytest.skip("Metal tells only whether a pointer is const")
    out, x = torch.zeros(4), torch.ones(4)
    lib.loose(out, x)
    lib.add(out, [x, x])
    assert (out._version, x._version) == (2, 0)


def test_a_refused_call_bumps_nothing_and_an_unchecked_one_does(lib, device):
    out = torch.zeros(4)
    with pytest.raises(TypeError, match="missing"):
        lib.scale(out)
    assert out._version == 0
    anymetal.compile_shader(SOURCE, device=device, check=False).scale(out, out)
    assert out._version == 1


def test_a_kernel_that_fails_has_still_written():
    out = torch.zeros(4)
    with pytest.raises(anymetal.KernelError):
        anymetal.compile_shader(SOURCE).scale(out, torch.ones(64), threads=64)
    assert out._version == 1


def test_a_subclass_is_checked_as_a_plain_tensor_is(lib):
    kind = type("Subclass", (torch.Tensor,), {})
    out, x = torch.zeros(4).as_subclass(kind), torch.ones(4).as_subclass(kind)
    in_block(lib.scale, out, x)
    assert (out.tolist(), out._version, x._version) == ([10] * 4, 1, 0)
    with pytest.raises(ValueError, match="resolve_neg"):
        lib.scale(out, torch._neg_view(x))
    with pytest.raises(ValueError, match="after set_arg"):
        in_block(lib.scale, out, x, between=lambda: x.resize_(1000))
    out.untyped_storage().resize_(8)
    with pytest.raises(ValueError, match="shrunk to 8"):
        lib.scale(out, x)


def test_inference_tensors_are_written(lib):
    with torch.inference_mode():
        out = torch.zeros(4)
        lib.scale(out, torch.ones(4))
    lib.scale(out, out)
    assert out.tolist() == [100] * 4


def test_an_operator_leaves_the_versions_of_its_inputs_alone(lib, device):
    @anymetal.torch.custom_op(
        f"versions::on_{device.replace(':', '_')}", lib.loose, backward=lambda grad, x: grad * 10
    )
    def scale(kernel, x: torch.Tensor) -> torch.Tensor:
        out = torch.empty_like(x)
        kernel(out, x)
        return out

    x = torch.zeros(4, requires_grad=True)
    scale(x.exp()).sum().backward()  # exp has saved its result
    assert x.grad.tolist() == [10] * 4


def test_the_stand_ins_for_torchs_own_kernels_bind_as_those_do():
    if torch.backends.mps.is_available():
        pytest.skip("there is no stand-in")
    counts = torch.zeros(2, dtype=torch.int64)
    with anymetal.torch.install():
        torch.mps.compile_shader("""#include <metal_stdlib>
            kernel void k(device metal::atomic_uint* n) {
                atomic_fetch_add_explicit(n, 1, metal::memory_order_relaxed); }""").k(counts)
    assert (counts.tolist(), counts._version) == ([2, 0], 0)


@pytest.mark.parametrize(
    "change",
    [
        lambda x: x.resize_(100_000),
        lambda x: x.resize_(2),
        lambda x: x.set_(torch.zeros(4)),
        lambda x: setattr(x, "data", torch.zeros(4)),
        lambda x: x.untyped_storage().resize_(0),
        lambda x: x.untyped_storage().resize_(100_000),
    ],
)
def test_a_tensor_that_moves_after_set_arg_is_refused(lib, change):
    x, y = torch.zeros(4), torch.zeros(4)
    with pytest.raises(ValueError, match=r"'out'.*(after set_arg|shrunk)"):
        in_block(lib.scale, x, torch.ones(4), between=lambda: change(x))
    with pytest.raises(ValueError, match=r"two\[1\].*(after set_arg|shrunk)"):
        in_block(lib.move, [torch.ones(4), y], between=lambda: change(y))


def test_a_tensor_may_be_changed_in_place_after_set_arg(lib):
    out, x = torch.zeros(4), torch.zeros(4)
    in_block(lib.scale, out, x, between=lambda: x.add_(2).unsqueeze_(0))
    assert out.tolist() == [20] * 4


@pytest.mark.parametrize("left", [0, 16, 4092])
def test_a_tensor_whose_storage_has_shrunk_is_refused(lib, left):
    x = torch.zeros(1024)[1020:]
    x.untyped_storage().resize_(left)
    for use in [lib.scale, lambda a, b: lib.move([a, b], threads=4), ops.add]:
        with pytest.raises(ValueError, match=f"4096 bytes.*shrunk to {left}"):
            use(torch.zeros(4), x)


def test_a_contiguous_lazy_negation_is_refused_by_a_kernel_and_read_by_ops(lib):
    x = torch.tensor([1 + 2j, 3 + 4j, 5 + 6j]).conj().imag.as_strided((4,), (1,))
    with pytest.raises(ValueError, match=r"'x'.*resolve_neg"):
        lib.scale(torch.zeros(4), x)
    assert ops.copy(x).tolist() == [-2, -3, -4, -5]
    with pytest.raises(ValueError, match=r"out.*negated"):
        ops.copy(torch.ones(4), out=x)


def test_ops_refuses_a_tensor_that_needs_a_gradient():
    x, plain = torch.tensor([0.0, 1.0], requires_grad=True), torch.zeros(2)
    for use in [
        lambda: ops.exp(x),
        lambda: ops.add(plain, x * 2),
        lambda: ops.sum(x),
        lambda: ops.layer_norm(plain, x),
        lambda: ops.exp(plain, out=x),
        lambda: ops.index_put(plain, [0, 1], x),
    ]:
        with pytest.raises(ValueError, match="needs a gradient"):
            use()
    assert ops.argmax(x) == 1
    with torch.no_grad():
        assert ops.negative(x).tolist() == [0, -1]


@tracing
def test_ops_refuses_a_tensor_with_a_tangent():
    with forward_ad.dual_level(), pytest.raises(ValueError, match="needs a gradient"):
        ops.exp(forward_ad.make_dual(torch.ones(2), torch.ones(2)))


def test_the_gradient_of_a_metal_kernel_is_an_error_and_not_zero():
    kernel = anymetal.metal_kernel("copy", ["x"], ["y"], "y[0] = x[0];")
    x, one = torch.full((1,), 3.0, requires_grad=True), (1, 1, 1)
    (y,) = kernel(
        inputs=[x], output_shapes=[(1,)], output_dtypes=[x.dtype], grid=one, threadgroup=one
    )
    assert y.tolist() == [3]
    with pytest.raises(ValueError, match="no derivative"):
        (y + x).backward()


@tracing
def test_a_trace_has_a_kernel_only_inside_what_it_records(lib, device):
    def scale(kernel, x: torch.Tensor) -> torch.Tensor:
        out = torch.empty_like(x)
        kernel(out, x)
        return out

    class Scale(torch.autograd.Function):
        forward = staticmethod(lambda context, x: scale(lib.scale, x))

    for bare in [lambda x: ops.exp(x) + 1, lambda x: scale(lib.scale, x)]:
        with pytest.raises(ValueError, match=r"torch\.jit\.trace"):
            torch.jit.trace(bare, torch.ones(4))
    operator = anymetal.torch.custom_op(f"traced::on_{device.replace(':', '_')}", lib.scale)(scale)
    for recorded in [lambda x: operator(x) + 1, lambda x: Scale.apply(x) + 1]:
        traced = torch.jit.trace(recorded, torch.ones(4))
        np.testing.assert_array_equal(traced(torch.arange(4.0)), [1, 11, 21, 31])
