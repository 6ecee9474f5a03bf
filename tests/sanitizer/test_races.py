import numpy as np
import pytest

import anymetal

BARRIER = "threadgroup_barrier(mem_flags::mem_threadgroup);"


@pytest.mark.parametrize("other", ["(t + 32) % 64", "t % 32", "t | 32"])
def test_a_read_needs_a_barrier_after_the_write_whichever_runs_first(sanitized, other):
    kernel = sanitized(f"""
        threadgroup float tile[64];
        tile[t] = x[i];  // there
        if (n) {BARRIER}
        out[i] = tile[{other}];  // here""")
    finding = kernel.finding("race", "tile")
    assert (finding.operation, finding.other.operation) == ("read", "write")
    assert finding.thread[0] // 32 != finding.other.thread[0] // 32
    assert finding.offset == 4 * finding.other.thread[0]
    assert kernel.run(1).all()


def test_a_write_needs_a_barrier_after_the_read_even_if_the_data_are_all_alike(sanitized):
    kernel = sanitized(f"""
        threadgroup float tile[64];
        for (uint k = 0; k < 2; k++) {{
          tile[t] = x[i];  // there
          {BARRIER}
          out[i] += tile[63 - t];  // here
          if (n) threadgroup_barrier(mem_flags::mem_none);
        }}""")
    kernel.finding("race", "tile", x=np.ones(64, np.float32))
    assert kernel.run(1).tolist() == list(range(128, 0, -2))


@pytest.mark.parametrize(("memory", "flag"), [("tile", 2), ("out", 1)])
def test_a_barrier_covers_only_the_memory_that_it_names(sanitized, memory, flag):
    kernel = sanitized(f"""
        threadgroup float tile[64];
        {memory}[t] = x[i];  // there
        threadgroup_barrier(mem_flags(n));
        out[64 + t] = {memory}[63 - t];  // here""")
    out = np.zeros(128, np.float32)
    for flags in (0, 3 - flag):
        assert "to the barrier" in kernel.finding("race", memory, flags, out=out).advice
    for flags in (flag, 3):
        assert kernel.run(flags, out=out)[64:].tolist() == list(range(64, 0, -1))


def test_no_barrier_orders_threadgroups(sanitized):
    kernel = sanitized("""
        if (i == 0) out[0] = 7;  // there
        threadgroup_barrier(mem_flags::mem_device);
        if (i == n) out[1] = out[0];  // here""")
    kernel.run(40, threads=1 << 16)
    finding = kernel.finding("race", "out", 60000, threads=1 << 16)
    assert (finding.threadgroup, finding.other.threadgroup) == ((937, 0, 0), (0, 0, 0))


def test_a_write_races_with_an_early_reader_that_many_followed(sanitized):
    kernel = sanitized("""
        float v = out[0];  // here
        threadgroup_barrier(mem_flags::mem_device);
        out[i + 1] = v;
        if (i == n) out[0] = 1;  // there""")
    kernel.finding("race", "out", 255, threads=256, size=128, out=np.zeros(257, np.float32))


def test_arguments_that_overlap_are_one_memory(sanitized):
    kernel = sanitized("out[i] = x[(i + 1) % 64];  // here")
    data = kernel.run()
    assert "'x' overlaps 'out'" in kernel.finding("race", "out", out=data, x=data).advice


def test_writes_race_only_if_their_values_differ(sanitized):
    kernel = sanitized("""
        threadgroup float scale;
        scale = x[0];
        out[0] = scale + (i == n);  // here""")
    assert kernel.run(999, threads=256)[0] == 1
    for n in (31, 255):
        race, conflict = kernel.error(n, threads=256).findings
        assert (race.kind, race.other.operation) == ("race", "write")
        assert (conflict.kind, conflict.other.thread[0]) == ("conflicting-stores", n)


def test_neighbouring_bytes_do_not_race(sanitized):
    kernel = sanitized("""
        device uchar* bytes = (device uchar*)out;
        if (i == 0) out[0] = 0;
        threadgroup_barrier(mem_flags::mem_device);
        bytes[t % 32 * n + t / 32] += 1 + t;  // here""")
    assert kernel.run(2).view(np.uint8)[:4].tolist() == [1, 33, 2, 34]
    kernel.finding("race", "out", 1)


def test_a_simd_group_is_in_lock_step(sanitized):
    kernel = sanitized("""
        threadgroup float tile[64];
        tile[t] = x[i];
        for (uint step = 16; step > 0; step /= 2) if (t % 32 < step) tile[t] += tile[t + step];
        out[i] = tile[t / 32 * 32];""")
    assert kernel.run()[::32].tolist() == [sum(range(1, 33)), sum(range(33, 65))]


def test_atomics_race_only_with_plain_accesses(sanitized):
    kernel = sanitized("""
        atomic_fetch_add_explicit((device atomic_float*)out, 1, memory_order_relaxed);  // there
        if (i == n) out[1] = out[0];  // here""")
    assert kernel.run(999, threads=256)[0] == 256
    for n in (0, 255):
        assert kernel.finding("race", "out", n, threads=256).other.operation == "atomic update"


