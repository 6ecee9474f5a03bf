"""Kernels of ggml and MLX for mutations.py, with the corpus's launches.

Their sizes are ones at which the sanitizer finds nothing. A changed file exists only in a temporary
folder, which comes first in the search for includes.
"""

import contextlib
import re
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np
from tests.corpus import ggml_launch as ggml
from tests.corpus import mlx_launch as mlx
from tests.corpus import packages

import anymetal


class Case(NamedTuple):
    package: str
    file: str
    functions: str  # those of the file that the launch runs, with spaces between
    launch: Callable[[np.random.Generator], object]
    instances: str = ""  # of ggml's templates, a pattern of those to compile

    @property
    def name_in_includes(self):
        return f"{mlx.KERNELS}/{self.file}" if self.package == "MLX" else self.file

    def source(self):
        folder = packages.mlx_include() if self.package == "MLX" else ggml.source("").parent
        return (folder / self.name_in_includes).read_text(encoding="utf-8")

    def bodies(self):
        """Where the functions are in the source."""
        source = self.source()
        for name in self.functions.split():
            found = list(
                re.finditer(rf"\b{name}\((?:[^;{{}}()]|\([^;{{}}]*?\))*\)[ \w]*\{{", source)
            )
            assert found, f"{self.file} has no {name}"
            for match in found:
                indent = re.match(" *", source[: match.start()].rpartition("\n")[2])[0]
                yield match.end(), source.index(f"\n{indent}}}\n", match.end())

    def run(self, source, sanitize):
        with self._compiling(source, sanitize):
            return np.asarray(self.launch(np.random.default_rng(0)), float)

    @contextlib.contextmanager
    def _compiling(self, changed, sanitize):
        compile_shader = anymetal.compile_shader
        unwanted = rf'(?m)^template \[\[host_name\("kernel_(?!{self.instances}")[^;]*;'

        def compile_changed(source, include_dirs, **options):
            if isinstance(source, Path):  # as llama.cpp compiles them
                include_dirs, options["fast_math"] = [*include_dirs, source.parent], True
                source = changed if source.name == self.file else source.read_text(encoding="utf-8")
                source = re.sub(unwanted, "", source) if self.instances else source
            # As it is, it then comes from the cache.
            folders = include_dirs if changed == self.source() else [folder, *include_dirs]
            return compile_shader(source, include_dirs=folders, sanitize=sanitize, **options)

        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, self.name_in_includes)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(changed, encoding="utf-8")
            with (
                mock.patch.object(anymetal, "compile_shader", compile_changed),
                mock.patch.object(ggml, "library", ggml.library.__wrapped__),
                mock.patch.object(mlx, "kernel", mlx.kernel.__wrapped__),
            ):
                yield


def _floats(rng, *shape, dtype=np.float32):
    return rng.standard_normal(shape).astype(dtype)


