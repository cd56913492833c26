"""CPUs, the clock and restrictions change. Lockdown is for good, so it comes last."""
import re
import signal
import time
from pathlib import Path

from harness import PROFCTL, WORKLOADS, parse_folded, run, wait_for, work
from machines import SPIN, assert_profiles, await_stacks, refusal
from stacks import count

SHAPES = WORKLOADS / "shapes"
SECOND_CPU = Path("/sys/devices/system/cpu/cpu1/online")
KPTR_RESTRICT = Path("/proc/sys/kernel/kptr_restrict")
LOCKDOWN = Path("/sys/kernel/security/lockdown")
# Under emulation, profd would spend most of its time on pytest and profctl themselves.
ONLY_WATCHED = ["--exclude-cgroup", "/system.slice", "--exclude-cgroup", "/init.scope"]
WATCHED = ["sh", "-c", 'echo 0 >/sys/fs/cgroup/cgroup.procs && exec "$@"', "-"]
ON_SECOND_CPU = ["taskset", "-c", 1, *WATCHED]
YEAR = 365 * 86400


def set_online(profd, online):
    SECOND_CPU.write_text(str(int(online)))
    wait_for("profd to notice", lambda: profd.status()["cpus"] == 1 + online)


def notes(profd):
    return "\n".join(profd.status()["notes"])


def assert_takes_blocked_stacks(profd, spawn, *through):
    """Only a block that was taken on the thread's return has a waker."""
    with spawn(*through, WORKLOADS / "waits", "mutex") as waiter:
        await_stacks(profd, "hold_lock", "--kind", "wakeup", "--pid", waiter.pid)


def assert_second_cpu_is_profiled(profd, spawn):
    assert_profiles(profd, *ON_SECOND_CPU)
    assert_takes_blocked_stacks(profd, spawn, *ON_SECOND_CPU)


def test_a_cpu_is_profiled_whenever_it_is_online(start_profd, spawn, cleanup):
    cleanup.callback(SECOND_CPU.write_text, "1")
    SECOND_CPU.write_text("0")
    profd = start_profd(*ONLY_WATCHED)
    assert profd.status()["cpus"] == 1
    set_online(profd, True)
    assert_second_cpu_is_profiled(profd, spawn)

    set_online(profd, False)
    # Figures come by the second, and the one in which it went still has the CPU.
    since = time.time() + 2
    wait_for("two more seconds", lambda: time.time() > since + 2)
    offline = profd.report("sched", "--since", f"@{since}")
    assert [row["cpu"] for row in offline["cpus"]] == [0]
    stopper = profd.report("sched", "--since", f"@{since}", "--comm", "migration/1")
    assert not any(row["run_ns"] for row in stopper["threads"])

    set_online(profd, True)
    assert_second_cpu_is_profiled(profd, spawn)

    # Of a process that has gone, only the CPU's records give the mappings.
    profd.process.send_signal(signal.SIGSTOP)
    gone = work(*ON_SECOND_CPU, *SPIN)
    profd.process.send_signal(signal.SIGCONT)
    await_stacks(profd, "leaf", "--pid", gone.pid)

    # Both changes pass unseen, and the CPU seems never to have left.
    profd.process.send_signal(signal.SIGSTOP)
    SECOND_CPU.write_text("0")
    SECOND_CPU.write_text("1")
    unseen = spawn(*ON_SECOND_CPU, SHAPES, "stay")
    assert unseen.read_line() == "there"
    profd.process.send_signal(signal.SIGCONT)
    await_stacks(profd, "compare_forever", "--pid", unseen.pid)
    unseen.kill()

    command = ["snapshot", "--socket", profd.socket, "--duration", "1h", "--hz", 97]
    client = spawn(PROFCTL, *command, "--comm", "shapes")
    wait_for("the second clock", lambda: profd.status()["extra_hz"] == 97)
    set_online(profd, False)
    set_online(profd, True)
    work(*ON_SECOND_CPU, *SPIN)
    client.send_signal(signal.SIGINT)
    assert count(parse_folded(client.finish().output), lambda stack: "leaf" in stack)


def test_a_reload_does_not_put_off_the_end_of_the_window(start_profd, cleanup):
    cleanup.callback(SECOND_CPU.write_text, "1")
    profd = start_profd(*ONLY_WATCHED, "--window", "1h")
    profd.process.send_signal(signal.SIGSTOP)
    SECOND_CPU.write_text("0")
    profd.process.send_signal(signal.SIGHUP)
    profd.process.send_signal(signal.SIGCONT)
    wait_for("the window to end", profd.windows, 60)
    since = time.time()
    wait_for("two more seconds", lambda: time.time() > since + 2)
    later = profd.report("sched", "--since", f"@{since}")
    assert [row["cpu"] for row in later["cpus"]] == [0]


def step_clock(seconds):
    time.clock_settime(time.CLOCK_REALTIME, time.time() + seconds)


