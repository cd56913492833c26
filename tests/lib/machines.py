"""What the tests of unusual hosts have in common."""
from harness import PROFD, WORKLOADS, Client, Profile, run, wait_for, work
from stacks import count, reaches_entry


def assert_profiles(profd: Client, *through: object) -> Profile:
    """A new process gets whole, named stacks and scheduling figures."""
    pid = work(*through, WORKLOADS / "shapes", "spin", 500).pid
    profile = profd.snapshot("--pid", pid)
    assert count(profile, lambda s: "leaf" in s and reaches_entry(s)), profile
    [thread] = profd.report("sched", "--since", "1h", "--pid", pid)["threads"]
    assert thread["run_ns"] > 400e6
    return profile


def await_stacks(profd: Client, frame: str, *selection: object) -> Profile:
    def having_frame() -> Profile | None:
        profile = profd.snapshot(*selection)
        return profile if count(profile, lambda stack: frame in stack) else None

    return wait_for(f"{frame} in {selection}", having_frame) or Profile()


def refusal(*flags: object, through: tuple[str, ...] = ()) -> str:
    """The one line with which profd declines to start."""
    paths = ["--dir", "/run/refused", "--socket", "/run/refused.sock"]
    result = run(*through, PROFD, *paths, *flags, check=False)
    assert result.returncode == 1, result
    [line] = result.stderr.splitlines()
    return line
