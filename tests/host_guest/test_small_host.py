"""One CPU of 128 possible, with cgroup v1 alone."""
from pathlib import Path

import pytest
from harness import FIXTURES, WORKLOADS, Profd, run, wait_for, work
from machines import SPIN, assert_profiles, await_stacks, refusal
from stacks import count, user_frames

CGROUPS = Path("/sys/fs/cgroup")
CONTAINER = "c0ffee12" * 8


@pytest.fixture(scope="module")
def profd(tmp_path_factory):
    assert "cgroup2" not in Path("/proc/mounts").read_text()
    flags = ["--memory", "auto", "--exclude-cgroup", "/secret"]
    with Profd(tmp_path_factory.mktemp("profd"), *flags) as daemon:
        yield daemon


def spin_in(cgroup):
    cgroup.mkdir(parents=True)
    procs = cgroup / "cgroup.procs"
    return work(*SPIN, preexec_fn=lambda: procs.write_text("0")).pid


def test_it_works_within_its_default_memory(profd, spawn):
    assert Path("/sys/devices/system/cpu/possible").read_text() == "0-127\n"
    assert_profiles(profd)
    waiter = spawn(WORKLOADS / "waits", "mutex")
    await_stacks(profd, "hold_lock", "--kind", "wakeup", "--pid", waiter.pid)
    status = profd.status()
    assert status["cpus"] == 1
    assert status["memory_bytes"] < status["memory_budget_bytes"] / 2
    assert [row["cpu"] for row in profd.report("sched")["cpus"]] == [0]


def test_units_and_containers_have_their_labels(profd):
    run("systemd-run", "--service-type", "oneshot", "--unit", "shop", *SPIN)
    assert count(profd.snapshot("--unit", "shop"), lambda stack: "leaf" in stack)
    pid = spin_in(CGROUPS / "pids/docker" / CONTAINER)
    rows = profd.report("sched", "--since", "1h", "--container", CONTAINER)["threads"]
    assert [(row["pid"], row["cgroup"]) for row in rows] == [
        (pid, f"/docker/{CONTAINER}")
    ]


def test_an_excluded_cgroup_is_left_out(profd):
    def in_leaf():
        return count(profd.snapshot(), lambda stack: "leaf" in stack)

    before = in_leaf()
    spin_in(CGROUPS / "pids/secret/inner")
    assert in_leaf() == before
    spin_in(CGROUPS / "pids/secretary")
    assert in_leaf() > before


def test_a_scope_that_cannot_be_applied_is_refused():
    (CGROUPS / "devices/elsewhere").mkdir()
    assert "devices hierarchy" in refusal("--exclude-cgroup", "/elsewhere")
    assert "write /shop" in refusal("--include-cgroup", CGROUPS / "pids/shop")


def test_a_32_bit_process_gets_its_leaf_and_no_wrong_caller(profd, spawn):
    narrow = spawn(FIXTURES / "narrow")
    wait_for("samples", lambda: profd.snapshot("--comm", "narrow").total() > 100)
    profile = await_stacks(profd, "leaf", "--pid", narrow.pid)
    spinning = {user_frames(stack) for stack in profile}
    assert spinning == {("[truncated]", "leaf")}


def test_on_a_hybrid_host_v2_comes_first(profd):
    unified = Path("/run/unified")
    unified.mkdir()
    run("mount", "-t", "cgroup2", "none", unified)
    pid = spin_in(unified / "till.service")
    rows = profd.report("sched", "--since", "1h", "--unit", "till")["threads"]
    assert [row["pid"] for row in rows] == [pid]
