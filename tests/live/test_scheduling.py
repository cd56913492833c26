"""Run, wait and blocked times are the kernel's, and every event is kept or counted."""
import os
import shutil
import signal
import time
from pathlib import Path

import pytest
from harness import EMULATED, HZ, WORKLOADS, wait_for, work
from stacks import assert_all_kept

SHAPES = WORKLOADS / "shapes"
PINGPONG = WORKLOADS / "pingpong"
CPUS = sorted(os.sched_getaffinity(0))


def on_cpu(cpu):
    return {"preexec_fn": lambda: os.sched_setaffinity(0, [cpu])}


def threads(profd, pid):
    return profd.report("sched", "--since", "1h", "--pid", pid)["threads"]


def schedstat_at_rest(pid):
    stat = Path(f"/proc/{pid}/stat")
    wait_for("it to sleep", lambda: stat.read_text().split()[2] == "S")
    schedstat = Path(f"/proc/{pid}/task/{pid}/schedstat").read_text()
    return [int(field) for field in schedstat.split()]


@pytest.mark.guest
def test_two_spinners_on_one_cpu_match_schedstat(start_profd, spawn, tmp_path):
    profd = start_profd()
    names = {}
    for name in "victim", "hog":
        program = shutil.copy(SHAPES, tmp_path / name)
        names[spawn(program, "gated", 1000, **on_cpu(CPUS[-1]))] = name
    for spinner in names:
        spinner.send()
    for spinner in names:
        spinner.read_line()

    for spinner, name in names.items():
        run_ns, wait_ns, turns = schedstat_at_rest(spinner.pid)
        report = profd.report("sched", "--since", "1h", "--pid", spinner.pid)
        [row] = report["threads"]
        assert (row["pid"], row["tid"], row["comm"]) == (spinner.pid, spinner.pid, name)
        # An emulated CPU can be paused between the kernel's clock and the tracepoint.
        error = 0.15 if EMULATED else 0.02
        assert row["run_ns"] == pytest.approx(run_ns, rel=error)
        assert row["wait_ns"] == pytest.approx(wait_ns, rel=error)
        assert row["switches"] == pytest.approx(turns, abs=1)
        assert row["preemptions"] > 0.8 * turns

        [rival] = [(other.pid, names[other]) for other in names if other is not spinner]
        holders = [h for wait in report["worst_waits"] for h in wait["holders"]]
        assert rival in [(holder["pid"], holder["comm"]) for holder in holders]
        assert all((h["pid"] == rival[0]) == (h["comm"] == rival[1]) for h in holders)

    everyone = profd.report("sched")["threads"]
    assert all(row["tid"] and "swapper" not in row["comm"] for row in everyone)
    assert "victim" in profd.ctl("sched").stdout


def test_threads_have_their_own_rows(profd):
    usage = work(SHAPES, "threads", 200)
    rows = threads(profd, usage.pid)
    assert sorted(row["comm"] for row in rows) == ["shapes", *["worker"] * 3]
    assert len({row["tid"] for row in rows}) == 4
    run_seconds = sum(row["run_ns"] for row in rows) / 1e9
    assert run_seconds == pytest.approx(usage.cpu_seconds, rel=0.03)


def test_migrations_are_counted(profd, spawn):
    assert len(CPUS) > 1, "this test needs two CPUs"
    spinner = spawn(SHAPES, "stay", **on_cpu(CPUS[0]))
    spinner.read_line()
    for move in range(1, 11):
        os.sched_setaffinity(spinner.pid, [CPUS[move % 2]])
        time.sleep(0.02)
    # Once it has ended, since a query cuts the open second's counts in proportion.
    spinner.kill()
    spinner.wait()
    time.sleep(0.05)
    [row] = threads(profd, spinner.pid)
    # It may also have moved at its exec, and on being pinned.
    assert 10 <= row["migrations"] <= 12


def test_a_sleeper_older_than_profd_has_its_share_of_each_window(start_profd, spawn):
    sleeper = spawn("cat")
    schedstat_at_rest(sleeper.pid)
    profd = start_profd("--window", "1s")
    wait_for("four windows", lambda: len(profd.windows()) >= 4)
    for window, recording in zip(profd.windows()[1:4], profd.files(".rec")[1:4]):
        report = profd.report("sched", "--from", recording, "--pid", sleeper.pid)
        [row] = report["threads"]
        span = window["end_ns"] - window["start_ns"]
        assert row["blocked_ns"] == pytest.approx(span, rel=0.01)
        assert row["run_ns"] == row["wait_ns"] == 0


@pytest.mark.guest
def test_every_switch_of_a_ping_pong_is_counted(profd):
    usage = work(PINGPONG, 3000)
    switches = sum(row["switches"] for row in threads(profd, usage.pid))
    assert switches == pytest.approx(usage.switches, abs=4)


def test_a_flood_of_switches_costs_no_sample_and_no_event(start_profd, spawn):
    profd = start_profd("--hz", HZ)
    flood = spawn(PINGPONG, 400000, **on_cpu(CPUS[0]))
    flood.send()
    spinner = work(SHAPES, "spin", 1500, **on_cpu(CPUS[-1]))
    flooded = flood.finish()

    assert_all_kept(profd.snapshot("--pid", spinner.pid).total(), spinner, HZ)
    status = profd.status()
    assert status["samples"]["lost_by_cause"]["ring_full"] == 0
    assert status["sched"]["lost"] == 0
    switches = sum(row["switches"] for row in threads(profd, flooded.pid))
    assert switches == pytest.approx(flooded.switches, abs=4)


def test_while_profd_is_stopped_losses_are_counted_and_nothing_is_invented(
    start_profd, spawn
):
    profd = start_profd("--hz", HZ, "--window", "1s")
    spinner = spawn(SHAPES, "gated", 3000, **on_cpu(CPUS[-1]))
    schedstat_at_rest(spinner.pid)
    flood = spawn(PINGPONG, 1000000, **on_cpu(CPUS[0]))
    before = profd.status()

    profd.process.send_signal(signal.SIGSTOP)
    try:
        flood.send()
        spinner.send()
        for move in range(10):
            time.sleep(0.5)
            os.sched_setaffinity(spinner.pid, [CPUS[-(move % 2)]])
        spinner.read_line()
        flooded = flood.finish()
    finally:
        profd.process.send_signal(signal.SIGCONT)
    run_ns, wait_ns, _ = schedstat_at_rest(spinner.pid)
    spun = spinner.finish()

    status = profd.status()
    lost = status["samples"]["lost"] - before["samples"]["lost"]
    kept = profd.snapshot("--pid", spun.pid, "--pid", flooded.pid).total()
    assert kept + lost == pytest.approx(
        (spun.cpu_seconds + flooded.cpu_seconds) * HZ, rel=0.03
    )

    assert status["sched"]["lost"] > 0
    assert status["sched"]["events"] + status["sched"]["lost"] >= flooded.switches
    report = profd.report("sched", "--since", "1h", "--pid", spun.pid)
    [row] = report["threads"]
    assert report["gaps"]
    assert row["run_ns"] <= run_ns * 1.02 and row["wait_ns"] <= wait_ns * 1.02 + 1e7

    profd.stop()
    counted = [window["sched"]["lost"] for window in profd.windows()]
    assert sum(counted) == status["sched"]["lost"]
    assert max(counted) < sum(counted) / 2


def test_with_sched_off_only_samples_are_taken(start_profd):
    profd = start_profd("--sched", "off")
    assert profd.snapshot("--pid", work(SHAPES, "spin", 300).pid)
    assert profd.status()["sched"]["events"] == 0
