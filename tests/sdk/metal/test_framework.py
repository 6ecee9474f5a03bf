"""Metal's host API, through Objective-C programs."""

import json
import re
import shutil
import signal
import subprocess
import sys
import uuid

import pytest

from ...air.containers import assemble, container, kernel
from .cases import BROKEN, HAZARDS, KERNELS, SELF_CHECKING, Program

ANYMETAL = [sys.executable, "-m", "anymetal"]


def line_of(remark):
    lines = KERNELS.read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if line.endswith(remark))


@pytest.mark.parametrize("case", SELF_CHECKING)
def test_case(program, device, case):
    """A lenient case does what ships on Macs, and Apple's debug layer refuses."""
    for layer in [0] if case.startswith("lenient") else [0, 1]:
        assert program(case, ANYMETAL_DEVICE=device, MTL_DEBUG_LAYER=layer).stderr == ""
        for made in program.folder.iterdir():
            made.unlink()


@pytest.mark.parametrize("case", BROKEN)
def test_the_debug_layer_ends_a_program_that_breaks_a_rule(program, case):
    said = program(case, status=-signal.SIGABRT, MTL_DEBUG_LAYER=1).stderr
    assert "failed assertion" in said
    assert BROKEN[case] in said


@pytest.mark.parametrize(
    "case",
    ["aMisalignedOffset", "tooMuchThreadgroupMemory", "tooManyThreads", "aTextureOfAnotherType"],
)
def test_without_it_what_is_undefined_fails_the_command_buffer(program, case):
    assert BROKEN[case] in program(case).stdout


@pytest.mark.parametrize(
    "case", ["tooManyBytes", "anOddThreadgroupLength", "anUnretainedBufferIsReleased"]
)
def test_what_a_mac_lets_pass_passes_and_the_layer_can_just_log_it(program, case):
    done = program(case)
    assert done.stdout + done.stderr == ""
    logged = program(case, MTL_DEBUG_LAYER=1, MTL_DEBUG_LAYER_ERROR_MODE="nslog")
    assert BROKEN[case] in logged.stderr


def test_the_device_claims_what_runs(program, device):
    lines = program("describeTheDevice", ANYMETAL_DEVICE=device).stdout.splitlines()
    families = [*range(1001, 1008), 2001, 2002, 3001, 3002, 3003, 5001]
    assert lines[0] == f"anymetal {device}"
    assert [*map(int, lines[2].split())] == families
    assert lines[3] == f"{int(device == 'cpu')} 1024"


def test_it_can_claim_to_be_another(program):
    settings = {"SDK_NAME": "Apple M3", "SDK_FAMILIES": "Apple9, metal3", "MAX_THREADS": 384}
    settings = {f"ANYMETAL_{name}": value for name, value in settings.items()}
    lines = program("describeTheDevice", **settings).stdout.splitlines()
    assert lines[:2] == ["Apple M3", "applegpu_g15g"]
    assert [*map(int, lines[2].split())] == [*range(1001, 1010), 5001]
    assert lines[3] == "1 384"


@pytest.mark.parametrize("variable", ["ANYMETAL_DEVICE", "ANYMETAL_SDK_FAMILIES"])
def test_a_bad_setting_gives_no_device_and_says_why(program, variable):
    assert "'other'" in program("describeTheDevice", status=3, **{variable: "other"}).stderr


def test_a_fault_that_nobody_reads_is_printed(program, device):
    program("workRunsThoughNobodyWaits", ANYMETAL_DEVICE=device)  # exit waits for no compiler
    said = program("faultAndIgnoreIt", ANYMETAL_DEVICE=device).stderr
    place = f"program_source:{line_of('a stray write')}"
    assert len(re.findall(rf"did not read its error: append\(\).*{place}", said)) == 2


def test_work_that_is_left_at_exit_is_mentioned(program):
    assert "exits with 1 unfinished command buffer," in program("exitWithWorkLeft").stderr


