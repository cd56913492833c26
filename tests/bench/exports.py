"""How long each export of a million samples or scheduler events takes.

Usage: exports.py [RUNS]
"""
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from harness import PROFCTL
from simulation import Simulation
from tables import print_table

TARGET_SECONDS = 1
# Each window has this many steps, and a step makes one sample or one event.
STEPS = 10**6 // 3 + 1
CASES = [
    ("samples", 100, ["folded", "pprof", "speedscope", "perfetto"]),
    ("events", 0, ["perfetto", "schedviz"]),
]


def measure(directory: Path, format: str, *selection: str) -> tuple[float, ...]:
    out = directory / "out"
    command = [PROFCTL, "snapshot", "--from", directory, "--format", format, "-o", out]
    command += selection
    start = time.monotonic()
    with subprocess.Popen(list(map(str, command)), stderr=subprocess.DEVNULL) as child:
        _, status, used = os.wait4(child.pid, 0)
    assert status == 0
    seconds, cpu = time.monotonic() - start, used.ru_utime + used.ru_stime
    return seconds, cpu, used.ru_maxrss / 1024, out.stat().st_size / 2**20


def main(runs: int) -> None:
    rows = []
    for what, percent, formats in CASES:
        with tempfile.TemporaryDirectory() as name:
            simulation = Simulation(1, 16, 400, 100000, STEPS, percent)
            command = simulation.command(Path(name))
            subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
            for format in formats:
                results = [measure(Path(name), format) for _ in range(runs)]
                medians = [median(column) for column in zip(*results)]
                verdict = "met" if medians[0] < TARGET_SECONDS else "MISSED"
                rows.append([f"{format}, {what}", *map("{:.2f}".format, medians)])
                rows[-1].append(verdict)
    heads = ["a million", "seconds", "CPU seconds", "memory MiB", "file MiB", "1 s"]
    print_table("Exports, with 400 threads and 100,000 stacks", heads, rows)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 3)
