"""Each mistake gets one line with its cause and remedy, and costs nothing."""
import re
import shutil

import pytest
from harness import PROFCTL, PROFD, WORKLOADS, run, wait_for, work

AS_NOBODY = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"]


def assert_refused(command, status, *patterns):
    result = run(*command, check=False)
    assert (result.returncode, result.stdout) == (status, ""), result
    assert len(result.stderr.splitlines()) == 1, result.stderr
    for pattern in patterns:
        assert re.search(pattern, result.stderr, re.IGNORECASE), result.stderr


def profd_in(home, program=PROFD):
    places = ["--dir", home / "files", "--socket", home / "socket"]
    return [program, "--config", "/dev/null", *places]


@pytest.fixture
def public(tmp_path):
    """A directory that any user can reach and write, with copies of the programs."""
    for directory in tmp_path.parents[:-2]:
        directory.chmod(0o755)
    tmp_path.chmod(0o777)
    shutil.copy(PROFD, tmp_path)
    shutil.copy(PROFCTL, tmp_path)
    return tmp_path


@pytest.mark.parametrize(
    "flags, patterns",
    [
        (["--hertz", "9"], ["--hertz", "--hz"]),
        (["--hz", "10000"], ["--hz", "10000", "1 to 9999"]),
        (["--window", "60"], ["--window", "1s to 1h"]),
        (["--config", "/missing.conf"], ["/missing.conf", "no such file"]),
    ],
)
def test_a_wrong_flag(tmp_path, flags, patterns):
    assert_refused([*profd_in(tmp_path), *flags], 2, *patterns)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "line, patterns",
    [("hertz = 9", ["'hertz'", "hz, window"]), ("memory = 1M", ["'1M'", "from 32M"])],
)
def test_a_wrong_key_or_value(tmp_path, line, patterns):
    config = tmp_path / "profd.conf"
    config.write_text(f"# mine\nhz = 9\n{line}\n")
    command = [PROFD, "--config", config, "--check-config"]
    assert_refused(command, 2, f"{config}:3", *patterns)


def test_the_checks_pass_here_and_change_nothing(tmp_path):
    checked = run(*profd_in(tmp_path), "--hz", 7, "--check-config")
    assert "hz = 7\n" in checked.stdout
    assert "BTF" in run(*profd_in(tmp_path), "--check-host").stdout
    assert not list(tmp_path.iterdir())


def test_wrong_usage_of_profctl():
    assert_refused([PROFCTL, "snapshoot"], 2, "snapshoot", "snapshot|--help")
    assert_refused([PROFCTL, "snapshot", "--pid", "abc"], 2, "--pid", "abc")


def test_no_daemon(tmp_path):
    socket = tmp_path / "socket"
    assert_refused([PROFCTL, "--socket", socket, "status"], 1, str(socket), "start")


def test_no_such_pid(profd):
    command = [PROFCTL, "--socket", profd.socket, "snapshot", "--pid", 4000000]
    assert_refused(command, 1, "4000000")


def test_a_pid_with_no_samples_says_so(spawn, start_profd):
    sleeper = spawn("cat")
    sleeper.send()
    sleeper.read_line()
    result = start_profd().ctl("snapshot", "--pid", sleeper.pid)
    assert result.stdout == ""
    assert re.search(r"no (\w+ )?samples", result.stderr, re.IGNORECASE)


def test_no_permission_to_ask(start_profd, public):
    profd = start_profd(home=public)
    command = [*AS_NOBODY, public / "profctl", "--socket", profd.socket, "status"]
    assert_refused(command, 1, "permission", "group|sudo|root")


def test_no_permission_to_profile(public):
    command = [*AS_NOBODY, *profd_in(public, public / "profd")]
    assert_refused(command, 1, "root|sudo|CAP_")


def test_an_unwritable_directory(tmp_path, cleanup):
    files = tmp_path / "files"
    files.mkdir()
    run("mount", "-t", "tmpfs", "-o", "ro", "tmpfs", files)
    cleanup.callback(run, "umount", files)
    assert_refused(profd_in(tmp_path), 1, str(files), "read-only", r"\bdir\b")


def test_a_file_in_place_of_the_directory(tmp_path):
    (tmp_path / "files").write_text("mine")
    assert_refused(profd_in(tmp_path), 1, f"{tmp_path}/files", "directory")
    assert (tmp_path / "files").read_text() == "mine"


@pytest.mark.parametrize("shared", ["dir", "socket"])
def test_a_second_profd_leaves_the_first_alone(profd, tmp_path, shared):
    pid = work(WORKLOADS / "shapes", "spin", 100).pid
    before = wait_for("samples", lambda: profd.snapshot("--pid", pid))
    place = getattr(profd, shared)
    command = [*profd_in(tmp_path), f"--{shared}", place]
    assert_refused(command, 1, str(place), "another|already")
    assert profd.snapshot("--pid", pid) == before
