import pytest

BARRIER = "threadgroup_barrier(mem_flags::mem_threadgroup);"
SKIPS = {
    "a branch": f"if (t < n) {BARRIER}  // here\nout[i] = 1;",
    "the other branch": f"if (t >= n || n == 64) {BARRIER}  // here\nout[i] = 1;",
    "a shorter loop": f"for (uint k = t; k < n; k += 64) {BARRIER}  // here\nout[i] = 1;",
    "each iteration": f"""for (uint k = 0; k < x[2]; k++) {{
          if (t < n) {BARRIER}  // here
          out[i] += 1;
        }}""",
    "to another barrier": f"if (t < n) {BARRIER}  // here\n{BARRIER}",
    "an else": f"if (t < n) {{ {BARRIER} out[i] = 1; }}  // here\nelse out[i] = 2;",
    "again and again": f"""for (uint k = 0; k < x[2]; k++) if (t < n) {BARRIER}  // here
        if (t == 0) out[0] = 1;""",
    "a return from a function": "wait(t < n);\nout[i] = 1;",
}
RETURNS = {
    "at once": f"if (t >= n) return;\n{BARRIER}\nout[i] = 1;",
    "after its own work": f"if (t >= n) {{ out[i] = 2; return; }}\n{BARRIER}\nout[i] = 1;",
    "from an else": f"if (t < n) {{ {BARRIER} out[i] = 1; }} else {{ out[i] = 2; return; }}",
    "after a skip that all made": f"""for (uint k = 0; k < x[2]; k++) {{
          if (k == x[1]) {BARRIER}
          out[i] += 1;
          if (t >= n) return;
          {BARRIER}
        }}""",
    "by having no more to do": f"out[i] = 2; if (t < n) {{ {BARRIER} out[i] = 1; }}",
    "from a loop": f"""for (uint k = 0; k < x[4]; k++) {{
          if (k == 3 && t >= n) {{ out[i] = 2; return; }}
          if (k % 3 == 0) {BARRIER}
          out[i] += 1;
        }}""",
    "after an inner loop": f"""for (uint k = 0; k < x[2]; k++) {{
          for (uint j = 0; j < x[1]; j++) {BARRIER}
          out[i] += 1;
          if (t >= n) return;
        }}""",
}


@pytest.mark.parametrize("way", SKIPS)
def test_threads_may_not_skip_a_barrier_and_go_on(sanitized, way):
    wait = f"void wait(bool stay) {{ if (!stay) return; {BARRIER} }}  // here"
    kernel = sanitized(SKIPS[way], wait if "wait" in SKIPS[way] else "")
    for n in (7, 32, 40):
        finding = kernel.finding("divergent-barrier", None, n)
        skips, waits = (0, n) if way == "the other branch" else (n, 0)
        assert (finding.thread[0], finding.other.thread[0]) == (skips, waits)
    kernel.run(64)


def test_a_race_beside_a_skipped_barrier_points_to_that_barrier(sanitized):
    kernel = sanitized(f"""threadgroup float s[64];
        if (t < n) {{ s[t] = x[i]; {BARRIER} }}
        out[i] = s[63 - t];""")
    barrier, race = kernel.error(20).findings
    assert (barrier.kind, race.kind) == ("divergent-barrier", "race")
    assert race.advice.startswith("mend the barrier that some threads skip")
    kernel.run(64)


@pytest.mark.parametrize("way", RETURNS)
def test_threads_may_return_early(sanitized, way):
    kernel = sanitized(RETURNS[way])
    for n in (7, 32, 40):
        assert kernel.run(n)[:n].all()
    assert kernel.run(40, threads=100, size=50)[:40].all()


RECURSIVE = f"""uint rounds(threadgroup uint* s, uint t, uint n, bool waits) {{
      if (n == 0) return 0;
      const uint detour = rounds(s, t, waits ? t / 16 : n - 1, false);
      if (!waits) return detour + 1;
      s[t] = n + detour;
      {BARRIER}
      const uint other = s[63 - t];
      LAST
      return other + rounds(s, t, n - 1, true);
    }}"""


def test_threads_may_recurse_to_different_depths_between_barriers(sanitized):
    body = "threadgroup uint s[64]; out[i] = rounds(s, t, x[3], true);"
    out = sanitized(body, RECURSIVE.replace("LAST", BARRIER)).run()
    assert out.tolist() == [10 + 4 * ((63 - t) // 16) for t in range(64)]
    error = sanitized(body, RECURSIVE.replace("LAST", "")).error()
    assert {(finding.kind, finding.variable) for finding in error.findings} == {("race", "s")}
