"""The Python side of the device: what only a Mac's torch has in `torch._C`."""

from __future__ import annotations

import ctypes
import itertools
import os
import sys
from contextlib import ExitStack
from typing import Any

import torch

from ..._capture import capture
from ..._profile import Profile, profile
from ...compiler.precompile.processors import usable_processors
from .._mps_library import Shaders


def install(library: ctypes.CDLL) -> None:
    library.anymetal_mps_name.restype = ctypes.c_char_p
    library.anymetal_mps_contents.restype = ctypes.c_void_p
    name = library.anymetal_mps_name().decode()
    shaders, tools = Shaders(), _Tools()

    def host_alias(storage: torch.UntypedStorage) -> torch.UntypedStorage:
        if storage.device.type != "mps":
            raise RuntimeError(f"expects an MPS storage, got one on {storage.device}")
        if not storage.nbytes():
            return torch.UntypedStorage()
        contents = library.anymetal_mps_contents(ctypes.c_void_p(storage.data_ptr()))
        memory: Any = (ctypes.c_char * storage.nbytes()).from_address(contents)
        memory.owner = storage
        return torch.frombuffer(memory, dtype=torch.uint8).untyped_storage()

    vars(torch._C).update(
        _has_mps=True,
        _mps_get_name=lambda: name,
        _mps_get_core_count=usable_processors,
        _mps_compileShader=shaders.compile_shader,
        _mps_loadMetalllib=shaders.load_metallib,
        _mps_loadMetallibFromPath=shaders.load_metallib,
        _mps_host_alias_storage=host_alias,
        _mps_profilerStartTrace=tools.start_profile,
        _mps_profilerStopTrace=tools.stop_profile,
        _mps_isCaptureEnabled=tools.may_capture,
        _mps_isCapturing=lambda: tools.capture is not None,
        _mps_startCapture=tools.start_capture,
        _mps_stopCapture=tools.stop_capture,
    )
    for function in vars(torch.backends.mps).values():
        if hasattr(function, "cache_clear"):
            function.cache_clear()
    torch.UntypedStorage.__new__ = staticmethod(_new_storage)
    if torch.cuda._is_compiled():  # the device has taken its place as torch's accelerator
        torch._C._cuda_getDeviceCount = torch.cuda._device_count_nvml = lambda: 0
        torch.cuda._cached_device_count = None


def _new_storage(kind: type, *args: Any, **options: Any) -> torch.UntypedStorage:
    """torch's own constructor knows only the devices that it was built with."""
    device = options.get("device")
    if device is None or torch.device(device).type != "mps":
        return torch._C.StorageBase.__new__(kind, *args, **options)
    given = args[0] if args else 0
    make = torch.empty if isinstance(given, int) else torch.tensor
    return make(given, dtype=torch.uint8, device=device).untyped_storage()


class _Tools:
    """PyTorch's hooks for Instruments and Xcode, with anymetal's tools in their place."""

    def __init__(self) -> None:
        self._profile: tuple[ExitStack, Profile] | None = None
        self.capture: ExitStack | None = None
        self._captures = itertools.count()

    def start_profile(self, mode: str, wait_until_completed: bool) -> None:
        if self._profile is None:
            stack = ExitStack()
            self._profile = stack, stack.enter_context(profile())

    def stop_profile(self) -> None:
        if self._profile is None:
            return
        (stack, result), self._profile = self._profile, None
        with stack:
            torch.mps.synchronize()
        if result.dispatches:
            print(result, file=sys.stderr)

    @staticmethod
    def may_capture() -> bool:
        return os.environ.get("MTL_CAPTURE_ENABLED") == "1"

    def start_capture(self, name: str) -> None:
        if not self.may_capture():
            raise RuntimeError("Failed to start capture: as on a Mac, set MTL_CAPTURE_ENABLED=1")
        torch.mps.synchronize()
        folder = f"{next(self._captures):04}-{name}.gputrace"  # PyTorch's name for it
        os.makedirs(folder, exist_ok=True)
        stack = ExitStack()
        stack.enter_context(capture(os.path.join(folder, "kernels.capture")))
        self.capture = stack

    def stop_capture(self) -> None:
        stack, self.capture = self.capture, None
        if stack is not None:
            stack.close()
