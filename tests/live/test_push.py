"""profctl push, against a loopback server with Pyroscope's limits."""
import base64
import json
import signal
import threading
import time

import pytest
from harness import FIXTURES, PATIENCE, PROFCTL, PROFD, WORKLOADS, run, work
from pyroscope import Pyroscope, unprocessable
from viewers import pprof_samples


class Host:
    def __init__(self, home, server):
        self.home, self.server = home, server
        self.files, self.journal = home / "files", home / "state/sent"
        self.files.mkdir()
        config = home / "push.conf"
        config.write_text(
            f"\ufeffurl = {server.url}/\r\nFROM = '{self.files}' # here\r\n"
            f"state_dir = {self.journal.parent}\r\n"
        )
        self.command = [PROFCTL, "push", "--config", config]

    def window(self, age, stacks=10, name_bytes=1, seconds=60, prefix=""):
        start = int(time.time()) - age
        name = time.strftime("web1_%Y%m%dT%H%M%SZ.rec", time.gmtime(start))
        path = self.files / (prefix + name)
        run(FIXTURES / "write_window", path, start, seconds, stacks, name_bytes)
        return path

    def push(self, *options, code=0):
        result = run(*self.command, "--json", *options, check=False)
        assert result.returncode == code, result
        self.said = result.stderr
        return json.loads(result.stdout or "null")

    def file(self, name, text):
        (self.home / name).write_text(text)
        return self.home / name


@pytest.fixture
def host(tmp_path):
    with Pyroscope() as server:
        yield Host(tmp_path, server)


def decoded(requests, directory):
    """The samples that go tool pprof finds in them."""
    for request in requests:
        (directory / "part.pb.gz").write_bytes(request.body)
        yield from pprof_samples(directory / "part.pb.gz")


def test_real_windows_arrive_with_their_totals(host, start_profd):
    profd = start_profd("--hz", 499, "--window", "1h")
    work(WORKLOADS / "shapes", "spin", 300)
    profd.stop()
    assert host.push("--from", profd.dir)["windows_sent"] == len(profd.windows())
    samples = list(decoded(host.server.kept.values(), host.home))
    total = sum(window["samples"]["total"] for window in profd.windows())
    assert sum(sample.values[0] for sample in samples) == total > 50
    assert any("process:[shapes]" in sample.labels for sample in samples)


def test_each_finished_window_goes_once_oldest_first_with_labels(host):
    host.window(100, stacks=4)
    host.window(200, stacks=2)
    host.window(300, stacks=0)
    host.window(30, prefix=".")
    assert host.push("--tenant", "team-a", "--service", "shop")["windows_sent"] == 3
    assert host.push()["windows_sent"] == 0
    first, second = host.server.requests
    assert (first.samples, second.samples) == (2, 4)
    assert first.query["name"] == "shop{host=web_1__a_b}"
    assert int(first.query["until"]) - 60 == int(first.query["from"])
    assert int(first.query["from"]) * 1000 == first.time_ms
    assert first.headers["X-Scope-OrgID"] == "team-a"
    unit, container = decoded([first], host.home)
    assert 'unit:[a"\ufffd.service]' in unit.labels
    assert "container:[cache]" in container.labels

    host.window(400, stacks=1)  # published late, or after the clock was set back
    assert host.push()["windows_sent"] == 1


def test_large_windows_are_split_to_the_limits(host):
    host.window(200, stacks=17000)
    host.window(100, stacks=500, name_bytes=10000)
    host.push()
    assert len(host.server.requests) == len(host.server.kept)
    assert host.server.samples_kept() == 17500


def test_parts_shrink_for_a_stricter_server(host):
    host.window(100, stacks=1000)
    host.server.max_samples = 200
    host.server.script = [(413, "", {})]
    assert host.push()["parts_sent"] == 8
    names = [text for part in host.server.kept.values() for text in part.strings]
    assert sorted(n for n in names if n[1:].isdigit()) == sorted(
        f"f{number}" for number in range(1000)
    )


def test_it_backs_off_and_honours_retry_after(host):
    host.window(100)
    limited = unprocessable("resource_exhausted: push rate limit exceeded")
    host.server.script = [(429, "", {"Retry-After": "1"}), (503, "", {}), limited]
    host.push()
    times = [request.arrived for request in host.server.requests]
    pauses = [later - earlier for earlier, later in zip(times, times[1:])]
    assert len(pauses) == 3 and pauses[0] > 1 and pauses[1] > 0.25 and pauses[2] > 0.5
    assert host.server.samples_kept() == 10


def test_a_long_retry_after_holds_for_the_next_push(host):
    host.window(100)
    host.server.script = [(429, "", {"Retry-After": "600"})]
    host.push(code=1)
    host.push(code=1)
    assert "left alone" in host.said and len(host.server.requests) == 1


@pytest.mark.parametrize("status", [400, 401, 404, 500])
def test_a_failure_loses_nothing(host, status):
    host.window(100)
    host.server.script = [(status, "no\033[2J", {})]
    host.push("--retry-for", 0, code=1)
    assert f"answered {status}: no?[2J" in host.said
    host.push()
    assert host.server.samples_kept() == 10


