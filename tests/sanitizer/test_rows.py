"""Lanes that store rows of neighbours are entered in bulk, and vectors by words. Each byte must
still be known as its own thread's."""

import numpy as np
import pytest

import anymetal

# With the type of a component, and how many there are.
TYPES = {
    "uchar": ("u1", 1),
    "uchar4": ("u1", 4),
    "packed_uchar3": ("u1", 3),
    "ushort4": ("u2", 4),
    "uint4": ("u4", 4),
}
HEAD = "#include <metal_stdlib>\nusing namespace metal;\n"
# The last thread may then read one byte more.
UPDATE = """
kernel void update_TYPE(device TYPE* image, const device uchar* wanted, device uchar* out,
    constant int& spied, uint2 p [[thread_position_in_grid]], uint2 size [[threads_per_grid]]) {
  uint i = p.y * size.x + p.x;
  if (wanted[i]) image[i] += TYPE(1 + i % 100);
  if (spied >= 0 && all(p == size - 1)) *out = ((device uchar*)image)[spied];
}
"""
OTHERS = """
kernel void overlap(device uchar* out, uint i [[thread_position_in_grid]]) {
  for (uint k = 0; k < 4; k++) out[i + k] = 32 * k + i;
}
kernel void fold(device uchar* out, constant uint& pitch, uint2 p [[thread_position_in_grid]]) {
  out[p.y * pitch + p.x] = p.y;
}
kernel void swap(device ushort2* data, uint i [[thread_position_in_grid]]) {
  data[i % 32] =
      data[i % 32].yx + 1;
}
kernel void patch(device ushort* data, uint i [[thread_position_in_grid]]) {
  if (i < 32) data[2 * i] = ((device uint*)data)[i] >> 8;
  if (i == 32) data[1] = 7;
}
"""


@pytest.fixture(scope="module")
def library():
    updates = "".join(UPDATE.replace("TYPE", name) for name in TYPES)
    return anymetal.compile_shader(HEAD + updates + OTHERS, sanitize=True)


def findings(kernel, *args, **launch):
    with pytest.raises(anymetal.SanitizerError) as caught:
        kernel(*args, **launch)
    return caught.value.findings


@pytest.mark.parametrize(
    ("name", "group"),
    [("uchar", (8, 8)), ("uchar", (32, 2)), *((name, (16, 4)) for name in TYPES)],
    ids=str,
)
def test_a_read_of_any_byte_races_with_the_thread_that_has_written_it(library, name, group):
    kernel, (dtype, count) = getattr(library, f"update_{name}"), TYPES[name]
    rng, out, height = np.random.default_rng(0), np.zeros(1, "u1"), 24
    for width, share in [(128, 1), (128, 0.7), (100, 1), (99, 0.9)]:
        launch = {"threads": (width, height), "group_size": group}
        wanted = (rng.random(width * height) < share).astype("u1")
        image = np.ones((wanted.size, count), dtype)
        kernel(image, wanted, out, -1, **launch)
        assert (1 + wanted * (1 + np.arange(wanted.size) % 100) == image.T).all()
        for byte in rng.integers(image[: width * (height - group[1])].nbytes, size=40).tolist():
            pixel = byte // image[0].nbytes
            if not wanted[pixel]:
                kernel(image, wanted, out, byte, **launch)
                continue
            (race,) = findings(kernel, image, wanted, out, byte, **launch)
            writer = (pixel % width, pixel // width, 0)
            assert (race.kind, race.offset, race.other.thread) == ("race", byte, writer)


def test_a_row_that_leaves_its_buffer_is_stored_up_to_there(library):
    memory, wanted = np.zeros(128, "u1"), np.ones(128, "u1")
    args = memory[:120], wanted, np.zeros(1, "u1"), -1
    found = findings(library.update_uchar, *args, threads=(32, 4), group_size=(16, 4))
    assert {(f.kind, f.offset) for f in found} == {("out-of-bounds", 120)}
    assert memory[:120].all()
    assert not memory[120:].any()


def test_rows_that_overlap_conflict(library):
    out, launch = np.zeros(64, "u1"), {"threads": (16, 2), "group_size": (16, 2)}
    library.fold(out, 16, **launch)
    for pitch in (0, 15):
        (found,) = findings(library.fold, out, pitch, **launch)
        assert (found.kind, found.offset) == ("conflicting-stores", pitch)


def test_neighbouring_bytes_that_are_no_vector_are_stored_in_turn(library):
    out = np.zeros(35, "u1")
    library.overlap(out, threads=32, group_size=32)
    assert out.tolist() == [0, 32, 64, *range(96, 128)]


def test_the_read_of_an_update_races_too(library):
    found = findings(library.swap, np.zeros(64, "u2"), threads=64, group_size=64)
    assert {(f.operation, f.other.operation) for f in found} == {
        ("read", "write"),
        ("write", "write"),
    }


def test_a_read_that_is_wider_than_the_write_after_it_is_checked_whole(library):
    (race,) = findings(library.patch, np.zeros(64, "u2"), threads=64, group_size=64)
    assert (race.kind, race.operation, race.offset) == ("race", "read", 2)
