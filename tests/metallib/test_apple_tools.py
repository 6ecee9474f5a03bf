"""What `anymetal compile --target metal` asks of `xcrun`."""

import platform

import pytest

from anymetal._cli import main

from ..mock_xcrun import MockXcrun

KERNEL = "kernel void k(device int* x) { *x = 1; }"


@pytest.fixture
def xcrun(tmp_path, monkeypatch):
    mock = MockXcrun(tmp_path)
    for name, value in mock.variables.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(platform, "mac_ver", lambda: ("26.1", ("", "", ""), "arm64"))
    return mock


@pytest.fixture
def build(tmp_path, monkeypatch, capsys):
    """Returns the status, and what was printed."""
    monkeypatch.chdir(tmp_path)

    def run(*options, source=KERNEL):
        (tmp_path / "k.metal").write_text(source)
        return main(["compile", "k.metal", "--target=metal", *options]), capsys.readouterr().err

    return run


def versions(xcrun):
    (call,) = xcrun.compiles()
    return [word.partition("=")[2] for word in call if word.startswith(("-std=", "-mmacosx"))]


@pytest.mark.parametrize(
    ("options", "standard", "macos"),
    [
        ("", "metal3.2", "15.0"),
        ("--macos-version-min=15.4", "metal3.2", "15.4"),
        ("--macos-version-min=26", "metal3.2", "26"),
        ("--language-version=2.4", "macos-metal2.4", "14.0"),
        ("--language-version=3", "metal3.0", "14.0"),
        ("--language-version=3.1 --macos-version-min=14.2", "metal3.1", "14.2"),
        ("--language-version=4.0", "metal4.0", "26.0"),
    ],
)
def test_the_language_and_the_system_are_always_named(xcrun, build, options, standard, macos):
    assert build(*options.split()) == (0, "")
    assert versions(xcrun) == [standard, macos]


@pytest.mark.parametrize("reason", ["option", "variable", "system"])
def test_for_macos_14_the_default_is_what_it_can_load(xcrun, build, monkeypatch, reason):
    if reason == "variable":
        monkeypatch.setenv("MACOSX_DEPLOYMENT_TARGET", "14.0")
    if reason == "system":
        monkeypatch.setattr(platform, "mac_ver", lambda: ("14.7.1", ("", "", ""), "arm64"))
    status, printed = build(*(["--macos-version-min=14.0"] if reason == "option" else []))
    assert (status, versions(xcrun)) == (0, ["metal3.1", "14.0"])
    assert "compiled as Metal 3.1, since Metal 3.2 needs macOS 15" in printed


def test_an_error_says_that_the_version_was_lowered(xcrun, build):
    source = 'static_assert(__METAL_VERSION__ == 320, "too old");'
    status, printed = build("--macos-version-min=14.0", source=source)
    assert status == 1
    assert printed.index("too old") < printed.index("compiled as Metal 3.1")


@pytest.mark.parametrize("tools", ["metal4.1", None])
@pytest.mark.parametrize(
    ("options", "variable", "complaint"),
    [
        ("--macos-version-min=13.5", "", "macOS 14 or later, and the deployment target is 13.5"),
        ("", "10.15", "set MACOSX_DEPLOYMENT_TARGET to 14.0"),
        ("--macos-version-min=sonoma", "", "expects a version such as 14.0"),
        ("--language-version=3.2", "14.0", "Metal 3.2 needs macOS 15"),
        ("--language-version=4.0 --macos-version-min=15.0", "26", "Metal 4.0 needs macOS 26"),
    ],
)
def test_a_system_that_could_not_load_the_library_is_an_error(
    xcrun, build, tmp_path, monkeypatch, tools, options, variable, complaint
):
    MockXcrun(tmp_path, tools)
    monkeypatch.setenv("MACOSX_DEPLOYMENT_TARGET", variable)
    status, printed = build(*options.split())
    assert (status, printed.count("\n")) == (1, 1)
    assert complaint in printed
    assert not (tmp_path / "k.metallib").exists()


def test_a_shader_that_prints_is_given_a_printf(xcrun, build, tmp_path):
    source = 'kernel void k(device int* x) { printf("%d\\n", *x); metal::printf("and"); }'
    assert build("--depfile=k.d", source=source)[0] == 0
    assert "printf" not in (tmp_path / "k.d").read_text(), "that header is gone after the build"


def test_a_shader_keeps_its_own_printf(xcrun, build):
    source = "int printf(int n) { return n; }\nkernel void k(device int* x) { *x = printf(1); }"
    assert build(source=source) == (0, "")
    assert "-include" not in xcrun.compiles()[-1]
