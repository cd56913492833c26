"""How the daemon's CPU time and memory grow with ten times the input.

The budgets are set so high that nothing is shed. Usage: tests/isolate scaling.py
"""
import os
import time
from contextlib import contextmanager
from pathlib import Path
from tempfile import mkdtemp
from typing import Callable, ContextManager, Iterator

import large_program
from harness import WORKLOADS, Process, Profd, wait_for, work
from tables import print_table

Load = Callable[[int], ContextManager[None]]


@contextmanager
def crowd(processes: int, mappings: int) -> Iterator[None]:
    with Process(WORKLOADS / "crowd", processes, mappings) as process:
        assert process.read_line() == "ready"
        yield
        process.finish()


@contextmanager
def threads(count: int) -> Iterator[None]:
    with Process(WORKLOADS / "sleepers", count, 10**6) as process:
        tasks = f"/proc/{process.pid}/task"
        wait_for("its threads", lambda: len(os.listdir(tasks)) > count)
        yield


@contextmanager
def symbols(count: int) -> Iterator[None]:
    work(Path(f"/tmp/large{count}"), "spin", 300)
    yield


def cost(load: Load, size: int) -> tuple[float, float]:
    """Seconds of CPU and MiB, from before the load until 2 s into it."""
    with Profd(Path(mkdtemp()), "--memory", "1G", "--cpu", "400%") as profd:
        with load(1):
            time.sleep(2)
        # The ELF reader rests, and gives back what its start took.
        time.sleep(3)
        before = profd.status()
        with load(size):
            time.sleep(2)
            after = profd.status()
    spent = after["cpu_seconds"] - before["cpu_seconds"]
    return spent, (after["memory_bytes"] - before["memory_bytes"]) / 2**20


def row(name: str, load: Load, usual: int) -> list[str]:
    (cpu, memory), (more_cpu, more_memory) = cost(load, usual), cost(load, 10 * usual)
    return [
        f"{usual:,} {name}, then ten times as many",
        f"{cpu:.3f} s, {more_cpu:.3f} s: {more_cpu / cpu:.1f} times",
        f"{memory:.1f} MiB, {more_memory:.1f} MiB: {more_memory / memory:.1f} times",
    ]


if __name__ == "__main__":
    for functions in 1, 200000, 2000000:
        large_program.build(Path(f"/tmp/large{functions}"), functions)
    rows = [
        row("processes", lambda count: crowd(count, 0), 1000),
        row("threads", threads, 1000),
        row("mappings of code", lambda count: crowd(0, count), 6000),
        row("symbols", symbols, 200000),
    ]
    print_table("What the daemon adds", ["input", "CPU", "memory"], rows)
