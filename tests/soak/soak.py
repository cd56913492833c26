"""profd at its defaults under process churn, a switch flood, JIT churn and queries.

Usage: tests/isolate soak.py MINUTES
"""
import json
import math
import os
import resource
import signal
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from threading import Event
from typing import Any, Callable

import programs
from harness import WORKLOADS, Process, Profd, read_text, wait_for, work

MIB = 2**20
RECOVERY_SECONDS = 400
QUERIES = [
    "snapshot --since 10s",
    "snapshot --since 5s --kind offcpu --format pprof -o /tmp/blocked.pb.gz",
    "top --since 10s --by process",
    "sched --since 5s --comm pingpong",
    "why --since 5s --comm pingpong",
    "stacks --comm pingpong",
    "list",
]


@dataclass
class Reading:
    memory: int
    descriptors: int


class Accounts:
    """Sums over the windows, which are read before retention takes them."""

    def __init__(self, profd: Profd) -> None:
        self.profd = profd
        self.seen: set[Path] = set()
        self.counts: Counter[str] = Counter()

    def read_new_windows(self) -> None:
        for path in set(self.profd.files(".meta.json")) - self.seen:
            self.seen.add(path)
            meta = json.loads(path.read_text())
            for part in "samples", "sched", "shed":
                for name, count in meta[part].items():
                    if isinstance(count, int):
                        self.counts[f"{part}.{name}"] += count
            for name in meta["files"]:
                if ".sched.json" in name:
                    threads = json.loads(read_text(path.with_name(name)))["threads"]
                    flood = [row for row in threads if row["comm"] == "pingpong"]
                    self.counts["flood"] += sum(row["switches"] for row in flood)


def churn_processes() -> None:
    work(WORKLOADS / "churn", 2000, 200)
    work("sh", "-c", "for i in $(seq 50); do ls /usr/bin | sort | wc -l; done")


def churn_generated_code() -> None:
    script = programs.INPUTS / "compiling.js"
    usages = [work("node", "--perf-basic-prof", script, 3000, cwd="/tmp")]
    usages += [work(WORKLOADS / "generated", 50) for _ in range(10)]
    for usage in usages:
        Path(f"/tmp/perf-{usage.pid}.map").unlink()
    for log in Path("/tmp").glob("isolate-*.log"):
        log.unlink()


def ask(profd: Profd) -> None:
    for query in QUERIES:
        result = profd.ctl(*query.split(), check=False)
        # While tracing is shed, there is no answer to some of these.
        excused = result.returncode == 1 and was_shed(profd)
        assert result.returncode == 0 or excused, result


def was_shed(profd: Profd) -> bool:
    return bool(profd.status()["shed"]["blocked_stacks_seconds"])


def repeat(action: Callable[[], None], stop: Event) -> None:
    try:
        while not stop.is_set():
            action()
    finally:
        stop.set()


def read(profd: Profd) -> Reading:
    descriptors = len(os.listdir(f"/proc/{profd.process.pid}/fd"))
    return Reading(profd.status()["memory_bytes"], descriptors)


def apply_load(profd: Profd, accounts: Accounts, seconds: float) -> list[Reading]:
    readings: list[Reading] = []
    stop = Event()
    start = time.monotonic()
    with ThreadPoolExecutor() as pool:
        actions = churn_processes, churn_generated_code, lambda: ask(profd)
        loads = [pool.submit(repeat, action, stop) for action in actions]
        try:
            while not stop.wait(1) and (now := time.monotonic() - start) < seconds:
                readings.append(last := read(profd))
                accounts.read_new_windows()
                if len(readings) % 30 == 0:
                    held = (
                        f"{last.memory / MIB:.1f} MiB, {last.descriptors} descriptors"
                    )
                    print(f"{now:5.0f} s: {held}", flush=True)
        finally:
            stop.set()
        for load in loads:
            load.result()
    return readings


def growth(values: list[int]) -> int:
    """From the middle third to the last. A leak lifts both troughs and peaks."""
    third = len(values) // 3
    middle, last = values[third:-third], values[-third:]
    return min(min(last) - min(middle), max(last) - max(middle))


def cpu_seconds_so_far() -> float:
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def stolen_seconds_so_far() -> float:
    return int(Path("/proc/stat").read_text().split()[8]) / os.sysconf("SC_CLK_TCK")


