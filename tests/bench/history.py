"""How long one process's stacks take to read from a busy host's history.

Usage: [HOURS=24] history.py [RUNS]. A day of 64 CPUs takes 7 GiB in TMPDIR.
"""
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from exports import measure
from harness import BUILD
from tables import print_table

HOURS = int(os.environ.get("HOURS", 1))
TARGET_SECONDS = 1 if HOURS == 1 else 10 * HOURS / 24
PROCESSES = {"always running": "100", "ran for a minute": "4000"}


def main(runs: int) -> None:
    rows = []
    for cpus in "16", "64":
        with tempfile.TemporaryDirectory() as name:
            generate = [str(BUILD / "tests/bench/busy_host"), name, cpus]
            subprocess.run([*generate, str(60 * HOURS)], check=True)
            for what, pid in PROCESSES.items():
                case = Path(name), "folded", "--pid", pid
                results = [measure(*case)[:3] for _ in range(runs)]
                medians = [median(column) for column in zip(*results)]
                rows.append([f"{cpus} CPUs, {what}", *map("{:.2f}".format, medians)])
                rows[-1].append("met" if medians[0] < TARGET_SECONDS else "MISSED")
    heads = ["", "seconds", "CPU seconds", "memory MiB", f"{TARGET_SECONDS:g} s"]
    print_table(f"One process over {HOURS} h of a busy host", heads, rows)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 3)
