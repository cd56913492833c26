"""What profd made of tests/arm64/scenario, on a CPU that signs return addresses."""
import json
import re

import pytest
from harness import WORKLOADS, parse_folded, run
from stacks import assert_mostly, broken, count, having, only, whole_share

MAIN = r"^_start;__libc_start_main;[^;]+;main"
SIGNAL = "__kernel_rt_sigreturn;on_signal;leaf"
# For each shape: a frame, and the one chain that leads to it.
CHAINS = {
    "spin": ("leaf", f"{MAIN};spin;leaf$"),
    "sort": ("compare", rf"{MAIN};sort;qsort_r;(\[libc[^;]+;)+compare$"),
    "vdso": ("__kernel_clock", f"{MAIN};vdso;clock_gettime;__kernel_clock_gettime$"),
    "plt": ("labs@plt", f"{MAIN};plt;labs@plt$"),
    "signalled": ("leaf", f"{MAIN};signalled;kill;{SIGNAL}$"),
    "interrupted": (SIGNAL, f"{MAIN};interrupted;leaf;{SIGNAL}$"),
    "system_call": ("__arm64_sys_getrandom", f"{MAIN};system_call;getrandom$"),
    "threads": ("leaf", r"^\[libc[^;]+;\[libc[^;]+;worker;spin;leaf$"),
}


def profile_of(guest, name):
    return parse_folded((guest / f"{name}.folded").read_text())


def containing(profile, text):
    return only(profile, lambda stack: text in ";".join(stack))


def walks(guest, name, walker):
    """How many of a workload's samples the kernel or the daemon finished."""
    order = (guest / "order").read_text().split()
    before, after = (
        json.loads((guest / f"{each}.status").read_text())["samples"]
        for each in (order[order.index(name) - 1], name)
    )
    return after[f"walked_in_{walker}"] - before[f"walked_in_{walker}"]


def test_return_addresses_are_signed(guest):
    assert "paca" in (guest / "features").read_text().split()
    code = run("aarch64-linux-gnu-objdump", "-d", WORKLOADS / "shapes").stdout
    [spin] = re.findall(r"<spin>:\n(.*?)\n\n", code, re.S)
    assert "paciasp" in spin and "x29" not in spin


def test_the_host_check_finds_all_that_profd_uses(guest):
    lines = (guest / "check-host").read_text().splitlines()
    assert "ok       blocked stacks" in lines
    assert all(line.startswith("ok ") for line in lines[1:-1])


@pytest.mark.parametrize("walker", ["kernel", "daemon"])
@pytest.mark.parametrize("shape", CHAINS)
def test_the_true_chain(guest, shape, walker):
    name = f"{walker}-{shape}"
    profile = only(profile_of(guest, name), lambda stack: stack[0] == "shapes")
    frame, chain = CHAINS[shape]
    found = containing(profile, frame)
    assert found.total() > 0.1 * profile.total()
    assert_mostly(found, chain, 0.95)
    assert whole_share(profile) >= 0.98, broken(profile)
    assert walks(guest, name, walker) > 0.7 * profile.total()


def places_not_whole(guest, build):
    counts, *places = (guest / f"{build}.steps").read_text().splitlines()
    assert int(counts.split()[0]) > 500, places
    return places


# musl's exit and _Exit have no rules, and no return to work any out from.
@pytest.mark.parametrize("build, most_cut", [("signed", 0), ("bare", 0), ("musl", 20)])
def test_every_instruction_unwinds(guest, build, most_cut):
    places = places_not_whole(guest, build)
    assert all(place.startswith("cut") for place in places), places
    assert len(places) <= most_cut, places


def test_go_is_cut_only_where_it_switches_stacks(guest):
    # A caller has an odd address. One that calls morestack keeps its own in x3.
    switch = r"cut .*((systemstack|morestack|gogo|nanotime1|walltime)$|[37bf] )"
    assert all(re.match(switch, place) for place in places_not_whole(guest, "go"))


def test_generated_code_leads_to_a_caller_with_a_frame_record(guest):
    profile = having(profile_of(guest, "linked"), "countdown")
    assert_mostly(profile, rf"{MAIN};countdown_\[j\]$")
    assert walks(guest, "linked", "kernel") > 100


def test_a_caller_without_one_ends_the_stack(guest):
    profile = having(profile_of(guest, "unlinked"), "countdown")
    assert_mostly(profile, r"^\[truncated\];(main;)?countdown_\[j\]$", 1)


def test_node_goes_from_its_entry_through_javascript_and_back(guest):
    profile = having(profile_of(guest, "node"), "jsLeaf")
    assert_mostly(profile, "^_start;.*;node::Start;.*jsOuter .*JsonParse.*jsLeaf ", 0.9)


def test_go(guest):
    profile = having(profile_of(guest, "go"), "main.leaf")
    chain = "^runtime.goexit;runtime.main;main.main;main.middle;main.leaf"
    assert_mostly(profile, chain, 0.95)


def test_python_frames_in_each_thread(guest):
    profile = having(profile_of(guest, "python"), "spin_[j]")
    assert_mostly(profile, r"^_start;.*<module>_\[j\];leaf_\[j\];spin_\[j\]")
    assert having(profile_of(guest, "python-offcpu"), "woken.<locals>.sleeper_[j]")


def test_scheduling_figures_match_schedstat(guest):
    run_ns, wait_ns, turns = map(int, (guest / "victim.schedstat").read_text().split())
    report = json.loads((guest / "victim.sched").read_text())
    [row] = report["threads"]
    # It ran briefly before it entered profd's scope.
    assert row["run_ns"] == pytest.approx(run_ns, rel=0.15)
    assert row["wait_ns"] == pytest.approx(wait_ns, rel=0.15)
    assert row["switches"] == pytest.approx(turns, rel=0.15)
    holders = [holder for wait in report["worst_waits"] for holder in wait["holders"]]
    assert int((guest / "hog.pid").read_text()) in [each["pid"] for each in holders]


def test_a_block_has_its_stack_and_its_waker(guest):
    profile = containing(profile_of(guest, "wakeup"), "need_lock;pthread_mutex_lock")
    chain = (
        r"__arm64_sys_futex_\[k\];.*;__schedule_\[k\];--;try_to_wake_up_\[k\];"
        r".*;hold_lock;[^;]+;[^;]+;waits$"
    )
    woken = count(profile, lambda stack: re.search(chain, ";".join(stack)))
    assert woken > 0.8 * profile.total(), profile


def test_a_thread_that_stays_blocked_is_read_from_outside(guest):
    profile = having(profile_of(guest, "offcpu"), "pthread_cond_wait")
    assert_mostly(profile, r"^\[libc.*;await_job;await_signal;pthread_cond_wait", 1)


def test_no_file_event_or_blocked_stack_is_lost(guest):
    status = json.loads((guest / "last.status").read_text())
    assert status["sched"]["lost"] == status["blocked_stacks"]["lost"] == 0
    assert (
        status["names"]["files_unreadable"] == status["names"]["reader_restarts"] == 0
    )
