"""What Metal's host API costs: a dispatch, and tensors in an arena."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from report import Target, figure, heading, row

import anymetal

sys.path.append(str(Path(__file__).parents[1]))

ROWS = {
    "batched": "An empty dispatch, of 500 in a command buffer",
    "alone": "An empty dispatch, with its own command buffer and the wait",
    "apart": "A product of 4096 x 4096 bytes and a vector, in three buffers",
    "arena": "The same, with both vectors in one arena",
}


def dispatches(rounds: int) -> list[Target]:
    from tests.sdk.metal.cases import build

    times: dict[str, dict[str, float]] = {}
    with tempfile.TemporaryDirectory() as folder:
        program = build(Path(folder, "costs"), "-O2", sources=[Path(__file__).with_suffix(".m")])
        for device in anymetal.devices():
            settings = os.environ | {"ANYMETAL_DEVICE": device}
            said = subprocess.check_output([program, str(4 * rounds)], env=settings, text=True)
            times[device] = {name: float(x) for name, x in map(str.split, said.splitlines())}
    heading("Metal's host API", ["Microseconds for", *times])
    for name, title in ROWS.items():
        row([title, *(figure(each[name], 1e6) for each in times.values())])
    alone, measure = times["cpu"]["alone"], "An empty dispatch through Metal's API"
    return [Target(measure, "at most 2 us", f"{figure(alone, 1e6)} us", alone <= 2e-6)]
