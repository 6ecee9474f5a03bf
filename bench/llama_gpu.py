"""Time llama.cpp's Metal back end on an NVIDIA GPU, with a 7B model of random weights in Q4_0.

The peer is its own CPU back end, whose logits are also the expected ones.
"""

import os
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from report import Target, figure, heading, row

sys.path.append(str(Path(__file__).parents[1]))

PROMPT, SINGLES, PEER_SINGLES = 512, 128, 8
# The CPU back end rounds activations to 8 bits in each layer. Unrelated logits would give 1.4.
MOST_ERROR = 0.15


class Result(NamedTuple):
    prompt: float  # tokens a second, in the best round
    writing: float
    logits: np.ndarray  # by round, and by token: the prompt's last, and then the single ones


def _run(model: Path, layers: int, singles: int, rounds: int, **variables: object) -> Result:
    from tests.sdk.clients import builds

    output = model.with_name("logits")
    threads = 1 if layers else len(os.sched_getaffinity(0))  # beside a GPU they would only spin
    command = [builds.speed(), model, layers, output, PROMPT, singles, rounds, threads]
    said = builds.run(*command, **variables).stdout
    reading, writing = np.array(said.split(), float).reshape(rounds, 2).min(axis=0).tolist()
    logits = np.fromfile(output, np.float32).reshape(rounds, 1 + singles, -1)
    return Result(PROMPT / reading, singles / writing, logits)


def _fault(ours: Result, theirs: Result) -> str:
    if not (ours.logits == ours.logits[0]).all():  # the first round has no graphs yet
        return "the rounds differ"
    expected = theirs.logits[0]
    errors = np.linalg.norm(ours.logits[0, : len(expected)] - expected, axis=1)
    worst = (errors / np.linalg.norm(expected, axis=1)).max()
    return "" if worst < MOST_ERROR else f"an error of {worst:.2f}"


def measure(rounds: int) -> list[Target]:
    import anymetal

    if "cuda" not in anymetal.devices():
        return []
    from tests.sdk.clients import models

    with tempfile.TemporaryDirectory() as folder:
        model = models.random_llama_7b(Path(folder, "random.gguf"))
        theirs = _run(model, 0, PEER_SINGLES, 1, GGML_METAL_DEVICES=0)
        ours = _run(model, 99, SINGLES, 1 + rounds, ANYMETAL_DEVICE="cuda")
    if fault := _fault(ours, theirs):
        return [Target("llama.cpp, 7B", "the CPU back end's logits", f"failed: {fault}", False)]

    heading("llama.cpp, 7B in Q4_0", ["Back end", "Prompt, tokens/s", "Writing, tokens/s"])
    for side, result in {"Metal, on anymetal's cuda": ours, "Its CPU back end": theirs}.items():
        row([side, figure(result.prompt), figure(result.writing)])
    return [
        Target(f"llama.cpp, 7B, {job}", f"{goal} tokens/s on an H100", figure(speed), speed >= goal)
        for job, goal, speed in [("prompt", 5000, ours.prompt), ("writing", 200, ours.writing)]
    ]
