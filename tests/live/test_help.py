"""--help, the manual page and bash completion all know every command and option."""
import os
import re
import shutil

import pytest
from harness import CHECKOUT, PROFCTL, PROFD, Process, run

COMPLETE = """
source packaging/completion.bash
compopt() { echo "[$2]"; }
COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
_profd_complete "$1" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
printf '%s\\n' "${COMPREPLY[@]}"
"""


def complete(*words, **options):
    result = run("bash", "-c", COMPLETE, "bash", *words, cwd=CHECKOUT, **options)
    assert not result.stderr
    return set(result.stdout.splitlines()) - {""}


def commands():
    listed = run(PROFCTL, "--help").stdout.split("Commands:\n")[1].split("\n\n")[0]
    return {line.split()[0] for line in listed.splitlines()}


def test_every_command_has_examples_and_its_options_in_the_manual():
    manual = (CHECKOUT / "docs/profctl.1").read_text()
    manual = re.sub(r"(Fl|,) -(?=[a-z])", "--", manual)
    sections = dict(re.findall(r"^\.Ss (\w+)(.*?)(?=^\.S[sh])", manual, re.M | re.S))
    shared = manual[manual.index(".Sh DESCRIPTION") : manual.index(".Sh COMMANDS")]
    for command in commands():
        examples = run(PROFCTL, command, "--help").stdout.split("Examples:\n")[1]
        assert f"profctl {command}" in examples
        options = complete(PROFCTL, command, "--") - {"--help"}
        described = set(re.findall(r"--[a-z-]+", sections[command] + shared))
        assert options and not options - described, command


def test_commands_and_options_are_completed():
    assert complete(PROFCTL, "") == commands() >= {"top", "why"}
    assert complete(PROFCTL, "--from", "files", "sn") == {"snapshot"}
    assert complete(PROFCTL, "top", "--call") == {"--callers", "--callees"}
    assert complete(PROFCTL, "top", "--children", "--pi") == {"--pid"}
    assert complete(PROFCTL, "record", "") == {"start", "stop", "cancel"}
    assert "sleep" in complete(PROFCTL, "record", "--", "slee")
    assert complete(PROFD, "--retain") == {"--retain-size", "--retain-age"}


@pytest.mark.parametrize(
    "command, option",
    [
        ("snapshot", "--format"),
        ("snapshot", "--kind"),
        ("snapshot", "--by"),
        ("top", "--kind"),
        ("top", "--by"),
        ("top", "--sort"),
        ("diff", "--format"),
    ],
)
def test_the_values_offered_are_those_allowed(command, option):
    base = ["--base-pid", 1] if command == "diff" else []
    refusal = run(PROFCTL, command, *base, option, "?", check=False).stderr
    allowed = set(re.search(r"allowed: (.*) \(see", refusal)[1].split(", "))
    offered = complete(PROFCTL, command, option, "")
    assert offered <= allowed
    assert allowed - offered <= {"pid", "process"}, "only a synonym may be left out"
    assert complete(PROFCTL, command, option, "=", "") == offered


def test_other_values_are_completed(tmp_path):
    assert complete(PROFD, "--sched", "") == {"on", "off"}
    assert complete(PROFCTL, "snapshot", "-o", "") == {"[default]"}
    assert complete(PROFCTL, "top", "--since", "") == set()
    assert str(os.getpid()) in complete(PROFCTL, "why", "-p", "")

    systemctl = tmp_path / "systemctl"
    systemctl.write_text("#!/bin/sh\necho 'nginx.service loaded active running'\n")
    systemctl.chmod(0o755)
    environment = {**os.environ, "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    assert complete(PROFCTL, "why", "-u", "ng", env=environment) == {"nginx.service"}


def test_a_process_name_stays_text(tmp_path):
    with Process(shutil.copy("/bin/cat", tmp_path / "odd $(id);")):
        assert complete(PROFCTL, "top", "--comm", "odd") == {r"odd\ \$\(id\)\;"}
