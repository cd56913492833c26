"""What `why` says of PostgreSQL with 300 connections beside a hog, and how quickly."""
import json
import os
import shutil
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from harness import PROFCTL, WORKLOADS, Process, Profd, favoured, run, wait_for

TOOLS = max(Path("/usr/lib/postgresql").glob("*/bin"))
AS_NOBODY: dict[str, Any] = {
    "user": 65534,
    "group": 65534,
    "extra_groups": [],
    "cwd": "/",
}
CPUS = sorted(os.sched_getaffinity(0))
CONNECTIONS = 300
SECONDS = 4
# The first two are offered at rates that it keeps up with alone.
LOADS = {
    "reading": ["-S", "-R", "1000"],
    "updating": ["-R", "200"],
    "saturating": ["-S"],
}


def start_server(home: Path) -> Process:
    run(
        TOOLS / "initdb", "-N", "-A", "trust", "-U", "bench", home / "data", **AS_NOBODY
    )
    flags = ["-h", "", "-k", home, "-N", 320, "-F", "-c", "log_min_messages=panic"]
    pinned = ["taskset", "-c", CPUS[-1], TOOLS / "postgres"]
    return Process(*pinned, "-D", home / "data", *flags, **AS_NOBODY)


def wait_for_backends(server: Process) -> None:
    children = Path(f"/proc/{server.pid}/task/{server.pid}/children")
    wait_for("backends", lambda: len(children.read_text().split()) > CONNECTIONS + 4)
    # The transactions that fell due while it connected are still to be made up.
    time.sleep(3)


def check(load: str, hog_pid: int, *command: object) -> None:
    report = json.loads(run(*command, "--json").stdout)
    opening = report["summary"].split(". ")[0]
    assert report["cause"] == "cpu", report["summary"]
    assert f"behind hog (pid {hog_pid}) in crunch" in opening, opening
    # Flat out, the backends are in each other's way with or without the hog.
    if load != "saturating":
        assert report["culprits"][0]["pid"] == hog_pid, opening


def main(home: Path) -> None:
    os.chown(home, 65534, 65534)
    connect = ["-h", home, "-U", "bench"]
    hog = shutil.copy(WORKLOADS / "waits", home / "hog")
    incidents = {}
    with ExitStack() as stack:
        profd = stack.enter_context(Profd(home / "profd", "--window", "10s"))
        server = stack.enter_context(start_server(home))
        ready = TOOLS / "pg_isready", *connect, "-d", "postgres"
        wait_for("PostgreSQL", lambda: run(*ready, check=False).returncode == 0)
        pgbench = [TOOLS / "pgbench", *connect]
        run(*pgbench, "-i", "-s", 2, "postgres")
        pgbench += ["-n", "-c", CONNECTIONS, "-T", 600]
        for load, flags in LOADS.items():
            with Process(*pgbench, *flags, "postgres", **favoured(CPUS[0])):
                wait_for_backends(server)
                # Each backend has a share of its own, so an equal hog would not hurt.
                with Process(hog, "spin", 4, **favoured(CPUS[-1], -20)) as hogging:
                    since = time.time()
                    time.sleep(SECONDS)
                    span = ["--since", f"@{since}", "--until", f"@{time.time()}"]
                    incidents[load] = hogging.pid, span
            time.sleep(1)
        server.terminate()
        server.finish()

    for load, (hog_pid, span) in incidents.items():
        why = PROFCTL, "why", "--from", profd.dir, *span
        start = time.monotonic()
        text = run(*why, "--comm", "postgres").stdout
        print(f"=== {load}: answered in {time.monotonic() - start:.2f} s\n{text}")
        check(load, hog_pid, *why, "--comm", "postgres")
        check(load, hog_pid, *why, "--pid", server.pid, "--children")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        main(Path(directory))
