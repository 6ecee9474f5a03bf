"""The command line of `anymetal compile`."""

from __future__ import annotations

import argparse
import os
import re
import sys
from collections.abc import Callable, Sequence

from ..errors import ShaderError, ToolchainError
from ..versions import version_number

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .job import Job

# As core/compile/options.cpp has it: no open comment or last backslash may take in the next line.
_DEFINITION = re.compile(
    r"""(?!.*[\r\n]|.*\\\s*$) (?!\d)\w+ (\([\w,. ]*\))?
    (= (?=(?P<closed>("(\\.|[^"\\])*" | //.* | /\*.*?\*/ | (?!/\*).)*)) (?P=closed))?""",
    re.VERBOSE,
)


def add_shader_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-D",
        "--define",
        dest="defines",
        action="append",
        default=[],
        metavar="NAME[=VALUE]",
        help="define a macro",
    )
    parser.add_argument(
        "-I",
        "--include-dir",
        dest="include_dirs",
        action="append",
        default=[],
        metavar="DIR",
        help="look for included files here too",
    )
    parser.add_argument("--fast-math", action="store_true", help="trade accuracy for speed")
    parser.add_argument("--language-version", metavar="VERSION", help="up to 4.1; by default 3.2")


def define_compile(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("sources", nargs="+", metavar="SOURCE")
    parser.add_argument(
        "--fatal-reads", action="store_true", help="make every read out of bounds an error"
    )
    parser.add_argument(
        "-o", "--output", metavar="FILE", help="by default the first source's name, with .metallib"
    )
    parser.add_argument(
        "--target",
        dest="targets",
        action="append",
        default=[],
        metavar="TARGET[,TARGET]",
        help="x86-64, x86-64-v3, x86-64-v4, aarch64, cpu (all of this machine's architecture, "
        "the default), cuda, or metal (the default on macOS)",
    )
    parser.add_argument("--header", metavar="FILE", help="write a C and C++ header that holds it")
    parser.add_argument("--namespace", metavar="NAME", help="of the header; by default its name")
    parser.add_argument("--depfile", metavar="FILE", help="write a Make rule with the files read")
    parser.add_argument(
        "-j", "--jobs", type=int, metavar="N", help="by default one for each processor"
    )
    parser.add_argument(
        "--macos-version-min", metavar="VERSION", help="the oldest macOS that is to load it"
    )
    add_shader_options(parser)
    parser.set_defaults(run=lambda options: run_reporting(_compile, options), inliner=None)


def main(arguments: Sequence[str]) -> int:
    """`anymetal compile`, with no native module."""
    parser = argparse.ArgumentParser(prog="anymetal compile")
    define_compile(parser)
    parser.add_argument("--inliner", help=argparse.SUPPRESS)
    return run_reporting(_compile, parser.parse_args(arguments))


def run_reporting(
    command: Callable[[argparse.Namespace], None], options: argparse.Namespace
) -> int:
    from ..process_group import ProcessGroup

    try:
        with ProcessGroup():
            command(options)
        sys.stdout.flush()
    except ShaderError as error:
        complaint = error.text.rstrip()
    except BrokenPipeError:  # such as `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except OSError as error:
        complaint = f"{error.filename or 'anymetal'}: error: {error.strerror}"
    except (ValueError, ToolchainError) as error:
        complaint = f"anymetal: error: {error}"
    except KeyboardInterrupt:
        return 130
    else:
        return 0
    print(complaint, file=sys.stderr)
    return 1


def make_job(options: argparse.Namespace, sources: list[str], workers: int | None) -> Job:
    from .job import Job
    from .processors import usable_processors

    defines = {}
    for definition in options.defines:
        name, equals, value = definition.partition("=")
        if not _DEFINITION.fullmatch(definition):
            raise ValueError(f"a definition is NAME or NAME=VALUE on one line, got {definition!r}")
        defines[name] = value if equals else "1"
    if workers is None:
        workers = usable_processors()
    if workers < 1:
        raise ValueError(f"--jobs is at least 1, got {workers}")
    named = options.language_version
    version = None if named is None else version_number(named, "--language-version")
    return Job(sources, defines, options.include_dirs, options.fast_math, version, workers)


def _compile(options: argparse.Namespace) -> None:
    from .. import files
    from . import depfile, header, targets

    job = make_job(options, options.sources, options.jobs)
    job = job._replace(inliner=options.inliner, fatal_reads=options.fatal_reads)
    chosen = targets.choose(options.targets)
    namespace = header.namespace_for(options.header or "", options.namespace)
    output = options.output
    if output is None and options.header is None:
        output = os.path.splitext(os.path.basename(job.sources[0]))[0] + ".metallib"
    products = [path for path in (output, options.header) if path is not None]
    rule = options.depfile or None
    kinds = {files.MAKE_RULE: rule, files.METALLIB: output, files.HEADER: options.header}
    outputs = [(path, kind) for kind, path in kinds.items() if path is not None]
    # Find now what would otherwise go wrong after minutes of work.
    for source in job.sources:
        open(source, "rb").close()
    files.check_outputs(outputs, job.sources)
    for path, _ in outputs:
        os.makedirs(os.path.dirname(path) or os.curdir, exist_ok=True)

    if chosen == [targets.METAL]:
        from . import apple

        built = apple.build(job, options.macos_version_min)
    else:
        from . import native

        built = native.build(job, chosen, targets.system())
    print(built.warnings, end="", file=sys.stderr)
    inputs = job.sources + built.included
    contents = {
        files.MAKE_RULE: lambda: depfile.make_rule(products, inputs),
        files.METALLIB: lambda: built.data,
        files.HEADER: lambda: header.render(built.data, namespace),
    }
    for path, kind in outputs:
        # Each time: where case is ignored, two names prove the same only once the file exists.
        files.check_outputs(outputs, inputs)
        files.write(path, contents[kind]())
