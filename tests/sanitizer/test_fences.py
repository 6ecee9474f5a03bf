"""Data that passes between threadgroups. The rules are the specification's, on memory coherency and
on fences: the memory is coherent(device), and each side has a fence on it with the device's scope.
"""

import numpy as np
import pytest
from tests.air import containers as air

import anymetal

HEAD = "#include <metal_stdlib>\nusing namespace metal;\n"
RELAXED = "memory_order_relaxed"


def fence(flags="mem_device", order="seq_cst", scope="device"):
    return f"atomic_thread_fence(mem_flags::{flags}, memory_order_{order}, thread_scope_{scope});"


# The fence that `which` chooses: the right one, none, and one for each thing that can be wrong.
RIGHT, NONE, NARROW, OTHER_MEMORY, RELAXED_ORDER, ACQUIRE, RELEASE, TWO = range(8)
CHOSEN_FENCE = f"""
void chosen_fence(uint which) {{
  if (which == {RIGHT} || which == {TWO}) {fence()}
  if (which == {NARROW} || which == {TWO}) {fence(scope="threadgroup")}
  if (which == {OTHER_MEMORY}) {fence(flags="mem_threadgroup")}
  if (which == {RELAXED_ORDER}) {fence(order="relaxed")}
  if (which == {ACQUIRE}) {fence(order="acquire")}
  if (which == {RELEASE}) {fence(order="release")}
}}"""


def findings(kernel, *args, **grid):
    try:
        kernel(*args, **grid)
    except anymetal.SanitizerError as error:
        return error.findings
    return []


def compile_k(source):
    return anymetal.compile_shader(HEAD + source, sanitize=True, language_version="4.1").k


@pytest.fixture(scope="module")
def last_group_sums():
    kernel = compile_k(f"""{CHOSEN_FENCE}
    kernel void k(coherent(device) device float* part, device atomic_uint* done,
                  device float* total, constant uint4& how, uint i [[thread_position_in_grid]]) {{
      threadgroup uint ticket;
      part[i] = 1;
      if (how.z == 0) chosen_fence(how.x);
      threadgroup_barrier(mem_flags(how.w));
      if (i % 64 == 0) {{
        if (how.z == 1) chosen_fence(how.x);
        ticket = atomic_fetch_add_explicit(done, 1, {RELAXED});
        if (how.z == 1) chosen_fence(how.y);
      }}
      threadgroup_barrier(mem_flags::mem_threadgroup | mem_flags::mem_device);
      if (ticket != 15 || i % 64 != 40) return;
      if (how.z == 0) chosen_fence(how.y);
      for (uint k = 0; k < 1024; k++) *total += part[k];
    }}""")

    def run(writer, reader, one_thread_fences=False, barrier=3):
        part, done, total = np.zeros(1024, "f4"), np.zeros(1, "u4"), np.zeros(1, "f4")
        how = np.array([writer, reader, one_thread_fences, barrier], "u4")
        found = findings(kernel, part, done, total, how, threads=1024, group_size=64)
        assert total[0] == 1024
        return [(finding.kind, finding.variable, finding.advice) for finding in found]

    return run


@pytest.mark.parametrize("one_thread_fences", [False, True])
@pytest.mark.parametrize("fences", [(RIGHT, RIGHT), (RELEASE, ACQUIRE), (TWO, TWO)])
def test_fences_hand_results_to_the_last_threadgroup(last_group_sums, fences, one_thread_fences):
    assert last_group_sums(*fences, one_thread_fences) == []


@pytest.mark.parametrize("one_thread_fences", [False, True])
@pytest.mark.parametrize(
    ("writer", "reader", "advice"),
    [
        (NONE, RIGHT, "in the writer, after the data and before the atomic"),
        (RIGHT, NONE, "in the reader, after the atomic and before the data"),
        (NARROW, NARROW, "give thread_scope_device to both fences"),
        (NARROW, RIGHT, "give thread_scope_device to the fence before the atomic write"),
        (RIGHT, OTHER_MEMORY, "give mem_flags::mem_device to the fence after the atomic read"),
        (OTHER_MEMORY, OTHER_MEMORY, "give mem_flags::mem_device to both fences"),
        (RELAXED_ORDER, RIGHT, "give memory_order_seq_cst to the fence before the atomic write"),
        (ACQUIRE, RELEASE, "give memory_order_seq_cst to both fences"),
    ],
)
def test_the_advice_names_what_is_missing(
    last_group_sums, writer, reader, advice, one_thread_fences
):
    ((kind, variable, given),) = last_group_sums(writer, reader, one_thread_fences)
    assert (kind, variable) == ("race", "part")
    assert given.endswith(advice)
    assert ", and " not in given


