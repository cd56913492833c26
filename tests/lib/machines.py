"""What the tests of unusual hosts have in common."""
from harness import PROFD, WORKLOADS, Client, Process, Profile, run, wait_for
from stacks import only, reaches_entry

# An emulated CPU can take much of a second to start a program.
SPIN = [WORKLOADS / "shapes", "spin", 2000]


def await_stacks(profd: Client, frame: str, *selection: object) -> Profile:
    """The stacks that have the frame, once there are some."""
    return wait_for(
        f"{frame} in {selection}",
        lambda: only(profd.snapshot(*selection), lambda stack: frame in stack),
    )


def assert_profiles(profd: Client, *through: object) -> None:
    """A new process gets whole, named stacks and scheduling figures."""
    with Process(*through, WORKLOADS / "shapes", "stay") as busy:
        assert busy.read_line() == "there"
        assert only(await_stacks(profd, "main", "--pid", busy.pid), reaches_entry)
    [thread] = profd.report("sched", "--since", "1h", "--pid", busy.pid)["threads"]
    assert thread["run_ns"] > 0


def refusal(*flags: object, through: tuple[str, ...] = ()) -> str:
    """The one line with which profd declines to start."""
    paths = ["--dir", "/run/refused", "--socket", "/run/refused.sock"]
    result = run(*through, PROFD, *paths, *flags, check=False)
    assert result.returncode == 1, result
    [line] = result.stderr.splitlines()
    return line
