"""profd sees its PID namespace and those below it, by its own numbers."""
from pathlib import Path

from harness import HZ, PROFD, WORKLOADS, Client, wait_for
from stacks import count

SHAPES = WORKLOADS / "shapes"
UNSHARE = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]


def test_a_namespace_below_is_seen_under_our_pids(profd, spawn):
    outer = spawn(*UNSHARE, SHAPES, "stay")
    outer.read_line()
    pid = int(Path(f"/proc/{outer.pid}/task/{outer.pid}/children").read_text())
    wait_for(
        "stacks", lambda: count(profd.snapshot("--pid", pid), lambda s: "stay" in s)
    )
    [row] = profd.report("sched", "--pid", pid)["threads"]
    assert (row["tid"], row["comm"]) == (pid, "shapes")


def test_nothing_of_a_namespace_above_is_recorded(spawn, tmp_path):
    (tmp_path / "outsider").symlink_to(SHAPES)
    spawn(tmp_path / "outsider", "stay").read_line()
    inner = Client(tmp_path / "socket", tmp_path / "files")
    flags = ["--config", "/dev/null", "--dir", inner.dir, "--socket", inner.socket]
    spawn(*UNSHARE, PROFD, *flags, "--hz", HZ, "--window", "1s")
    wait_for("a window", inner.windows)
    wait_for("outside samples", lambda: inner.status()["samples"]["outside"] > 200)

    report = inner.report("sched")
    assert all(
        row["comm"].startswith("profd") or row["pid"] == 1 for row in report["threads"]
    )
    assert sum(cpu["outside_ns"] for cpu in report["cpus"]) > 0
    assert not count(inner.snapshot(), lambda s: "outsider" in s or "stay" in s)
    assert all(b"outsider" not in path.read_bytes() for path in inner.files(".rec"))
