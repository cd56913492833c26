"""What profd sees and must not pass on reaches no file and no answer."""
import os
import re
import resource
import signal
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from harness import HZ, WORKLOADS, Process, Profd, wait_for
from outputs import answers_of, chunks, files_of, holding, unpack

SECRETS = {"stack": "Zq7stack", "environment": "Zq7envir", "arguments": "Zq7argum"}
ON_ONE_CPU = ["taskset", "-c", max(os.sched_getaffinity(0))]
IN_PYTHON = """
import time
def keep_secret(secret):
    while time.process_time() < 0.3: pass
    print("done", flush=True)
    input()
keep_secret(input())
"""
LOCATIONS = 20
KERNEL_HALF = range(0xFFFF << 48, (1 << 64) - (1 << 24))


def varint(number):
    groups = [number >> shift & 127 for shift in range(0, number.bit_length(), 7)]
    return bytes([*(group | 128 for group in groups[:-1]), groups[-1]])


def number_of(groups):
    return sum((byte & 127) << 7 * i for i, byte in enumerate(groups))


def signed_offsets(data):
    """As a signed number, a kernel address is as short as many a harmless one."""
    locations = b"".join(payload for kind, payload in chunks(data) if kind == LOCATIONS)
    numbers = map(number_of, re.findall(rb"[\x80-\xff]*[\x00-\x7f]", locations))
    return [(n >> 1 ^ -(n & 1)) % (1 << 64) for n in numbers]


def spellings(word):
    """A word of memory, as text, or taken for a number."""
    number = int.from_bytes(word, "little")
    as_text = [word, word.hex().encode(), b"%x" % number, b"%d" % number]
    return [*as_text, varint(number), varint(2 * number)]


def kernel_addresses(data, text):
    """Bytes that only happen to start with ones are ruled out by the kernel's text."""
    found = [
        int(n, 16) for n in re.findall(rb"(?i)\b(?:0x)?(ffff[0-9a-f]{12})\b", data)
    ]
    found += [int(n) for n in re.findall(rb"\b18446\d{15}\b", data)]
    found += map(number_of, re.findall(rb"[\x80-\xff]{7}\xff\xff\x01", data))
    found += signed_offsets(data)
    words = re.findall(rb"(?s)(?=(.{6}\xff\xff))", data)
    raw = [int.from_bytes(word, "little") for word in words]
    return [n for n in found if n in KERNEL_HALF] + [n for n in raw if n in text]


def unfinished(profd):
    with suppress(FileNotFoundError):
        return b"".join(unpack(path.read_bytes()) for path in profd.dir.glob(".*"))


@pytest.fixture(scope="module")
def outputs(tmp_path_factory):
    scratch = tmp_path_factory.mktemp("answers")
    flags = ["--hz", HZ, "--window", "1h", "--trigger-wait", "1ms"]
    options = {"env": {**os.environ, "TOKEN": SECRETS["environment"]}}
    native = [*ON_ONE_CPU, WORKLOADS / "secrets", 300, SECRETS["arguments"]]
    python = [*ON_ONE_CPU, sys.executable, "-c", IN_PYTHON, SECRETS["arguments"]]
    with (
        Process(*native, **options) as earlier,
        Profd(tmp_path_factory.mktemp("profd"), *flags) as profd,
        Process(*native, **options) as later,
        Process(*python, **options) as interpreted,
    ):
        for process in earlier, later, interpreted:
            process.send(SECRETS["stack"] + "\n")
        for process in earlier, later, interpreted:
            assert process.read_line() == "done"
        wait_for("an incident", lambda: profd.report("list")["incidents"])
        found = answers_of(profd, later.pid, scratch)
        found["the open window"] = wait_for(
            "the open window", lambda: unfinished(profd)
        )
    return found | files_of(profd)


@pytest.mark.parametrize("name", [b"keep_secret", b"getrandom"])
def test_the_search_sees_into_every_kind_of_output(outputs, name):
    found = " ".join(holding(outputs, name))
    forms = "folded pprof speedscope perfetto html rec".split()
    for kind in "the open window", ".cpu.folded.gz", *(f"cpu-{form}" for form in forms):
        assert kind in found
    assert re.search(r"files/\w\S*Z\.rec", found)
    assert any("incidents/" in name for name in holding(outputs, b"secrets"))
    assert "cpu-schedviz" in holding(outputs, b"secrets")


@pytest.mark.parametrize("place", SECRETS)
def test_nothing_of_a_processs(outputs, place):
    for spelling in spellings(SECRETS[place].encode()):
        assert not holding(outputs, spelling), spelling


def test_no_kernel_address(outputs):
    symbols = Path("/proc/kallsyms").read_text()
    ends = re.findall(r"(?m)^(\w+) \w _[se]text$", symbols)
    text = range(*(int(address, 16) for address in ends))
    example = text.start + 0x1234
    for planted in b"%#x" % example, b"%d" % example, varint(example):
        assert kernel_addresses(b" " + planted, text) == [example]
    assert holding(outputs, b"getrandom_[k]")
    for name, data in outputs.items():
        assert not kernel_addresses(data, text), name


def test_a_crash_leaves_no_core(start_profd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with start_profd().process as process:
        resource.prlimit(process.pid, resource.RLIMIT_CORE, (1 << 30, 1 << 30))
        process.send_signal(signal.SIGABRT)
        ending = os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
    assert (ending.si_code, ending.si_status) == (os.CLD_KILLED, signal.SIGABRT)