def test_clock_steps_cost_no_window(start_profd, cleanup):
    offset = time.time() - time.monotonic()
    cleanup.callback(lambda: step_clock(offset + time.monotonic() - time.time()))
    flags = [
        *ONLY_WATCHED,
        "--window",
        "2s",
        "--trigger-wait",
        "off",
        "--offcpu",
        "off",
    ]
    profd = start_profd(*flags)
    published = {}

    def await_windows():
        """Retention has had its turn once a later window is there."""
        goal = len(profd.files(".meta.json")) + 3
        wait_for("more windows", lambda: len(profd.files(".meta.json")) >= goal)
        assert {path: path.read_bytes() for path in published} == published
        published.update({path: path.read_bytes() for path in profd.files(".rec")})

    start = time.time()
    pids = [work(*WATCHED, *SPIN).pid]
    await_windows()
    step_clock(start - time.time())
    wait_for("a name to come twice", lambda: profd.files("Z_2.meta.json"))
    pids.append(work(*WATCHED, *SPIN).pid)
    step_clock(YEAR)
    await_windows()
    pids.append(work(*WATCHED, *SPIN).pid)
    await_stacks(profd, "leaf", "--pid", pids[-1])
    profd.stop()
    profd = start_profd(*flags, home=profd.config.parent)
    await_windows()

    for pid in pids:
        result = profd.ctl("snapshot", "--since", "400d", "--pid", pid)
        assert ";leaf" in result.stdout
    # Each starts where the one before it ended, but for the steps and the restart.
    windows = profd.report("list")["windows"]
    jumps = [b["start_ns"] - a["end_ns"] for a, b in zip(windows, windows[1:])]
    back, forward, restart = [jump / 1e9 for jump in jumps if abs(jump) > 20e6]
    assert back < 0 and abs(forward - YEAR) < 60 and 0 < restart < 600


def test_windows_still_expire_after_a_step(start_profd, cleanup):
    profd = start_profd(*ONLY_WATCHED, "--window", "1s", "--retain-age", "10s")
    cleanup.callback(step_clock, -YEAR)
    step_clock(YEAR)
    for _ in range(2):
        newest = wait_for("a window", lambda: profd.files(".rec"))[-1]
        wait_for("it to expire", lambda: not newest.exists())


def test_kptr_restrict_costs_only_the_kernels_names(start_profd, cleanup):
    cleanup.callback(KPTR_RESTRICT.write_text, KPTR_RESTRICT.read_text())
    KPTR_RESTRICT.write_text("2")
    profd = start_profd(*ONLY_WATCHED)
    assert_profiles(profd, *WATCHED)
    assert "kernel.kptr_restrict is 2" in notes(profd)
    pid = work(*WATCHED, SHAPES, "system_call", 2000).pid
    frames = {frame for stack in profd.snapshot("--pid", pid) for frame in stack}
    assert {frame for frame in frames if "_[k]" in frame} == {"[kernel]_[k]"}


def without(*capabilities):
    return "setpriv", "--bounding-set=" + ",".join(f"-{name}" for name in capabilities)


def test_it_runs_without_some_capabilities_and_names_them(start_profd):
    missing = without("syslog", "sys_ptrace", "dac_override", "dac_read_search")
    profd = start_profd(*ONLY_WATCHED, through=missing)
    assert_profiles(profd, *WATCHED)
    named = re.findall(r"without (CAP_\w+)", notes(profd))
    assert sorted(named) == ["CAP_DAC_OVERRIDE", "CAP_SYSLOG", "CAP_SYS_PTRACE"]


def test_a_capability_that_it_cannot_do_without_is_named():
    assert "without CAP_BPF;" in refusal(through=without("sys_admin", "bpf"))
    assert "without CAP_PERFMON;" in refusal(through=without("sys_admin", "perfmon"))


def test_without_sys_admin_it_depends_on_perf_event_paranoid(start_profd, cleanup):
    paranoid = Path("/proc/sys/kernel/perf_event_paranoid")
    cleanup.callback(paranoid.write_text, paranoid.read_text())
    paranoid.write_text("4")
    assert "CAP_SYS_ADMIN" in refusal(through=without("sys_admin"))
    paranoid.write_text("2")
    assert_profiles(start_profd(*ONLY_WATCHED, through=without("sys_admin")), *WATCHED)


def test_lockdown(start_profd, spawn):
    LOCKDOWN.write_text("integrity")
    earlier = start_profd(*ONLY_WATCHED)
    assert_takes_blocked_stacks(earlier, spawn, *WATCHED)
    assert "lockdown" not in notes(earlier)

    LOCKDOWN.write_text("confidentiality")
    assert_profiles(earlier, *WATCHED)
    earlier.stop()
    profd = start_profd("--hz", 19)
    assert_profiles(profd, *WATCHED)
    assert_takes_blocked_stacks(profd, spawn)
    assert "lockdown=confidentiality" in notes(profd)
    assert not any(row["cgroup"] for row in profd.report("sched")["threads"])
    assert "lockdown" in refusal("--exclude-cgroup", "/secret")
    assert "lockdown" in refusal(through=("unshare", "--pid", "--fork", "--mount-proc"))
    assert "lockdown" in run(PROFCTL, "count", "-D", 1, "ktime_get", check=False).stderr
