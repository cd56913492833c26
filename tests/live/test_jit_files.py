"""The JIT readers and the JVM request, against real runtimes and without the daemon."""
import os
import shutil
import signal
import socket
import struct
from pathlib import Path

import pytest
from harness import FIXTURES, run, wait_for

PROBE = FIXTURES / "jit_probe"
SCRIPT = "function hot(x) { return x * 31 | 0 }; for (let i = 0; i < 1e7; i++) hot(i)"
NOBODY = 65534


def map_entries(path):
    for line in path.read_text().splitlines():
        start, size, name = line.split(" ", 2)
        yield int(start, 16), int(size, 16), name


def dump_entries(path):
    data, at = path.read_bytes(), 40
    while at < len(data):
        kind, total = struct.unpack_from("II", data, at)
        if kind == 0:
            name = data[at + 56 : data.index(0, at + 56)].decode()
            yield *struct.unpack_from("QQ", data, at + 32), name
        at += total


def assert_named(entries, wanted, *probe):
    """Asks for the last byte of every entry."""
    entries = [entry for entry in entries if entry[1]]
    assert any(wanted in name for _, _, name in entries)
    addresses = [start + size - 1 for start, size, _ in entries]
    expected = [
        next(name for start, size, name in entries[::-1] if 0 <= at - start < size)
        for at in addresses
    ]
    asked = "".join(f"{address:x}\n" for address in addresses)
    answer = run(PROBE, "names", *probe, input=asked).stdout.splitlines()
    assert answer == [*expected, "0 bad; fine"]


def test_node_map_and_dump(spawn, tmp_path):
    flags = ["--perf-basic-prof", "--perf-prof", "--always-sparkplug"]
    node = spawn("node", *flags, "-e", SCRIPT, cwd=tmp_path)
    pid = node.finish().pid
    entries = map_entries(Path(f"/tmp/perf-{pid}.map"))
    assert_named(entries, "^hot", os.getpid(), pid, 0)
    dump = tmp_path / f"jit-{pid}.dump"
    assert_named(dump_entries(dump), "^hot", os.getpid(), pid, 0, dump)


class Target:
    def __init__(self, process, pid):
        self.process, self.pid = process, pid
        lines = Path(f"/proc/{pid}/status").read_text().splitlines()
        status = {line.split(":")[0]: line.split()[1:] for line in lines}
        self.ids = [pid, status["NSpid"][-1], status["Uid"][1], status["Gid"][1]]
        self.tmp = Path(f"/proc/{pid}/root/tmp")
        self.map = self.tmp / f"perf-{self.ids[1]}.map"
        self.socket = self.tmp / f".java_pid{self.ids[1]}"

    def attach(self, timeout_ms=60_000):
        """Returns the error, which is empty on success."""
        result = run(PROBE, "attach", *self.ids, timeout_ms, check=False)
        assert result.returncode == bool(result.stdout), result
        assert not (self.tmp / f".attach_pid{self.ids[1]}").exists()
        return result.stdout

    def assert_undisturbed(self):
        """It lives, and has printed no thread dump."""
        assert self.process.finish().output == ""


@pytest.fixture
def start_jvm(spawn):
    """The class is found through the working directory, which any user may read."""

    def start(*flags, under=(), **options):
        command = [
            *under,
            "java",
            "-Xbatch",
            *flags,
            "-cp",
            "/proc/self/cwd",
            "Waiting",
        ]
        process = spawn(*command, cwd=home, **options)
        assert process.read_line() == "ready"
        children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text()
        return Target(process, int(children or process.pid))

    home = Path("/tmp/classes")
    home.mkdir(exist_ok=True)
    shutil.copy(FIXTURES / "Waiting.class", home)
    return start


AS_NOBODY = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
CONTAINER = ["unshare", "--pid", "--kill-child", "--mount-proc"]
OWN_TMP = ["sh", "-c", 'mount -t tmpfs tmpfs /tmp && exec "$@"', "sh"]


@pytest.mark.parametrize(
    "flags, under",
    [
        ([], []),
        (["-Xrs"], []),
        (["-XX:-UsePerfData"], AS_NOBODY),
        ([], [*CONTAINER, *OWN_TMP, *AS_NOBODY]),
        ([], [*AS_NOBODY, *CONTAINER, "--map-root-user", *OWN_TMP]),
    ],
    ids=["plain", "no signals", "another user", "container", "rootless container"],
)
def test_a_jvm_writes_its_map_on_each_request(start_jvm, flags, under):
    jvm = start_jvm(*flags, under=under)
    assert jvm.attach() == ""
    jvm.map.unlink()
    assert jvm.attach() == ""
    assert_named(map_entries(jvm.map), "Waiting.hot", *jvm.ids[:3])
    jvm.assert_undisturbed()


@pytest.mark.parametrize("counters", [True, False])
def test_a_jvm_that_forbids_attaching_is_not_signalled(start_jvm, tmp_path, counters):
    flags = ["-XX:+DisableAttachMechanism", "-XX:-UsePerfData"]
    if counters:
        (tmp_path / "flags").write_text(flags[0])
        flags = [f"@{tmp_path}/flags"]
    jvm = start_jvm(*flags)
    assert "DisableAttachMechanism" in jvm.attach()
    jvm.assert_undisturbed()


def test_a_jvm_without_a_handler_is_not_signalled(start_jvm):
    jvm = start_jvm("-Xrs")
    jvm.socket.unlink()
    assert "takes no signal" in jvm.attach()
    jvm.assert_undisturbed()


def test_other_programs_are_not_signalled(spawn):
    library = Path(shutil.which("java")).resolve().parents[1] / "lib/server/libjvm.so"
    for preload, why in ("", "is not a JVM"), (str(library), "takes no signal"):
        cat = spawn("cat", env={**os.environ, "LD_PRELOAD": preload})
        cat.send()
        cat.read_line()
        target = Target(cat, cat.pid)
        assert why in target.attach()
        target.assert_undisturbed()


def test_a_stopped_jvm_is_left_alone_or_times_out(start_jvm):
    jvm = start_jvm()
    for why in "is stopped", "did not answer in time":
        jvm.process.send_signal(signal.SIGSTOP)
        os.waitpid(jvm.pid, os.WUNTRACED)
        assert why in jvm.attach(timeout_ms=100)
        jvm.process.send_signal(signal.SIGCONT)
        wait_for("the JVM to answer", lambda: jvm.attach() == "")
    jvm.assert_undisturbed()


def test_what_others_put_in_tmp_is_refused(start_jvm):
    jvm = start_jvm()
    os.mkfifo(jvm.map)
    assert "not a regular file" in jvm.attach()
    jvm.map.unlink()
    with socket.socket(socket.AF_UNIX) as other:
        other.bind(str(jvm.socket))
        other.listen()
        assert "another process listens" in jvm.attach()
        os.chown(jvm.socket, NOBODY, NOBODY)
        assert "is not its socket" in jvm.attach()
    os.chown(jvm.socket, 0, 0)
    assert jvm.attach() == ""
    jvm.assert_undisturbed()
