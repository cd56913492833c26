"""node and the JVM through the daemon."""
import os
import re
import shutil
import signal
from pathlib import Path

import pytest
from containers import AS_NOBODY, child_of, container
from harness import FIXTURES, HZ, PROFCTL, Process, parse_folded, run, wait_for, work
from programs import INPUTS, NODE_FLAGS
from stacks import (
    assert_mostly,
    having,
    in_generated_code,
    is_named,
    share,
    uncut,
    user_frames,
)

CLASSES = FIXTURES / "runtimes"
JAVA = ["java", "-XX:CompileCommand=quiet", "-XX:CompileCommand=dontinline,Busy::*"]
FRAME_POINTERS = "-XX:+PreserveFramePointer"
JAVA_CHAIN = r"JavaMain;.*;[^;]*Busy\.outer[^;]*;[^;]*Busy\.middle[^;]*;[^;]*Busy\.leaf"
# Before node 20, a function's prefix tells how it came to be compiled.
JS = "(JS|LazyCompile|Function|InterpretedFunction):."
# Debian's node is a stripped library: its builtins have a file and offset, but no name.
IN_LIBNODE = r"\[libnode\.so[.\d]*\+0x[0-9a-f]+\]"


def is_named_or_in_libnode(stack):
    return is_named(tuple(f for f in stack if not re.fullmatch(IN_LIBNODE, f)))


@pytest.fixture(scope="module", autouse=True)
def elder_node(profd):
    """Keeps node's files open, so that profd reads them once."""
    with Process("node", "-e", "for (let i = 0; i < 1e8; i++); process.stdin.resume()"):
        yield


def test_node_goes_from_its_entry_through_javascript_and_back(profd, tmp_path):
    pid = work("node", *NODE_FLAGS, INPUTS / "calling.js", 800, cwd=tmp_path).pid
    profile = profd.snapshot("--pid", pid)
    chain = f"^_start;.*;node::Start;.*;{JS}jsOuter .*JsonParse.*;{JS}js(Reviver|Leaf) "
    assert_mostly(uncut(having(profile, "jsLeaf")), chain)
    assert share(profile, is_named_or_in_libnode) > 0.97


def test_node_on_an_overlay_has_its_copied_builtins_named(profd, tmp_path):
    shutil.copy(INPUTS / "calling.js", tmp_path)
    (tmp_path / "contained").symlink_to(shutil.which("node"))
    work(*container(tmp_path), "./contained", *NODE_FLAGS, "calling.js", 800)
    profile = profd.snapshot("--comm", "contained")
    chain = (
        f"^_start;.*;{JS}jsOuter [^;]*;(Builtins_CEntry|{IN_LIBNODE}).*JsonParse.*"
        f";(Builtins_JSEntry|{IN_LIBNODE});"
    )
    assert_mostly(uncut(having(profile, "jsLeaf")), chain)
    assert share(profile, is_named_or_in_libnode) > 0.97


@pytest.mark.parametrize("flag", ["--perf-basic-prof", "--perf-prof"])
def test_node_that_keeps_compiling_is_named(profd, tmp_path, flag):
    flags = [flag, NODE_FLAGS[1]]
    pid = work("node", *flags, INPUTS / "compiling.js", 600, cwd=tmp_path).pid
    profile = uncut(having(profd.snapshot("--pid", pid), "generated"))
    assert_mostly(profile, rf"^_start;.*;node::Start;.*;{JS}generated\d+ ")
    assert len({user_frames(stack)[-1] for stack in profile}) > 10


def test_node_without_a_map_is_whole_and_told_its_flags(profd):
    pid = work("node", INPUTS / "calling.js", 300).pid
    result = profd.ctl("snapshot", "--pid", pid)
    assert " ".join(NODE_FLAGS) in result.stderr
    assert_mostly(uncut(in_generated_code(parse_folded(result.stdout))), "^_start;")


def was_attached(pid, inner_pid=None):
    return Path(f"/proc/{pid}/root/tmp/.java_pid{inner_pid or pid}").exists()


def test_a_jvm_is_left_alone_until_root_asks(profd, spawn, tmp_path):
    jvm = spawn(*JAVA, FRAME_POINTERS, "-cp", CLASSES, "Busy", 100_000)
    jvm.read_line()
    who = ["snapshot", "--pid", jvm.pid]
    assert "jvm-attach = on" in profd.ctl(*who).stderr
    ask = [*who, "--jvm-attach"]
    assert "already written" in profd.ctl(*ask, check=False).stderr
    ask += ["--duration", "700ms"]

    for directory in profd.socket.parents[:-2]:
        directory.chmod(0o755)
    shutil.chown(profd.socket, group="nogroup")
    copy = shutil.copy(PROFCTL, profd.socket.parent)
    refused = run(*AS_NOBODY, copy, *ask, "--socket", profd.socket, check=False)
    assert refused.returncode == 1 and "only root" in refused.stderr
    assert not was_attached(jvm.pid)

    in_java = having(parse_folded(profd.ctl(*ask).stdout), "_[j]")
    assert share(in_java, is_named) > 0.95
    assert_mostly(having(in_java, "Busy.leaf"), JAVA_CHAIN)


def test_jvm_attach_names_a_container_from_its_start(start_profd, spawn, tmp_path):
    profd = start_profd("--hz", HZ)
    profd.config.write_text("jvm-attach = on\n")
    profd.process.send_signal(signal.SIGHUP)
    wait_for("the reload", lambda: "reloaded\n" in profd.log.read_text())
    shutil.copy(CLASSES / "Busy.class", tmp_path)
    # Nothing outside the JVM's memory shows this flag.
    (tmp_path / "flags").write_text(f"-XX:-UsePerfData {FRAME_POINTERS}")
    jvm = spawn(*container(tmp_path), *AS_NOBODY, *JAVA, "@flags", "Busy", 1000)
    assert (jvm.read_line(), jvm.read_line()) == ("ready", "done")
    profile = profd.snapshot("--pid", child_of(jvm.pid))
    assert_mostly(uncut(having(profile, "Busy.leaf")), JAVA_CHAIN, 0.9)
    assert share(having(profile, "_[j]"), is_named) > 0.8
    assert jvm.finish().output == ""


def test_a_jvm_without_frame_pointers_is_marked(profd, spawn):
    environment = {**os.environ, "JAVA_TOOL_OPTIONS": FRAME_POINTERS}
    flags = ["-XX:-PreserveFramePointer", "-cp", CLASSES]
    jvm = spawn(*JAVA, *flags, "Busy", 300, env=environment)
    assert (jvm.read_line(), jvm.read_line()) == ("ready", "done")
    result = profd.ctl("snapshot", "--pid", jvm.pid)
    in_java = in_generated_code(parse_folded(result.stdout))
    assert_mostly(in_java, r"^\[truncated\];[^;]*_\[j\](?!.*_\[j\])", 1)
    assert FRAME_POINTERS in result.stderr
