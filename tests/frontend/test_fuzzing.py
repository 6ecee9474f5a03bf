"""Whatever the text, the tokeniser, the front end and the IR reader answer or refuse it."""

import random
import re

from anymetal.compiler.errors import ShaderError, ToolchainError
from anymetal.compiler.frontend.rewrite import rewrite
from anymetal.compiler.frontend.tokens import TokenError, Tokens
from anymetal.compiler.ir.parser import Reader
from anymetal.compiler.specialise import specialise

from ..compiler.test_ir import PROGRAM
from ..corpus.cases import cases

SHADER = """#include <metal_stdlib>
using namespace metal;
constant int n [[function_constant(0)]];
constant bool many = n > 1;
constant float table[2][2] = {{1, 2.5}, {3e2, 0x1p-2}};
namespace space {
typedef struct { packed_float3 at; short weight : 1; } Unused;
#pragma METAL internals : enable
template <typename T, int N = 2> struct Pair : public array<T, N> {
  T sum() const device { return (*this)[0] + (*this)[1]; }
  T sum() const thread { return 1.0h; }
  Pair() = default;
};
template <typename T> T load(thread T* p) { return *p; }
template <typename T> T load(const device T p[4]) { return p[3]; }
}
struct Inputs { uint2 at [[thread_position_in_grid]]; };
template <typename T>
[[kernel, max_total_threads_per_threadgroup(64)]] void k(
    device T* out [[buffer(0)]], device atomic_uint& count [[buffer(1), function_constant(many)]],
    Inputs in, ushort lane [[thread_index_in_simdgroup]]) {
  threadgroup T tile[32], *p = tile;
  using Shared = threadgroup int;
  Shared first = 0;
  auto twice = [&](T x) { return x * 2; };
  constant char* text = "a, !b" "\\"";
  float4 v = float4(table[lane & 1][1], 'c', text[lane % 4], 1);
  v.zw.x = space::load(out);
  for (int j = 0; j < n; ++j) p[lane] = twice(simd_sum(v[j & 3]));
  threadgroup_barrier(mem_flags::mem_threadgroup);
  switch (lane) { case 1: return; case 7: v = v.wzyx; break; default: v += first; }
  out[in.at.x] = tile[31 - lane] + v.x + atomic_fetch_add_explicit(&count, 1, memory_order_relaxed);
}
template [[host_name("k_" "f")]] kernel decltype(k<float>) k<float>;
"""

WORDS = [
    *["a", "_x1", "u8", "R", "$", "\xe9t\xe9", "0", "1.5e-3f", "0x1p+4", ".5h", "1'000", "1..2"],
    *['""', r'"a\"b // c"', 'u8"/*"', 'R"(a")"', 'R"x(\n)" )x"', r"'\''", "'\"'"],
    *["::", "->", "<<", "&&", "<=", "==", "!=", "...", *"()[]{}<>+-*/%,;:.?@\\\0"],
]
GAPS = [" ", "\n", "\t\f", " // a \" ' /*\n", " /* ' \n\" // */", " /**/", "\n#pragma a \\\n b\n"]
METAL = """
    device constant threadgroup thread kernel template typename struct class union enum namespace
    using typedef const static operator decltype __attribute__ host_name buffer function_constant
    [[ ]] ( ) [ ] { } < > >> , ; : :: * & = -> ... " ' /* R"( 1.0h 1e 0x # \\ \xff
""".split()  # noqa: SIM905
IR = """
    i0 i1 i99999999999 void ptr <4 <99999999999 [99999999999 x float> ( ) [ ] { } < > , = ! !dbg
    %0 %undefined @g @ % " c"\\ -1 99999999999999999999 0x 0xH 1e999 undef splat zeroinitializer
    label phi switch call getelementptr extractvalue shufflevector addrspace align alias type
""".split()  # noqa: SIM905


def mutant(rng, text, words):
    """A few pieces are dropped, repeated, swapped or replaced, or the end is cut off."""
    pieces = re.findall(r"[%@!]?[\w.]+|\s+|.", text)
    for _ in range(rng.choice([1, 1, 2, 5])):
        at, other = rng.randrange(len(pieces)), rng.randrange(len(pieces))
        length = rng.choice([1, 1, 1, 2, 8, 40])
        moved, repeated = pieces[other : other + length], pieces[at : at + length] * 2
        pieces[at : at + length] = rng.choice([[""], [rng.choice(words)], moved, repeated])
    return "".join(pieces[: rng.randrange(len(pieces)) if rng.random() < 0.1 else None])


@cases("count", quick=[500], slow=[50_000])
def test_the_tokeniser_finds_the_tokens_that_a_text_was_made_of(count):
    for seed in range(count):
        rng = random.Random(seed)
        words = rng.choices(WORDS, k=rng.randrange(30))
        tokens = Tokens("".join(rng.choice(GAPS) + word for word in words))
        assert tokens.text[: tokens.end] == words, seed


@cases("count", quick=[500], slow=[50_000])
def test_the_tokeniser_loses_no_byte_and_pairs_brackets_both_ways(count):
    for seed in range(count):
        rng = random.Random(seed)
        noise = rng.randbytes(20).decode("latin-1").replace("\xa0", "")
        text = "".join(rng.choices([*WORDS, *GAPS, *METAL, *noise], k=rng.randrange(60)))
        tokens = Tokens(text)
        assert tokens.rewritten() == text, seed
        for one, other in tokens.partner.items():
            assert other == tokens.end or tokens.partner[other] == one, seed


@cases("count", quick=[1500], slow=[40_000])
def test_rewriting_moves_no_token_to_another_line(count):
    refused = 0
    for seed in range(count):
        text = mutant(random.Random(seed), SHADER, METAL)
        tokens = Tokens(text)
        try:
            rewrite(tokens)
        except TokenError as error:
            assert 0 <= error.index < len(tokens.text), seed  # noqa: PT017
            refused += 1
        else:
            assert tokens.rewritten().count("\n") == text.count("\n"), seed
    assert 0 < refused < count / 2


@cases("count", quick=[10], slow=[600])
def test_the_front_end_compiles_a_damaged_shader_or_points_into_it(front_end, count):
    for seed in range(count):
        text = mutant(random.Random(seed), SHADER, METAL)
        try:
            front_end(text.encode("latin-1"))
        except ShaderError as error:
            assert re.match(r"<source>:\d+:\d+: ", error.text), (seed, error.text)  # noqa: PT017


@cases("count", quick=[400], slow=[15_000])
def test_the_ir_reader_reads_damaged_text_or_says_that_it_cannot(front_end, count):
    library = front_end(SHADER)
    optimised = specialise(library.ir, library.reflection, "k_f", None, "cpu").ir
    seeds = [optimised, PROGRAM]
    refused = 0
    for seed in range(count):
        rng = random.Random(seed)
        try:
            Reader(mutant(rng, rng.choice(seeds), IR)).module()
        except ToolchainError:
            refused += 1
    assert count / 20 < refused < count * 0.95
