"""Runs llama.cpp's test-backend-ops, whole or in part, and goes on where it stopped.

    python -m tests.sdk.clients.backend_ops [--device cuda] [--shard 2/4] [--minutes 30]

Each case compares the Metal back end with ggml's CPU code. The journal has a line for each result.
"""

import argparse
import collections
import itertools
import json
import os
import random
import re
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

_RESULT = re.compile(r"  (\w+\(.*\)): (?:\x1b\[[\d;]+m)?(OK|FAIL|SUPPORTED|not supported)")
_ERROR = re.compile("error: command buffer|the sanitizer found")
_CHUNK = 100  # neighbours share pipelines, and one argument may have 128 KB
# After its cases, the program forces each variant of flash attention, and gives one verdict.
VARIANTS = "FLASH_ATTN_EXT(each variant)"
_NO_REFERENCE = "not run by ggml, whose CPU code lacks them"
_FAULTS = Path(__file__).with_name("ggml_faults.txt")


def supported_cases(program, device):
    """In the program's order. Asking runs no kernel."""
    command = [program, "support", "-b", "MTL0"]
    done = subprocess.run(
        command, env=os.environ | {"ANYMETAL_DEVICE": device}, capture_output=True, text=True,
        check=False,
    )  # fmt: skip
    found = [match[1] for match in _RESULT.finditer(done.stdout) if match[2] == "SUPPORTED"]
    if done.returncode or not found:
        raise RuntimeError(f"{program} ended with {done.returncode}:\n{done.stderr[-3000:]}")
    return list(dict.fromkeys(found))


def is_ggmls_fault(case):
    lines = _FAULTS.read_text().splitlines()
    return any(re.fullmatch(line, case) for line in lines if line and not line.startswith("#"))


def sample(cases, count, seed):
    """Operators count equally, or nearly all cases would be of attention and matrix products."""
    rng, by_operator = random.Random(seed), collections.defaultdict(list)
    for case in rng.sample(cases, len(cases)):
        by_operator[case.partition("(")[0]].append(case)
    rounds = itertools.zip_longest(*by_operator.values())
    chosen = set([case for each in rounds for case in each if case][:count])
    return [case for case in cases if case in chosen]


def run_cases(program, device, cases, deadline=None):
    """Yields (case, verdict, what was printed if it failed), until the deadline."""
    left = list(cases)
    while left and (deadline is None or time.monotonic() < deadline):
        for case, verdict, said in _run_until_failure(program, device, left, deadline):
            if case in left:  # some cases come twice
                left.remove(case)
            yield case, verdict, said


def _run_until_failure(program, device, cases, deadline):
    """After a kernel's error, ggml would fail each later case of the process."""
    command = [program, "test", "-b", "MTL0", "-o", ",".join(cases)]
    environment, left = os.environ | {"ANYMETAL_DEVICE": device}, list(cases)
    if cases == [VARIANTS]:
        command[-1:] = ["FLASH_ATTN_EXT", "-p", "no such case"]
    else:
        environment["LLAMA_TEST_FA_VEC_DISABLE"] = "1"
    # Line by line, so that a kernel's error stands just before its case. ggml may not notice one.
    with subprocess.Popen(
        ["stdbuf", "-oL", *command], env=environment, stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT, text=True, errors="replace",
    ) as process:  # fmt: skip
        timer = threading.Timer(deadline - time.monotonic(), process.kill) if deadline else None
        if timer:
            timer.start()
        try:
            said = ""
            for line in process.stdout:
                said += "" if re.search(r": (compiling pipeline|loaded)|\[0x", line) else line
                if not (match := _RESULT.search(line)):
                    continue
                if match[2] == "FAIL" or _ERROR.search(said):
                    yield match[1], "failed", said[-1500:]
                    return
                said, left = "", [case for case in left if case != match[1]]
                yield match[1], "passed" if match[2] == "OK" else _NO_REFERENCE, ""
            status = process.wait()
            if left == [VARIANTS] and not status and not _ERROR.search(said):
                yield VARIANTS, "passed", ""
            elif (left or status) and (deadline is None or time.monotonic() < deadline):
                yield (left or cases)[0], "failed", f"{said[-1500:]}it ended with status {status}"
        finally:
            if timer:
                timer.cancel()
            process.kill()


def _read(journal):
    lines = journal.read_text().splitlines() if journal.exists() else []
    verdicts = {}
    for entry in (json.loads(line) for line in lines if line.endswith("}")):
        verdicts[entry["case"]] = entry["verdict"]
    return verdicts


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--minutes", type=float, help="stop after that long")
    parser.add_argument("--shard", default="1/1", metavar="I/N", help="run only that part")
    parser.add_argument("--sample", type=int, metavar="N", help="run only that many cases")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--match", default="", metavar="PATTERN", help="run only those cases")
    parser.add_argument("--retry", action="store_true", help="run those that failed again")
    parser.add_argument("--journal", type=Path, help="by default in build/clients")
    parser.add_argument("--program", help="a test-backend-ops that is built already")
    options = parser.parse_args()
    if not options.program:
        from . import builds

        options.program = builds.backend_ops()
    deadline = options.minutes and time.monotonic() + 60 * options.minutes
    journal = options.journal or Path(options.program).with_name(f"{options.device}.jsonl")

    cases = supported_cases(options.program, options.device)
    cases = [case for case in cases if re.search(options.match, case)]
    cases = sample(cases, options.sample, options.seed) if options.sample else cases
    shard, shards = map(int, options.shard.split("/"))
    size = _CHUNK if not options.sample else min(_CHUNK, 1 + len(cases) // options.jobs)
    chunks = [[VARIANTS]] if not options.sample and re.search(options.match, VARIANTS) else []
    chunks += [cases[start : start + size] for start in range(0, len(cases), size)]
    chunks = chunks[shard - 1 :: shards]
    done = {c for c, verdict in _read(journal).items() if verdict != "failed" or not options.retry}

    with open(journal, "a", buffering=1) as file, ThreadPoolExecutor(options.jobs) as pool:

        def work(chunk):
            left = [case for case in chunk if case not in done]
            for case, verdict, said in run_cases(options.program, options.device, left, deadline):
                file.write(json.dumps({"case": case, "verdict": verdict, "said": said}) + "\n")

        list(pool.map(work, chunks))

    verdicts, tally = _read(journal), collections.Counter()
    for case in itertools.chain(*chunks):
        verdict = verdicts.get(case, "not run yet")
        if verdict == "failed" and is_ggmls_fault(case):
            verdict = "failed through ggml's fault"
        elif verdict == "failed":
            print("failed:", case)
        tally[verdict] += 1
    print(", ".join(f"{count} {verdict}" for verdict, count in tally.most_common()), f"({journal})")
    return 1 if tally["failed"] or tally["not run yet"] else 0


if __name__ == "__main__":
    sys.exit(main())
