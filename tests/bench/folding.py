"""All the CPU from a sample to its named stack in a file, beside perf's, at 999 Hz.

Usage: tests/isolate folding.py [RUNS]
profd has met each program once before. Its figure runs until it has published the
window and stopped. perf has `perf record --call-graph dwarf` and `perf script`.
"""
import os
import signal
import tempfile
import time
from pathlib import Path
from statistics import median
from subprocess import DEVNULL
from typing import Callable

import games
import programs
from harness import Process, Profd, work
from tables import print_table

HZ = 999
ROUNDS = 2
Program = Callable[[Path], None]
PROGRAMS: dict[str, Program] = {
    "g++": programs.compiler,
    "python3": programs.python,
    "node": programs.node,
    "redis": programs.redis,
}


def cpu_seconds_to_end(process: Process, how: int) -> float:
    process.send_signal(how)
    _, process.returncode, used = os.wait4(process.pid, 0)
    return float(used.ru_utime + used.ru_stime)


def by_profd(program: Program, home: Path) -> float:
    with Profd(home, "--hz", HZ) as profd:
        program(home)
        profd.ctl("snapshot")
        before, start_ns = profd.status()["samples"]["total"], profd.cpu_ns()
        for _ in range(ROUNDS):
            program(home)
        seconds = cpu_seconds_to_end(profd.process, signal.SIGTERM) - start_ns / 1e9
    samples: int = sum(window["samples"]["total"] for window in profd.windows())
    return seconds * 1e6 / (samples - int(before))


def by_perf(program: Program, home: Path) -> float:
    data, text = home / "perf.data", home / "perf.txt"
    event = "-e", "cpu-clock", "-F", HZ, "--call-graph", "dwarf"
    record = "perf", "record", "-q", "--no-buildid", *event, "-p", os.getpid()
    with Process(*record, "-o", data) as perf:
        time.sleep(1)
        for _ in range(ROUNDS):
            program(home)
        seconds = cpu_seconds_to_end(perf, signal.SIGINT)
    script = f"exec perf script --no-inline -i {data} >{text}"
    seconds += work("sh", "-c", script, stderr=DEVNULL).cpu_seconds
    return seconds * 1e6 / text.read_bytes().count(b" cpu-clock:")


def main(runs: int) -> None:
    rows = []
    for title, program in PROGRAMS.items():
        ours: list[float] = []
        theirs: list[float] = []
        for _ in range(runs):
            for results, profiler in (ours, by_profd), (theirs, by_perf):
                with tempfile.TemporaryDirectory() as home:
                    results.append(profiler(program, Path(home)))
        ratio = f"{median(ours) / median(theirs):.2f}"
        rows.append([title, *games.spread(ours), *games.spread(theirs), ratio])
    header = ["program", "profd", "quartiles", "perf", "quartiles", "ratio"]
    print_table(f"us of CPU a sample, {runs} alternating runs", header, rows)
    print("Target: a ratio of at most 0.20.")


if __name__ == "__main__":
    main(games.runs_wanted(3))