def judge_holdings(
    readings: list[Reading], first: Any, rested: Reading
) -> list[tuple[bool, str]]:
    memory = [reading.memory for reading in readings]
    descriptors = [reading.descriptors for reading in readings]
    budget = first["memory_budget_bytes"]
    # A step takes a moment, in which a reading may fall.
    over = sum(held > budget for held in memory)
    return [
        (
            over <= len(memory) // 200 and max(memory) <= budget * 9 / 8,
            f"memory was at most {max(memory) / MIB:.1f} of {budget / MIB:.0f} MiB,"
            f" and over it in {over} of {len(memory)} readings",
        ),
        (growth(memory) <= 4 * MIB, f"memory grew by {growth(memory) / MIB:.1f} MiB"),
        (
            max(descriptors) <= first["descriptor_budget"],
            f"at most {max(descriptors)} of {first['descriptor_budget']} descriptors",
        ),
        (growth(descriptors) <= 64, f"descriptors grew by {growth(descriptors)}"),
        (
            rested.descriptors <= first["descriptors"] + 16,
            f"{rested.descriptors} open at rest; {first['descriptors']} at first",
        ),
    ]


def judge_ticks(first: Any, last: Any, stolen_seconds: float) -> tuple[bool, str]:
    """A tick that a hypervisor takes from a task outside the scope goes uncounted."""
    fates = "total", "lost", "idle", "outside"
    ticks = sum(last["samples"][fate] - first["samples"][fate] for fate in fates)
    seconds = last["uptime_seconds"] - first["uptime_seconds"]
    due, stolen = seconds * last["cpus"] * last["hz"], stolen_seconds * last["hz"]
    return (
        0.99 * due - stolen <= ticks <= 1.01 * due,
        f"ticks: {ticks:,} kept, lost, idle or outside, of {due:,.0f} due",
    )


def judge_counts(
    counts: Counter[str], due: float, switches: int
) -> list[tuple[bool, str]]:
    kept, lost = counts["samples.total"], counts["samples.lost"]
    blur = 0.02 * due + 3 * math.sqrt(due)
    # The flood's first switches come before its name, and its last after wait4.
    unnamed, late = 100, 2
    return [
        (
            # CPU time lacks the last moments of a process that is reaped at once.
            due - blur <= kept + lost <= 1.1 * due + blur,
            f"samples: {kept:,} kept and {lost:,} lost, for CPU time worth {due:,.0f}",
        ),
        (
            -late <= switches - counts["flood"] <= counts["sched.lost"] + unnamed,
            f"the flood's switches: {counts['flood']:,} kept of {switches:,} due,"
            f" and {counts['sched.lost']:,} events lost in all",
        ),
    ]


def soak(seconds: float) -> list[tuple[bool, str]]:
    with Profd(Path("/tmp/profd"), "--retain-size", "1G") as profd:
        started_cpu, started_stolen = cpu_seconds_so_far(), stolen_seconds_so_far()
        start = time.monotonic()
        accounts = Accounts(profd)
        first = profd.status()
        with Process(WORKLOADS / "pingpong", 2**62) as flood:
            flood.send()
            readings = apply_load(profd, accounts, seconds)
            flood.terminate()
            switches = flood.finish(-signal.SIGTERM).switches
        last, stolen = profd.status(), stolen_seconds_so_far() - started_stolen
        spent = last["cpu_seconds"] - first["cpu_seconds"]
        elapsed = time.monotonic() - start

        # Installed files stay open for a minute.
        time.sleep(65)

        def has_recovered() -> bool:
            time.sleep(5)
            return not profd.status()["steps_shed"]

        wait_for("profd to shed nothing", has_recovered, RECOVERY_SECONDS)
        rested = read(profd)
    accounts.read_new_windows()
    print(profd.log.read_text())
    print({name: n for name, n in accounts.counts.items() if "shed." in name})

    due = (cpu_seconds_so_far() - started_cpu) * first["hz"]
    # A burst may run 75 s ahead of the budget, and steps take a while.
    allowed = first["cpu_budget_percent"] / 100 * (elapsed + 90)
    return [
        *judge_holdings(readings, first, rested),
        (spent <= allowed, f"profd took {spent / elapsed:.1%} of one CPU"),
        judge_ticks(first, last, stolen),
        *judge_counts(accounts.counts, due, switches),
    ]


if __name__ == "__main__":
    verdicts = soak(float(sys.argv[1]) * 60)
    for holds, text in verdicts:
        print("ok    " if holds else "FAILED", text)
    sys.exit(not all(holds for holds, _ in verdicts))
