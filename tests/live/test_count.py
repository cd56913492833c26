"""profctl count, against a program that calls each probe a known number of times."""
import json
import shutil
import signal
import subprocess

import pytest
from harness import PROFCTL, WORKLOADS, Process, parse_folded, run


@pytest.fixture
def subject(spawn, tmp_path):
    """A copy, so that no other process on this machine gets breakpoints."""
    return spawn(shutil.copy(WORKLOADS / "probed", tmp_path))


def counted(subject, *arguments):
    with Process(PROFCTL, "count", *arguments, stderr=subprocess.PIPE) as count:
        first = count.stderr.readline()
        assert "tracing" in first, first
        subject.finish()
        count.send_signal(signal.SIGINT)
        output = count.finish().output
        assert count.stderr.read() == ""
        return output


def through(profile, *frames):
    return sum(n for stack, n in profile.items() if set(frames) <= set(stack))


def test_functions_by_wildcard_are_counted_exactly(subject):
    profile = parse_folded(counted(subject, "-f", f"{subject.args[0]}:probed_*"))
    assert through(profile, "_start", "main", "often", "probed_work") == 300
    assert through(profile, "_start", "main", "rarely", "probed_work") == 100
    assert profile.total() == 400


def test_a_library_is_found_in_the_process(subject):
    text = counted(subject, "-p", subject.pid, "-P", "-s", "c:getppid")
    blocks = [block.split() for block in text.strip().split("\n\n")]
    assert [block[-3:] for block in blocks] == [
        ["probed", f"[{subject.pid}]", "100"],
        ["probed", f"[{subject.pid}]", "300"],
    ]
    assert blocks[0][0] == "getppid+0x0" and blocks[0][1].startswith("probed_work+0x")


def test_a_library_that_lacks_the_function_is_named(subject):
    result = run(PROFCTL, "count", "-p", subject.pid, "c:no_such", check=False)
    assert result.stderr.endswith("/libc.so.6 matches\n")


def test_a_usdt_probe_has_its_semaphore_set(subject):
    probe = f"u:{subject.args[0]}:shop:^ord"
    stacks = json.loads(counted(subject, "--json", "-r", probe))["stacks"]
    assert [row["count"] for row in stacks] == [100, 300]


def test_a_tracepoint_has_kernel_and_user_frames(subject):
    flags = ["-f", "-d", "-p", subject.pid]
    profile = parse_folded(counted(subject, *flags, "t:signal:signal_generate"))
    assert through(profile, "often", "kill", "-", "do_syscall_64_[k]") == 300


def test_a_tracepoint_with_other_users_has_no_extra_frame(profd, spawn):
    """profd is on this one too, so the kernel calls its users through an iterator."""
    napper = spawn("sh", "-c", "while :; do sleep 0.01; done")
    flags = ["-f", "-p", napper.pid, "-D", 1]
    profile = parse_folded(run(PROFCTL, "count", *flags, "t:sched:sched_switch").stdout)
    assert {stack[-1] for stack in profile} == {"__schedule_[k]"}


@pytest.mark.parametrize(
    "arguments, status, cause",
    [
        (["t:sched:no_such_event"], 1, "no tracepoint in sched matches"),
        (["c:*"], 1, "the limit is 256"),
        (["no-such-library:main"], 1, "give its path"),
        (["x:y:z"], 2, "is not a probe"),
        (["-K", "c:malloc"], 2, "no kernel frames"),
    ],
)
def test_a_refusal_names_its_reason(arguments, status, cause):
    result = run(PROFCTL, "count", *arguments, check=False)
    assert result.returncode == status and cause in result.stderr, result
    assert result.stderr.count("\n") == 1
