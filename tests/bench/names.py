"""How many samples of real programs have every frame named, and what that costs.

Usage: tests/isolate names.py
"""
import shutil
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from containers import container
from harness import FIXTURES, WORKLOADS, Process, Profd, work
from programs import INPUTS, NODE_FLAGS
from stacks import in_generated_code, is_named, only, share, uncut, user_frames
from tables import print_table

MIB = 1 << 20
CPU_MS = 2000
JAVA = ["java", "-XX:+PreserveFramePointer", "-cp", ".", "Busy"]
NODE = ["node", *NODE_FLAGS, "calling.js"]
LLVM = ["opt", "-O2", "-disable-output", "templates.ll"]
# It uses no library that the distribution strips.
PYTHON = """
import json, time
while time.process_time() < 2:
    json.loads(json.dumps(sorted(map(str, range(2000)))))
"""

# By title: the name of its process, and its command.
PROGRAMS: dict[str, tuple[str, list[object]]] = {
    "C": ("shapes", ["./shapes", "sort", CPU_MS]),
    "C++ (node itself)": ("node", ["node", "--jitless", "calling.js", CPU_MS]),
    "Rust": ("rust", ["./rust", 2500]),
    "Go, stripped": ("go_plain", ["./go_plain", CPU_MS]),
    "node": ("node", [*NODE, CPU_MS]),
    "Java": ("java", [*JAVA, CPU_MS]),
    "Python": ("python3", ["python3", "-c", PYTHON]),
}


def gather(app: Path) -> None:
    built = [
        FIXTURES / "runtimes" / name for name in ("rust", "go_plain", "Busy.class")
    ]

    for file in WORKLOADS / "shapes", *built, INPUTS / "calling.js":
        shutil.copy(file, app)
    emit = "clang++ -O1 -Xclang -disable-llvm-passes -S -emit-llvm".split()
    work(*emit, INPUTS / "templates.cpp", cwd=app)


def new_profd(*flags: object) -> Profd:
    return Profd(Path(tempfile.mkdtemp()), "--jvm-attach", "on", *flags)


def named_shares(app: Path, title: str, under: list[object]) -> list[str]:
    name, command = PROGRAMS[title]
    with new_profd("--hz", 499) as profd:
        work(*under, *command, cwd=app)
        profile = only(profd.snapshot("--comm", name), user_frames)
    whole = uncut(profile).total() / profile.total()
    return [f"{share(profile, is_named):.1%}", f"{whole:.1%}"]


def report_names(app: Path) -> None:
    print_table(
        "Samples with every frame named, of programs that are new to profd",
        ["program", "on the host", "whole", "in a container", "whole"],
        [
            [
                title,
                *named_shares(app, title, []),
                *named_shares(app, title, container(app)),
            ]
            for title in PROGRAMS
        ],
    )
    print("Target: 99% named. The python3 on PATH counts only if it is not stripped.")


def first_snapshot(app: Path, command: list[object]) -> list[str]:
    with new_profd() as profd:
        before = profd.status()["cpu_seconds"]
        pid = work(*command, cwd=app).pid
        profile = profd.snapshot("--pid", pid)
        used = profd.status()["cpu_seconds"] - before
    return [f"{used:.3f}", str(profile.total()), f"{share(profile, is_named):.1%}"]


def report_first_snapshots(app: Path) -> None:
    print_table(
        "The first snapshot, at the default rate",
        ["program", "CPU s of profd and its reader", "samples", "named"],
        [
            ["node", *first_snapshot(app, [*NODE, CPU_MS])],
            ["opt, on libLLVM", *first_snapshot(app, [*LLVM])],
        ],
    )
    print("Target: under 0.3 s. A stripped libLLVM names only what it exports.")


def write_large_map(pid: int, address: str) -> Path:
    """The one line that counts, and then 300 MB about 5,000 other ranges."""
    lines = "".join(f"{0x10000 + 64 * n:x} 40 {'f' * 45}{n}\n" for n in range(5000))
    path = Path(f"/tmp/perf-{pid}.map")
    with path.open("w") as file:
        file.write(f"{address} 10 oldest\n")
        while file.tell() < 300_000_000:
            file.write(lines)
    return path


def report_memory(app: Path) -> None:
    with ExitStack() as running:
        jit = running.enter_context(Process(WORKLOADS / "driven"))
        running.callback(write_large_map(jit.pid, jit.read_line()).unlink)
        profd = running.enter_context(new_profd())
        jit.send("first 100000\n")
        for command in NODE, JAVA:
            running.enter_context(Process(*command, 100_000, cwd=app))
        statuses: list[Any] = []
        for _ in range(3):
            with Process(*LLVM, cwd=app) as opt:
                while opt.poll() is None:
                    statuses.append(profd.status())
                    work("sleep", 0.3)
        generated = in_generated_code(profd.snapshot("--pid", jit.pid))
        oldest = share(generated, lambda s: "oldest_[j]" in s)
    most = max(status["memory_bytes"] for status in statuses) / MIB
    print(
        f"\nnode, libLLVM, a JVM and a 300 MB map together: at most {most:.1f} MiB,"
        f" with {oldest:.1%} of the map's code named."
    )
    print("Target: within `memory`, which is 64 MiB by default.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        gather(Path(directory))
        report_names(Path(directory))
        report_first_snapshots(Path(directory))
        report_memory(Path(directory))
