"""The installed service, under systemd."""
import grp
import os
import re
import signal
from pathlib import Path

import metrics
import pytest
from harness import (
    CHECKOUT,
    PROFCTL,
    PROFD,
    WORKLOADS,
    Client,
    parse_folded,
    run,
    wait_for,
)
from pyroscope import Pyroscope
from stacks import count, whole_share

pytestmark = pytest.mark.guest

AS_NOBODY = ["setpriv", "--reuid=nobody", "--regid=nogroup"]


def unit_property(name):
    return run("systemctl", "show", "profd", "--value", "-p", name).stdout.strip()


def journal():
    return run("journalctl", "-u", "profd", "-o", "cat").stdout


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    # Only the programs: over 9p, make is slow to read what each object depends on.
    built = tmp_path_factory.mktemp("build")
    run("cp", PROFD, PROFCTL, f"{PROFCTL}-push", built)
    make = ["make", "-C", CHECKOUT, f"BUILD={built}", "--assume-old=all"]
    run(*make, "install")
    yield
    run(*make, "uninstall")
    assert unit_property("LoadState") == "not-found"


@pytest.fixture
def service(installed):
    """Started if need be. The tests follow one service through its life."""
    result = run("systemctl", "start", "profd", check=False)
    assert result.returncode == 0, journal()
    return Client()


def test_a_member_of_the_group_gets_named_stacks(service, spawn, tmp_path):
    # Another user's program that is only reachable through its own mount namespace.
    script = f"""mount -t tmpfs tmpfs /mnt; cp {WORKLOADS}/shapes /mnt
        exec {' '.join(AS_NOBODY)} --clear-groups /mnt/shapes system_call 1500"""
    wait_for("it to catch up", lambda: "behind" not in service.ctl("top").stderr)
    pid = spawn("unshare", "--mount", "sh", "-ec", script).finish().pid

    wait_for("it to catch up", lambda: "behind" not in service.ctl("top").stderr)
    member = [*AS_NOBODY, "--groups=profd"]
    profile = parse_folded(run(*member, "profctl", "snapshot", "--pid", pid).stdout)
    named = r"^shapes;_start;.*;main;system_call;.*sys_getrandom_\[k\]"
    assert count(profile, lambda s: re.search(named, ";".join(s))) > 10, profile
    assert whole_share(profile) > 0.9, profile

    stranger = run(*AS_NOBODY, "--clear-groups", "profctl", "status", check=False)
    assert stranger.returncode == 1 and "group" in stranger.stderr


def test_the_unit_lets_perf_maps_be_read(service, spawn):
    pid = spawn(WORKLOADS / "generated", 1000).finish().pid
    profile = service.snapshot("--pid", pid)
    assert count(profile, lambda stack: "countdown_[j]" in stack) > 10, profile


def test_reload_applies_a_drop_in_and_refuses_a_wrong_one(service):
    pid = unit_property("MainPID")
    drop_in = Path("/etc/profd/conf.d/test.conf")
    drop_in.write_text("hz = fast\n")
    assert run("systemctl", "reload", "profd", check=False).returncode != 0
    wait_for("the cause", lambda: "test.conf:1: hz: 'fast'" in journal())

    drop_in.write_text("hz = 29\nwindow = 1s\n")
    run("systemctl", "reload", "profd")
    wait_for("the new rate", lambda: any(w["hz"] == 29 for w in service.windows()))
    drop_in.unlink()
    assert unit_property("MainPID") == pid

    [meta, *_] = service.files(".meta.json")
    assert meta.stat().st_gid == grp.getgrnam("profd").gr_gid
    run(*AS_NOBODY, "--groups=profd", "cat", meta)


def test_metrics_reach_the_collectors_directory(service, spawn):
    file = Path("/var/lib/node_exporter/textfile_collector/profd.prom")
    run("install", "-d", "-o", "nobody", file.parent)
    drop_in = Path("/etc/profd/conf.d/test.conf")
    drop_in.write_text(f"metrics-file = {file}\n")
    run("systemctl", "restart", "profd")
    drop_in.unlink()

    cgroups = Path("/sys/fs/cgroup")
    (cgroups / "cgroup.subtree_control").write_text("+cpu")
    held = cgroups / 'a"b\\x2d\udcff.service'
    held.mkdir()
    (held / "cpu.max").write_text("20000 100000")
    spin = [WORKLOADS / "shapes", "spin", 300]
    usage = spawn(*spin, preexec_fn=lambda: (held / "cgroup.procs").write_text("0"))
    pid = usage.finish().pid
    run("systemctl", "stop", "profd")

    unit = 'a"b\\x2d\ufffd.service'
    threads = service.report("sched", "--from", service.dir, "--pid", pid)["threads"]
    found = metrics.parse(file.read_text())
    run_ns, throttled_ns = threads[0]["run_ns"], threads[0]["throttled_ns"]
    # The process ran a little before it joined the cgroup.
    assert run_ns / 2 < metrics.total_ns(found, metrics.CPU, unit=unit) <= run_ns
    assert metrics.total_ns(found, metrics.THROTTLED, unit=unit) == throttled_ns > 0


def test_the_push_unit_sends_the_windows(service):
    assert run("systemctl", "is-enabled", "profd-push.timer", check=False).returncode
    token = Path("/etc/profd/token")
    token.write_text("s3cret")
    run("chown", "root:profd-push", token)
    token.chmod(0o640)
    with Pyroscope() as server:
        settings = f"url = {server.url}\ncredentials-file = {token}\n"
        Path("/etc/profd/push.conf").write_text(settings)
        result = run("systemctl", "start", "profd-push", check=False)
        assert result.returncode == 0, run("journalctl", "-u", "profd-push").stdout
        assert server.samples_kept() > 0
        assert server.requests[0].headers["Authorization"] == "Bearer s3cret"
    run("systemctl", "start", "profd-push.timer")


def test_the_watchdog_is_fed_and_replaces_a_hung_daemon(service):
    run("mkdir", "/run/systemd/system/profd.service.d")
    override = Path("/run/systemd/system/profd.service.d/test.conf")
    override.write_text("[Service]\nWatchdogSec=6s\nTimeoutAbortSec=1s\nRestartSec=0\n")
    run("systemctl", "daemon-reload")
    run("systemctl", "restart", "profd")
    pid = unit_property("MainPID")
    pings = set()

    def has_pinged_twice():
        pings.add(unit_property("WatchdogTimestampMonotonic"))
        return len(pings) > 2

    wait_for("pings", has_pinged_twice)
    assert unit_property("MainPID") == pid

    # The replacement also shows that neither a group nor a configuration is needed.
    run("groupdel", "profd")
    Path("/etc/profd/profd.conf").unlink()
    os.kill(int(pid), signal.SIGSTOP)
    wait_for("a restart", lambda: unit_property("NRestarts") == "1")
    run("systemctl", "start", "profd")
    assert "Watchdog timeout" in journal()
    assert service.status()["stack_map"]["capacity"] >= 1024
    assert service.socket.stat().st_gid == 0


def test_stopping_publishes_the_open_window(service, spawn):
    pid = spawn(WORKLOADS / "shapes", "spin", 1000).finish().pid
    run("systemctl", "stop", "profd")
    assert unit_property("Result") == "success"
    assert not service.socket.exists()
    folded = run("profctl", "snapshot", "--from", service.dir, "--pid", pid).stdout
    assert count(parse_folded(folded), lambda stack: "leaf" in stack) > 10
