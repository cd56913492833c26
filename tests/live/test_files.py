"""Rotation, retention, reload and restart."""
import json
import re
import signal
import stat

import pytest
from harness import (
    FLAMEGRAPH,
    HZ,
    PROFCTL,
    WORKLOADS,
    parse_folded,
    read_text,
    run,
    wait_for,
    work,
)
from stacks import assert_all_kept, count

SHAPES = WORKLOADS / "shapes"
ENDINGS = [".cpu.folded.gz", ".sched.json.gz", ".rec", ".meta.json"]


def wait_for_windows(profd, number):
    wait_for(f"{number} windows", lambda: len(profd.files(".meta.json")) >= number)


def rotated_text(profd):
    return "".join(map(read_text, profd.files(".cpu.folded*")))


def stored_samples(profd, pid):
    result = run(PROFCTL, "snapshot", "--from", profd.dir, "--pid", pid, check=False)
    return parse_folded(result.stdout)


def in_leaf(profile):
    return count(profile, lambda stack: "leaf" in stack)


def test_windows_are_aligned_whole_and_add_up(start_profd):
    profd = start_profd("--hz", HZ, "--window", "1s")
    usage = work(SHAPES, "spin", 2500)
    live = profd.snapshot("--pid", usage.pid)
    [live_row] = profd.report("sched", "--since", "1h", "--pid", usage.pid)["threads"]
    profd.stop()

    windows = profd.windows()
    assert len(windows) >= 3
    for earlier, later in zip(windows, windows[1:]):
        assert earlier["end_ns"] == pytest.approx(later["start_ns"], abs=1e6)
        assert (later["start_ns"] + 1e6) % 1e9 < 2e6
    for meta in profd.files(".meta.json"):
        name = meta.name.removesuffix(".meta.json")
        assert re.search(r"_\d{8}T\d{6}Z", name)
        for ending in ENDINGS:
            assert stat.S_IMODE((profd.dir / (name + ending)).stat().st_mode) == 0o640
    assert not list(profd.dir.glob(".*.rec")) and not profd.socket.exists()

    rotated = parse_folded(rotated_text(profd))
    assert in_leaf(rotated) == in_leaf(live) > 2 * HZ
    assert rotated.total() == sum(window["samples"]["total"] for window in windows)
    rows = [
        row
        for path in profd.files(".sched.json.gz")
        for row in json.loads(read_text(path))["threads"]
        if row["pid"] == usage.pid
    ]
    assert sum(row["run_ns"] for row in rows) == pytest.approx(live_row["run_ns"])
    offline = run(PROFCTL, "snapshot", "--from", profd.dir, "--pid", usage.pid)
    assert parse_folded(offline.stdout) == live


def test_flamegraph_reads_every_line_whatever_the_names(start_profd, tmp_path):
    profd = start_profd("--hz", HZ, "--compress", "off")
    for name in "a;b", "two\nlines", "worker 7", "#x", "é" * 8, "<script>":
        (tmp_path / name).symlink_to(SHAPES)
        work(tmp_path / name, "system_call", 200)
    profd.stop()

    text = rotated_text(profd)
    assert profd.files(".cpu.folded") and not profd.files(".gz")
    drawn = run("perl", FLAMEGRAPH, input=text)
    assert drawn.stderr == ""
    assert f"all ({parse_folded(text).total():,} samples" in drawn.stdout
    workloads = {
        s[: s.index("_start")] for s in parse_folded(text) if "system_call" in s
    }
    assert len(workloads) == 6 and len(set(map(len, workloads))) == 1, workloads


def test_retention_by_age_spares_other_files(start_profd):
    profd = start_profd("--window", "1s", "--retain-age", "2s")
    (profd.dir / "notes.txt").write_text("mine")
    wait_for_windows(profd, 1)
    name = profd.files(".meta.json")[0].name.removesuffix(".meta.json")
    wait_for("the oldest to go", lambda: not list(profd.dir.glob(f"{name}.*")))
    assert profd.files(".rec") and (profd.dir / "notes.txt").read_text() == "mine"


def test_retention_by_size_takes_the_oldest(start_profd, spawn):
    limit = 200 * 1024
    profd = start_profd("--hz", HZ, "--window", "1s", "--retain-size", limit)
    spawn(WORKLOADS / "paths", 600000)
    wait_for_windows(profd, 1)
    oldest = profd.files(".rec")[0]
    wait_for("the oldest to go", lambda: not oldest.exists())
    profd.stop()
    assert 0 < sum(path.stat().st_size for path in profd.files("")) <= limit


def test_reload_applies_what_it_can_and_names_the_rest(start_profd):
    profd = start_profd(config="hz = 49\n")
    profd.config.write_text("hz = 0\n")
    profd.process.send_signal(signal.SIGHUP)
    wait_for("a complaint", lambda: "profd.conf:1: hz" in profd.log.read_text())

    profd.config.write_text("hz = 149\nwindow = 1s\ncompress = off\nsched = off\n")
    profd.process.send_signal(signal.SIGHUP)
    wait_for("the new rate", lambda: any(w["hz"] == 149 for w in profd.windows()))
    assert re.search(r"restart.*sched|sched.*restart", profd.log.read_text())
    assert profd.files(".cpu.folded")

    usage = work(SHAPES, "spin", 1000)
    assert_all_kept(profd.snapshot("--pid", usage.pid).total(), usage, 149)


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL], ids=str)
def test_a_restart_keeps_the_history_and_rewrites_nothing(start_profd, ending):
    first = start_profd("--hz", HZ, "--window", "1s")
    wait_for_windows(first, 1)
    pid = work(SHAPES, "spin", 300).pid
    before = first.snapshot("--pid", pid)
    wait_for("the disk", lambda: stored_samples(first, pid) == before)
    with first.process:
        first.process.send_signal(ending)
        first.process.wait()
    published = {path: path.read_bytes() for path in first.files("")}

    second = start_profd("--hz", HZ, "--window", "1s", home=first.dir.parent)
    wait_for("the old samples", lambda: second.snapshot("--pid", pid) == before)
    second.stop()
    assert all(path.read_bytes() == data for path, data in published.items())
    assert in_leaf(parse_folded(rotated_text(second))) == in_leaf(before) > HZ / 10


def test_a_snapshot_with_a_duration_looks_only_ahead(start_profd, spawn):
    profd = start_profd("--hz", HZ)
    work(SHAPES, "split", 200)
    spawn(SHAPES, "stay").read_line()
    ahead = parse_folded(profd.ctl("snapshot", "--duration", "1s").stdout)
    assert count(ahead, lambda stack: "stay" in stack)
    assert not count(ahead, lambda stack: "split" in stack)
