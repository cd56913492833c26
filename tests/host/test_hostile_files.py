"""A user's bad file costs only that user's names, and lends no text to any output."""
import os
import re
import shutil
import struct
from pathlib import Path

import pytest
from containers import AS_NOBODY, NOBODY
from harness import HZ, WORKLOADS, run, work
from outputs import answers_of, files_of, holding
from stacks import assert_mostly, having, in_generated_code, uncut

DRIVEN = WORKLOADS / "driven"
SECTION_HEADER_BYTES, SH_SIZE_AT = 64, 32


def drive(process, caller):
    process.send(f"{caller} 100\n")
    assert process.read_line() == "done"


def assert_others_are_named(profd):
    pid = work(WORKLOADS / "generated", 100).pid
    assert_mostly(uncut(profd.snapshot("--pid", pid)), r"main;countdown_\[j\]$", 0.8)


def test_maps_that_are_not_the_processs_own(start_profd, spawn, tmp_path):
    def foreign(path):
        shutil.copy(secret, path)
        os.chown(path, NOBODY - 1, NOBODY)

    def link(path):
        path.symlink_to(secret)
        os.lchown(path, NOBODY, NOBODY)

    def fifo(path):
        os.mkfifo(path)
        os.chown(path, NOBODY, NOBODY)

    profd = start_profd("--hz", HZ)
    program = shutil.copy(DRIVEN, "/tmp")
    secret = tmp_path / "secret"
    secret.touch(0o600)
    for plant in link, foreign, fifo, lambda path: path.hardlink_to(secret):
        jit = spawn(*AS_NOBODY, program)
        secret.write_text(f"{jit.read_line()} 10 Zq7private\nZq7private, no address\n")
        plant(Path(f"/tmp/perf-{jit.pid}.map"))
        drive(jit, "first")
        stacks = uncut(in_generated_code(profd.snapshot("--pid", jit.pid)))
        assert_mostly(stacks, r"main;first;\[\w+\]_\[j\]$", 1)
    assert_others_are_named(profd)

    answers = answers_of(profd, jit.pid, tmp_path)
    profd.stop()
    outputs = answers | files_of(profd)
    assert {"cpu-rec", "cpu-html", "cpu-pprof"} < holding(outputs, b"countdown")
    assert not holding(outputs, b"Zq7private")


@pytest.mark.parametrize("section", [".symtab", ".strtab", ".eh_frame", ".text"])
def test_a_section_of_an_absurd_size(profd, tmp_path, section):
    program = Path(shutil.copy(WORKLOADS / "shapes", tmp_path))
    listing = run("readelf", "--section-headers", program).stdout
    table = int(re.findall(r"offset (0x\w+)", listing)[0], 16)
    number = int(re.findall(rf"(\d+)\] {section} ", listing)[0])
    with program.open("r+b") as file:
        file.seek(table + number * SECTION_HEADER_BYTES + SH_SIZE_AT)
        file.write(struct.pack("<Q", 24 << 56))
    assert profd.snapshot("--pid", work(program, "spin", 100).pid).total() > HZ / 20
    assert_others_are_named(profd)


def test_a_program_that_is_truncated_while_its_symbols_are_in_use(
    profd, spawn, tmp_path
):
    """Only a program that was started through its loader can be written to."""
    program = tmp_path / "cut"
    padding = f"--add-section=.padding={WORKLOADS / 'shapes'}"
    run("objcopy", padding, DRIVEN, program)
    listing = run("readelf", "--wide", "--segments", "--sections", program).stdout
    [loader] = re.findall(r"interpreter: (.*)\]", listing)
    [padding_at] = re.findall(r"\.padding +\w+ +\w+ (\w+)", listing)
    process = spawn(loader, program)
    process.read_line()
    drive(process, "first")
    assert having(profd.snapshot("--pid", process.pid), "first")

    os.truncate(program, int(padding_at, 16))
    drive(process, "second")
    assert having(profd.snapshot("--pid", process.pid), "[cut+0x")
    assert "cut was overwritten" in profd.ctl("status", check=False).stdout
    assert_others_are_named(profd)
