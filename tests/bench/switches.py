"""What each tracer adds to a context switch, in a pipe ping-pong on one CPU.

Usage: switches.py [RUNS]
"""
import json
import re
import signal
import sys
from pathlib import Path
from statistics import median

from harness import BUILD, CHECKOUT, WORKLOADS, Process, Profd, run
from tables import print_table

PINGPONG = [WORKLOADS / "pingpong", 300000]
Figures = dict[str, float]


def play(game: Process) -> Figures:
    switches, cpu_ns = map(int, game.finish().output.split())
    return {"switches": switches, "ns": cpu_ns / switches}


def untraced() -> Figures:
    with Process(*PINGPONG) as game:
        return play(game)


def empty_programs() -> Figures:
    bench = BUILD / "tests/bench"
    with Process(bench / "attach", bench / "empty.bpf.o") as tracer:
        assert tracer.read_line() == "attached"
        return untraced()


def runqlat() -> Figures:
    with Process(*PINGPONG) as game:
        with Process("stdbuf", "-oL", "/usr/sbin/runqlat", "-p", game.pid) as tracer:
            assert tracer.read_line().startswith("Tracing")
            figures = play(game)
            tracer.send_signal(signal.SIGINT)
            counts = re.findall(r"-> \d+\s+: (\d+)", tracer.finish().output)
    # Its filter takes pids of the first namespace, and a filter that misses is cheap.
    seen = sum(map(int, counts)) / figures["switches"]
    assert seen > 0.9, f"runqlat saw {seen:.0%} of the switches; is this a container?"
    return figures


def profd_in_this_namespace() -> Figures:
    with Profd(Path("/tmp/profd")) as daemon:
        before = daemon.status()
        figures = untraced()
        after = daemon.status()
    events = after["sched"]["events"] - before["sched"]["events"]
    daemon_ns = (after["cpu_seconds"] - before["cpu_seconds"]) * 1e9
    lost = after["sched"]["lost"]
    return {**figures, "events": events, "lost": lost, "daemon_ns": daemon_ns / events}


def profd() -> Figures:
    isolated = run(CHECKOUT / "tests/isolate", sys.executable, __file__, "--profd")
    return dict(json.loads(isolated.stdout))


def compare(runs: int) -> None:
    tracers = [untraced, empty_programs, runqlat, profd]
    rounds = [{tracer: tracer() for tracer in tracers} for _ in range(runs)]
    # Differences within a round, since the machine's speed drifts between them.
    added = {t: [r[t]["ns"] - r[untraced]["ns"] for r in rounds] for t in tracers}
    print_table(
        f"CPU time per context switch, medians of {runs} alternating runs",
        ["tracer", "ns", "added ns", "range", "against runqlat"],
        [
            [
                tracer.__name__.replace("_", " "),
                f"{median(r[tracer]['ns'] for r in rounds):.0f}",
                f"{median(added[tracer]):.0f}",
                f"{min(added[tracer]):.0f} to {max(added[tracer]):.0f}",
                f"{median(added[tracer]) / median(added[runqlat]):.2f}",
            ]
            for tracer in tracers
        ],
    )
    ours = [r[profd] for r in rounds]
    print(
        f"profd kept {sum(r['events'] for r in ours):,} events and lost "
        f"{sum(r['lost'] for r in ours):,}. The daemon spent "
        f"{median(r['daemon_ns'] for r in ours):.0f} ns on each.\n"
        "Targets: at most 0.50 against runqlat, and none lost."
    )


if __name__ == "__main__":
    if sys.argv[1:] == ["--profd"]:
        print(json.dumps(profd_in_this_namespace()))
    else:
        compare(int(sys.argv[1]) if sys.argv[1:] else 9)
