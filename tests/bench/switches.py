"""What each tracer adds to a context switch, a new process and a redis request.

Usage: switches.py [RUNS]
"""
import json
import sys
import time
from pathlib import Path
from statistics import median
from typing import NamedTuple

import games
from games import Figures, Tool, empty_programs, ftrace, offcputime, runqlat
from games import warm_profd as profd
from harness import WORKLOADS, Process
from tables import print_table

TRACERS: list[Tool] = [empty_programs, runqlat, offcputime, ftrace, profd]
REDIS = Path(__file__).with_name("redis_game.py")
TOGETHER = "0.50 against runqlat and offcputime together"


class Game(NamedTuple):
    command: list[object]
    tracers: list[Tool]
    target: str
    plays: int = 1  # of a noisy one, each round is the median of several


PING_PONG = "switch of a pipe ping-pong on one CPU"
GAMES = {
    PING_PONG: Game(
        [WORKLOADS / "pingpong", 150000],
        TRACERS,
        "0.50 against runqlat, 0.45 against ftrace, 0.17 against offcputime, and 40 ns",
    ),
    "switch of the same across two CPUs, in wall time": Game(
        [WORKLOADS / "pingpong", 2000, 1], TRACERS, TOGETHER, 5
    ),
    "switch of 1,000 threads that sleep 5 ms at a time": Game(
        [WORKLOADS / "sleepers", 1000, 5000], TRACERS, TOGETHER
    ),
    "fork and exec of /bin/true": Game(
        [WORKLOADS / "spawner", 150], [empty_programs, profd], "2%", 5
    ),
    "request of redis-benchmark, in wall time": Game(
        [sys.executable, REDIS],
        [runqlat, profd],
        "0.50 against runqlat, which traces only the server",
        7,
    ),
}


def play_round(game: Process, plays: int) -> tuple[int, float]:
    """The count in all, and the nanoseconds of each."""
    # A virtual CPU that was just busy wakes sooner, and tools differ in how they start.
    time.sleep(0.3)
    results = [games.play(game) for _ in range(plays)]
    return sum(count for count, _ in results), median(ns / n for n, ns in results)


def measure(title: str, tracer: Tool) -> Figures:
    figures: Figures = {}
    plays = GAMES[title].plays
    with Process(*GAMES[title].command) as game:
        games.play(game)
        _, before = play_round(game, plays)
        with tracer(game, figures):
            count, traced = play_round(game, plays)
        untraced = (before + play_round(game, plays)[1]) / 2
    return {**figures, "count": count, "plain": untraced, "added": traced - untraced}


def compare(title: str, runs: int) -> None:
    _, tracers, target, _ = GAMES[title]
    rounds = [
        {
            tracer: games.in_own_namespace(title)
            if tracer is profd
            else measure(title, tracer)
            for tracer in tracers
        }
        for _ in range(runs)
    ]
    added = {t: [r[t]["added"] for r in rounds] for t in tracers}
    untraced = median(r[t]["plain"] for r in rounds for t in tracers)
    print_table(
        f"Added to each {title} ({untraced:.0f} ns), {runs} alternating runs",
        ["tracer", "median ns", "quartiles", "share", "profd against it"],
        [
            [
                tracer.__name__.removeprefix("warm_").replace("_", " "),
                *games.spread(added[tracer]),
                f"{median(added[tracer]) / untraced:.1%}",
                f"{median(added[profd]) / median(added[tracer]):.2f}",
            ]
            for tracer in tracers
        ],
    )
    ours = [r[profd] for r in rounds]
    an_event, each = (
        median(r["daemon_ns"] / r[divisor] for r in ours)
        for divisor in ("events", "count")
    )
    lost = sum(r["lost"] for r in ours)
    print(
        f"The daemon: {each:.0f} ns for each, {an_event:.0f} ns an event; {lost} lost."
    )
    if target == TOGETHER:
        both = median(added[runqlat]) + median(added[offcputime])
        print(f"Against those two together: {median(added[profd]) / both:.2f}")
    print(f"Target: at most {target}.")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--profd"]:
        print(json.dumps(measure(sys.argv[2], profd)))
    else:
        for title in GAMES:
            compare(title, games.runs_wanted(9))
