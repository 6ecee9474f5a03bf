"""Threads, fork, memory and exit: what the CPU back end does to the process that hosts it."""

import platform
import sys
import threading

import numpy as np
import pytest

import anymetal

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
NEW_THREADS = """
    lib = anymetal.compile_shader(SOURCE)
    before = len(os.listdir("/proc/self/task"))
    run({size}, lib)
    print(len(os.listdir("/proc/self/task")) - before)
"""


@on_linux
@pytest.mark.parametrize(("threads", "size", "new"), [(1, 2**20, 0), (5, 2**20, 4), (5, 1000, 0)])
def test_the_pool_has_the_threads_asked_for_once_it_needs_them(python, threads, size, new):
    assert int(python(NEW_THREADS.format(size=size), ANYMETAL_NUM_THREADS=threads)) == new


@on_linux
def test_the_pool_respects_the_affinity_mask(python):
    script = "    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])" + NEW_THREADS
    assert int(python(script.format(size=2**20), ANYMETAL_NUM_THREADS="")) == 0


@pytest.mark.parametrize("threads", [2, 3, 19])
def test_each_threadgroup_runs_once_however_the_work_is_shared(python, threads):
    script = """
        count = anymetal.compile_shader('''
            #include <metal_stdlib>
            using namespace metal;
            kernel void count(device atomic_uint* runs, constant uint& slow, constant uint& rounds,
                              uint group [[threadgroup_position_in_grid]]) {
              uint noise = group + 1;
              for (uint i = 0; i < (group < slow ? rounds : 0); i++) noise ^= noise << 5 ^ i;
              atomic_fetch_add_explicit(runs + group, 1, memory_order_relaxed);
              atomic_fetch_add_explicit(runs + slow, noise << 8, memory_order_relaxed);
            }''').count
        wrong = []
        def launch(seed):
            rng = np.random.default_rng(seed)
            for groups in [*(2 ** rng.uniform(1, 12, 1500)).astype(int), 65535, 65536, 200_001]:
                runs = np.zeros(groups + 1, np.uint32)
                slow, rounds = min(rng.integers(groups), 100), rng.choice([0, 10, 1000])
                count(runs, int(slow), int(rounds), groups=int(groups), group_size=1)
                if (runs & 0xFF).tolist() != [1] * groups + [0]:
                    wrong.append(groups)
        launch(0)
        (other := threading.Thread(target=launch, args=[1])).start()
        launch(2)
        other.join()
        assert not wrong
    """
    python(script, ANYMETAL_NUM_THREADS=threads)


@pytest.mark.parametrize("name", ["ANYMETAL_NUM_THREADS", "ANYMETAL_CPU_TARGET"])
def test_a_wrong_setting_is_an_error_that_names_it(python, name):
    script = "try: run()\nexcept ValueError as error: print(error)"
    assert name in python(script, **{name: "many"})


@pytest.mark.skipif(platform.machine() != "x86_64", reason="names an x86 target")
def test_an_older_target_may_be_chosen(cache, python, tmp_path):
    script = """
        from anymetal._cli import main
        with open("k.metal", "w") as file:
            file.write(SOURCE)
        assert main(["compile", "k.metal", "--target", "x86-64-v3"]) == 0
    """
    python(script, cwd=tmp_path)

    def runs(lib, **variables):
        script = f"try: run(lib={lib})\nexcept (SyntaxError, RuntimeError): print('refused')"
        return not python(script, cwd=tmp_path, **variables)

    older = {"ANYMETAL_CPU_TARGET": "x86-64"}
    precompiled = "anymetal.load_metallib('k.metallib')"
    if not runs(precompiled, ANYMETAL_CPU_TARGET=""):
        pytest.skip("this processor runs only the oldest target")
    assert not runs(precompiled, **older)
    # From source, the code that the cache has for the best target does not serve.
    assert runs(None, ANYMETAL_CPU_TARGET="")
    assert runs(None, ANYMETAL_CPU_TARGET="", ANYMETAL_COMPILER="/nowhere")
    assert not runs(None, **older, ANYMETAL_COMPILER="/nowhere")
    assert runs(None, **older)


