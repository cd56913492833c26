"""Crashes, and disks that fill, fail or hang."""
import ctypes
import json
import os
import random
import re
import signal
import sys
import time
from pathlib import Path

import pytest
from harness import (
    CHECKOUT,
    HZ,
    PATIENCE,
    PROFCTL,
    WORKLOADS,
    favoured,
    parse_folded,
    read_text,
    run,
    wait_for,
    work,
)
from stacks import assert_all_kept, count

SHAPES = WORKLOADS / "shapes"
PATHS = WORKLOADS / "paths"
FOREVER_MS = 3600_000
KILLS = int(os.environ.get("PROFD_KILLS", 4))
MIB = 1 << 20
PF_EXITING = 4
LIBBPF = ctypes.CDLL("libbpf.so.1")


@pytest.fixture
def small_disk(tmp_path, cleanup):
    """The directory of a profd whose home is tmp_path."""
    files = tmp_path / "files"
    files.mkdir()
    run("mount", "-t", "tmpfs", "-o", "size=16M", "tmpfs", files)
    cleanup.callback(run, "umount", "--lazy", files)
    return files


class FaultyDisk:
    def __init__(self, home, spawn, cleanup):
        self.content, self.journal = home / "content", home / "journal"
        files = home / "files"
        self.content.mkdir()
        files.mkdir()
        program = CHECKOUT / "tests/lib/faulty_disk.py"
        self.process = spawn(sys.executable, program, self.content, files, self.journal)
        self.become("well")
        cleanup.callback(run, "umount", "--lazy", "--no-canonicalize", files)

    def become(self, state):
        if state == "hung":
            self.process.send_signal(signal.SIGSTOP)
            return
        self.process.send_signal(signal.SIGCONT)
        self.process.send(state + "\n")
        assert self.process.read_line() == state


@pytest.fixture
def on_faulty_disk(tmp_path, spawn, cleanup, start_profd):
    def start(*flags):
        disk = FaultyDisk(tmp_path, spawn, cleanup)
        profd = start_profd(*flags, home=tmp_path)
        cleanup.callback(disk.become, "well")
        return profd, disk

    return start


def bpf_objects(pid):
    text = ""
    for path in Path(f"/proc/{pid}/fdinfo").iterdir():
        try:
            text += path.read_text()
        except FileNotFoundError:
            pass
    return set(re.findall(r"^(prog|map|link|btf)_id:\s*([1-9]\d*)", text, re.M))


def exists(kind, number):
    following = ctypes.c_uint32()
    get_next = getattr(LIBBPF, f"bpf_{kind}_get_next_id")
    get_next(int(number) - 1, ctypes.byref(following))
    return following.value == int(number)


def kill(profd):
    with profd.process:
        profd.process.kill()
        return time.time_ns()


def work_files(directory):
    return [name for name in os.listdir(directory) if name.startswith(".")]


def assert_whole(paths):
    for path in paths:
        if path.suffix == ".rec":
            listed = json.loads(run(PROFCTL, "list", "--json", "--from", path).stdout)
            assert [window["damage"] for window in listed["windows"]] == [None]
            assert int.from_bytes(path.read_bytes()[8:16], "little") == size(path)
        elif ".folded" in path.suffixes:
            parse_folded(read_text(path))
        else:
            for name in json.loads(read_text(path)).get("files", []):
                assert (path.parent / name).exists()


def assert_tidy(profd):
    assert not work_files(profd.dir)
    assert_whole(profd.files(".*"))
    listed = {name for window in profd.windows() for name in window["files"]}
    assert listed == {p.name for p in profd.files(".*") if ".meta" not in p.suffixes}


def size(path):
    return path.stat().st_size


def free_bytes(directory):
    disk = os.statvfs(directory)
    return disk.f_bavail * disk.f_frsize


def wait_for_reason(profd, text):
    wait_for(text, lambda: any(text in line for line in profd.status()["reasons"]))
    assert profd.ctl("status", check=False).returncode == 3


