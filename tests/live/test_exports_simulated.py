"""Exports of seeded recordings hold what the simulation did, as viewers read them."""
import os
import pty
import re
import subprocess
from collections import Counter, defaultdict
from itertools import groupby

import pytest
from harness import CHECKOUT, PROFCTL, run
from simulation import BOOTTIME, GAPS, HOLE, REALTIME, SECOND, SILENCE, START, UNTRACED
from simulation import Simulation
from timelines import read_perfetto, read_schedviz, unpack_schedviz
from viewers import flamegraph_total, pprof, pprof_samples, speedscope

KINDS = {
    "cpu": ["running"],
    "offcpu": ["blocked"],
    "wall": ["running", "waiting", "blocked"],
}
READERS = {"out.pftrace": read_perfetto, "out.tar.gz": read_schedviz}
FIXED = CHECKOUT / "tests/unit/recordings/version1.rec"
STAND_INS = 1 << 22
# Events of one time are written a nanosecond apart.
SLACK = 100


def export(source, path, *options, **how):
    run(PROFCTL, "snapshot", "--from", source, "-o", path, *options, **how)
    return path


def epoch(ns):
    return "@%d.%09d" % divmod(ns + REALTIME, SECOND)


def functions(stack):
    return tuple(int(n[1]) for frame in stack if (n := re.match(r"<f(\d+)>", frame)))


def summed(pairs):
    sums = Counter()
    for key, amount in pairs:
        sums[key] += amount
    return sums


def times(facts, kind):
    chosen = [fact for fact in facts if fact.kind in KINDS[kind]]
    return summed(((fact.tid, fact.rest), fact.ns) for fact in chosen)


@pytest.mark.parametrize("seed", range(4))
def test_profiles_hold_every_stack_of_every_thread(tmp_path, seed):
    facts = Simulation(seed, cpus=1 + seed, flaws=GAPS).record(tmp_path)
    files = [
        export(tmp_path, tmp_path / f"{kind}.speedscope.json", "--kind", kind)
        for kind in KINDS
    ]
    for kind, profiles in zip(KINDS, speedscope(*files), strict=True):
        expected = times(facts, kind)
        samples = pprof_samples(export(tmp_path, tmp_path / "a.pb.gz", "--kind", kind))
        assert expected == summed(
            ((sample.tid, functions(sample.stack)), sample.values[-1])
            for sample in samples
        )
        assert expected == summed(
            ((int(re.findall(r"\(tid (\d+)", each["name"])[0]), functions(stack)), ns)
            for each in profiles
            for stack, ns in each["samples"]
        )
        assert sum(each["total"] for each in profiles) == expected.total()
        folded = export(tmp_path, tmp_path / "a.folded", "--kind", kind)
        unit = 1000000 if kind == "cpu" else 1000
        assert abs(flamegraph_total(folded) * unit - expected.total()) <= unit / 2


def test_speedscope_has_each_owner_of_a_tid_apart_and_in_order(tmp_path):
    facts = Simulation(7).record(tmp_path)
    path = export(tmp_path, tmp_path / "a.speedscope.json", "--kind", "offcpu")
    [profiles] = speedscope(path)
    assert len(profiles) > len({fact.tid for fact in facts})
    for profile in profiles:
        tid = int(re.findall(r"\(tid (\d+)", profile["name"])[0])
        own = [f.rest for f in facts if f.kind == "blocked" and f.tid == tid]
        shown = [functions(stack) for stack, ns in profile["samples"] if ns]
        assert repr([k for k, _ in groupby(shown)])[1:-1] in repr(
            [k for k, _ in groupby(own)]
        )


def test_pprof_has_mappings_lines_inlines_and_labels(tmp_path):
    path = export(FIXED, tmp_path / "a.pb.gz")
    sample = pprof_samples(path)[0]
    assert sample.values == [1, 20408163]
    assert sample.stack[:2] == ("main main.c:12", "parse parse.h:340")
    for label in "container:[api-0/api] unit:[cri-ab34.scope] pid:[812]".split():
        assert label in sample.labels
    assert "thread:[worker \ufffd]" in sample.labels
    top = pprof("-top", "-tagfocus=pid=900", "-sample_index=samples", path)
    assert "File: api\nBuild ID: 00c0ffee\n" in top and "for 1, 25.00% of 4" in top


def assert_timeline_has(timeline, facts, since=START, until=START + 3 * SECOND):
    runs, expected = defaultdict(list), Counter()
    for each in timeline.runs:
        runs[each.tid, each.cpu].append((each.start - BOOTTIME, each.end - BOOTTIME))
    for fact in (fact for fact in facts if fact.kind == "ran"):
        start, end = max(fact.time - fact.ns, since), min(fact.time, until)
        if start < end:
            key = fact.tid, fact.rest[0]
            expected[key] += end - start
            assert any(a - SLACK < start and end < b + SLACK for a, b in runs[key])
    assert expected
    for key, spans in runs.items():
        if key[0] < STAND_INS:
            total = sum(end - start for start, end in spans)
            assert total == pytest.approx(expected[key], abs=SLACK * len(spans))
    woken = [f for f in facts if f.kind == "woken" and since <= f.time < until]
    for (tid, time), fact in zip(timeline.wakings, woken, strict=True):
        assert tid == fact.tid and 0 <= time - BOOTTIME - fact.time < SLACK


