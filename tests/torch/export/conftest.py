"""Builds exported models into one C++ program, and talks to it. driver.cpp has the protocol."""

import os
import platform
import struct
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

import anymetal

# In the order of at::ScalarType. Those that no test uses have no name.
DTYPES = "uint8 int8 int16 int32 int64 float16 float32 float64 - complex64 - bool - - - bfloat16"

PROJECT = """
cmake_minimum_required(VERSION 3.20)
project(driver CXX)
add_executable(driver [==[{driver}]==])
target_include_directories(driver PRIVATE .)
target_compile_definitions(driver PRIVATE GET_KERNEL_FUNCTION="{symbol}")
target_link_options(driver PRIVATE -Wl,--wrap={symbol})
foreach(name {names})
  add_subdirectory("${{name}} (it's é)" ${{name}})
  target_compile_options(${{name}} PRIVATE -Wall -Werror)
  target_link_libraries(driver PRIVATE ${{name}})
endforeach()
"""


def numbers(*values):
    return struct.pack(f"<{len(values)}q", *values)


def counted(data):
    return numbers(len(data)) + data


class Process:
    """The program, with no compiler, no Python and nowhere to write."""

    def __init__(self, project, pipes):
        self.torch, self.project, self.pipes = sys.modules["torch"], project, pipes
        self.kernels_made = self.inputs_afterwards = None

    def run(self, name, *inputs, weights=None, threads=1):
        weights = weights or self.project.folder_of(name) / f"{name}.weights"
        request = counted(name.encode()) + counted(os.fsencode(weights))
        self.pipes.stdin.write(request + numbers(threads, len(inputs)))
        self.pipes.stdin.write(b"".join(map(self.packed, inputs)))
        self.pipes.stdin.flush()
        error, self.kernels_made = self.read_bytes().decode(), self.read_number()
        outputs, self.inputs_afterwards = self.read_tensors(), self.read_tensors()
        if error:
            raise RuntimeError(error)
        return outputs

    def packed(self, tensor):
        whole = self.torch.empty(0, dtype=self.torch.uint8).set_(tensor.untyped_storage().cpu())
        return (
            numbers(DTYPES.split().index(str(tensor.dtype).removeprefix("torch.")))
            + counted(str(tensor.device).encode())
            + counted(whole.numpy().tobytes())
            + numbers(tensor.dim(), *tensor.shape, tensor.dim(), *tensor.stride())
            + numbers(tensor.storage_offset())
        )

    def read_number(self):
        data = self.pipes.stdout.read(8)
        assert data, f"the program ended with {self.pipes.wait()}"
        return struct.unpack("<q", data)[0]

    def read_bytes(self):
        return self.pipes.stdout.read(self.read_number())

    def read_tensors(self):
        return [self.read_tensor() for _ in range(self.read_number())]

    def read_tensor(self):
        if (code := self.read_number()) < 0:
            return None
        dtype = getattr(self.torch, DTYPES.split()[code])
        shape = [self.read_number() for _ in range(self.read_number())]
        if data := bytearray(self.read_bytes()):
            return self.torch.frombuffer(data, dtype=dtype).reshape(shape)
        return self.torch.empty(shape, dtype=dtype)


class Project:
    def __init__(self, folder, processes):
        self.folder, self.processes, self.names = folder, processes, []

    def folder_of(self, name):
        return self.folder / f"{name} (it's é)"

    def add(self, name, program, **options):
        """One target is enough for most tests."""
        options.setdefault("targets", "x86-64" if platform.machine() == "x86_64" else "aarch64")
        anymetal.torch.export(program, self.folder_of(name), name=name, **options)
        self.names.append(name)

    def build(self, *options):
        core = Path(anymetal.get_include()).parent / "lib" / "libanymetal.so"
        symbols = subprocess.check_output(["nm", "-D", core], text=True).split()
        (symbol,) = (each for each in symbols if "Library17getKernelFunction" in each)
        driver, names = Path(__file__).with_name("driver.cpp"), " ".join(self.names)
        lists = PROJECT.format(driver=driver, symbol=symbol, names=names)
        (self.folder / "CMakeLists.txt").write_text(lists)
        lines = [f'#include "{name}.hpp"' for name in self.names]
        lines.append("#define EACH_MODEL(X) " + " ".join(f"X({name})" for name in self.names))
        (self.folder / "models.h").write_text("\n".join(lines) + "\n")

        env = {**os.environ, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
        env.pop("MAKEFLAGS", None)  # those of the make that runs the tests
        for arguments in (["-B", "build", *options], ["--build", "build"]):
            subprocess.run(["cmake", *arguments], cwd=self.folder, env=env, check=True)
        return self

    def start(self):
        hidden = ["PATH", "HOME", "TMPDIR", "ANYMETAL_COMPILER", "ANYMETAL_CACHE_DIR"]
        env = dict.fromkeys(hidden, "/dev/null/nowhere")
        env["LD_LIBRARY_PATH"] = os.environ.get("LD_LIBRARY_PATH", "")  # a GPU's driver
        pipes = subprocess.Popen(
            [self.folder / "build" / "driver"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=env,
        )
        return Process(self, self.processes.enter_context(pipes))


@pytest.fixture(scope="module")
def empty_project(tmp_path_factory):
    if sys.platform != "linux":
        pytest.skip("the program counts kernels with an option of the GNU linker")
    with ExitStack() as processes:
        yield Project(tmp_path_factory.mktemp("export"), processes)
