"""Compares the stacks of python_shapes.py in profd with the interpreter's own."""
import json
import re
from pathlib import Path
from typing import Sequence

from harness import CHECKOUT, Client, Process, Profile, Stack, run, wait_for, work
from stacks import broken, only, reaches_entry, user_frames, whole_share
from viewers import pprof_samples

SCRIPT = CHECKOUT / "tests/workloads/python_shapes.py"
SHAPES = ["recursion", "generators", "thrown", "coroutines", "classes", "callbacks"]
SHAPES += ["unicode", "forked", "threads", "churn"]
Command = Sequence[object]


def reported(output: str) -> list[list[tuple[str, str, int]]]:
    return [json.loads(line) for line in output.splitlines()]


def names_reported(output: str) -> set[Stack]:
    return {tuple(name for name, _, _ in stack) for stack in reported(output)}


def python_frames(stack: Stack) -> Stack:
    return tuple(frame[:-4] for frame in stack if frame.endswith("_[j]"))


def callers_of_leaf(profile: Profile) -> set[Stack]:
    stacks = [python_frames(stack) for stack in only(profile, reaches_entry)]
    return {stack[: stack.index("leaf")] for stack in stacks if "leaf" in stack}


def check_shapes(
    profd: Client, python: Command, shapes: list[str], seconds: float
) -> tuple[Profile, int, str]:
    """The process has ended by the time that its stacks are asked for."""
    done = work(*python, SCRIPT, seconds, *shapes)
    profile = profd.snapshot("--pid", done.pid, "--children")
    assert callers_of_leaf(profile) == names_reported(done.output)
    at_work = only(profile, lambda stack: {"spin_[j]", "compress_[j]"} & set(stack))
    assert whole_share(at_work) >= 0.95, broken(at_work)
    return profile, done.pid, done.output


def check_names_and_lines(profd: Client, python: Command, scratch: Path) -> None:
    profile, pid, output = check_shapes(profd, python, SHAPES, 0.08)
    profile = only(profile, reaches_entry)
    in_zlib = only(profile, lambda stack: "deflate" in stack)
    assert in_zlib and all("compress_[j]" in stack for stack in in_zlib)
    for stack in only(profile, lambda s: "callbacks_[j]" in s and "spin_[j]" in s):
        kinds = "".join("P" if f.endswith("_[j]") else "n" for f in user_frames(stack))
        assert re.match(r"n+Pn*Pn+Pn+P", kinds), stack

    path = scratch / "python.pb.gz"
    profd.ctl("snapshot", "--since", "1h", "--pid", pid, "--children", "-o", path)
    expected = {
        tuple(f"{name} {file}:{line}" for name, file, line in stack)
        for stack in reported(output)
    }
    found = set()
    for sample in pprof_samples(path):
        frames = [f for f in sample.stack if re.search(r"(\.py|>):\d+$", f)]
        names = [frame.split()[0] for frame in frames]
        if "leaf" in names and not sample.stack[0].startswith("[truncated]"):
            found.add(tuple(frames[: names.index("leaf")]))
    assert found == expected


def check_blocked(profd: Client, python: Command) -> None:
    with Process(*python, SCRIPT, 0, "woken", "stuck") as process:
        sleeper, waker, stuck = (
            names_reported(process.read_line()).pop() for _ in range(3)
        )

        def stacks(kind: str) -> Profile:
            return profd.snapshot("--pid", process.pid, "--kind", kind)

        wait_for("the stuck thread", lambda: stuck in callers_of_leaf(stacks("offcpu")))
        assert sleeper in callers_of_leaf(stacks("offcpu"))
        releasing = f"{waker[-1]}.<locals>.<lambda>_[j]"
        assert any(releasing in stack for stack in stacks("wakeup"))


def check_unread(profd: Client, python: Command, remark: str) -> None:
    pid = work(*python, "-c", "for _ in range(5000000): pass").pid
    result = profd.ctl("snapshot", "--since", "1h", "--pid", pid)
    # Until it execs, the process is a copy of the one that runs this test.
    own = [line for line in result.stdout.splitlines() if "Popen." not in line]
    assert "PyEval_EvalCode" in "".join(own) and "_[j]" not in "".join(own)
    assert f"Python functions are not shown: this is {remark}," in result.stderr


def check_layout(include: Path, scratch: Path) -> None:
    source, program = CHECKOUT / "tests/fixtures/python_layout.c", scratch / "layout"
    run("cc", "-I", CHECKOUT / "include", "-I", include, source, "-o", program)
    rows = [line.rsplit(" ", 2) for line in run(program).stdout.splitlines()]
    assert rows and not [row for row in rows if row[1] != row[2]]
