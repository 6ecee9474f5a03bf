"""Each way in which accesses are rearranged keeps their meaning, and stays inside the arrays."""

import mmap

import numpy as np
import pytest

import anymetal

from ..fuzz.runner import fenced


def at_page_end(array):
    """A copy after whose last byte nothing can be read."""
    copy = fenced(array.nbytes, at_end=True).view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


@pytest.mark.parametrize(
    ("name", "dtype"), [("uchar", "u1"), ("short", "i2"), ("float", "f4"), ("long", "i8")]
)
def test_threads_sum_their_own_rows_of_any_length(kernel, name, dtype):
    body = """
      long sum = 0, last = -1;
      for (uint k = 0; k < n; k++) { last = long(a[i * n + k]); sum = sum * 3 % 1000003 + last; }
      long back = 0;
      for (int k = n - 1; k >= 0; k--) back += long(a[i * n + k]) * k;
      out[i] = long4(sum, last, back, 0);"""
    rows = kernel(f"device long4* out, const device {name}* a, constant uint& n", body)
    for n in (1, 3, 4, 7, 8, 9, 15, 16, 17, 32, 33, 50):
        a = np.random.default_rng(n).integers(0, 100, (45, n))
        out, sums = np.zeros((45, 4), np.int64), np.zeros(45, np.int64)
        rows(out, at_page_end(a.astype(dtype)), n, threads=45)
        for column in a.T:
            sums = sums * 3 % 1000003 + column
        np.testing.assert_array_equal(out.T[:3], [sums, a[:, -1], a @ np.arange(n)])


def test_rows_may_have_a_64_bit_stride_and_a_32_bit_column(kernel):
    body = """
      float sum = 0;
      for (uint k = 0; k < uint(n); k++) sum += a[int(k) + n * int(i)];
      out[i] = sum;"""
    rows = kernel("device float* out, const device float* a, constant long& n", body)
    a, out = np.arange(45 * 19, dtype=np.float32).reshape(45, 19), np.zeros(45, np.float32)
    rows(out, at_page_end(a), 19, threads=45)
    np.testing.assert_array_equal(out, a.sum(1))


def test_threads_search_and_rewrite_rows_of_their_own_lengths(kernel):
    rng = np.random.default_rng(0)
    starts = np.concatenate([[0], rng.integers(0, 20, 77).cumsum()]).astype(np.uint32)
    x = rng.integers(-1, 30, starts[-1]).astype(np.int32)
    out, sums = np.zeros(77, np.int32), np.zeros_like(x)
    body = """
      int sum = 0;
      for (uint k = starts[i], end = starts[i + 1]; k < end; k++) sums[k] = sum += x[k];
      int found = -1;
      bool odd = false;
      for (uint k = starts[i], end = starts[i + 1]; k < end; k++) {
        if (x[k] < 0) { found = x[k] - 1; break; }
        odd = !odd;
        if (x[k] == int(i % 30)) { found = k; break; }
      }
      out[i] = 2 * found + odd;"""
    parameters = "device int* out, device int* sums, const device uint* starts, const device int* x"
    kernel(parameters, body)(out, sums, at_page_end(starts), at_page_end(x))
    for i, row in enumerate(np.split(x, starts[1:-1])):
        np.testing.assert_array_equal(sums[starts[i] : starts[i + 1]], row.cumsum())
        stop = next((k for k, value in enumerate(row) if value < 0 or value == i % 30), None)
        if stop is None:
            assert out[i] == -2 + len(row) % 2
        else:
            assert out[i] == (
                -4 + stop % 2 if row[stop] < 0 else 2 * (starts[i] + stop) + (stop + 1) % 2
            )


@pytest.mark.parametrize("index", ["i * 3", "order[i]"])
def test_neighbours_are_right_where_a_narrow_index_wraps_between_them(kernel, index):
    x, order = np.arange(256, dtype=np.float32) ** 2, np.arange(128, dtype=np.uint32) * 3
    out = np.zeros((128, 3), np.float32)
    body = f"""
      uchar k = {index};
      out[i] = packed_float3(x[k], x[uchar(k + 1)], x[uchar(k + 2)]);"""
    parameters = "device packed_float3* out, const device float* x, const device uint* order"
    kernel(parameters, body)(out, at_page_end(x), order, threads=128)
    np.testing.assert_array_equal(out, x[(order[:, None] + np.arange(3)) % 256])


