"""The library among many threads, with a compiler that dies, a full disk and half-made objects."""

import contextlib
import gc
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import anymetal
from anymetal.compiler import toolchain

ADD = """
kernel void add(device int* x, constant int& n, uint i [[thread_position_in_grid]]) { x[i] += n; }
"""


def test_16_threads_may_share_a_function_from_its_first_use(build):
    add = build(ADD).add
    together = threading.Barrier(16)

    def work(number):
        x = np.zeros(7 ** (number % 7) + number, np.int32)
        together.wait()
        for _ in range(20):
            add(x, number)
            with add.command_block():
                add.set_arg(0, x)
                add.set_arg(1, 100)
                add.dispatch(len(x))
        return set(x.tolist())

    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(work, range(16))) == [{20 * (n + 100)} for n in range(16)]


def test_a_library_may_be_dropped_while_its_work_is_queued(build):
    x = np.zeros(2**18, np.int32)
    with build("kernel void idle() {}").idle.command_block():
        for amount in [1, 2]:
            add = build(ADD).add
            add.set_arg(0, x[:])
            add.set_arg(1, amount)
            add.dispatch(len(x))
            del add
            gc.collect()
    assert (x == 3).all()


def test_python_may_exit_with_work_queued_and_a_compile_under_way(python, device, tmp_path):
    script = """
        inc = anymetal.compile_shader(SOURCE).inc
        anymetal.profile().__enter__()
        inc.command_block().__enter__()
        inc.set_arg(0, np.zeros(2**18, np.int32))
        inc.dispatch(2**18)
        started = threading.Event()
        def compile_forever():
            for number in range(10**6):
                anymetal.compile_shader(SOURCE, defines={"UNIQUE": f"{os.getpid()}_{number}"})
                started.set()
        threading.Thread(target=compile_forever, daemon=True).start()
        started.wait()
    """
    python(script, ANYMETAL_DEVICE=device)


def is_running(process):
    try:
        return ") Z" not in Path(f"/proc/{process}/stat").read_text()
    except OSError:
        return False


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("victim", ["compiler", "tool"])
@pytest.mark.parametrize("stage", ["-x c++", "ld.lld"])
def test_a_compiler_killed_midway_is_an_error_and_leaves_nothing_behind(
    cache, tmp_path, monkeypatch, victim, stage
):
    armed, note, zig = tmp_path / "armed", tmp_path / "note", tmp_path / "zig"
    kill = {"compiler": "kill -9 $PPID; exec sleep 60", "tool": "kill -9 $$"}[victim]
    zig.write_text(f"""#!/bin/sh
        case "$*" in *"{stage}"*)
          if [ -e "{armed}" ]; then cat >/dev/null; echo $$ >>"{note}"; {kill}; fi
        esac
        exec "{toolchain.zig()}" "$@"
    """)
    zig.chmod(0o755)
    monkeypatch.setenv("ANYMETAL_ZIG", str(zig))
    x = np.zeros(4, np.int32)
    armed.touch()
    add = anymetal.compile_shader(ADD).add if stage == "ld.lld" else None
    with pytest.raises(anymetal.CompileError, match=r"signal 9|status -9"):
        (add or anymetal.compile_shader(ADD).add)(x, 1)
    assert not x.any()

    deadline = time.monotonic() + 20
    while any(map(is_running, note.read_text().split())):
        assert time.monotonic() < deadline, "a tool has outlived its compiler"
        time.sleep(0.01)
    armed.unlink()
    (add or anymetal.compile_shader(ADD).add)(x, 1)
    assert (x == 1).all()
    assert {path.suffix for path in cache.iterdir()} == {".entry"}


