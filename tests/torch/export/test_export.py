"""Models that are exported, built with CMake and run from C++."""

import os
import re
import subprocess

import pytest

import anymetal

torch = pytest.importorskip("torch")
nn, Dim = torch.nn, torch.export.Dim
assert_close = torch.testing.assert_close


class Branches(nn.Module):
    """One kernel, which is first needed inside whichever branch runs first."""

    def forward(self, choice, x, a, b):
        def shared(value):
            return torch.sin(value * 3 + 1)

        chosen = torch.cond(choice, lambda: shared(x) @ a, lambda: b @ shared(a))
        return shared(chosen), chosen


class Tagger(nn.Module):
    """Its weights have names that C++ cannot, and one is used twice."""

    AWKWARD = 'a "b" */ \\ ??/ é\n#error'

    def __init__(self):
        super().__init__()
        self.int = nn.Embedding(50, 24)
        self.run = nn.LayerNorm(24)
        self.head = nn.Linear(24, 50)
        self.head.weight = self.int.weight
        self.register_buffer("buf0", torch.rand(24))
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, tokens, *, extra, double):
        self.calls += 1
        hidden = self.run(self.int(tokens) + extra[self.AWKWARD]) * self.buf0
        scores = self.head(nn.functional.gelu(hidden)).softmax(-1)
        return {"scores": scores * 2 if double else scores, "calls": self.calls + 0}


def export_tagger(model):
    batch, length = Dim("batch", max=64), Dim("length", min=3)
    tokens, extra = tagger_inputs(4, 6)
    sizes = {0: batch, 1: length}
    shapes = {"tokens": sizes, "extra": {model.AWKWARD: sizes}, "double": None}
    keywords = {"extra": {model.AWKWARD: extra}, "double": True}
    return torch.export.export(model, (tokens,), keywords, dynamic_shapes=shapes)


def tagger_inputs(batch, length):
    return torch.randint(50, (batch, length)), torch.randn(batch, length, 24)


def scores_of(model, tokens, extra):
    return model(tokens, extra={model.AWKWARD: extra}, double=True)["scores"]


def branch_inputs(choice):
    return torch.tensor(choice), *(torch.randn(8, 8) / 3 for _ in range(3))


@pytest.fixture(scope="module")
def tagger():
    torch.manual_seed(0)
    return Tagger().eval()


@pytest.fixture(scope="module")
def project(empty_project, tagger):
    empty_project.add("branches", torch.export.export(Branches(), branch_inputs(True)))
    empty_project.add("tagger", export_tagger(tagger))
    return empty_project.build()


@pytest.fixture(scope="module")
def process(project):
    return project.start()


@pytest.mark.parametrize("first", [True, False])
def test_a_kernel_shared_by_both_branches_and_the_top_level_is_made_once(project, first):
    folder = project.folder_of("branches")
    (kernel,) = anymetal.load_metallib(folder / "branches.metallib").function_names
    source = (folder / "branches.cpp").read_text()
    assert len(re.findall(rf"get_{kernel}\(\) {{\s+static ", source)) == 1
    launch = rf".*launch\(get_{kernel}\(\).*"
    assert re.search(rf"if \({launch}\n  }} else {{{launch}\n  }}\n{launch}", source, re.DOTALL)

    process = project.start()
    for choice in (first, not first, first):
        inputs = branch_inputs(choice)
        assert_close(process.run("branches", *inputs), [*Branches()(*inputs)])
        assert process.kernels_made == 1


def test_threads_share_a_model_and_its_kernels(project):
    process, inputs = project.start(), branch_inputs(False)
    assert_close(process.run("branches", *inputs, threads=6), [*Branches()(*inputs)] * 6)
    assert process.kernels_made == 1


def test_the_program_links_no_python(project):
    libraries = subprocess.check_output(["ldd", project.folder / "build" / "driver"], text=True)
    names = [line.split()[0] for line in libraries.splitlines()]
    assert "libtorch_cpu.so" in names
    assert not [name for name in names if "python" in name]


@pytest.mark.parametrize("shape", [(4, 6), (1, 3), (64, 5), (3, 700), (0, 4)])
def test_a_model_with_weights_takes_any_size_in_its_range(process, tagger, shape):
    inputs = tagger_inputs(*shape)
    assert_close(process.run("tagger", *inputs)[0], scores_of(tagger, *inputs))


def test_inputs_may_have_other_strides_and_any_offset(process, tagger):
    tokens, extra = torch.randint(50, (5, 3)).T, torch.randn(1 + 3 * 5 * 24)[1:].view(3, 5, 24)
    for given in (extra, extra[:1].expand(3, 5, 24)):
        assert_close(process.run("tagger", tokens, given)[0], scores_of(tagger, tokens, given))


