"""Runtimes that the distribution lacks, installed once from conda-forge."""
import os
import shutil
import subprocess
from pathlib import Path

CACHE = Path(os.environ.get("PROFD_RUNTIME_CACHE", "/var/cache/profd-tests/runtimes"))


def install(package: str) -> Path:
    """Returns the prefix of a package such as "python=3.13"."""
    prefix = CACHE / package.replace("=", "-")
    done = prefix / ".installed"
    if not done.exists():
        assert shutil.which("micromamba"), f"{package} needs micromamba on PATH"
        create = ["micromamba", "create", "--yes", "--quiet", "--prefix", str(prefix)]
        subprocess.run([*create, "--channel", "conda-forge", package], check=True)
        done.touch()
    return prefix