def wait_for_recovery(profd):
    now_ns = time.time_ns()
    wait_for("a window", lambda: any(w["end_ns"] > now_ns for w in profd.windows()))
    wait_for(
        "no complaint", lambda: str(profd.dir) not in str(profd.status()["reasons"])
    )


def sample_some_work(profd):
    """profctl must answer with work that was done just now."""
    usage = work(SHAPES, "spin", 500)
    kept = profd.snapshot("--pid", usage.pid).total()
    assert_all_kept(kept, usage, HZ)
    return usage.pid, kept


def stored(profd, pid):
    result = run(PROFCTL, "snapshot", "--from", profd.dir, "--pid", pid)
    return parse_folded(result.stdout).total()


def unwritten(counts):
    return counts["samples"]["lost_by_cause"]["write_failed"]


def test_a_kill_at_any_moment_loses_at_most_five_seconds(start_profd, spawn, tmp_path):
    chance = random.Random(int(os.environ.get("PROFD_SEED", 1)))
    spinner = spawn("nice", PATHS, FOREVER_MS, 100)
    sleeper = spawn("sleep", "1d")
    lives = []
    for number in range(KILLS):
        # A long window has much to lose, and a short one is often being published.
        window, longest = [("1h", 12), ("1s", 3)][number % 2]
        begun_ns = time.time_ns()
        # An incident, like a query, would cause a flush with every sleeper in it.
        profd = start_profd("--window", window, "--trigger-wait", "off", home=tmp_path)
        ready_ns = time.time_ns()
        objects = bpf_objects(profd.process.pid)
        assert {"prog", "map"} <= {kind for kind, _ in objects}
        assert all(exists(*each) for each in objects if each[0] == "prog")
        seen = set(profd.files(".*"))
        time.sleep(longest * (1 - chance.random()))
        lives.append((begun_ns, ready_ns, kill(profd)))
        assert_whole(set(profd.files(".*")) - seen)
        wait_for("its BPF objects to go", lambda: not any(exists(*o) for o in objects))
    start_profd(home=tmp_path).stop()
    assert_tidy(profd)

    losses = []
    for begun_ns, ready_ns, killed_ns in lives:
        windows = [w for w in profd.windows() if begun_ns < w["start_ns"] < killed_ns]
        kept_ns = sum(w["end_ns"] - w["start_ns"] for w in windows)
        start_ns = min([ready_ns] + [w["start_ns"] for w in windows])
        losses.append((killed_ns - start_ns - kept_ns) / 1e9)
        for window in windows:
            assert_reaches_its_end(profd.dir, window, spinner.pid, sleeper.pid)
    print(
        f"seconds lost: {sum(losses) / KILLS:.2f} on average, {max(losses):.2f} at most"
    )
    assert max(losses) <= 5
    assert any(window["recovered"] for window in profd.windows())


def assert_reaches_its_end(directory, window, spinner, sleeper):
    def text(kind):
        return read_text(directory / next(f for f in window["files"] if kind in f))

    rows = {row["tid"]: row for row in json.loads(text(".sched."))["threads"]}
    span_ns = window["end_ns"] - window["start_ns"]
    if span_ns < 3e9:
        return
    for row in rows[spinner], rows[sleeper]:
        parts = row["run_ns"], row["wait_ns"], row["blocked_ns"], row["unknown_ns"]
        assert sum(parts) == pytest.approx(span_ns, abs=0.5e9)
    asleep_us = count(parse_folded(text(".offcpu.")), lambda s: "sleep" in s[:2])
    assert asleep_us * 1000 == pytest.approx(rows[sleeper]["blocked_ns"], rel=0.01)
    samples = count(parse_folded(text(".cpu.")), lambda stack: "paths" in stack[:2])
    due = rows[spinner]["run_ns"] / 1e9 * window["hz"]
    assert samples == pytest.approx(due, abs=5 * due**0.5 + 5)


