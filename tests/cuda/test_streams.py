"""Arrays of a GPU are used where they lie, in their framework's order. On the recording driver."""

import contextlib
import gc
import io
import sys
import weakref

import numpy as np
import pytest

import anymetal
from anymetal import ops

from .models import SOURCE, kernel
from .recording_driver import LEGACY, Graph
from .stand_in_arrays import Array, Tensor, cupy_on, jax_array, loans

TABLE = list(range(7, 40_000))  # more than fits the parameters, or the driver takes at once


def test_a_call_on_tensors_is_one_launch_on_the_current_stream(driver):
    add, x = kernel(driver, "add"), Tensor(driver, [1, 2, 3], skipped=16)
    add(x, 1)
    Tensor.streams[0] = stream = driver.new_stream()
    driver.cu_context_push(0x100)
    del driver.calls[:]
    add(x, 10)
    with add.command_block():
        add.set_arg(0, x, offset=0)
        add.set_arg(1, 100)
        add.dispatch(2)
    assert driver.calls == ["contextGetCurrent", "launch"] * 2
    assert [launch.stream for launch in driver.launches] == [LEGACY, stream, stream]
    assert (x.values.tolist(), x.asked_streams, loans) == ([1, 2, 3], [], {})
    anymetal.synchronize()
    assert x.values.tolist() == [112, 113, 14]


def test_arrays_of_two_frameworks_order_both_streams(driver):
    Tensor.streams[0], theirs = driver.new_stream(), driver.new_stream()
    to, source = Tensor(driver, [0, 0]), cupy_on(theirs)(driver, [1, 1])
    driver.enqueue(theirs, lambda: source.values.fill(2))
    kernel(driver, "copy")(to, source)
    driver.enqueue(theirs, lambda: source.values.fill(3))
    assert (driver.waits_since(0), source.asked_streams) == ([], [-1])
    driver.drain(theirs)
    assert to.values.tolist() == [2, 2]


def test_an_array_of_another_library_is_held_until_the_kernel_has_ended(driver):
    add, x = kernel(driver, "add"), Array(driver, [1])
    add(x, 1)
    add(Tensor(driver, [1]), 1)
    gc.collect()
    assert (len(loans), x.asked_streams, driver.waits_since(0)) == (1, [LEGACY], [])
    driver.drain(LEGACY)
    add(Tensor(driver, [1]), 1)
    assert (loans, x.values[0]) == ({}, 2)


def test_an_array_of_jaxs_is_read_only(driver):
    kind, copy, x = jax_array(), kernel(driver, "copy"), Tensor(driver, [0])
    copy(x, frozen := kind(driver, [4]))
    for array in (frozen, kind(driver, [5])):
        with pytest.raises(ValueError, match=r"'to'.*read-only"):
            copy(array, x)
        assert array.asked_streams == [LEGACY]
    anymetal.synchronize()
    assert (x.values[0], loans) == (4, {})


def test_cupys_arrays_are_read_anew_for_each_launch_without_an_export(driver):
    kind, add = cupy_on(first := driver.new_stream()), kernel(driver, "add")
    add(kind(driver, [0]), 1)
    x = kind(driver, [1, 2, 3])
    add(x, 10)
    driver.drain(first)
    sys.modules["cupy"].cuda.get_current_stream(0).ptr = second = driver.new_stream()
    whole, x.values, x.address = x.values, x.values[1:], x.address + 4
    add(x, 100)
    assert [launch.stream for launch in driver.launches] == [first, first, second]
    anymetal.synchronize()
    assert (whole.tolist(), x.asked_streams, loans) == ([11, 112, 113], [], {})
    x.values = whole[::2]
    with pytest.raises(ValueError, match="contiguous"):
        add(x, 1)


def test_a_command_block_keeps_an_array_of_cupys_alive(driver):
    kind, add = cupy_on(0), kernel(driver, "add")
    add(kind(driver, [0]), 1)
    with add.command_block():
        add.set_arg(0, x := kind(driver, [1]))
        watched = weakref.ref(x)
        del x
        assert watched()
    assert not watched()


def test_launches_on_one_array_of_jaxs_share_an_export_until_the_last_has_ended(driver):
    copy, frozen, x = kernel(driver, "copy"), jax_array()(driver, [4]), Tensor(driver, [0])
    copy(x, frozen)
    driver.drain(LEGACY)
    driver.cu_context_push(0x100)
    del driver.calls[:]
    for _ in range(3):
        copy(x, frozen)
    assert (driver.calls, frozen.asked_streams) == (["contextGetCurrent", "launch"] * 3, [LEGACY])
    driver.is_busy = lambda: True
    for _ in range(2):
        copy(x, x)
        assert len(loans) == 1
    driver.drain(LEGACY)
    copy(x, x)
    assert loans == {}


