"""Stacks are whole, true and under the right process."""
import json
import math
import re
import shutil
import time

import programs
import pytest
from harness import HZ, WORKLOADS, run, wait_for, work
from stacks import broken, count, only, reaches_entry, user_frames, whole_share

SHAPES = WORKLOADS / "shapes"
MAX_FRAMES = 1024


def also_in_guests(*values):
    return pytest.param(*values, marks=pytest.mark.guest)


def profile_of(profd, *shape):
    profile = profd.snapshot("--pid", work(SHAPES, *shape).pid)
    return only(profile, lambda stack: stack[0] in ("shapes", "paths"))


def from_main(stack):
    frames = user_frames(stack)
    return ";".join(frames[frames.index("main") :]) if "main" in frames else ""


@pytest.mark.parametrize("depth", [127, 128, 500, also_in_guests(1000)])
def test_recursion_is_whole(profd, depth):
    in_leaf = only(profile_of(profd, "recurse", 300, depth), lambda s: "leaf" in s)
    assert {from_main(stack) for stack in in_leaf} == {
        f"main;recurse;{'descend;' * depth}spin;leaf"
    }
    assert whole_share(in_leaf) == 1


def test_recursion_past_the_limit_is_marked_and_counted(profd):
    before = profd.status()["samples"]["truncated"]
    in_leaf = only(profile_of(profd, "recurse", 300, 2000), lambda s: "leaf" in s)
    assert {user_frames(stack) for stack in in_leaf} == {
        ("[truncated]", *["descend"] * (MAX_FRAMES - 2), "spin", "leaf")
    }
    assert profd.status()["samples"]["truncated"] - before >= in_leaf.total()


@pytest.mark.parametrize("depth", [1000, 2000])
def test_the_kernel_learns_to_finish_a_deep_walk(profd, spawn, depth):
    """The daemon would finish it with the same frames, at many times the cost."""

    def kernel_does_the_work():
        before = profd.status()["samples"]
        time.sleep(0.3)
        after = profd.status()["samples"]
        kernel, daemon = (
            after[count] - before[count]
            for count in ("walked_in_kernel", "walked_in_daemon")
        )
        return kernel > max(10 * daemon, HZ / 10)

    spawn(SHAPES, "recurse", 3600_000, depth)
    wait_for("walks that the kernel finishes", kernel_does_the_work)


@pytest.mark.parametrize(
    "shape, chain, least_share",
    [
        also_in_guests("sort", r"main;sort;[^;]*qsort[^;]*;(.*;)?compare", 0.8),
        ("copy", r"main;copy;[^;]*mem(cpy|move)[^;]*", 0.8),
        also_in_guests(
            "vdso", r"main;vdso;[^;]*clock_gettime;[^;]*(vdso|clock_gettime).*", 0.1
        ),
        ("plt", r"main;plt;(labs@plt|\[shapes\+0x\w+\])", 0.0001),
        also_in_guests(
            "signalled", r"main;signalled;[^;]*kill;[^;]+;on_signal;leaf", 0.8
        ),
        ("system_call", r"main;system_call;[^;]*getrandom", 0.8),
    ],
    ids=lambda value: value if str(value).isidentifier() else "",
)
def test_the_true_chain(profd, shape, chain, least_share):
    profile = profile_of(profd, shape, 500 if least_share > 0.01 else 2000)
    matching = count(profile, lambda stack: re.fullmatch(chain, from_main(stack)))
    in_main = count(profile, from_main)
    assert matching >= least_share * in_main > 0, profile.most_common(5)
    assert whole_share(profile) >= 0.995, broken(profile)


@pytest.mark.guest
def test_kernel_frames_follow_the_user_frames(profd):
    profile = profile_of(profd, "system_call", 300)
    chain = r"getrandom(;[^;]+_\[[ik]\])*;[^;]*sys_getrandom_\[k\](;[^;]+_\[k\])*$"
    in_call = count(profile, lambda stack: re.search(chain, ";".join(stack)))
    assert in_call > 0.7 * count(profile, from_main), profile.most_common(5)


@pytest.mark.guest
def test_threads_reach_their_entry_under_the_process_name(profd):
    in_leaf = only(profile_of(profd, "threads", 200), lambda stack: "leaf" in stack)
    assert {(stack[0], *user_frames(stack)[2:]) for stack in in_leaf} == {
        ("shapes", "worker", "spin", "leaf")
    }
    assert whole_share(in_leaf) == 1


@pytest.mark.guest
def test_a_forked_child_has_its_own_stacks(profd):
    parent = work(SHAPES, "forked", 300)
    in_leaf = only(profd.snapshot("--pid", int(parent.output)), lambda s: "leaf" in s)
    assert set(map(from_main, in_leaf)) == {"main;forked;in_child;spin;leaf"}
    assert not count(profd.snapshot("--pid", parent.pid), lambda s: "leaf" in s)


