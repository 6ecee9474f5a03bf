"""Prints a module as text that LLVM and our parser both read."""

from __future__ import annotations

import functools
import struct
from collections.abc import Sequence

from . import effects, types
from .cursor import TOKEN
from .metadata import Address
from .types import VOID
from .values import (
    BINARY,
    CASTS,
    Aggregate,
    Argument,
    Block,
    Const,
    Function,
    Global,
    Instr,
    Location,
    Module,
    Symbol,
    Value,
)

# Flags that are our own become metadata. A branch that is "likely" takes its first target.
_METADATA_FLAGS = {
    "likely": ", !prof !0",
    "unsplit": ", !unpredictable !1",  # one branch, though its condition is an `or`
    "invariant": ", !invariant.load !1",
    "nontemporal": ", !nontemporal !{i32 1}",
    "copy": "",
    "early": "",
    "untested": "",
}
_INFIX = BINARY | {"icmp", "fcmp"}  # one type, and two values
_LOOP_HINTS = {
    "unroll": '!{!"llvm.loop.unroll.enable"}',
    "rolled": '!{!"llvm.loop.unroll.disable"}',
}
# An atomic access or a fence with one of these flags need not be seen beyond that scope.
SCOPES = {"one_gpu": 'syncscope("device") ', "one_block": 'syncscope("block") '}
_FIXED_METADATA = [
    '!{!"branch_weights", i32 200, i32 1}',
    "!{}",
    '!{i32 2, !"Debug Info Version", i32 3}',
    '!DIFile(filename: "kernel", directory: "")',
    "distinct !DICompileUnit(language: DW_LANG_C, file: !3, emissionKind: LineTablesOnly)",
    "!DISubroutineType(types: !1)",
]


def print_module(module: Module, locations: bool = True, tolerant: bool = False) -> str:
    """`tolerant` is for people to read: it prints what it can of unfinished or invalid IR."""
    return (_TolerantPrinter if tolerant else _Printer)(module, locations).text()


def print_instruction(function: Function, instr: Instr) -> str:
    """For a message about IR that may be invalid. The names are those that `print_module` gives."""
    printer = _TolerantPrinter(Module(), locations=False)
    printer.name_values(function)
    printer.block = next(block for block in function.blocks if instr in block.instrs)
    return printer.statement(instr).strip()


def print_named_metadata(name: str, lists: Sequence[Sequence[Address | int]], first: int) -> str:
    """Lines to put after a module's text. The lists are numbered from `first` on."""
    lines = [f"!{name} = !{{{', '.join(f'!{first + n}' for n in range(len(lists)))}}}"]
    for number, items in enumerate(lists, first):
        spelled = (f"i32 {i}" if isinstance(i, int) else f'ptr @"{i.symbol}"' for i in items)
        lines.append(f"!{number} = !{{{', '.join(spelled)}}}")
    return "\n".join(lines) + "\n"


def rename_in_initialiser(variable: Global, old: str, new: str) -> None:
    mentions = [new if name == old else name for name in variable.mentions]
    _spell_in_initialiser(variable, old, f'@"{new}"')
    variable.mentions = mentions


def number_in_initialiser(variable: Global, symbol: str, address: int) -> None:
    """Put a fixed address in the place of a function's."""
    _spell_in_initialiser(variable, symbol, f"inttoptr (i64 {address} to ptr)")
    variable.mentions = [name for name in variable.mentions if name != symbol]


def _spell_in_initialiser(variable: Global, symbol: str, text: str) -> None:
    """An initialiser stays text, so it is printed again."""
    tokens = TOKEN.findall(variable.initialiser)
    spellings = (f"@{symbol}", f'@"{symbol}"')
    variable.initialiser = " ".join(text if token in spellings else token for token in tokens)


