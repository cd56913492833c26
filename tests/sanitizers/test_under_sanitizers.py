"""Takes profd, its sandboxed child and profctl through each of their jobs.

A sanitized profd is slow, and may drop detail. So each workload goes on until its
result is there, and no test counts samples.
"""
import signal
import sys

import pytest
from harness import CHECKOUT, FIXTURES, PROFCTL, WORKLOADS, Profd, run, wait_for, work
from stacks import count

SCRIPTS = CHECKOUT / "tests/workloads"
NODE = "node", "--interpreted-frames-native-stack"
PYTHON = "import time\ndef busy():\n  while time.thread_time() < 0.3: pass\nbusy()"
FORMATS = "folded", "json", "html", "pprof", "speedscope", "perfetto", "schedviz", "rec"


@pytest.fixture(scope="module")
def profd(tmp_path_factory):
    flags = "--hz", 99, "--memory", "512M", "--window", "2s"
    with Profd(tmp_path_factory.mktemp("profd"), *flags) as daemon:
        yield daemon


@pytest.mark.parametrize(
    "command, frames",
    [
        ((WORKLOADS / "shapes", "recurse", 300, 500), ["_start;", "descend;" * 500]),
        ((WORKLOADS / "shapes", "system_call", 300), ["getrandom_[k]"]),
        ((WORKLOADS / "shapes", "sort", 300), ["_start;", "_[i];", "compare"]),
        ((FIXTURES / "runtimes/go_plain", 300), ["runtime.goexit;", "main.leaf"]),
        ((sys.executable, "-S", "-c", PYTHON), ["<module>_[j]", "busy_[j]"]),
        ((*NODE, "--perf-basic-prof", SCRIPTS / "compiling.js", 600), ["generated"]),
        ((*NODE, "--perf-prof", SCRIPTS / "compiling.js", 600), ["generated"]),
    ],
    ids=["deep", "kernel", "inlined", "go", "python", "perf_map", "jitdump"],
)
def test_a_stack_is_named(profd, tmp_path, command, frames):
    def found():
        profile = profd.snapshot("--pid", work(*command, cwd=tmp_path).pid)
        return count(profile, lambda stack: all(f in ";".join(stack) for f in frames))

    assert wait_for(f"a stack with {frames}", found)


def test_switches_are_counted(profd):
    pid = work(WORKLOADS / "pingpong", 1000).pid

    def switches():
        return sum(
            row["switches"] for row in profd.report("sched", "--pid", pid)["threads"]
        )

    assert wait_for("its switches", switches)


def test_why_finds_a_lock_and_its_holder(profd, spawn):
    pid = spawn(WORKLOADS / "waits", "mutex").pid

    def explained():
        report = profd.ctl("why", "--pid", pid, "--limit", 0, "--json").stdout
        return "need_lock" in report and "sleep_holding_lock" in report

    wait_for("the lock", explained)
    assert profd.ctl("why", "--pid", pid).stdout
    assert profd.report("stacks", "--pid", pid)["threads"]


def test_a_recording_is_exported_in_every_format(profd, tmp_path):
    path = tmp_path / "run.rec"
    script = f"cd {WORKLOADS}; ./shapes spin 300 & ./pingpong 1000; wait"
    profd.ctl("record", "-o", path, "--", "sh", "-c", f"exec </dev/null; {script}")
    for name in FORMATS:
        run(
            PROFCTL, "snapshot", "--from", path, "--format", name, "-o", tmp_path / name
        )
        assert (tmp_path / name).stat().st_size
    for command in ["top"], ["sched"], ["diff", "--base-from", tmp_path / "rec"]:
        assert run(PROFCTL, *command, "--from", path).stdout


def test_a_reload_and_a_restart_after_a_kill(start_profd):
    first = start_profd("--window", "1s")
    first.config.write_text("hz = 19\n")
    first.process.send_signal(signal.SIGHUP)
    wait_for("the new rate", lambda: any(w["hz"] == 19 for w in first.windows()))
    with first.process:
        first.process.kill()
    published = len(first.windows())
    second = start_profd("--window", "1s", home=first.dir.parent)
    assert wait_for("more windows", lambda: len(second.windows()) > published)
