"""How well and how cheaply profd samples at 999 Hz, and how fast profctl answers.

Usage: tests/isolate sampling.py [RUNS]
"""
import resource
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import Any, Callable

import programs
from harness import WORKLOADS, Profd, run, work
from stacks import count, whole_share
from tables import print_table

HZ = 999


def call_paths(scratch: Path) -> None:
    work(WORKLOADS / "paths", 2000)


def brief_processes(scratch: Path) -> None:
    for _ in range(150):
        work(WORKLOADS / "shapes", "spin", 10)


# A row's title, the name of its process, what runs it, and profd's flags.
Case = tuple[str, str, Callable[[Path], None], list[object]]
SMALLEST_MAP: list[object] = ["--stack-map-entries", 16]
CASES: list[Case] = [(name, name, job, []) for name, job in programs.NATIVE.items()]
CASES += [
    ("10 ms processes", "shapes", brief_processes, []),
    ("65,536 paths", "paths", call_paths, []),
    ("  from 16 entries", "paths", call_paths, SMALLEST_MAP),
    ("node compiling", "node", programs.node, []),
    ("  from 16 entries", "node", programs.node, SMALLEST_MAP),
]
COLUMNS = {
    "kept/due": ".1%",
    "missed": ".0f",
    "whole": ".2%",
    "in kernel: cold": ".1%",
    "warm": ".1%",
    "daemon us/sample: cold": ".1f",
    "then": ".1f",
    "MiB": ".1f",
}


def cpu_seconds_of_children() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def between(before: Any, after: Any) -> tuple[float, float]:
    """The share of walks that ended in the kernel, and the daemon's us a sample."""
    kernel, daemon, total = (
        after["samples"][key] - before["samples"][key]
        for key in ("walked_in_kernel", "walked_in_daemon", "total")
    )
    daemon_us = (after["cpu_seconds"] - before["cpu_seconds"]) * 1e6
    return kernel / (kernel + daemon), daemon_us / total


def measure(case: Case) -> list[float]:
    """A new profd meets the program, cold, and then meets it again, warm."""
    _, name, program, flags = case
    with tempfile.TemporaryDirectory() as home:
        with Profd(Path(home), "--hz", HZ, *flags) as profd:
            statuses, due = [profd.status()], 0.0
            for _ in "cold", "warm":
                due -= cpu_seconds_of_children() * HZ
                program(Path(home))
                due += cpu_seconds_of_children() * HZ
                statuses.append(profd.status())
            ours = profd.snapshot("--comm", name)
            helpers = ("g++", "as", "redis-benchmark")
            kept = count(profd.snapshot(), lambda stack: stack[0] in helpers)
    cold, warm = between(*statuses[:2]), between(*statuses[1:])
    last = statuses[-1]
    stacks = [(kept + ours.total()) / due, last["samples"]["missed"], whole_share(ours)]
    return [*stacks, cold[0], warm[0], cold[1], warm[1], last["memory_bytes"] / 2**20]


def report_sampling(runs: int) -> None:
    rounds = [[measure(case) for case in CASES] for _ in range(runs)]
    print_table(
        f"Sampling at {HZ} Hz, medians of {runs} runs, each with a new profd",
        ["program", *COLUMNS],
        [
            [case[0], *map(format, map(median, zip(*results)), COLUMNS.values())]
            for case, results in zip(CASES, zip(*rounds))
        ],
    )
    print(
        "Targets: kept/due within 1% and none missed; 99.5% of native stacks whole; "
        "90% in the kernel, warm, on python3 and sqlite3."
    )


def milliseconds(action: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    action(*arguments)
    return (time.perf_counter() - start) * 1000


def report_queries() -> None:
    commands = ["status", "snapshot", "top", "sched"]
    with Profd(Path("/tmp/queries"), "--hz", HZ) as profd:
        for program in programs.NATIVE.values():
            program(Path("/tmp"))
        rounds = [
            [milliseconds(run, "true"), *(milliseconds(profd.ctl, c) for c in commands)]
            for _ in range(9)
        ]
        samples = profd.status()["samples"]["total"]
    print_table(
        f"profctl on {samples:,} samples of those programs, 9 runs",
        ["command", "median ms", "worst ms"],
        [
            [name, f"{median(times):.1f}", f"{max(times):.1f}"]
            for name, times in zip(["(/bin/true)", *commands], zip(*rounds))
        ],
    )


if __name__ == "__main__":
    report_sampling(int(sys.argv[1]) if sys.argv[1:] else 3)
    report_queries()
