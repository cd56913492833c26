"""The versions of CPython that the distribution lacks."""
import conda
import pytest
import python_stacks as check


@pytest.fixture(params=["3.12", "3.13"])
def prefix(request):
    return conda.install(f"python={request.param}")


def test_offsets_are_those_of_the_headers(prefix, tmp_path):
    check.check_layout(next(prefix.glob("include/python3.*")), tmp_path)


def test_names_and_lines_are_the_interpreters_own(profd, prefix, tmp_path):
    check.check_names_and_lines(profd, [prefix / "bin/python3"], tmp_path)


def test_blocked_threads_and_wakers_have_python_frames(profd, prefix):
    check.check_blocked(profd, [prefix / "bin/python3"])


def test_trampolines_show_no_function_twice(profd, prefix):
    python = [prefix / "bin/python3", "-X", "perf"]
    check.check_shapes(profd, python, ["generators", "callbacks", "threads"], 0.2)


@pytest.mark.parametrize(
    "package, remark",
    [
        ("python=3.10", "Python 3.10 or older"),
        ("python=3.14", "Python 3.14"),
        ("python-freethreading=3.13", "a free-threaded build of Python 3.13"),
    ],
)
def test_other_interpreters_get_a_remark(profd, package, remark):
    check.check_unread(profd, [conda.install(package) / "bin/python3"], remark)
