"""make install and make uninstall, into a staging directory."""
from harness import BUILD, CHECKOUT, run


def make(target, stage):
    places = [f"BUILD={BUILD}", f"DESTDIR={stage}", "PREFIX=/usr"]
    run("make", "-C", CHECKOUT, "--assume-old=all", target, *places)
    return {str(p.relative_to(stage)) for p in stage.rglob("*") if p.is_file()}


def test_uninstall_takes_back_what_install_put(tmp_path):
    assert make("install", tmp_path) >= {
        "etc/profd/profd.conf",
        "etc/profd/push.conf",
        "usr/bin/profctl",
        "usr/bin/profctl-push",
        "usr/lib/systemd/system/profd-push.service",
        "usr/lib/systemd/system/profd-push.timer",
        "usr/share/bash-completion/completions/profctl",
        "usr/share/bash-completion/completions/profd",
        "usr/share/doc/profd/alerts.yml",
        "usr/lib/sysusers.d/profd.conf",
        "usr/sbin/profd",
        "usr/share/man/man8/profd.8",
    }
    unit = (tmp_path / "usr/lib/systemd/system/profd.service").read_text()
    assert "ExecStart=/usr/sbin/profd\n" in unit and "@SBINDIR@" not in unit
    assert make("uninstall", tmp_path) == set()


def test_an_edited_configuration_outlives_both(tmp_path):
    make("install", tmp_path)
    config = tmp_path / "etc/profd/profd.conf"
    config.write_text("hz = 7\n")
    make("install", tmp_path)
    assert make("uninstall", tmp_path) == {"etc/profd/profd.conf"}
    assert config.read_text() == "hz = 7\n"


def test_a_missing_dependency_is_named_with_its_package(tmp_path):
    result = run(
        "make", "-C", CHECKOUT, f"BUILD={tmp_path}", "CLANG=absent", check=False
    )
    assert result.returncode != 0
    assert "apt-get install --no-install-recommends clang\n" in result.stderr
