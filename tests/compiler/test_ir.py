"""The parser and the printer keep a program's meaning, by LLVM's own judgement."""

import re

import pytest

from anymetal.compiler import toolchain
from anymetal.compiler.errors import ToolchainError
from anymetal.compiler.ir import edit
from anymetal.compiler.ir.metadata import Address, Node
from anymetal.compiler.ir.parser import Reader
from anymetal.compiler.ir.printer import print_module
from anymetal.compiler.ir.values import Symbol

from .passes import scalarise

PROGRAM = """
%"struct.a, b" = type { i8, [3 x <{ i16, float }>], double }
@table = constant %"struct.a, b" { i8 1, [3 x <{ i16, float }>] [<{ i16, float }> zeroinitializer, \
<{ i16, float }> <{ i16 -2, float 1.500000e+00 }>, <{ i16, float }> undef], double 2.0 }, align 8

define i32 @run() {
entry:
  %index = add i32 0, 1
  %p = getelementptr inbounds %"struct.a, b", ptr @table, i64 0, i32 1, i32 %index, i32 1
  %x = load float, ptr %p, align 1
  %s = load i16, ptr getelementptr (i8, ptr @table, i64 7), align 1
  %v = insertelement <2 x float> splat (float 0x3FD0000000000000), float %x, i64 1
  %w = shufflevector <2 x float> %v, <2 x float> poison, <2 x i32> <i32 1, i32 0>
  %m = fmul <2 x float> %v, %w
  %e = extractelement <2 x float> %m, i32 0
  %h = fpext half 0xH4800 to float
  %scaled = fmul float %e, %h
  %n = fptosi float %scaled to i32
  switch i16 %s, label %done [
    i16 -2, label %loop
    i16 5, label %loop
  ]
loop:
  %k = phi i32 [ %n, %entry ], [ %n, %entry ], [ %next, %loop ]
  %next = shl nuw i32 %k, 1
  %more = icmp slt i32 %next, 40
  br i1 %more, label %loop, label %done
done:
  %result = phi i32 [ -1, %entry ], [ %next, %loop ]
  ret i32 %result
}
"""


def returned(text):
    command = f"clang -cc1 -x ir -triple {toolchain.IR_TRIPLE} -O2 -w -emit-llvm -o - -"
    return re.findall(r"ret i32 (\S+)", toolchain.output(command.split(), text.encode()).decode())


def reprinted(text):
    module = Reader(text).module()
    module.functions["run"].exported = True
    return print_module(module, locations=False)


def test_a_program_returns_the_same_after_two_round_trips():
    assert returned(PROGRAM) == returned(reprinted(reprinted(PROGRAM))) == ["48"]


ALIKE = """
%a = type { i32, i32 }
%b = type { i64, i32 }
define void @run(ptr %a, ptr %b, i1 %c) {
entry:
  %0 = getelementptr %a, ptr %a, i64 0, i32 1
  %1 = getelementptr %b, ptr %b, i64 0, i32 1
  store ptr %a, ptr %a, align 8
  store ptr %0, ptr %1, align 8
  call void %a(ptr %a)
  call void %b(ptr %0)
  %2 = load i32, ptr %a, align 4
  br i1 %c, label %later, label %later
sooner:
  %3 = load i32, ptr %4, align 4
  ret void
later:
  %4 = load ptr, ptr %b, align 8
  br i1 %c, label %sooner, label %later
}
"""


def test_statements_that_differ_only_in_their_names_are_kept_apart():
    function = Reader(ALIKE).function("run")
    (a, b, _), (entry, sooner, later) = function.arguments, function.blocks
    first, second, _, store, _, call, *_ = entry.instrs
    assert [(step.args[0], step.args[1].bits) for step in (first, second)] == [(a, 4), (b, 8)]
    assert (store.args, call.args) == ([second, first], [first, b])
    assert sooner.instrs[0].args == [later.instrs[0]]
    assert later.terminator.blocks == [sooner, later]


BACKWARDS = """
define ptr @run(ptr %p) {
entry:
  br label %first
third:
  ret ptr %same
second:
  %same = getelementptr { i32, i32 }, ptr %loaded, i64 0, i32 0
  br label %third
first:
  %loaded = load ptr, ptr %p, align 8
  br label %second
}
"""


def test_a_step_of_no_bytes_may_stand_before_its_operand_and_after_its_use():
    _, third, _, first = Reader(BACKWARDS).function("run").blocks
    assert third.terminator.args == [first.instrs[0]]