@pytest.mark.guest
def test_each_side_of_an_exec_has_its_own_names(profd):
    profile = profile_of(profd, "before_exec", 300, WORKLOADS / "paths", 300)
    before = only(profile, lambda stack: "before_exec" in stack and "leaf" in stack)
    after = only(profile, lambda stack: "even" in stack or "odd" in stack)
    assert {stack[0] for stack in before} == {"shapes"}
    assert {stack[0] for stack in after} == {"paths"}
    assert min(before.total(), after.total()) > 0.2 * count(profile, from_main)


@pytest.mark.guest
def test_a_process_older_than_profd_is_named(spawn, start_profd):
    elder = spawn(SHAPES, "stay")
    elder.read_line()
    profd = start_profd("--hz", HZ)
    profile = wait_for("samples", lambda: profd.snapshot("--pid", elder.pid))
    assert whole_share(profile) == 1, broken(profile)
    assert all("compare_forever" in from_main(stack) for stack in profile), profile


def test_processes_that_live_10_ms_are_whole_and_named(profd, tmp_path):
    # Copies, so that many of the processes are the first to run their file.
    for number in range(30):
        (tmp_path / str(number)).mkdir()
        program = shutil.copy(SHAPES, tmp_path / str(number) / "brief")
        for _ in range(5):
            work(program, "spin", 10)
    profile = profd.snapshot("--comm", "brief")
    assert whole_share(profile) >= 0.995, broken(profile)
    named = count(profile, lambda stack: from_main(stack) == "main;spin;leaf")
    assert named > 0.7 * count(profile, from_main) > 0
    assert profile.total() > 0.9 * 150 * 0.01 * HZ
    assert not count(
        profile, lambda s: "__libc" in "".join(s) and s[-1][:7] == "[brief+"
    )


@pytest.mark.parametrize("name", programs.NATIVE)
def test_real_programs_are_whole_from_their_first_sample(start_profd, tmp_path, name):
    profd = start_profd("--hz", HZ)
    programs.NATIVE[name](tmp_path)
    profile = profd.snapshot("--comm", name)
    assert profile.total() > HZ / 5
    assert whole_share(profile) >= 0.995, broken(profile)


def test_a_three_to_one_split_is_reported_as_that(profd):
    usage = work(SHAPES, "split", 2000)
    profile = profd.snapshot("--pid", usage.pid)
    three = count(profile, lambda stack: "three_parts" in stack)
    total = three + count(profile, lambda stack: "one_part" in stack)
    assert abs(three / total - 0.75) < 4 * math.sqrt(0.75 * 0.25 / total)
    assert "leaf" in profd.ctl("top", "--pid", usage.pid).stdout


# Inlined and tail calls have no frame on the stack.
GDB_FRAMES = """python
import json
frame, names = gdb.newest_frame(), []
while frame:
    if frame.type() not in (gdb.INLINE_FRAME, gdb.TAILCALL_FRAME):
        names.insert(0, frame.name())
    frame = frame.older()
print("frames:", json.dumps(names))
"""

PYTHON_STAYS = """
import ctypes
libc, lock = ctypes.CDLL(None), ctypes.byref(ctypes.c_int())
libc.pthread_spin_init(lock, 0)
libc.pthread_spin_lock(lock)
print("there", flush=True)
sorted([1], key=lambda _: libc.pthread_spin_lock(lock))
"""


def without_alias(name):
    return re.sub(r"^_*(GI_+)?|(_impl|[.@].*)$", "", name)


@pytest.mark.parametrize(
    "command",
    [[SHAPES, "stay"], ["/usr/bin/python3", "-c", PYTHON_STAYS]],
    ids=["signal-and-callback", "python"],
)
def test_frames_agree_with_gdb(profd, spawn, tmp_path, command):
    process = spawn(*command)
    process.read_line()
    wait_for("samples", lambda: profd.snapshot("--pid", process.pid).total() > HZ / 2)
    [(stack, _)] = profd.snapshot("--pid", process.pid).most_common(1)
    ours = [frame for frame in user_frames(stack) if not frame.endswith("_[j]")]

    script = tmp_path / "frames.gdb"
    script.write_text(f"set backtrace past-main on\n{GDB_FRAMES}end\n")
    offline = ["-nx", "-batch", "-iex", "set debuginfod enabled off"]
    printed = run("gdb", *offline, "-p", process.pid, "-x", script).stdout
    theirs = json.loads(re.search("^frames: (.*)", printed, re.MULTILINE)[1])
    # profd shows the Python functions in place of the loop that interprets them.
    theirs = [name for name in theirs if name != "_PyEval_EvalFrameDefault"]

    assert reaches_entry(stack) and len(ours) == len(theirs), (ours, theirs)
    for our, their in zip(ours, theirs):
        if their:
            assert without_alias(our) == without_alias(their), (ours, theirs)
        else:
            assert re.fullmatch(r"\[.*\+0x\w+\]|__restore_rt", our), (ours, theirs)
