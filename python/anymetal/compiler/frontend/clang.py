"""The front end's command lines. They go straight to -cc1, which saves the driver's time."""

from __future__ import annotations

import os
import re

from .. import limits, toolchain
from ..records import Options
from .text import decode, encode

_COMMON = f"""
    clang -cc1 -triple {toolchain.IR_TRIPLE} -disable-free -nostdsysteminc -nobuiltininc
    -fno-caret-diagnostics -fno-diagnostics-show-option -fno-diagnostics-fixit-info
    -ferror-limit 100 -Wno-unknown-pragmas -Wno-invalid-utf8 -x c++
""".split()

_COMPILE = f"""
    -std=c++23 -fno-cxx-modules -fno-rtti -fdeclspec -fno-builtin -cl-single-precision-constant
    -ffloat16-excess-precision=none -fbfloat16-excess-precision=none
    -emit-llvm -O1 -disable-llvm-passes -disable-llvm-verifier -disable-lifetime-markers
    -mconstructor-aliases
    -fconvergent-functions -fwrapv -relaxed-aliasing -fno-strict-float-cast-overflow
    -fno-threadsafe-statics -fno-finite-loops -no-enable-noundef-analysis
    -debug-info-kind=standalone -dwarf-version=4 -fdebug-compilation-dir=.
    -fno-diagnostics-use-presumed-location -fdiagnostics-print-source-range-info
    -fno-elide-type
    -fbracket-depth {limits.BRACKET_DEPTH} -ftemplate-depth={limits.TEMPLATE_DEPTH}
    -Wno-duplicate-decl-specifier -Wno-deprecated -Wno-gcc-compat
    -Wno-ambiguous-reversed-operator -Wno-c99-designator -Wno-reorder-init-list
    -Wno-invalid-source-encoding -Wno-constant-logical-operand -Werror=vla
    -Wno-elaborated-enum-base -Wno-undefined-internal -Wno-non-c-typedef-for-linkage
    -Wno-missing-template-arg-list-after-template-kw
""".split()

# Only under Darwin's rules does `__attribute__((packed))` pack members that are classes.
PACKS_CLASSES = ["-triple", "nvptx64-apple-darwin"]
_FOR_LEGACY_SOURCE = ["-D__METAL_LENIENT__=1", "-Wno-c++11-narrowing", "-fno-strict-return"]
_FAST_MATH_MACROS = ["-D__FAST_MATH__=1", "-D__METAL_MATH_FP32_FUNCTIONS_FAST__=1"]
_FAST_MATH = ["-ffp-contract=fast", "-mreassociate", "-freciprocal-math", "-fno-signed-zeros"]


def stdlib_dir() -> str:
    return os.path.join(toolchain.metal_dir(), "stdlib")


def predefined(options: Options) -> list[str]:
    """The macros that depend on the options."""
    return [
        f"-D__METAL_VERSION__={options['language_version']}",
        f"-D__METAL_FAST_MATH__={int(options['fast_math'])}",
        *(_FAST_MATH_MACROS if options["fast_math"] else []),
        *(_FOR_LEGACY_SOURCE if options.get("legacy") else []),
    ]


def _run(arguments: list[str], text: str, most: int) -> tuple[str, str, bool]:
    with toolchain.Tool([*_COMMON, "-o", "-", *arguments], recurs=True) as tool:
        result = tool.finish(encode(text), most)
    messages = decode(result.stderr)
    if result.returncode not in (0, 1):
        messages += (
            f"error: the compiler crashed on this shader (status {result.returncode}), "
            "as it does on an expression that nests thousands of levels deep\n"
        )
    return decode(result.stdout), messages, result.returncode != 0


def expand(text: str, search_path: list[str], options: Options) -> tuple[str, str, bool]:
    """Preprocess. Returns the output, the diagnostics, and whether there was an error."""
    language = "-std=gnu++17" if options["language_version"] >= 400 else "-std=gnu++14"
    arguments = ["-E", "-dI", language, "-undef", "-D__clang__=1", *predefined(options)]
    # Only with this flag are macros expanded in `#pragma unroll N`.
    arguments.append("-fms-extensions")
    # Quoted includes of standard input are looked up in the working directory first.
    arguments += ["-working-directory", search_path[0]]
    arguments += ["-include", os.path.join(stdlib_dir(), "macros.h")]
    # clang drops missing folders as it starts, so a spare will not do once another has been made.
    arguments += [f"-I{folder}" for folder in search_path if os.path.isdir(folder)]
    arguments += [f"-D{name}={value}" for name, value in options["defines"].items()]
    return _run([*arguments, "-"], text, limits.SOURCE_BYTES)


def emit_ir(text: str, options: Options, flags: list[str]) -> tuple[str, str, bool]:
    """Compile rewritten text. Returns as `expand` does. Messages call the text `<stdin>`."""
    maths = _FAST_MATH if options["fast_math"] else ["-ffp-contract=on"]
    arguments = [*_COMPILE, *maths, *predefined(options), f"-I{stdlib_dir()}", *flags]
    main = os.path.join(stdlib_dir(), "main.h")
    ir, messages, failed = _run([*arguments, main], text, toolchain.MOST_OUTPUT)
    if messages:
        # Of text that stops too soon, clang complains at the end of the file that includes it.
        before, _, last = text.removesuffix("\n").rpartition("\n")
        line, column = before.count("\n") + 2, len(encode(last)) + 1
        messages = re.sub(
            rf"(?m)^{re.escape(main)}:\d+:\d+:", f"<stdin>:{line}:{column}:", messages
        )
        messages = messages.replace("/dev/stdin:", "<stdin>:")
    return ir, messages, failed


def linked(first: str, second: str) -> tuple[str, str]:
    """Two modules as one, or else why they do not link."""
    import tempfile  # slow to import, and few shaders need it

    command = f"clang -cc1 -triple {toolchain.IR_TRIPLE} -x ir -disable-llvm-passes -w".split()
    with tempfile.NamedTemporaryFile(suffix=".bc") as file:
        file.write(toolchain.output([*command, "-emit-llvm-bc", "-o", "-", "-"], encode(second)))
        file.flush()
        command += ["-mlink-bitcode-file", file.name, "-emit-llvm", "-o", "-", "-"]
        done = toolchain.run(command, encode(first))
    if not done.returncode:
        return decode(done.stdout), ""
    twice = re.search(r"'_Z(\d+)(\w+)': symbol multiply defined", said := decode(done.stderr))
    if twice:
        return "", f"both define '{twice[2][: int(twice[1])]}'; make it 'static' or 'inline'"
    return "", said.strip().rpartition("error: ")[2] or "clang failed"


def optimised(ir: str) -> str:
    """The IR with everything inlined and simplified."""
    arguments = f"clang -cc1 -triple {toolchain.IR_TRIPLE} -x ir -O2 -w -emit-llvm -o - -".split()
    arguments += ["-mllvm", "-inline-threshold=100000"]
    return toolchain.output(arguments, ir.encode()).decode()