ADDRESSES = """
@pair = constant [2 x i32] [i32 30, i32 12]

define i32 @run() {
entry:
  %p = extractvalue { i8, [2 x ptr] } { i8 1, [2 x ptr] [ptr null, ptr @pair] }, 1, 1
  %q = extractelement <2 x ptr> <ptr @pair, ptr getelementptr (i8, ptr @pair, i64 4)>, i32 1
  %x = load i32, ptr %p, align 4
  %y = load i32, ptr %q, align 4
  %sum = add i32 %x, %y
  ret i32 %sum
}
"""


def test_an_address_in_an_aggregate_becomes_an_operand():
    operands = [arg for i in Reader(ADDRESSES).function("run").instrs() for arg in i.args]
    assert [arg.name for arg in operands if isinstance(arg, Symbol)] == ["pair"] * 3
    assert returned(reprinted(ADDRESSES)) == ["42"]


BITS = """
define i32 @run() {
entry:
  %p = alloca i16, align 2
  store i16 772, ptr %p, align 2
  %bits = load <8 x i1>, ptr %p, align 1
  %more = insertelement <8 x i1> %bits, i1 true, i32 4
  store <8 x i1> %more, ptr %p, align 1
  %both = load i16, ptr %p, align 2
  %result = zext i16 %both to i32
  ret i32 %result
}
"""


def test_a_vector_of_bits_stays_packed_in_memory_once_it_is_scalarised():
    module = Reader(BITS).module()
    scalarise(module.functions["run"])
    module.functions["run"].exported = True
    assert returned(print_module(module, locations=False)) == returned(BITS) == ["788"]


def test_an_unknown_instruction_is_an_error_that_quotes_it():
    with pytest.raises(ToolchainError, match="va_arg"):
        Reader("define void @f(ptr %p) {\n  %x = va_arg ptr %p, i32\n  ret void\n}").module()


SPACES = """
%pair = type { ptr addrspace(4), i32 }
@name = addrspace(4) constant [12 x i8] c"addrspace(4)"
@table = addrspace(4) constant %pair { ptr addrspace(4) @name, i32 4 }

define void @f(ptr addrspace(1) %to, ptr addrspace(4) %from) {
  call void @llvm.memcpy.p1.p4.i64(ptr addrspace(1) %to, ptr addrspace(4) %from, i64 4, i1 false)
  %same = addrspacecast ptr addrspace(4) %from to ptr addrspace(1)
  ret void
}
"""


def test_an_address_space_can_be_read_as_another_everywhere_but_in_strings():
    module = Reader(SPACES, spaces={4: 1}).module()
    text = print_module(module, locations=False)
    assert re.findall(r'(?:c")?addrspace\(4|\.p4', text) == ['c"addrspace(4']
    assert "llvm.memcpy.p1.p1.i64" in text
    assert returned(text) == []  # LLVM takes it


DESCRIBED = """
@g = external global i32, !dbg !7
@s = constant [9 x i8] c"@h !dbg !1"

define void @f(ptr %p) !dbg !2 {
entry:
  %x = load i32, ptr @g, align 4, !dbg !3
  %x1 = add i32 %x, 1
  %x2 = add i32 %x1, 1
  store i32 %x1, ptr %p, align 4, !dbg !3
  ret void
}

!list = !{!7, null}
!7 = !{i32 -5, !"a, \\22b\\22", ptr @f, !2}
!0 = !DIFile(filename: "caf\\C3\\A9.metal", directory: ".")
!2 = distinct !DISubprogram(name: "f(line: 9)", file: !0, line: 4)
!3 = !DILocation(line: 5, column: 6, scope: !2)
"""


def test_metadata_is_read_in_any_order():
    reader = Reader(DESCRIBED)
    assert reader.metadata.items("!list") == [Node("!7"), None]
    assert reader.metadata.items("!7") == [-5, 'a, "b"', Address("f"), Node("!2")]
    assert reader.metadata.kind("!2") == "DISubprogram"
    assert reader.metadata.fields("!2")["line"] == "4"
    assert next(reader.function("f").instrs()).location == ("café.metal", 5, 6)


def test_what_a_string_spells_is_not_taken_for_ir():
    reader = Reader(DESCRIBED)
    assert [reader.debug_node(name) for name in "fgs"] == ["!2", "!7", ""]
    assert [reader.references(name) for name in "fgs"] == [["g"], [], []]


def test_single_statements_are_found_by_a_word_or_by_an_operand():
    statements = Reader(DESCRIBED).statements("f")
    assert [(s.name, s.node) for s in statements.containing("@g")] == [("x", "!3")]
    assert [s.name for s in statements.using({"x"})] == ["x1"]
    assert [s.instr.op for s in statements.using({"x1"})] == ["add", "store"]


def test_files_can_be_renamed():
    module = Reader(DESCRIBED).module()
    edit.rename_files(module, lambda file: f'"src"/{file}')
    printed = Reader(print_module(module)).function("f")
    assert next(printed.instrs()).location == ('"src"/café.metal', 5, 6)
