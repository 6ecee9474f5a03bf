"""Time anymetal beside the OpenCL runtimes for CPUs, and print Markdown tables.

bench/setup_peers.sh installs the peers. Every result is checked before it is timed, and each
figure is the best of several runs.
"""

import argparse
import os
import platform
import re
import sys
import warnings
from pathlib import Path

import apple_gpu
import array_ops
import bounds
import corpus
import corpus_compiling
import host_api
import images
import llama
import llama_gpu
import matrices
import matvec
import mps
import nvidia_gpu
import precompiled
import sanitized
import scaling
import startup
import throughput
from report import Target, heading, row
from runtimes import OURS, Runtime, open_runtime, peer_devices

from anymetal import CompileWarning

SECTIONS = (
    "yardstick",
    "others",
    "bounds",
    "images",
    "metal",
    "cuda",
    "corpus",
    "matrices",
    "matvec",
    "ops",
    "precompiled",
    "sanitizer",
    "compile",
    "corpus-compile",
    "launch",
    "host-api",
    "import",
    "memory",
    "torch",
    "mps",
    "llama",
    "llama-gpu",
    "scaling",
)


def parse_options() -> argparse.Namespace:
    names = [make.__name__ for suite in throughput.SUITES.values() for make in suite.kernels]
    names += [make.__name__ for make in corpus.KERNELS]
    names = list(dict.fromkeys([*names, *bounds.JOBS, *matrices.JOBS, *matvec.JOBS]))
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--sections", nargs="+", choices=SECTIONS, help="run only these")
    add("--kernels", nargs="+", choices=names, default=[], metavar="NAME", help=", ".join(names))
    add("--rounds", type=int, default=5, help="turns that each runtime gets")
    add("--peers", type=Path, default=Path(__file__).parents[1] / "build/peers", metavar="DIR")
    add("--no-peers", action="store_true", help="time anymetal alone")
    add("--strict", action="store_true", help="fail if a target is not met")
    options = parser.parse_args()
    with_kernels = [*throughput.SUITES, "corpus", "matrices", "matvec"]
    options.sections = options.sections or (with_kernels if options.kernels else SECTIONS)
    return options


def find_peers(folder: Path) -> None:
    """Start again if need be: the dynamic loader reads its search path only once."""
    vendors = folder.resolve() / "vendors"
    if not vendors.is_dir() or os.environ.get("OCL_ICD_VENDORS") == str(vendors):
        return
    # Intel's runtime needs the libraries that its wheels put into the environment.
    paths = filter(None, [str(Path(sys.prefix, "lib")), os.environ.get("LD_LIBRARY_PATH")])
    settings = {"OCL_ICD_VENDORS": str(vendors), "LD_LIBRARY_PATH": os.pathsep.join(paths)}
    os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], os.environ | settings)


def machine() -> str:
    if sys.platform != "linux":
        return f"{platform.machine()}, {os.cpu_count()} cores"
    info = Path("/proc/cpuinfo").read_text()
    model = [*re.findall(r"model name\s*: (.*)", info), platform.machine()][0]
    vectors = [name for flag, name in (("avx512f", "AVX-512"), ("avx2", "AVX2")) if flag in info]
    return ", ".join([model, *vectors[:1], f"{len(os.sched_getaffinity(0))} cores"])


def measure(
    section: str, runtimes: dict[str, Runtime], options: argparse.Namespace
) -> list[Target]:
    match section:
        case "corpus":
            return corpus.kernels(options.kernels, options.rounds)
        case "matrices":
            return matrices.measure(options.kernels, options.rounds)
        case "matvec":
            return matvec.measure(options.kernels, options.rounds)
        case "bounds":
            return bounds.measure(options.kernels, options.rounds)
        case "images":
            return images.measure(runtimes, options.rounds)
        case "metal":
            return apple_gpu.kernels(options.kernels, options.rounds)
        case "cuda":
            return nvidia_gpu.measure(options.kernels, options.rounds)
        case "ops":
            return array_ops.measure(options.rounds)
        case "precompiled":
            return precompiled.measure(options.rounds)
        case "torch":
            import inductor  # only now, as torch takes seconds to load and starts threads

            return inductor.measure(options.rounds)
        case "mps":
            return mps.measure(options.rounds) if sys.platform == "linux" else []
        case "llama":
            return llama.measure(options.rounds)
        case "llama-gpu":
            return llama_gpu.measure(options.rounds)
        case "scaling":
            return scaling.measure(options.rounds)
        case "sanitizer":
            return sanitized.measure(options.kernels, options.rounds)
        case "corpus-compile":
            return corpus_compiling.compiling()
        case "compile":
            return startup.compiling(runtimes, options.rounds)
        case "launch":
            return throughput.launch(runtimes, options.rounds)
        case "host-api":
            return host_api.dispatches(options.rounds) if sys.platform == "linux" else []
        case "import":
            return startup.importing(options.rounds)
        case "memory":
            return startup.memory()
    return throughput.kernels(throughput.SUITES[section], runtimes, options.kernels, options.rounds)


def main() -> int:
    options = parse_options()
    warnings.simplefilter("ignore", CompileWarning)  # MLX's headers give hundreds
    peers = []
    if not options.no_peers:
        find_peers(options.peers)
        if not (peers := list(peer_devices())):
            print(f"No peers. To get them: bench/setup_peers.sh {options.peers}", file=sys.stderr)
    runtimes = {name: open_runtime(name) for name in (OURS, *peers)}
    versions = (f"{name} {runtime.version}".strip() for name, runtime in runtimes.items())
    print(f"{machine()}; Python {platform.python_version()}; {'; '.join(versions)}")

    targets = [x for section in options.sections for x in measure(section, runtimes, options)]
    heading("Targets", ["Measure", "Target", "Measured", "Verdict"], numeric=False)
    for target in targets:
        row([target.measure, target.goal, target.measured, target.verdict])
    is_broken = any(target.measured.startswith("failed") for target in targets)
    return int(is_broken or (options.strict and not all(target.met for target in targets)))


if __name__ == "__main__":
    sys.exit(main())
