"""Debian's arm64 kernels and libraries, unpacked into the cache and never installed.

Usage: sysroot.py DIRECTORY
"""
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import kernels
from harness import CHECKOUT

# Debian 12 has both, and later releases the first.
KERNELS = ["linux-image-arm64", "linux-image-6.12-arm64"]
PROGRAMS = ["busybox-static", "python3-minimal", "nodejs", "musl-dev"]


def packages() -> list[str]:
    rows = (CHECKOUT / "packaging/packages.txt").read_text()
    return re.findall(r"^build +(\S+-dev) ", rows, re.M) + PROGRAMS


def use_own_apt(work: Path) -> None:
    """This machine's sources, as an arm64 machine with nothing installed sees them."""
    for name in "lists", "archives":
        (work / name / "partial").mkdir(parents=True)
    (work / "status").touch()
    (work / "apt.conf").write_text(
        f"""
        APT {{ Architecture arm64; Architectures {{ arm64; }}; Sandbox::User root; }};
        Dir::State {{ lists "{work}/lists"; status "{work}/status"; }};
        Dir::Cache "{work}";
        """
    )
    os.environ["APT_CONFIG"] = str(work / "apt.conf")
    # One unreachable source need not matter to these packages.
    subprocess.run(["apt-get", "-qq", "update"])


def unpack(work: Path) -> Path:
    fetch = "apt-get -qq install --download-only --no-install-recommends"
    kernels.output(*fetch.split(), *packages())
    root = work / "root"
    for package in work.glob("archives/*.deb"):
        kernels.output("dpkg", "-x", package, root)
    if not (root / "lib").exists():
        (root / "lib").symlink_to("usr/lib")
    # The linker would follow these out of the root.
    for link in root.rglob("*"):
        if link.is_symlink() and (target := link.readlink()).is_absolute():
            link.unlink()
            link.symlink_to(os.path.relpath(f"{root}{target}", link.parent))
    return root


def main(root: Path) -> None:
    contents = " ".join(KERNELS + packages())
    stamp = root / "contents"
    if stamp.exists() and stamp.read_text() == contents:
        return
    print(f"Downloading arm64 packages to {root}", flush=True)
    root.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=root.parent) as name:
        use_own_apt(Path(name))
        offered = {meta: kernels.kernel_packages(meta) for meta in KERNELS}
        if not any(offered.values()):
            sys.exit("apt offers no arm64 kernel. The arm64 tests need Debian.")
        for meta, found in offered.items():
            if found and not (kernels.CACHE / meta).exists():
                kernels.download(meta, found)
        unpacked = unpack(Path(name))
        shutil.rmtree(root, ignore_errors=True)
        unpacked.rename(root)
    stamp.write_text(contents)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
