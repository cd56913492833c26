"""What profd costs at its defaults: to start, when idle, and on a busy machine.

Usage: tests/isolate standing_cost.py [RUNS]
Only the start is repeated: the other figures each take a minute or two.
"""
import json
import os
import tempfile
import time
from bisect import bisect_left
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from typing import Any, Callable, Sequence

import games
import interrupts
import programs
import switches
from harness import FIXTURES, PROFCTL, WORKLOADS, Process, Profd, run, wait_for, work
from tables import print_table

HOME = Path("/tmp/profd")


def cost_of(
    profd: Profd, action: Callable[[], object]
) -> tuple[float, float, Any, Any]:
    """The daemon's share of one CPU, the seconds, and its status before and after."""
    before, start, start_ns = profd.status(), time.monotonic(), profd.cpu_ns()
    action()
    seconds = time.monotonic() - start
    share = (profd.cpu_ns() - start_ns) / 1e9 / seconds
    return share, seconds, before, profd.status()


def mebibytes(status: Any) -> str:
    return f"{status['memory_bytes'] / 2**20:.0f} MiB"


def seconds_to_first_sample(busy: Process) -> float:
    with tempfile.TemporaryDirectory() as home:
        began = time.time()
        with Profd(Path(home)) as profd:
            wait_for("a sample", lambda: profd.snapshot("--pid", busy.pid))

            def has_sample(ms: int) -> bool:
                span = "--since", f"@{began}", "--until", f"@{began + ms / 1000}"
                result = profd.ctl("snapshot", *span, "--pid", busy.pid, check=False)
                return bool(result.stdout)

            most_ms = int((time.time() - began) * 1000) + 1
            return bisect_left(range(most_ms), True, key=has_sample) / 1000


def start() -> list[list[str]]:
    seconds = []
    with ExitStack() as processes:
        for _ in range(2000):
            processes.enter_context(Process("sleep", 600, stdin=None, stdout=None))
        with Process(WORKLOADS / "shapes", "spin", 3600_000) as busy:
            for _ in range(games.runs_wanted(5)):
                seconds.append(seconds_to_first_sample(busy))
    title = "start to first sample, with 2,000 processes"
    return [[title, "{} s ({})".format(*games.spread(seconds, ".2f"))]]


def idle() -> list[list[str]]:
    with Process(WORKLOADS / "sleepers", 500, 4 * 10**9), Profd(HOME) as profd:
        time.sleep(60)  # past the first window, which has the start in it
        share, _, _, after = cost_of(profd, lambda: time.sleep(60))
    return [
        ["idle, with 500 sleeping threads: the daemon", f"{share:.3%} of one CPU"],
        ["  memory", mebibytes(after)],
    ]


def repeat(jobs: Sequence[Callable[[Path], None]], seconds: float) -> None:
    """Runs them side by side, each again and again."""
    deadline = time.monotonic() + seconds

    def run_one(job: Callable[[Path], None]) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            while time.monotonic() < deadline:
                job(Path(scratch))

    with ThreadPoolExecutor(len(jobs)) as pool:
        list(pool.map(run_one, jobs))


def unit_costs() -> tuple[float, float]:
    """The nanoseconds that a cold stack and a scheduler event take from a thread."""
    stack_us = median(interrupts.measure(interrupts.COLD, "profd") for _ in range(3))
    game = switches.measure(switches.PING_PONG, games.warm_profd)
    return stack_us * 1000, game["added"] * game["count"] / game["events"]


def compiling() -> list[list[str]]:
    cpus = len(os.sched_getaffinity(0))
    rows = []
    with Profd(HOME) as profd:
        for minute in "first", "second":
            share, seconds, before, after = cost_of(
                profd, lambda: repeat([programs.compiler] * cpus, 58)
            )
            title = f"g++ on every CPU, {minute} minute: the daemon"
            rows.append([title, f"{share / cpus:.3%} of the machine"])
    stack_ns, event_ns = unit_costs()
    whole = share / cpus
    for part, count, ns in (
        ("samples", "total", stack_ns),
        ("blocked_stacks", "total", 2 * stack_ns),  # with the waker's
        ("sched", "events", event_ns),
    ):
        each = (after[part][count] - before[part][count]) / seconds / cpus
        whole += each * ns / 1e9
        title = f"  {part}.{count}, {each:.0f} a second and CPU at {ns:,.0f} ns"
        rows.append([title, f"{each * ns / 1e9:.3%} of the machine"])
    rows.append(["  these four together", f"{whole:.3%} of the machine"])
    return [*rows, ["  memory", mebibytes(after)]]


def java(scratch: Path) -> None:
    work(
        "java", "-XX:+PreserveFramePointer", "-cp", FIXTURES / "runtimes", "Busy", 8000
    )


def mixed() -> list[list[str]]:
    jobs = [programs.compiler, programs.node, java, programs.python]
    recording = Path("/tmp/mixed.rec")
    with Profd(HOME) as profd, ThreadPoolExecutor() as pool:
        running = pool.submit(repeat, jobs, 65)
        statuses = []
        while not wait([running], 1).done:
            statuses.append(profd.status())
        with Process(WORKLOADS / "sleepers", 100, 5000):
            profd.ctl("record", "start", "mixed")
            repeat([*jobs, programs.redis], 5)
            profd.ctl("record", "stop", "mixed", "-o", recording)
    most = max(statuses, key=lambda status: int(status["memory_bytes"]))
    sched = json.loads(run(PROFCTL, "sched", "--from", recording, "--json").stdout)
    switches = sum(cpu["switches"] for cpu in sched["cpus"])
    return [
        ["g++, node, a JVM and Python: the most memory", mebibytes(most)],
        [
            "  with redis and 100 sleepers: a recording of every event",
            f"{recording.stat().st_size / switches:.1f} bytes a switch",
        ],
    ]


def many_sleepers() -> list[list[str]]:
    # In a session of its own it is one group to the scheduler, as a service would be.
    command = "nice", "-n", 19, WORKLOADS / "sleepers", 10000, 10000
    with Profd(HOME) as profd, Process(*command, start_new_session=True) as crowd:
        threads = f"/proc/{crowd.pid}/task"
        wait_for("its threads", lambda: len(os.listdir(threads)) > 10000)
        time.sleep(2)
        share, seconds, before, after = cost_of(profd, lambda: time.sleep(10))

    def rate(part: str, count: str) -> str:
        return f"{(after[part][count] - before[part][count]) / seconds:,.0f} a second"

    return [
        ["10,000 threads that sleep 10 ms: the daemon", f"{share:.1%} of one CPU"],
        ["  blocked stacks", rate("blocked_stacks", "total")],
        ["  scheduler events", rate("sched", "events")],
        ["  lost", rate("sched", "lost")],
        ["  bytes on disk", rate("history", "bytes")],
        ["  memory", mebibytes(after)],
    ]


if __name__ == "__main__":
    for part in start, many_sleepers, idle, compiling, mixed:
        print_table("At the defaults", ["", "measured"], part())
