"""What a sanitized run takes from its process, and leaves of it."""

import subprocess
import sys
import textwrap

import pytest

START = '''
import os, resource, signal, sys
import numpy as np
import anymetal
lib = anymetal.compile_shader("""
#include <metal_stdlib>
using namespace metal;
kernel void step(device int* x, constant uint& by, uint i [[thread_position_in_grid]]) {
  x[ulong(i) * by] += 1;
}
kernel void local(device int* x, uint t [[thread_index_in_threadgroup]]) {
  threadgroup int tile[256];
  tile[t] = t;
  threadgroup_barrier(mem_flags::mem_threadgroup);
  if (tile[255 - t] + t != 255) *x = 1;
}
kernel void scatter(device uchar* x, uint i [[thread_position_in_grid]],
                    uint n [[threads_per_grid]]) {
  i = i * 2654435761u % n;
  x[i ^ i >> 9] += 1;
}
kernel void spin(device atomic_int* flag) {
  while (!atomic_load_explicit(flag, memory_order_relaxed)) {}
}
""", sanitize=True)
one = np.zeros(1, np.int32)
'''


def run(script, *prefix):
    command = [*prefix, sys.executable, "-c", START + textwrap.dedent(script)]
    return subprocess.check_output(command, text=True, timeout=120)


def test_memory_grows_neither_with_the_buffers_nor_with_the_grid():
    growth = run("""
        import mmap
        def peak():
            usage = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
            return usage if sys.platform == "darwin" else 1024 * usage
        huge = np.frombuffer(mmap.mmap(-1, 2 << 30), np.int32)
        huge[:: 1 << 24] = 0
        lib.step(one, 0)
        lib.local(one, groups=64, group_size=256)
        before = peak()
        lib.step(huge, 1 << 24, threads=32)
        lib.local(one, groups=1 << 15, group_size=256)
        assert huge[:: 1 << 24].all() and one[0] == 1
        print(peak() - before)""")
    assert int(growth) < 4 << 20


def test_ctrl_c_stops_an_endless_kernel_and_the_next_one_is_checked():
    printed = run("""
        lib.spin(one + 1)
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.1)
        try:
            lib.spin(one, groups=8, group_size=64)
        except KeyboardInterrupt:
            try:
                lib.step(one, 0, threads=64, group_size=32)
            except anymetal.SanitizerError as error:
                print(error.findings[0].kind)""")
    assert printed == "race\n"


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_a_scatter_of_bytes_takes_at_most_four_times_their_size():
    ratio = run(
        """
        def peak():
            return next(int(line.split()[1]) for line in open("/proc/self/status") if "HWM" in line)
        x = np.ones(16 << 20, np.uint8)
        lib.scatter(x, threads=1024)
        before = peak()
        lib.scatter(x, group_size=256)
        print(1024 * (peak() - before) / len(x))
        assert (x[1024:] == 2).all()""",
        "env",
        "ANYMETAL_NUM_THREADS=1",
    )
    assert float(ratio) <= 4


RUNS_OUT = """
    x = np.zeros(64 << 20, np.uint8)
    for threads in (1 << 16, 1 << 26, 1 << 16):
        try:
            lib.scatter(x, threads=threads, group_size=256)
            print("ran")
        except RuntimeError as error:
            print(error)
        {limit}"""


def check_ran_out(printed):
    first, error, last = printed.splitlines()
    assert first == last == "ran"
    assert error.startswith("scatter(): the sanitizer has run out of memory")


@pytest.mark.skipif(sys.platform != "linux", reason="macOS does not keep to the limit")
def test_running_out_of_address_space_is_an_error():
    limit = (
        'size = int(open("/proc/self/statm").read().split()[0]) * os.sysconf("SC_PAGE_SIZE");'
        "resource.setrlimit(resource.RLIMIT_AS, (size + (24 << 20), -1))"
    )
    check_ran_out(run(RUNS_OUT.format(limit=limit)))


def test_it_stops_before_the_system_would_kill_it(tmp_path):
    """In a namespace of its own, the process is told that the system has 20 MB left."""
    (tmp_path / "meminfo").write_text("MemTotal: 8000000 kB\nMemAvailable: 20000 kB\n")
    script = 'mount --bind "$0" /proc/meminfo && exec "$@"'
    prefix = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, tmp_path / "meminfo"]
    if sys.platform != "linux" or subprocess.run([*prefix, "true"], check=False).returncode:
        pytest.skip("it needs a mount namespace")
    check_ran_out(run(RUNS_OUT.format(limit=""), *prefix))
