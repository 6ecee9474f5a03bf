"""The Objective-C runtime, libdispatch and Foundation, through the programs in this folder."""

import ctypes
import os
import platform
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from anymetal import _core
from anymetal.compiler import toolchain

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="a Mac has Apple's own")

HERE = Path(__file__).parent
SOURCE = HERE.parents[2] / "csrc"
INSTALLED = Path(_core.__file__).parent
PROCESSOR = platform.machine()
ARM_ROOT = "/usr/aarch64-linux-gnu"

# What the cases that must end the process print.
LAST_WORDS = {
    "dies_of_an_uncaught_exception": r"uncaught exception 'NSInvalidArgumentException', "
    r"reason: '-\[Base missing\]: unrecognized selector",
    "dies_of_waiting_for_its_own_queue": "dispatch_sync on the queue 'mine'",
    "dies_of_an_exception_in_dispatch_sync": "'NSGenericException', reason: 'inside'",
    "dies_of_leaving_a_group_twice": "dispatch_group_leave has no",
    "dies_of_a_failed_assertion": r"(?s)^\d{4}-\d\d-\d\d [\d:.]{12} cases\[\d+:\d+\] about to "
    r"fail: 1\n.*foundation.mm:\d+\n.*'NSInternalInconsistencyException', reason: '1 is not two'",
}


def succeed(*command):
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


class Build:
    def __init__(self, folder, *options, processor=PROCESSOR, linker=("g++",)):
        zig, headers = Path(toolchain.zig()), INSTALLED / "include/sdk"
        flags = re.findall(r"(?m)^-.*", (headers / "flags.txt").read_text())
        self.folder, self.linker = folder, linker
        self.clang = [zig, "clang", f"--target={processor}-linux-gnu", "-fPIC", "-isystem", headers]
        self.clang += ["-resource-dir", zig.parent / "lib", *flags, *options]

    def link(self, name, sources, *options):
        objects = [self.folder / f"{source.parent.name}-{source.name}.o" for source in sources]
        for source, made in zip(sources, objects, strict=True):
            flags = [] if source.suffix == ".m" else ["-std=c++17"]
            flags += ["-fobjc-arc"] * (source.suffix == ".mm" and source.parent.name != "objc")
            if source.parent != HERE:
                flags += ["-I", SOURCE, "-fvisibility=hidden"]
            succeed(*self.clang, *flags, "-c", source, "-o", made)
        succeed(*self.linker, *objects, *options, "-pthread", "-ldl", "-o", self.folder / name)

    def runtime(self):
        folders = [SOURCE / "sdk" / name for name in ("objc", "dispatch", "foundation")]
        sources = [path for folder in folders for path in folder.iterdir() if path.suffix != ".h"]
        self.link("libanymetal_objc.so", [*sources, SOURCE / "core/support/cgroup.cpp"], "-shared")
        return self.folder

    def run_cases(self, libraries, *launcher, fixed_addresses=False):
        runtime = [f"-L{libraries}", "-lanymetal_objc", f"-Wl,-rpath,{libraries}"]
        self.link("libplugin.so", [HERE / "plugin.m"], "-shared", *runtime)
        if fixed_addresses:
            self.clang.append("-fno-pic")
            runtime.append("-no-pie")
        self.link("cases", [*sorted(HERE.glob("*.mm")), HERE / "manual.m"], *runtime)
        program = [*launcher, self.folder / "cases"]
        cases, failures = succeed(*program).split(), {}
        assert set(cases) > set(LAST_WORDS)
        env = {
            **os.environ,
            "LD_LIBRARY_PATH": str(self.folder),
            "TSAN_OPTIONS": "atexit_sleep_ms=0",
        }
        for case in cases:
            (self.folder / case).mkdir()
            done = subprocess.run(
                [*program, case], cwd=self.folder / case, env=env, capture_output=True, text=True,
                timeout=120, check=False,
            )  # fmt: skip
            status = -signal.SIGABRT if case in LAST_WORDS else 0
            if done.returncode != status or not re.search(LAST_WORDS.get(case, "^$"), done.stderr):
                failures[case] = f"{case} gave {done.returncode}: {done.stderr[:3000]}"
        assert not failures, "\n".join(failures.values())


@pytest.mark.parametrize(("optimisation", "fixed_addresses"), [("-O0", True), ("-O2", False)])
def test_the_cases_pass(optimisation, fixed_addresses, tmp_path):
    Build(tmp_path, optimisation).run_cases(INSTALLED / "lib", fixed_addresses=fixed_addresses)


@pytest.mark.slow
@pytest.mark.parametrize("sanitizer", ["address", "thread"])
def test_the_sanitizers_find_nothing(sanitizer, tmp_path):
    option = f"-fsanitize={sanitizer}"
    linker = ["g++", option, "-fPIC", HERE / "tsan_names.cpp"]
    build = Build(tmp_path, option, "-g1", linker=linker)
    build.run_cases(build.runtime())


@pytest.mark.skipif(PROCESSOR != "x86_64", reason="the first test has covered it")
def test_the_cases_pass_on_aarch64(tmp_path):
    lld = tmp_path / "ld.lld"
    lld.write_text(f'#!/bin/sh\nexec "{toolchain.zig()}" ld.lld "$@"\n')
    lld.chmod(0o755)
    linker = [toolchain.zig(), "clang", "--driver-mode=g++", "--target=aarch64-linux-gnu"]
    build = Build(tmp_path, "-O1", processor="aarch64", linker=[*linker, f"--ld-path={lld}"])
    build.run_cases(build.runtime(), "qemu-aarch64", "-L", ARM_ROOT)


def test_ctypes_can_send_messages():
    runtime = ctypes.CDLL(INSTALLED / "lib/libanymetal_objc.so")
    runtime.objc_getClass.restype = runtime.sel_registerName.restype = ctypes.c_void_p

    def send(receiver, selector, *arguments, result=ctypes.c_void_p):
        kinds = [ctypes.c_void_p, ctypes.c_void_p, *map(type, arguments)]
        function = ctypes.CFUNCTYPE(result, *kinds)(("objc_msgSend", runtime))
        return function(receiver, runtime.sel_registerName(selector), *arguments)

    number = send(runtime.objc_getClass(b"NSNumber"), b"numberWithDouble:", ctypes.c_double(2.5))
    assert send(send(number, b"description"), b"UTF8String", result=ctypes.c_char_p) == b"2.5"
    assert send(number, b"floatValue", result=ctypes.c_float) == 2.5
    assert runtime.objc_getClass(b"NSNothing") is None
    assert send(None, b"description") is None
