import pytest

on_both_stores = pytest.mark.parametrize("db", ["sqlite", "postgres"], indirect=True)
