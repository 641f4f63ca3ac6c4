from importlib import import_module

import pytest

from bythebook.adapters.extras import needs


def test_a_missing_extra_is_named_with_how_to_add_it():
    how = r"'langchain' extra \(.*not_installed.*pip install \"\.\[langchain\]\""
    with pytest.raises(ImportError, match=how), needs("langchain"):
        import_module("not_installed")
