"""How many samples of Python have its functions, and what reading them costs.

Usage: tests/isolate python_frames.py
"""
import sys
import tempfile
from pathlib import Path

from harness import CHECKOUT, Profd, Profile, work
from interrupts import WARM_HZ, median_pause_us
from python_stacks import python_frames
from stacks import count, only
from tables import print_table

DEPTHS = 1, 30, 100
# Calls through that many distinct functions, and there times the pauses in a loop.
PAUSES = """
import sys, time
def level0():
    pauses, last = [], time.perf_counter_ns()
    end = last + 10**9
    while last < end:
        now = time.perf_counter_ns()
        if now - last > 2000:
            pauses += last, now - last
        last = now
    print(*pauses)
depth = int(sys.argv[1])
for level in range(1, depth):
    padding = "  if not depth: print(depth, level, sys.argv)\\n" * 10
    exec(f"def level{level}():\\n{padding}  level{level - 1}()")
globals()[f"level{depth - 1}"]()
"""


def shares(profile: Profile) -> list[str]:
    """Of the samples in the evaluation loop or below it."""
    running = only(
        profile, lambda s: python_frames(s) or "_PyEval_EvalFrameDefault" in s
    )
    named = count(
        running, lambda s: python_frames(s) and "[interpreted]" not in python_frames(s)
    )
    return [str(running.total()), f"{named / running.total():.2%}"]


def pause_us(depth: int) -> float:
    words = work(sys.executable, "-c", PAUSES, depth).output.split()
    return median_pause_us(list(map(int, words)), WARM_HZ)


def main() -> None:
    python = sys.executable
    with tempfile.TemporaryDirectory() as home, Profd(Path(home), "--hz", 999) as profd:
        documents = work(python, CHECKOUT / "tests/workloads/documents.py", 1500).pid
        brief = [work(python, "-c", "import json").pid for _ in range(30)]
        rows = [
            [title, *shares(profd.snapshot(*[f"--pid={pid}" for pid in pids]))]
            for title, pids in (("documents", [documents]), ("python3 -c", brief))
        ]
    with tempfile.TemporaryDirectory() as home, Profd(Path(home), "--hz", WARM_HZ):
        pauses = [pause_us(depth) for depth in DEPTHS]
    print_table(
        "Samples in Python code (target: 99% named)",
        ["program", "samples", "with all functions named"],
        rows,
    )
    print_table(
        "A sample's pause, the interrupt included",
        ["Python frames", "median us"],
        [[str(depth), f"{us:.1f}"] for depth, us in zip(DEPTHS, pauses)],
    )


if __name__ == "__main__":
    main()
