"""Plays a program under each tool in turn.

A game is a program that does its work for each line of its input, and prints a result.
The machine's speed drifts, so each watched round lies between two unwatched ones.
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

from harness import BUILD, CHECKOUT, Process, Profd, run, wait_for

Figures = dict[str, float]
Tool = Callable[[Process, Figures], ContextManager[None]]


def play(game: Process) -> list[int]:
    game.send()
    return list(map(int, game.read_line().split()))


@contextmanager
def peer(*command: object, holds: str, prints: str = "") -> Iterator[None]:
    """Runs a tool, from when it holds that kind of descriptor."""
    with Process(*command, stderr=DEVNULL) as tool:
        listing = "ls", "-l", f"/proc/{tool.pid}/fd"
        wait_for(str(command[0]), lambda: holds in run(*listing, check=False).stdout)
        time.sleep(0.3)
        yield
        tool.send_signal(signal.SIGINT)
        # Filters take pids of the first namespace, and one that misses is cheap.
        assert re.search(prints, tool.communicate()[0]), "is this a container?"


@contextmanager
def empty_programs(game: Process, figures: Figures) -> Iterator[None]:
    bench = BUILD / "tests/bench"
    with Process(bench / "attach", bench / "empty.bpf.o") as tracer:
        assert tracer.read_line() == "attached"
        yield


def runqlat(game: Process, figures: Figures) -> ContextManager[None]:
    command = "/usr/sbin/runqlat", "-p", game.pid
    return peer(*command, holds="bpf_link", prints=r"-> \d+\s+: [1-9]")


def offcputime(game: Process, figures: Figures) -> ContextManager[None]:
    command = "/usr/sbin/offcputime", "-p", game.pid
    return peer(*command, holds="bpf_link", prints=r"pingpong|sleepers")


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
def warm_profd(game: Process, figures: Figures, *flags: object) -> Iterator[None]:
    with Profd(Path("/tmp/profd"), *flags) as daemon:
        play(game)
        before = daemon.status()
        start_ns = daemon.cpu_ns()
        yield
        after = daemon.status()
        figures["daemon_ns"] = daemon.cpu_ns() - start_ns
    figures["events"] = after["sched"]["events"] - before["sched"]["events"]
    figures["lost"] = after["sched"]["lost"]


def in_own_namespace(*arguments: object) -> Figures:
    """Runs the calling script again where a profd sees only what it starts."""
    command = CHECKOUT / "tests/isolate", sys.executable, sys.argv[0], "--profd"
    return dict(json.loads(run(*command, *arguments).stdout))


def spread(values: list[float], form: str = ".0f") -> list[str]:
    """The median and the quartiles."""
    low, _, high = quantiles(values)
    return [format(median(values), form), f"{low:{form}} to {high:{form}}"]


def runs_wanted(default: int) -> int:
    return max(int(sys.argv[1]) if sys.argv[1:] else default, 2)
