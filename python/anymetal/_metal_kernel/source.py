"""Writes the shader around a kernel's body."""

from __future__ import annotations

import re
from typing import NamedTuple

from .definition import Definition
from .dtypes import METAL_NAMES

# How an input is declared.
SCALAR, SMALL, LARGE = "constant {}&", "constant {}*", "device {}*"
_LEAST_LARGE = 8

_LAYOUT_TYPES = {"shape": "int*", "strides": "int64_t*", "ndim": "int&"}

_ATTRIBUTES = {
    **dict.fromkeys(
        (
            *("thread_position_in_grid", "thread_position_in_threadgroup"),
            *("threadgroup_position_in_grid", "threadgroups_per_grid", "threads_per_grid"),
            *("threads_per_threadgroup", "dispatch_threads_per_threadgroup"),
            *("grid_origin", "grid_size"),
        ),
        "uint3",
    ),
    **dict.fromkeys(
        (
            *("thread_index_in_threadgroup", "threads_per_simdgroup", "thread_execution_width"),
            *("thread_index_in_simdgroup", "simdgroup_index_in_threadgroup"),
            *("simdgroups_per_threadgroup", "dispatch_simdgroups_per_threadgroup"),
            *("thread_index_in_quadgroup", "quadgroup_index_in_threadgroup"),
            *("quadgroups_per_threadgroup", "dispatch_quadgroups_per_threadgroup"),
        ),
        "uint",
    ),
}

_OUR_UTILITIES = "<mlx_utilities/all.h>"
_MLX_UTILITIES = '"mlx/backend/metal/kernels/utils.h"'


class Signature(NamedTuple):
    """All that a call adds to the source."""

    inputs: tuple[tuple[str, str], ...]  # the dtype of each, and how it is declared
    outputs: tuple[str, ...]  # dtypes
    template: tuple[tuple[str, str, str], ...]  # the kind, name and value of each parameter


def declaration_for(dimensions: int, elements: int) -> str:
    return SCALAR if dimensions == 0 else SMALL if elements < _LEAST_LARGE else LARGE


class Source:
    def __init__(self, definition: Definition, signature: Signature) -> None:
        self.function_name = f"custom_kernel_{definition.name}"
        # MLX's other headers include its utilities, which would clash with ours.
        self.includes_mlx = bool(re.search(r'(?m)^\s*#\s*include\s*["<]mlx/', definition.header))
        # For each input, which of its shape, strides and ndim follow it. As in MLX, any mention in
        # the body counts, also one in a comment or in a longer name.
        self.layouts = [
            [part for part in _LAYOUT_TYPES if f"{name}_{part}" in definition.body]
            if declaration != SCALAR
            else []
            for name, (_, declaration) in zip(definition.inputs, signature.inputs, strict=True)
        ]
        parts = [
            ("generated", f"#include {_MLX_UTILITIES if self.includes_mlx else _OUR_UTILITIES}"),
            ("header", definition.header),
            ("generated", self._head(definition, signature)),
            ("source", definition.body),
            ("generated", "}\n" + self._instantiation(signature)),
        ]
        # The user's lines count from the start of their own text, and ours from that of the whole.
        self.files: dict[str, list[str]] = {}
        whole: list[str] = []
        for part, text in parts:
            file, is_ours = f"<{definition.name} {part}>", part == "generated"
            lines = re.split(r"\r\n|\r|\n", text)
            self.files[file] = whole if is_ours else lines
            whole += [f'#line {len(whole) + 2 if is_ours else 1} "{file}"', *lines]
            if text.rstrip(" \t").endswith("\\"):  # it would take in the next directive
                whole.append("")
        self.text = "\n".join(whole)

    def _head(self, definition: Definition, signature: Signature) -> str:
        buffers = []
        for name, (dtype, declaration), layout in zip(
            definition.inputs, signature.inputs, self.layouts, strict=True
        ):
            buffers.append(f"const {declaration.format(METAL_NAMES[dtype])} {name}")
            buffers += [f"const constant {_LAYOUT_TYPES[part]} {name}_{part}" for part in layout]
        output = "device atomic<{}>* {}" if definition.atomic_outputs else "device {}* {}"
        for name, dtype in zip(definition.outputs, signature.outputs, strict=True):
            buffers.append(output.format(METAL_NAMES[dtype], name))

        parameters = [f"{buffer} [[buffer({index})]]" for index, buffer in enumerate(buffers)]
        parameters += [
            f"{_ATTRIBUTES[name]} {name} [[{name}]]"
            for name in sorted(_ATTRIBUTES)
            if name in definition.body
        ]
        head = f"[[kernel]] void {self.function_name}(\n  " + ",\n  ".join(parameters) + ") {"
        if not signature.template:
            return head
        template = ", ".join(f"{kind} {name}" for kind, name, _ in signature.template)
        return f"template <{template}>\n{head}"

    def _instantiation(self, signature: Signature) -> str:
        if not signature.template:
            return ""
        name = self.function_name
        instance = f"{name}<{', '.join(value for _, _, value in signature.template)}>"
        return f'template [[host_name("{name}")]] [[kernel]] decltype({instance}) {instance};\n'
