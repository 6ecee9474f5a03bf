"""The back end as a whole: its entry point, its options, and what it leaves alone."""

import ast
import threading
from pathlib import Path

import pytest

import anymetal

torch = pytest.importorskip("torch")
functional = torch.nn.functional
on_cpu_and_cuda = pytest.mark.parametrize("tensors", ["cpu", "cuda"], indirect=True)


@on_cpu_and_cuda
def test_operations_fuse_around_torchs_matrix_product(agree, tensors):
    x, w = torch.randn(2, 24, 24, device=tensors)
    dispatches = agree(lambda x, w: ((x.sin() + 1) @ w).relu() * 2, x, w, rtol=1e-5, atol=1e-4)
    assert [d.device.split(":")[0] for d in dispatches] == [tensors] * 2


@on_cpu_and_cuda
def test_both_branches_of_cond_are_in_one_library(agree, tensors, tmp_path):
    def choose(x):
        return torch.cond(x.sum() > 0, lambda x: x.sin(), lambda x: x.cos(), (x * 2,))

    x = torch.rand(50, device=tensors)
    for signed in (x, -x):
        agree(choose, signed, options={"dump_dir": tmp_path / "kernels"})
    (file,) = (tmp_path / "kernels").iterdir()
    assert file.suffix == ".metal"
    assert len(anymetal.compile_shader(file).function_names) >= 3
    assert "::sin(" in file.read_text()
    assert "::cos(" in file.read_text()


def test_a_dump_that_was_edited_is_kept(tmp_path):
    def dump():
        torch.compiler.reset()
        torch.compile(torch.sin, backend="anymetal", options={"dump_dir": tmp_path})(torch.ones(3))
        return sorted(tmp_path.iterdir())

    (first,) = dump()
    assert dump() == [first]
    source = first.read_text()
    first.write_text("// mine")
    assert [file.read_text() for file in dump()] == ["// mine", source]


def test_dynamic_shapes_need_one_compile(agree, tensors, tmp_path):
    def normalise(x):
        return x.softmax(-1) + x.sum(0) / x.shape[1] + (x.shape[0] - 9) // 4

    for shape in [(40, 300), (3, 7), (33, 2500)]:
        x = torch.randn(shape, device=tensors)
        agree(normalise, x, dynamic=True, options={"dump_dir": tmp_path})
    assert len(list(tmp_path.iterdir())) == 1


def test_a_backward_graph_runs_as_metal_kernels(tensors, monkeypatch):
    def loss(x, weight, labels):
        return functional.cross_entropy(functional.layer_norm(x, (70,), weight), labels)

    inputs = [torch.randn(shape, device=tensors, requires_grad=True) for shape in [(90, 70), 70]]
    labels = torch.randint(70, (90,), device=tensors)
    torch.compiler.reset()
    result = torch.compile(loss, backend="anymetal")(*inputs, labels)
    with anymetal.profile() as profile:
        gradients = torch.autograd.grad(result, inputs)
        anymetal.synchronize()
    assert profile.dispatches
    torch.testing.assert_close(gradients, torch.autograd.grad(loss(*inputs, labels), inputs))


@on_cpu_and_cuda
def test_float64_is_left_to_torch_and_keeps_its_precision(agree, tensors):
    def mixed(x, total):
        total += x.double().exp() + torch.tensor(0.1, dtype=torch.float64)
        return total.float() * 2 + 1

    x = torch.randint(8, (9,), device=tensors) / 8
    agree(mixed, x, torch.full_like(x, 1 + 2**-40, dtype=torch.float64), rtol=1e-15, atol=0)


@on_cpu_and_cuda
def test_python_numbers_and_cpu_scalars_reach_a_kernel(agree, tensors):
    def scale(x, by, count, shift):
        return x * by + count % 7 + shift

    x = torch.randn(20, device=tensors)
    for by, count in [(0.5, 2**40 + 3), (1.25, -11)]:
        agree(scale, x, by, count, torch.tensor(by), dynamic=True)


@on_cpu_and_cuda
def test_a_kernel_may_have_more_than_31_buffers(agree, tensors):
    x = torch.randn(9, device=tensors)
    assert len(agree(lambda x: [x * n for n in range(2, 42)], x)) < 4


