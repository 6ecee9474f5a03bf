"""Time kernels on every runtime, in turns, after checking each result."""

import statistics
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import others
import yardstick
from report import Target, figure, heading, row, speed_target
from runtimes import OURS, Launch, OpenCL, Runtime
from workload import Workload


@dataclass(frozen=True)
class Suite:
    title: str
    source: str
    kernels: Sequence[Callable[[np.random.Generator], Workload]]
    mean: float  # the goals, as speed over the faster peer
    worst: float


SUITES = {
    "yardstick": Suite("The yardstick", yardstick.SOURCE, yardstick.KERNELS, 3.0, 1.1),
    "others": Suite("Other kernels", others.SOURCE, others.KERNELS, 1.2, 0.6),
}


def checked(
    runtimes: dict[str, Runtime], source: str, kernel: str, work: Workload
) -> dict[str, Launch]:
    """The launches that give the right result. The others are reported, and never timed."""
    launches = {}
    for name, runtime in runtimes.items():
        try:
            launch = runtime.prepare(source, kernel, work)
            launch.run()
            if not work.is_right(launch.read()):
                raise ValueError("wrong result")
            launches[name] = launch
        except Exception as error:
            print(f"{kernel} on {name}: {str(error)[:2000]}", file=sys.stderr)
    return launches


def best_times(
    launches: dict[str, Launch], rounds: int, batch: int = 1, pause: float = 0.02
) -> dict[str, float]:
    """Seconds per launch. Runtimes take turns, so that noise reaches all of them."""
    best = dict.fromkeys(launches, float("inf"))
    for _ in range(rounds):
        for name, (run, _read) in launches.items():
            for _ in range(4):
                began = time.perf_counter()
                for _ in range(batch):
                    run()
                best[name] = min(best[name], (time.perf_counter() - began) / batch)
            time.sleep(pause)  # let this runtime's workers stop spinning
    return best


def fastest_peer(times: dict[str, float]) -> float | None:
    return min((seconds for name, seconds in times.items() if name != OURS), default=None)


def kernels(
    suite: Suite, runtimes: dict[str, Runtime], only: Sequence[str], rounds: int
) -> list[Target]:
    chosen = [make for make in suite.kernels if not only or make.__name__ in only]
    if not chosen:
        return []
    heading(suite.title, ["Kernel", *(f"{name}, ms" for name in runtimes), "Over the faster peer"])
    ratios, failed = {}, []
    for make in chosen:
        kernel, work = make.__name__, make(np.random.default_rng(0))
        times = best_times(checked(runtimes, suite.source, kernel, work), rounds)
        if OURS not in times:
            failed.append(kernel)
        elif peer := fastest_peer(times):
            ratios[kernel] = peer / times[OURS]
        ratio = figure(ratios[kernel]) if kernel in ratios else ""
        row([kernel, *(figure(times.get(name), 1e3) for name in runtimes), ratio])

    measure = f"{suite.title}, over the faster peer"
    goal = f"geometric mean at least {suite.mean}, none under {suite.worst}"
    if failed:
        return [Target(measure, goal, f"failed: {', '.join(failed)}", False)]
    if not ratios:
        return [Target(measure, goal, "no peer", None)]
    mean, worst = statistics.geometric_mean(ratios.values()), min(ratios, key=ratios.__getitem__)
    measured = f"mean {mean:.2f}, worst {ratios[worst]:.2f} ({worst})"
    if len(ratios) < len(suite.kernels):
        measured += f", on {len(ratios)} of {len(suite.kernels)} kernels"
    return [Target(measure, goal, measured, mean >= suite.mean and ratios[worst] >= suite.worst)]


def launch(runtimes: dict[str, Runtime], rounds: int) -> list[Target]:
    """The target is set against pyopencl's plain call. Its quickest call is shown beside that."""
    work = yardstick.saxpy(np.random.default_rng(0), n=256)
    plain = checked(runtimes, yardstick.SOURCE, "saxpy", work)
    typed = {
        f"{name}, with `set_scalar_arg_dtypes`": peer.prepare(yardstick.SOURCE, "saxpy", work, True)
        for name, peer in runtimes.items()
        if isinstance(peer, OpenCL) and name in plain
    }
    times = best_times(plain | typed, rounds, batch=500)
    measure, goal = "A one-group launch from Python", "5 times quicker than pyopencl's"
    if OURS not in times:
        return [Target(measure, goal, "failed", False)]
    columns = ["Runtime", "Microseconds", f"Over {OURS}"]
    heading("A launch of one threadgroup, and the wait for it", columns)
    for name, seconds in times.items():
        row([name, figure(seconds, 1e6), figure(seconds / times[OURS])])
    peer = fastest_peer({name: times[name] for name in plain})
    target = speed_target(measure, goal, times[OURS], peer, 5)
    if quickest := fastest_peer(times):
        aside = f"{figure(quickest / times[OURS])} against its quickest call"
        target = target._replace(measured=f"{target.measured} ({aside})")
    return [target]
