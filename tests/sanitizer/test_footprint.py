"""The bytes that a dispatch has touched, by which the host API finds conflicts."""

import subprocess
from pathlib import Path

from tests.cpp.test_queues import build

READ, WRITE, ATOMIC_READ, ATOMIC_WRITE = range(4)
X = 1 << 20  # where the second buffer starts
SOURCE = """#include <metal_stdlib>
kernel void k(device uchar* out, const device float* x, uint i [[thread_position_in_grid]]) {
  out[4999 - i] = x[i + 2];
  if (i % 2000 == 7) out[8000 + i] = x[1 << 30];
  if (i < 9) atomic_fetch_add_explicit((device metal::atomic_uint*)out + 4000, 1,
                                       metal::memory_order_relaxed);
  out[20000 + i % 50 * 100 + i / 50] = 1;
}"""


def test_each_use_of_a_buffer_has_its_exact_ranges_though_the_kernel_has_a_bug(tmp_path):
    program = build(tmp_path / "footprint", source=Path(__file__).with_name("footprint.cpp"))
    done = subprocess.run([program, SOURCE, "5000"], capture_output=True, text=True, check=True)
    assert "it has findings" in done.stderr
    rows = [(name, *map(int, rest)) for name, *rest in map(str.split, done.stdout.splitlines())]
    assert rows == [
        ("out", WRITE, 0, 5000, 3, 4999),
        *(("out", WRITE, 8000 + i, 8001 + i, 4, i) for i in (7, 2007, 4007)),
        ("out", WRITE, 20000, 25000, 7, 0),
        ("out", ATOMIC_WRITE, 16000, 16004, 5, 0),
        ("x", READ, X + 8, X + 20008, 3, 0),
    ]
