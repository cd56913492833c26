"""Boots each kernel under QEMU, on a throwaway view of this machine, and tests there.

Usage: run.py [--live] [PYTEST ARGUMENT]...
With --live, the newest kernel runs all of tests/live.
"""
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


def qemu_command(kernel: Path) -> list[str]:
    share = (
        "local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap"
    )
    return [
        *"qemu-system-x86_64 -accel tcg -smp 2 -m 2G -nic none".split(),
        *"-nodefaults -display none -no-reboot -initrd initramfs".split(),
        *"-serial file:console -serial file:output".split(),
        *["-kernel", str(kernel / "vmlinuz"), "-virtfs", share],
        *["-append", "console=ttyS0 quiet panic=-1 mitigations=off no_timer_check"],
    ]


def run_guest(kernel: Path, command: list[str]) -> bool:
    with tempfile.TemporaryDirectory(prefix="profd-guest-") as name:
        work = Path(name)
        write_initramfs(kernel, command, work)
        limit = ["timeout", "--foreground", "--verbose", str(TIME_LIMIT)]
        subprocess.run(limit + qemu_command(kernel), cwd=work, stdin=subprocess.DEVNULL)
        report = (work / "output").read_text(errors="replace")
        if PASSED not in report:
            console = (work / "console").read_text(errors="replace")
            report += f"\nThe end of the console:\n{console[-3000:]}"
        print(f"=== {kernel.name}\n{report}", flush=True)
        return PASSED in report


def main(arguments: list[str]) -> int:
    available = kernels.fetch()
    pytest = [sys.executable, "-m", "pytest", "--color=no"]
    if arguments[:1] == ["--live"]:
        available = available[-1:]
        command = ["tests/isolate", *pytest, "tests/live", *arguments[1:]]
    else:
        # Emulation is too slow for libc's DWARF, and most hosts have none.
        hide = 'mount -t tmpfs tmpfs /usr/lib/debug && exec "$@"'
        command = ["sh", "-c", hide, "sh", *pytest, "tests/guest", "tests/live"]
        command += ["-m", "guest", *arguments]
    print(f"Booting {', '.join(kernel.name for kernel in available)}", flush=True)
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(lambda kernel: run_guest(kernel, command), available))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
