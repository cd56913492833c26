"""Kernel code that is loaded after profd, and labels from real cgroups."""
import ctypes
import os
import struct
from pathlib import Path

import pytest
from harness import WORKLOADS, run, wait_for, work
from kernels import later_module
from stacks import count

pytestmark = pytest.mark.guest

SYS_BPF, PROG_LOAD, PROG_TEST_RUN, SOCKET_FILTER = 321, 5, 10, 1


def bpf(command, layout, *fields):
    attributes = struct.pack(layout, *fields)
    buffer = ctypes.create_string_buffer(attributes, 128)
    result = ctypes.CDLL(None, use_errno=True).syscall(SYS_BPF, command, buffer, 128)
    assert result >= 0, os.strerror(ctypes.get_errno())
    return result


def load_filter(name):
    """r0 = 0, then r0 *= 3 many times, and exit."""
    steps = [(0xB7, 0), *[(0x27, 3)] * 1000, (0x95, 0)]
    code = b"".join(struct.pack("Bxxxi", *step) for step in steps)
    buffers = [ctypes.create_string_buffer(data) for data in (code, b"GPL")]
    pointers = map(ctypes.addressof, buffers)
    return bpf(PROG_LOAD, "IIQQ24x16s", SOCKET_FILTER, len(steps), *pointers, name)


def has_frame(profd, ending):
    return count(profd.snapshot(), lambda stack: any(f.endswith(ending) for f in stack))


def test_a_module_and_bpf_programs_that_are_loaded_later(profd):
    profd.status()
    run("insmod", later_module(os.uname().release), "rd_nr=1")
    write = "dd if=/dev/zero of=/dev/ram0 bs=1M count=16 oflag=direct".split()
    wait_for("brd", lambda: run(*write) and has_frame(profd, "brd_submit_bio_[k]"))

    packet = ctypes.create_string_buffer(64)
    for name in "first_filter", "second_filter":
        program = load_filter(name.encode())
        address, repeats = ctypes.addressof(packet), 100_000
        trial = [PROG_TEST_RUN, "I4xI4xQ8xI", program, len(packet), address, repeats]
        wait_for(name, lambda: bpf(*trial) == 0 and has_frame(profd, f"{name}_[k]"))
        os.close(program)


def spin_in(cgroup):
    directory = Path("/sys/fs/cgroup", cgroup)
    directory.mkdir(parents=True)
    enter = {"preexec_fn": lambda: (directory / "cgroup.procs").write_text("0")}
    pid = work(WORKLOADS / "shapes", "spin", 100, **enter).pid
    directory.rmdir()
    return pid


def test_labels_select_and_outlive_their_cgroups(profd):
    docker, in_pod, uid = "d" * 64, "c" * 64, "12345678-1234-1234-1234-123456789abc"
    config = Path(f"/var/lib/docker/containers/{docker}/config.v2.json")
    log = Path(f"/var/log/containers/cart-7_shop_api-{in_pod}.log")
    for file, text in (config, '{"Name": "/web"}'), (log, ""):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
    pod = f"kubepods.slice/kubepods-pod{uid.replace('-', '_')}.slice"
    selections = {
        spin_in("own.slice/backup.service"): ["--unit=backup"],
        spin_in(f"own.slice/docker-{docker}.scope"): ["--container=web"],
        spin_in(f"{pod}/cri-containerd-{in_pod}.scope"): ["--pod=shop/cart-7"],
    }
    profd.status()
    config.unlink()
    log.unlink()
    for pid, flags in selections.items():
        roots = {stack[0] for stack in profd.snapshot(*flags, "--by", "pid")}
        assert roots == {f"pid-{pid}"}
    roots = {stack[0] for stack in profd.snapshot(f"--pod={uid}", "--by", "container")}
    assert len(roots) == 1 and "api" in roots.pop()
