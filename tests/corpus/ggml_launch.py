"""Launches the ggml kernels that the benchmarks time alone. Its own host runs the others."""

import functools
import re
from math import ceil, log2
from typing import NamedTuple

import numpy as np

import anymetal

from . import packages


class Tensor(NamedTuple):
    kind: str  # as in a kernel's name: "f16", "q4_K"
    data: np.ndarray  # its last axis counts blocks, each of which is one element of a void type
    values: np.ndarray


def plain(array):
    kinds = {"float32": "f32", "float16": "f16", "bfloat16": "bf16", "int32": "i32"}
    return Tensor(kinds[array.dtype.name], array, array)


def random_tensor(rng, kind, *shape):
    if kind == "bf16":
        import ml_dtypes

        return plain(rng.standard_normal(shape).astype(ml_dtypes.bfloat16))
    if kind in ("f32", "f16"):
        return plain(rng.standard_normal(shape).astype(f"float{kind[1:]}"))
    count = np.prod(shape)
    blocks, values = random_blocks(rng, kind, count)
    data = blocks[: count // values.shape[1]].view(f"V{blocks.shape[1]}")
    return Tensor(kind, data.reshape(*shape[:-1], -1), values.flat[:count].reshape(shape))


def random_blocks(rng, kind, count):
    """gguf cannot encode most types, so this keeps random bytes that decode to modest numbers."""
    import gguf

    code = gguf.GGMLQuantizationType[kind.upper()]
    length, size = gguf.GGML_QUANT_SIZES[code]
    blocks = np.empty((0, size), np.uint8)
    while len(blocks) * length < count:
        drawn = rng.integers(0, 256, (4096, size), np.uint8)
        with np.errstate(all="ignore"):
            largest = np.abs(gguf.dequantize(drawn, code)).max(axis=1)
        blocks = np.concatenate([blocks, drawn[(largest > 1) & (largest < 16)]])
    return blocks, gguf.dequantize(blocks, code)


def source(unit):
    """A unit whose name ends in `_tensor` is that file's build for Metal 4 tensors."""
    return packages.ggml() / "ggml-metal/kernels" / f"{unit.removesuffix('_tensor')}.metal"


@functools.cache
def library(device, unit):
    folders = [packages.ggml(), packages.ggml() / "ggml-metal"]
    defines, version = {"GGML_METAL_HAS_BF16": True}, None
    if unit.endswith("_tensor"):
        defines["GGML_METAL_HAS_TENSOR"], version = True, "4.0"
    return anymetal.compile_shader(
        source(unit), device=device, include_dirs=folders, defines=defines, language_version=version
    )


@functools.cache
def _interface():
    return (packages.ggml() / "ggml-metal/ggml-metal-impl.h").read_text()


def _macro(name):
    return int(re.search(rf"#define {name} +(\d+)", _interface())[1])


def _layout(**tensors):
    """In ggml, `ne12` and `nb12` are source 1's extent and stride in its third-fastest axis."""
    fields = {}
    for name, tensor in tensors.items():
        index = name.removeprefix("src").removeprefix("dst")
        extents = [*tensor.values.shape[::-1], 1, 1, 1]
        strides = [*tensor.data.strides[::-1], *[tensor.data.nbytes] * 3]
        for axis in range(4):
            fields |= {f"ne{index}{axis}": extents[axis], f"nb{index}{axis}": strides[axis]}
    return fields


def _constants(family, **values):
    return {f"FC_{family}_{name}": value for name, value in values.items()}


def _launch(device, unit, name, fields, arrays, constants=None, **sizes):
    """Each kernel's first parameter is a struct. It takes those of `fields` that it declares."""
    fn = library(device, unit).get_kernel_function(f"kernel_{name}", constants)
    body = re.search(rf"\{{([^{{}}]*)\}} {fn.parameters[0].type};", _interface())[1]
    struct = {field: fields[field] for field in re.findall(r"(\w+)(?:\[\d+\])?;", body)}
    arrays = [x.data.view(np.uint8) if isinstance(x, Tensor) else x for x in arrays]
    if all(parameter.address_space != "threadgroup" for parameter in fn.parameters):
        sizes.pop("threadgroup_memory", None)
    fn(struct, *arrays, **sizes)


def _output(*shape, dtype=np.float32):
    return plain(np.full(shape, np.nan, dtype))


def _slopes(heads, max_bias):
    power = 1 << int(log2(heads))
    m0, m1 = 2 ** (-max_bias / power), 2 ** (-max_bias / 2 / power)
    return {"max_bias": max_bias, "m0": m0, "m1": m1, "n_head_log2": power}


def _product(w, x):
    """The output and fields of (batches, m, k) times the transpose of (n, k)."""
    out = _output(*x.values.shape[:-1], len(w.values))
    return out, _layout(src0=w, src1=x, dst=out) | {"r2": len(x.values), "r3": 1}


# The tables that these kernels copy to threadgroup memory.
_TABLE_BYTES = {"iq2_xxs": 2176, "iq2_xs": 4224, "iq3_xxs": 1152, "iq3_s": 2048}
_TABLE_BYTES |= dict.fromkeys(["iq4_nl", "iq4_xs", "mxfp4"], 128)


def mul_mv(device, w, x):
    out, fields = _product(w, x)
    (batches, m, k), n = x.values.shape, len(w.values)
    name = f"mul_mv_{w.kind}_{x.kind}"
    if w.kind in ("f32", "f16", "bf16"):
        name, rows, simdgroups = name + "_4" * (k % 4 == 0), 2, min(4, ceil(k / 128))
    else:
        rows, simdgroups = (_macro(f"N_{what}_{w.kind.upper()}") for what in ("R0", "SG"))
    # For these types the SIMD groups of a threadgroup share their rows.
    shared = w.kind in ("f32", "f16", "bf16", "q8_0")
    per_group = rows if shared else rows * simdgroups
    constants = _constants("mul_mv", nsg=simdgroups, ne12=batches, r2=batches, r3=1, split=False)
    sizes = {"groups": (ceil(n / per_group), m, batches), "group_size": (32, simdgroups)}
    sizes["threadgroup_memory"] = 128 * rows if shared else _TABLE_BYTES.get(w.kind, 0)
    _launch(device, "mul_mv", name, fields | {"nr0": rows}, [w, x, out], constants, **sizes)
    return out.values


def mul_mv_ext(device, w, x):
    """The kernel for a few rows of `x`, here two, in which 16 lanes share a row of `w`."""
    out, fields = _product(w, x)
    (batches, m, _), n = x.values.shape, len(w.values)
    constants = _constants("mul_mv", nsg=2, nxpsg=16, ne12=batches, r2=batches, r3=1)
    sizes = {"groups": (ceil(n / 4), ceil(m / 2), batches), "group_size": (32, 2)}
    name = f"mul_mv_ext_{w.kind}_{x.kind}_r1_2"
    _launch(device, "mul_mv", name, fields, [w, x, out], constants, **sizes)
    return out.values


def soft_max(device, x, mask):
    out = _output(*x.values.shape)
    fields = _layout(src0=x, src1=mask, dst=out) | _slopes(1, 0.0) | {"scale": 1.0}
    sizes = {"groups": len(x.values), "group_size": 128, "threadgroup_memory": 128}
    _launch(device, "softmax", f"soft_max_{mask.kind}", fields, [x, mask, x, out], **sizes)
    return out.values


def argmax(device, x):
    out = plain(np.zeros(len(x.values), np.int32))
    sizes = {"groups": len(x.values), "group_size": 128, "threadgroup_memory": 256}
    _launch(device, "misc", "argmax_f32", _layout(src0=x), [x, out], **sizes)
    return out.values


def mul_mm(device, w, x, unit="mul_mm"):
    out, fields = _product(w, x)
    (batches, m, k), n = x.values.shape, len(w.values)
    height = 128 if unit == "mul_mm_tensor" else 32
    edges = {"bc_inp": k % 32 != 0, "bc_out": n % 64 != 0 or m % height != 0}
    constants = _constants("mul_mm", ne12=batches, ne13=1, r2=batches, r3=1, **edges)
    sizes = {"groups": (ceil(m / height), ceil(n / 64), batches), "group_size": (32, 4)}
    sizes["threadgroup_memory"] = 4096 if height == 128 else 8192 if edges["bc_out"] else 6144
    _launch(device, unit, f"mul_mm_{w.kind}_{x.kind}", fields, [w, x, out], constants, **sizes)
    return out.values


def mul_mm_id(device, w, x, chosen, unit="mul_mm"):
    """Each token of (tokens, 1, k) times the transposes of its `chosen` of (experts, n, k)."""
    (experts, n, k), (tokens, used) = w.values.shape, chosen.shape
    out, counts = _output(tokens, used, n), np.bincount(chosen.ravel(), minlength=experts)
    # What another kernel lists: for each expert, the places in `chosen` that name it.
    places = np.zeros((experts, tokens), np.int32)
    for expert, count in enumerate(counts):
        places[expert, :count] = np.flatnonzero(chosen == expert)
    fields = _layout(src0=w, src1=x, src2=plain(chosen), dst=out) | {"r2": 1, "r3": 1}
    constants = _constants("mul_mm", bc_inp=k % 32 != 0, id_amax=False)
    sizes = {"groups": (ceil(tokens / 32), ceil(n / 64), experts), "group_size": 128}
    arrays = [w, x, *(a.astype(np.int32).view(np.uint8) for a in (counts, places)), out, x]
    name = f"mul_mm_id_{w.kind}_{x.kind}"
    _launch(device, unit, name, fields, arrays, constants, threadgroup_memory=8192, **sizes)
    return out.values


class _Attention:
    """What flash attention's kernels need. Inputs are (heads, length, width)."""

    def __init__(self, device, q, k, v, mask, keys_per_step):
        self.device, (self.heads, self.queries, self.width) = device, q.values.shape
        self.out = _output(self.queries, self.heads, self.width)
        f = _layout(src0=q, src1=k, src2=v, src3=mask, dst=self.out) | _slopes(self.heads, 0.0)
        strides = {"ns10": f["nb11"] // f["nb10"], "ns20": f["nb21"] // f["nb20"]}
        self.fields = f | strides | {
            "ne_12_2": f["ne12"], "ne_12_3": 1, "scale": self.width**-0.5, "logit_softcap": 0.0,
            "n_kv_max_padded": 0, "nrows": self.heads * self.queries,
        }  # fmt: skip
        self.constants = strides | {
            "has_mask": True, "has_sinks": False, "has_bias": False, "has_scap": False,
            "has_kvpad": f["ne11"] % keys_per_step != 0,
        }  # fmt: skip
        self.variant = f"{k.kind}_dk{self.width}_dv{self.width}"
        size = keys_per_step * ((f["nb11"] + f["nb21"]) * f["ne12"] + 2 * f["ne31"])
        tail = np.zeros(size, np.uint8)
        self.inputs = [q, k, v, mask, q, tail]
        if self.constants["has_kvpad"]:
            sizes = {"groups": (keys_per_step, f["ne12"]), "group_size": 32}
            self.helper("pad", [k, v, mask, tail], sizes, has_mask=True, ncpsg=keys_per_step)

    def helper(self, step, arrays, sizes, **constants):
        name = f"flash_attn_ext_{step}"
        constants = _constants(name, **constants)
        _launch(self.device, "fa_aux", name, self.fields, arrays, constants, **sizes)

    def main(self, unit, name, arrays, sizes, **constants):
        constants = _constants(name, **self.constants, **constants)
        name, arrays = f"{name}_{self.variant}", [*self.inputs, *arrays]
        _launch(self.device, unit, name, self.fields, arrays, constants, **sizes)


def flash_attention(device, q, k, v, mask):
    """The kernel for many queries, on 8 x 8 matrices. The result is (queries, heads, width)."""
    job = _Attention(device, q, k, v, mask, keys_per_step=64)
    tiles = ceil(job.fields["ne11"] / 64), ceil(job.queries / 8)
    skips = np.zeros(tiles[::-1], np.uint8)
    job.helper("blk", [mask, skips], {"groups": tiles, "group_size": 32}, nqptg=8, ncpsg=64)
    halves = 8 * (job.width + 128 * ceil(job.width / 64) + 256) + 2048 * k.kind.startswith("q")
    sizes = {"groups": (tiles[1], job.heads), "group_size": (32, 4)}
    sizes["threadgroup_memory"] = 2 * halves
    constants = {"nsg": 4, "bc_mask": job.queries % 8 != 0}
    job.main(f"fa_{k.kind}", "flash_attn_ext", [skips, job.out], sizes, **constants)
    return job.out.values
