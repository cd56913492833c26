"""Boots each kernel under QEMU, on a throwaway view of this machine, and tests there.

Usage: run.py [OPTION]... [PYTEST ARGUMENT]...
  --live          the newest kernel runs all of tests/live
  --only PATH     the newest kernel runs these tests
  --oldest        with --only or --live: the oldest kernel does
  --smp SPEC      QEMU's -smp
  --append WORDS  more for the kernel's command line
"""
import argparse
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import kernels
from harness import BUILD, CHECKOUT

PASSED = "The guest's tests passed."
TIME_LIMIT = 3600


def job_script(command: list[str]) -> str:
    return f"""
        exec >/dev/ttyS1 2>&1
        uname -rv
        cd {shlex.quote(str(CHECKOUT))}
        export PROFD_GUEST=1 PROFD_BUILD={shlex.quote(str(BUILD))}
        export PROFD_KERNEL_CACHE={shlex.quote(str(kernels.CACHE))}
        export PATH={shlex.quote(os.environ["PATH"])}:/usr/local/bin:/usr/sbin:/sbin
        {shlex.join(command)} </dev/null && echo {shlex.quote(PASSED)}
        # Setting the line up waits for what is still being sent.
        stty -F /dev/ttyS1 sane
    """


def write_initramfs(kernel: Path, command: list[str], work: Path) -> None:
    root = work / "root"
    shutil.copytree(kernel / "modules", root / "modules")
    (root / "bin").mkdir()
    shutil.copy("/bin/busybox", root / "bin")
    shutil.copy(Path(__file__).with_name("init"), root)
    (root / "job").write_text(job_script(command))
    archive = "find . | cpio --quiet -o -H newc >../initramfs"
    subprocess.run(archive, shell=True, check=True, cwd=root)


def qemu_command(kernel: Path, machine: argparse.Namespace) -> list[str]:
    share = (
        "local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap"
    )
    boot = "console=ttyS0 quiet panic=-1 mitigations=off no_timer_check"
    return [
        *"qemu-system-x86_64 -m 2G -nic none".split(),
        # With a thread for each CPU, QEMU 7.2 can keep its translation of the int3 that
        # the kernel patches code through, and the guest then traps there for ever.
        *["-accel", "tcg,thread=single"],
        # QEMU 7.2's cmpxchg16b can leave junk in the flags, and the kernel then panics.
        *["-cpu", "qemu64,-cx16"],
        *"-nodefaults -display none -no-reboot -initrd initramfs".split(),
        *"-serial file:console -serial file:output".split(),
        *["-kernel", str(kernel / "vmlinuz"), "-virtfs", share],
        *["-smp", machine.smp, "-append", f"{boot} {machine.append}"],
    ]


def run_guest(kernel: Path, command: list[str], machine: argparse.Namespace) -> bool:
    with tempfile.TemporaryDirectory(prefix="profd-guest-") as name:
        work = Path(name)
        write_initramfs(kernel, command, work)
        limit = ["timeout", "--foreground", "--verbose", str(TIME_LIMIT)]
        subprocess.run(
            limit + qemu_command(kernel, machine), cwd=work, stdin=subprocess.DEVNULL
        )
        report = (work / "output").read_text(errors="replace")
        if PASSED not in report:
            console = (work / "console").read_text(errors="replace")
            report += f"\nThe end of the console:\n{console[-3000:]}"
        print(f"=== {kernel.name}\n{report}", flush=True)
        return PASSED in report


def main() -> int:
    parser = argparse.ArgumentParser(usage=__doc__, allow_abbrev=False)
    parser.add_argument("--live", action="store_true")
    parser.add_argument("--only")
    parser.add_argument("--oldest", action="store_true")
    parser.add_argument("--smp", default="2")
    parser.add_argument("--append", default="")
    options, arguments = parser.parse_known_args()
    available = kernels.fetch()
    if options.live or options.only:
        available = [available[0 if options.oldest else -1]]
    pytest = [sys.executable, "-m", "pytest", "--color=no"]
    if options.live:
        command = ["tests/isolate", *pytest, "tests/live", *arguments]
    else:
        # Emulation is too slow for libc's DWARF, and most hosts have none.
        hide = 'mount -t tmpfs tmpfs /usr/lib/debug && exec "$@"'
        usual = ["tests/guest", "tests/live", "-m", "guest"]
        command = ["sh", "-c", hide, "sh", *pytest]
        command += [*([options.only] if options.only else usual), *arguments]
    print(f"Booting {', '.join(kernel.name for kernel in available)}", flush=True)
    with ThreadPoolExecutor() as pool:
        results = list(
            pool.map(lambda kernel: run_guest(kernel, command, options), available)
        )
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
