"""How long the compiler takes over other people's shaders.

Each measurement has a new process and an empty cache: `corpus_compiling.py NAME ARGUMENT...`
prints one as JSON.
"""

import json
import random
import resource
import statistics
import sys
import tempfile
import time
from pathlib import Path

from report import Target, figure, heading, row
from startup import python

sys.path.append(str(Path(__file__).parents[1]))

# The ggml file with the most text, and the one that instantiates the most code.
LARGEST = ("mul_mv", "fa_vec_f16")
SAMPLE = 30  # units, from each of which one kernel is lowered
# Among the largest of their packages, which a sample would miss. By unit.
HARDEST = {
    "fa_vec_q5_0": "kernel_flash_attn_ext_vec_q5_0_dk576_dv512_q4_ne2",
    "fa_vec_q5_1": "kernel_flash_attn_ext_vec_q5_1_dk576_dv512_q2_ne4",
    "PrefillAttention": "prefill_attention_bfloat16_bq16_bk8_bd256_wm2_wn1_hm1_dc0_maskbool_",
    "15000": "steel_gemm_fused_tn_complex64_complex64_bm64_bn64_bk16_wm1_wn2",
    "16000": "steel_segmented_mm_tn_bfloat16_bfloat16_bm64_bn64_bk16_wm1_wn2",
}


def front_end(unit: str) -> dict[str, float]:
    """Runs the stage in this process, so that its peak and clang's can be read."""
    from tests.corpus import ggml_launch, packages

    from anymetal.compiler import frontend

    path = ggml_launch.source(unit)
    folders = [str(folder) for folder in (path.parent, path.parents[1], packages.ggml())]
    options = {"defines": {"GGML_METAL_HAS_BF16": "1"}, "include_dirs": folders}
    options |= {"fast_math": False, "language_version": 320}
    began = time.perf_counter()
    frontend.compile_source(path.read_bytes(), str(path), options)
    seconds = time.perf_counter() - began
    tools = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    return {
        "seconds": seconds,
        "bytes": own_peak() + tools * (1024 if sys.platform == "linux" else 1),
    }


def lowering(which: str) -> dict[str, float]:
    from tests.corpus.units import SOURCE_UNITS, UNITS

    rng, times = random.Random(0), {}
    hardest = [unit for unit in UNITS if unit.name in HARDEST]
    for unit in hardest if which == "hardest" else rng.sample(SOURCE_UNITS, SAMPLE):
        library, constants = unit.open("cpu")
        name = HARDEST[unit.name] if which == "hardest" else rng.choice(library.function_names)
        began = time.perf_counter()
        library.get_kernel_function(name, constants(name)).compile("cpu")
        times[f"{unit}, `{name}`"] = time.perf_counter() - began
    return times


def opening() -> dict[str, float]:
    """From the path of MLX's metallib to a result. The compiler's memory is its own."""
    import numpy as np
    from tests.air import wheels

    import anymetal

    path, x = wheels.mlx(), np.arange(1000, dtype=np.float32)
    out = np.zeros_like(x)
    began = time.perf_counter()
    anymetal.load_metallib(path, device="cpu").vv_Addfloat32(x, x, out, len(x))
    seconds = time.perf_counter() - began
    np.testing.assert_array_equal(out, x + x)
    return {"seconds": seconds, "bytes": own_peak()}


def own_peak() -> int:
    if sys.platform != "linux":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    # Linux's getrusage starts from the peak of the process that started this one.
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) << 10


def probe(*arguments: str) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as cache:
        return json.loads(python(__file__, *arguments, ANYMETAL_CACHE_DIR=cache))


def compiling() -> list[Target]:
    from tests.air import wheels

    wheels.mlx()  # the download is not to count
    heading("Compiling ggml, MLX and PyTorch", ["Step", "Seconds", "Peak, MB"])
    runs = {unit: probe("front_end", unit) for unit in LARGEST}
    for unit, run in runs.items():
        row([f"Front end, ggml's `{unit}.metal`", figure(run["seconds"]), str(run["bytes"] >> 20)])
    seconds, peak = (max(run[key] for run in runs.values()) for key in ("seconds", "bytes"))

    sample = probe("lowering", "sample")
    times = sample | probe("lowering", "hardest")
    median, worst = statistics.median(sample.values()), max(times, key=times.__getitem__)
    row([f"Lowering, median of {len(sample)} kernels", figure(median), ""])
    slowest = f"Lowering, slowest of those and {len(HARDEST)} large ones ({worst})"
    row([slowest, figure(times[worst]), ""])
    opened = probe("opening")
    title, megabytes = "Opening `mlx.metallib` and running one kernel", int(opened["bytes"]) >> 20
    row([title, figure(opened["seconds"]), str(megabytes)])
    return [
        Target(
            title,
            "under 2 s and 150 MB",
            f"{figure(opened['seconds'])} s, {megabytes} MB",
            opened["seconds"] < 2 and opened["bytes"] < 150e6,
        ),
        Target(
            "Front end, largest ggml file",
            "under 10 s and 1 GB",
            f"{figure(seconds)} s, {peak >> 20} MB",
            seconds < 10 and peak < 1 << 30,
        ),
        Target(
            "Lowering one kernel",
            "median under 0.19 s, none over 8.5 s",
            f"median {figure(median)} s, slowest {figure(times[worst])} s",
            median < 0.19 and times[worst] < 8.5,
        ),
    ]


if __name__ == "__main__":
    steps = {"front_end": front_end, "lowering": lowering, "opening": opening}
    print(json.dumps(steps[sys.argv[1]](*sys.argv[2:])))
