"""top on a terminal, and naming a stripped program afterwards."""
import os
import pty
import shutil
import termios
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from harness import CHECKOUT, PROFCTL, WORKLOADS, parse_folded, run, work

# The last two put code at an address that is not its offset.
LINKS = {"pie": [], "fixed": ["-no-pie"], "lld": ["-fuse-ld=lld"]}
STAGES = "receive decode validate authorise look_up join render compress encrypt reply"


def build(path, *flags):
    source = CHECKOUT / "tests/workloads/stages.c"
    run("gcc", "-O2", "-g", "-Wl,--build-id", *flags, "-o", path, source)


def leaves(result):
    """The program's functions that have a hundredth of the samples."""
    profile = parse_folded(result.stdout)
    return {
        stack[-1]
        for stack, count in profile.items()
        if count > profile.total() / 100
        and not stack[-1].endswith("_[k]")
        and "clock_gettime" not in ";".join(stack)
    }


@pytest.mark.parametrize("link", LINKS)
def test_debug_dir_names_a_stripped_program(profd, tmp_path, link):
    whole, program = tmp_path / "whole", tmp_path / "stripped"
    build(whole, *LINKS[link])
    run("strip", "-o", program, whole)
    pid = work(program, 300).pid
    snapshot = ["snapshot", "--pid", pid, "--since", "1h"]
    unnamed = leaves(profd.ctl(*snapshot))
    assert all(name.startswith("[stripped+0x") for name in unnamed)

    build_id = run("readelf", "-n", whole).stdout.split("Build ID: ")[1].split()[0]
    in_tree = f".build-id/{build_id[:2]}/{build_id[2:]}.debug"
    for kind, name in {"plain": "x.debug", "tree": in_tree, "other": in_tree}.items():
        (tmp_path / kind / name).parent.mkdir(parents=True)
        if kind == "other":
            build(whole, "-O1")
        run("objcopy", "--only-keep-debug", whole, tmp_path / kind / name)
    shutil.copy(program, tmp_path / "plain")
    (tmp_path / "plain/notes").write_text("no ELF file")

    for kind in "plain", "tree":
        named = leaves(profd.ctl(*snapshot, "--debug-dir", tmp_path / kind))
        assert named == set(STAGES.split())
    result = profd.ctl(*snapshot, "--debug-dir", tmp_path / "other")
    assert leaves(result) == unnamed
    assert "it is from another build" in result.stderr


def test_debug_dir_needs_no_root(start_profd, cleanup):
    profd = start_profd("--hz", 999)
    home = Path(cleanup.enter_context(TemporaryDirectory()))
    build(home / "stages", "-no-pie")
    run("strip", "-o", home / "stripped", home / "stages")
    pid = work(home / "stripped", 300, 400).pid
    profd.stop()
    shutil.copytree(profd.dir, home / "copy")
    shutil.copy(PROFCTL, home)
    run("chmod", "-R", "a+rX", home)
    top = f"./profctl top --from copy --pid {pid} --debug-dir . -n 1".split()
    result = run(*top, cwd=home, user=65534, group=65534, extra_groups=[])
    assert result.stdout.split()[-1] == "render"


def test_live_top_redraws_and_restores_the_terminal(profd, spawn):
    spawn(WORKLOADS / "stages", 60000)
    keyboard, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (10, 80))
    before = termios.tcgetattr(terminal)
    command = [PROFCTL, "--socket", profd.socket, "top", "--live", "--comm", "stages"]
    top = spawn(*command, stdin=terminal, stdout=terminal, env={"TERM": "xterm"})
    screen = b""
    while screen.count(b"\033[H") < 3 or b"FUNCTION" not in screen:
        screen += os.read(keyboard, 4096)
    os.write(keyboard, b"q")
    assert top.wait() == 0
    while not screen.endswith(b"\033[?1049l"):
        screen += os.read(keyboard, 4096)
    assert b"\033[1mFUNCTION" in screen
    assert all(page.count(b"\n") < 10 for page in screen.split(b"\033[H"))
    assert termios.tcgetattr(terminal) == before
    assert "\033" not in profd.ctl("top").stdout
