"""Drives the compiler's stages, and calls their output, without the core."""

import itertools
import math
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from anymetal.compiler import cpu, frontend, specialise, toolchain
from anymetal.compiler.cpu import abi
from anymetal.compiler.records import LaneLayout

ROWS = LaneLayout(32, True)
ARM_LIBC = "/usr/aarch64-linux-gnu"
NEEDED_FLAG = {"x86-64": "sse2", "x86-64-v3": "avx2", "x86-64-v4": "avx512vl"}
_OPTIONS = {"defines": {}, "include_dirs": [], "fast_math": False, "language_version": 320}


def library_of(source):
    return frontend.compile_source(source.encode(), "shader.metal", _OPTIONS)


def specialised(source, name):
    library = library_of(source)
    return specialise.specialise(library.ir, library.reflection, name, {}, "cpu")


def streaming_plans(source, name, target="x86-64-v4"):
    """Those of the kernel's loops that get a quick version, in order."""
    done = cpu._run_passes(
        specialised(source, name).ir, cpu.TARGETS[target], ROWS, cpu.Policy.CHECK
    )
    return list(done.streaming.values())


def run_for_target(target, function, *args):
    """Calls a test module's function in a new process, whose kernels use that level of x86."""
    if NEEDED_FLAG[target] not in Path("/proc/cpuinfo").read_text().split():
        pytest.skip(f"this processor lacks {target}")
    script = f"import {function.__module__} as module; module.{function.__name__}(*{args!r})"
    settings = os.environ | {"ANYMETAL_CPU_TARGET": target}
    subprocess.run(
        [sys.executable, "-c", script], check=True, env=settings, cwd=Path(__file__).parents[2]
    )


def dispatch_record(buffers, threads, group, threadgroup_offsets=(), constants=0):
    """Every buffer and threadgroup parameter is said to be huge, so each bounds check passes."""
    return abi.DISPATCH.pack(
        buffers=buffers,
        lengths=[2**40] * 31,
        threadgroupOffsets=threadgroup_offsets,
        threadgroupLengths=[2**15] * 31,
        threads=threads,
        groups=[-(-t // g) for t, g in zip(threads, group, strict=True)],
        groupSize=group,
        version=abi.VERSION,
        constants=constants,
    )


def runs(threads, group):
    """The record and the lane layout of each threadgroup, by the rules of abi.h."""
    for first in itertools.product(
        *(range(-(-t // g)) for t, g in zip(threads, group, strict=True))
    ):
        x, y, z = size = [min(g, t - i * g) for i, g, t in zip(first, group, threads, strict=True)]
        row = 32 if x % 32 == 0 or y * z == 1 else 0
        if not row and 32 % x == 0 and (y % (32 // x) == 0 or z == 1):
            row = x
        yield (
            abi.RUN.pack(first=first, count=1, size=size),
            LaneLayout(row, math.prod(size) % 32 == 0),
        )


def build_arm_runner(folder):
    runner, source = folder / "run_kernels", Path(__file__).with_name("run_kernels.c")
    macros = {"EXCHANGE_BYTES": abi.EXCHANGE.size, "LANE_BYTES": abi.LANE.size}
    text = source.read_text()
    for struct, field in re.findall(r"\b(ACCESS|DISPATCH|EXCHANGE|LANE)_([a-z]\w*)", text):
        macros[f"{struct}_{field}"] = getattr(abi, struct).offset(field)
    macros |= {
        name: abi.enumerator("Action", name) for name in re.findall(r"action .= (k\w+)", text)
    }
    flags = [f"-D{name}={value}" for name, value in macros.items()]
    toolchain.output(
        ["cc", "-target", "aarch64-linux-gnu", "-O1", *flags, str(source), "-o", str(runner)]
    )
    return runner


class ArmKernel:
    """Called as a MetalShaderFunction is, but runs NEON code under qemu."""

    def __init__(self, source, name, runner, folder):
        self.kernel = specialised(source, name)
        self.runner = runner
        self.folder = folder

    def __call__(self, *args, threads, group_size=None, threadgroup_memory=None):
        threads = (*threads, 1, 1)[:3]
        group = (*(group_size or [min(threads[0], 1024)]), 1, 1)[:3]
        memory, command, libraries = bytearray(2048), [], {}

        def place(data):
            memory.extend(bytes(-len(memory) % 64) + data)
            return len(memory) - len(data)

        starts = [place(np.asarray(arg).tobytes()) for arg in args]
        sizes = [self.kernel.facts["threadgroup_bytes"], *(threadgroup_memory or {}).values()]
        record = dispatch_record(starts, threads, group, list(itertools.accumulate(sizes))[:-1])
        memory[: len(record)] = record
        for run, layout in runs(threads, group):
            if layout not in libraries:
                libraries[layout] = self.folder / f"kernel{len(libraries)}.so"
                image = cpu.lower(self.kernel.ir, "aarch64", layout, "linux").image
                libraries[layout].write_bytes(image)
            command += [libraries[layout], str(place(run))]
        file = self.folder / "memory"
        file.write_bytes(memory + bytes(8192))  # lanes that are off may read on in a huge buffer
        emulator = ["qemu-aarch64", "-L", ARM_LIBC, self.runner]
        subprocess.run([*emulator, file, *command], check=True, timeout=120)
        result = file.read_bytes()
        for arg, start in zip(args, starts, strict=True):
            if isinstance(arg, np.ndarray):
                arg[...] = np.frombuffer(result, arg.dtype, arg.size, start).reshape(arg.shape)