def _tensor(rng, kind, *shape):
    if kind in ("f32", "f16"):
        return ggml.plain(_floats(rng, *shape, dtype=np.float32 if kind == "f32" else np.float16))
    # A block is a scale of type half, and 32 numbers. Only the shape of `values` is read.
    blocks = rng.integers(0, 256, (np.prod(shape) // 32, {"q4_0": 18, "q8_0": 34}[kind]), np.uint8)
    blocks[:, :2] = _floats(rng, len(blocks), 1, dtype=np.float16).view(np.uint8)
    data = blocks.view(f"V{blocks.shape[1]}").reshape(*shape[:-1], -1)
    return ggml.Tensor(kind, data, np.empty(shape))


def _causal_mask(rng, queries, keys):
    mask = _tensor(rng, "f16", queries, keys)
    mask.values[~np.tri(queries, keys, keys - queries, bool)] = -np.inf
    mask.values[:, :64] = -np.inf
    return mask


def _product(launch, kind, m, n, k):
    return lambda rng: launch("cpu", _tensor(rng, kind, n, k), _tensor(rng, "f32", 1, m, k))


def _flash_attention(rng):
    q, k, v = _tensor(rng, "f32", 2, 16, 64), *(_tensor(rng, "f16", 2, 256, 64) for _ in "kv")
    return ggml.flash_attention("cpu", q, k, v, _causal_mask(rng, 16, 256))


def _soft_max(rng):
    return ggml.soft_max("cpu", _tensor(rng, "f32", 3, 300), _causal_mask(rng, 3, 300))


def _sdpa_vector(rng):
    q, k, v = _floats(rng, 2, 2, 64), _floats(rng, 2, 77, 64), _floats(rng, 2, 77, 64)
    return mlx.sdpa_vector("cpu", q, k, v, causal=True)


def _quantised_matvec(rng):
    w, affine = rng.integers(0, 2**32, (16, 128), np.uint32), _floats(rng, 2, 16, 16)
    return mlx.quantised_matvec("cpu", _floats(rng, 2, 1024), w, *affine, 64, 4)


def _scan(shape, axis):
    return lambda rng: mlx.scan(
        "cpu", _floats(rng, *shape).cumsum(axis), "CumMax", axis, True, False
    )


def _reduce(axis):
    return lambda rng: mlx.reduce("cpu", _floats(rng, 77, 1003), "Sum", axis)


def _gemm(rng):
    return mlx.gemm("cpu", _floats(rng, 70, 83), _floats(rng, 83, 45), (32, 32, 16, 2, 2))


CASES = {
    "soft_max": Case("ggml", "softmax.metal", "kernel_soft_max", _soft_max, "soft_max_f16"),
    "argmax_f32": Case("ggml", "misc.metal", "kernel_argmax_f32",
                       lambda rng: ggml.argmax("cpu", _tensor(rng, "f32", 3, 100)), "argmax"),
    "mul_mv_q4_0": Case("ggml", "mul_mv.metal", "mul_vec_q_n_f32_impl",
                        _product(ggml.mul_mv, "q4_0", 2, 16, 1056), "none"),
    "mul_mv_q8_0": Case("ggml", "mul_mv.metal",
                        "kernel_mul_mv_q8_0_f32_impl helper_mv_reduce_and_write",
                        _product(ggml.mul_mv, "q8_0", 2, 16, 1056), "none"),
    "mul_mv_ext": Case("ggml", "mul_mv.metal", "kernel_mul_mv_ext_q4_f32_impl",
                       _product(ggml.mul_mv_ext, "f16", 2, 18, 256), "mul_mv_ext_f16_f32_r1_2"),
    "mul_mm": Case("ggml", "mul_mm.metal", "kernel_mul_mm",
                   _product(ggml.mul_mm, "f16", 45, 72, 96), "mul_mm_f16_f32"),
    "flash_attn_ext": Case("ggml", "fa_common.metal", "kernel_flash_attn_ext_impl",
                           _flash_attention, "flash_attn_ext_f16_dk64_dv64"),
    "sdpa_vector": Case("MLX", "sdpa_vector.h", "sdpa_vector", _sdpa_vector),
    "qmv_fast": Case("MLX", "quantized.h", "qmv_fast_impl", _quantised_matvec),
    "contiguous_scan": Case("MLX", "scan.h", "contiguous_scan", _scan((1, 2, 4999), 2)),
    "strided_scan": Case("MLX", "scan.h", "strided_scan", _scan((2, 77, 45), 1)),
    "all_reduce": Case("MLX", "reduction/reduce_all.h", "all_reduce", _reduce(None)),
    "row_reduce": Case("MLX", "reduction/reduce_row.h", "threadgroup_reduce row_reduce_simple",
                       _reduce(1)),
    "col_reduce": Case("MLX", "reduction/reduce_col.h", "col_reduce_looped", _reduce(0)),
    "steel_gemm": Case("MLX", "steel/gemm/kernels/steel_gemm_fused.h", "gemm", _gemm),
}  # fmt: skip