def constant_text(value: Value) -> str:
    type_ = value.type
    if isinstance(value, Const):
        if type_.kind == "int":
            return str(value.signed) if type_.bits > 1 else ("false", "true")[value.bits]
        if type_.kind == "float":
            return _float_text(value)
        return "null" if type_.kind == "pointer" else "zeroinitializer"
    if isinstance(value, Aggregate):
        first = value.members[0] if value.members else None
        if first and type_.kind == "vector" and value.members.count(first) == type_.count:
            return f"splat ({first.type.text} {constant_text(first)})"
        members = ", ".join(f"{m.type.text} {constant_text(m)}" for m in value.members)
        if type_.is_packed:
            return "<{" + members + "}>"
        return type_.text[0] + members + type_.text[-1]
    return f'@"{value.name}"' if isinstance(value, Symbol) else "undef"


def _float_text(value: Const) -> str:
    bits = value.bits
    if value.type.bits == 16:
        return f"0x{'H' if value.type is types.HALF else 'R'}{bits:04X}"
    if value.type is types.FLOAT:
        if bits >> 23 & 0xFF == 0xFF:
            bits = bits >> 31 << 63 | 0x7FF << 52 | (bits & 0x7FFFFF) << 29
        else:
            number = struct.unpack("<f", bits.to_bytes(4, "little"))[0]
            bits = int.from_bytes(struct.pack("<d", number), "little")
    return f"0x{bits:016X}"


@functools.lru_cache(maxsize=256)
def _quoted(text: str) -> str:
    data = text.encode(errors="replace")
    return "".join(chr(b) if 32 <= b < 127 and b not in b'"\\' else f"\\{b:02X}" for b in data)


def _global_text(variable: Global) -> str:
    linkage = "internal" if variable.initialiser else "external"
    kind = "constant" if variable.constant else "global"
    return (
        f'@"{variable.name}" = {linkage} addrspace({variable.space}) {kind} '
        f"{variable.held.text} {variable.initialiser}, align {variable.align}"
    )


class _Names(dict[Value | Block, str]):
    """How a function's values and blocks are spelled. A constant is added when it is first used."""

    def __missing__(self, value: Value) -> str:
        if isinstance(value, Instr | Argument):
            raise AssertionError(f"a {value.type} value is used, but is not in the function")
        text = self[value] = constant_text(value)
        return text


class _TolerantNames(_Names):
    def __missing__(self, value: Value) -> str:
        if isinstance(value, Instr | Argument):
            return self.setdefault(value, f"%outside.{len(self)}")
        return constant_text(value)


