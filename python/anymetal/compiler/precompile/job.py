"""What a build is given, and what it gives back."""

from __future__ import annotations

import importlib.machinery
import os
from typing import NamedTuple

from .. import toolchain

DEFAULT_LANGUAGE_VERSION = 320


class Job(NamedTuple):
    sources: list[str]
    defines: dict[str, str]
    include_dirs: list[str]
    fast_math: bool
    language_version: int | None  # None leaves it to the compiler
    workers: int
    inliner: str | None = None  # the path of anymetal-inline, if it is not in this package
    fatal_reads: bool = False  # whether a read out of bounds is an error even if it is dropped

    def own_folders(self, source: str) -> list[str]:
        return [os.path.abspath(folder) for folder in (os.path.dirname(source), *self.include_dirs)]

    def search_path(self, source: str) -> list[str]:
        """With the folders that the front end adds by itself: our headers', and PyTorch's."""
        folders = [*self.own_folders(source), toolchain.metal_dir()]
        torch = importlib.machinery.PathFinder.find_spec("torch")
        if torch and torch.origin:
            folders.append(os.path.join(os.path.dirname(torch.origin), "include"))
        return folders

    def portable_name(self, source: str, path: str) -> str:
        """What a library calls a file, so that its bytes do not depend on where it was built."""
        names = [os.path.relpath(path, folder) for folder in self.search_path(source)]
        inside = [name for name in names if not name.startswith(os.pardir + os.sep)]
        return inside[0] if inside else os.path.basename(path)


class Built(NamedTuple):
    data: bytes
    included: list[str]  # the files read, the sources aside
    warnings: str
