"""Where Metal's host API puts each kind of buffer, in cases of tests/sdk/metal."""

import mmap

import pytest

from .metal_cases import run


def test_mapped_weights_cross_the_bus_once(driver, cases):
    run(driver, cases, "aMappedFileIsReadAndNeverWritten")
    assert len(driver.launches) == 3
    assert driver.copies == [("in", 4 * mmap.PAGESIZE)]


@pytest.mark.parametrize(("free", "concurrent", "managed"), [(300, 1, 1), (1 << 20, 0, 0)])
def test_shared_buffers_are_managed_as_far_as_they_fit(driver, cases, free, concurrent, managed):
    driver.free_bytes, driver.manages_concurrently = free, concurrent
    run(driver, cases, "everyStorageModeStartsAsZerosAndIsCopied")
    assert driver.calls.count("allocateManaged") == managed


def test_the_programs_own_memory_is_pinned_only_for_kernels(driver, cases):
    run(driver, cases, "lenientNoCopyBuffersAreTouchedOnlyByCommands")
    assert driver.calls.count("hostRegister") == 2  # the first page, and then the second


def test_it_is_unpinned_before_its_deallocator_runs(driver, cases):
    run(driver, cases, "aBufferOutlivesTheWorkThatUsesIt")
    assert driver.calls.count("hostRegister") == driver.calls.count("hostUnregister") == 1
