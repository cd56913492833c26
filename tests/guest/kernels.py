"""The distribution's kernels, downloaded once and never installed."""
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

CACHE = Path(os.environ.get("PROFD_KERNEL_CACHE", "/var/cache/profd-tests"))
# Debian 12 has the first two, later releases the first, and Ubuntu the last.
META_PACKAGES = ["linux-image-amd64", "linux-image-6.12-amd64", "linux-image-generic"]
# Enough to mount this machine's root.
MODULES = ["virtio_pci", "9pnet_virtio", "9p", "overlay"]
# For a test to load. It needs no other.
LATER_MODULE = "brd"
DECOMPRESS = {".ko": ["cat"], ".xz": ["xz", "-dc"], ".zst": ["zstd", "-dc"]}


def output(*command: object, cwd: Path | None = None) -> bytes:
    environment = {**os.environ, "LC_ALL": "C"}
    environment["PATH"] += ":/usr/sbin:/sbin"
    words = [str(word) for word in command]
    return subprocess.check_output(words, cwd=cwd, env=environment)


def kernel_packages(package: str) -> set[str]:
    """Those with a kernel or its modules among all that a package depends on."""
    found = subprocess.run(
        ["apt-cache", "depends", "--important", package],
        capture_output=True,
        text=True,
    )
    direct = set(re.findall(r": (linux-(?:image|binary|modules)-\d\S+)", found.stdout))
    return direct.union(*map(kernel_packages, direct))


def keep_boot_files(root: Path, kept: Path) -> None:
    [image] = root.glob("boot/vmlinuz-*")
    release = image.name.removeprefix("vmlinuz-")
    if not (root / "lib").exists():
        (root / "lib").symlink_to("usr/lib")
    output("depmod", "-b", root, release)
    plan = output(
        "modprobe", "-d", root, "-S", release, "--show-depends", "-a", *MODULES
    )
    (kept / "modules").mkdir(parents=True)
    in_load_order = dict.fromkeys(re.findall(r"^insmod (\S+)", plan.decode(), re.M))
    for index, module in enumerate(map(Path, in_load_order)):
        plain = output(*DECOMPRESS[module.suffix], module)
        (kept / "modules" / f"{index:02}.ko").write_bytes(plain)
    [later] = root.glob(f"lib/modules/{release}/**/{LATER_MODULE}.ko*")
    (kept / "later").mkdir()
    (kept / f"later/{release}.ko").write_bytes(output(*DECOMPRESS[later.suffix], later))
    shutil.copy(image, kept / "vmlinuz")


def later_module(release: str) -> Path:
    return next(CACHE.glob(f"*/later/{release}.ko"))


def download(meta_package: str, packages: set[str]) -> None:
    print(f"Downloading {' '.join(packages)} to {CACHE}", flush=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as name:
        work = Path(name)
        output("apt-get", "-oAPT::Sandbox::User=root", "download", *packages, cwd=work)
        for package in work.glob("*.deb"):
            output("dpkg", "-x", package, work / "root")
        keep_boot_files(work / "root", work / "kept")
        if (CACHE / meta_package).exists():
            (CACHE / meta_package).rename(work / "outdated")
        (work / "kept").rename(CACHE / meta_package)


def missing() -> dict[str, set[str]]:
    absent = [name for name in META_PACKAGES if not (CACHE / name / "later").exists()]
    return {name: found for name in absent if (found := kernel_packages(name))}


def fetch() -> list[Path]:
    """For each kernel on offer, a directory with vmlinuz and modules/."""
    if os.uname().machine != "x86_64" or not shutil.which("apt-cache"):
        sys.exit("The guest tests need Debian or Ubuntu on x86-64.")
    CACHE.mkdir(parents=True, exist_ok=True)
    if missing() or not any((CACHE / name).exists() for name in META_PACKAGES):
        # Mirrors drop a kernel soon after its successor appears.
        subprocess.run(["apt-get", "-qq", "update"])
        for meta_package, packages in missing().items():
            download(meta_package, packages)
    kernels = [CACHE / name for name in META_PACKAGES if (CACHE / name).exists()]
    if not kernels:
        sys.exit(f"No kernel to boot: apt has none of {', '.join(META_PACKAGES)}.")
    if len(kernels) == 1:
        print(
            f"Only {kernels[0].name} is tested here. Debian 12 has both 6.1 and 6.12."
        )
    return kernels
