"""How long each profctl command and export takes, on small, large and long inputs.

Usage: [HOURS=24] tests/isolate commands.py [RUNS]
The first two are asked of a running profd. The third is a simulated host's history.
"""
import os
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median

import games
import programs
from harness import BUILD, PROFCTL, WORKLOADS, Process, Profd
from tables import print_table

HOURS = int(os.environ.get("HOURS", 1))
COUNT = "count -D 1 t:sched:sched_switch"
LIVE_ONLY = ["status", "stacks", "record", COUNT]
NEED_EVENTS = ["snapshot --format perfetto", "snapshot --format schedviz"]
COMMANDS = [
    *LIVE_ONLY,
    *["list", "top", "top --by process", "sched", "why", "diff"],
    *[f"snapshot --kind {kind}" for kind in ("cpu", "offcpu", "wall", "wakeup")],
    *[f"snapshot --format {form}" for form in ("pprof", "speedscope", "html", "rec")],
    *NEED_EVENTS,
]


def milliseconds(command: str, source: list[object], pid: int, runs: int) -> str:
    """Of wall time. stacks, count, why and diff take one program, and the rest all."""
    words = [*command.split(), *source]
    if command == COUNT:
        words = [*command.split(), "-p", pid]
    elif command == "record":
        words += ["-o", "/tmp/true.rec", "--", "true"]
    elif command in ("stacks", "why"):
        words += ["--pid", pid]
    elif command == "diff" and "--from" in source:
        words += ["--pid", pid, "--base-pid", 2 * pid]
    elif command == "diff":
        words += ["--comm", "cc1plus", "--base-at", f"@{time.time()}"]
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        with tempfile.TemporaryFile() as out:
            result = subprocess.run(
                list(map(str, [PROFCTL, *words])), stdout=out, stderr=subprocess.PIPE
            )
        assert result.returncode in (0, 3), result
        times.append((time.perf_counter() - start) * 1000)
    return f"{median(times):,.0f}"


def live(hz: int, threads: int, rounds: int, runs: int) -> list[str]:
    with tempfile.TemporaryDirectory() as name, Profd(Path(name), "--hz", hz) as profd:
        with Process(WORKLOADS / "sleepers", threads, 50000) as sleepers:
            profd.ctl("record", "start", "all")
            for program in [*programs.NATIVE.values(), programs.node][:rounds]:
                program(Path(name))
            start = time.perf_counter()
            profd.ctl("record", "stop", "all", "-o", Path(name, "all.rec"))
            stop = f"{(time.perf_counter() - start) * 1000:,.0f}"
            source: list[object] = ["--socket", profd.socket]
            return [
                *(milliseconds(c, source, sleepers.pid, runs) for c in COMMANDS),
                stop,
            ]


def history(runs: int) -> list[str]:
    with tempfile.TemporaryDirectory() as name:
        generate = [str(BUILD / "tests/bench/busy_host"), name, "16", str(60 * HOURS)]
        subprocess.run(generate, check=True)
        return [
            ""
            if command in LIVE_ONLY + NEED_EVENTS
            else milliseconds(command, ["--from", name], 100, runs)
            for command in COMMANDS
        ]


def main(runs: int) -> None:
    columns = live(49, 4, 1, runs), live(999, 500, 5, runs), [*history(1), ""]
    print_table(
        f"profctl, in ms of wall time; live, the medians of {runs} runs",
        ["command", "one compile", "5 programs at 999 Hz", f"{HOURS} h of 16 CPUs"],
        [list(row) for row in zip([*COMMANDS, "record stop, once"], *columns)],
    )


if __name__ == "__main__":
    main(games.runs_wanted(5))