def test_one_thread_fences_for_all_only_after_a_barrier_that_names_the_memory(last_group_sums):
    assert last_group_sums(RIGHT, RIGHT, False, barrier=2) == []
    ((_, _, advice),) = last_group_sums(RIGHT, RIGHT, True, barrier=2)
    assert advice == "add mem_flags::mem_device to the barrier between the write and the fence"


def test_a_lock_needs_the_scope_of_those_who_share_it():
    kernel = compile_k(f"""{CHOSEN_FENCE}
    kernel void k(device coherent float* sum, device atomic_uint* lock, constant uint& which,
                  uint lane [[thread_index_in_simdgroup]]) {{
      if (lane != 0) return;
      while (atomic_exchange_explicit(lock, 1, {RELAXED})) {{}}
      chosen_fence(which);
      *sum += 1;
      chosen_fence(which);
      atomic_store_explicit(lock, 0, {RELAXED});
    }}""")

    def kinds(which, groups):
        total, lock = np.zeros(1, "f4"), np.zeros(1, "u4")
        found = findings(kernel, total, lock, which, groups=groups, group_size=128)
        assert total[0] == 4 * groups
        return {finding.kind for finding in found}

    assert kinds(RIGHT, 32) == kinds(NARROW, 1) == set()
    assert kinds(NARROW, 32) == kinds(NONE, 1) == kinds(OTHER_MEMORY, 1) == {"race"}


def test_data_passes_along_a_chain_of_threadgroups_by_ordered_atomics():
    kernel = compile_k("""
    kernel void k(coherent(device) device uint* data, device atomic_uint* ready,
                  uint g [[threadgroup_position_in_grid]]) {
      while (g > 0 && !atomic_load_explicit(ready + g - 1, memory_order_acquire)) {}
      data[g] = g > 0 ? data[0] + data[g - 1] : 1;
      atomic_store_explicit(ready + g, 1, memory_order_release);
    }""")
    data = np.zeros(20, "u4")
    kernel(data, np.zeros(20, "u4"), groups=20, group_size=1)
    assert data.tolist() == list(range(1, 21))


HELPERS = """
using Shared = coherent(device) device float;
struct View { coherent(device) device float* items; };
template <typename Pointer> float get(Pointer from, uint k) { return from[k]; }
void put(device coherent(device) float* to,
         uint k) {
  to[k] = 1;
}
"""
# The two parameters, how the first is written, how the second is read, and the one at fault.
PLAIN, COHERENT = "device float*", "coherent(device) device float*"
FORMS = {
    "plain": (PLAIN, PLAIN, "a[g] = 1", "a[k]", "a"),
    "threadgroup": ("coherent(threadgroup) device float*", PLAIN, "a[g] = 1", "a[k]", "a"),
    "other_parameter": (COHERENT, PLAIN, "a[g] = 1", "b[k]", "b"),
    "only_the_writer": (PLAIN, PLAIN, "put((Shared*)a, g)", "a[k]", "a"),
    "only_the_reader": (PLAIN, PLAIN, "a[g] = 1", "get((Shared*)a, k)", "a"),
    "helpers": (COHERENT, PLAIN, "put(a, g)", "get(a, k)", None),
    "system": ("volatile coherent(system) device float*", PLAIN, "a[g] = 1", "a[k]", None),
    "alias": ("Shared*", PLAIN, "a[g] = 1", "a[k]", None),
    "casts": (PLAIN, PLAIN, f"(({COHERENT})a)[g] = 1", f"get(({COHERENT})a, k)", None),
    "local": (PLAIN, PLAIN, f"auto p = ({COHERENT})a;\np[g] = 1", "p[k]", None),
    "member": (PLAIN, PLAIN, "View v{(Shared*)a};\nv.items[g] = 1", "v.items[k]", None),
}


