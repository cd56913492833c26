"""What profd takes for its own, and what it does not."""
import os
import signal
import sys
from pathlib import Path

from harness import run, wait_for, work


def test_threads_out_of_scope_stop_counting_as_memory_when_they_end(start_profd):
    profd = start_profd("--include-cgroup", "/nothing-is-here")

    def beyond_resident():
        reported = profd.status()["memory_bytes"]
        pages = Path(f"/proc/{profd.process.pid}/statm").read_text().split()[1]
        return reported - int(pages) * os.sysconf("SC_PAGESIZE")

    before = beyond_resident()
    # Each is renamed after its last switch but one, as by the exec of a brief program.
    run("sh", "-c", "for _ in $(seq 8000); do (echo brief > /proc/self/comm); done")
    wait_for(
        "their memory to be given back", lambda: beyond_resident() < before + 2**20
    )


def test_a_child_from_before_its_exec_has_blocked_stacks(
    start_profd, cleanup, tmp_path
):
    naps = "import time\nwhile True: time.sleep(0.05)"
    entry_point = f'{sys.executable} -c "{naps}" & echo $! > {tmp_path}/pid; exec "$@"'
    profd = start_profd(through=("sh", "-c", entry_point, "sh"))
    pid = int((tmp_path / "pid").read_text())
    cleanup.callback(os.kill, pid, signal.SIGKILL)

    def has_a_waker():
        """Only a block that the kernel has chosen has one."""
        wakeups = "snapshot", "--since", "1h", "--kind", "wakeup", "--pid", pid
        return "hrtimer_wakeup" in profd.ctl(*wakeups, check=False).stdout

    wait_for("a nap with its waker", has_a_waker)


def test_a_chroots_usr_is_not_kept_open_like_the_hosts(start_profd, tmp_path):
    profd = start_profd("--hz", 999)
    (tmp_path / "usr").mkdir()
    for link in "lib", "lib64":
        (tmp_path / link).symlink_to(f"usr/{link}")
    run("mount", "--bind", "-o", "ro", "/usr", tmp_path / "usr")
    loop = "BEGIN { while (i++ < 10000000) {} }"
    pid = work("chroot", tmp_path, "/usr/bin/mawk", loop).pid
    assert profd.snapshot("--pid", pid)
    unmount = "umount", tmp_path / "usr"
    wait_for("umount", lambda: run(*unmount, check=False).returncode == 0, 45)
