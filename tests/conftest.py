"""The fixtures of the live and guest tests."""
import os
from contextlib import ExitStack

import pytest

pytest.register_assert_rewrite("python_stacks", "stacks")

from harness import HZ, Process, Profd  # noqa: E402


def pytest_sessionstart():
    if not (os.environ.get("PROFD_ISOLATED") or os.environ.get("PROFD_GUEST")):
        pytest.exit("These tests need their own PID namespace. Run: sudo make live", 2)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    report = (yield).get_result()
    if report.skipped:
        report.outcome = "failed"
        report.longrepr = f"no test may be skipped: {report.longrepr}"


def show_log_and_losses(daemon):
    """pytest shows this beside a failure."""
    print(daemon.log.read_text())
    for window in daemon.windows():
        causes = {
            f"{part}.{kind}.{cause}": count
            for part in ("samples", "sched")
            for kind in ("lost_by_cause", "truncated_by_cause")
            for cause, count in window[part].get(kind, {}).items()
            if count
        }
        print(window["start"], causes)


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def spawn(cleanup):
    """spawn(PROGRAM, ARGUMENT...) starts a Process that ends with the test."""
    return lambda *words, **options: cleanup.enter_context(Process(*words, **options))


@pytest.fixture
def start_profd(cleanup, tmp_path_factory):
    """start_profd(FLAG..., config=TEXT) starts a Profd of the test's own."""

    def start(*flags, home=None, config="", through=()):
        daemon = Profd(
            home or tmp_path_factory.mktemp("profd"),
            *flags,
            config=config,
            through=through,
        )
        cleanup.callback(show_log_and_losses, daemon)
        return cleanup.enter_context(daemon)

    return start


@pytest.fixture(scope="module")
def profd(tmp_path_factory):
    """One Profd at the high rate for all the tests of a file."""
    with Profd(tmp_path_factory.mktemp("profd"), "--hz", HZ) as daemon:
        yield daemon
    show_log_and_losses(daemon)
