"""What the Python code of a compiled graph calls, to get its kernels and their errors."""

from __future__ import annotations

import functools
from collections.abc import Mapping

import torch

from .. import _core
from .._function import MetalShaderFunction
from .._library import compile_shader


def load_kernels(source: str, devices: Mapping[str, str]) -> dict[str, MetalShaderFunction]:
    """Each kernel, ready to run on its device."""
    # The generator has matched the arguments to the kernels.
    libraries = {
        device: compile_shader(source, device=device, check=False)
        for device in set(devices.values())
    }
    kernels = {name: libraries[on].get_kernel_function(name) for name, on in devices.items()}
    for kernel in kernels.values():
        kernel._tells_torch = False  # AOTAutograd bumps the versions of what a graph mutates
    _core.compile_all([*kernels.values()])
    return kernels


def checks_so_far(gpu: int) -> torch.cuda.Event | None:
    """The moment at which the kernel that was just launched has checked its indices."""
    if torch.cuda.is_current_stream_capturing():
        return None
    return torch.cuda.current_stream(gpu).record_event()


def raise_reports(checks: torch.cuda.Event | None, gpu: int) -> None:
    """Wait for that moment alone, so that the GPU keeps the work that was launched after it."""
    if checks is not None:
        checks.synchronize()
        kernel, operand = _empty_launch(gpu)
        kernel(operand)  # a launch raises what earlier kernels have reported


@functools.cache
def _empty_launch(gpu: int) -> tuple[MetalShaderFunction, torch.Tensor]:
    source = "kernel void raise_reports(const device void* x) {}"
    library = compile_shader(source, device=f"cuda:{gpu}")
    return library.get_kernel_function("raise_reports"), torch.empty(1, device=f"cuda:{gpu}")