class _Printer:
    make_names = _Names

    def __init__(self, module: Module, locations: bool) -> None:
        self.module = module
        self.locations = locations
        self.lines: list[str] = []
        self.names = self.make_names()
        self.declarations: dict[str, str] = {}
        self.metadata = {node: number for number, node in enumerate(_FIXED_METADATA)}
        self.scope = 0
        self.places: dict[Location | None, str] = {}  # in the function at hand
        self.block = Block()

    def text(self) -> str:
        self.lines += map(_global_text, self.module.globals.values())
        for function in self.module.functions.values():
            self.function(function)
        self.lines += self.declarations.values()
        if self.locations:
            self.lines += ["!llvm.module.flags = !{!2}", "!llvm.dbg.cu = !{!4}"]
        self.lines += (f"!{number} = {node}" for node, number in self.metadata.items())
        return "\n".join(self.lines) + "\n"

    def node(self, text: str) -> int:
        return self.metadata.setdefault(text, len(self.metadata))

    def location(self, location: Location | None) -> str:
        scope, line, column = self.scope, 0, 0
        if location:
            name, line, column = location
            file = self.node(f'!DIFile(filename: "{_quoted(name)}", directory: "")')
            scope = self.node(
                f"!DILexicalBlockFile(scope: !{scope}, file: !{file}, discriminator: 0)"
            )
        number = self.node(
            f"!DILocation(line: {line}, column: {min(column, 65535)}, scope: !{scope})"
        )
        return f", !dbg !{number}"

    def name_values(self, function: Function) -> None:
        # The names that we make start with a dot, as no parameter of a shader can.
        names = self.names = self.make_names()
        for argument in function.arguments:
            name = argument.name
            names[argument] = f"%.a{name}" if name.isdigit() else f'%"{name}"'
        for block in function.blocks:
            names[block] = f"%.b{len(names)}"
            for number, instr in enumerate(block.instrs, len(names)):
                names[instr] = f"%.{number}"

    def function(self, function: Function) -> None:
        self.name_values(function)
        debug, self.scope, self.places = "", 0, {}
        if self.locations and (function.exported or any(i.location for i in function.instrs())):
            self.scope = self.node(
                f'distinct !DISubprogram(name: "f{len(self.metadata)}", file: !3, type: !5, '
                "spFlags: DISPFlagDefinition, unit: !4)"
            )
            debug = f" !dbg !{self.scope}"
        prefix = "" if function.exported else "internal "
        prefix += function.convention and function.convention + " "
        arguments = ", ".join(map(self.parameter, function.arguments))
        self.lines.append(
            f"define {prefix}{function.result.text} "
            f'@"{function.name}"({arguments}) {function.attributes}{debug} {{'
        )
        for block in function.blocks:
            self.block = block
            self.lines.append(self.names[block][1:] + ":")
            self.lines += map(self.statement, block.instrs)
        self.lines.append("}")

    def parameter(self, argument: Argument) -> str:
        return f"{argument.type.text} {argument.attributes} {self.names[argument]}"

    def operand(self, value: Value) -> str:
        return f"{value.type.text} {self.names[value]}"

    def statement(self, instr: Instr) -> str:
        flags, suffix = "", ""
        for flag in instr.flags:
            if flag in _METADATA_FLAGS:
                suffix += _METADATA_FLAGS[flag]
            elif flag in _LOOP_HINTS:
                hint = self.node(_LOOP_HINTS[flag])
                suffix += (
                    f", !llvm.loop !{self.node(f'distinct !{{!{len(self.metadata)}, !{hint}}}')}"
                )
            elif flag != "atomic" and flag not in SCOPES:
                flags += " " + flag
        if self.scope and (instr.location or instr.op == "call"):
            if instr.location not in self.places:
                self.places[instr.location] = self.location(instr.location)
            suffix = self.places[instr.location] + suffix
        if instr.type is VOID:
            return f"  {self.operation(instr, flags)}{suffix}"
        return f"  {self.names[instr]} = {self.operation(instr, flags)}{suffix}"

    def operation(self, instr: Instr, flags: str) -> str:
        op, args, names = instr.op, instr.args, self.names
        if op == "gep":
            (base, index), unit = args, "i8" if instr.number == 1 else f"[{instr.number} x i8]"
            start = f"getelementptr {unit}, {base.type.text} {names[base]}"
            return f"{start}, {index.type.text} {names[index]}"
        if op in _INFIX:
            left, right = args
            return f"{op}{flags} {instr.name} {left.type.text} {names[left]}, {names[right]}"
        if op in CASTS:
            return f"{op}{flags} {args[0].type.text} {names[args[0]]} to {instr.type.text}"
        if op == "call":
            return self.call(instr, flags)
        if op in ("phi", "br", "switch"):
            return self.control(instr)
        operands = ""
        for arg in args[::-1] if op == "store" else args:
            operands += f", {arg.type.text} {names[arg]}"
        operands = operands[2:]
        if op in ("load", "store", "atomicrmw", "cmpxchg", "alloca", "fence"):
            return _memory_text(instr, flags, operands)
        if op == "shufflevector":
            return f"{op} {operands}, {_mask_text(tuple(instr.indices))}"
        if op == "leave":  # LLVM never sees one
            return f"{op} {operands}, label {self.names[instr.blocks[0]]}"
        if op == "ret" and not args:
            return "ret void"
        return f"{op}{flags} {operands}" + "".join(f", {index}" for index in instr.indices)

    def control(self, instr: Instr) -> str:
        if instr.op == "phi":
            entries = [
                f"[ {self.names[value]}, {self.names[block]} ]"
                for value, block in zip(instr.args, instr.blocks, strict=True)
                for _ in range(block.terminator.blocks.count(self.block))
            ]
            return f"phi {instr.type.text} " + ", ".join(entries)
        labels = [f"label {self.names[block]}" for block in instr.blocks]
        if instr.op == "br":
            return "br " + ", ".join([*map(self.operand, instr.args), *labels])
        cases = " ".join(
            f"{self.operand(Const(instr.args[0].type, case))}, {label}"
            for case, label in zip(instr.indices, labels[1:], strict=True)
        )
        return f"switch {self.operand(instr.args[0])}, {labels[0]} [ {cases} ]"

    def call(self, instr: Instr, flags: str) -> str:
        args = instr.args if instr.name else instr.args[:-1]
        if instr.name.startswith("asm "):
            operands = ", ".join(map(self.operand, args))
            memory = "" if instr.name.startswith("asm sideeffect ") else " memory(none)"
            return f"call {instr.type.text} {instr.name}({operands}) convergent nounwind{memory}"
        callee = f'@"{instr.name}"' if instr.name else self.names[instr.args[-1]]
        defined = self.module.functions.get(instr.name)
        attributes = [argument.attributes for argument in defined.arguments] if defined else []
        if instr.calls(effects.MEMORY_CALLS) and instr.number:
            attributes = [f"align {instr.number}" for arg in args if arg.type.kind == "pointer"]
        attributes += [""] * (len(args) - len(attributes))
        if instr.name and not defined and instr.name not in self.declarations:
            parameters = ", ".join(arg.type.text for arg in args)
            self.declarations[instr.name] = (
                f"declare {instr.type.text} {callee}({parameters}) {effects.attributes(instr.name)}"
            )
        operands = ", ".join(
            f"{arg.type.text} {attribute} {self.names[arg]}"
            for arg, attribute in zip(args, attributes, strict=False)
        )
        convention = defined.convention and " " + defined.convention if defined else ""
        return f"call{flags}{convention} {instr.type.text} {callee}({operands})"