@pytest.fixture(scope="module")
def forms():
    kernels = (
        f"""kernel void {name}_({first} a, {second} b, device atomic_uint* done,
                                uint g [[threadgroup_position_in_grid]]) {{
          {write};
          {fence()}
          if (atomic_fetch_add_explicit(done, 1, {RELAXED}) != 7) return;
          {fence()}
          float sum = 0;
          for (uint k = 0; k < 8; k++)
            sum += {read};
          atomic_store_explicit(done, uint(100 * sum), {RELAXED});
        }}\n"""
        for name, (first, second, write, read, _) in FORMS.items()
    )
    return anymetal.compile_shader(HEAD + HELPERS + "".join(kernels), sanitize=True)


@pytest.mark.parametrize("name", FORMS)
def test_both_accesses_must_be_through_coherent_pointers(forms, name):
    data, done, at_fault = np.zeros(8, "f4"), np.zeros(1, "u4"), FORMS[name][-1]
    found = findings(getattr(forms, name + "_"), data, data, done, groups=8, group_size=1)
    expected = [("incoherent", f"declare '{at_fault}' coherent(device)")] if at_fault else []
    assert [(finding.kind, finding.advice) for finding in found] == expected
    assert done[0] == 800


@pytest.mark.parametrize("coherence", ["threadgroup", "device"])
def test_a_texture_says_it_in_its_type(coherence):
    kernel = compile_k(f"""
    kernel void k(texture2d<float, access::read_write, memory_coherence_{coherence}> image,
                  device atomic_uint* done, uint g [[threadgroup_position_in_grid]]) {{
      image.write(float4(1), uint2(g, 0));
      {fence("mem_texture")}
      if (atomic_fetch_add_explicit(done, 1, {RELAXED}) != 1) return;
      {fence("mem_texture")}
      image.write(image.read(uint2(1 - g, 0)), uint2(2, 0));
    }}""")
    found = findings(kernel, np.zeros((1, 3), "f4"), np.zeros(1, "u4"), groups=2, group_size=1)
    expected = ["give the type of 'image' the argument memory_coherence_device"]
    assert [finding.advice for finding in found] == expected * (coherence == "threadgroup")


@pytest.mark.parametrize("is_coherent", [False, True])
def test_apples_binaries_say_it_at_each_access(is_coherent):
    at, other = "ptr addrspace(1) %mine", "ptr addrspace(1) %other"
    store, load = f"store i32 1, {at}", f"load i32, {other}"
    if is_coherent:
        store = f"call void @air.store.device_coherent.i32.p1(i32 1, {at})"
        load = f"call i32 @air.load.device_coherent.i32.p1({other})"
    body = f"""
          %mine = getelementptr i32, ptr addrspace(1) %data, i32 %i
          {store}
          call void @air.atomic.fence(i32 1, i32 5, i32 2)
          %n = call i32 @air.atomic.global.add.u.i32(ptr addrspace(1) %done, i32 1, i32 0, i32 2, i1 1)
          %last = icmp eq i32 %n, 1
          br i1 %last, label %read, label %end
        read:
          call void @air.atomic.fence(i32 1, i32 5, i32 2)
          %j = xor i32 %i, 1
          %other = getelementptr i32, ptr addrspace(1) %data, i32 %j
          %v = {load}
          %result = getelementptr i32, ptr addrspace(1) %data, i32 2
          store i32 %v, ptr addrspace(1) %result
          br label %end
        end:"""  # noqa: E501
    parameters = [air.buffer("data", 0), air.buffer("done", 1), air.POSITION]
    library = air.container({"k": air.assemble(air.kernel(parameters, body))})
    kernel, data = anymetal.load_metallib(library, sanitize=True).k, np.zeros(3, "u4")
    found = findings(kernel, data, np.zeros(1, "u4"), groups=2, group_size=1)
    assert [finding.kind for finding in found] == ["incoherent"] * (not is_coherent)
    assert data[2] == 1