def test_exit_waits_for_the_sanitizer(program):
    assert "race: " in program("raceWhileExiting", status=1, ANYMETAL_SANITIZE=1).stderr


def test_a_forked_child_can_use_a_queue_that_was_idle(program):
    done = program("useTheQueueInAForkedChild", ANYMETAL_DEVICE="cpu")
    assert (done.stdout, done.stderr) == ("0\n", "")
    done = program("useTheQueueInAForkedChild", ANYMETAL_DEVICE="cpu", BUSY=1)
    assert int(done.stdout) == -signal.SIGABRT
    assert "had unfinished work at the fork" in done.stderr


def test_a_finding_is_printed_once_and_the_program_goes_on(program):
    done = program("raceThrice", status=1, ANYMETAL_SANITIZE=1)
    assert done.stdout == "111\n"
    assert done.stderr.count("race: ") == 1
    assert f"program_source:{line_of('a race')}" in done.stderr


def test_a_fault_after_a_finding_fails_its_command_buffer(program):
    done = program("overrunAndThenTrap", status=1, ANYMETAL_SANITIZE=1)
    assert "out-of-bounds: " in done.stderr
    assert "trap" in done.stdout
    assert "out-of-bounds" not in done.stdout


@pytest.mark.parametrize("case", [case for case in HAZARDS if case.startswith("ordered")])
def test_commands_that_a_mac_orders_run_in_that_order_and_are_no_finding(program, device, case):
    assert program(case, ANYMETAL_DEVICE=device, MTL_DEBUG_LAYER=1).stderr == ""
    assert program(case, ANYMETAL_SANITIZE=1).stderr == ""


@pytest.mark.parametrize(
    ("case", "words", "fix"),
    [
        ("concurrentDispatchesShareOneWord", "the read of 'from' in copy()", "memoryBarrier"),
        ("indirectCommandsLackABarrier", "of 'words' in append()", "setBarrier"),
        ("encodersOnAHeapNameDifferentFences", "no fence orders", "waitForFence:"),
        ("encodersOnlyReadATrackedBuffer", "the write of 'to' in copy()", "waitForFence:"),
        ("blitLacksAFence", "a blit's write", "waitForFence:"),
        ("queuesWaitForTooEarlyASignal", "nothing orders their queues", "MTLEvent"),
    ],
)
def test_commands_that_a_mac_may_overlap_are_a_finding(program, case, words, fix):
    program(case, status=1, ANYMETAL_SANITIZE=1, ANYMETAL_FINDINGS="found.json")
    found = json.loads((program.folder / "found.json").read_text())
    assert {each["kind"] for each in found} == {"dispatch-race"}
    assert words in found[0]["message"]
    assert fix in found[0]["advice"]
    assert found[0]["other"]["line"] in (line_of("a stray write"), line_of("to[i] = from[i];"))
    (program.folder / "known").write_text("kind=dispatch-race")
    assert program(case, ANYMETAL_SANITIZE=1, ANYMETAL_SUPPRESSIONS="known").stderr == ""


def test_a_write_to_a_read_only_file_is_a_finding(program):
    """The case then misses the error that a plain run gives."""
    said = program("aMappedFileIsReadAndNeverWritten", status=2, ANYMETAL_SANITIZE=1).stderr
    assert "read-only" in said
    assert f"program_source:{line_of('a stray write')}" in said


@pytest.mark.parametrize("case", ["anArgumentEncoderFollowsTheIdsOfItsStruct"])
def test_the_sanitizer_follows_addresses(program, case):
    assert program(case, ANYMETAL_SANITIZE=1).stderr == ""


def test_a_metallib_opens_by_path_and_beside_the_program(program, tmp_path):
    source = tmp_path / "one.metal"
    source.write_text(KERNELS.read_text().partition("kernel void copy")[0])
    subprocess.run([*ANYMETAL, "compile", source], cwd=tmp_path, check=True)
    program("runFromAFile", LIBRARY="one.metallib")
    xcrun = [*ANYMETAL, "sdk", "--", "xcrun", "metal"]
    subprocess.run([*xcrun, source, "-o", tmp_path / "default.metallib"], check=True)
    Program(shutil.copy(program.path, tmp_path), tmp_path.parent)("runFromAFile")


