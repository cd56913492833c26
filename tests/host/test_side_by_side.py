"""Two profds that watch the same processes."""
from harness import HZ, WORKLOADS, favoured, wait_for, work
from stacks import assert_all_kept, count, whole_share


def test_each_keeps_everything_and_outlives_the_other(start_profd, spawn):
    rates = {start_profd("--hz", hz): hz for hz in (HZ, 499)}
    waiter = spawn(WORKLOADS / "waits", "mutex")

    def check(profd):
        usage = work(WORKLOADS / "shapes", "spin", 1000, **favoured(0))
        profile = profd.snapshot("--pid", usage.pid)
        assert_all_kept(profile.total(), usage, rates[profd])
        assert whole_share(profile) > 0.99
        assert profd.report("sched", "--pid", usage.pid)["threads"][0]["run_ns"] > 9e8
        wait_for(
            "a waker's stack",
            lambda: count(
                profd.snapshot("--kind", "wakeup", "--pid", waiter.pid),
                lambda stack: "hold_lock" in stack,
            ),
        )

    first, second = rates
    check(first)
    first.stop()
    check(second)
