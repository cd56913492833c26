"""Reads exports through the real go tool pprof, speedscope and flamegraph.pl."""
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import CHECKOUT, FIXTURES, FLAMEGRAPH, Stack, run


@dataclass
class PprofSample:
    values: list[int]
    stack: Stack  # outermost first, each frame as "NAME FILE:LINE"
    labels: str

    @property
    def tid(self) -> int:
        return int(re.findall(r"tid:\[(\d+)", self.labels)[-1])


def pprof(*arguments: object) -> str:
    return run("go", "tool", "pprof", *arguments).stdout


def pprof_samples(path: Path) -> list[PprofSample]:
    _, samples, locations, _ = re.split(
        r"^(?:Samples:\n.*|Locations|Mappings)\n", pprof("-raw", path), flags=re.M
    )
    frames: dict[str, list[str]] = {}
    for line in locations.split("\n")[:-1]:
        if head := re.match(r" *(\d+): 0x\w+ (M=\d+ )?", line):
            inlined = frames[head[1]] = []
            line = line[head.end() :]
        inlined.append(line.strip().rsplit(" s=", 1)[0])
    found = []
    for line in samples.split("\n")[:-1]:
        if head := re.fullmatch(r"([ \d]+):([ \d]+)", line):
            stack = [frame for id in head[2].split() for frame in frames[id]]
            values = [int(value) for value in head[1].split()]
            found.append(PprofSample(values, tuple(reversed(stack)), ""))
        else:
            found[-1].labels += line
    return found


def speedscope(*paths: Path) -> list[Any]:
    """For each file its profiles, each with a name, a total and samples."""
    bundle = FIXTURES / "speedscope.js"
    output = run("node", CHECKOUT / "tests/lib/speedscope.js", bundle, *paths).stdout
    return [json.loads(line) for line in output.split("\n")[:-1]]


def flamegraph_total(path: Path) -> int:
    result = run("perl", FLAMEGRAPH, path, errors="replace")
    assert not result.stderr
    return int(re.findall(r"<title>all \(([\d,]+) ", result.stdout)[0].replace(",", ""))