def test_a_forked_child_compiles_and_runs_while_its_parent_is_busy(cache, python):
    script = """
        import warnings
        warnings.simplefilter("ignore")
        lib = anymetal.compile_shader(SOURCE)
        done = threading.Event()
        def keep_busy():
            while not done.is_set():
                run(2**18, lib)
        busy = threading.Thread(target=keep_busy)
        busy.start()  # the first fork comes while it compiles
        for round in range(8):
            if (child := os.fork()) == 0:
                run(2**18, lib)
                os._exit(0)
            assert os.waitpid(child, 0)[1] == 0
        done.set()
        busy.join()
    """
    python(script, ANYMETAL_NUM_THREADS=3)


def test_python_may_exit_while_other_threads_launch(python):
    python("""
        lib = anymetal.compile_shader(SOURCE)
        run(2**16, lib)
        def forever(x):
            while True:
                lib.inc(x)
        for size in [32, 2**16]:
            threading.Thread(target=forever, args=[np.zeros(size, np.int32)], daemon=True).start()
        run(2**16, lib)
    """)


def test_other_threads_run_while_a_kernel_does():
    kernel = anymetal.compile_shader(
        """#include <metal_stdlib>
        using namespace metal;
        kernel void wait(device atomic_int* flags) {
            atomic_store_explicit(flags, 1, memory_order_relaxed);
            while (!atomic_load_explicit(flags + 1, memory_order_relaxed)) {}
        }""",
        device="cpu",
    ).wait
    flags = np.zeros(2, np.int32)
    thread = threading.Thread(target=kernel, args=[flags], kwargs={"threads": 1})
    thread.start()
    while not flags[0] and thread.is_alive():
        pass
    flags[1] = 1
    thread.join()
    assert flags[0] == 1


def test_the_hosts_floating_point_mode_does_not_reach_kernels():
    import torch

    source = "kernel void k(device float* x, uint i [[thread_position_in_grid]]) { x[i] *= 0.25; }"
    kernel = anymetal.compile_shader(source, device="cpu").k
    x = np.full(2**16, 2.0**-126, np.float32)
    torch.set_flush_denormal(True)
    try:
        assert (x[:1] * np.float32(0.25)).view(np.uint32) == 0, "the mode has no effect on the host"
        kernel(x)
    finally:
        torch.set_flush_denormal(False)
    assert (x == np.float32(2.0**-128)).all()


@on_linux
def test_memory_grows_with_neither_launches_nor_the_grid_nor_dropped_libraries(python):
    python("""
        def usage():
            pages = int(open("/proc/self/statm").read().split()[1])
            kernels = open("/proc/self/maps").read().count("memfd")
            return pages, len(os.listdir("/proc/self/fd")), kernels
        def work(launches, threads, libraries):
            lib = anymetal.compile_shader(SOURCE + "kernel void idle() {}")
            x = np.zeros(32, np.int32)
            for _ in range(launches):
                lib.inc(x)
            lib.idle(threads=threads)
            for _ in range(libraries):
                run()
        work(1000, 2**20, 5)
        before = usage()
        work(10**6, (2**20, 2**11), 300)
        after = usage()
        assert after[0] - before[0] < 256 and after[1:] == before[1:], (before, after)
    """)


@on_linux
def test_many_values_of_a_constant_take_bounded_memory(python, tmp_path):
    (tmp_path / "k.metal").write_text(
        "constant int C [[function_constant(0)]]; kernel void k(device int* x) { *x = C; }"
    )
    script = """
        from anymetal._cli import main
        assert main(["compile", "k.metal", "-j1"]) == 0
        lib, x = anymetal.load_metallib("k.metallib", device="cpu"), np.zeros(1, np.int32)
        def usage_after(values):
            for value in values:
                lib.get_kernel_function("k", {"C": value})(x)
                assert x[0] == value
            pages = int(open("/proc/self/statm").read().split()[1])
            return pages, open("/proc/self/maps").read().count("memfd")
        held = lib.get_kernel_function("k", {"C": -1})
        with held.command_block():
            held.set_arg(0, x)
            before = usage_after(range(3000))
            lib.get_kernel_function("k", {"C": -1}).dispatch(1)  # it has the same bindings
        assert x[0] == -1
        after = usage_after(range(100_000))
        assert after[0] - before[0] < 256 and after[1] == before[1] < 20, (before, after)
    """
    python(script, cwd=tmp_path)
