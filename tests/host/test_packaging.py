"""The unit, the package and make install, as far as they can be judged unstarted."""
import shutil
import subprocess

import pytest
from harness import BUILD, CHECKOUT, run


def make(directory, *words):
    """Without a time limit, since it may have to compile."""
    subprocess.run(["make", "-s", "-C", directory, *words], check=True)


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    home = tmp_path_factory.mktemp("package") / "deb"
    make(CHECKOUT, "deb", f"BUILD={BUILD}", f"DEB={home}")
    return home


def test_lintian_finds_no_fault(package):
    [changes] = package.glob("*.changes")
    subprocess.run(["lintian", "--fail-on=error,warning", changes], check=True)


def test_the_distribution_has_what_it_depends_on(package):
    run("apt-get", "--simulate", "install", *package.glob("profd_*.deb"))


def test_systemd_rates_the_unit_at_most_3(package):
    [unit] = package.glob("stage/debian/profd/**/profd.service")
    run("systemd-analyze", "security", "--offline=true", "--threshold=30", unit)


def test_what_a_fresh_copy_installs_works_without_it(profd, tmp_path):
    source, prefix = tmp_path / "source", tmp_path / "root/usr/local"
    shutil.copytree(CHECKOUT, source, ignore=shutil.ignore_patterns("build", ".*"))
    make(source, "-j2", "install", f"DESTDIR={tmp_path}/root", "BUILD=build", "CFLAGS=")
    shutil.rmtree(source)

    checked = run(prefix / "sbin/profd", "--config", "/dev/null", "--check-host")
    assert "profd can run here" in checked.stdout
    profctl = prefix / "bin/profctl"
    run(profctl, "--socket", profd.socket, "snapshot", "-o", tmp_path / "report.html")
    assert "<script>" in (tmp_path / "report.html").read_text()
    assert "url" in run(profctl, "push", "--help").stdout
