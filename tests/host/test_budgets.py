"""profd stays within its budgets, says what it sheds for that, and recovers."""
import json
import os
import re
import shutil
import signal
import sys
from pathlib import Path

import large_program
import one_file_fs
import pytest
from harness import CHECKOUT, HZ, PROFD, WORKLOADS, run, wait_for, work
from stacks import count

MIB = 2**20
SHAPES = WORKLOADS / "shapes"
# For tests of something else, which a busy machine must not make shed.
AMPLE = "--memory", "256M", "--cpu", "400%"


def reload(profd, config):
    reloads = profd.log.read_text().count("reloaded")
    profd.config.write_text(config)
    profd.process.send_signal(signal.SIGHUP)
    wait_for("the reload", lambda: profd.log.read_text().count("reloaded") > reloads)


def has_shed(profd, step):
    return profd.status()["shed"][f"{step}_seconds"]


def samples_in_leaf(profd, pid):
    result = profd.ctl("snapshot", "--since", "1h", "--pid", pid, check=False)
    return ";leaf" in result.stdout


def assert_names_a_new_program(profd, program=SHAPES):
    profile = profd.snapshot("--pid", work(program, "spin", 500).pid)
    assert count(profile, lambda stack: "leaf" in stack) > profile.total() / 2


def assert_traces_all_again(profd, spawn):
    game = work(WORKLOADS / "pingpong", 5000)
    threads = profd.report("sched", "--pid", game.pid)["threads"]
    assert sum(thread["switches"] for thread in threads) > 0.9 * game.switches
    blocked = "snapshot", "--kind", "offcpu", "--pid", spawn("sleep", 600).pid
    wait_for("a stack", lambda: "nanosleep" in profd.ctl(*blocked, check=False).stdout)


def elf_reader(profd):
    children = run("pgrep", "-P", profd.process.pid).stdout.split()
    return int(children[0])


def test_a_crowd_of_threads_is_shed_to_fit_in_memory(start_profd, spawn):
    profd = start_profd("--memory", "32M", "--cpu", "400%")
    crowd = spawn("nice", WORKLOADS / "sleepers", 10000, 2 * 10**6)
    wait_for("the last step", lambda: has_shed(profd, "scheduler"))
    wait_for("it to fit", lambda: profd.status()["memory_bytes"] <= 32 * MIB)
    assert_names_a_new_program(profd)
    order = re.findall(r"memory setting, it sheds (.*)", profd.log.read_text())
    assert max(order, key=len) == (
        "most of the flight recorder; caches; inlined frames and lines;"
        " blocked stacks; scheduler tracing"
    )
    assert "profd shed that" in profd.ctl("sched", "--since", "1h").stderr

    crowd.kill()
    profd.stop()
    windows = profd.windows()
    assert sum(window["shed"]["scheduler_seconds"] for window in windows)
    assert sum(window["sched"]["lost_by_cause"]["shed"] for window in windows)
    assert not sum(window["samples"]["lost_by_cause"]["shed"] for window in windows)


def test_the_cpu_budget_thins_samples_last_and_gives_all_back(start_profd, spawn):
    profd = start_profd("--hz", 4999, "--memory", "256M", config="cpu = 1%")
    load = spawn(WORKLOADS / "paths", 600000)
    wait_for("thinned samples", lambda: has_shed(profd, "samples"))
    status = profd.status()
    assert not status["healthy"]
    assert "cpu setting, it sheds inlined" in "".join(status["reasons"])
    shed = status["shed"]
    assert shed["inlines_seconds"] >= shed["scheduler_seconds"] > 0
    assert not shed["flight_recorder_seconds"] and not shed["caches_seconds"]
    metrics = profd.socket.with_name("profd.prom")
    counted = re.compile(r"^profd_shed_samples_seconds_total [1-9]", re.M)
    wait_for("the metric", lambda: counted.search(metrics.read_text()))

    # If those that are kept weighed no more, this would find a quarter at most.
    spinner = work(SHAPES, "spin", 1000)
    scaled = profd.snapshot("--pid", spinner.pid).total()
    assert scaled == pytest.approx(spinner.cpu_seconds * 4999, rel=0.5)
    assert profd.status()["samples"]["lost_by_cause"]["shed"]

    load.kill()
    reload(profd, "cpu = 400%")
    wait_for("all detail to be back", lambda: not profd.status()["steps_shed"], 240)
    assert_traces_all_again(profd, spawn)


def test_more_programs_than_descriptors(start_profd, spawn, tmp_path):
    profd = start_profd("--hz", HZ, "--descriptors", 512, *AMPLE)
    for number in range(450):
        copy = shutil.copy(shutil.which("sleep"), tmp_path / f"sleep{number}")
        spawn(copy, 600, stdin=None, stdout=None)

    def status():
        status = profd.status()
        assert status["descriptors"] < status["descriptor_budget"] == 512
        return status

    wait_for("a refusal", lambda: status()["names"]["descriptors_refused"])
    wait_for("shedding", lambda: status()["shed"]["caches_seconds"])
    assert not has_shed(profd, "scheduler")
    assert not status()["samples"]["lost_by_cause"]["write_failed"]
    spinner = spawn(shutil.copy(SHAPES, tmp_path), "spin", 600000)
    wait_for("a new program's names", lambda: samples_in_leaf(profd, spinner.pid))


