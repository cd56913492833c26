"""Reads Perfetto and SchedViz files by the rules in those programs' source."""
import codecs
import posixpath
import re
import subprocess
import tarfile
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harness import CHECKOUT, Stack

CLONE_THREAD = 0x10000


@dataclass
class Run:
    tid: int
    cpu: int
    start: int
    end: int = 0
    left_in: int = 0


@dataclass
class Timeline:
    """Takes events in the order of time. Idle time has no runs."""

    runs: list[Run] = field(default_factory=list)
    wakings: list[tuple[int, int]] = field(default_factory=list)  # tid and time
    samples: list[tuple[int, int, Stack]] = field(default_factory=list)  # likewise
    names: dict[int, str] = field(default_factory=dict)
    lossy_cpus: set[int] = field(default_factory=set)
    current: dict[int, Run] = field(default_factory=dict)

    def tid_on(self, cpu: int) -> int:
        return self.current[cpu].tid if cpu in self.current else 0

    def switch(self, time: int, cpu: int, prev: int, state: int, next: int) -> None:
        assert prev == self.tid_on(cpu) != next
        assert state in (0, 1, 2, 0x10)
        if prev:
            run = self.current.pop(cpu)
            run.end, run.left_in = time, state
            self.runs.append(run)
        if next:
            assert next in self.names
            assert all(run.tid != next for run in self.current.values())
            self.current[cpu] = Run(next, cpu, time)


def protoc(mode: str, data: bytes) -> bytes:
    command = ["protoc", f"--{mode}=Trace", "perfetto_trace.proto"]
    return subprocess.check_output(command, input=data, cwd=CHECKOUT / "tests/lib")


def decode_packets(data: bytes) -> Any:
    """A message is a dict. Its values are lists only for a field's later uses."""
    text = protoc("decode", data)
    # protoc reads packed lists too, which Perfetto does not; it writes them longer.
    assert len(protoc("encode", text)) == len(data)
    nest: list[dict[str, Any]] = [{}]
    for line in text.decode().splitlines():
        name, _, word = line.strip().partition(" ")
        value: Any = {}
        if name == "}":
            nest.pop()
            continue
        if word.startswith('"'):
            value = codecs.decode(word[1:-1], "unicode_escape").encode("latin-1")
        elif word != "{":
            value = word == "true" or int(word)
        name = name.rstrip(":")
        assert not name.isdigit(), "an unknown field"
        if name in ("packet", "event", "frame_ids"):
            nest[-1].setdefault(name, []).append(value)
        else:
            assert name not in nest[-1]
            nest[-1][name] = value
        if word == "{":
            nest.append(value)
    return nest[0]["packet"]


def resolve_stack(interned: Any, iid: int) -> Stack:
    names = []
    for frame_id in interned["callstacks"][iid]["frame_ids"]:
        frame = interned["frames"][frame_id]
        mapping = interned["mappings"][frame["mapping_id"]]
        assert interned["build_ids"][mapping["build_id"]]
        assert interned["mapping_paths"][mapping["path_string_ids"]]
        name = interned["function_names"][frame["function_name_id"]]
        names.append(name["str"].decode())
    return tuple(names)


def follow_ftrace(timeline: Timeline, cpu: int, event: Any, owners: Any) -> None:
    time = event["timestamp"]
    if switch := event.get("sched_switch"):
        assert len(switch) == 7 and event["pid"] == switch["prev_pid"]
        assert switch["prev_comm"].decode() and switch["next_comm"].decode()
        state = switch["prev_state"]
        timeline.switch(time, cpu, event["pid"], state, switch["next_pid"])
    elif waking := event.get("sched_waking"):
        assert len(waking) == 4 and event["pid"] == timeline.tid_on(cpu)
        assert waking["pid"] in timeline.names
        timeline.wakings.append((waking["pid"], time))
    elif task := event.get("task_newtask"):
        assert task["clone_flags"] in (0, CLONE_THREAD) and "pid" in event
        assert task["pid"] not in owners, "its last owner was not released"
        timeline.wakings.append((task["pid"], time))
    else:
        owners.discard(event["sched_process_free"]["pid"])


