"""All of torch's private API that we use. No other module imports a private name from torch.

Importing this module refuses a version of torch that it was not tested with.
"""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator, Mapping
from typing import Any

import torch

OLDEST, NEWEST = 11, 16  # releases of torch 2
REQUIREMENT = f"torch>=2.{OLDEST},<2.{NEWEST + 1}"  # as in the extra `torch`


def check_version() -> None:
    major, minor = torch.__version__.split(".")[:2]
    if major != "2" or not OLDEST <= int(minor) <= NEWEST:
        raise RuntimeError(
            f"anymetal compiles models with torch 2.{OLDEST} to 2.{NEWEST}, but this is torch "
            f"{torch.__version__}. It builds on private parts of Inductor, which change with each "
            f"release: pip install '{REQUIREMENT}'"
        )


check_version()

# ruff: noqa: E402
from torch._decomp import decomposition_table as CORE_DECOMPOSITIONS  # noqa: N812
from torch._dynamo.convert_frame import compile_lock
from torch._dynamo.utils import get_metrics_context
from torch._functorch import config as autograd_config
from torch._guards import detect_fake_mode
from torch._inductor import config as inductor_config
from torch._inductor import ir, lowering
from torch._inductor.choices import InductorChoices
from torch._inductor.codegen.common import (
    BackendFeature,
    CSEVariable,
    DeferredLine,
    DeviceCodegen,
    device_codegens,
    init_backend_registration,
)
from torch._inductor.codegen.cpp_utils import cexpr
from torch._inductor.codegen.cpp_wrapper_cpu import CppWrapperCpu
from torch._inductor.codegen.mps import (
    MetalExprPrinter,
    MetalKernel,
    MetalOverrides,
    MetalScheduling,
)
from torch._inductor.codegen.wrapper import PythonWrapperCodegen, SubgraphPythonWrapperCodegen
from torch._inductor.compile_fx import compile_fx, compile_fx_inner
from torch._inductor.decomposition import select_decomp_table
from torch._inductor.ops_handler import WrapperHandler
from torch._inductor.utils import (
    IndentedBuffer,
    get_fused_kernel_name,
    sympy_index_symbol,
    sympy_subs,
)
from torch._inductor.virtualized import OpsValue, V, ops
from torch._library.custom_ops import OPDEFS as PYTHON_OPERATORS
from torch._ops import OpOverload
from torch.utils._ordered_set import OrderedSet
from torch.utils._pytree import tree_leaves
from torch.utils._sympy.functions import FloorDiv

__all__ = [
    "CORE_DECOMPOSITIONS",
    "PYTHON_OPERATORS",
    "BackendFeature",
    "CSEVariable",
    "CppWrapperCpu",
    "DeferredLine",
    "FloorDiv",
    "IndentedBuffer",
    "InductorChoices",
    "MetalExprPrinter",
    "MetalKernel",
    "MetalOverrides",
    "MetalScheduling",
    "OpOverload",
    "OpsValue",
    "OrderedSet",
    "PythonWrapperCodegen",
    "SubgraphPythonWrapperCodegen",
    "V",
    "WrapperHandler",
    "cexpr",
    "compile_fx",
    "compile_fx_inner",
    "detect_fake_mode",
    "get_fused_kernel_name",
    "inductor_config",
    "ir",
    "lowering",
    "ops",
    "select_decomp_table",
    "sympy_index_symbol",
    "sympy_subs",
    "tree_leaves",
]

# What would take a graph away from a Metal generator, or leave it where Inductor finds it again.
_REQUIRED_SETTINGS = {
    "cpu_backend": "mps",
    "cuda_backend": "mps",
    "fx_graph_cache": False,
    "fx_graph_remote_cache": False,
    "fx_wrapper": False,
    "compile_threads": 1,  # no pool of Triton compilers
    "benchmark_fusion": False,
    "combo_kernels": False,
    "graph_partition": False,
    "max_autotune": False,
    "max_autotune_gemm": False,
    "align_random_eager": False,
    "triton.coalesce_tiling_analysis": False,
    "triton.cudagraphs": False,
    "triton.mix_order_reduction": False,
    "triton.native_matmul": False,
    "triton.nested_reduction": False,
}


def has_setting(name: str) -> bool:
    return name in inductor_config._config


class _ForThisThread:
    """An entry of Inductor's table of devices, which other threads see as it was."""

    def __init__(self, ours: Any, theirs: Any) -> None:
        self._thread, self._ours, self._theirs = threading.get_ident(), ours, theirs

    def __getattr__(self, name: str) -> Any:
        return getattr(self._ours if threading.get_ident() == self._thread else self._theirs, name)


@contextlib.contextmanager
def generator_installed(
    scheduling: type, wrapper: type, cpp_wrapper: type | None, settings: Mapping[str, Any]
) -> Iterator[None]:
    """Have Inductor write every device's kernels with these classes, and keep out of its caches."""
    required = {name: value for name, value in _REQUIRED_SETTINGS.items() if has_setting(name)}
    ours = DeviceCodegen(scheduling, wrapper, cpp_wrapper)
    with (
        compile_lock,
        autograd_config.patch(enable_autograd_cache=False, enable_remote_autograd_cache=False),
    ):
        init_backend_registration()
        before = {device: device_codegens[device] for device in ("cpu", "cuda", "mps")}
        try:
            for device, theirs in before.items():
                device_codegens[device] = _ForThisThread(ours, theirs)
            with inductor_config.patch({**settings, **required}):
                yield
        finally:
            device_codegens.update(before)


def compile_ahead_of_time(
    graph: torch.fx.GraphModule, inputs: list[Any], decompositions: dict[Any, Any]
) -> None:
    """What AOTInductor's own entry does, which takes no decompositions."""
    with (
        V.set_aot_compilation(True),
        torch._guards.compile_context(torch._guards.CompileContext(None)),
        torch._export.utils._compiling_state_context(),
        get_metrics_context(),
    ):
        compile_fx(
            graph, inputs, config_patches={"cpp_wrapper": True}, decompositions=decompositions
        )
