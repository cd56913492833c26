"""Real programs as the distribution ships them, each with a second or two of work."""
from pathlib import Path
from typing import Callable

from harness import CHECKOUT, Process, run, wait_for, work

INPUTS = CHECKOUT / "tests/workloads"
NODE_FLAGS = ["--perf-basic-prof", "--interpreted-frames-native-stack"]


def compiler(scratch: Path) -> None:
    work("g++", "-O1", "-c", INPUTS / "templates.cpp", "-o", scratch / "templates.o")


def python(scratch: Path) -> None:
    work("/usr/bin/python3", INPUTS / "documents.py", 1500)


def sqlite(scratch: Path) -> None:
    work("sqlite3", "-init", "/dev/null", ":memory:", f".read '{INPUTS}/orders.sql'")


def redis(scratch: Path) -> None:
    # One binary is the checker or the server, by the name that it is run under.
    server, socket = scratch / "redis-server", scratch / "redis.sock"
    server.unlink(missing_ok=True)
    server.symlink_to("/usr/bin/redis-check-rdb")
    flags = ["--port", "0", "--unixsocket", socket, "--save", "", "--dir", scratch]
    with Process(server, *flags) as process:
        wait_for("redis-server", socket.exists)
        load = "-n 150000 -P 16 -r 50000 -t set,get,lpush,zadd,hset -q".split()
        run("redis-benchmark", "-s", socket, *load)
        process.terminate()
        process.finish()


def node(scratch: Path) -> None:
    work("node", "--perf-basic-prof", INPUTS / "compiling.js", 2000, cwd=scratch)


# By the name of the process that does the work.
NATIVE: dict[str, Callable[[Path], None]] = {
    "cc1plus": compiler,
    "python3": python,
    "sqlite3": sqlite,
    "redis-server": redis,
}
