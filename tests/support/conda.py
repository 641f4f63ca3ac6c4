"""Programs that the tests need: found on PATH, or fetched from conda-forge into .tools/."""

import fcntl
import shutil
import subprocess
from pathlib import Path

TOOLS = Path(__file__).parents[2] / ".tools"


def program(name, package, advice):
    if found := shutil.which(name):
        return Path(found)
    home = TOOLS / name
    installed = home / "bin" / name
    TOOLS.mkdir(exist_ok=True)
    with home.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # test processes may race to install it
        if not installed.exists() and shutil.which("micromamba"):
            create = ["micromamba", "create", "-q", "-y", "-p", home, "--override-channels"]
            subprocess.run([*create, "-c", "conda-forge", package])
    if not installed.exists():
        raise RuntimeError(advice)
    return installed
