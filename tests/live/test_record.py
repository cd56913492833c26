"""profctl record: of a command, and from start to stop."""
import json
import os
import shutil
import signal
import time

import pytest
from harness import PROFCTL, WORKLOADS, Profd, run, wait_for, work
from timelines import read_schedviz

SHAPES = WORKLOADS / "shapes"


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    with Profd(tmp_path_factory.mktemp("profd"), "--window", "1s") as started:
        yield started


def offline(*arguments):
    return json.loads(run(PROFCTL, *arguments, "--json").stdout)


def names_in(recording):
    return {row["comm"] for row in offline("sched", "--from", recording)["threads"]}


def family(tmp_path):
    """A command with a brief child, and a grandchild that outlives its parent."""
    for name in "brief", "detached":
        shutil.copy(SHAPES, tmp_path / name)
    script = "./brief gated 5; (setsid ./detached gated 100 &) | cat; exit 7"
    return ["sh", "-c", f"cd {tmp_path}; exec </dev/null; {script}", "--version"]


def test_a_command_is_recorded_with_its_descendants_only(daemon, spawn, tmp_path):
    spawn(SHAPES, "gated", 600_000).send()
    out = tmp_path / "a.rec"
    command = ["record", "--hz", 500, "-o", out, "--json", "--", *family(tmp_path)]
    result = daemon.ctl(*command, check=False)
    assert result.returncode == 7, result
    lost = json.loads(result.stdout.splitlines()[-1])["lost"]
    assert lost["unrecorded_ns"] == lost["untraced_ns"] == 0
    assert {"brief", "detached"} <= names_in(out) <= {"sh", "cat", "brief", "detached"}
    groups = offline("top", "--from", out, "--by", "process")["groups"]
    assert groups[0]["name"] == "detached" and 25 < groups[0]["total"] < 75


def test_signals_and_failures_are_passed_on(daemon, spawn, tmp_path):
    record = [PROFCTL, "record", "--socket", daemon.socket, "-o", tmp_path / "a.rec"]
    missing = run(*record, "--", tmp_path / "missing", check=False)
    assert missing.returncode == 127 and not os.listdir(tmp_path)
    recording = spawn(*record, "--", "sh", "-c", "echo; exec sleep 600")
    recording.read_line()
    recording.terminate()
    recording.finish(128 + signal.SIGTERM)
    assert names_in(tmp_path / "a.rec") <= {"sh", "sleep"}


def switches_in(recording, tid, tmp_path):
    run(PROFCTL, "snapshot", "--from", recording, "-o", tmp_path / "a.tar.gz")
    runs = read_schedviz(tmp_path / "a.tar.gz").runs
    return sum(each.tid == tid for each in runs)


def test_named_recordings_overlap_and_keep_every_event(daemon, tmp_path):
    def record(*words, **options):
        return daemon.ctl("record", *words, **options)

    record("cancel", "a")
    for name in "a", "b", "c":
        record("start", name)
    assert "already" in record("start", "a", check=False).stderr
    record("cancel", "c")
    assert record("stop", "c", "-o", tmp_path / "c", check=False).returncode == 1
    time.sleep(1.2)
    assert "kept" in record("stop", "b", "-o", "/dev/full", check=False).stderr
    game = work(WORKLOADS / "pingpong", 20_000)
    record("stop", "b", "-o", tmp_path / "b.rec")
    time.sleep(1.2)
    summary = json.loads(record("stop", "a", "-o", tmp_path / "a.rec", "--json").stdout)

    lost = summary["lost"]
    assert lost["unrecorded_ns"] == lost["untraced_ns"] == 0
    assert "pingpong" not in names_in(tmp_path / "b.rec")
    rows = offline("sched", "--from", tmp_path / "a.rec", "--pid", game.pid)["threads"]
    live = daemon.report("sched", "--pid", game.pid)["threads"]
    assert rows == live
    [row] = [row for row in rows if row["tid"] == game.pid]
    assert row["switches"] + lost["sched_events"] >= 19_000
    assert switches_in(tmp_path / "a.rec", game.pid, tmp_path) == row["switches"]


def test_what_was_recorded_outlives_the_daemon(start_profd, tmp_path):
    profd = start_profd()
    profd.ctl("record", "start", "a")
    work(SHAPES, "gated", 5)
    profd.stop()
    summary = profd.report("record", "stop", "a", "-o", tmp_path / "a.rec")
    assert "not running" in summary["problem"] and summary["lost"]["unrecorded_ns"]
    assert "shapes" in names_in(tmp_path / "a.rec")


def test_a_private_profd_leaves_nothing_behind(spawn, tmp_path_factory, tmp_path):
    scratch = tmp_path_factory.mktemp("t")
    options = {"env": {**os.environ, "TMPDIR": str(scratch)}}
    out = tmp_path / "a.rec"
    record = [PROFCTL, "record", "--socket", tmp_path / "none", "-o", out, "--"]
    assert run(*record, *family(tmp_path), check=False, **options).returncode == 7
    assert {"brief", "detached"} <= names_in(out) <= {"sh", "cat", "brief", "detached"}
    assert not os.listdir(scratch)

    doomed = spawn(*record, "sh", "-c", "echo; exec cat", **options)
    doomed.read_line()
    assert os.listdir(scratch)
    doomed.kill()
    wait_for("its directory to go", lambda: not os.listdir(scratch))
