"""What `why` says of PostgreSQL with 300 connections beside a hog, and how quickly."""
import json
import os
import shutil
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from harness import PROFCTL, WORKLOADS, Process, Profd, run, wait_for

TOOLS = max(Path("/usr/lib/postgresql").glob("*/bin"))
AS_NOBODY = {"user": 65534, "group": 65534, "extra_groups": [], "cwd": "/"}
CPUS = sorted(os.sched_getaffinity(0))
SECONDS = 5
# Offered at a rate that it can keep up with alone, and as fast as it will go.
LOADS = {"steady": ["-S", "-R", "2000"], "saturating": ["-S"], "updating": []}


def start_server(home: Path) -> Process:
    run(
        TOOLS / "initdb", "-N", "-A", "trust", "-U", "bench", home / "data", **AS_NOBODY
    )
    flags = ["-h", "", "-k", home, "-N", 320, "-F", "-c", "log_min_messages=fatal"]
    pinned = ["taskset", "-c", CPUS[-1], TOOLS / "postgres"]
    return Process(*pinned, "-D", home / "data", *flags, **AS_NOBODY)


def main(home: Path) -> None:
    os.chown(home, 65534, 65534)
    connect = ["-h", home, "-U", "bench"]
    hog = ["taskset", "-c", CPUS[-1], shutil.copy(WORKLOADS / "waits", home / "hog")]
    selections = {}
    with ExitStack() as stack:
        profd = stack.enter_context(Profd(home / "profd", "--window", "5s"))
        server = stack.enter_context(start_server(home))
        ready = TOOLS / "pg_isready", *connect, "-d", "postgres"
        wait_for("PostgreSQL", lambda: run(*ready, check=False).returncode == 0)
        pgbench = ["taskset", "-c", CPUS[0], TOOLS / "pgbench", *connect]
        run(*pgbench, "-i", "-s", 2, "postgres")
        for name, load in LOADS.items():
            with Process(*pgbench, "-n", "-c", 300, "-T", 600, *load, "postgres"):
                time.sleep(3)
                # Each backend is a session, and the scheduler may share by session.
                with Process("nice", "-n", -15, *hog, "spin", 1):
                    since = time.time()
                    time.sleep(SECONDS)
                    span = ["--since", f"@{since}", "--until", f"@{time.time()}"]
            selections[name] = ["--comm", "postgres", *span]
            time.sleep(1)
        server.terminate()
        server.finish()

    for name, selection in selections.items():
        command = PROFCTL, "why", "--from", profd.dir, *selection
        start = time.monotonic()
        text = run(*command).stdout
        print(f"=== {name}: answered in {time.monotonic() - start:.2f} s\n{text}")
        culprits = json.loads(run(*command, "--json").stdout)["culprits"]
        neighbours = [row["comm"] for row in culprits if row["kind"] == "neighbour"]
        assert neighbours[0] == "hog", culprits


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        main(Path(directory))
