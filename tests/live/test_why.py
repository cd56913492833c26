"""`why` names the right cause first, and blocked time goes to the right stacks."""
import json
import os
import shutil
import signal
import time
from contextlib import ExitStack
from pathlib import Path

import pytest
from harness import (
    BUILD,
    EMULATED,
    PROFCTL,
    WORKLOADS,
    Process,
    Profd,
    favoured,
    parse_folded,
    read_text,
    run,
    wait_for,
)

WAITS = WORKLOADS / "waits"
CPUS = sorted(os.sched_getaffinity(0))
ON_ONE_CPU = favoured(CPUS[-1], 0 if EMULATED else -15)
# A thread with any share of a busy CPU can still wait milliseconds after each waking.
PROMPT = {
    "preexec_fn": lambda: os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
}
STATES = "running_ns", "waiting_ns", "throttled_ns", "blocked_ns", "unknown_ns"


def named(directory, name):
    return shutil.copy(WAITS, directory / name)


def wait_until_blocked(process, threads):
    def states():
        stats = Path(f"/proc/{process.pid}/task").glob("*/stat")
        return [stat.read_text().split()[2] for stat in stats]

    wait_for("its threads to block", lambda: states() == ["S"] * threads)


class Cases:
    """Each case's pid and range, and what was said of it while it ran."""

    def __init__(self, profd):
        self.profd = profd
        self.pids, self.selections, self.live, self.stacks = {}, {}, {}, {}
        self.all_read_ns = None

    def await_stacks(self, process):
        """A slow profd takes several turns to read all who slept before it began."""

        def all_are_read():
            threads = self.profd.report("stacks", "--pid", process.pid)["threads"]
            return threads and all(thread["stack"] for thread in threads)

        wait_for("the sleepers' stacks", all_are_read)
        self.all_read_ns = time.time_ns()

    def watch(self, seconds, since=None, **processes):
        since = since or time.time()
        time.sleep(seconds)
        span = "--since", f"@{since}", "--until", f"@{time.time()}"
        for case, process in processes.items():
            self.pids[case] = process.pid
            self.selections[case] = ("--pid", process.pid, *span)
            self.live[case] = self.profd.report("why", *self.selections[case])

    def from_files(self, case, *command):
        selection = self.selections[case]
        return run(PROFCTL, *command, "--from", self.profd.dir, *selection).stdout


def watch_sleepers(cases, home, deadlock):
    since = time.time()
    with (
        Process(WAITS, "mutex", **PROMPT) as mutex,
        Process(named(home, "sink"), "chain", **PROMPT) as chain,
        Process(WAITS, "stuck", **PROMPT) as stuck,
    ):
        stuck.read_line()
        cases.watch(
            2.2, since, mutex=mutex, chain=chain, stuck=stuck, deadlock=deadlock
        )
        cases.watch(0.3, stuck_earlier=stuck)
        cases.stacks = cases.profd.report("stacks", "--pid", deadlock.pid)["threads"]


def watch_busy(cases, home):
    with Process(named(home, "api"), "spin", 1, **ON_ONE_CPU) as api:
        with Process(named(home, "hog"), "spin", 3, **ON_ONE_CPU) as hog:
            wait_for("the hog", lambda: len(os.listdir(f"/proc/{hog.pid}/task")) == 20)
            cases.pids["hog"] = hog.pid
            cases.watch(1, neighbour=api)
    with Process(WAITS, "spin", 12, **ON_ONE_CPU) as crowd:
        cases.watch(1, own_threads=crowd)
    # The tests' /tmp is in memory, where fsync does nothing.
    with Process(WAITS, "fsync", cwd=BUILD, **PROMPT) as writer:
        cases.watch(1, fsync=writer)


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    home = tmp_path_factory.mktemp("why")
    with Process(WAITS, "deadlock") as deadlock:
        wait_until_blocked(deadlock, 19)
        with Profd(home, "--hz", 99, "--window", "1s") as profd:
            cases = Cases(profd)
            cases.await_stacks(deadlock)
            watch_sleepers(cases, home, deadlock)
            watch_busy(cases, home)
    return cases


@pytest.fixture(params=["live", "files"])
def why(request, cases):
    def report(case):
        print(cases.from_files(case, "why"))
        if request.param == "live":
            return cases.live[case]
        return json.loads(cases.from_files(case, "why", "--json"))

    return report


def first_culprit(report):
    first = report["culprits"][0]
    assert report["cause"] == "cpu"
    assert f"of that behind {first['text']} in crunch" in report["summary"]
    return first