class _TolerantPrinter(_Printer):
    make_names = _TolerantNames

    def statement(self, instr: Instr) -> str:
        try:
            return super().statement(instr)
        except (LookupError, ValueError, AttributeError):
            return f"  {self.names[instr]} = <malformed {instr.op}>"


@functools.lru_cache(maxsize=1024)
def _mask_text(indices: tuple[int, ...]) -> str:
    if not any(indices):
        return f"<{len(indices)} x i32> zeroinitializer"
    mask = ", ".join(f"i32 {i}" if i >= 0 else "i32 poison" for i in indices)
    return f"<{len(indices)} x i32> <{mask}>"


def _memory_text(instr: Instr, flags: str, operands: str) -> str:
    op, align = instr.op, f", align {instr.number}"
    scope = "".join(SCOPES.get(flag, "") for flag in instr.flags) if instr.flags else ""
    if op == "fence":
        return 'fence syncscope("singlethread") seq_cst' if instr.name else f"fence {scope}seq_cst"
    if op == "alloca":
        return f"alloca {instr.held.text}{', ' + operands if operands else ''}{align}"
    # Metal's atomics are relaxed; only a fence orders them.
    if op == "atomicrmw":
        return f"{op}{flags} {instr.name} {operands} {scope}monotonic{align}"
    if op == "cmpxchg":
        return f"{op}{flags} {operands} {scope}monotonic monotonic{align}"
    loaded = f"{instr.type.text}, " if op == "load" else ""
    if "atomic" in instr.flags:
        return f"{op} atomic{flags} {loaded}{operands} {scope}monotonic{align}"
    return f"{op}{flags} {loaded}{operands}{align}"
