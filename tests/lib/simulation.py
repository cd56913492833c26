"""Recordings of a simulated scheduler, and the facts that they hold."""
import subprocess
from dataclasses import astuple, dataclass
from pathlib import Path

from harness import FIXTURES

GAPS, SILENCE, HOLE, UNTRACED = 1, 2, 4, 8
SECOND = 10**9
# The three windows start here on their own clock. Add these for the other clocks.
START, BOOTTIME, REALTIME = 10 * SECOND, 1000 * SECOND, 1800000000 * SECOND


@dataclass
class Fact:
    """`rest` is a stack's functions, outermost first, or a CPU."""

    kind: str
    tid: int
    time: int
    ns: int
    rest: tuple[int, ...]


@dataclass
class Simulation:
    seed: int
    cpus: int = 4
    threads: int = 8
    stacks: int = 60
    steps: int = 300
    sample_percent: int = 30
    flaws: int = 0

    def command(self, directory: Path) -> list[str]:
        return list(map(str, (FIXTURES / "simulate", directory, *astuple(self))))

    def record(self, directory: Path) -> list[Fact]:
        facts = []
        for line in subprocess.check_output(self.command(directory)).splitlines():
            kind, *words = line.split()
            tid, time, ns, *rest = map(int, words)
            facts.append(Fact(kind.decode(), tid, time, ns, tuple(reversed(rest))))
        return facts
