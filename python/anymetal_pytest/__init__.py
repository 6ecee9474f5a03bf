"""pytest's options for running a Mac project's tests, and for the sanitizer.

pytest loads this at every start, in any project. So it is a package of its own, and imports nothing
of anymetal unless an option asks for it.
"""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Callable
from typing import NamedTuple

import pytest

from . import sanitizer


def _sanitize(config: pytest.Config) -> None:
    sanitizer.set_variable(config, "ANYMETAL_SANITIZE", "1")


def _install_mlx(config: pytest.Config) -> None:
    import anymetal.mlx

    anymetal.mlx.install()
    config.add_cleanup(anymetal.mlx.uninstall)


def _install_mps(config: pytest.Config) -> None:
    import anymetal.torch

    anymetal.torch.install(mps=True)


class _Option(NamedTuple):
    turn_on: Callable[[pytest.Config], None]
    header: str
    help: str


_OPTIONS = {
    "metal_sanitize": _Option(
        _sanitize,
        "kernels are sanitized",
        "run Metal kernels on the CPU, and fail on races, bad indices and other silent bugs",
    ),
    "mps": _Option(_install_mps, 'torch has "mps"', 'give torch a device "mps", as on a Mac'),
    "mlx": _Option(_install_mlx, "MLX has Metal", "give MLX a GPU that runs custom Metal kernels"),
}


def pytest_addoption(parser: pytest.Parser) -> None:
    for name, option in _OPTIONS.items():
        flag = "--" + name.replace("_", "-")
        parser.getgroup("anymetal").addoption(flag, action="store_true", help=option.help)
    sanitizer.add_options(parser)


def _turn_on(config: pytest.Config, options: Namespace) -> None:
    sanitizer.turn_on(config, options)
    for option in _chosen(options):
        option.turn_on(config)


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """A conftest.py may compile shaders, or look for a GPU, as it is imported."""
    _turn_on(early_config, early_config.known_args_namespace)


def pytest_configure(config: pytest.Config) -> None:
    """For a conftest.py that loads this plugin itself, which is too late for the hook above."""
    _turn_on(config, config.option)


def pytest_report_header(config: pytest.Config) -> list[str]:
    return [f"anymetal: {option.header}" for option in _chosen(config.option)]


def _chosen(options: Namespace) -> list[_Option]:
    given = vars(options) | {"metal_sanitize": options.metal_sanitize or options.metal_cov}
    return [option for name, option in _OPTIONS.items() if given[name]]
