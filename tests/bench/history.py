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
END = 60 + 3600 * HOURS
# The last minute is halves of two windows, which the summaries cannot serve.
LAST_MINUTE = ["--since", f"@{END - 90}", "--until", f"@{END - 30}"]
CASES = [
    ("always running", ["--pid", "100"], TARGET_SECONDS),
    ("ran for a minute", ["--pid", "4000"], TARGET_SECONDS),
    ("a minute of it", ["--pid", "100", *LAST_MINUTE], 0.05),
]


def main(runs: int) -> None:
    rows = []
    for cpus in "16", "64":
        with tempfile.TemporaryDirectory() as name:
            generate = [str(BUILD / "tests/bench/busy_host"), name, cpus]
            subprocess.run([*generate, str(60 * HOURS)], check=True)
            for what, selection, target in CASES:
                results = [
                    measure(Path(name), "folded", *selection)[:3] for _ in range(runs)
                ]
                medians = [median(column) for column in zip(*results)]
                rows.append([f"{cpus} CPUs, {what}", *map("{:.3f}".format, medians)])
                verdict = "met" if medians[0] < target else "MISSED"
                rows[-1].append(f"{target:g} s {verdict}")
    heads = ["", "seconds", "CPU seconds", "memory MiB", "target"]
    print_table(f"One process over {HOURS} h of a busy host", heads, rows)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 3)
