"""A FUSE filesystem with one program under every name. Stop it to stall its users.

Usage: one_file_fs.py PROGRAM MOUNT_POINT
"""
import ctypes
import errno
import os
import stat
import struct
import sys
from pathlib import Path

LOOKUP, FORGET, GETATTR, OPEN, READ, STATFS = 1, 2, 3, 14, 15, 17
RELEASE, FLUSH, INIT, INTERRUPT, BATCH_FORGET = 18, 25, 26, 36, 42
ROOT, FILE = 1, 2
HEADER_BYTES = 40
CACHED_SECONDS = 3600


def attributes(node: int, size: int) -> bytes:
    mode = (stat.S_IFDIR if node == ROOT else stat.S_IFREG) | 0o755
    return struct.pack("QQ44xII20x", node, size, mode, 1)


def answer(operation: int, node: int, body: bytes, program: bytes) -> bytes | None:
    if operation == READ:
        offset, size = struct.unpack_from("8xQI", body)
        return program[offset : offset + size]
    entry = struct.pack("Q8xQQ8x", FILE, CACHED_SECONDS, CACHED_SECONDS)
    return {
        INIT: struct.pack("II12xI40x", 7, 31, 4096),
        LOOKUP: entry + attributes(FILE, len(program)),
        GETATTR: struct.pack("Q8x", CACHED_SECONDS) + attributes(node, len(program)),
        OPEN: bytes(16),
        STATFS: bytes(80),
        FLUSH: b"",
        RELEASE: b"",
    }.get(operation)


def serve(program: bytes, mount_point: bytes) -> None:
    device = os.open("/dev/fuse", os.O_RDWR)
    options = f"fd={device},rootmode=40000,user_id=0,group_id=0,allow_other".encode()
    assert ctypes.CDLL(None).mount(b"one", mount_point, b"fuse", 0, options) == 0
    print("mounted", flush=True)
    while request := os.read(device, 2**20):
        operation, unique, node = struct.unpack_from("4xIQQ", request)
        if operation in (FORGET, BATCH_FORGET, INTERRUPT):
            continue
        reply = answer(operation, node, request[HEADER_BYTES:], program)
        code, reply = (-errno.ENOSYS, b"") if reply is None else (0, reply)
        os.write(device, struct.pack("IiQ", 16 + len(reply), code, unique) + reply)


if __name__ == "__main__":
    serve(Path(sys.argv[1]).read_bytes(), os.fsencode(sys.argv[2]))
