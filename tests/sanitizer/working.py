"""The kernels of working.metal, each with a launch and NumPy's answer."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy.special
from numpy.lib.stride_tricks import sliding_window_view

HEADER, *_KERNELS = re.split(
    r"(?m)^(?=kernel )", Path(__file__).with_suffix(".metal").read_text(encoding="utf-8")
)
SOURCES = {re.search(r"(\w+)\(", text)[1]: text[: text.index("\n}\n") + 3] for text in _KERNELS}
GROUP_SIZE = 128


class Case(NamedTuple):
    shape: tuple[int, ...]  # of the input. Its last extent is `n`
    groups: int
    answer: Callable[[np.ndarray], np.ndarray]

    def data(self):
        """The input, and the output that it should give."""
        x = np.random.default_rng(0).standard_normal(self.shape, dtype=np.float32)
        return x.ravel(), self.answer(x.astype(np.float64)).ravel()

    def launch(self, kernel, out, x, shuffle=0):
        kernel(out, x, self.shape[-1], shuffle, groups=self.groups, group_size=GROUP_SIZE)


def agrees(out, expected):
    return np.allclose(out, expected, rtol=1e-4, atol=1e-4)


def _following(x, axis):
    return x.take(np.arange(x.shape[axis]) + 1, axis, mode="clip")


def _smooth(x):
    for _ in range(3):
        x = (x + _following(x, 1)) / 2
    return x


def _compact(x):
    return np.take_along_axis(np.maximum(x, 0), np.argsort(x <= 0, kind="stable"), 1)


def _histogram(x):
    return np.bincount(np.minimum(8 * abs(x), 15).astype(int), minlength=16)


CASES = {
    "scale": Case((300,), 3, lambda x: 2 * x),
    "copy_vectors": Case((2003,), 2, lambda x: x),
    "tree_sum": Case((300,), 3, lambda x: np.add.reduceat(x, [0, 128, 256])),
    "argmax": Case((4, 300), 4, lambda x: x.argmax(1)),
    "softmax": Case((3, 300), 3, lambda x: scipy.special.softmax(x, 1)),
    "rms_norm": Case((3, 300), 3, lambda x: x / np.sqrt((x * x).mean(1, keepdims=True))),
    "doubling_scan": Case((3, 120), 3, lambda x: x.cumsum(1)),
    "tree_scan": Case((2, 256), 2, lambda x: x.cumsum(1) - x),
    "bitonic_sort": Case((2, 250), 2, np.sort),
    "tiled_product": Case((27, 27), 8, lambda x: x @ x),
    "simd_product": Case((16, 27), 1, lambda x: x @ x.T),
    "transpose_tiles": Case((50, 50), 4, np.transpose),
    "histogram": Case((1000,), 2, _histogram),
    "convolve": Case((300,), 3, lambda x: np.convolve(x, [1, 4, 6, 4, 1], "same")),
    "differences": Case((19, 19), 3, lambda x: _following(x, 0) - _following(x, 1)),
    "attract": Case((300,), 3, lambda x: abs(x - x[:, None]).sum(1)),
    "compact": Case((3, 120), 3, _compact),
    "smooth": Case((3, 120), 3, _smooth),
    "row_sums": Case((32, 100), 2, lambda x: x.sum(1)),
    "median": Case((300,), 3, lambda x: np.median(sliding_window_view(x, 5), 1)),
    "narrow_row_sums": Case((13, 50), 2, lambda x: x.sum(1)),
    "shuffled_norm": Case((8, 100), 2, lambda x: np.linalg.norm(x, axis=1)),
    "shuffled_scan": Case((8, 100), 2, lambda x: x.cumsum(1)),
    "last_group_sum": Case((5, 100), 5, lambda x: np.r_[5, x.sum(), x.sum(1)]),
    "chained_sum": Case((3, 100), 3, lambda x: np.r_[1, 1, 1, x.sum(1).cumsum()]),
}
