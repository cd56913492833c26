"""The time that each sample takes from a thread with 30 frames and no frame pointers.

Usage: interrupts.py [RUNS]
The thread lists its own pauses. A sample's are those that recur at the sampling period.
"""
import json
import sys
from bisect import bisect_left
from statistics import median
from typing import Callable, ContextManager

import games
from harness import WORKLOADS, Process
from tables import print_table

# By title: the rate, which is no multiple of a kernel's tick, and the game's arguments.
COLD = "at 49 Hz under a 64 MiB working set"
WARM_HZ = 1499
CASES = {"warm": (WARM_HZ, 500, 0), COLD: (49, 2500, 64)}
TOGETHER = "together"
SECOND_HZ = 1361
JITTER_NS = 25000
Sampler = Callable[[Process, int], ContextManager[None]]


def perf(*flags: str) -> Sampler:
    def sampler(game: Process, hz: int) -> ContextManager[None]:
        event = "-e", "cpu-clock", "-c", 10**9 // hz, "-p", game.pid
        command = "perf", "record", *event, *flags, "-o", "/dev/null"
        return games.peer(*command, holds="perf_event")

    return sampler


def bpftrace(game: Process, hz: int) -> ContextManager[None]:
    program = f"profile:hz:{hz} /pid == {game.pid}/ {{ @[ustack] = count(); }}"
    return games.peer("bpftrace", "-e", program, holds="perf_event", prints=r"@\[")


SAMPLERS: dict[str, Sampler] = {
    "perf, no stack": perf(),
    "bpftrace, frame pointers only": bpftrace,
    "perf, copying 8 KiB": perf("--call-graph", "dwarf"),
    "profd": lambda game, hz: games.warm_profd(game, {}, "--hz", hz),
}


def median_pause_us(numbers: list[int], hz: int) -> float:
    """Of those that recur at that rate. Each pause is two numbers: start and length."""
    starts, period_ns = numbers[::2], 10**9 // hz

    def has_pause_at(ns: int) -> bool:
        return bisect_left(starts, ns - JITTER_NS) < bisect_left(starts, ns + JITTER_NS)

    return median(
        ns / 1000
        for start, ns in zip(starts, numbers[1::2])
        if all(has_pause_at(start + step * period_ns) for step in (-1, 1))
    )


def measure(case: str, sampler: str) -> float:
    hz, *arguments = CASES[case]
    with Process(WORKLOADS / "stolen", *arguments) as game:
        with SAMPLERS[sampler](game, hz):
            return median_pause_us(games.play(game), hz)


def measure_together() -> games.Figures:
    """On one thread at once, so that the host's other work slows both alike."""
    with Process(WORKLOADS / "stolen", 2000, 0) as game:
        with SAMPLERS["perf, no stack"](game, SECOND_HZ), SAMPLERS["profd"](
            game, WARM_HZ
        ):
            numbers = games.play(game)
    bare = median_pause_us(numbers, SECOND_HZ)
    return {"ratio": median_pause_us(numbers, WARM_HZ) / bare}


def compare_together(runs: int) -> None:
    ratios = [games.in_own_namespace(TOGETHER)["ratio"] for _ in range(runs)]
    ratio, quartiles = games.spread(ratios, ".2f")
    print(f"Warm, both at once: profd takes {ratio} ({quartiles}) times no stack.")


def compare(case: str, runs: int) -> None:
    taken: dict[str, list[float]] = {sampler: [] for sampler in SAMPLERS}
    for _ in range(runs):
        for sampler, results in taken.items():
            is_ours = sampler == "profd"
            results.append(
                games.in_own_namespace(case)["us"]
                if is_ours
                else measure(case, sampler)
            )
    bare = median(taken["perf, no stack"])
    print_table(
        f"Taken from the thread by each sample, {case}, {runs} alternating runs",
        ["sampler", "median us", "quartiles", "times no stack", "us more"],
        [
            [
                sampler,
                *games.spread(results, ".1f"),
                f"{median(results) / bare:.2f}",
                f"{median(results) - bare:.1f}",
            ]
            for sampler, results in taken.items()
        ],
    )


if __name__ == "__main__":
    if sys.argv[1:] == ["--profd", TOGETHER]:
        print(json.dumps(measure_together()))
    elif sys.argv[1:2] == ["--profd"]:
        print(json.dumps({"us": measure(sys.argv[2], "profd")}))
    else:
        for case in CASES:
            compare(case, games.runs_wanted(5))
        compare_together(games.runs_wanted(5))
        print("Targets: warm, at most 1.2 times no stack; cold, at most 10 us more.")
