"""Command buffers that come again become graphs. Cases of tests/sdk/metal, on the recording driver.

That runs a graph's branches in the opposite of their order, so a missing edge gives a wrong answer.
"""

import numpy as np
import pytest

from .metal_cases import run

REPEATS = "repeatedCommandBuffersTakeEachRoundsArguments"


def mingle(launch):
    count, source, target, delay = map(int, launch.array(2, np.uint32, 4))
    place = np.arange(count, dtype=np.uint32)
    word = launch.array(0, np.uint32, source + count)[source + (place + count // 2 + 1) % count]
    for _ in range(delay + 1):
        word = (word ^ word >> 7) * np.uint32(747796405) + place
    launch.array(1, np.uint32, target + count)[target:] = word


def widths(driver):
    """The most nodes that a node waits for, in each graph."""
    return {max(map(len, graph.edges.values())) for graph in driver.built.values()}


def test_only_the_first_round_is_launched_and_only_changed_nodes_are_updated(driver, cases):
    run(driver, cases, REPEATS)
    # Each round is batches of 16, 64 and 20. Ten dispatches change in each of four rounds, and in
    # the last four, where all do, the graphs are new.
    counts = [driver.calls.count(name) for name in ("launch", "graphUpdateKernelNode")]
    assert (counts, driver.calls.count("graphLaunch"), widths(driver)) == ([100, 40], 33, {1})


@pytest.mark.parametrize(
    "step", ["graphAddKernelNode", "graphInstantiate", "graphUpdateKernelNode"]
)
def test_if_the_driver_refuses_a_graph_the_kernels_are_launched_one_by_one(driver, cases, step):
    driver.failing[step] = 2
    run(driver, cases, REPEATS)
    assert driver.calls.count(step) == 3


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        ("aBarrierWaitsForAllTheConcurrentDispatchesBeforeIt", {4, 8}),
        ("aSerialEncodersDispatchesSeeAllThatEarlierOnesWrote", {1}),
    ],
)
def test_only_concurrent_dispatches_become_branches(driver, cases, case, expected):
    run(driver, cases, case, mingle)
    assert widths(driver) == expected


def test_a_program_whose_arguments_never_repeat_keeps_few_graphs(driver, cases):
    run(driver, cases, "aLongCommandBufferRunsInOrderWithItsCopies")
    assert 0 < driver.calls.count("graphInstantiate") <= 3 * 8
    assert driver.calls.count("launch") < len(driver.launches) / 4
