"""Chromium, .NET and Python's trampolines, through the daemon."""
import os
import shutil

import conda
import pytest
from harness import CHECKOUT, parse_folded, run, wait_for, work
from stacks import assert_mostly, count, having, is_named, share, uncut

PAGE = """<script>
function pageLeaf(x) { for (let i = 0; i < 3000; i++) x = (x * 31 + i) | 0; return x; }
function pageOuter() { for (let i = 0; i < 2000; i++) window.sum = pageLeaf(i); }
setInterval(pageOuter, 1);
</script>"""
CHROMIUM = """
    chromium --headless --disable-gpu --disable-quic --no-first-run --no-sandbox
    --disable-background-networking --disable-component-update --disable-sync
    --remote-debugging-port=0
""".split()
PROJECT = """<Project Sdk="Microsoft.NET.Sdk"><PropertyGroup>
<OutputType>Exe</OutputType><TargetFramework>net10.0</TargetFramework>
<UseAppHost>false</UseAppHost><NuGetAudit>false</NuGetAudit>
</PropertyGroup></Project>"""
NO_PACKAGES = "<configuration><packageSources><clear/></packageSources></configuration>"
SCRIPT = """
import time
def leaf():
    return sum(i * i for i in range(1000))
def outer():
    while time.process_time() < 1:
        leaf()
outer()
"""


def test_chromium(profd, spawn, tmp_path):
    page = tmp_path / "page.html"
    page.write_text(PAGE)
    flags = "--js-flags=--perf-basic-prof --interpreted-frames-native-stack"
    # With no network, and in a PID namespace that ends all of its processes.
    apart = ["unshare", "--net", "--pid", "--kill-child", "--mount-proc"]
    profile_flag = f"--user-data-dir={tmp_path}/profile"
    browser = spawn(*apart, *CHROMIUM, flags, profile_flag, page.as_uri(), cwd=tmp_path)

    def stacks():
        return profd.snapshot("--pid", browser.pid, "--children", "--by", "pid")

    def in_page(stack):
        return "pageOuter" in "".join(stack) and "[truncated]" not in stack

    wait_for("the page's samples", lambda: count(stacks(), in_page) > 300)
    profile = stacks()
    assert len({stack[0] for stack in profile}) > 3
    chain = "__libc_start_main;.*;JS:[^;]*pageOuter "
    assert_mostly(uncut(having(profile, "pageOuter")), chain)


@pytest.fixture(scope="module")
def dotnet(tmp_path_factory):
    """The command that runs Busy.cs."""
    program = conda.install("dotnet-sdk") / "lib/dotnet/dotnet"
    home = tmp_path_factory.mktemp("dotnet")
    shutil.copy(CHECKOUT / "tests/fixtures/runtimes/Busy.cs", home)
    (home / "Busy.csproj").write_text(PROJECT)
    (home / "nuget.config").write_text(NO_PACKAGES)
    build = [program, "build", "--disable-build-servers", "-c", "Release", "-o", "out"]
    run("unshare", "--net", *build, cwd=home, env={**os.environ, "HOME": str(home)})
    return [program, home / "out/Busy.dll", 1500]


def dotnet_snapshot(profd, dotnet, **settings):
    settings = {f"DOTNET_{name}": value for name, value in settings.items()}
    pid = work(*dotnet, env={**os.environ, **settings}).pid
    return profd.ctl("snapshot", "--pid", pid)


def test_dotnet_with_its_flags_is_named(dotnet, profd):
    flags = {"PerfMapEnabled": "3", "ReadyToRun": "0", "TC_QuickJitForLoops": "0"}
    result = dotnet_snapshot(profd, dotnet, **flags)
    profile = having(parse_folded(result.stdout), "Busy::Leaf")
    chain = "__libc_start_main;.*;coreclr_execute_assembly;"
    chain += ".*Busy::Main.*Busy::Outer.*Sort.*Leaf"
    assert_mostly(uncut(profile), chain)
    assert share(having(uncut(profile), "_[j]"), lambda s: "[jit]_[j]" in s) < 0.01


def test_dotnet_is_walked_through_precompiled_code(dotnet, profd):
    result = dotnet_snapshot(profd, dotnet, PerfMapEnabled="3", TieredCompilation="0")
    profile = having(parse_folded(result.stdout), "Busy::Leaf")
    chain = r"__libc_start_main;.*Busy::Main.*Busy::Outer.*;\[jit\]_\[j\];.*Busy::Leaf"
    assert_mostly(profile, chain, 0.8)
    assert "DOTNET_ReadyToRun=0" in result.stderr
    assert "ELF" not in result.stderr


@pytest.mark.parametrize("version", ["3.12", "3.13"])
def test_python_with_trampolines(profd, version):
    python = conda.install(f"python={version}") / "bin/python"
    profile = profd.snapshot("--pid", work(python, "-X", "perf", "-c", SCRIPT).pid)
    in_leaf = having(profile, "leaf")
    assert_mostly(in_leaf, "^_start;.*Py_RunMain;.*outer.*;.*leaf", 0.8)
    assert share(in_leaf, is_named) > 0.99
