"""Time llama.cpp's Metal back end on the SDK, beside its own CPU back end, with SmolLM2-135M."""

import re
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from report import Target, figure, heading, row

from anymetal.compiler.precompile.processors import usable_processors

sys.path.append(str(Path(__file__).parents[1]))

PROMPT = "The capital of France is"
TEXT, SINGLES = "One two three four five six seven eight nine ten. " * 18, 64
COLD, WARM = 20, 1
GOALS = {"on a prompt": 0.7, "writing": 1.0}
OURS, THEIRS = 99, 0  # layers on Metal


class Times(NamedTuple):
    first: float  # seconds from the program's start to its first logits
    prompt: float  # tokens a second
    writing: float  # likewise, of the median token
    logits: np.ndarray  # of the last tokens


def run(model: Path, layers: int, text: str, singles: int, threads: int, folder: Path) -> Times:
    from tests.sdk.clients import builds

    variables = {"ANYMETAL_CACHE_DIR": folder / "cache", "ANYMETAL_NUM_THREADS": threads}
    variables |= {} if layers else {"GGML_METAL_DEVICES": 0}  # so that it compiles no shader
    command = [builds.logits(release=True), model, layers, folder / "logits", singles]
    # With all layers on Metal its own threads have no work, and would spin on our processors.
    said = builds.run(*command, text, 1 if layers else threads, **variables).stdout
    words = np.fromfile(folder / "logits", np.int32)
    logits = words[1 + words[0] :].view(np.float32).reshape(words[0], -1)
    batches = np.array(re.findall(r"(\d+) tokens from (\d+) to (\d+)", said), float)
    speeds = 1e6 * batches[:, 0] / (batches[:, 2] - batches[:, 1])
    writing = float(np.median(speeds[1:])) if singles else 0
    return Times(batches[0, 2] / 1e6, speeds[0], writing, logits[-2 * SINGLES :].copy())


def speeds(model: Path, text: str, threads: int, rounds: int, folder: Path) -> np.ndarray | None:
    """Ours and theirs, each on a prompt and writing. None if their logits differ."""
    runs = [
        [run(model, layers, text, SINGLES, threads, folder) for layers in (OURS, THEIRS)]
        for _ in range(rounds)
    ]
    # Its CPU back end rounds the activations to 8 bits, and Metal's does not.
    ours, theirs = (times.logits - times.logits.mean(axis=1, keepdims=True) for times in runs[0])
    if not np.linalg.norm(ours - theirs) < 0.1 * np.linalg.norm(theirs):
        return None
    return np.max([[(times.prompt, times.writing) for times in both] for both in runs], axis=0)


def speed_heading(title: str, first_column: str) -> None:
    columns = ("Metal, tokens/s", "its CPU back end", "ratio")
    heading(
        title, [first_column, *(f"{what}: {c}" for what in ("Prompt", "Writing") for c in columns)]
    )


def speed_row(name: str, found: np.ndarray) -> None:
    row([name, *(figure(x) for ours, theirs in found.T for x in (ours, theirs, ours / theirs))])


def differs(name: str) -> Target:
    return Target(f"llama.cpp, {name}", "its CPU back end's logits", "failed: they differ", False)


def _starting(model: Path, rounds: int, folder: Path) -> list[Target]:
    def first(layers: int) -> float:
        return run(model, layers, PROMPT, 0, usable_processors(), folder).first

    cold = first(OURS)
    ours, theirs = np.min([[first(OURS), first(THEIRS)] for _ in range(rounds)], axis=0)
    heading("llama.cpp's first token", ["Back end", "Empty cache, s", "Warm, s"])
    row(["Metal, on anymetal", figure(cold), figure(ours)])
    row(["Its CPU back end", "", figure(theirs)])
    return [
        Target(
            f"llama.cpp's first token, {cache}", f"at most {goal} s", f"{figure(s)} s", s <= goal
        )
        for cache, goal, s in [("empty cache", COLD, cold), ("warm", WARM, ours)]
    ]


def measure(rounds: int) -> list[Target]:
    if sys.platform != "linux":
        return []
    from tests.sdk.clients import models

    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        targets = _starting(models.smollm(), rounds, folder)
        speed_heading("llama.cpp", "Weights")
        for name, model in {"Q8_0": models.smollm(), "Q4_0": models.smollm_q4_0()}.items():
            run(model, OURS, TEXT, SINGLES, usable_processors(), folder)  # fills the cache
            if (found := speeds(model, TEXT, usable_processors(), rounds, folder)) is None:
                targets.append(differs(name))
                continue
            speed_row(name, found)
            for (what, goal), ratio in zip(GOALS.items(), found[0] / found[1], strict=True):
                measure = f"llama.cpp in {name}, {what}, over its CPU back end"
                targets.append(Target(measure, f"at least {goal}", figure(ratio), ratio >= goal))
    return targets
