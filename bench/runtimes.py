"""anymetal and the OpenCL runtimes, behind one interface."""

import functools
import importlib.util
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import twins
from workload import Workload

if TYPE_CHECKING:
    import pyopencl

OURS = "anymetal"
POCL = "PoCL"
INTEL = "Intel OpenCL"


class Launch(NamedTuple):
    run: Callable[[], object]  # returns when the kernel has finished
    read: Callable[[], np.ndarray]


class Anymetal:
    def __init__(self, sanitize: bool = False) -> None:
        import anymetal

        self.compile = functools.partial(anymetal.compile_shader, sanitize=sanitize)
        self.version = getattr(anymetal, "__version__", "")

    def prepare(self, source: str, name: str, work: Workload) -> Launch:
        kernel = getattr(self.compile(twins.metal(source, name), device="cpu"), name)
        args, threads, group = (work.args[0].copy(), *work.args[1:]), work.threads, work.group
        return Launch(lambda: kernel(*args, threads=threads, group_size=group), lambda: args[0])


class OpenCL:
    def __init__(self, device: "pyopencl.Device") -> None:
        import pyopencl as cl

        warnings.simplefilter("ignore", cl.CompilerWarning)  # Intel's logs every build
        self.context = cl.Context([device])
        self.queue = cl.CommandQueue(self.context)
        self.version = device.driver_version

    def prepare(self, source: str, name: str, work: Workload, typed: bool = False) -> Launch:
        """Unless `typed`, pyopencl works out the type of each scalar again on every launch."""
        import pyopencl as cl

        kernel = cl.Kernel(cl.Program(self.context, twins.opencl(source, name)).build(), name)
        if typed:
            kernel.set_scalar_arg_dtypes([None if arg.ndim else arg.dtype for arg in work.args])
        args = [
            cl.Buffer(self.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=arg) if arg.ndim else arg
            for arg in work.args
        ]
        queue, threads, group = self.queue, work.threads, work.group

        def read() -> np.ndarray:
            out = np.empty_like(work.args[0])
            cl.enqueue_copy(queue, out, args[0])
            return out

        return Launch(lambda: kernel(queue, threads, group, *args).wait(), read)


Runtime = Anymetal | OpenCL


def peer_devices() -> dict[str, "pyopencl.Device"]:
    if not importlib.util.find_spec("pyopencl"):
        return {}
    import pyopencl as cl

    try:
        platforms = cl.get_platforms()
    except cl.Error:
        return {}
    short = {"Portable Computing Language": POCL, "Intel(R) OpenCL": INTEL}
    found = {
        short.get(platform.name, platform.name): device
        for platform in platforms
        for device in platform.get_devices()
        if device.type & cl.device_type.CPU
    }
    return dict(sorted(found.items()))


def open_runtime(name: str) -> Runtime:
    return Anymetal() if name == OURS else OpenCL(peer_devices()[name])
