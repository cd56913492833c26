"""Who may use the socket, and what no client can do to the daemon or to another."""
import fcntl
import json
import os
import resource
import shutil
import socket
from contextlib import suppress

import pytest
from containers import NOBODY
from harness import PATIENCE, PROFCTL, WORKLOADS, Profd, run, wait_for, work
from stacks import having

READERS = 4242
MEMBER = [f"--reuid={NOBODY}", f"--regid={NOBODY}", f"--groups=7,{READERS}"]
PRIMARY_MEMBER = [f"--reuid={NOBODY}", f"--regid={READERS}", "--clear-groups"]
STRANGER = [f"--reuid={NOBODY}", f"--regid={NOBODY}", "--groups=7"]
ASK = """
import socket, sys
with socket.socket(socket.AF_UNIX) as daemon:
    daemon.connect(sys.argv[1])
    daemon.sendall(sys.argv[2].encode())
    reply, fds, *_ = socket.recv_fds(daemon, 4096, 8)
    print(len(fds), reply.decode())
"""


@pytest.fixture(scope="module")
def profd(tmp_path_factory):
    """Only the daemon's own check stands between a stranger and this socket."""
    home = tmp_path_factory.mktemp("profd")
    for directory in home, *home.parents[:-2]:
        directory.chmod(0o755)
    shutil.copy(PROFCTL, home)
    with Profd(home) as daemon:
        os.chown(daemon.socket, -1, READERS)
        daemon.socket.chmod(0o666)
        yield daemon


def request(command, **fields):
    return json.dumps({"protocol": 1, "command": command, **fields}) + "\n"


def ctl_as(user, profd, *words):
    program = [profd.socket.with_name("profctl"), "--socket", profd.socket]
    return run("setpriv", *user, *program, *words, check=False)


def ask_as(user, profd, line):
    asker = ["/usr/bin/python3", "-I", "-c", ASK]
    return run("setpriv", *user, *asker, profd.socket, line).stdout


def connect(profd, cleanup, sent):
    client = cleanup.enter_context(socket.socket(socket.AF_UNIX))
    client.connect(str(profd.socket))
    client.settimeout(PATIENCE)
    client.sendall(sent.encode())
    return client


def descriptors(profd):
    return len(os.listdir(f"/proc/{profd.process.pid}/fd"))


@pytest.mark.parametrize("user", [MEMBER, PRIMARY_MEMBER], ids=["extra", "primary"])
def test_a_member_reads(profd, user):
    pid = work(WORKLOADS / "shapes", "spin", 200).pid
    profd.snapshot()
    assert ";leaf " in ctl_as(user, profd, "snapshot", "--pid", pid).stdout


def test_a_stranger_gets_nothing_whatever_the_sockets_mode(profd):
    refused = ctl_as(STRANGER, profd, "status")
    assert (refused.returncode, refused.stdout) == (1, "")
    assert refused.stderr.endswith("run as root, or join the group profd\n")
    for line in request("windows", until_ns=1 << 62), request("events"):
        assert ask_as(STRANGER, profd, line).startswith('0 {"error":"no permission')


@pytest.mark.parametrize("command", ["probes", "jvm-attach"])
def test_only_root_attaches(profd, command):
    line = request(command, id=1, duration_ns=1)
    for user in MEMBER, [*MEMBER, "unshare", "--map-root-user"]:
        assert ask_as(user, profd, line).startswith('0 {"error":"only root')


def test_an_export_is_written_with_the_clients_own_rights(profd):
    target = profd.socket.with_name("export")
    result = ctl_as(MEMBER, profd, "snapshot", "-o", target)
    assert result.returncode == 1 and "Permission denied" in result.stderr
    assert not target.exists()


def test_a_client_cannot_change_a_recording(start_profd, cleanup):
    profd = start_profd("--window", "1s")
    wait_for("a published window", profd.windows)
    client = connect(profd, cleanup, request("windows", until_ns=1 << 62))
    _, fds, *_ = socket.recv_fds(client, 4096, 8)
    assert fds
    for fd in fds:
        cleanup.callback(os.close, fd)
        is_private_copy = os.readlink(f"/proc/self/fd/{fd}").startswith("/memfd:")
        access = fcntl.fcntl(fd, fcntl.F_GETFL) & os.O_ACCMODE
        assert is_private_copy or access == os.O_RDONLY


def test_a_crowd_of_bad_clients_holds_up_nobody(profd, cleanup):
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    never_read = [request("status"), request("windows", until_ns=1 << 62)]
    habits = ["", '{"comm', "[" * 2000, *never_read, request("events")]
    before = descriptors(profd)
    for sent in habits * 300:
        with suppress(BrokenPipeError):  # it had to make room already
            connect(profd, cleanup, sent)
    pid = work(WORKLOADS / "shapes", "spin", 200).pid
    assert having(profd.snapshot("--pid", pid), "leaf")
    assert descriptors(profd) < before + 200

    silent = connect(profd, cleanup, "")
    assert silent.recv(1) == b""
    wait_for("the crowd to be gone", lambda: descriptors(profd) < before + 20)


def test_both_programs_say_that_only_a_pid_namespace_is_seen(profd):
    assert "in this PID namespace only" in profd.log.read_text()
    assert "only its PID namespace" in profd.ctl("status", check=False).stdout
