"""Native names, whatever becomes of a process's files and wherever it runs."""
import mmap
import os
import re
import shutil
import signal
import time
from contextlib import suppress
from pathlib import Path

import pytest
from containers import ROOTLESS, container
from harness import CHECKOUT, FIXTURES, HZ, WORKLOADS, run, wait_for, work
from stacks import (
    assert_mostly,
    count,
    having,
    is_named,
    only,
    share,
    uncut,
    user_frames,
)

PLUGIN = CHECKOUT / "tests/fixtures/runtimes/plugin.c"
LIBRARY = ["-shared", "-fPIC"]


def build(path, hot, *flags):
    path.parent.mkdir(exist_ok=True)
    kind = [] if "-shared" in flags else ["-DPROGRAM"]
    plain = ["-O2", "-fno-optimize-sibling-calls"]
    run("gcc", *plain, *kind, f"-DHOT={hot}", *flags, "-o", path, PLUGIN)
    return path


def assert_hot(profile, hot):
    assert_mostly(uncut(profile), rf"^_start;.*;main;run_plugin;{hot}$", 0.8)
    names = {frame for stack in profile for frame in stack if frame.startswith("hot_")}
    assert names == {hot}


def files_held(profd):
    held = []
    for pid in [
        profd.process.pid,
        *run("pgrep", "-P", profd.process.pid).stdout.split(),
    ]:
        held += Path(f"/proc/{pid}/maps").read_text().splitlines()
        for fd in Path(f"/proc/{pid}/fd").iterdir():
            with suppress(FileNotFoundError):
                held.append(os.readlink(fd))
    return "\n".join(held)


def test_replaced_deleted_and_memfd_binaries(profd, spawn, tmp_path):
    path, running = tmp_path / "fleeting", {}
    for hot in "hot_replaced", "hot_deleted":
        build(tmp_path / "new", hot).rename(path)
        running[hot] = spawn(path, 150)
        running[hot].read_line()
    memfd = os.memfd_create("fleeting")
    os.write(memfd, build(tmp_path / "new", "hot_memfd").read_bytes())
    running["hot_memfd"] = spawn(f"/proc/self/fd/{memfd}", 150, pass_fds=[memfd])
    os.close(memfd)
    path.unlink()
    for hot, process in running.items():
        assert_hot(profd.snapshot("--pid", process.finish().pid), hot)
    wait_for("the files to be let go", lambda: "fleeting" not in files_held(profd))


@pytest.mark.parametrize(
    "flags",
    ["-no-pie", "-static", "-fuse-ld=lld", "-Wl,--section-start=.text=0x800000"],
    ids=["not PIE", "static", "lld", "two segments"],
)
def test_ways_of_linking(profd, tmp_path, flags):
    pid = work(build(tmp_path / "linked", "hot_linked", flags), 100).pid
    assert_hot(profd.snapshot("--pid", pid), "hot_linked")


def test_libraries_that_take_turns_at_one_address(profd, spawn, tmp_path):
    libraries = [build(tmp_path / f"turn_{x}.so", f"hot_{x}", *LIBRARY) for x in "ab"]
    loader = spawn(WORKLOADS / "loader", 20, *libraries * 15)
    assert len(set(loader.read_line().split())) == 1
    profile = profd.snapshot("--pid", loader.pid)
    assert_mostly(having(profile, "hot_a"), "main;even;run_plugin;hot_a$|^.trunc", 1)
    assert_mostly(having(profile, "hot_b"), "main;odd;run_plugin;hot_b$|^.trunc", 1)
    assert_mostly(uncut(profile), "main;(even|odd);run_plugin;hot_.$", 0.85)

    for library in libraries:
        library.unlink()
    wait_for("the libraries to be let go", lambda: "turn_" not in files_held(profd))
    assert loader.poll() is None


def test_a_process_keeps_its_names_after_mapping_records_were_lost(start_profd, spawn):
    profd = start_profd("--hz", HZ, "--window", "1s")
    spinner = spawn(WORKLOADS / "shapes", "spin", 90000)
    wait_for("a lesson", lambda: profd.status()["samples"]["walked_in_kernel"] > HZ / 2)
    profd.process.send_signal(signal.SIGSTOP)
    for _ in range(20000):
        mmap.mmap(-1, 1, prot=mmap.PROT_EXEC).close()
    profd.process.send_signal(signal.SIGCONT)
    time.sleep(3)  # until files that nothing maps have been closed
    assert profd.status()["names"]["mapping_records_lost"]
    assert "/shapes" in files_held(profd)
    assert (
        share(only(profd.snapshot("--pid", spinner.pid), user_frames), is_named) > 0.95
    )


