"""What each tracer adds to a context switch, a new process and a redis request.

Usage: switches.py [RUNS]
"""
import json
import sys
from pathlib import Path
from statistics import median

import games
from games import Figures, Tool, empty_programs, ftrace, offcputime, runqlat
from games import warm_profd as profd
from harness import WORKLOADS, Process
from tables import print_table

TRACERS: list[Tool] = [empty_programs, runqlat, offcputime, ftrace, profd]
REDIS = Path(__file__).with_name("redis_game.py")
# By title: the game, its tracers, and the target.
GAMES: dict[str, tuple[list[object], list[Tool], str]] = {
    "switch of a pipe ping-pong on one CPU": (
        [WORKLOADS / "pingpong", 150000],
        TRACERS,
        "0.50 against runqlat, 0.45 against ftrace, 0.17 against offcputime, and 40 ns",
    ),
    "switch of the same across two CPUs, in wall time": (
        [WORKLOADS / "pingpong", 8000, 1],
        TRACERS,
        "half of runqlat and offcputime together",
    ),
    "switch of 1,000 threads that sleep 5 ms at a time": (
        [WORKLOADS / "sleepers", 1000, 5000],
        TRACERS,
        "half of runqlat and offcputime together",
    ),
    "fork and exec of /bin/true": (
        [WORKLOADS / "spawner", 600],
        [empty_programs, profd],
        "2%",
    ),
    "request of redis-benchmark, in wall time": (
        [sys.executable, REDIS],
        [runqlat, profd],
        "0.50 against runqlat, which traces only the server",
    ),
}


def ns_each(game: Process) -> float:
    count, ns = games.play(game)
    return ns / count


def measure(title: str, tracer: Tool) -> Figures:
    figures: Figures = {}
    with Process(*GAMES[title][0]) as game:
        games.play(game)
        before = ns_each(game)
        with tracer(game, figures):
            count, ns = games.play(game)
        untraced = (before + ns_each(game)) / 2
    return {
        **figures,
        "count": count,
        "plain": untraced,
        "added": ns / count - untraced,
    }


def compare(title: str, runs: int) -> None:
    _, tracers, target = GAMES[title]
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
    print(f"Target: at most {target}.")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--profd"]:
        print(json.dumps(measure(sys.argv[2], profd)))
    else:
        for title in GAMES:
            compare(title, games.runs_wanted(9))
