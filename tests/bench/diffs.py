"""How often profctl diff is right about real runs of 20,000 samples each.

Usage: tests/isolate diffs.py [PAIRS]
"""
import sys
import tempfile
from pathlib import Path
from typing import Any

import programs
from harness import WORKLOADS, Profd, work
from tables import print_table

HZ = 9999
SAMPLES = 20000


def stages(slower: int = 0) -> int:
    return work(WORKLOADS / "stages", SAMPLES * 1000 // HZ, slower).pid


def python() -> int:
    return work("/usr/bin/python3", programs.INPUTS / "documents.py", 2000).pid


def compare(profd: Profd, pairs: list[tuple[int, int]]) -> list[Any]:
    return [
        profd.report("diff", "--since", "1h", "--base-pid", base, "--pid", current)
        for base, current in pairs
    ]


def row(title: str, diffs: list[Any]) -> list[str]:
    firsts = [diff["functions"][0] for diff in diffs]
    return [
        title,
        str(len(diffs)),
        str(sum(diff["current"]["samples"] for diff in diffs) // len(diffs)),
        str(sum(not first["significant"] for first in firsts)),
        str(sum(first["name"] == "render" for first in firsts)),
    ]


def main() -> None:
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 20
    with tempfile.TemporaryDirectory() as home, Profd(Path(home), "--hz", HZ) as profd:
        same = [stages() for _ in range(count + 1)]
        slower = [stages(20) for _ in range(count)]
        real = [python() for _ in range(count + 1)]
        rows = [
            row("ten stages, the same", compare(profd, list(zip(same, same[1:])))),
            row("  one 20% slower", compare(profd, list(zip(same, slower)))),
            row("python3, the same", compare(profd, list(zip(real, real[1:])))),
        ]
    header = ["", "pairs", "samples", "nothing flagged", "the slower one first"]
    print_table("profctl diff", header, rows)


if __name__ == "__main__":
    main()