def test_a_buffer_keeps_its_value_between_runs(process):
    first, second = (process.run("tagger", *tagger_inputs(2, 3))[1] for _ in range(2))
    assert second == first + 1


def test_an_index_out_of_range_is_an_error_with_its_value(process, tagger):
    tokens, extra = tagger_inputs(2, 4)
    wrong = tokens.clone()
    wrong[1, 2] = 123456789012
    with pytest.raises(RuntimeError, match=r"KernelError: tagger: .*123456789012"):
        process.run("tagger", wrong, extra)
    assert_close(process.run("tagger", tokens, extra)[0], scores_of(tagger, tokens, extra))


@pytest.mark.parametrize(
    ("spoil", "text"),
    [
        (lambda t, e: [t], "tagger expects 2 inputs, got 1"),
        (lambda t, e: [t.int(), e], "input 0, 'tokens', expects int64, got int32"),
        (lambda t, e: [t[0], e], "expects 2 dimensions, got [4]"),
        (lambda t, e: [t, e[..., :9]], "expects the shape [2, 4, 24], got [2, 4, 9]"),
        (lambda t, e: [t, e[:1]], "expects the shape [2, 4, 24], got [1, 4, 24]"),
        (
            lambda t, e: tagger_inputs(65, 4),
            "expects tokens.size(0) <= 64, got the shapes tokens [65",
        ),
        (lambda t, e: tagger_inputs(2, 2), "expects tokens.size(1) >= 3"),
    ],
)
def test_inputs_that_the_model_was_not_exported_for_are_refused(process, spoil, text):
    with pytest.raises(RuntimeError, match="ArgumentError: .*" + re.escape(text)):
        process.run("tagger", *spoil(*tagger_inputs(2, 4)))


def test_the_wrong_weights_are_refused(project, process, tmp_path):
    right = (project.folder_of("tagger") / "tagger.weights").read_bytes()
    (tmp_path / "short").write_bytes(right[:-1])
    (tmp_path / "long").write_bytes(right + b"\0")
    for path, text in [
        (tmp_path / "absent", "No such file"),
        (tmp_path, "Is a directory"),
        (tmp_path / "short", "cut short"),
        (tmp_path / "long", "too long"),
        (project.folder_of("branches") / "branches.weights", "not exported with this model"),
    ]:
        with pytest.raises(RuntimeError, match=text):
            process.run("tagger", *tagger_inputs(2, 3), weights=path)


def test_the_header_says_what_the_model_takes_and_gives(project):
    header = (project.folder_of("tagger") / "tagger.hpp").read_text()
    assert "Input 0: tokens, int64 [tokens.size(0), tokens.size(1)] on cpu" in header
    assert "Output 0: float32 [tokens.size(0), tokens.size(1), 50] on cpu" in header


class Wrapped(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def test_what_cannot_be_exported_is_refused_and_nothing_is_written(tmp_path):
    @torch.library.custom_op("anymetal_tests::in_python", mutates_args=())
    def in_python(x: torch.Tensor) -> torch.Tensor:
        return x + 1

    in_python.register_fake(torch.empty_like)
    export, x = anymetal.torch.export, torch.ones(3)
    program = torch.export.export(Wrapped(in_python), (x,))
    with pytest.raises(NotImplementedError, match=r"in_python\.default is written in Python"):
        export(program, tmp_path)
    with pytest.raises(TypeError, match=r"torch\.export\.export\(\), got Wrapped"):
        export(Wrapped(torch.sin), tmp_path)
    with pytest.raises(NotImplementedError, match="'x' is on meta"):
        export(torch.export.export(Wrapped(torch.sin), (x.to("meta"),)), tmp_path)
    for name in ("class", "std", "all", "a b", "../a", "a;b", "é", "9", "", "a\n"):
        with pytest.raises(ValueError, match=r"^name "):
            export(program, tmp_path, name=name)
    assert not os.listdir(tmp_path)

    (tmp_path / "CMakeLists.txt").write_text("project(mine)")
    with pytest.raises(FileExistsError, match="not from an export"):
        export(program, tmp_path)
    with pytest.raises(NotADirectoryError):
        export(program, tmp_path / "CMakeLists.txt")
    assert (tmp_path / "CMakeLists.txt").read_text() == "project(mine)"


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("model.metal", b"// Not Made by anymetal"),
        ("model.weights", b"a checkpoint"),
        ("model.metallib", b"\x89ANYMTL\n"),
    ],
)
def test_an_export_replaces_only_an_export(tmp_path, name, data):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(FileExistsError, match="not from an export"):
        anymetal.torch.export(torch.export.export(Wrapped(torch.sin), (torch.ones(3),)), tmp_path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [data]