def test_a_small_disk_is_killed_on_filled_and_freed(small_disk, start_profd, spawn):
    flags = "--hz", HZ, "--window", "1s", "--retain-size", "8M"
    chance = random.Random(1)
    busy = spawn(PATHS, FOREVER_MS)
    interrupted = 0
    while interrupted < 20:
        left_over = set(work_files(small_disk))
        profd = start_profd(*flags, home=small_disk.parent)
        seen = set(profd.files(".*"))
        deadline = time.monotonic() + PATIENCE
        while all(n.endswith(".rec") for n in set(work_files(small_disk)) - left_over):
            assert time.monotonic() < deadline
            time.sleep(0.0005)
        time.sleep(chance.uniform(0, 0.01))
        kill(profd)
        interrupted += any(not name.endswith(".rec") for name in work_files(small_disk))
        assert_whole(set(profd.files(".*")) - seen)
    busy.kill()

    for starts_full in True, False:
        if starts_full:
            fill(small_disk)
        profd = start_profd(*flags, home=small_disk.parent)
        wait_for("a complaint", lambda: complains_once_filled(profd))
        pid, kept = sample_some_work(profd)
        (small_disk / "filler").unlink()
        wait_for_recovery(profd)
        profd.stop()
        assert stored(profd, pid) == kept
        assert_tidy(profd)
    assert not any(map(unwritten, profd.windows()))


def fill(directory):
    command = "dd if=/dev/zero of=filler bs=4k oflag=append conv=notrunc"
    run(*command.split(), cwd=directory, check=False)


def complains_once_filled(profd):
    """It makes room at first, by retiring its oldest windows."""
    fill(profd.dir)
    return "No space left on device" in str(profd.status()["reasons"])


def test_it_retires_its_own_files_to_leave_a_reserve(small_disk, start_profd, spawn):
    foreign = small_disk / "other.rec"
    foreign.write_bytes(bytes(14 * MIB))
    flags = "--hz", HZ, "--window", "1s", "--retain-size", "1G"
    profd = start_profd(*flags, home=small_disk.parent)
    spawn(PATHS, FOREVER_MS, **favoured(0, nice=-5))
    oldest = wait_for("a window", lambda: profd.files("Z.rec"))[0]
    wait_for("the oldest to go", lambda: not oldest.exists())
    wait_for_recovery(profd)
    profd.stop()
    assert 16 * MIB / 20 <= free_bytes(small_disk) < 1.5 * MIB
    assert size(foreign) == 14 * MIB


@pytest.mark.parametrize(
    "fault, reason",
    [("hung", "stuck?"), ("slow", "stuck?"), ("read-only", "Read-only file system")],
)
def test_a_passing_fault_loses_nothing(on_faulty_disk, fault, reason):
    profd, disk = on_faulty_disk("--hz", HZ, "--window", "1s")
    wait_for("a window", profd.windows)
    disk.become(fault)
    wait_for_reason(profd, reason)
    pid, kept = sample_some_work(profd)
    said = profd.ctl("top", "--since", "1h").stderr
    assert fault != "hung" or "disk does not answer" in said
    disk.become("well")
    wait_for_recovery(profd)
    assert not unwritten(profd.status())
    profd.stop()
    assert stored(profd, pid) == kept
    assert_tidy(profd)


def resident_bytes(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.search(r"RssAnon:\s*(\d+)", status)[1]) * 1024


