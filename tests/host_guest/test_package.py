"""The package from installation to purge, and what its unit allows. In this order."""
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from containers import AS_NOBODY, NOBODY, child_of, container
from harness import BUILD, FIXTURES, WORKLOADS, Client, run, wait_for
from stacks import count

SERVICE = Client()
CONFIG = Path("/etc/profd/profd.conf")
SCOPE = Path("/etc/profd/conf.d/test.conf")
CGROUP = Path("/sys/fs/cgroup/profiled")
DROP_IN = Path("/run/systemd/system/profd.service.d/test.conf")
CAPABILITIES = "dac_override kill setgid setuid sys_ptrace sys_admin syslog".split()
NARROWER = "CAP_BPF CAP_PERFMON CAP_CHECKPOINT_RESTORE"


def dpkg(*words):
    """With a database of its own, since the machine's takes minutes to read here."""
    database = Path("/var/lib/dpkg-test")
    (database / "updates").mkdir(parents=True, exist_ok=True)
    # An image may have been made to start no services, and to keep no manuals.
    Path("/usr/sbin/policy-rc.d").unlink(missing_ok=True)
    options = [f"--admindir={database}", "--force-depends", "--path-include=*"]
    subprocess.run(["dpkg", *options, *words], check=True)


def unit_property(name, unit="profd"):
    return run("systemctl", "show", unit, "--value", "-p", name).stdout.strip()


def restart_with(*settings):
    DROP_IN.parent.mkdir(exist_ok=True)
    DROP_IN.write_text("\n".join(["[Service]", "Restart=no", *settings, ""]))
    run("systemctl", "daemon-reload")
    return run("systemctl", "restart", "profd", check=False).returncode == 0


def has_frame(pid, pattern, *selection):
    profile = SERVICE.snapshot("--pid", pid, *selection)
    return count(profile, lambda stack: re.search(pattern, ";".join(stack)))


def elf_readers_user():
    reader = run("pgrep", "-P", unit_property("MainPID")).stdout.strip()
    return int(run("ps", "-o", "uid=", reader).stdout)


@pytest.fixture(autouse=True)
def journal():
    """pytest shows this beside a failure."""
    yield
    print(run("journalctl", "-u", "profd", "-o", "cat", "-n", 8).stdout)


@pytest.fixture
def app():
    home = Path("/run/app")
    home.mkdir(exist_ok=True)
    shutil.copy(WORKLOADS / "driven", home)
    return home


@pytest.fixture
def run_jit(spawn, app):
    """Runs generated code in a container, with a map that only its user can read."""

    def start():
        process = spawn(*container(app), *AS_NOBODY, "./driven")
        address, pid = process.read_line(), child_of(process.pid)
        (CGROUP / "cgroup.procs").write_text(str(pid))
        names = Path(f"/proc/{pid}/root/tmp/perf-1.map")
        write = f"umask 077; echo {address} 10 hot >{names}"
        run(*AS_NOBODY, "sh", "-c", write)
        process.send("first 500\n")
        assert process.read_line() == "done"
        return pid

    return start


def test_installing_starts_profd_and_no_upload():
    # An emulated profd would take minutes to name dpkg, systemd and the tests.
    CGROUP.mkdir()
    SCOPE.parent.mkdir(parents=True)
    SCOPE.write_text("include-cgroup = /profiled\ncpu = 400%\n")
    dpkg("--install", *BUILD.glob("deb-earlier/profd_*.deb"))
    assert unit_property("ActiveState") == "active"
    assert unit_property("UnitFileState") == "enabled"
    assert unit_property("UnitFileState", "profd-push.timer") == "disabled"
    assert unit_property("ActiveState", "profd-push.timer") == "inactive"
    assert SERVICE.socket.group() == SERVICE.dir.group() == "profd"
    assert SERVICE.status()["scope"] == "the whole host, only in /profiled"
    for file in "man/man8/profd.8.gz", "bash-completion/completions/profctl":
        assert Path("/usr/share", file).exists()