def test_an_index_may_wrap_around_a_buffer_of_four_gigabytes():
    ring = np.frombuffer(mmap.mmap(-1, 1 << 32), np.uint8)  # untouched pages take no memory
    source = """kernel void k(device uchar* ring, constant uint& start,
                              uint i [[thread_position_in_grid]]) { ring[start + i] = i + 1; }"""
    anymetal.compile_shader(source, device="cpu").k(ring, 2**32 - 40, threads=96)
    np.testing.assert_array_equal(np.concatenate([ring[-40:], ring[:56]]), np.arange(1, 97))


def test_private_memory_may_be_read_as_another_type_and_through_stored_pointers(kernel):
    out = np.zeros((40, 2), np.uint32)
    body = """
      uint words[8], other[3] = {7, 8, i};
      for (uint k = 0; k < 8; k++) words[k] = (i + k) * 0x01010101u + 0x03020100u;
      thread uint* table[3] = {&other[0], &other[2], &other[i % 3]};
      *table[i % 2] += 1;
      out[i] = uint2(((thread uchar*)words)[i % 32], *table[(i + 1) % 3]);"""
    kernel("device uint2* out", body)(out, threads=40)
    for i in range(40):
        other, table = [7, 8, i], [0, 2, i % 3]
        other[table[i % 2]] += 1
        assert out[i].tolist() == [i + i % 32 // 4 + i % 4, other[table[(i + 1) % 3]]]


def test_a_large_struct_is_copied_whole(kernel):
    x = np.arange(37 * 101, dtype=np.int32).reshape(37, 101)
    out = np.zeros_like(x)
    body = "Big copy = x[i]; copy.values[i] = -1; out[i] = copy;"
    helper = "struct Big { int values[101]; };"
    kernel("device Big* out, const device Big* x", body, helper)(out, x, threads=37)
    np.fill_diagonal(x, -1)
    np.testing.assert_array_equal(out, x)


def test_too_much_private_memory_is_refused_with_the_limit():
    source = (
        """kernel void k(device int* x) { int big[1 << 20]; big[x[0]] = 1; x[2] = big[x[1]]; }"""
    )
    with pytest.raises(anymetal.CompileError, match="limit is 1048576"):
        anymetal.compile_shader(source, device="cpu").k.compile()


@pytest.mark.parametrize(
    ("name", "dtype", "count"),
    [
        ("float", "f4", 8),
        pytest.param("half", "f2", 3, marks=pytest.mark.slow),
        pytest.param("uchar", "u1", 12, marks=pytest.mark.slow),
        pytest.param("long", "i8", 2, marks=pytest.mark.slow),
    ],
)
def test_runs_that_are_copied_arrive_whole_wherever_they_lie(kernel, name, dtype, count):
    body = """
      tiles[i / 4 * 5 + i % 4] = a[i / 2 * 3 + i % 2];
      Run mine = a[places[i]];
      gathered[i] = mine;
      last[i] = mine.x[N - 1];
      if (i % 3) spread[places[i]] = a[i];
      if (i % 5) gathered[i] = a[i + 1];"""
    parameters = "device Run* tiles, device Run* gathered, device Run* spread, const device Run* a"
    copy = kernel(
        f"{parameters}, const device uint* places, device {name}* last",
        body,
        f"#define N {count}\nstruct Run {{ {name} x[N]; }};",
    )
    rng, i = np.random.default_rng(0), np.arange(77)
    a, places = rng.integers(1, 200, (115, count)).astype(dtype), rng.permutation(77).astype("u4")
    got, expected = np.zeros((2, 3, 96, count), dtype)
    last = np.zeros(77, dtype)
    copy(*got, at_page_end(a), places, last, threads=77)
    expected[0, i // 4 * 5 + i % 4] = a[i // 2 * 3 + i % 2]
    expected[1, i] = a[np.where(i % 5, i + 1, places)]
    expected[2, places[i % 3 > 0]] = a[i[i % 3 > 0]]
    np.testing.assert_array_equal(got, expected)
    np.testing.assert_array_equal(last, a[places, -1])


@pytest.mark.parametrize(("name", "real"), [("float", np.float32), ("half", np.float16)])
@pytest.mark.parametrize(("part", "dtype"), [("uchar", np.uint8), ("ushort", np.uint16)])
def test_the_low_bits_of_a_sum_are_stored_as_they_are(device, name, real, part, dtype):
    bits = "uint" if name == "float" else "ushort"
    source = f"""kernel void k(device {part}* out, const device {name}* x,
                               uint i [[thread_position_in_grid]]) {{
      out[3 * i] = as_type<{bits}>(x[i] + x[i]);
    }}"""
    x = np.linspace(1, 90, 100).astype(real)
    out = np.zeros(300, dtype)
    anymetal.compile_shader(source, device=device).k(out, x, threads=100)
    np.testing.assert_array_equal(out[::3], (x + x).view(f"u{x.itemsize}").astype(dtype))


def test_a_loop_may_use_fixed_elements_of_an_array_that_other_code_indexes(kernel):
    body = """
      uint fixed[3] = {1, 2, i}, mixed[3] = {1, 2, i}, parts[2] = {i, 0};
      fixed[i % 3] += 5;
      for (uint k = 0; k < i % 7; k++) {
        uint old = fixed[0];
        fixed[0] = fixed[1];
        fixed[1] = old + fixed[2];
        mixed[0] += mixed[k & 1] + 1;
        mixed[i & 1] += 2;
        parts[0] += 0x8000;
        parts[1] += ((thread ushort*)parts)[1];
      }
      out[i] = uint4(fixed[i % 2], mixed[i % 3], parts[i / 2 % 2], 0);"""
    out = np.zeros((70, 4), np.uint32)
    kernel("device uint4* out", body)(out, threads=70)
    for i in range(70):
        fixed, mixed, parts = [1, 2, i], [1, 2, i], [i, 0]
        fixed[i % 3] += 5
        for k in range(i % 7):
            fixed[:2] = fixed[1], fixed[0] + fixed[2]
            mixed[0] += mixed[k & 1] + 1
            mixed[i & 1] += 2
            parts[0] += 0x8000
            parts[1] += parts[0] >> 16
        assert out[i].tolist() == [fixed[i % 2], mixed[i % 3], parts[i // 2 % 2], 0]


@pytest.mark.parametrize("index", ["i", "places[i]"])
def test_vectors_that_are_converted_or_combined_keep_their_components(kernel, index):
    body = f"""
      uint at = {index};
      halves[i] = half4(a[at] * scale + b[at]);
      wide[i] = long2(bytes[at].xy) << 33;
      if (i % 3) bytes[77 + i] = char4(select(a[at], b[at], a[at] > 0));
      swapped[i] = a[at].yxzw + b[at];
      own[i] = a[at] * float(i);"""
    inputs = "const device float4* a, const device float4* b, const device uint* places"
    outputs = "device half4* halves, device long2* wide, device float4* swapped, device float4* own"
    combine = kernel(f"{outputs}, device char4* bytes, {inputs}, constant float& scale", body)
    rng, i = np.random.default_rng(0), np.arange(77)
    a, b = rng.integers(-99, 99, (2, 77, 4)).astype(np.float32)
    places, chars = rng.permutation(77).astype("u4"), rng.integers(-99, 99, (154, 4), np.int8)
    halves, wide, out = np.zeros((77, 4), "f2"), np.zeros((77, 2), "i8"), np.zeros((2, 77, 4), "f4")
    old = chars.copy()
    combine(halves, wide, *out, chars, at_page_end(a), at_page_end(b), places, 0.5, threads=77)
    at = i if index == "i" else places
    a, b = a[at], b[at]
    np.testing.assert_array_equal(halves, a * 0.5 + b)
    np.testing.assert_array_equal(wide, old[at, :2].astype("i8") << 33)
    np.testing.assert_array_equal(
        chars[77:], np.where(i[:, None] % 3, np.where(a > 0, b, a), old[77:])
    )
    np.testing.assert_array_equal(out, [a[:, [1, 0, 2, 3]] + b, a * i[:, None]])


def test_runs_of_any_length_are_read_from_any_place(kernel):
    lengths = [2, 3, 6, 8, 13, 16, 18, 31, 32]
    hashes = (
        f"""if (i % 7 != {n}) {{
          const device uchar* run = x + places[i] + 32 - {length};
          uint hash = 0;
          for (int k = 0; k < {length}; k++) hash = hash * 3 + run[k];
          out[{n} * 90 + i] = hash; }}"""
        for n, length in enumerate(lengths)
    )
    read = kernel(
        "device uint* out, const device uchar* x, const device uint* places", "\n".join(hashes)
    )
    rng, i = np.random.default_rng(0), np.arange(90)
    x, places = rng.integers(0, 256, 121, np.uint8), rng.permutation(90).astype(np.uint32)
    out = np.zeros((len(lengths), 90), np.uint32)
    read(out, at_page_end(x), places, threads=90)
    for n, length in enumerate(lengths):
        runs = x[places[:, None] + np.arange(32 - length, 32)]
        expected = runs @ 3 ** np.arange(length)[::-1] % 2**32
        np.testing.assert_array_equal(out[n], expected * (i % 7 != n))


def test_a_branch_may_load_what_is_loaded_after_it_or_what_only_it_may_read(kernel):
    body = """
      const device int* p = x + i * 37 % 64;
      int first = i & 1 ? *p / 16 + 1 : *p * 3;
      first -= *p;
      int second = i < 64 ? x[i] * 5 + *p : 7;
      second += *p;
      int third = i & 2 ? y[i] * 3 : 1;
      y[i] = 9;
      out[i] = int4(first, second, third + y[i], 0);"""
    i, x, out = np.arange(70), np.arange(64, dtype=np.int32) * 11, np.zeros((70, 4), np.int32)
    run = kernel("device int4* out, const device int* x, device int* y", body)
    run(out, at_page_end(x), i.astype(np.int32), threads=70)
    p = x[i * 37 % 64]
    first, second = np.where(i & 1, p // 16 + 1, p * 3), np.where(i < 64, i * 55 + p, 7)
    np.testing.assert_array_equal(out.T[:3], [first - p, second + p, np.where(i & 2, i * 3, 1) + 9])


@pytest.mark.parametrize("place", [64, 0, 56])
def test_a_product_sees_what_the_one_before_stored_to_its_factor(kernel, place):
    body = f"""
      threadgroup float shared[192];
      for (uint n = lane; n < 192; n += 32) shared[n] = x[n % 64];
      threadgroup_barrier(mem_flags::mem_threadgroup);
      simdgroup_float8x8 a, b, c;
      for (int step = 0; step < 2; step++) {{
        simdgroup_load(a, shared);
        simdgroup_load(b, x + 64 + 64 * step);
        simdgroup_multiply(c, a, b);
        simdgroup_store(c, shared + {place} + 64 * step);
        simdgroup_barrier(mem_flags::mem_threadgroup);
      }}
      for (uint n = lane; n < 192; n += 32) out[n] = shared[n];"""
    x = np.random.default_rng(0).integers(-5, 5, (3, 8, 8)).astype(np.float32)
    out, expected = np.zeros(192, np.float32), np.tile(x[0].ravel(), 3)
    kernel("device float* out, const device float* x", body)(out, x, threads=32)
    for step in range(2):
        expected[place + 64 * step :][:64] = (expected[:64].reshape(8, 8) @ x[1 + step]).ravel()
    np.testing.assert_array_equal(out, expected)


def test_a_product_sees_what_another_lane_stored_through_its_own_pointer(kernel):
    body = """
      threadgroup float shared[128];
      for (uint n = lane; n < 128; n += 32) shared[n] = 0;
      simdgroup_float8x8 a = simdgroup_float8x8(2), b, c;
      b.thread_elements()[0] = b.thread_elements()[1] = lane;
      threadgroup float* own = shared + lane;
      for (uint step = 0; step < steps; step++, own += 33) {
        simdgroup_barrier(mem_flags::mem_threadgroup);
        simdgroup_multiply(c, a, b);
        own[0] = c.thread_elements()[0];
        simdgroup_barrier(mem_flags::mem_threadgroup);
        b.thread_elements()[0] = own[1];
        simdgroup_multiply(b, a, b);
      }
      out[lane] = b.thread_elements()[0];"""
    out = np.zeros(32, np.float32)
    kernel("device float* out, constant uint& steps", body)(out, 2, threads=32)
    np.testing.assert_array_equal(out, [*range(2 * 16, 32 * 16, 16), 0, 0])


@pytest.mark.parametrize("width", [4, 16])
def test_a_later_store_wins_where_rows_of_lanes_overlap(kernel, width):
    body = f"""
      device int* p = out + 300 + int(i / {width}) * pitch + i % {width} * 2;
      p[1] = i;
      simdgroup_barrier(mem_flags::mem_device);
      p[0] = 100 + i;"""
    rows, i = kernel("device int* out, constant int& pitch", body), np.arange(32)
    for pitch in (2 * width + more for more in (-1, 0, 1, -4 * width, 1 - 4 * width)):
        out, expected = np.zeros((2, 600), np.int32)
        rows(out, pitch, threads=32)
        places = 300 + i // width * pitch + i % width * 2
        expected[places + 1] = i
        expected[places] = 100 + i
        np.testing.assert_array_equal(out, expected)


def test_a_loop_may_prefetch_before_it_multiplies_its_last_product():
    source = """#include <metal_stdlib>
    using namespace metal;
    kernel void k(device float* out, constant uint& n) {
      simdgroup_float8x8 c(1);
      for (uint k = 0; k < n; k++) {
        __builtin_prefetch(out);
        simdgroup_multiply(c, c, simdgroup_float8x8(2));
      }
      simdgroup_store(c, out);
    }"""
    out = np.zeros((8, 8), np.float32)
    anymetal.compile_shader(source, device="cpu").k(out, 3, threads=32)
    np.testing.assert_array_equal(out, 8 * np.eye(8))


def test_threads_that_walk_their_own_rows_may_carry_three_bytes_of_bit_fields(kernel):
    body = """
      Fields fields = first[i];
      for (uint k = 0; k <= i % n; k++) fields.sum += rows[i * n + k];
      out[i] = fields.sum | fields.rest << 12;"""
    walk = kernel(
        "device uint* out, const device Fields* first, const device uchar* rows, constant uint& n",
        body,
        "struct __attribute__((packed)) Fields { uint sum : 12, rest : 12; };",
    )
    rng, out = np.random.default_rng(0), np.zeros(40, np.uint32)
    first, rows = rng.integers(0, 256, (40, 3), np.uint8), rng.integers(0, 256, (40, 9), np.uint8)
    walk(out, first, rows, 9, threads=40)
    rest, start = np.divmod(first @ [1, 1 << 8, 1 << 16], 4096)
    sums = start + rows.cumsum(1, int)[np.arange(40), np.arange(40) % 9]
    np.testing.assert_array_equal(out, sums % 4096 | rest << 12)


@pytest.mark.parametrize(("name", "dtype"), [("uchar", "u1"), ("float", "f4"), ("long", "i8")])
def test_lanes_at_a_long_constant_stride_read_their_own_elements(kernel, name, dtype):
    body = "out[i] = a[i * 67 + k] + a[(i + k) % n * 67];"
    column = kernel(
        f"device {name}* out, const device {name}* a, constant uint& k, constant uint& n", body
    )
    a = at_page_end(np.random.default_rng(0).integers(0, 100, (96, 67)).astype(dtype))
    out = np.zeros(96, dtype)
    for k, n in [(0, 96), (66, 96), (5, 7)]:
        column(out, a, k, n, threads=96)
        np.testing.assert_array_equal(out, a[:, k] + a[(np.arange(96) + k) % n, 0])
    with pytest.raises(anymetal.KernelError, match="'a'"):
        column(out, a, 67, 96, threads=96)