def test_an_array_of_jaxs_that_was_deleted_is_refused_while_it_is_still_held(driver):
    copy, frozen, x = kernel(driver, "copy"), jax_array()(driver, [4]), Tensor(driver, [0])
    copy(x, frozen)
    frozen.was_deleted = True
    with pytest.raises(TypeError, match="has been deleted"):
        copy(x, frozen)


def test_an_operation_on_jaxs_arrays_gives_one_that_its_kernel_has_written(driver):
    kind = jax_array(driver)
    driver.kernel = lambda launch: launch.array(0, count=3).fill(7)
    result = ops.add(kind(driver, [1, 2, 3]), kind(driver, [6, 5, 4]))
    assert (type(result), result.values.tolist(), loans) == (kind, [7, 7, 7], {})


def test_large_values_and_tables_are_uploaded_in_the_streams_order(driver):
    x, y = Tensor(driver, [0, 30_000]), Tensor(driver, [0, 0])
    look_up = kernel(driver, "look_up")
    look_up(x, TABLE)
    look_up(x, TABLE[1:])
    kernel(driver, "through")([x, y], threads=2)
    assert driver.waits_since(0) == []
    anymetal.synchronize()
    assert y.values.tolist() == [15, 30_015]
    assert set(driver.allocations) == {x.address, y.address}


def test_a_graph_holds_a_first_launch_and_keeps_its_values_until_it_goes(driver):
    Tensor.streams[0] = stream = driver.new_stream()
    x, look_up = Tensor(driver, [0, 1]), kernel(driver, "look_up")
    driver.graphs[stream] = graph = Graph()
    with anymetal.profile() as profile:
        look_up(x, TABLE)
    kernel(driver, "add")(x, 1)
    kernel(driver, "copy")(y := cupy_on(0)(driver, [0, 0]), x)
    del driver.graphs[stream]
    anymetal.synchronize()
    assert (x.values.tolist(), profile.dispatches) == ([0, 1], [])
    graph.replay()
    graph.replay()
    assert y.values.tolist() == [16, 17]

    graph.destroy()
    kernel(driver, "look_up")(x, TABLE)
    anymetal.synchronize()
    assert set(driver.allocations) == {x.address, y.address}


def test_a_report_is_raised_once_the_kernel_has_run(driver):
    positive, good, bad = kernel(driver, "positive"), Tensor(driver, [1]), Tensor(driver, [-1])
    for later in [anymetal.synchronize, lambda: positive(good, error_buf_idx=1)]:
        before = len(driver.calls)
        positive(bad, error_buf_idx=1)
        assert driver.waits_since(before) == []
        driver.drain(LEGACY)
        with pytest.raises(anymetal.KernelError, match=r":7: in : -$"):
            later()
        later()
    with positive.command_block():
        positive.set_arg(0, bad)
        positive.set_error_buffer_index(1)
        positive.dispatch(1)
    with pytest.raises(anymetal.KernelError, match=":7:"):
        anymetal.synchronize()


def test_a_kernel_that_prints_is_waited_for_except_in_a_graph(driver):
    Tensor.streams[0] = stream = driver.new_stream()
    says = kernel(driver, "says")
    with contextlib.redirect_stdout(io.StringIO()) as out:
        says(Tensor(driver, [5]))
        assert out.getvalue() == "5\n"
        driver.graphs[stream] = graph = Graph()
        says(Tensor(driver, [6]))
        del driver.graphs[stream]
        graph.replay()
        graph.replay()
        anymetal.synchronize()
    assert out.getvalue() == "5\n6\n6\n"


def test_an_assertion_costs_no_wait_and_is_raised_once_the_kernel_has_run(driver):
    asserts, good = kernel(driver, "asserts"), Tensor(driver, [1])
    for later in [anymetal.synchronize, lambda: asserts(good)]:
        before = len(driver.calls)
        asserts(Tensor(driver, [0]))
        assert driver.waits_since(before) == []
        driver.drain(LEGACY)
        with pytest.raises(anymetal.KernelError, match=r"^an earlier kernel on cuda: an assertion"):
            later()
        later()
    with pytest.raises(anymetal.KernelError, match=r"^asserts\(\): an assertion failed"):
        kernel(driver, "asserts", device="cuda")(np.zeros(1, np.int32))


def test_a_profile_has_the_gpus_times_and_waits_only_when_it_ends(driver):
    add, x = kernel(driver, "add"), Tensor(driver, [0] * 5)
    driver.kernel = lambda launch: driver.spend(int(launch.array(1, count=1)[0]))
    add(x, 1)
    with anymetal.profile() as outer:
        add(x, 500)
        assert driver.waits_since(0) == []
        with anymetal.profile() as inner:
            kernel_on_host = anymetal.compile_shader(SOURCE, device="cuda").add
            kernel_on_host(np.zeros(2, np.int32), 250)
    assert [(d.kernel, d.device, d.grid, d.time) for d in outer.dispatches] == [
        ("add", "cuda", (5, 1, 1), 0.5),
        ("add", "cuda", (2, 1, 1), 0.25),
    ]
    assert len(inner.dispatches) == 1