def test_the_running_service_is_confined(run_jit):
    run("systemd-analyze", "security", "--threshold=30", "profd")
    granted = unit_property("CapabilityBoundingSet").replace("cap_", "").split()
    assert sorted(granted) == sorted(CAPABILITIES)
    process = Path("/proc", unit_property("MainPID"))
    assert (process / "ns/net").readlink() != Path("/proc/1/ns/net").readlink()
    SERVICE.snapshot("--pid", run_jit())
    assert elf_readers_user() == NOBODY


def test_a_container_and_its_perf_map_resolve(run_jit):
    pid = run_jit()
    assert has_frame(pid, r"^driven;_start;.*;main;first;hot_\[j\]") > 5
    assert has_frame(pid, r";main;.*fgets;.*pipe_read_\[k\]", "--kind", "offcpu")


def test_a_jvm_of_another_user_can_be_asked(spawn, app):
    shutil.copy(FIXTURES / "runtimes/Busy.class", app)
    jvm = spawn(
        *AS_NOBODY, "java", "-XX:TieredStopAtLevel=1", "-cp", app, "Busy", 10**6
    )
    assert jvm.read_line() == "ready"
    (CGROUP / "cgroup.procs").write_text(str(jvm.pid))
    ask = ["snapshot", "--pid", jvm.pid, "--jvm-attach", "--duration", "2s"]
    wait_for("Java names", lambda: "Busy." in SERVICE.ctl(*ask).stdout)


def test_an_upgrade_keeps_the_windows_and_the_configuration(run_jit):
    with CONFIG.open("a") as file:
        file.write("hz = 29\n")
    published = wait_for("a window", lambda: SERVICE.files(".rec"))
    stored = {path: path.read_bytes() for path in published}
    earlier, in_open_window = unit_property("MainPID"), run_jit()

    dpkg("--install", *BUILD.glob("deb/profd_*.deb"))
    assert unit_property("MainPID") not in (earlier, "0")
    assert unit_property("ActiveState", "profd-push.timer") == "inactive"
    assert SERVICE.status()["hz"] == 29
    assert stored == {path: path.read_bytes() for path in stored}
    assert has_frame(in_open_window, r"hot_\[j\]")


@pytest.mark.parametrize("capability", ["SYS_PTRACE", "DAC_OVERRIDE"])
def test_perf_maps_need(run_jit, capability):
    assert restart_with(f"CapabilityBoundingSet=~CAP_{capability}")
    pid = run_jit()
    assert has_frame(pid, r"_\[j\]") and not has_frame(pid, r"hot_\[j\]")


def test_kernel_names_and_the_elf_readers_user_need_the_others(run_jit):
    assert restart_with("CapabilityBoundingSet=~CAP_SYSLOG CAP_KILL")
    SERVICE.snapshot("--pid", run_jit())
    assert "CAP_SYSLOG" in SERVICE.ctl("status", check=False).stdout
    assert elf_readers_user() == 0


def test_narrower_capabilities_do_only_at_the_upstream_paranoia(run_jit):
    narrower = [f"CapabilityBoundingSet={s}" for s in ("~CAP_SYS_ADMIN", NARROWER)]
    assert not restart_with(*narrower)
    run("sysctl", "kernel.perf_event_paranoid=2")
    assert restart_with(*narrower)
    assert has_frame(run_jit(), r"^driven;_start;.*;main;first;hot_\[j\]")


def test_removal_stops_it_and_a_purge_leaves_only_the_windows():
    SCOPE.unlink()
    dpkg("--remove", "profd")
    assert unit_property("ActiveState") == "inactive"
    assert not shutil.which("profctl") and not SERVICE.socket.parent.exists()
    assert CONFIG.exists()
    dpkg("--purge", "profd")
    assert not CONFIG.parent.exists()
    assert not list(Path("/etc/systemd").rglob("profd*"))
    assert SERVICE.windows()