def test_a_threadgroup_counter_is_read_only_after_a_barrier_that_names_it(sanitized):
    kernel = sanitized(f"""
        threadgroup uint count;
        count = 0;
        {BARRIER}
        auto counter = (threadgroup atomic_uint*)&count;
        if (t < 32) atomic_fetch_add_explicit(counter, 1, memory_order_relaxed);  // there
        threadgroup_barrier(mem_flags(n));
        out[i] = count;  // here""")
    assert kernel.run(2).tolist() == [32] * 64
    kernel.finding("race", "count", 0)


def test_a_read_is_remembered_however_many_follow_it(sanitized):
    kernel = sanitized(f"""
        threadgroup float tile[64];
        tile[t] = x[i];
        {BARRIER}
        float sum = 0;
        if (t == 0) sum = tile[63];  // here
        for (uint k = 0; k < n; k++) sum += tile[(t + k) % 32];
        if (t == 63) tile[63] = sum;  // there
        out[i] = sum;""")
    for n in (1, 20_000):
        kernel.finding("race", "tile", n)


@pytest.mark.parametrize("element", ["uchar", "half", "float", "ulong"])
def test_whole_rows_race_where_they_overlap(sanitized, element):
    kernel = sanitized(f"((device {element}*)out)[3 + t % 32 + t / 32 * n] = 1 + t;  // here")
    kernel.run(32, out=np.zeros(200, np.float32))
    kernel.finding("race", "out", 31, out=np.zeros(200, np.float32))


def test_an_update_that_changes_nothing_still_races_by_its_read(sanitized):
    kernel = sanitized("""
        if (t != 0) return;
        float v = out[0];  // here
        out[0] = max(v, x[0]);  // there""")
    kernel.run()
    assert kernel.finding("race", "out", threads=128).operation == "read"


def test_threadgroups_may_reuse_their_memory_in_any_order(sanitized):
    kernel = sanitized(f"""
        threadgroup float tile[64];
        tile[t % 32 * 2 + t / 32] = x[i];
        {BARRIER}
        float sum = 0;
        for (uint k = 0; k < (group < 256 ? n : 1); k++) sum += tile[(t + k) % 64];
        out[i] = sum;""")
    assert kernel.run(2000, threads=1 << 16).all()  # a worker that is done takes another's


@pytest.mark.parametrize("threads", [1 << 25, 1 << 29])
def test_a_scatter_of_bytes_keeps_each_writer_in_a_large_grid(threads):
    source = """kernel void k(device uchar* out, constant uint& apart, constant uint& victim,
                              uint i [[thread_position_in_grid]], uint n [[threads_per_grid]]) {
      if (i % 1024 != 5) return;
      if (i % apart == 5) out[i / apart * 1021 % 2048] = 1;
      if (i == n - 1019) out[victim * 1021 % 2048] = 2;
    }"""
    kernel = anymetal.compile_shader(source, sanitize=True).k
    apart = threads // 2048
    for victim in (1, 1500)[threads > 1 << 25 :]:
        with pytest.raises(anymetal.SanitizerError) as caught:
            kernel(np.zeros(2048, np.uint8), apart, victim, threads=threads, group_size=1024)
        (finding,) = caught.value.findings
        assert (finding.thread[0], finding.line) == (victim * apart + 5, 4)


@pytest.mark.parametrize(("element", "index"), [("float", "t / 16 * 16 + k"), ("uchar", "k")])
def test_a_double_buffer_races_only_if_its_halves_meet(sanitized, element, index):
    kernel = sanitized(f"""
        threadgroup {element} tile[2][64];
        tile[0][t] = 1;
        float sum = 0;
        for (uint round = 0; round < 4; round++) {{
          {BARRIER}
          if (round != n) tile[1 - round % 2][t] = 1;
          else if (t == 63) tile[round % 2][9] = 2;  // there
          for (uint k = 0; k < 16; k++) sum += tile[round % 2][{index}];  // here
          if (round == n) break;
        }}
        out[i] = sum;""")
    assert kernel.run(9, threads=256).tolist() == [64] * 256
    for n in (0, 3):
        finding = kernel.finding("race", "tile", n)
        assert (finding.thread[0] // 32, finding.other.thread[0], finding.operation) == (
            0,
            63,
            "read",
        )


def test_the_last_read_of_a_threadgroup_is_checked_too(sanitized):
    kernel = sanitized(f"""
        threadgroup float tile[64];
        tile[t] = 1;
        {BARRIER}
        if (t == 0) tile[n] = 2;  // there
        float first = tile[t % 2];
        out[i] = first + tile[t];  // here""")
    kernel.run(5)
    assert kernel.finding("race", "tile", 40).thread[0] == 40
