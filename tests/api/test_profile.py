"""What a profile shows and saves. test_command_blocks.py checks what it collects."""

import itertools
import json
import threading
import time

import numpy as np
import pytest

import anymetal
from anymetal import Dispatch

SOURCE = "kernel void inc(device int* x, uint i [[thread_position_in_grid]]) { x[i] += 1; }"


def profile_of(*dispatches):
    profile = anymetal.Profile()
    profile.dispatches.extend(dispatches)
    return profile


def saved(profile, folder):
    profile.save(folder / "trace.json")
    return json.loads((folder / "trace.json").read_text())["traceEvents"]


def test_a_dispatch_knows_its_thread_and_when_it_ran(build, device, tmp_path):
    inc, x = build(SOURCE).inc, np.zeros(4096, np.int32)
    other = threading.Thread(target=inc, args=[x], kwargs={"group_size": 64})
    began = time.monotonic()
    with anymetal.profile() as profile:
        inc(x, group_size=32)
        other.start()
        other.join()
    ended = time.monotonic()
    first, second = profile.dispatches
    assert (first.thread, second.thread) == (threading.get_native_id(), other.native_id)
    assert (first.group_size, second.group_size) == ((32, 1, 1), (64, 1, 1))
    assert began <= first.start < second.start < second.start + second.time <= ended
    assert str(profile).splitlines()[1].split()[:3] == ["inc", device, "2"]
    assert [event["name"] for event in saved(profile, tmp_path) if event["ph"] == "X"] == [
        "inc"
    ] * 2


def test_the_table_has_a_row_for_each_kernel_and_device_with_the_costliest_first():
    runs = [
        ("add", "cpu", 2e-6),
        ("softmax", "cpu", 0.5),
        ("add", "cuda:1", 1.5),
        ("add", "cpu", 6e-6),
    ]
    profile = profile_of(*(Dispatch(name, where, (1, 1, 1), time) for name, where, time in runs))
    assert str(profile).splitlines() == [
        "kernel   device  calls      total  share       mean      least       most",
        "add      cuda:1      1     1.50 s  75.0%     1.50 s     1.50 s     1.50 s",
        "softmax  cpu         1  500.00 ms  25.0%  500.00 ms  500.00 ms  500.00 ms",
        "add      cpu         2    8.00 us   0.0%    4.00 us    2.00 us    6.00 us",
    ]


def test_an_empty_profile_prints_and_saves(tmp_path):
    assert (str(profile_of()), saved(profile_of(), tmp_path)) == ("no dispatches", [])


def test_a_trace_replaces_an_earlier_one_of_any_name(tmp_path):
    profile_of(Dispatch("old", "cpu", (1, 1, 1), 1)).save(tmp_path / "run")
    profile_of().save(tmp_path / "run")
    assert json.loads((tmp_path / "run").read_text())["traceEvents"] == []


def test_a_trace_names_its_tracks_and_overlaps_nothing_on_one(tmp_path):
    runs = [("cuda", 7, 0), ("cuda", 7, 1), ("cuda", 7, 2), ("cuda", 8, 0), ("cpu", 7, 1)]
    dispatches = [
        Dispatch('a "b"\\é', device, (8, 2, 1), 2e-3, (4, 1, 1), 100 + start * 1e-3, thread)
        for device, thread, start in runs
    ]
    events = saved(profile_of(*dispatches), tmp_path)
    names = {(e["pid"], e.get("tid")): e["args"]["name"] for e in events if e["ph"] == "M"}
    slices = [event for event in events if event["ph"] == "X"]
    shown = [(names[e["pid"], None], names[e["pid"], e["tid"]], e["ts"]) for e in slices]
    assert sorted(shown) == sorted((d, f"thread {t}", start * 1000) for d, t, start in runs)
    for event in slices:
        assert (event["name"], event["dur"]) == ('a "b"\\é', pytest.approx(2000))
        assert event["args"] == {"threads": [8, 2, 1], "group_size": [4, 1, 1]}
    for a, b in itertools.combinations(slices, 2):
        assert a["tid"] != b["tid"] or abs(a["ts"] - b["ts"]) >= 2000
