"""No stack is missed, whatever their number and the stack map's size."""
import signal
import time

import programs
import pytest
from harness import HZ, WORKLOADS, run, wait_for, work
from stacks import assert_all_kept, count, only, user_frames

PATHS = WORKLOADS / "paths"


def assert_nothing_missed(profd, usage):
    profile = profd.snapshot("--pid", usage.pid)
    assert not count(profile, lambda stack: "[missed]" in stack)
    assert profd.status()["samples"]["missed"] == 0
    assert_all_kept(profile.total(), usage, HZ)
    return profile


def assert_true_paths(profile, left="left", right="right"):
    in_leaf = only(profile, lambda stack: "even" in stack or "odd" in stack)
    assert in_leaf.total() > 0.7 * profile.total()
    for stack in in_leaf:
        main, *turns, leaf = user_frames(stack)[-18:]
        assert main == "main" and set(turns) <= {left, right}, stack
        assert leaf == ("even", "odd")[turns.count(right) % 2], stack


@pytest.mark.parametrize("entries", [1024, 16])
def test_65536_call_paths(start_profd, entries):
    profd = start_profd("--hz", HZ, "--stack-map-entries", entries)
    profile = assert_nothing_missed(profd, work(PATHS, 3000))
    assert_true_paths(profile)
    assert len(profile) > 0.8 * profile.total()

    hot = assert_nothing_missed(profd, work(PATHS, 500, 4))
    assert_true_paths(hot)


@pytest.mark.parametrize("entries", [1024, 16])
def test_node_that_keeps_compiling(start_profd, tmp_path, entries):
    profd = start_profd("--hz", HZ, "--stack-map-entries", entries)
    script = programs.INPUTS / "compiling.js"
    usage = work("node", "--perf-basic-prof", script, 3000, cwd=tmp_path)
    profile = assert_nothing_missed(profd, usage)
    generated = {frame for stack in profile for frame in stack if "generated" in frame}
    assert len(generated) > HZ / 20 and all(name.endswith("_[j]") for name in generated)


@pytest.mark.guest
def test_two_programs_stay_apart_while_the_map_grows(start_profd, spawn, tmp_path):
    # The same code at the same offsets, with the same build id, under other names.
    twin = tmp_path / "twin"
    renames = ["--redefine-sym=left=port", "--redefine-sym=right=starboard"]
    run("objcopy", *renames, PATHS, twin)
    profd = start_profd("--hz", HZ, "--stack-map-entries", 16, "--window", "1s")
    first, second = spawn(PATHS, 1500, 256), spawn(twin, 1500, 256)
    first.finish()
    second.finish()

    assert_true_paths(profd.snapshot("--comm", "paths"))
    assert_true_paths(profd.snapshot("--comm", "twin"), "port", "starboard")
    stack_map = profd.status()["stack_map"]
    assert stack_map["capacity"] > 16 and stack_map["resizes"] > 0


def test_the_map_shrinks_again_and_loses_nothing(start_profd, spawn):
    profd = start_profd("--hz", HZ, "--stack-map-entries", 16, "--sched", "off")
    work(PATHS, 3000 * 999 // HZ)
    grown = profd.status()["stack_map"]["capacity"]
    assert grown > 16

    # Few questions and no new processes, since those bring new stacks too.
    steady = spawn(PATHS, 600000, 2)

    def has_shrunk():
        time.sleep(9.5)
        return profd.status()["stack_map"]["capacity"] < grown

    wait_for("the map to shrink", has_shrunk)
    steady.terminate()
    assert_true_paths(assert_nothing_missed(profd, steady.finish(-signal.SIGTERM)))
