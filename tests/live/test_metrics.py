"""The metrics file, judged by promtool and a running node_exporter."""
import http.client
import os
import random
import re
import shutil
import subprocess
from pathlib import Path
from urllib.parse import quote

import pytest
from harness import CHECKOUT, FIXTURES, WORKLOADS, run, wait_for, work
from metrics import CPU, THROTTLED, WAITS, parse, total, total_ns

HOSTILE = [b'"', b"\\", b"\n", b"\\n", b"}", b'",le="1', b"\xff", b"\xfe", b"\xe2\x82"]
HOSTILE += [b" 5", b"#", "é".encode(), b"\033[2J", b"x" * 600]


@pytest.fixture
def scrape(spawn, tmp_path):
    """Scrapes a node_exporter that collects tmp_path."""
    flags = ["--collector.disable-defaults", "--collector.textfile"]
    flags += [f"--collector.textfile.directory={tmp_path}"]
    flags += ["--web.listen-address=127.0.0.1:0", "--web.disable-exporter-metrics"]
    exporter = spawn("prometheus-node-exporter", *flags, stderr=subprocess.STDOUT)
    lines = iter(exporter.stdout)
    port = next(m[1] for x in lines if (m := re.search(r"address=127.0.0.1:(\d+)", x)))

    def get():
        connection = http.client.HTTPConnection("127.0.0.1", int(port))
        connection.request("GET", "/metrics")
        metrics = parse(connection.getresponse().read().decode())
        assert metrics["node_textfile_scrape_error"] == {frozenset(): 0}
        return metrics

    return get


def play(lines):
    """The files that the ledger writes; see play_ledger.c."""
    script = "".join(" ".join(map(str, line)) + "\n" for line in lines)
    output = run(FIXTURES / "play_ledger", input=script).stdout
    return [text + "\n" for text in output.split("\n\n")[:-1]]


def test_a_scrape_has_the_totals_of_the_recording(start_profd, scrape, tmp_path):
    file = tmp_path / "profd.prom"
    umask = os.umask(0o077)
    try:
        profd = start_profd("--window", "1s", "--metrics-file", file)
    finally:
        os.umask(umask)
    wait_for("the file", file.exists)
    assert file.stat().st_mode & 0o777 == 0o644
    work(WORKLOADS / "shapes", "spin", 500)
    least = sum(row["run_ns"] for row in profd.report("sched")["threads"])
    wait_for("the work", lambda: total_ns(scrape(), CPU) >= least > 10**8)
    profd.stop()

    metrics = scrape()
    run("promtool", "check", "metrics", input=file.read_text())
    assert [path.name for path in tmp_path.iterdir()] == ["profd.prom"]
    report = profd.report("sched", "--from", profd.dir)
    for name, key in (CPU, "run_ns"), (f"{WAITS}_sum", "wait_ns"):
        assert total_ns(metrics, name) == sum(row[key] for row in report["threads"])
    assert total(metrics, f"{WAITS}_count") == report["all_threads"]["waits"]
    for bound in 4096, 65536, 1048576:
        below = [b["count"] for b in report["wait_histogram"] if b["to_ns"] <= bound]
        le = f"{bound / 1e9:.9g}"
        assert total(metrics, f"{WAITS}_bucket", le=le) == sum(below)
    kept = sum(window["samples"]["total"] for window in profd.windows())
    assert total(metrics, "profd_samples_total") == kept
    assert total(metrics, "profd_memory_bytes") > 10**6

    used = set(re.findall(r"profd_\w+", (CHECKOUT / "docs/alerts.yml").read_text()))
    assert used <= set(metrics)