class TestLibrariesThatPileUp:
    @pytest.fixture
    def many(self, program):
        """Four large ones that no cache has, of which the last is broken."""
        for i in range(4):
            body = "missing();" if i == 3 else ""
            (program.folder / f"{i}.metal").write_text(
                f"// {uuid.uuid4().hex * 2000 if i > 1 else 'x' * 64000}\n"
                f"template <int N> kernel void each() {{}}\n"
                f'template [[host_name("first" "{i}")]] kernel void each<1>();\n'
                f"#if 0\nkernel void never() {{}}\n#endif\n"
                f"kernel void second() {{ {body} }}"
            )
        return lambda **settings: program("makeManyLibraries", **settings)

    def test_a_broken_one_that_is_never_used_fails_the_process(self, many):
        done = many(USE=2, status=1)
        assert done.stdout.splitlines() == [*(f"first{i} second" for i in range(4)), "made"]
        assert "program_source:7:24: error" in done.stderr

    def test_so_does_one_that_is_only_looked_at(self, many):
        assert "program_source:7:24: error" in many(USE=3, ONLY_LOOK=1, status=1).stderr

    def test_or_else_its_first_pipeline(self, many):
        done = many(USE=3)
        assert "program_source:7:24: error" in done.stdout
        assert "error" not in done.stderr

    def test_the_debug_layer_defers_nothing(self, many):
        assert many(USE=0, MTL_DEBUG_LAYER=1).stdout.splitlines()[3:] == ["nil", "made"]


def test_an_argument_encoder_follows_the_ids_in_apples_format(program):
    """struct { uint a [[id(7)]]; struct { uint b; uint c [[id(4)]]; } inner [[id(30)]]; }"""
    member = 'i32 {}, i32 4, i32 0, !"uint", !"{}", !"air.indirect_argument", '
    member += '!{{i32 0, !"air.indirect_constant", !"air.location_index", i32 {}, i32 1}}'
    inner = f'!"air.struct_type_info", !{{{member.format(0, "b", 0)}, {member.format(4, "c", 4)}}}'
    inner += ', i32 4, i32 8, i32 0, !"Inner", !"inner", !"air.indirect_argument", i32 30'
    words = '!"air.indirect_buffer", !"air.location_index", i32 0, i32 1, !"air.read", '
    words += f'!"air.struct_type_info", !{{{member.format(0, "a", 7)}, {inner}}}, '
    words += '!"air.arg_type_size", i32 12, !"air.arg_type_name", !"Outer", !"air.arg_name", !"o"'
    bitcode = assemble(kernel([("ptr addrspace(2) %o", words)], ""))
    (program.folder / "k.metallib").write_bytes(container({"k": bitcode}))
    assert program("findMembersByTheirIds").stdout.split() == ["0", "4", "8"]


def test_a_capture_holds_its_scope_and_replays(program, device):
    assert "MTL_CAPTURE_ENABLED=1" in program("captureInAScope").stdout
    done = program("captureInAScope", ANYMETAL_DEVICE=device, MTL_CAPTURE_ENABLED=1)
    assert "leaves out gather(), whose argument buffers are nested" in done.stderr
    command = [*ANYMETAL, "replay", program.folder / "run.gputrace"]
    replayed = subprocess.run(command, capture_output=True, text=True, check=False)
    assert replayed.returncode == 0, replayed.stdout + replayed.stderr
    assert re.findall(r"(\w+), \d+ threads.*identical", replayed.stdout) == [
        "append",
        "follow",
        "append",
    ]


def test_command_buffers_leak_nothing(program):
    """The allocator's caches vary by 150 KB. The least leak, 32 bytes a handler, is twice that."""
    assert int(program("makeManyCommandBuffers", COUNT=100_000).stdout) < 300_000
