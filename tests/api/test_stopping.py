"""A compile ends at Ctrl-C, and when its host does."""

import os
import select
import signal
import subprocess
import sys
import textwrap

import pytest

from anymetal.compiler import toolchain

# Stands in for zig. Given the word in `stall`, it never ends, and neither does a child of its own.
# Both hold the pipe open, so its end shows that they have gone.
TOOL = """#!/bin/sh
if [ -e "$FOLDER/stall" ]; then
  case " $* " in *" $(cat "$FOLDER/stall") "*)
    exec 9>"$FOLDER/pipe"
    echo >&9
    sleep 600
    exit 1
  esac
fi
exec "$ZIG" "$@"
"""
SOURCE = """
kernel void a(device int* x, uint i [[thread_position_in_grid]]) { x[i] += 1; }
kernel void b(device int* x, uint i [[thread_position_in_grid]]) { x[i] += 2; }
"""
START = f"""
import os, signal, sys, threading
import numpy as np
import anymetal
signal.signal(signal.SIGINT, signal.default_int_handler)
SOURCE, x = {SOURCE!r}, np.zeros(3, np.int32)
"""
COMMAND = "from anymetal._cli import main; sys.exit(main(sys.argv[1:]))"
FRONT_END, LOWERING = "-emit-llvm", "-emit-obj"
PATIENCE = 120  # only a failing test waits for this long


class Host:
    def __init__(self, folder):
        self.folder, self.process = folder, None
        (folder / "k.metal").write_text(SOURCE)
        (folder / "zig").write_text(TOOL)
        (folder / "zig").chmod(0o700)
        os.mkfifo(folder / "pipe")
        self.pipe = os.open(folder / "pipe", os.O_RDONLY | os.O_NONBLOCK)

    def start(self, stall, script, *arguments):
        """Returns once a tool has stalled."""
        (self.folder / "stall").write_text(stall)
        variables = {
            "FOLDER": str(self.folder),
            "ZIG": toolchain.zig(),
            "ANYMETAL_ZIG": str(self.folder / "zig"),
            "ANYMETAL_CACHE_DIR": str(self.folder / "cache"),
            "ANYMETAL_DEVICE": "cpu",
        }
        with open(self.folder / "pipe", "wb"):
            self.process = subprocess.Popen(
                [sys.executable, "-c", START + textwrap.dedent(script), *arguments],
                cwd=self.folder,
                env={**os.environ, **variables},
                stderr=subprocess.PIPE,
                text=True,
            )
            assert self._read()

    def ends(self):
        """Its status and its complaints. All compilers share that stream, so they have ended."""
        _, complaints = self.process.communicate(timeout=PATIENCE)
        while self._read():
            pass
        return self.process.returncode, complaints

    def _read(self):
        assert select.select([self.pipe], [], [], PATIENCE)[0]
        return os.read(self.pipe, 100)


@pytest.fixture
def host(tmp_path):
    made = Host(tmp_path)
    yield made
    if made.process:
        made.process.kill()
        made.process.wait()
    os.close(made.pipe)


@pytest.mark.parametrize(
    ("stall", "call"),
    [
        (FRONT_END, "lib().a"),
        (LOWERING, "lib().a(x)"),
        (LOWERING, "lib().a.compile()"),
        (LOWERING, "anymetal._core.compile_all([lib().a, lib().b])"),
    ],
)
def test_ctrl_c_stops_a_compile_and_the_library_still_works(host, stall, call):
    script = f"""
        import functools
        lib = functools.cache(lambda: anymetal.compile_shader(SOURCE))
        try:
            {call}
        except KeyboardInterrupt:
            os.remove("stall")
        lib().a(x)
        assert x.tolist() == [1, 1, 1] and not os.path.exists("stall")
    """
    host.start(stall, script)
    host.process.send_signal(signal.SIGINT)
    assert host.ends() == (0, "")


def test_ctrl_c_ends_a_wait_for_another_threads_compile(host):
    script = """
        a = anymetal.compile_shader(SOURCE).a
        threading.Thread(target=a, args=[x], daemon=True).start()
        try:
            signal.signal(signal.SIGALRM, signal.default_int_handler)
            signal.sigwait([signal.SIGUSR1])
            signal.setitimer(signal.ITIMER_REAL, 0.2)
            a(x)
        except KeyboardInterrupt:
            sys.exit(7)
    """
    # Threads inherit the mask, so it is set before NumPy starts any.
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
    try:
        host.start(LOWERING, script)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
    host.process.send_signal(signal.SIGUSR1)
    assert host.ends() == (7, "")


def test_a_handler_may_compile_but_not_wait_for_the_compile_that_it_interrupted(host):
    script = """
        lib = anymetal.compile_shader(SOURCE)
        def handler(*_):
            os.remove("stall")
            lib.b(x)
            lib.a(x)
        signal.signal(signal.SIGINT, handler)
        try:
            lib.a(x)
        except RuntimeError as error:
            assert "handler" in str(error)
        lib.a(x)
        assert x.tolist() == [3, 3, 3]
    """
    host.start(LOWERING, script)
    host.process.send_signal(signal.SIGINT)
    assert host.ends() == (0, "")


def test_no_compiler_or_tool_outlives_a_host_that_is_killed(host):
    host.start(LOWERING, "anymetal.compile_shader(SOURCE).a.compile()")
    host.process.kill()
    assert host.ends() == (-signal.SIGKILL, "")


@pytest.mark.parametrize("jobs", ["-j1", "-j2"])
@pytest.mark.parametrize(
    ("number", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -signal.SIGKILL)]
)
def test_no_worker_or_tool_outlives_the_compile_command(host, jobs, number, status):
    host.start(LOWERING, COMMAND, "compile", "k.metal", "--target=aarch64", jobs)
    host.process.send_signal(number)
    assert host.ends() == (status, "")
    assert not (host.folder / "k.metallib").exists()
