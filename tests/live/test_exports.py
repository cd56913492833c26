"""A real recording, in every format, agrees with profctl's own reports."""
import json
import os
import re

import pytest
from harness import PROFCTL, WORKLOADS, parse_folded, run
from timelines import read_perfetto, read_schedviz, unpack_schedviz
from viewers import flamegraph_total, pprof, pprof_samples, speedscope

ROUNDS = 2000
READERS = {"out.pftrace": read_perfetto, "out.tar.gz": read_schedviz}


@pytest.fixture(scope="module")
def recording(profd, tmp_path_factory):
    path = tmp_path_factory.mktemp("exports") / "run.rec"
    script = f"cd {WORKLOADS}; ./shapes spin 200 & ./pingpong {ROUNDS}; "
    script += "sleep 0.1; sleep 0.1; wait"
    profd.ctl("record", "-o", path, "--", "sh", "-c", f"exec </dev/null; {script}")
    return path


def export(recording, name, *options):
    path = recording.with_name(name)
    run(PROFCTL, "snapshot", "--from", recording, "-o", path, *options)
    return path


def folded_total(path):
    return parse_folded(path.read_text()).total()


@pytest.mark.parametrize("kind", ["cpu", "offcpu", "wall"])
def test_every_viewer_reports_the_same_total(recording, kind):
    folded = export(recording, "a.folded", "--kind", kind)
    count = flamegraph_total(folded)
    assert count == folded_total(folded) > 100
    samples = pprof_samples(export(recording, "a.pb.gz", "--kind", kind))
    total = sum(sample.values[-1] for sample in samples)
    unit = 10**9 // 999 if kind == "cpu" else 1000
    assert total == pytest.approx(count * unit, abs=unit)
    path = export(recording, "a.speedscope.json", "--kind", kind)
    totals = [sum(each["total"] for each in file) for file in speedscope(path, folded)]
    assert totals == [total, count]


def test_pprof_names_the_program_and_the_kernel(recording):
    notes = run("eu-readelf", "--notes", WORKLOADS / "shapes").stdout
    build_id = re.findall(r"Build ID: (\w+)", notes)[0]
    top = pprof("-top", export(recording, "a.pb.gz", "--comm", "shapes"))
    assert f"File: shapes\nBuild ID: {build_id}\n" in top and " leaf\n" in top
    blocked = export(recording, "a.pb.gz", "--kind", "offcpu", "--comm", "sleep")
    assert "[kernel.kallsyms]" in pprof("-raw", blocked)
    assert "nanosleep" in pprof("-top", "-tagfocus=state=sleeping", blocked)


@pytest.mark.parametrize("name", READERS)
def test_a_timeline_has_the_run_time_that_sched_reports(recording, name):
    timeline = READERS[name](export(recording, name))
    report = json.loads(run(PROFCTL, "sched", "--from", recording, "--json").stdout)
    threads = [t for t in report["threads"] if t["comm"] in ("shapes", "pingpong")]
    assert len(threads) == 3
    for thread in threads:
        assert timeline.names[thread["tid"]] == thread["comm"]
        runs = [each for each in timeline.runs if each.tid == thread["tid"]]
        assert len(runs) == pytest.approx(thread["switches"], rel=0.01, abs=2)
        ran_ns = sum(each.end - each.start for each in runs)
        assert ran_ns == pytest.approx(thread["run_ns"], rel=0.01)
    assert len(timeline.wakings) > ROUNDS / 2


def test_perfetto_has_each_sample_while_its_thread_runs(recording):
    timeline = read_perfetto(export(recording, "out.pftrace", "--comm", "shapes"))
    samples = pprof_samples(export(recording, "a.pb.gz", "--comm", "shapes"))
    assert len(timeline.samples) == sum(sample.values[0] for sample in samples) > 100
    inside = sum(
        any(r.tid == tid and r.start <= time <= r.end for r in timeline.runs)
        for tid, time, _ in timeline.samples
    )
    assert inside > 0.95 * len(timeline.samples)


def test_a_live_timeline_has_this_hosts_cpus(profd, tmp_path):
    profd.ctl("snapshot", "--duration", "300ms", "-o", tmp_path / "live.tar.gz")
    assert read_schedviz(tmp_path / "live.tar.gz").runs
    files = unpack_schedviz(tmp_path / "live.tar.gz")
    for cpu in os.sched_getaffinity(0):
        ending = f"/cpu{cpu}/topology/core_id"
        with open(f"/sys/devices/system/cpu{ending}") as real:
            assert [files[name] for name in files if ending in name] == [real.read()]
