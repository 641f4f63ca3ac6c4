import sys
from importlib import import_module

import pytest

from bythebook.adapters.extras import needs

RECEIPT = '[tool]\nrequirements = [{ name = "bythebook", extras = ["server"] }]'


@pytest.mark.parametrize(
    ("mark", "command"),
    [
        ("pyvenv.cfg", r"pip install (-p \S+ )?'bythebook\[langchain\] @ (git\+)?\w+://"),
        ("uv-receipt.toml", r"uv tool install 'bythebook\[server,langchain\] @ "),
        ("pipx_metadata.json", r"pipx runpip bythebook install 'bythebook\[langchain\] @ "),
    ],
)
def test_a_missing_extra_names_the_command_that_installs_it_here(
    tmp_path, monkeypatch, mark, command
):
    (tmp_path / mark).write_text(RECEIPT)
    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    with pytest.raises(ImportError, match=command), needs("langchain"):
        import_module("not_installed")
