"""Usage: faulty_disk.py DIRECTORY MOUNT_POINT JOURNAL

A FUSE view of a directory, which writes each change and sync to a journal. A line of
input makes it "read-only", "slow", "stuck on folded files" or "well". SIGSTOP makes it
hang, until it is continued or killed.
"""
import errno
import os
import sys
import threading
import time
from typing import Any

import fusepy  # type: ignore[import]

CHANGES = {"create", "write", "truncate", "rename", "unlink", "mkdir", "utimens"}
SYNCS = {"fsync", "fsyncdir"}
STAT = "st_mode st_nlink st_size st_blocks st_uid st_gid st_ino".split()
STATVFS = "f_bsize f_frsize f_blocks f_bfree f_bavail".split()


class Disk:
    use_ns = True
    chmod = staticmethod(os.chmod)
    chown = staticmethod(os.chown)
    mkdir = staticmethod(os.mkdir)
    open = staticmethod(os.open)
    unlink = staticmethod(os.unlink)

    def __init__(self, journal: str) -> None:
        self.state = "well"
        self.journal = open(journal, "w", buffering=1)

    def __call__(self, operation: str, path: str, *arguments: Any) -> Any:
        if self.state == "read-only" and operation in CHANGES:
            raise OSError(errno.EROFS, operation)
        if self.state == "slow" and operation in SYNCS:
            time.sleep(3)
        is_folded = operation == "write" and ".folded" in path
        while is_folded and self.state == "stuck on folded files":
            time.sleep(0.1)
        result = getattr(self, operation)("." + path, *arguments)
        if operation in CHANGES | SYNCS:
            self.journal.write(f"{operation} {path[1:]}\n")
        return result

    def obey(self) -> None:
        for line in sys.stdin:
            self.state = line.strip()
            print(self.state, flush=True)

    def init(self, path: str) -> None:
        threading.Thread(target=self.obey, daemon=True).start()

    def getattr(self, path: str, fd: int | None = None) -> dict[str, int]:
        status = os.lstat(path)
        times = {"st_mtime": status.st_mtime_ns}
        return times | {name: getattr(status, name) for name in STAT}

    def statfs(self, path: str) -> dict[str, int]:
        return {name: getattr(os.statvfs(path), name) for name in STATVFS}

    def readdir(self, path: str, fd: int) -> list[str]:
        return os.listdir(path)

    def create(self, path: str, mode: int) -> int:
        return os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, mode)

    def read(self, path: str, size: int, offset: int, fd: int) -> bytes:
        return os.pread(fd, size, offset)

    def write(self, path: str, data: bytes, offset: int, fd: int) -> int:
        return os.pwrite(fd, data, offset)

    def truncate(self, path: str, length: int, fd: int | None = None) -> None:
        os.truncate(path, length)

    def rename(self, path: str, new: str) -> None:
        os.rename(path, "." + new)

    def utimens(self, path: str, times: tuple[int, int]) -> None:
        os.utime(path, ns=times)

    def release(self, path: str, fd: int) -> None:
        os.close(fd)

    def flush(self, *arguments: object) -> None:
        """The journal is all that comes of these."""

    fsync = fsyncdir = flush


if __name__ == "__main__":
    directory, mount_point, journal = sys.argv[1:]
    os.chdir(directory)
    fusepy.FUSE(Disk(journal), mount_point, foreground=True, use_ino=True)
