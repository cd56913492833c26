"""Waits that a cgroup's CPU quota causes are told from those behind other tasks."""
import json
from pathlib import Path

import pytest
from harness import PROFCTL, WORKLOADS, Process, run

pytestmark = pytest.mark.guest

CGROUPS = Path("/sys/fs/cgroup")


def test_why_names_the_quota_of_a_parent_cgroup(start_profd):
    (CGROUPS / "cgroup.subtree_control").write_text("+cpu")
    limited = CGROUPS / "limited"
    (limited / "child").mkdir(parents=True)
    (limited / "cgroup.subtree_control").write_text("+cpu")
    (limited / "cpu.max").write_text("20000 100000")
    procs = limited / "child/cgroup.procs"
    profd = start_profd("--include-cgroup", "/limited")
    # On one CPU, the kernel's count for each CPU is the thread's own.
    spin = "taskset", "-c", 0, WORKLOADS / "shapes", "spin", 400
    with Process(*spin, preexec_fn=lambda: procs.write_text("0")) as process:
        process.finish()
    counts = dict(map(str.split, (limited / "cpu.stat").read_text().splitlines()))
    live = profd.report("why", "--since", "1h", "--pid", process.pid)
    profd.stop()
    command = PROFCTL, "why", "--from", profd.dir, "--pid", process.pid
    print(run(*command).stdout)
    for report in live, json.loads(run(*command, "--json").stdout):
        assert (report["cause"], report["culprits"][0]["kind"]) == ("quota", "quota")
        assert "throttled by its CPU quota of 20 ms every 100 ms" in report["summary"]
        counted_ns = int(counts["throttled_usec"]) * 1000
        assert report["throttled_ns"] == pytest.approx(counted_ns, rel=0.15)
