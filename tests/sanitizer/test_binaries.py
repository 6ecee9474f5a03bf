"""What can still be found about values in a kernel that Apple's compiler has optimised."""

import numpy as np
import pytest
from tests.air.containers import POSITION, assemble, buffer, container, kernel

import anymetal

# Each makes %v from %x and %n, and is right if %n is 32.
BODIES = {
    "a variable": ("uninitialized-variable", """
          %set = icmp eq i32 %n, 32
          br i1 %set, label %then, label %join
        then:
          br label %join
        join:
          %start = phi float [0.0, %then], [undef, %0]
          %v = fadd float %start, %x"""),
    "an array": ("uninitialized-variable", """
          %a = alloca [64 x float]
          %written = getelementptr float, ptr %a, i32 %n
          store float %x, ptr %written
          %read = getelementptr float, ptr %a, i32 32
          %v = load float, ptr %read"""),
    "a shuffle": ("inactive-lane", """
          %less = sub i32 %n, 1
          %lane = trunc i32 %less to i16
          %v = call float @air.simd_shuffle.f32(float %x, i16 %lane)"""),
    "a division": ("division-by-zero", """
          %divisors = insertelement <2 x i32> <i32 1, i32 1>, i32 %n, i32 1
          %both = udiv <2 x i32> <i32 7, i32 7>, %divisors
          %q = extractelement <2 x i32> %both, i32 1
          %v = uitofp i32 %q to float"""),
    "a fast function": ("fast-math-range", """
          %f = uitofp i32 %n to float
          %large = fsub float 50.0, %f
          %v = call float @air.fast_tanh.f32(float %large)"""),
    "a comparison": ("subnormal", """
          %less = sub i32 32, %n
          %tiny = bitcast i32 %less to float
          %pair = insertelement <2 x float> zeroinitializer, float %tiny, i32 0
          %both = fcmp ogt <2 x float> %pair, zeroinitializer
          %first = extractelement <2 x i1> %both, i32 0
          %v = uitofp i1 %first to float"""),
}  # fmt: skip


@pytest.mark.parametrize("case", BODIES)
def test_a_binary_has_the_same_findings_without_lines(case):
    kind, body = BODIES[case]
    body = f"""
        %n = load i32, ptr addrspace(1) %count
        %at = getelementptr float, ptr addrspace(1) %out, i32 %i
        %x = load float, ptr addrspace(1) %at
        {body}
        store float %v, ptr addrspace(1) %at"""
    parameters = [buffer("out", 0, "float"), buffer("count", 1), POSITION]
    library = container({"k": assemble(kernel(parameters, body))})
    function, out = anymetal.load_metallib(library, sanitize=True).k, np.ones(32, np.float32)
    function(out, np.array([32], np.uint32), threads=32)
    with pytest.raises(anymetal.SanitizerError) as caught:
        function(out, np.array([0], np.uint32), threads=32)
    assert [(f.kind, f.line) for f in caught.value.findings] == [(kind, None)]
