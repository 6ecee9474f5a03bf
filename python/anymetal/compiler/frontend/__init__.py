"""Metal text to LLVM IR and reflection. docs/internals/compiler.md follows a shader through it."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from typing import NamedTuple

from .. import limits, pipeline
from ..errors import ShaderError, ToolchainError
from ..records import NEW_OUTPUTS, Options, Reflection, Translation
from . import clang, dialect, lacking, prelude
from .checks import checked_ir
from .coherence import note_coherence
from .constructors import check_constructed_variables
from .diagnostics import Reporter
from .dialect.verdict import Finding, Verdict
from .drawing import without_drawing
from .lacking import LackingError
from .linking import Object, link
from .output import ClangOutput
from .preprocess import Unit, preprocess
from .reflect import reflect
from .repairs import Repairs
from .rewrite import Shader, rewrite
from .text import UTF16_MARKS, decode_source
from .tokens import TokenError, Tokens
from .vectors import packs_structs


class _Compiled(NamedTuple):
    unit: Unit
    tokens: Tokens
    shader: Shader
    output: ClangOutput
    reflection: Reflection
    refused: list[LackingError]
    is_packed: bool
    remarks: list[Finding]
    dump: Callable[[str, str], None]


def compile_source(
    source: bytes, name: str, options: Options, others: Iterable[Object] | None = None
) -> Translation:
    """Compile every kernel of a shader. `name` is what diagnostics call the file.

    `others` are the other files of its library, which may define what it calls.
    """
    text, version = _decoded(source, name), options["language_version"]
    library = _translate(text, name, options, Reporter(name, text, version), others)
    if not options.get("legacy"):
        return library

    # Stored source means what it meant when it was stored. A second compile says what is amiss.
    reporter = Reporter(name, text, version, only_warns=True)
    try:
        _translate(text, name, {**options, "legacy": False}, reporter, others)
    except (ShaderError, ToolchainError) as error:
        return library._replace(warnings=reporter.warnings + str(error))
    return library._replace(warnings=reporter.warnings)


def compile_object(source: bytes, name: str, options: Options) -> Object:
    """Compile a file for the sake of the functions that another one calls."""
    text = _decoded(source, name)
    reporter = Reporter(name, text, options["language_version"])
    return _as_object(name, _compile(text, name, options, reporter, is_linked=True), reporter)


def _decoded(source: bytes, name: str) -> str:
    if len(source) > limits.SOURCE_BYTES:
        raise limits.too_much_source(name, f"the source, of {len(source)} bytes,")
    if source.startswith(UTF16_MARKS):
        raise ShaderError(f"error: {name} is UTF-16: save it as UTF-8", name)
    return decode_source(source)


def _as_object(name: str, compiled: _Compiled, reporter: Reporter) -> Object:
    found = lacking.lacking_functions(compiled.output.marks(), compiled.shader)
    errors = {symbol: reporter.at_token(compiled.tokens, why).text for symbol, why in found.items()}
    constants = compiled.reflection["constants"]
    return Object(name, compiled.output.text, constants, compiled.is_packed, errors)


def _translate(
    text: str, name: str, options: Options, reporter: Reporter, others: Iterable[Object] | None
) -> Translation:
    compiled = _compile(text, name, options, reporter)
    unit, tokens, _, output, reflection, _, is_packed, findings, dump = compiled
    if others is None and not reflection["kernels"] and compiled.refused:
        raise reporter.at_token(tokens, compiled.refused[0])
    if others is not None:
        whole = link(_as_object(name, compiled, reporter), reflection, others)
        output = output if whole.ir is output.text else ClangOutput(whole.ir, tokens)
        reflection["constants"], is_packed = whole.constants, whole.is_packed
    try:
        ir = checked_ir(output, reflection, tokens, is_packed)
    except TokenError as error:
        raise reporter.at_token(tokens, error) from None
    dump("checked.ll", ir)
    if options["fast_math"]:
        reflection["fast_math"] = True
    if (count := options["defines"].get(NEW_OUTPUTS, "")).isdecimal():
        reflection["new_outputs"] = int(count)
    remarks = reporter.remarks(tokens, findings)
    return Translation(reflection, ir, unit.included, unit.absent, reporter.warnings, remarks)


def _compile(
    text: str, name: str, options: Options, reporter: Reporter, is_linked: bool = False
) -> _Compiled:
    is_strict = not options.get("legacy")
    dump = pipeline.dump_texts("frontend", os.path.basename(name))
    unit = preprocess(text, name, options, reporter)
    dump("preprocessed.metal", unit.text)
    tokens = Tokens(unit.text)
    verdict = Verdict(options["language_version"])
    try:
        tokens, others = without_drawing(tokens, is_linked)
        shader = rewrite(tokens)
        if is_strict:
            dialect.check_tokens(tokens, shader, verdict)
            reporter.from_rules(tokens, verdict.take())
        flags = dialect.flags(tokens, verdict.version) if is_strict else []
        if is_packed := is_strict and packs_structs(tokens):
            flags += clang.PACKS_CLASSES
        compiled = _run_clang(tokens, shader, options, flags, reporter, dump)
        reflection, refused = reflect(compiled, shader, tokens, verdict)
        note_coherence(reflection, compiled, shader, tokens)
        if is_strict:
            dialect.check_ir(compiled, tokens, shader, verdict)
            reporter.from_rules(tokens, verdict.take())
            check_constructed_variables(
                compiled, tokens, shader.outline, shader.locals, shader.outranked
            )
    except TokenError as error:
        raise reporter.at_token(tokens, error) from None
    for kernel, why in refused.items():
        text = reporter.at_token(tokens, why).text
        others.append({"name": kernel, "kind": "a kernel", "error": text})
        verdict.remark(why.index, f"kernel '{kernel}' runs only on a Mac's GPU: {why.message}")
    if others:
        reflection["others"] = others
    errors = list(refused.values())
    return _Compiled(
        unit, tokens, shader, compiled, reflection, errors, is_packed, verdict.remarks, dump
    )


def _run_clang(
    tokens: Tokens,
    shader: Shader,
    options: Options,
    flags: list[str],
    reporter: Reporter,
    dump: Callable[[str, str], None],
) -> ClangOutput:
    """Run clang, and again for as long as its errors can be repaired."""
    repairs = Repairs(tokens, shader.outline.declarations)
    while True:
        head = prelude.build(tokens, shader.own_names, options)
        rewritten = head + tokens.rewritten()
        dump("rewritten.cpp", rewritten)
        ir, messages, failed = clang.emit_ir(rewritten, options, flags)
        dump("clang.ll", ir)
        head_lines = head.count("\n")
        if not failed or not (
            lacking.mark_bodies(tokens, shader, messages, head_lines)
            or repairs.apply(messages, head_lines)
        ):
            break
    if failed:
        messages, head_lines = repairs.undo_guesses(messages, head_lines)
    reporter.from_compiler(messages, failed, tokens, head_lines)
    return ClangOutput(ir, tokens)
