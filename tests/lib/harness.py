"""Starts profd and workloads, and reads what profctl says of them."""
import gzip
import json
import os
import socket
import subprocess
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Callable, TypeVar

CHECKOUT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("PROFD_BUILD", CHECKOUT / "build"))
PROFD = BUILD / "profd"
PROFCTL = BUILD / "profctl"
WORKLOADS = BUILD / "tests/workloads"
FIXTURES = BUILD / "tests/fixtures"
FLAMEGRAPH = "/usr/share/perl5/Devel/NYTProf/flamegraph.pl"

# An emulated CPU is tens of times slower, so profd gets a lower rate and larger rings.
EMULATED = "PROFD_GUEST" in os.environ
HZ = 199 if EMULATED else 999
# Only a failing run waits this long.
PATIENCE = 300 if EMULATED else 90

T = TypeVar("T")
Stack = tuple[str, ...]
Profile = Counter[Stack]
Result = subprocess.CompletedProcess[str]


def run(*command: object, check: bool = True, **options: Any) -> Result:
    result = subprocess.run(
        [str(word) for word in command],
        capture_output=True,
        text=True,
        timeout=PATIENCE,
        **options,
    )
    assert not check or result.returncode == 0, result
    return result


def wait_for(what: str, probe: Callable[[], T], seconds: float = PATIENCE) -> T:
    """Returns the probe's first true result."""
    deadline = time.monotonic() + seconds
    while not (result := probe()):
        assert time.monotonic() < deadline, f"waited {seconds} s for {what}"
        time.sleep(0.1)
    return result


@dataclass
class Usage:
    """What the kernel accounted to a process and the children that it waited for."""

    pid: int
    cpu_seconds: float
    switches: int
    output: str


class Process(subprocess.Popen[str]):
    """A program with piped input and output, killed when its `with` block ends."""

    def __init__(self, *command: object, **options: Any) -> None:
        options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, **options}
        super().__init__([str(word) for word in command], text=True, **options)

    def __exit__(self, *exception: Any) -> None:
        self.kill()
        super().__exit__(*exception)

    def send(self, text: str = "\n") -> None:
        assert self.stdin
        self.stdin.write(text)
        self.stdin.flush()

    def read_line(self) -> str:
        assert self.stdout
        return self.stdout.readline().strip()

    def finish(self, expected: int = 0) -> Usage:
        """Ends its input, and waits for it to end with that status."""
        assert self.stdin and self.stdout
        self.stdin.close()
        output = self.stdout.read()
        _, status, used = os.wait4(self.pid, 0)
        self.returncode = os.waitstatus_to_exitcode(status)
        assert self.returncode == expected, f"{self.args!r}: status {self.returncode}"
        switches = used.ru_nvcsw + used.ru_nivcsw
        return Usage(self.pid, used.ru_utime + used.ru_stime, switches, output)


def favoured(cpu: int, nice: int = -15) -> dict[str, Any]:
    """Options for a Process on one CPU, where the machine's other work yields to it."""

    def prepare() -> None:
        os.sched_setaffinity(0, [cpu])
        os.setpriority(os.PRIO_PROCESS, 0, nice)
        # With autogroups, the scheduler shares between sessions first.
        os.setsid()
        if (autogroup := Path("/proc/self/autogroup")).exists():
            autogroup.write_text(str(nice))

    return {"preexec_fn": prepare}


def work(*command: object, **options: Any) -> Usage:
    with Process(*command, **options) as process:
        return process.finish()


def parse_folded(text: str) -> Profile:
    profile: Profile = Counter()
    for line in text.splitlines():
        stack, count = line.rsplit(" ", 1)
        profile[tuple(stack.split(";"))] += int(count)
    return profile


def read_text(path: Path) -> str:
    data = path.read_bytes()
    return (gzip.decompress(data) if path.suffix == ".gz" else data).decode()


class Client:
    """profctl and the rotated files of a running profd; by default, the service's."""

    def __init__(
        self,
        socket: Path = Path("/run/profd/profd.sock"),
        dir: Path = Path("/var/lib/profd"),
    ) -> None:
        self.socket = socket
        self.dir = dir

    def ctl(self, *arguments: object, check: bool = True) -> Result:
        environment = {**os.environ, "PROFD_SOCKET": str(self.socket)}

        def caught_up() -> Result | None:
            result = run(PROFCTL, *arguments, check=False, env=environment)
            return None if "profd is behind" in result.stderr else result

        result = wait_for("profd to catch up", caught_up)
        assert result and (not check or result.returncode == 0), result
        return result

    def report(self, *arguments: object) -> Any:
        return json.loads(self.ctl(*arguments, "--json").stdout)

    def status(self) -> Any:
        result = self.ctl("status", "--json", check=False)
        assert result.returncode in (0, 3), result
        return json.loads(result.stdout)

    def snapshot(self, *selection: object) -> Profile:
        """The stacks of the last hour, however slow the test was."""
        result = self.ctl("snapshot", "--since", "1h", *selection)
        return parse_folded(result.stdout)

    def files(self, ending: str) -> list[Path]:
        return sorted(self.dir.glob(f"[!.]*{ending}"))

    def windows(self) -> list[Any]:
        """The meta files of the published windows."""
        return [json.loads(path.read_text()) for path in self.files(".meta.json")]


class Profd(Client):
    """A profd that keeps everything under `home`, and is sampling once constructed."""

    def __init__(
        self,
        home: Path,
        *flags: object,
        config: str = "",
        through: tuple[str, ...] = (),
    ) -> None:
        super().__init__(home / "profd.sock", home / "files")
        home.mkdir(exist_ok=True)
        self.config = home / "profd.conf"
        self.config.write_text(config)
        self.log = home / "log"
        self.command = [*through, PROFD, "--config", self.config, "--dir", self.dir]
        self.command += ["--socket", self.socket]
        self.command += ["--memory", "512M", "--cpu", "400%"] if EMULATED else []
        notify = home / "notify"
        notify.unlink(missing_ok=True)
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
            listener.bind(str(notify))
            with self.log.open("w") as log:
                environment = {**os.environ, "NOTIFY_SOCKET": str(notify)}
                self.process = Process(
                    *self.command, *flags, env=environment, stdout=log, stderr=log
                )
            listener.settimeout(0.1)
            wait_for("profd to be ready", lambda: self._is_ready(listener))
        if EMULATED:
            self.status()

    def _is_ready(self, listener: socket.socket) -> bool:
        assert self.process.poll() is None, self.log.read_text()
        try:
            return b"READY=1" in listener.recv(4096)
        except TimeoutError:
            return False

    def cpu_ns(self) -> int:
        """Of the daemon and its ELF reader. Asking costs them nothing."""
        pid = self.process.pid
        lists = Path(f"/proc/{pid}/task").glob("*/children")
        pids = [pid, *(int(child) for at in lists for child in at.read_text().split())]
        # This is how clock_getcpuclockid() numbers a process's clock.
        return sum(time.clock_gettime_ns(~each << 3 | 2) for each in pids)

    def stop(self) -> None:
        """Has it publish the open window, unless it has been waited for already."""
        if self.process.returncode is None:
            with self.process:
                self.process.terminate()
                assert self.process.wait(PATIENCE) == 0, self.log.read_text()

    def __enter__(self) -> "Profd":
        return self

    def __exit__(self, *exception: Any) -> None:
        self.stop()