@pytest.mark.parametrize("dtype", ["float32", pytest.param("bfloat16", marks=pytest.mark.slow)])
def test_weights_may_lie_at_odd_addresses(dtype):
    """As they do when they are mapped from a file."""

    def step(table, tokens, total):
        total += table[tokens].sum(0)
        return table * 2

    def shifted(x):
        memory = bytearray(x.nbytes + 1)
        return torch.frombuffer(memory, dtype=x.dtype, offset=1).view(x.shape).copy_(x)

    table = torch.randint(9, (9, 70)).to(getattr(torch, dtype))
    compiled, inputs = (
        torch.compile(step, backend="anymetal"),
        [table, torch.arange(9), table[0] + 1],
    )
    for place in (torch.clone, shifted):
        ours, theirs = [*map(place, inputs)], [*map(torch.clone, inputs)]
        torch.testing.assert_close((compiled(*ours), ours), (step(*theirs), theirs))
    assert ours[0].data_ptr() % 2 == 1


def test_inductor_and_its_caches_are_left_as_they_were(agree, tmp_path, monkeypatch):
    from torch._inductor import config
    from torch._inductor.codegen.common import get_scheduling_for_device, init_backend_registration

    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    init_backend_registration()
    before = get_scheduling_for_device("cpu"), config.get_config_copy()
    elsewhere = []

    def look_from_another_thread(graph):
        thread = threading.Thread(target=lambda: elsewhere.append(get_scheduling_for_device("cpu")))
        thread.start()
        thread.join()

    options = {"post_grad_custom_post_pass": look_from_another_thread}
    agree(lambda x: x.tanh() + 3, torch.randn(5), options=options)
    assert elsewhere == [before[0]]
    assert (get_scheduling_for_device("cpu"), config.get_config_copy()) == before
    assert not [*tmp_path.glob("fxgraph/*"), *tmp_path.glob("aotautograd/*")]


@pytest.mark.slow
def test_inductor_compiles_the_same_function_with_its_own_kernels(agree):
    def function(x):
        return (x.exp() + 2).sum(1)

    x = torch.randn(30, 40)
    for _ in range(2):
        agree(function, x)
        with anymetal.profile() as profile:
            torch.testing.assert_close(torch.compile(function)(x), function(x))
        assert not profile.dispatches
        torch.compiler.reset()


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"options": {"dump": "x"}}, "no option 'dump'"), ({"mode": "max-autotune"}, "default mode")],
)
def test_unknown_settings_are_refused(agree, settings, message):
    with pytest.raises(Exception, match=message):
        agree(lambda x: x + 1, torch.ones(3), **settings)


@pytest.mark.slow
def test_flex_attention_is_refused_with_a_way_out(agree):
    from torch.nn.attention.flex_attention import flex_attention

    with pytest.raises(Exception, match=r"cannot compile flex_attention.*torch\.compiler\.disable"):
        agree(lambda x: flex_attention(x, x, x), torch.randn(1, 2, 128, 16))


@pytest.mark.parametrize(
    "version",
    ["1.13.1", "2.2.0", "2.10.0", "2.11.0", "2.13.0+cpu", "2.16.1", "2.17.0.dev1", "3.12.0"],
)
def test_the_extra_installs_exactly_the_releases_that_are_not_refused(monkeypatch, version):
    from packaging.requirements import Requirement

    from anymetal.torch import _private

    project = (Path(__file__).parents[2] / "pyproject.toml").read_text()
    assert f'\ntorch = ["{_private.REQUIREMENT}"]\n' in project
    monkeypatch.setattr(torch, "__version__", version)
    if Requirement(_private.REQUIREMENT).specifier.contains(version, prereleases=True):
        _private.check_version()
    else:
        advice = f"but this is torch {version}.*pip install '{_private.REQUIREMENT}'"
        with pytest.raises(RuntimeError, match=advice):
            _private.check_version()


def test_one_module_imports_torchs_private_names():
    importers = set()
    for path in (Path(__file__).parents[2] / "python/anymetal").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [f"{getattr(node, 'module', '')}.{alias.name}" for alias in node.names]
                is_ours = getattr(node, "level", 0) > 0
                if not is_ours and any(
                    n.strip(".").startswith("torch") and "._" in n for n in names
                ):
                    importers.add(path.name)
    assert importers == {"_private.py"}
