"""All that profd and profctl write, unpacked so that it can be searched."""
import base64
import gzip
import re
import struct
import zlib
from pathlib import Path
from typing import Iterator

from harness import Profd

PREAMBLE_BYTES = 32
CHUNK_HEADER = struct.Struct("<2xBBI12x")
KINDS = ["cpu", "offcpu", "wall"]
OF_EACH_KIND = ["folded", "pprof", "speedscope"]
OF_ALL_KINDS = ["perfetto", "schedviz", "html", "rec"]


def chunks(data: bytes) -> Iterator[tuple[int, bytes]]:
    """The types and payloads of the recording that data starts with, if it does."""
    at = PREAMBLE_BYTES
    while data.startswith(b"\xc7\x9d", at) and at + CHUNK_HEADER.size <= len(data):
        kind, compressed, size = CHUNK_HEADER.unpack_from(data, at)
        at += CHUNK_HEADER.size + size
        stored = data[at - size : at]
        yield kind, zlib.decompressobj().decompress(stored) if compressed else stored


def unpack(data: bytes) -> bytes:
    if data.startswith(b"\x89PROFD"):
        return data + b"".join(payload for _, payload in chunks(data))
    if data.startswith(b"\x1f\x8b"):
        return gzip.decompress(data)
    if page := re.search(rb'<script id="data"[^>]*>([^<]*)', data):
        return data + unpack(base64.b64decode(page[1]))
    return data


def files_of(profd: Profd) -> dict[str, bytes]:
    """Those of a profd that has stopped, with its log and metrics."""
    paths = [*profd.dir.rglob("*"), profd.log, profd.socket.with_name("profd.prom")]
    return {
        str(path.relative_to(profd.dir.parent)): unpack(path.read_bytes())
        for path in paths
        if path.is_file()
    }


def answers_of(profd: Profd, pid: int, scratch: Path) -> dict[str, bytes]:
    """Every export, and every report as text and JSON; those of one process, of pid."""
    answers = {}
    exports = [(form, kind) for form in OF_EACH_KIND for kind in KINDS]
    exports += [("folded", "wakeup"), *((form, "cpu") for form in OF_ALL_KINDS)]
    for form, kind in exports:
        path = scratch / f"{kind}-{form}"
        choice = ["--format", form, *(["--kind", kind] if form in OF_EACH_KIND else [])]
        remarks = profd.ctl("snapshot", "--since", "1h", *choice, "-o", path).stderr
        answers[path.name] = unpack(path.read_bytes()) + remarks.encode()
    one = ["--pid", str(pid)]
    for report in (
        ["status"],
        ["list"],
        ["top"],
        ["sched"],
        ["why", *one],
        ["stacks", *one],
    ):
        for words in report, [*report, "--json"]:
            result = profd.ctl(*words, check=report != ["status"])
            answers[" ".join(words)] = (result.stdout + result.stderr).encode()
    return answers


def holding(outputs: dict[str, bytes], text: bytes) -> set[str]:
    return {name for name, data in outputs.items() if text in data}
