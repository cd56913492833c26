"""What each tracer adds to a context switch.

Usage: switches.py [RUNS]
The machine's speed drifts, so each traced game lies between two untraced ones of the
same process.
"""
import json
import os
import re
import signal
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from statistics import median, quantiles
from subprocess import DEVNULL
from typing import Callable, ContextManager, Iterator

from harness import BUILD, CHECKOUT, WORKLOADS, Process, Profd, run, wait_for
from tables import print_table

Figures = dict[str, float]
Tracer = Callable[[Process, Figures], ContextManager[None]]
WORK: dict[str, list[object]] = {
    "a pipe ping-pong on one CPU": ["pingpong", 40000],
    "the same across two CPUs, in wall time": ["pingpong", 8000, 1],
    "1,000 threads that sleep 5 ms at a time": ["sleepers", 1000, 5000],
}


def play(game: Process) -> float:
    game.send()
    switches, ns = map(int, game.read_line().split())
    return ns / switches


@contextmanager
def empty_programs(game: Process, figures: Figures) -> Iterator[None]:
    bench = BUILD / "tests/bench"
    with Process(bench / "attach", bench / "empty.bpf.o") as tracer:
        assert tracer.read_line() == "attached"
        yield


@contextmanager
def libbpf_tool(name: str, game: Process, seen: str) -> Iterator[None]:
    with Process(f"/usr/sbin/{name}", "-p", game.pid, stderr=DEVNULL) as tracer:
        descriptors = f"/proc/{tracer.pid}/fd"
        wait_for(
            name,
            lambda: "bpf_link" in run("ls", "-l", descriptors, check=False).stdout,
            10,
        )
        time.sleep(0.1)
        yield
        tracer.send_signal(signal.SIGINT)
        # Its filter takes pids of the first namespace, and one that misses is cheap.
        assert re.search(seen, tracer.finish().output), "is this a container?"


def runqlat(game: Process, figures: Figures) -> ContextManager[None]:
    return libbpf_tool("runqlat", game, r"-> \d+\s+: \d{4}")


def offcputime(game: Process, figures: Figures) -> ContextManager[None]:
    return libbpf_tool("offcputime", game, r"pingpong|sleepers")


@contextmanager
def ftrace(game: Process, figures: Figures) -> Iterator[None]:
    """In an instance of its own, filtered to the game, and with nobody reading it."""
    with tempfile.TemporaryDirectory() as mount:
        run("mount", "-t", "tracefs", "tracefs", mount)
        instance = Path(mount, "instances", f"profd-bench-{os.getpid()}")
        instance.mkdir()
        try:
            threads = os.listdir(f"/proc/{game.pid}/task")
            (instance / "set_event_pid").write_text(" ".join(threads))
            for event in "sched_switch", "sched_waking":
                (instance / "events/sched" / event / "enable").write_text("1")
            yield
        finally:
            instance.rmdir()
            run("umount", mount)


@contextmanager
def profd(game: Process, figures: Figures) -> Iterator[None]:
    with Profd(Path("/tmp/profd")) as daemon:
        play(game)
        before = daemon.status()
        yield
        after = daemon.status()
    events = after["sched"]["events"] - before["sched"]["events"]
    figures["daemon_ns"] = (after["cpu_seconds"] - before["cpu_seconds"]) * 1e9 / events
    figures["lost"] = after["sched"]["lost"]


TRACERS: list[Tracer] = [empty_programs, runqlat, offcputime, ftrace, profd]


def measure(work: str, tracer: Tracer) -> Figures:
    figures: Figures = {}
    program, *arguments = WORK[work]
    with Process(WORKLOADS / str(program), *arguments) as game:
        play(game)
        before = play(game)
        with tracer(game, figures):
            traced = play(game)
        untraced = (before + play(game)) / 2
    return {**figures, "untraced": untraced, "added": traced - untraced}


def measure_anywhere(work: str, tracer: Tracer) -> Figures:
    if tracer is not profd:
        return measure(work, tracer)
    isolate = [CHECKOUT / "tests/isolate", sys.executable, __file__]
    return dict(json.loads(run(*isolate, "--profd", work).stdout))


def compare(work: str, runs: int) -> None:
    rounds = [{t: measure_anywhere(work, t) for t in TRACERS} for _ in range(runs)]
    added = {t: [r[t]["added"] for r in rounds] for t in TRACERS}
    untraced = median(r[t]["untraced"] for r in rounds for t in TRACERS)
    print_table(
        f"Added to each switch of {work} ({untraced:.0f} ns), {runs} alternating runs",
        ["tracer", "median ns", "quartiles", "profd against it"],
        [
            [
                tracer.__name__.replace("_", " "),
                f"{median(added[tracer]):.0f}",
                "{0:.0f} to {2:.0f}".format(*quantiles(added[tracer])),
                f"{median(added[profd]) / median(added[tracer]):.2f}",
            ]
            for tracer in TRACERS
        ],
    )
    lost = sum(r[profd]["lost"] for r in rounds)
    daemon_ns = median(r[profd]["daemon_ns"] for r in rounds)
    print(f"profd lost {lost:,} events. The daemon spent {daemon_ns:.0f} ns on each.")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--profd"]:
        print(json.dumps(measure(sys.argv[2], profd)))
    else:
        for work in WORK:
            compare(work, max(int(sys.argv[1]) if sys.argv[1:] else 15, 2))
        print(
            "Targets on one CPU: at most 0.50 against runqlat, 0.45 against ftrace and "
            "0.17 against offcputime, with no event lost."
        )