def test_a_failure_to_write_shows_and_heals(start_profd, tmp_path):
    file = tmp_path / "collector/profd.prom"
    profd = start_profd("--window", "1s", "--metrics-file", file, "--sched", "off")

    def reasons():
        return "".join(profd.status()["reasons"])

    wait_for("the reason", lambda: f"{file}: No such file" in reasons())
    (tmp_path / "new").mkdir()
    os.mkfifo(tmp_path / "new/profd.prom")
    (tmp_path / "new").rename(file.parent)
    pid = work(WORKLOADS / "shapes", "spin", 300).pid
    assert profd.snapshot("--pid", pid)
    wait_for("the refusal", lambda: "not a regular file" in reasons())
    file.unlink()
    wait_for("health", lambda: str(file) not in reasons())
    profd.stop()

    # Without the scheduler, CPU time comes from the samples.
    metrics = parse(file.read_text())
    assert total(metrics, CPU) > 0.15 and f"{WAITS}_count" not in metrics


def test_it_is_beside_the_socket_unless_off(start_profd):
    profd = start_profd()
    wait_for("the file", profd.socket.with_name("profd.prom").exists, seconds=10)
    profd = start_profd("--metrics-file", "off")
    profd.stop()
    assert not profd.socket.with_name("profd.prom").exists()
    assert not Path("off").exists()


def test_hostile_names_reach_the_scrape(scrape, tmp_path):
    chance = random.Random(1)
    names = HOSTILE + [b"".join(chance.choices(HOSTILE, k=3)) for _ in range(30)]
    lines = [(quote(name), "-", 1000, 300, 20) for name in names]
    lines += [("-", quote(name), 1000, 300, 20) for name in names]
    _, text = play([*lines, [1], [2]])
    run("promtool", "check", "metrics", input=text)
    (tmp_path / "profd.prom").write_text(text)
    metrics = scrape()
    for name, each in (CPU, 1000), (f"{WAITS}_sum", 300), (THROTTLED, 20):
        assert total_ns(metrics, name) == each * len(lines)
    assert total_ns(metrics, CPU, unit='",le="1') == 1000
    assert total_ns(metrics, CPU, container="\ufffd") == 2000


def test_each_wait_is_under_the_right_bounds():
    waits = [2**power + step for power in range(1, 40) for step in (-1, 0)]
    _, text = play([*(("a", "-", 0, wait, 0) for wait in waits), [1], [2]])
    buckets = parse(text)[f"{WAITS}_bucket"]
    for labels, count in buckets.items():
        bound = float(dict(labels)["le"])
        below = sum(wait / 1e9 < bound for wait in waits)
        assert count == (below if ("unit", "a") in labels else 0)
    assert len(buckets) == 22


@pytest.mark.parametrize("seed", range(3))
def test_increases_add_up_however_units_come_and_go(seed):
    chance, lines = random.Random(seed), []
    for step in range(1, 21):
        units = range(step * 20, step * 20 + chance.choice([5, 150, 400, 2500]))
        for unit in chance.sample(units, len(units) * 9 // 10):
            lines.append((f"u{unit}", "-", chance.randrange(1000), 10, 0))
        if step > 10:
            lines.append(("heavy", "-", 10**6, 10, 0))
        lines.append([step * 120])
    files = play([*lines, [2500], [9000]])

    increase, before = 0, {}
    for text in files:
        now = parse("\n".join(re.findall(f"^{CPU}.*", text, re.M)))[CPU]
        assert len(now) <= 101
        for labels, value in now.items():
            if labels in before or ("unit", "[others]") in labels:
                assert value >= before.get(labels, 0)
            else:
                assert value == 0
            increase += value - before.get(labels, 0)
        before = now
    assert increase * 10**9 == sum(line[2] for line in lines if len(line) > 1)
    assert total_ns(parse(files[-2]), CPU, unit="heavy") >= 9 * 10**6
    assert list(before) == [frozenset({("unit", "[others]")})]


def test_the_alerts_fire_when_they_should(tmp_path):
    for file in "docs/alerts.yml", "tests/live/alerts_test.yml":
        shutil.copy(CHECKOUT / file, tmp_path)
    run("promtool", "check", "rules", "alerts.yml", cwd=tmp_path)
    run("promtool", "test", "rules", "alerts_test.yml", cwd=tmp_path)
