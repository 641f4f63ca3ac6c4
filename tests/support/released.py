"""0.1.0 itself, from the repository's history."""

import subprocess

import pytest

from support.generated import ROOT

RELEASE = "772c0be"


def unpack_release(folder):
    """Fills a folder so that, on PYTHONPATH, `import bythebook` gives 0.1.0."""
    archive = subprocess.run(["git", "-C", ROOT, "archive", RELEASE], capture_output=True)
    if archive.returncode:
        pytest.skip(f"This checkout's history lacks 0.1.0, which is commit {RELEASE}.")
    subprocess.run(["tar", "-xC", folder], input=archive.stdout, check=True)
    package = (folder / "application").rename(folder / "bythebook")
    for layer in ("domain", "projections", "adapters"):
        (folder / layer).rename(package / layer)
    return folder