def test_a_long_hang_takes_bounded_memory_and_is_counted(on_faulty_disk, spawn):
    hz = 4999
    profd, disk = on_faulty_disk("--hz", hz, "--window", "1s", "--memory", "32M")
    before = sum(os.times()[:4])
    busy = spawn(PATHS, FOREVER_MS, **favoured(0, nice=-5))
    wait_for("a window", profd.windows)
    disk.become("hung")
    wait_for_reason(profd, "stuck?")
    wait_for("a loss", lambda: unwritten(profd.status()), 5 * PATIENCE)
    status = profd.status()
    full_bytes = resident_bytes(profd.process.pid)
    enough = unwritten(status) + status["samples"]["total"] / 2
    wait_for("more loss", lambda: unwritten(profd.status()) > enough, 5 * PATIENCE)
    later = profd.status()
    assert later["samples"]["total"] < 1.3 * status["samples"]["total"]
    assert resident_bytes(profd.process.pid) < full_bytes + 32 * MIB / 6
    assert profd.ctl("snapshot", "--duration", "1s", "--pid", busy.pid).stdout

    busy.kill()
    busy.wait()
    disk.become("well")
    wait_for_recovery(profd)
    status = profd.status()
    profd.stop()
    due = (sum(os.times()[:4]) - before) * hz
    assert_tidy(profd)
    windows = profd.windows()
    assert sum(map(unwritten, windows)) == unwritten(status)
    assert status["samples"]["total"] <= sum(w["samples"]["total"] for w in windows)
    assert sum(w["sched"]["lost_by_cause"]["write_failed"] for w in windows)
    kept = sum(w["samples"]["total"] for w in windows)
    assert kept + unwritten(status) < 1.1 * due
    assert kept + status["samples"]["lost"] > 0.85 * due


def test_a_hung_disk_does_not_keep_profd_from_stopping(on_faulty_disk):
    profd, disk = on_faulty_disk("--hz", HZ)
    disk.become("hung")
    _, kept = sample_some_work(profd)
    objects = bpf_objects(profd.process.pid)
    profd.process.terminate()
    # The kernel keeps the process until it can close its files.
    wait_for("its programs to go", lambda: not any(exists(*o) for o in objects))
    assert int(re.search(r"(\d+) samples .* lost", profd.log.read_text())[1]) >= kept
    disk.become("well")
    assert profd.process.wait(PATIENCE) == 0


def is_exiting(pid):
    flags = Path(f"/proc/{pid}/stat").read_text().split()[8]
    return int(flags) & PF_EXITING


def test_nor_does_one_that_hangs_in_the_last_publish(on_faulty_disk, start_profd):
    profd, disk = on_faulty_disk("--hz", HZ, "--window", "1h")
    pid, kept = sample_some_work(profd)
    work(PATHS, 2000)  # too many stacks for a stream's buffer
    disk.become("stuck on folded files")
    profd.process.terminate()
    wait_for("its main thread to exit", lambda: is_exiting(profd.process.pid))
    assert "the next start publishes" in profd.log.read_text()
    disk.become("well")
    assert profd.process.wait(PATIENCE) == 0
    assert work_files(profd.dir)

    start_profd("--hz", HZ, home=profd.config.parent).stop()
    assert_tidy(profd)
    assert stored(profd, pid) == kept


def test_stopping_waits_for_a_backlog_on_a_slow_disk(on_faulty_disk):
    profd, disk = on_faulty_disk("--hz", HZ, "--window", "2s")
    disk.become("slow")
    wait_for_reason(profd, "has taken")
    pid, kept = sample_some_work(profd)
    profd.process.terminate()
    time.sleep(11)  # longer than it waits for a disk that hangs
    disk.become("well")
    assert profd.process.wait(PATIENCE) == 0
    assert "lost" not in profd.log.read_text()
    assert stored(profd, pid) == kept


def test_data_is_synced_before_its_name(on_faulty_disk):
    profd, disk = on_faulty_disk("--window", "1h")
    wait_for(
        "a sync of the open window", lambda: "fsyncdir" in disk.journal.read_text()
    )
    assert re.search(r"^fsync \..*\.rec$", disk.journal.read_text(), re.M)
    profd.stop()

    unsynced, has_unsynced_names, published = set(), False, 0
    for line in disk.journal.read_text().splitlines():
        operation, _, name = line.partition(" ")
        if operation in ("write", "truncate"):
            unsynced.add(name)
        elif operation == "fsync":
            unsynced.discard(name)
        elif operation == "rename":
            assert name not in unsynced
            assert not (has_unsynced_names and name.endswith((".rec", ".meta.json")))
            published += 1
        if operation in ("create", "rename", "fsyncdir"):
            has_unsynced_names = operation != "fsyncdir"
    assert published >= 5 and not has_unsynced_names