def test_what_cannot_be_taken_is_skipped_and_reported_once(host):
    host.window(7200)
    refused = host.window(1800)
    host.window(400).write_text("not a recording")
    invalid = host.window(300)
    host.window(200, stacks=3)
    host.server.max_age = 1000
    host.server.script = [None, unprocessable("invalid_argument: odd")]
    assert host.push(code=1) == dict(
        windows_sent=1, parts_sent=1, windows_too_old=2, windows_incomplete=2
    )
    assert refused.name in host.said and invalid.name in host.said
    assert "too old for the server are skipped: 2" in host.said
    assert not any(host.push().values()) and not host.said
    assert (len(host.server.requests), host.server.samples_kept()) == (3, 3)


def test_a_clock_that_is_ahead_loses_nothing(host):
    host.window(100)
    host.server.seconds_slow = 1000
    host.push(code=1)
    assert "clock is ahead" in host.said
    host.server.seconds_slow = 0
    assert host.push()["windows_sent"] == 1


def test_a_window_of_an_hour_is_not_too_old(host):
    host.window(3660, seconds=3600)
    assert host.push()["windows_sent"] == 1


@pytest.mark.parametrize("stop, repeats", [(signal.SIGKILL, 1), (signal.SIGTERM, 0)])
def test_it_resumes_in_the_middle_of_a_window(host, spawn, stop, repeats):
    host.window(100, stacks=300, name_bytes=10000)
    reached, go_on = threading.Event(), threading.Event()

    def hold(request):
        reached.set()
        go_on.wait(PATIENCE)

    host.server.script = [None, hold]
    first = spawn(*host.command)
    assert reached.wait(PATIENCE)
    host.push(code=1)
    assert "another push" in host.said
    first.send_signal(stop)
    go_on.set()
    assert first.wait(PATIENCE) == -stop
    with host.journal.open("a") as journal:
        journal.write("half a li")

    host.push()
    assert host.server.samples_kept() == 300
    assert len(host.server.requests) == len(host.server.kept) + repeats == 3 + repeats
    assert host.push()["windows_sent"] == 0


def test_the_state_forgets_only_retired_windows(host):
    kept, moved = host.window(200), host.window(100)
    host.push()
    moved.rename(host.home / moved.name)
    with host.journal.open("a") as journal:
        journal.writelines(f"web{n}_20200101T000000Z.rec 1 1\n" for n in range(2000))
    host.push()
    names = {line.split()[0] for line in host.journal.read_text().splitlines()}
    assert names == {kept.name, moved.name}


def test_tls_is_verified(tmp_path):
    pem = tmp_path / "server.pem"
    request = "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=t"
    names = ["-addext", "subjectAltName=IP:127.0.0.1"]
    run("openssl", *request.split(), *names, "-keyout", pem, "-out", pem)
    with Pyroscope(pem) as server:
        host = Host(tmp_path, server)
        host.window(100)
        token = ["--credentials-file", host.file("token", "s3cret\n")]
        other_name = server.url.replace("127.0.0.1", "localhost")
        for options in [], ["--ca-file", pem, "--url", other_name]:
            host.push(*token, *options, code=1)
            assert "check url and ca-file" in host.said and not server.requests
        host.push(*token, "--ca-file", pem)
        assert server.requests[0].headers["Authorization"] == "Bearer s3cret"


def test_credentials_reach_only_the_server(host):
    host.window(100)
    options = ["--credentials-file", host.file("login", "\ufeffme:s3cret\r\n")]
    encoded = base64.b64encode(b"me:s3cret").decode()
    with Pyroscope() as other:
        host.server.script = [
            (307, "", {"Location": f"{other.url}/ingest"}),
            (401, f"s3cret, or {encoded}, is wrong", {}),
        ]
        host.push(*options, code=1)
        assert "redirects are not followed" in host.said and not other.requests
    host.push(*options, code=1)
    assert "401: [hidden], or [hidden], is wrong" in host.said
    assert host.server.requests[0].headers["Authorization"] == f"Basic {encoded}"


def test_wrong_settings_are_named_without_secrets(host):
    url, two_lines = host.server.url, host.file("two", "s3cret\nX: y\n")
    # To the kernel this is the loopback address; to push it is some host.
    elsewhere = url.replace("127.0.0.1", "[::ffff:127.0.0.1]")
    for options, cause in [
        (["--config", "/dev/null"], "no server is set"),
        (["--config", host.file("a.conf", "s3cret:x")], "a.conf:1: unknown key"),
        (["--url", url.replace("//", "//me:s3cret@")], "must not hold credentials"),
        (["--url", url.replace("http", "ftp")], "url must be like"),
        (["--url", elsewhere, "--credentials-file", two_lines], "use https"),
        (["--credentials-file", two_lines], "must hold one line"),
        (["--credentials-file", "/dev/zero"], "must hold one line"),
        (["--tenant", "a\r\nX: y"], "tenant cannot be"),
        (["--max-age", "5"], "with a unit"),
    ]:
        host.push(*options, code=2)
        assert cause in host.said and "s3cret" not in host.said
        assert host.said.count("\n") == 1


def test_only_push_loads_libcurl():
    assert "libcurl" not in run("ldd", PROFD, PROFCTL).stdout
