"""Profiles real programs that it starts, and shows what profd found."""
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import programs
from harness import BUILD, FLAMEGRAPH, PROFCTL, Profd, Stack, read_text, run
from stacks import only, user_frames, whole_share

KEPT = BUILD / "demo"


def heading(text: str) -> None:
    print(f"\n== {text}", flush=True)


def shortened(stack: Stack) -> list[str]:
    frames = [frame[:90] for frame in stack[1:]]
    if len(frames) > 12:
        frames[4:-7] = [f"... {len(frames) - 11} more"]
    return frames


def show_stacks(profd: Profd, name: str) -> None:
    profile = profd.snapshot("--comm", name)
    heading(
        f"{name}: {profile.total():,} samples, {whole_share(profile):.1%} of the "
        "stacks whole"
    )
    # These programs are stripped, so only their exported functions have names.
    named = only(profile, lambda s: user_frames(s) and not s[-1].startswith("["))
    [(stack, samples)] = named.most_common(1)
    print(f"The hottest stack that ends in a named function, with {samples} samples:")
    print(*(f"    {frame}" for frame in shortened(stack)), sep="\n")


def show_report(profd: Profd, *arguments: str) -> None:
    heading(f"profctl {' '.join(arguments)}")
    print(profd.ctl(*arguments, check=False).stdout, end="")


def keep_files(profd: Profd, report: Path) -> None:
    shutil.rmtree(KEPT, ignore_errors=True)
    shutil.copytree(profd.dir, KEPT)
    shutil.copy(report, KEPT)
    folded = "".join(map(read_text, profd.files(".cpu.folded.gz")))
    (KEPT / "flamegraph.svg").write_text(run("perl", FLAMEGRAPH, input=folded).stdout)
    if "SUDO_UID" in os.environ:
        run("chown", "-R", os.environ["SUDO_UID"], KEPT)

    place = os.path.relpath(KEPT)
    heading(f"The rotated files, and a flame graph of them, are in {place}")
    print(*(f"    {path.name}" for path in sorted(KEPT.iterdir())), sep="\n")
    print(f"Read them with: {os.path.relpath(PROFCTL)} top --from {place}")
    heading(f"Open this report in a browser: {place}/{report.name}")


def main() -> None:
    scratch = Path("/tmp")
    with Profd(scratch / "profd", "--hz", 999, "--window", "10s") as profd:
        heading("Profiling g++, python3, sqlite3 and redis-server, all at once")
        with ThreadPoolExecutor() as pool:
            for job in [pool.submit(p, scratch) for p in programs.NATIVE.values()]:
                job.result()
        show_report(profd, "status")
        for name in programs.NATIVE:
            show_stacks(profd, name)
        show_report(profd, "top", "--limit", "10")
        show_report(profd, "sched", "--limit", "6")
        profd.ctl("snapshot", "--since", "1h", "-o", scratch / "report.html")
    keep_files(profd, scratch / "report.html")


if __name__ == "__main__":
    main()