@pytest.mark.parametrize("name", READERS)
@pytest.mark.parametrize("flaws", [0, GAPS, GAPS | HOLE])
@pytest.mark.parametrize("cpus", [1, 6])
def test_timelines_have_every_run_and_waking(tmp_path, name, flaws, cpus):
    facts = Simulation(cpus + flaws, cpus, flaws=flaws).record(tmp_path)
    timeline = READERS[name](export(tmp_path, tmp_path / name))
    assert_timeline_has(timeline, facts)
    lost = [run for run in timeline.runs if timeline.names[run.tid] == "[events lost]"]
    gaps = [fact.rest[0] for fact in facts if fact.kind == "lost"]
    assert bool(gaps) == bool(flaws) and {run.cpu for run in lost} == set(gaps)
    if name == "out.pftrace":
        assert timeline.lossy_cpus == set(gaps)
        assert Counter(
            (tid, time - BOOTTIME, functions(stack))
            for tid, time, stack in timeline.samples
        ) == Counter((f.tid, f.time, f.rest) for f in facts if f.kind == "running")


@pytest.mark.parametrize("name", READERS)
def test_a_timeline_keeps_to_its_selection(tmp_path, name):
    facts = Simulation(3, flaws=GAPS).record(tmp_path)
    since, until = START + SECOND // 3, START + 2 * SECOND + SECOND // 4
    options = ["--cgroup", "/", "--since", epoch(since), "--until", epoch(until)]
    timeline = READERS[name](export(tmp_path, tmp_path / name, *options))
    assert_timeline_has(timeline, facts, since, until)

    timeline = READERS[name](export(tmp_path, tmp_path / name, "--tid", 103))
    assert {tid for tid in timeline.names if 0 < tid < STAND_INS} == {103}
    assert "[not selected]" in timeline.names.values()


@pytest.mark.parametrize("name", READERS)
@pytest.mark.parametrize("seed", range(3))
def test_events_that_contradict_each_other_still_open(tmp_path, name, seed):
    Simulation(seed, flaws=SILENCE | GAPS).record(tmp_path)
    assert READERS[name](export(tmp_path, tmp_path / name)).runs


def test_schedviz_has_the_topology(tmp_path):
    Simulation(1, cpus=8, steps=0).record(tmp_path)
    path = export(tmp_path, tmp_path / "out.tar.gz")
    assert not read_schedviz(path).wakings
    files = unpack_schedviz(path)
    names = "core_id", "physical_package_id", "thread_siblings_list"
    found = [files[f"topology/node1/cpu7/topology/{name}"] for name in names]
    assert found == ["1\n", "1\n", "6,7\n"]
    assert "ebpf_trace" in run("tar", "tzf", path).stdout


@pytest.mark.parametrize("nothing", [("--comm", "absent"), ("--until", "@1")])
def test_an_empty_profile_opens(tmp_path, nothing):
    Simulation(1).record(tmp_path)
    assert not pprof_samples(export(tmp_path, tmp_path / "a.pb.gz", *nothing))
    [[profile]] = speedscope(export(tmp_path, tmp_path / "a.speedscope.json", *nothing))
    assert profile["total"] == 0


def refusal(source, *options, code=1, **how):
    result = run(PROFCTL, "snapshot", "--from", source, *options, check=False, **how)
    assert result.returncode == code and not result.stdout
    return result.stderr


@pytest.mark.parametrize("name", READERS)
def test_a_range_without_events_names_those_that_have_them(tmp_path, name):
    Simulation(1, flaws=HOLE).record(tmp_path)
    hole = ["--since", epoch(START + SECOND), "--until", epoch(START + 2 * SECOND)]
    utc = {**os.environ, "TZ": "UTC"}
    said = refusal(tmp_path, "-o", tmp_path / name, *hole, env=utc)
    assert "scheduler events" in said and "08:00:10" in said and "08:00:13" in said
    Simulation(1, flaws=UNTRACED).record(tmp_path)
    assert "scheduler events" in refusal(tmp_path, "-o", tmp_path / name)
    assert all(path.suffix == ".rec" for path in tmp_path.iterdir())


def test_wrong_requests_are_refused(tmp_path):
    Simulation(1).record(tmp_path)
    assert "one boot" in refusal(tmp_path, "--from", FIXED, "--format", "perfetto")
    absent = {**os.environ, "TMPDIR": "/absent"}
    assert "TMPDIR" in refusal(tmp_path, "--format", "schedviz", env=absent)
    for option in ["--kind", "wakeup"], ["--by", "pid"], ["--json"]:
        assert option[0] in refusal(tmp_path, "--format", "pprof", *option, code=2)


@pytest.mark.parametrize("format", ["pprof", "perfetto", "schedviz"])
def test_binary_formats_go_to_a_pipe_but_not_to_a_terminal(tmp_path, format):
    Simulation(1).record(tmp_path)
    command = [PROFCTL, "snapshot", "--from", tmp_path, "--format", format]
    path = export(tmp_path, tmp_path / "out", "--format", format)
    assert subprocess.check_output(command) == path.read_bytes()
    screen, terminal = pty.openpty()
    result = subprocess.run(command, stdout=terminal, stderr=subprocess.PIPE)
    os.close(screen)
    os.close(terminal)
    assert result.returncode == 2 and b"terminal" in result.stderr