def test_memory_levels_off_while_200000_processes_come_and_go(start_profd):
    profd = start_profd("--window", "2s", "--trigger-wait", "off", *AMPLE)

    def held():
        """The ELF reader and the flight recorder fill up to limits of their own."""
        recorder = profd.status()["flight_recorder"]["bytes"]
        text = Path(f"/proc/{profd.process.pid}/status").read_text()
        return int(re.search(r"RssAnon:\s*(\d+)", text)[1]) * 1024 - recorder

    work(WORKLOADS / "churn", 20000)
    published = len(profd.windows())
    wait_for("them to be forgotten", lambda: len(profd.windows()) >= published + 3)
    memory, descriptors = held(), profd.status()["descriptors"]
    work(WORKLOADS / "churn", 180000)
    # Less than the smallest allocation for each process.
    wait_for("memory to level off", lambda: held() < memory + 180000 * 24)
    wait_for("files to close", lambda: profd.status()["descriptors"] < descriptors + 16)
    assert profd.status()["sched"]["events"] > 200000


def test_20_copies_of_500000_symbols_are_held_once(start_profd, spawn, tmp_path):
    program = large_program.build(tmp_path / "large", 500000)
    profd = start_profd("--hz", HZ, *AMPLE)
    copies = [shutil.copy(program, tmp_path / f"copy{n}") for n in range(20)]
    for copy in copies:
        for process in [spawn(copy, "spin", 600000) for _ in range(2)]:
            wait_for("its names", lambda: samples_in_leaf(profd, process.pid))
            process.send_signal(signal.SIGSTOP)

    files = Path(f"/proc/{profd.process.pid}/fd").iterdir()
    opened = run("readlink", *files, check=False).stdout.split()
    assert [opened.count(str(copy)) for copy in copies] == [1] * 20
    # An index each would take twice the reader's memory, and it would drop files.
    mapped = Path(f"/proc/{elf_reader(profd)}/maps").read_text()
    assert all(f"{copy}\n" in mapped for copy in copies)
    assert not profd.status()["names"]["reader_restarts"]


def test_resized_stack_maps_are_freed_and_counted(start_profd):
    bpftool = run(CHECKOUT / "packaging/find-bpftool").stdout.strip()
    profd = start_profd("--sched", "off", *AMPLE)
    infos = Path(f"/proc/{profd.process.pid}/fdinfo").iterdir()
    array_of_maps = r"map_type:\s+12\n(?:.*\n)*?map_id:\s+(\d+)"
    outer = re.search(array_of_maps, run("cat", *infos, check=False).stdout)[1]

    def describe(map_id):
        shown = run(bpftool, "-j", "map", "show", "id", map_id, check=False)
        return None if shown.returncode else json.loads(shown.stdout)

    def resize(entries):
        reload(profd, f"stack-map-entries = {entries}")
        wait_for("it", lambda: profd.status()["stack_map"]["capacity"] == entries)
        dump = json.loads(run(bpftool, "-j", "map", "dump", "id", outer).stdout)
        value = bytes(int(byte, 16) for byte in dump[0]["value"])
        return describe(int.from_bytes(value, sys.byteorder))

    maps, rest = [], []
    for entries in [900000, 300000] * 5:
        maps.append(resize(entries))
        rest.append(profd.status()["memory_bytes"] - maps[-1]["bytes_memlock"])
    wait_for("old maps to go", lambda: not any(describe(m["id"]) for m in maps[:-1]))
    difference = maps[0]["bytes_memlock"] - maps[1]["bytes_memlock"]
    assert max(rest[-4:]) - min(rest[-4:]) < difference / 2


def test_the_reader_restarts_while_a_filesystem_stalls(start_profd, spawn, tmp_path):
    profd = start_profd("--hz", HZ, *AMPLE)
    server = spawn(sys.executable, one_file_fs.__file__, SHAPES, tmp_path)
    assert server.read_line() == "mounted"
    try:
        spinner = spawn(tmp_path / "shapes", "spin", 600000)
        wait_for("its names", lambda: samples_in_leaf(profd, spinner.pid))
        spinner.send_signal(signal.SIGSTOP)
        profd.status()
        server.send_signal(signal.SIGSTOP)
        os.kill(elf_reader(profd), signal.SIGKILL)
        assert_names_a_new_program(profd)
        assert profd.status()["names"]["reader_restarts"]
    finally:
        server.kill()
        run("umount", "--lazy", "--no-canonicalize", tmp_path)


@pytest.mark.parametrize(
    "flags, remedy",
    [
        ("--cpu 0%", "from 1% to 10000%"),
        ("--descriptors 511", "from 512 to"),
        ("--memory 31M", "from 32M to"),
        ("--memory 64M --stack-map-entries 524289", "at most 524288, or raise memory"),
    ],
)
def test_a_budget_past_its_limit_is_refused_at_once(flags, remedy):
    result = run(PROFD, "--config", "/dev/null", *flags.split(), check=False)
    assert result.returncode == 2 and remedy in result.stderr
    assert result.stderr.count("\n") == 1
