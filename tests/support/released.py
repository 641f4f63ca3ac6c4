"""The releases themselves, from the repository's history."""

import subprocess

import pytest

from support.generated import ROOT

COMMITS = {"0.1.0": "772c0be", "0.2.0": "1bb69b3"}


def unpack_release(folder, version="0.1.0"):
    """Fills a folder so that, on PYTHONPATH, `import bythebook` gives that release."""
    archive = subprocess.run(["git", "-C", ROOT, "archive", COMMITS[version]], capture_output=True)
    if archive.returncode:
        pytest.fail(f"This checkout's history lacks {version}. Run: git fetch --unshallow")
    subprocess.run(["tar", "-xC", folder], input=archive.stdout, check=True)
    package = (folder / "application").rename(folder / "bythebook")
    for layer in ("domain", "projections", "adapters"):
        (folder / layer).rename(package / layer)
    return folder
