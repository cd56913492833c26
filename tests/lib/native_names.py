"""Asks the ELF reader for names, and binutils for where things are."""
import os
import re
import subprocess
from collections import namedtuple
from pathlib import Path

FIXTURES = Path(os.environ["PROFD_BUILD"]) / "tests/fixtures"

Frame = namedtuple("Frame", "function file line")
Name = namedtuple("Name", "start frames")
Section = namedtuple("Section", "address offset size")
Answer = namedtuple("Answer", "names notes")


def run(*words: object, text: str = "") -> str:
    command = [str(word) for word in words]
    return subprocess.run(
        command, input=text, stdout=subprocess.PIPE, text=True, check=True
    ).stdout


def sections(path: Path) -> dict[str, Section]:
    rows = re.findall(
        r"\] (\S+) +\S+ +(\w{16}) (\w+) (\w+)", run("readelf", "-SW", path)
    )
    return {name: Section(*(int(n, 16) for n in numbers)) for name, *numbers in rows}


def symbol_offsets(path: Path) -> dict[str, int]:
    """Each code symbol's offset in the file."""
    places = sections(path)
    rows = re.findall(
        r"^(\w{16}) .{7} (\S+)\t.* (\S+)$", run("objdump", "-t", path), re.M
    )
    return {
        name: int(address, 16) - places[section].address + places[section].offset
        for address, section, name in rows
        if section in places
    }


def parse_name(line: str) -> Name:
    start, *fields = line.split("\t")
    triples = zip(fields[::3], fields[1::3], map(int, fields[2::3]))
    return Name(int(start, 16), [Frame(*triple) for triple in triples])


def ask(path: Path, offsets: list[int], root: object = None, mib: int = 16) -> Answer:
    """The names, and the notes: remark, error, cpu_ms and peak_kib."""
    command = [FIXTURES / "print_names", path, mib] + ([root] if root else [])
    done = subprocess.run(
        [str(word) for word in command],
        input="".join(f"{offset:x}\n" for offset in offsets),
        capture_output=True,
        text=True,
    )
    assert done.returncode in (0, 1), done.stderr
    notes = dict(line.split(" ", 1) for line in done.stderr.splitlines())
    return Answer([parse_name(line) for line in done.stdout.splitlines()], notes)
