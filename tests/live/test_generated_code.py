"""Perf maps through the daemon, with a JIT whose map the tests write."""
import ctypes
import os
import signal
import time
from pathlib import Path

import pytest
from containers import NOBODY, child_of, container
from harness import HZ, WORKLOADS, Process, wait_for, work
from stacks import assert_mostly, having, in_generated_code, uncut

DRIVEN = WORKLOADS / "driven"
MIB = 1 << 20
# A file time cannot show that a large map was whole at a sample that comes sooner.
TIMESTAMP_TICK_S = 0.05


class Jit:
    def __init__(self, process, contained=False):
        self.process = process
        self.address = int(process.read_line(), 16)
        self.pid = child_of(process.pid) if contained else process.pid
        self.map = Path(f"/proc/{self.pid}/root/tmp/perf-{contained or self.pid:d}.map")

    def line(self, name):
        return f"{self.address:x} 10 {name}\n".encode()

    def append(self, data):
        with self.map.open("ab") as file:
            file.write(data)

    def run(self, caller="first", cpu_ms=100):
        self.process.send(f"{caller} {cpu_ms}\n")
        assert self.process.read_line() == "done"

    def all_stacks(self, profd):
        return in_generated_code(profd.snapshot("--pid", self.pid))

    def stacks(self, profd):
        return uncut(self.all_stacks(profd))


@pytest.fixture
def jit(spawn):
    return Jit(spawn(DRIVEN))


def notes(profd):
    return profd.ctl("status", check=False).stdout


def test_an_address_that_is_reused_before_profd_looks(profd, jit):
    jit.append(jit.line("old"))
    jit.run("first")
    profd.status()
    profd.process.send_signal(signal.SIGSTOP)
    try:
        jit.run("first")
        jit.append(jit.line("new"))
        jit.run("second")
    finally:
        profd.process.send_signal(signal.SIGCONT)
    assert_mostly(
        jit.stacks(profd), r"^_start;.*;main;(first;old|second;new)_\[j\]$", 1
    )


def test_a_map_that_is_rewritten_in_place(profd, jit):
    for caller, name in ("first", "old"), ("second", "new"):
        jit.map.write_bytes(jit.line(name))
        jit.run(caller, 200)
        profd.status()
    stacks = jit.stacks(profd)
    assert_mostly(having(stacks, "old"), "main;first;old", 1)
    assert_mostly(having(stacks, "new"), "main;second;new", 1)
    assert_mostly(stacks, "old|new", 0.9)


def test_bad_lines_are_counted_and_good_ones_used(profd, jit):
    jit.append(b"0x" + jit.line("a;b </script> 7\xe9").replace(b"\xa9\n", b"\r\n"))
    jit.append(b"\n12 34\nzz 10 x\n\0\0\0\n1000 10 " + b"n" * MIB + b"\n")
    jit.append(jit.line("half written")[:-5])
    jit.run()
    assert_mostly(jit.stacks(profd), r"main;first;a.b </script> 7[^;]*_\[j\]$", 1)
    assert profd.status()["names"]["jit_bad_records"] >= 2


@pytest.mark.parametrize("kind", ["a symbolic link", "another user", "not a regular"])
def test_a_map_that_is_not_the_processs_own(profd, jit, tmp_path, kind):
    if kind == "not a regular":
        os.mkfifo(jit.map)
    else:
        secret = tmp_path / "secret" if "link" in kind else jit.map
        secret.write_bytes(jit.line("secret"))
        os.chown(secret, NOBODY, NOBODY)
        if secret != jit.map:
            jit.map.symlink_to(secret)
    jit.run()
    assert_mostly(jit.stacks(profd), r"main;first;\[\w+\]_\[j\]$", 1)
    assert kind in notes(profd) and "secret" not in notes(profd)


def test_two_runtimes_that_are_each_pid_1(profd, spawn, tmp_path):
    (tmp_path / "driven").write_bytes(DRIVEN.read_bytes())
    (tmp_path / "driven").chmod(0o755)
    command = [*container(tmp_path), "setarch", "-R", "./driven"]
    jits = {name: Jit(spawn(*command), contained=True) for name in ("one", "two")}
    assert jits["one"].address == jits["two"].address
    for name, jit in jits.items():
        jit.append(jit.line(name))
        jit.run()
    for name, jit in jits.items():
        assert_mostly(jit.stacks(profd), rf"main;first;{name}_\[j\]$", 1)


def test_code_without_frame_pointers_is_marked(profd, spawn):
    jit = Jit(spawn(DRIVEN, "unlinked"))
    jit.append(jit.line("bare"))
    jit.run(cpu_ms=200)
    assert_mostly(jit.all_stacks(profd), r"^\[truncated\];bare_\[j\]$", 1)
    assert "keep frame pointers" in notes(profd)


def test_many_large_maps_share_one_amount_of_memory(start_profd, spawn):
    """Each would take 2.4 MB, and its code is named by its first line."""
    profd = start_profd("--hz", HZ, "--sched", "off")
    others = "".join(f"{0x10000 + 32 * n:x} 10 f{n}\n" for n in range(80_000)).encode()
    jits = [Jit(spawn(DRIVEN)) for _ in range(12)]
    for number, jit in enumerate(jits):
        jit.append(jit.line(f"hot{number}") + others)
    time.sleep(TIMESTAMP_TICK_S)
    for number, jit in enumerate(jits):
        jit.run(cpu_ms=30)
        if not number:
            before = profd.status()["memory_bytes"]
    assert profd.status()["memory_bytes"] - before < 12 * MIB
    for number, jit in enumerate(jits):
        assert_mostly(jit.all_stacks(profd), rf";hot{number}_\[j\]$", 1)
        jit.map.unlink()


def test_the_first_line_of_a_large_map_names_the_first_sample(profd, jit):
    others = b"".join(b"%x 10 %200d\n" % (0x10000 + 32 * n, n) for n in range(5000))
    jit.append(jit.line("oldest") + others * 80)
    time.sleep(TIMESTAMP_TICK_S)
    jit.run()
    assert_mostly(jit.all_stacks(profd), r";oldest_\[j\]$", 1)
    jit.map.unlink()


def test_filesystems_that_never_answer(start_profd, cleanup):
    profd = start_profd("--hz", HZ)
    devices = [open("/dev/fuse", "r+b", 0) for _ in range(2)]
    program = os.open(DRIVEN, os.O_RDONLY)
    libc = ctypes.CDLL(None)

    def hang_directories():
        assert libc.unshare(0x20000) == 0  # CLONE_NEWNS
        for path, device in zip([b"/tmp", b"/usr/lib/debug"], devices):
            options = f"fd={device.fileno()},rootmode=40000,user_id=0,group_id=0"
            assert libc.mount(b"hung", path, b"fuse", 0, options.encode()) == 0

    options = {"pass_fds": [program], "preexec_fn": hang_directories, "cwd": "/"}
    jit = Jit(cleanup.enter_context(Process(f"/proc/self/fd/{program}", **options)))
    os.close(program)
    for device in devices:
        cleanup.enter_context(device)
    jit.run()
    assert_mostly(jit.stacks(profd), r"main;first;\[\w+\]_\[j\]$", 1)
    wait_for("the remark", lambda: "does not answer" in notes(profd))

    jit.process.finish()
    other = profd.snapshot("--pid", work(WORKLOADS / "generated", 100).pid)
    assert_mostly(uncut(other), r"main;countdown_\[j\]$", 0.8)
