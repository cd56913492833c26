"""Boots each arm64 kernel once. The tests judge the files that its guest leaves."""
import os
import shutil
import subprocess
from pathlib import Path

import kernels
import pytest
from harness import BUILD, CHECKOUT
from sysroot import KERNELS

SYSROOT = Path(os.environ["PROFD_SYSROOT"])
TIME_LIMIT = 1800


def boot(kernel, work):
    root = work / "root"
    shutil.copytree(kernel / "modules", root / "modules")
    (root / "bin").mkdir()
    shutil.copy(next(SYSROOT.glob("**/bin/busybox")), root / "bin")
    shutil.copy(Path(__file__).with_name("init"), root)
    archive = "find . | cpio --quiet -o -H newc >../initramfs"
    subprocess.run(archive, shell=True, check=True, cwd=root)

    # The clock counts instructions, so a busy host changes no result. A second CPU
    # would share that count, and unfairly.
    command = [
        *"qemu-system-aarch64 -machine virt,gic-version=3 -icount shift=2".split(),
        *"-cpu max,pauth-impdef=on,sve=off -m 2G -nic none".split(),
        *"-nodefaults -display none -no-reboot -serial file:console".split(),
        *["-kernel", kernel / "vmlinuz", "-initrd", "initramfs"],
        *["-append", "quiet panic=-1 mitigations=off"],
    ]
    share = "local,security_model=none,multidevs=remap"
    inputs = {"sysroot": SYSROOT, "build": BUILD, "tests": CHECKOUT / "tests"}
    for tag, path in inputs.items():
        command += ["-virtfs", f"{share},mount_tag={tag},path={path},readonly=on"]
    command += ["-virtfs", f"{share},mount_tag=out,path={work}/out"]
    (work / "out").mkdir()
    subprocess.run(command, cwd=work, stdin=subprocess.DEVNULL, timeout=TIME_LIMIT)


@pytest.fixture(
    scope="session",
    params=[name for name in KERNELS if (kernels.CACHE / name).exists()],
)
def guest(request):
    """The directory of a guest's files. It stays, beside the console's output."""
    work = BUILD / request.param
    shutil.rmtree(work, ignore_errors=True)
    boot(kernels.CACHE / request.param, work)
    console = (work / "console").read_text(errors="replace")
    assert (work / "out/finished").exists(), console[-3000:]
    return work / "out"
