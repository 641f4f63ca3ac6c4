from importlib import import_module

import pytest

from bythebook.adapters.extras import needs


def test_a_missing_extra_names_its_install_command():
    command = r"pip install 'bythebook\[langchain\] @ (git\+)?\w+://"
    with pytest.raises(ImportError, match=command), needs("langchain"):
        import_module("not_installed")