def first_blocked(report, *phrases):
    assert report["cause"] == "blocked"
    for phrase in phrases:
        assert phrase in report["summary"]
    return report["blocked"][0]


@pytest.mark.guest
def test_a_neighbour(why, cases):
    report = why("neighbour")
    first = first_culprit(report)
    assert (first["pid"], first["comm"]) == (cases.pids["hog"], "hog")
    assert first["text"].startswith(f"hog (pid {cases.pids['hog']})")
    assert first["stack"].endswith(";crunch")
    assert report["summary"].startswith("api waited ")


@pytest.mark.guest
def test_its_own_threads(why):
    assert first_culprit(why("own_threads"))["text"] == "its own threads"


@pytest.mark.guest
def test_a_mutex_held_by_a_sleeper(why):
    phrases = "blocked on a lock in need_lock", "woken by thread holder"
    first = first_blocked(why("mutex"), *phrases)
    assert (first["waits_for"], first["waker"]["thread"]) == ("lock", "holder")
    assert "sleep_holding_lock" in first["waker"]["blocked_in"]


@pytest.mark.guest
def test_a_chain_through_pipes(why, cases):
    middle = first_blocked(why("chain"), "asleep in produce")["waker"]
    source = middle["waker"]
    assert (middle["comm"], source["comm"]) == ("middle", "source")
    assert "produce" in source["blocked_in"]
    assert source["waker"]["comm"] == "[timer]"

    wakeups = parse_folded(cases.from_files("chain", "snapshot", "--kind", "wakeup"))
    stack = max((stack for stack in wakeups if "--" in stack), key=wakeups.get)
    join = stack.index("--")
    sleeper, waker = stack[:join], stack[join:]
    assert (sleeper[0], waker[-1]) == ("sink", "middle")
    assert "schedule" in sleeper[-1]
    assert waker.index("relay") < waker.index("main")


def test_fsync(why):
    first = first_blocked(why("fsync"), "blocked on disk I/O in commit")
    assert (first["waits_for"], first["uninterruptible"]) == ("disk", True)
    assert "commit" in first["stack"]


@pytest.mark.guest
def test_a_deadlock_older_than_profd(why):
    report = why("deadlock")
    first = first_blocked(report)
    assert "lock_both" in first["stack"] and first["threads"] == 2
    assert first["longest"]["began_earlier"] and "deadlock" in report["summary"]
    assert report["blocked_ns"] == pytest.approx(19 * report["covered_ns"], rel=0.01)


@pytest.mark.parametrize("case", ["stuck", "stuck_earlier"])
def test_a_stuck_thread_stands_out_from_the_pool(why, case):
    report = why(case)
    places = [place for place in report["blocked"] if "await_signal" in place["stack"]]
    verdicts = [(place["threads"], place["verdict"]) for place in places]
    assert verdicts == [(1, "stuck"), (16, "idle")]
    assert "it was working until then" in report["summary"]


def blocked_share(profd, window, frame):
    """How many threads' worth of the window was blocked under that frame."""
    (name,) = (name for name in window["files"] if ".offcpu." in name)
    profile = parse_folded(read_text(profd.dir / name))
    us = sum(us for stack, us in profile.items() if frame in stack)
    return us * 1000 / (window["end_ns"] - window["start_ns"])


@pytest.mark.guest
def test_every_window_has_its_share_of_a_sleeper(cases):
    windows = [w for w in cases.profd.windows() if w["start_ns"] > cases.all_read_ns]
    shares = [blocked_share(cases.profd, w, "lock_both") for w in windows[:-1]]
    assert len(shares) >= 3
    assert shares == pytest.approx([2] * len(shares), rel=0.02)


def test_a_crowd_of_sleepers_keeps_its_time_and_gets_its_stacks(start_profd, spawn):
    crowd = spawn(WORKLOADS / "sleepers", 15_000, 2_000_000_000)
    crowd.send()
    crowd.read_line()
    wait_until_blocked(crowd, 15_001)
    profd = start_profd("--window", "1s", "--memory", "256M", "--cpu", "200%")

    def all_are_read():
        later = profd.windows()[2:]
        return later and blocked_share(profd, later[-1], "nap") > 14_999.9

    wait_for("a window with every stack", all_are_read)
    shares = [blocked_share(profd, w, "sleepers") for w in profd.windows()[1:]]
    assert shares == pytest.approx([15_001] * len(shares), rel=0.001)