FULL_DISK = """
import os, subprocess, sys
import numpy as np, pytest, anymetal
from anymetal._cli import main
ADD = sys.argv[1]
with open("k.metal", "w") as file:
    file.write(ADD)
with open("old.metallib", "w") as file:
    file.write("old")
with open("filling", "wb") as file:
    file.write(bytes(os.statvfs(".").f_bavail * os.statvfs(".").f_frsize - int(sys.argv[2])))

x = np.arange(10**5, dtype=np.int32)
add = anymetal.compile_shader(ADD).add
add(x, 1)
with pytest.raises(RuntimeError, match="No space left"), anymetal.capture("run.capture"):
    add(x, 1)
os.remove("run.capture")
add(x, 1)
assert set((x - np.arange(10**5)).tolist()) in ({2}, {3})  # 2 if the capture could not start
assert all(name.endswith(".entry") for name in os.listdir("cache"))

assert main(["compile", "k.metal", "--target", "cpu", "-o", "old.metallib"]) == 1
assert open("old.metallib").read() == "old"
assert sorted(os.listdir()) == ["cache", "filling", "k.metal", "old.metallib"]

os.remove("filling")
anymetal.compile_shader(ADD).add(x, 1)
os.environ["ANYMETAL_COMPILER"] = "/nowhere"
anymetal.compile_shader(ADD).add(x, 1)
"""


@pytest.mark.parametrize("room", [0, 12288])
def test_a_full_disk_stops_only_what_must_write_a_file(tmp_path, room):
    """The disk is a small tmpfs that only this test's process sees."""
    mount = 'mount -t tmpfs -o size=1m none "$0" && cd "$0" && exec "$@"'
    on_disk = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, tmp_path]
    if sys.platform != "linux" or subprocess.run([*on_disk, "true"], check=False).returncode:
        pytest.skip("needs user namespaces")
    env = {**os.environ, "ANYMETAL_CACHE_DIR": str(tmp_path / "cache"), "TMPDIR": str(tmp_path)}
    command = [*on_disk, sys.executable, "-c", FULL_DISK, ADD, str(room)]
    result = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    assert (result.returncode, result.stderr) == (
        0,
        "old.metallib: error: No space left on device\n",
    )


def test_an_object_that_was_never_initialised_raises_on_every_use(python, tmp_path):
    """Each method and property of each class is tried with a few sets of arguments."""
    script = """
        from anymetal import _core
        classes = [c for m in (anymetal, _core) for c in vars(m).values() if isinstance(c, type)]
        x = np.zeros(4, np.int32)
        def attempt(action, *arguments):
            try:
                action(*arguments)
            except Exception as error:
                return str(error)
        bare = {}
        for kind in classes:
            if not issubclass(kind, Exception):
                attempt(lambda: bare.update({kind: kind.__new__(kind)}))
        for kind, instance in bare.items():
            for name in {*dir(kind), "add"} - {"__init__", "__new__", "__class__"}:
                for arguments in [(), (x,), (0,), (0, x), ("k",)]:
                    attempt(lambda: getattr(instance, name)(*arguments))

        function = bare[anymetal.MetalShaderFunction]
        for action, *arguments in [(function, x), (repr, function), (function.set_arg, 0, x)]:
            assert "was never initialised" in attempt(action, *arguments)
        # The others cannot be made without their arguments.
        private = {c for c in bare if c.__module__ == _core.__name__}
        assert private == {_core.Function, _core.Profile}
        assert "not safe" in attempt(_core.Library.__base__.__new__, _core.Library)
    """
    python(script, cwd=tmp_path)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_spare_tools_end_with_a_host_that_is_killed(cache):
    script = f"""
import numpy, anymetal
anymetal.compile_shader({ADD!r}, device="cpu").add(numpy.zeros(4, "i4"), 1)
input()
"""

    def children(process):
        found = []
        for status in Path("/proc").glob("[0-9]*/status"):
            with contextlib.suppress(OSError):
                found += [status.parent.name] * (
                    f"\nPPid:\t{process}\n".encode() in status.read_bytes()
                )
        return found

    def wait_until(condition, complaint):
        deadline = time.monotonic() + 60
        while not (result := condition()):
            assert time.monotonic() < deadline, complaint
            time.sleep(0.1)
        return result

    def all_spares():
        tools = [tool for compiler in children(host.pid) for tool in children(compiler)]
        running = list(filter(is_running, tools))
        return len(list(cache.glob("*.entry"))) >= 5 and len(running) >= 4 and running

    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE) as host:
        spares = wait_until(all_spares, "there is no spare for some stage")
        host.kill()
    wait_until(lambda: not any(map(is_running, spares)), "a spare has outlived its host")