def test_a_stripped_static_function_gets_no_neighbours_name(profd, tmp_path):
    library = build(tmp_path / "bare.so", "hot_bare", *LIBRARY, "-s")
    profile = profd.snapshot("--pid", work(WORKLOADS / "loader", 150, library).pid)
    assert_mostly(
        uncut(profile), r"main;even;run_plugin;\[bare\.so\+0x[0-9a-f]+\]$", 0.8
    )


@pytest.mark.parametrize("user", [[], ROOTLESS], ids=["root", "user namespace"])
def test_containers_that_exit_at_once(profd, tmp_path, user):
    """All have other code at one path, which the host lacks."""
    for hot in "hot_one", "hot_two":
        name = hot[4:] + "_brief" + "_user" * bool(user)
        build(tmp_path / hot / "program", hot)
        (tmp_path / hot / name).symlink_to("program")
        for _ in range(4):
            work(*container(tmp_path / hot), *user, f"./{name}", 30)
        assert_hot(profd.snapshot("--comm", name), hot)


def test_nothing_of_a_container_stays_pinned(profd, tmp_path):
    mount = tmp_path / "volume"
    mount.mkdir()
    run("mount", "-t", "tmpfs", "tmpfs", mount)
    program = build(mount / "pinned", "hot_pinned")
    for under in [], ["unshare", "--mount"]:
        assert_hot(
            profd.snapshot("--pid", work(*under, program, 150).pid), "hot_pinned"
        )
    wait_for("umount", lambda: run("umount", mount, check=False).returncode == 0)
    own = {os.readlink("/proc/self/ns/mnt")}
    wait_for(
        "the namespaces to be let go",
        lambda: set(re.findall(r"mnt:\[\d+\]", files_held(profd))) <= own,
    )


@pytest.mark.parametrize("name", ["matching", "mismatched"])
def test_a_debug_file_that_only_the_container_has(profd, tmp_path, name):
    program = build(tmp_path / name, "hot_inside", "-g")
    debug = tmp_path / "program.debug"
    run("objcopy", "--only-keep-debug", program, debug)
    run("objcopy", "--strip-all", f"--add-gnu-debuglink={debug}", program)
    if name == "mismatched":
        build(debug, "hot_impostor", "-g")
    work(*container(tmp_path), f"./{name}", 150)
    profile = profd.snapshot("--comm", name)
    if name == "matching":
        assert_hot(profile, "hot_inside")
    else:
        assert_mostly(profile, r"\[mismatched\+0x[0-9a-f]+\]$", 0.8)
        assert "not from the same build" in profd.ctl("status", check=False).stdout


def test_a_damaged_binary_costs_only_its_own_names(profd, spawn, tmp_path):
    absurd = build(tmp_path / "absurd", "hot_absurd")
    with absurd.open("r+b") as file:
        file.seek(0x28)  # e_shoff, and then e_shnum
        file.write((1 << 62).to_bytes(8, "little"))
        file.seek(0x3C)
        file.write(b"\xfe\xff")
    library = build(tmp_path / "cut.so", "hot_cut", *LIBRARY, "-g")
    cut = spawn(WORKLOADS / "loader", 300, library)
    wait_for("the library", lambda: "hot_cut" in str(profd.snapshot("--pid", cut.pid)))
    os.truncate(library, 0)
    assert profd.snapshot("--pid", work(absurd, 100).pid).total() > 50
    pid = work(build(tmp_path / "sound", "hot_sound"), 100).pid
    assert_hot(profd.snapshot("--pid", pid), "hot_sound")


@pytest.mark.parametrize("name", ["go_plain", "go_cgo"])
def test_stripped_go(profd, name):
    profile = profd.snapshot("--pid", work(FIXTURES / "runtimes" / name, 500).pid)
    chain = "^runtime.goexit;runtime.main;main.main;main.middle;"
    assert_mostly(uncut(having(profile, "main.leaf")), chain + "main.leaf")
    if name == "go_cgo":
        # Before Go 1.21, nothing leads from C's stack back to the goroutine's.
        callers = rf"({chain}.*_Cfunc_fill;.*|^\[truncated\];)"
        assert_mostly(
            having(profile, "memset"), callers + "runtime.asmcgocall;.*memset"
        )
    else:
        assert share(only(profile, user_frames), is_named) >= 0.99


def test_rust(profd, tmp_path):
    program = shutil.copy(FIXTURES / "runtimes/rust", tmp_path)
    profile = profd.snapshot("--pid", work(program, 500).pid)
    assert_mostly(uncut(profile), "^_start;.*;busy::main;.*busy::tally", 0.9)
    mangled = re.compile(r"^_ZN|^_R|::h[0-9a-f]{16}|\$LT\$")
    assert not count(profile, lambda stack: any(map(mangled.search, stack)))
