"""The fixtures of the live and guest tests."""
import os
from contextlib import ExitStack

import pytest

pytest.register_assert_rewrite("stacks")

from harness import Process, Profd  # noqa: E402


def pytest_sessionstart():
    if not (os.environ.get("PROFD_ISOLATED") or os.environ.get("PROFD_GUEST")):
        pytest.exit("These tests need their own PID namespace. Run: sudo make live", 2)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    report = (yield).get_result()
    if report.skipped:
        report.outcome = "failed"
        report.longrepr = f"no test may be skipped: {report.longrepr}"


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

    def start(*flags, home=None, config=""):
        daemon = Profd(home or tmp_path_factory.mktemp("profd"), *flags, config=config)
        cleanup.callback(lambda: print(daemon.log.read_text()))
        return cleanup.enter_context(daemon)

    return start


@pytest.fixture(scope="module")
def profd(tmp_path_factory):
    """One Profd at 999 Hz for all the tests of a file."""
    with Profd(tmp_path_factory.mktemp("profd"), "--hz", 999) as daemon:
        yield daemon
    print(daemon.log.read_text())
