"""The `anymetal` command."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from . import CompileError, __version__, _core, _suppress, devices
from ._doctor import command as doctor
from ._inspect import command as inspect
from ._library import compile_quietly
from ._options import make_source
from ._replay import command as replay
from ._warnings import warnings_of
from .compiler.precompile import command as precompile
from .sdk import command as sdk


def compile_with(
    options: argparse.Namespace, source: str | Path, device: str | None, sanitize: bool
) -> _core.Library:
    """`options` has those of `add_shader_options`. The caller shows the warnings."""
    pairs = [definition.partition("=") for definition in options.defines]
    defines = {name: value if equals else None for name, equals, value in pairs}
    prepared = make_source(
        source, device, defines, options.include_dirs, options.fast_math, options.language_version
    )
    return compile_quietly(prepared, sanitize=sanitize)


def _check(options: argparse.Namespace) -> int:
    status = 0
    for path in options.files:
        try:
            library = compile_with(options, path, device=None, sanitize=False)
            for warning in warnings_of(library):
                print(warning, file=sys.stderr)
            print(library.remarks, end="", file=sys.stderr)
        except CompileError as error:
            print(str(error).rstrip(), file=sys.stderr)
            status = 1
        except OSError as error:
            print(f"{path}: error: {error.strerror}", file=sys.stderr)
            status = 1
    return status


def _devices(options: argparse.Namespace) -> int:
    print("\n".join(devices()))
    return 0


def _cache(options: argparse.Namespace) -> int:
    if options.action == "clear" or options.clear:
        _core.clear_cache()
    folder, entries, size, limit = _core.cache_summary()
    print(f"folder:  {folder or 'none (set ANYMETAL_CACHE_DIR)'}")
    print(f"entries: {entries}")
    print(f"size:    {size / 2**20:.1f} MiB of at most {limit / 2**20:.1f} MiB")
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="anymetal", description="Run Metal shaders anywhere.")
    parser.add_argument("--version", action="version", version=f"anymetal {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    check = commands.add_parser("check", help="print a shader's errors and warnings")
    check.add_argument("files", nargs="+", type=Path, metavar="FILE")
    precompile.add_shader_options(check)
    check.set_defaults(run=_check)

    precompile.define_compile(commands.add_parser("compile", help="make a precompiled library"))
    inspect.define(commands.add_parser("inspect", help="show a library's kernels"))
    replay.define(commands.add_parser("replay", help="run a capture's launches again"))
    _suppress.define(commands.add_parser("suppress", help="accept the sanitizer's findings so far"))
    sdk.define(commands.add_parser("sdk", help="build or run a Mac's program on Linux"))

    commands.add_parser("devices", help="list the devices here").set_defaults(run=_devices)
    doctor.define(commands.add_parser("doctor", help="check this installation, for a bug report"))

    cache = commands.add_parser("cache", help="show or clear the cache of compiled shaders")
    cache.add_argument("action", nargs="?", choices=["show", "clear"], default="show")
    cache.add_argument("--clear", action="store_true", help="the same as `clear`")
    cache.set_defaults(run=_cache)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if arguments is None else arguments)
    if words == ["serve"]:  # how the core starts the compiler; not for people
        from .compiler import server

        return server.main()
    options = _parser().parse_args(words)
    try:
        status: int = options.run(options)
    except (ValueError, RuntimeError) as error:
        print(f"anymetal: error: {error}", file=sys.stderr)
        return 1
    except BrokenPipeError:  # such as `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except OSError as error:
        print(f"{error.filename or 'anymetal'}: error: {error.strerror}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return status
