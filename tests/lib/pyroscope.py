"""A loopback server with the default limits of Pyroscope's /ingest, and its answers."""
import gzip
import json
import re
import ssl
import threading
import time
from collections import defaultdict
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, Callable
from urllib.parse import parse_qsl, urlsplit

Reply = tuple[int, str, dict[str, str]]


def varint(data: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while data[at] & 128:
        value |= (data[at] & 127) << shift
        at, shift = at + 1, shift + 7
    return value | data[at] << shift, at + 1


def fields(data: bytes) -> dict[int, list[Any]]:
    found, at = defaultdict(list), 0
    while at < len(data):
        key, at = varint(data, at)
        value, at = varint(data, at)
        if key & 7 == 2:
            found[key >> 3].append(data[at : at + value])
            at += value
        else:
            found[key >> 3].append(value)  # type: ignore[arg-type]
    return found


@dataclass
class Request:
    query: dict[str, str]
    headers: dict[str, str]
    body: bytes
    arrived: float

    def __post_init__(self) -> None:
        plain = gzip.decompress(self.body)
        profile = fields(plain)
        self.size, self.samples = len(plain), len(profile[2])
        self.strings = [text.decode() for text in profile[6]]
        self.types = [self.strings[fields(type)[1][0]] for type in profile[1]]
        self.time_ms = profile[9][0] // 10**6


def unprocessable(message: str) -> Reply:
    text = f"pushing IngestInput-pprof failed {message}"
    return 422, json.dumps({"code": "unknown", "message": text}), {}


class Pyroscope(ThreadingHTTPServer):
    """Each of `script` sees one request in turn, and may answer it."""

    max_samples, max_bytes, burst_bytes = 16000, 4 << 20, 2 << 20
    max_age, max_lead = 3600, 600
    seconds_slow = 0

    def __init__(self, certificate: Path | None = None) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        self.url = f"http{'s' if certificate else ''}://127.0.0.1:{self.server_port}"
        self.script: list[Reply | None | Callable[[Request], Reply | None]] = []
        self.requests: list[Request] = []
        self.kept: dict[tuple[str, int], Request] = {}
        threading.Thread(target=self.serve_forever, args=[0.01]).start()

    def __exit__(self, *exception: Any) -> None:
        self.shutdown()
        self.server_close()

    def refusal(self, request: Request) -> Reply | None:
        name = re.fullmatch(r"[\w.-]+\{\w+=[^{},=]+\}", request.query["name"])
        if not name or request.query["format"] != "pprof":
            return 400, "name: invalid", {}
        if request.size > self.burst_bytes:
            return unprocessable("resource_exhausted: push rate limit exceeded")
        age = time.time() - self.seconds_slow - request.time_ms / 1000
        faults = {
            "is outside of ingestion window": not -self.max_lead < age < self.max_age,
            "exceeds the size limit": request.size > self.max_bytes,
            "exceeds the samples count limit": request.samples > self.max_samples,
            "sample type contains -": "-" in "".join(request.types),
        }
        for fault in filter(faults.get, faults):
            return unprocessable(f"invalid_argument: the profile {fault}")
        return None

    def answer(self, request: Request) -> Reply:
        self.requests.append(request)
        step = self.script.pop(0) if self.script else None
        reply = (step(request) if callable(step) else step) or self.refusal(request)
        if not reply:
            # A query sees one profile of those with the same labels and millisecond.
            self.kept.setdefault((request.query["name"], request.time_ms), request)
        return reply or (200, "", {})

    def samples_kept(self) -> int:
        return sum(request.samples for request in self.kept.values())


class Handler(BaseHTTPRequestHandler):
    server: Pyroscope

    def do_POST(self) -> None:
        url = urlsplit(self.path)
        body = self.rfile.read(int(self.headers["Content-Length"]))
        query, headers = dict(parse_qsl(url.query)), dict(self.headers)
        reply: Reply = 404, "", {}
        if url.path == "/ingest":
            reply = self.server.answer(Request(query, headers, body, time.monotonic()))
        status, text, more = reply
        self.send_response(status)
        for header in {"Content-Length": str(len(text)), **more}.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(text.encode())

    def date_time_string(self, timestamp: int | None = None) -> str:
        return super().date_time_string(int(time.time()) - self.server.seconds_slow)

    def log_message(self, *arguments: Any) -> None:
        pass
