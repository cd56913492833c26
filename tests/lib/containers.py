"""Containers without a runtime: namespaces, and an overlay of this machine as root."""
from pathlib import Path

NOBODY = 65534
AS_NOBODY = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
ROOTLESS = [*AS_NOBODY, "unshare", "--map-root-user"]

ENTER = """
    mount -t tmpfs tmpfs /mnt
    mkdir -p /mnt/upper/app /mnt/work /mnt/root
    cp -a "$0"/. /mnt/upper/app
    chmod 755 /mnt/upper/app
    cd /mnt
    mount -t overlay -o lowerdir=/,upperdir=upper,workdir=work overlay root
    cd root
    mount -t proc proc proc
    mount --rbind /dev dev
    mount -t tmpfs -o mode=1777 tmpfs tmp
    pivot_root . mnt
    umount -l /mnt
    cd /app
    exec "$@"
"""


def container(app: Path) -> list[object]:
    """What follows runs as pid 1 in /app, a copy of app that only the container has."""
    return ["unshare", "--mount", "--pid", "--kill-child", "sh", "-ec", ENTER, app]


def child_of(pid: int) -> int:
    return int(Path(f"/proc/{pid}/task/{pid}/children").read_text())
