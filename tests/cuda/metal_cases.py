"""Runs a case of tests/sdk/metal on the recording driver."""

import ctypes
import os

from ..sdk.metal.cases import KERNELS


def append_or_copy(launch):
    if launch.inlined:
        launch.array(0)[:] = launch.array(0) * 10 + launch.array(1, count=1)
    else:
        launch.array(1)[:] = launch.array(0)


def run(driver, cases, case, kernel=append_or_copy):
    os.environ |= {"ANYMETAL_DEVICE": "cuda", "KERNELS": str(KERNELS)}
    os.chdir(os.path.dirname(cases))
    driver.kernel = kernel
    assert ctypes.CDLL(cases).main(2, (ctypes.c_char_p * 2)(b"cases", case.encode())) == 0