def read_perfetto(path: Path) -> Timeline:
    packets = decode_packets(path.read_bytes())
    assert packets[0]["system_info"]["utsname"]["sysname"] == b"Linux"
    assert re.match(rb"\d+\.\d+", packets[0]["system_info"]["utsname"]["release"])
    timeline, queue = Timeline(), []
    interned: Any = defaultdict(dict)
    for packet in packets:
        assert packet["trusted_packet_sequence_id"] == 1
        assert packet["sequence_flags"] == (1 if packet is packets[0] else 2)
        for kind, item in packet.get("interned_data", {}).items():
            assert item["iid"] and item["iid"] not in interned[kind]
            interned[kind][item["iid"]] = item
        if sample := packet.get("perf_sample"):
            assert len(sample) == 5
            stack = resolve_stack(interned, sample["callstack_iid"])
            timeline.samples.append((sample["tid"], packet["timestamp"], stack))
        if "process_tree" in packet:
            queue.append((-1, packet))
        if bundle := packet.get("ftrace_events"):
            assert bundle["cpu"] < 1024
            queue += [(bundle["cpu"], event) for event in bundle.get("event", [])]
            if bundle.get("lost_events"):
                timeline.lossy_cpus.add(bundle["cpu"])

    owners = set()
    for cpu, item in sorted(queue, key=lambda entry: (entry[1]["timestamp"], entry[0])):
        if tree := item.get("process_tree"):
            process, thread = tree["processes"], tree["threads"]
            assert process["pid"] == thread["tgid"] and process["cmdline"].decode()
            timeline.names[thread["tid"]] = thread["name"].decode()
            owners.add(thread["tid"])
        else:
            follow_ftrace(timeline, cpu, item, owners)
    assert all(tid in timeline.names for tid, _, _ in timeline.samples)
    return timeline


def unpack_schedviz(path: Path) -> dict[str, str]:
    files, directories = {}, {""}
    with tarfile.open(path, "r:gz") as archive:
        for member in archive:
            assert posixpath.dirname(member.name) in directories
            if contents := archive.extractfile(member):
                assert member.isreg() and member.mode & 0o400
                files[member.name] = contents.read().decode()
            else:
                directories.add(member.name)
    return files


def read_schedviz(path: Path) -> Timeline:
    files = unpack_schedviz(path)
    assert files.pop("metadata.textproto") == 'trace_type: EBPF\nrecorder: "profd"\n'
    first, *lines, end = files.pop("ebpf_trace").split("\n")
    assert first.startswith("ST:0:") and not end
    for name, text in files.items():
        assert re.fullmatch(r"topology/node\d+/cpu\d+/topology/\w+", name)
        assert re.fullmatch(r"-?\d+(,\d+)*\n", text)

    timeline, latest = Timeline(), 0
    for line in lines:
        assert len(line.encode()) < 4096
        kind, *words = line.split(":", 4 if line[0] == "P" else -1)
        name = words.pop() if kind == "P" else ""
        assert all(re.fullmatch("-?[0-9a-f]{1,15}", word) for word in words)
        time, *fields = (int(word, 16) for word in words)
        time += int(first[5:], 16)
        assert len(fields) == {"P": 2, "S": 4, "W": 3, "M": 4}[kind]
        if kind == "P":
            timeline.names[fields[0]] = name
            continue
        assert time > latest, "its sort does not keep equal times in order"
        latest = time
        if kind == "S":
            timeline.switch(time, *fields)
            continue
        assert all(run.tid != fields[-1] for run in timeline.current.values())
        if kind == "W":
            timeline.wakings.append((fields[-1], time))
    assert latest, "it refuses a trace without events"
    return timeline