@pytest.mark.guest
def test_stacks_shows_every_thread(cases):
    assert len(cases.stacks) == 19
    for thread in cases.stacks:
        where = {"pool": "await_job", "waits": "main"}.get(thread["comm"], "lock_both")
        assert where in thread["stack"].split(";")
        assert (thread["state"], thread["since"]) == ("sleeping", None)
        assert thread["stack_age_ns"] == 0


def test_the_states_add_up_to_each_lifetime(cases):
    for case, threads in ("mutex", 19), ("neighbour", 18):
        report = json.loads(cases.from_files(case, "why", "--json"))
        assert report["threads"] == threads
    report = cases.live["neighbour"]
    total_ns = sum(report[state] for state in STATES)
    assert total_ns == pytest.approx(18 * report["covered_ns"], rel=0.01)
    sched = json.loads(cases.from_files("neighbour", "sched", "--json"))
    for row in sched["threads"]:
        lifetime_ns = row["run_ns"] + row["wait_ns"] + row["blocked_ns"]
        assert lifetime_ns == pytest.approx(report["covered_ns"], rel=0.01)
    wall = parse_folded(cases.from_files("neighbour", "snapshot", "--kind", "wall"))
    assert sum(wall.values()) * 1000 == pytest.approx(total_ns, rel=0.01)


def untrue_naps(profd, mix):
    """For profd a block ends as its waking begins; for the kernel, microseconds later.

    So the truth lies between the time asked for and what the kernel's figures leave.
    """
    asked = {"nap_50us": 0.75e9, "nap_5ms": 0.75e9, "nap_500ms": 1.5e9}
    kernel = dict(zip(asked, map(int, mix.read_line().split())))
    profile = profd.snapshot("--pid", mix.pid, "--kind", "offcpu")
    print(kernel, profile.most_common(10))
    for function in asked:
        us = sum(count for stack, count in profile.items() if function in stack)
        least_ns = min(asked[function], kernel[function])
        if not 0.95 * least_ns < us * 1000 < 1.05 * kernel[function]:
            yield function


def test_blocked_time_per_stack_is_true(profd, spawn):
    """One stack is a third of the longest naps, so a counted loss earns another try."""
    for _ in range(3):
        before = profd.status()["blocked_stacks"]
        untrue = list(untrue_naps(profd, spawn(WAITS, "mix", 3)))
        after = profd.status()["blocked_stacks"]
        if not untrue or all(after[n] == before[n] for n in ("lost", "truncated")):
            break
    assert not untrue


def test_every_stall_of_a_fast_switcher_is_caught(profd, spawn):
    """Unless the kernel does not report the switch back to it, which profd counts."""
    lost_before = profd.status()["blocked_stacks"]["lost"]
    switcher = spawn(WAITS, "stall", 16, **ON_ONE_CPU)
    missed = 0
    for _ in range(16):
        since, until = switcher.read_line().split()
        span = "--since", f"@{since}", "--until", f"@{until}"
        places = profd.report("why", "--tid", switcher.pid, *span)["blocked"]
        stalls = [place["longest"] for place in places if place["longest"]]
        missed += not any("rare_stall" in s["stack"] and s["ns"] > 49e6 for s in stalls)
    assert missed <= min(profd.status()["blocked_stacks"]["lost"] - lost_before, 4)


def test_redis_beside_a_hog(start_profd, tmp_path):
    profd = start_profd()
    server, socket = tmp_path / "redis-server", tmp_path / "redis.sock"
    server.symlink_to("/usr/bin/redis-check-rdb")
    flags = "--port", 0, "--unixsocket", socket, "--save", "", "--dir", tmp_path
    load = "redis-benchmark", "-s", socket, "-l", "-P", 16, "-t", "set,get", "-q"
    with ExitStack() as stack:
        redis = stack.enter_context(Process(server, *flags, **ON_ONE_CPU))
        wait_for("redis-server", socket.exists)
        hog = Process(named(tmp_path, "hog"), "spin", 4, **ON_ONE_CPU)
        stack.enter_context(hog)
        stack.enter_context(Process(*load, **favoured(CPUS[0])))
        time.sleep(2)
        redis.send_signal(signal.SIGTERM)
        redis.finish()
    live = profd.report("why", "--pid", redis.pid)
    profd.stop()
    command = PROFCTL, "why", "--from", profd.dir, "--comm", "redis-server"
    print(run(*command).stdout)
    for report in live, json.loads(run(*command, "--json").stdout):
        assert first_culprit(report)["pid"] == hog.pid
