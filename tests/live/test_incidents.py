"""The flight recorder, incidents, and a client's own sampling rate."""
import json
import os
import shutil
import signal
import time

import pytest
from harness import PROFCTL, WORKLOADS, parse_folded, run, wait_for

SHAPES = WORKLOADS / "shapes"
ON_ONE_CPU = ["taskset", "-c", max(os.sched_getaffinity(0))]


def offline(*arguments):
    return json.loads(run(PROFCTL, *arguments, "--json").stdout)


def test_a_starved_thread_saves_one_incident(start_profd, spawn, tmp_path):
    profd = start_profd("--window", "2s", "--trigger-wait", "off")
    hog = spawn(*ON_ONE_CPU, SHAPES, "gated", 600_000)
    program = shutil.copy(SHAPES, tmp_path / "victim")
    victim = spawn(*ON_ONE_CPU, "nice", "-n", 19, program, "gated", 600_000)
    hog.send()
    victim.send()

    def waited():
        return profd.report("sched", "--pid", victim.pid)["all_threads"]["wait_max_ns"]

    wait_for("a long wait", lambda: waited() > 100e6)
    assert not (profd.dir / "incidents").exists()
    profd.stop()

    profd = start_profd("--window", "2s", home=profd.dir.parent)
    [listed] = wait_for("an incident", lambda: profd.report("list")["incidents"])
    wait_for("a skip", lambda: profd.status()["incidents"]["waits_skipped"])
    counts = profd.status()["incidents"]
    assert (counts["saved"], counts["failed"], counts["kept"]) == (1, 0, 1)
    hog.kill()
    victim.kill()
    profd.stop()

    meta_file, incident = sorted((profd.dir / "incidents").iterdir())
    meta = json.loads(meta_file.read_text())
    trigger = meta["trigger"]
    assert meta["files"] == [incident.name] == [listed["name"]]
    assert listed["trigger"].items() <= trigger.items()
    assert trigger["wait_ns"] >= trigger["threshold_ns"] == 100e6
    assert meta["end_ns"] >= trigger["start_ns"] + trigger["wait_ns"] + 2e9
    assert offline("list", "--from", profd.dir)["incidents"] == [listed]
    why = offline("why", "--from", incident, "--pid", victim.pid)
    assert hog.pid in [culprit.get("pid") for culprit in why["culprits"]]

    windows = [f"--from={path}" for path in profd.files(".rec")]
    everything = [f"--from={profd.dir}", f"--from={incident}"]
    for command in "snapshot", "sched":
        assert offline(command, *everything) == offline(command, *windows)
    trace = ["snapshot", "-o", tmp_path / "a.pftrace"]
    assert "events are kept for" in run(PROFCTL, *trace, "--from", profd.dir).stderr
    elsewhere = ["--from", profd.dir, "--until", f"@{meta['start_ns'] // 10**9}"]
    refused = run(PROFCTL, *trace, *elsewhere, check=False)
    assert refused.returncode == 1 and "there are scheduler events" in refused.stderr


@pytest.mark.guest
def test_a_clients_rate_is_its_own_and_ends_with_it(start_profd, spawn):
    profd = start_profd("--hz", 20)
    spinner = spawn(SHAPES, "gated", 600_000)
    spinner.send()
    asking = [PROFCTL, "--socket", profd.socket, "snapshot", "--pid", spinner.pid]

    def await_rate(hz):
        wait_for(f"{hz} Hz", lambda: profd.status()["extra_hz"] == hz)

    doomed = spawn(*asking, "--duration", "1h", "--hz", 200)
    await_rate(200)
    interrupted = spawn(*asking, "--duration", "1h", "--hz", 400, "--json")
    await_rate(400)
    time.sleep(1.5)
    interrupted.send_signal(signal.SIGINT)
    fast = json.loads(interrupted.finish().output)
    await_rate(200)
    doomed.kill()
    await_rate(0)

    times = [f"--{end}=@{fast[end + '_ns'] / 1e9:.6f}" for end in ("since", "until")]
    usual = parse_folded(run(*asking, *times).stdout).total()
    count = sum(stack["count"] for stack in fast["stacks"])
    assert fast["period_ns"] == 10**9 // 400
    assert 0 < usual <= 20 * (fast["until_ns"] - fast["since_ns"]) / 1e9 + 2
    assert 8 * usual < count <= 400 * (fast["until_ns"] - fast["since_ns"]) / 1e9 + 8
