"""A kernel compiled for one signature, whose errors and warnings name the user's own lines."""

from __future__ import annotations

import functools
import importlib.util
import linecache
import os
import re
from collections.abc import Sequence

from .._errors import CompileError, CompileWarning, ShaderWarning
from .._library import MetalShaderLibrary, compile_quietly
from .._options import make_source
from .._warnings import warnings_of
from ..compiler.records import NEW_OUTPUTS
from .definition import Definition
from .source import Signature, Source

_LOCATION = re.compile(r"(<\w* (?:source|header|generated)>):(\d+)(?::(\d+))?")


class Program:
    def __init__(self, definition: Definition, signature: Signature, outputs_are_new: bool) -> None:
        self.source = source = Source(definition, signature)
        folders = _mlx_headers() if source.includes_mlx else []
        defines = {NEW_OUTPUTS: len(definition.outputs)} if outputs_are_new else None
        prepared = make_source(
            source.text, None, defines, folders, definition.fast_math, definition.language_version
        )
        try:
            # The signature was written from the arguments, so there is nothing to check.
            library = compile_quietly(prepared, check=False)
            self._function = MetalShaderLibrary(library).get_kernel_function(source.function_name)
        except CompileError as error:
            raise self._relocated(error) from None
        self._texts = {file: (0, None, lines, file) for file, lines in source.files.items()}
        # MLX's headers use C++17 at every version of Metal, and are not the user's to change.
        of_mlx = tuple(os.path.join(folder, "") for folder in folders)
        self.warnings = [
            CompileWarning(str(warning), *self._place_of(warning))
            for warning in warnings_of(library)
            if not (warning.filename or "").startswith(of_mlx)
        ]

    def run(self, arguments: Sequence[object], grid: Sequence[int], group: Sequence[int]) -> None:
        linecache.cache.update(self._texts)  # where a KernelWarning finds its line
        try:
            self._function(*arguments, threads=grid, group_size=group)
        except CompileError as error:  # a kernel is lowered when it first runs
            raise self._relocated(error) from None

    def _relocated(self, error: CompileError) -> CompileError:
        return CompileError(str(error), self._place_of(error))

    def _place_of(
        self, message: CompileError | ShaderWarning
    ) -> tuple[str | None, int | None, int | None, str | None]:
        in_utilities = os.path.basename(os.path.dirname(message.filename or "")) == "mlx_utilities"
        if not in_utilities or not (use := _LOCATION.search(str(message))):
            return message.filename, message.lineno, message.offset, message.text
        file, line = use[1], int(use[2])  # the call that led there is at fault
        text = "".join(self.source.files.get(file, [])[line - 1 : line])
        return file, line, int(use[3] or 1), text


# Shared by all kernels, since code written for MLX often makes its kernel anew for each call.
@functools.lru_cache(maxsize=4096)
def program_for(
    definition: Definition, signature: Signature, outputs_are_new: bool, settings: object
) -> Program:
    """`outputs_are_new` tells the sanitizer that they start unwritten. `settings` are the
    environment variables that a library reads when it is made."""
    return Program(definition, signature, outputs_are_new)


def _mlx_headers() -> list[str]:
    """Where "mlx/..." is, if MLX is installed. This does not import it."""
    spec = importlib.util.find_spec("mlx")
    folders = spec.submodule_search_locations if spec else None
    return [os.path.join(folder, "include") for folder in folders or ()]
