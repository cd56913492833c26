"""Becomes a redis-server, which redis-benchmark loads over loopback on request.

For each line of standard input, it prints the requests and their nanoseconds.
"""
import os
import socket
import sys

from harness import run, wait_for

REQUESTS = 50000


def drive(port: str) -> None:
    wait_for("redis", lambda: run("redis-cli", "-p", port, "ping", check=False).stdout)
    for _ in sys.stdin:
        load = "-p", port, "-n", REQUESTS, "-t", "get", "--csv"
        rate = run("redis-benchmark", *load).stdout.splitlines()[1].split('"')[3]
        print(REQUESTS, round(REQUESTS / float(rate) * 1e9), flush=True)


if __name__ == "__main__":
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    if not os.fork():
        drive(port)
        sys.exit()
    flags = [
        "--bind",
        "127.0.0.1",
        "--port",
        port,
        "--save",
        "",
        "--logfile",
        os.devnull,
    ]
    os.execv("/usr/bin/redis-check-rdb", ["redis-server", *flags])
