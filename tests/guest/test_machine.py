"""What takes a whole machine: cgroups, the idle task and a kernel without BTF."""
from pathlib import Path

import pytest
from harness import PROFD, WORKLOADS, run, wait_for, work
from stacks import count

pytestmark = pytest.mark.guest

CGROUPS = Path("/sys/fs/cgroup")


def spin_in(cgroup):
    (CGROUPS / cgroup).mkdir(parents=True, exist_ok=True)
    procs = CGROUPS / cgroup / "cgroup.procs"
    spin = [WORKLOADS / "shapes", "spin", 500]
    return work(*spin, preexec_fn=lambda: procs.write_text("0")).pid


def test_this_kernel_takes_every_program():
    result = run(PROFD, "--check-host", check=False)
    assert result.returncode == 0, (result.stdout + result.stderr)[-4000:]


def test_cgroup_scope_covers_subtrees_and_later_cgroups(start_profd):
    for cgroup in "shop/secret", "shopping":
        (CGROUPS / cgroup).mkdir(parents=True)
    profd = start_profd(
        config="hz = 99\ninclude-cgroup = /shop\ninclude-cgroup = /later\n"
        "exclude-cgroup = /shop/secret\n"
    )
    inside = [spin_in(cgroup) for cgroup in ("shop", "shop/new/deep", "later")]
    for cgroup in "shop/secret", "shop/secret/new", "shopping":
        spin_in(cgroup)

    assert {row["pid"] for row in profd.report("sched")["threads"]} == set(inside)
    in_leaf = count(profd.snapshot(), lambda stack: "leaf" in stack)
    of_each = [
        count(profd.snapshot("--pid", pid), lambda stack: "leaf" in stack)
        for pid in inside
    ]
    assert min(of_each) > 0 and sum(of_each) == in_leaf


def test_softirq_work_on_an_idle_cpu_is_sampled_and_idling_is_not(start_profd, spawn):
    profd = start_profd("--hz", 199, "--sched", "off")
    spawn("taskset", "-c", 0, WORKLOADS / "steered", 1)

    def idle_task_samples(frame):
        return count(
            profd.snapshot(),
            lambda stack: stack[0] == "swapper" and frame in "".join(stack),
        )

    wait_for("softirq samples", lambda: idle_task_samples("net_rx_action_[k]") > 10)
    assert profd.status()["samples"]["idle"] > 0
    halted = count(profd.snapshot(), lambda stack: "halt" in stack[-1])
    assert halted == 0


@pytest.mark.parametrize("flags", [[], ["--check-host"]], ids=["run", "check"])
def test_a_kernel_without_btf_is_named_with_the_remedy(flags, tmp_path):
    hide = 'mount -t tmpfs tmpfs /sys/kernel/btf && exec "$@"'
    profd = [PROFD, "--dir", tmp_path, "--socket", tmp_path / "socket", *flags]
    result = run("unshare", "--mount", "sh", "-c", hide, "-", *profd, check=False)
    assert result.returncode == 1
    assert "CONFIG_DEBUG_INFO_BTF" in result.stdout + result.stderr
    assert len(result.stderr.splitlines()) <= 1
