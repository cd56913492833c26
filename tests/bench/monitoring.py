"""The CPU time of the metrics file and of profctl push.

Usage: monitoring.py [RUNS]
"""
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import Callable

from harness import FIXTURES, PROFCTL, run
from pyroscope import Pyroscope
from tables import print_table

WRITES = 200


def cpu_ms(*command: object, stdin: str = os.devnull) -> float:
    words = list(map(str, command))
    with open(stdin) as source:
        with subprocess.Popen(words, stdin=source, stdout=subprocess.DEVNULL) as child:
            _, status, used = os.wait4(child.pid, 0)
    assert status == 0
    return float(used.ru_utime + used.ru_stime) * 1000


def metrics_ms(home: Path, units: int) -> float:
    lines = [f"unit-number-{n}.service - 123456789 54321 0" for n in range(units)]
    (home / "script").write_text("\n".join([*lines, *["1"] * WRITES, ""]))
    return cpu_ms(FIXTURES / "play_ledger", stdin=str(home / "script")) / WRITES


def push_ms(home: Path, stacks: int) -> float:
    window = home / "web1_20270102T030000Z.rec"
    run(FIXTURES / "write_window", window, int(time.time()) - 60, 60, stacks, 40)
    (home / "sent").unlink(missing_ok=True)
    with Pyroscope() as server:
        places = ["--config", os.devnull, "--from", home, "--state-dir", home]
        return cpu_ms(PROFCTL, "push", "--url", server.url, *places)


def main(runs: int) -> None:
    with tempfile.TemporaryDirectory() as name:
        home = Path(name)
        cases: dict[str, Callable[[], float]] = {
            "the series of 20 units": lambda: metrics_ms(home, 20),
            "the series of 100 units": lambda: metrics_ms(home, 100),
            "starting profctl": lambda: cpu_ms(PROFCTL, "--version"),
            "starting profctl-push": lambda: cpu_ms(f"{PROFCTL}-push", "--help"),
            "pushing 1,000 stacks": lambda: push_ms(home, 1000),
            "pushing 100,000 stacks": lambda: push_ms(home, 100000),
        }
        rows = [
            [what, f"{median(measure() for _ in range(runs)):.2f}"]
            for what, measure in cases.items()
        ]
    print_table("Metrics and push", ["", "CPU ms"], rows)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 3)
