"""What profd costs at its defaults: to start, when idle, and on a busy machine.

Usage: tests/isolate standing_cost.py
"""
import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Callable

import programs
from harness import WORKLOADS, Process, Profd, wait_for
from tables import print_table

HOME = Path("/tmp/profd")


def cost_of(
    profd: Profd, action: Callable[[], object]
) -> tuple[float, float, Any, Any]:
    """The daemon's share of one CPU, the seconds, and its status before and after."""
    before, start = profd.status(), time.monotonic()
    action()
    seconds, after = time.monotonic() - start, profd.status()
    share = (after["cpu_seconds"] - before["cpu_seconds"]) / seconds
    return share, seconds, before, after


def mebibytes(status: Any) -> str:
    return f"{status['memory_bytes'] / 2**20:.0f} MiB"


def start() -> list[list[str]]:
    seconds = 0.0
    with ExitStack() as processes:
        for _ in range(2000):
            processes.enter_context(Process("sleep", 600, stdin=None, stdout=None))
        began = time.monotonic()
        with Profd(HOME):
            seconds = time.monotonic() - began
    return [["start, with 2,000 processes", f"{seconds:.2f} s"]]


def idle() -> list[list[str]]:
    with Process(WORKLOADS / "sleepers", 500, 4 * 10**9), Profd(HOME) as profd:
        time.sleep(2)
        share, _, _, after = cost_of(profd, lambda: time.sleep(60))
    return [
        ["idle, with 500 sleeping threads: the daemon", f"{share:.3%} of one CPU"],
        ["  memory", mebibytes(after)],
    ]


def compile_for_a_while(number: int) -> None:
    scratch = Path(f"/tmp/compile{number}")
    scratch.mkdir()
    deadline = time.monotonic() + 30
    while time.monotonic() < deadline:
        programs.compiler(scratch)


def compiling() -> list[list[str]]:
    cpus = len(os.sched_getaffinity(0))
    with Profd(HOME) as profd, ThreadPoolExecutor(cpus) as pool:
        programs.compiler(Path("/tmp"))
        share, _, _, after = cost_of(
            profd, lambda: list(pool.map(compile_for_a_while, range(cpus)))
        )
    return [
        ["g++ on every CPU: the daemon", f"{share / cpus:.3%} of the machine"],
        ["  memory", mebibytes(after)],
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
    for part in start, many_sleepers, idle, compiling:
        print_table("At the defaults", ["", "measured"], part())
