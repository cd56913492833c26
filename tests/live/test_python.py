"""Python functions, from the distribution's static interpreter and its shared one."""
import re
import struct
import sys
import sysconfig
from pathlib import Path

import pytest
import python_stacks as check
from harness import FIXTURES, run, work
from stacks import count, only, reaches_entry, user_frames

STATIC = [sys.executable]
SHARED = [FIXTURES / "python_embedded"]


def test_offsets_are_those_of_the_headers(tmp_path):
    check.check_layout(Path(sysconfig.get_path("include")), tmp_path)


def test_names_and_lines_are_the_interpreters_own(profd, tmp_path):
    check.check_names_and_lines(profd, STATIC, tmp_path)


@pytest.mark.guest
def test_a_shared_interpreter_is_read(profd):
    check.check_shapes(profd, [*SHARED, "-S"], ["callbacks", "threads"], 0.2)


def test_blocked_threads_and_wakers_have_python_frames(profd):
    check.check_blocked(profd, STATIC)


def test_recursion_past_the_limit_is_marked(profd):
    profile = profd.snapshot("--pid", work(*STATIC, check.SCRIPT, 0.1, "too_deep").pid)
    at_work = only(profile, lambda stack: "spin_[j]" in stack)
    assert {user_frames(stack)[:2] for stack in at_work} == {
        ("[truncated]", "recursion_[j]")
    }


def test_brief_processes_have_python_frames_throughout(profd):
    loop = "import zlib; zlib.compress(bytes(range(256)) * 8000)"
    pids = [work(*STATIC, "-S", "-c", loop).pid for _ in range(10)]
    profile = profd.snapshot(*[f"--pid={pid}" for pid in pids])
    in_zlib = only(profile, lambda s: "deflate" in s and reaches_entry(s))
    assert in_zlib and count(in_zlib, lambda s: "<module>_[j]" in s) == in_zlib.total()


def test_names_are_right_while_code_is_forgotten(start_profd):
    """The functions' line tables come to several times the room for code."""
    profd = start_profd("--hz", 999, "--memory", "32M")
    program = """
import time, types
def made(end):
    while time.thread_time() < end: pass
def steady(code): types.FunctionType(code, globals())(time.thread_time() + 0.001)
for turn in range(1000):
    lines = made.__code__.co_linetable + bytes(5000)
    steady(made.__code__.replace(co_qualname=f"made{turn}", co_linetable=lines))
"""
    profile = profd.snapshot("--pid", work(*STATIC, "-S", "-c", program).pid)
    stacks = {check.python_frames(stack) for stack in only(profile, reaches_entry)}
    made = {stack for stack in stacks if re.fullmatch(r"made\d+", "".join(stack[-1:]))}
    assert len(made) > 600 and {stack[:-1] for stack in made} == {
        ("<module>", "steady")
    }
    assert not [s for s in stacks if "steady" in s and "[interpreted]" in s]


@pytest.mark.parametrize(
    "version, remark",
    [(0x036300F0, "Python 3.99"), (0x030B00A1, "a pre-release of Python 3.11")],
)
def test_an_unknown_version_gets_a_remark(profd, tmp_path, version, remark):
    """Its frames could be read, so this also shows that the version decides."""
    image = Path(sys.executable).read_bytes()
    listing = run("objdump", "-dF", "--disassemble=Py_Version", "-D", sys.executable)
    at = int(re.findall(r"<Py_Version\S*> \(File Offset: (\w+)", listing.stdout)[0], 16)
    other = tmp_path / "python"
    other.write_bytes(image[:at] + struct.pack("<Q", version) + image[at + 8 :])
    other.chmod(0o755)
    check.check_unread(profd, [other], remark)
