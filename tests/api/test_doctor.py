"""`anymetal doctor`. tests/metal/test_doctor.py has it on a Mac."""

import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import anymetal
from anymetal._doctor import isolation, kernels, report
from anymetal._doctor.privacy import Censor

# Python runs this as each check's process starts.
SABOTAGE = """
import os, signal, sys
if "maths" in sys.argv:
    print("last words", flush=True)
    os.kill(os.getpid(), signal.SIGKILL)
"""
HANG = """
import os, time
pipe = open({pipe!r}, "w")
if os.fork() == 0:
    os.setpgid(0, 0)
    print("started", file=pipe, flush=True)
time.sleep(600)
"""


def doctor(**variables):
    command = [sys.executable, "-m", "anymetal", "doctor"]
    env = {**os.environ, **{name: str(value) for name, value in variables.items()}}
    done = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    assert done.stderr == ""
    return done.returncode, done.stdout


def failures(printed):
    return re.findall(r"(?m)^  FAILED  (.+?)  ", printed)


@pytest.fixture
def unhurried(monkeypatch, capsys):
    """Makes the report here, with time enough for a busy machine, and with only these kernels."""

    def run(*names):
        monkeypatch.setattr(report, "_SECONDS", 600)
        monkeypatch.setattr(report, "KERNELS", names)
        return report.print_report(), capsys.readouterr().out

    monkeypatch.setattr(isolation, "_SECONDS", 300)
    return run


def test_a_sound_installation_passes_and_is_described(unhurried):
    passed, printed = unhurried(*kernels.KERNELS)
    assert passed, printed
    assert f"anymetal  {anymetal.__version__}\n" in printed
    assert re.search(r"ok +compiler +clang version \d", printed)
    assert re.findall(r"(?m)^Device (.*)", printed) == anymetal.devices()
    section = printed.partition("Device cpu\n")[2].partition("\n\n")[0]
    assert all(f"ok      {name}" in section for name in kernels.KERNELS)


def test_a_broken_compiler_fails_although_the_cache_is_warm(unhurried, monkeypatch):
    assert unhurried()[0]
    monkeypatch.setenv("ANYMETAL_ZIG", "/nowhere")
    passed, printed = unhurried()
    assert (passed, failures(printed)) == (False, ["compiler"])


def test_a_cache_that_cannot_be_written_fails(unhurried, cache):
    cache.touch()
    passed, printed = unhurried()
    assert (passed, failures(printed)) == (False, ["cache"])
    assert "cannot be written: Not a directory" in printed


def test_a_crash_is_one_failure_among_the_results(unhurried, monkeypatch):
    monkeypatch.setattr(isolation, "_SCRIPT", SABOTAGE + isolation._SCRIPT)
    passed, printed = unhurried("maths", "barriers")
    assert (passed, set(failures(printed))) == (False, {"maths"})
    assert re.search(r"ended with signal 9 .*\n +last words\n +ok +barriers", printed)


def test_a_hang_is_ended_with_all_that_it_started(monkeypatch, tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    monkeypatch.setattr(isolation, "_SCRIPT", HANG.format(pipe=str(pipe)))
    monkeypatch.setattr(isolation, "_SECONDS", 5)
    with ThreadPoolExecutor() as pool, isolation.Supervisor(float("inf")) as supervisor:
        outcome = pool.submit(supervisor.run, "anything")
        assert pipe.read_text() == "started\n"  # which ends only once both processes have
        assert outcome.result() == ("FAILED", "no answer in 5 s")


def test_a_wrong_result_is_named(monkeypatch):
    monkeypatch.setitem(
        kernels.SHADERS, "reverse", kernels.SHADERS["reverse"].replace("63 - t", "t")
    )
    with pytest.raises(kernels.WrongResultError, match="element 0 is 0, and must be 63"):
        kernels.KERNELS["barriers"]()


def test_a_failure_is_the_status_and_the_report_names_nobody(tmp_path):
    home = tmp_path / "Jane Roe"
    home.mkdir()
    variables = {"HOME": home, "USER": "jroe", "API_KEY": "secret", "ANYMETAL_ZIG": home / "zig"}
    status, printed = doctor(**variables, ANYMETAL_CACHE_DIR=tmp_path / "cache-of-jroe")
    assert status == 1
    assert "ANYMETAL_ZIG is '~/zig'" in printed
    assert "cache-of-<user>" in printed
    assert not re.search("Jane|jroe|secret", printed)


def test_folders_and_the_machines_name_are_hidden(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    text = f"{tmp_path}/a.metal, {sys.prefix}/bin/python, on {os.uname().nodename}"
    assert Censor()(text) == "<here>/a.metal, <python>/bin/python, on <host>"
