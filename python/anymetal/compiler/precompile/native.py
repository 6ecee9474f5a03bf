"""Builds a container of code: every kernel, as PTX and for each CPU target in a few layouts."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from typing import NamedTuple

from .. import cpu, frontend, wire
from ..bounds import Policy
from ..cpu import abi
from ..errors import ShaderError
from ..frontend.linking import Object
from ..records import Facts, Kernel, LaneLayout, NativeCode, Options, PtxCode, Translation
from ..specialise import specialise
from ..specialise.probe import probe
from . import container
from .job import DEFAULT_LANGUAGE_VERSION, Built, Job
from .progress import run_all
from .targets import CUDA

FAMILY = "cpu"
IR_VERSION = 2  # of the conventions in ir/entry.py and ir/effects.py

_ANY_SHAPE = LaneLayout(0, False)
_THREAD_POSITIONS = ("thread_position_in_grid", "thread_position_in_threadgroup")


class Unit(NamedTuple):
    """One source file, after the front end."""

    source: str
    library: Translation


class Specialised(NamedTuple):
    facts: Facts
    ir: str
    probe: str | None


class _Variant(NamedTuple):
    kernel: int
    kind: str
    ir: str
    target: str
    layout: LaneLayout


def _arguments(job: Job, source: str) -> tuple[bytes, str, Options]:
    with open(source, "rb") as file:
        text = file.read()
    options: Options = {
        "defines": {"__FILE__": "__FILE_NAME__", **job.defines},  # folders stay out of the code
        "include_dirs": job.own_folders(source),
        "fast_math": job.fast_math,
        "language_version": job.language_version or DEFAULT_LANGUAGE_VERSION,
    }
    return text, source, options


def front_ends(job: Job) -> Callable[[str], Unit]:
    """From each of the job's sources to its unit. They may call each other's functions."""

    @functools.cache
    def as_object(source: str) -> Object:
        return frontend.compile_object(*_arguments(job, source))

    def front_end(source: str) -> Unit:
        others = map(as_object, [other for other in job.sources if other != source])
        linked = others if job.sources[1:] else None
        return Unit(source, frontend.compile_source(*_arguments(job, source), linked))

    return front_end


def specialise_kernel(job: Job, unit: Unit, kernel: Kernel, family: str = FAMILY) -> Specialised:
    """For any values of the function constants."""
    reflection = unit.library.reflection

    def portable_name(path: str) -> str:
        is_local = path == unit.source or os.path.isabs(path)
        return job.portable_name(unit.source, path) if is_local else path

    facts, ir = specialise(unit.library.ir, reflection, kernel["name"], None, family, portable_name)
    return Specialised(
        facts, ir, probe(ir, len(kernel["parameters"]), len(reflection["constants"]))
    )


def layouts(kernel: Kernel, facts: Facts) -> list[LaneLayout]:
    """Those that usual dispatches of this kernel run in. The first is right for every shape."""
    used = (kernel["parameters"][position] for position in facts["used"])
    positions = [parameter for parameter in used if parameter["role"] in _THREAD_POSITIONS]
    if not positions:  # then it is all the same where in the threadgroup a lane lies
        return [_ANY_SHAPE, LaneLayout(0, True)]
    has_rows = any(parameter["type"].get("count", 1) > 1 for parameter in positions)
    chosen = [_ANY_SHAPE, LaneLayout(32, True)]
    # Otherwise the back end makes groups of whole SIMD groups, all but the last.
    if has_rows or facts["observes_group"]:
        chosen.append(LaneLayout(32, False))
    if has_rows and facts["observes_group"]:
        chosen += [LaneLayout(16, True), LaneLayout(8, True)]
    return chosen


def _variants(number: int, kernel: Kernel, made: Specialised, targets: list[str]) -> list[_Variant]:
    variants = []
    architectures = set()
    for target in targets:  # the least demanding first
        # Beside AVX2 code, this serves only processors so old that it need not be quick.
        is_last_resort = target == "x86-64" and "x86-64-v3" in targets
        for layout in [_ANY_SHAPE] if is_last_resort else layouts(kernel, made.facts):
            variants.append(_Variant(number, "kernel", made.ir, target, layout))
        if made.probe and cpu.TARGETS[target].architecture not in architectures:
            variants.append(_Variant(number, "probe", made.probe, target, LaneLayout(32, False)))
        architectures.add(cpu.TARGETS[target].architecture)
    return variants


def _policy(job: Job) -> Policy:
    return Policy.FATAL if job.fatal_reads else Policy.CHECK


def _lower(job: Job, system: str, variant: _Variant) -> NativeCode:
    policy = _policy(job) if variant.kind == "kernel" else Policy.OFF
    return cpu.lower(variant.ir, variant.target, variant.layout, system, policy)


def list_kernels(units: list[Unit]) -> list[tuple[int, Kernel]]:
    """Each with the number of its unit."""
    found: dict[str, tuple[int, Kernel]] = {}
    for number, unit in enumerate(units):
        for kernel in unit.library.reflection["kernels"]:
            if kernel["name"] in found:
                first = units[found[kernel["name"]][0]].source
                raise ShaderError(
                    f"{unit.source}: error: kernel '{kernel['name']}' is also defined in {first}"
                )
            found[kernel["name"]] = number, kernel
    return list(found.values())


def _without_symbol(record: object) -> container.Record:
    assert isinstance(record, dict)
    return {key: value for key, value in record.items() if key != "symbol"}


def _cpu_families(
    job: Job,
    made: list[Specialised],
    kernels: list[Kernel],
    targets: list[str],
    system: str,
    writer: container.Writer,
) -> list[container.Record]:
    variants = [
        variant
        for number, kernel in enumerate(kernels)
        for variant in _variants(number, kernel, made[number], targets)
    ]
    lowered = run_all("Lowering", functools.partial(_lower, job, system), variants, job.workers)
    code: list[list[container.Record]] = [[] for _ in kernels]
    for variant, native in zip(variants, lowered, strict=True):
        code[variant.kernel].append(
            {
                "kind": variant.kind,
                "target": variant.target,
                "system": system,
                "abi": abi.VERSION,
                **variant.layout._asdict(),
                "scratch_bytes": native.scratch_bytes,
                "waits": native.waits,
                "bounds": native.bounds,
                "image": writer.add(native.image),
            }
        )
    return [
        {"facts": facts, "ir_version": IR_VERSION, "ir": writer.add(ir.encode()), "code": its_code}
        for (facts, ir, _), its_code in zip(made, code, strict=True)
    ]


def _cuda_families(
    job: Job, made: list[Specialised], writer: container.Writer
) -> list[container.Record]:
    from .. import bounds, ptx

    def lower(one: Specialised) -> dict[str, dict[int, PtxCode]]:
        kinds = {"kernel": ptx.precompile(one.ir, _policy(job))}
        if one.probe:
            kinds["probe"] = ptx.precompile(one.probe, bounds.Policy.OFF)
        return kinds

    families: list[container.Record] = []
    for one, kinds in zip(made, run_all("Lowering", lower, made, job.workers), strict=True):
        code = [
            {
                "kind": kind,
                "capability": capability,
                "abi": ptx.abi.VERSION,
                "batch": lowered.batch,
                "shared_bytes": lowered.shared_bytes,
                "bounds": lowered.bounds,
                "ptx": writer.add(lowered.ptx.encode()),
            }
            for kind, by_capability in kinds.items()
            for capability, lowered in by_capability.items()
        ]
        families.append({"facts": one.facts, "code": code})
        if any(lowered.ir for lowered in kinds["kernel"].values()):
            families[-1] |= {"ir_version": IR_VERSION, "ir": writer.add(one.ir.encode())}
    return families


def build(job: Job, targets: list[str], system: str) -> Built:
    units = run_all("Compiling", front_ends(job), job.sources, job.workers)
    listed = list_kernels(units)
    kernels = [kernel for _, kernel in listed]
    others = [other for unit in units for other in unit.library.reflection.get("others", ())]
    if not kernels and (errors := [other["error"] for other in others if "error" in other]):
        raise ShaderError(errors[0])

    def optimised(family: str) -> list[Specialised]:
        return run_all(
            "Optimising",
            lambda k: specialise_kernel(job, units[k[0]], k[1], family),
            listed,
            job.workers,
        )

    writer = container.Writer()
    families = {}
    if processors := [target for target in cpu.TARGETS if target in targets]:
        families[FAMILY] = _cpu_families(
            job, optimised(FAMILY), kernels, processors, system, writer
        )
    if CUDA in targets:
        families[CUDA] = _cuda_families(job, optimised(CUDA), writer)
    directory = []
    for number, (unit, kernel) in enumerate(listed):
        built = {family: records[number] for family, records in families.items()}
        record = {"kernel": _without_symbol(kernel), "families": built}
        directory.append([kernel["name"], unit, writer.add(wire.encode(record))])
    unit_records = [
        {
            "name": os.path.basename(unit.source),
            "constants": [*map(_without_symbol, unit.library.reflection["constants"])],
        }
        for unit in units
    ]
    library = {"fast_math": job.fast_math, "units": unit_records, "kernels": directory}
    return Built(
        writer.finish(library | ({"others": others} if others else {})),
        [path for unit in units for path in unit.library.included],
        "".join(unit.library.warnings for unit in units),
    )
