"""pyproject.toml declares what the package imports, and nothing else."""

import ast
import re
import sys
import tomllib
from importlib.metadata import distribution
from pathlib import Path

ROOT = Path(__file__).parents[2]
SETTINGS = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
EXTRAS = SETTINGS["project"]["optional-dependencies"].values()
REQUIRED = [*SETTINGS["project"]["dependencies"], *(each for extra in EXTRAS for each in extra)]
# By FastAPI, by uvicorn, and by a loader that passes over the library's command line.
USED_INDIRECTLY = {"python-multipart", "uvloop", "common-expression-language"}


def imported_modules():
    for folder in SETTINGS["tool"]["setuptools"]["package-dir"].values():
        for path in (ROOT / folder).rglob("*.py"):
            for node in ast.walk(ast.parse(path.read_text("utf-8"))):
                if isinstance(node, ast.Import):
                    yield from (alias.name for alias in node.names)
                elif isinstance(node, ast.ImportFrom):
                    yield node.module


def test_what_is_imported_is_declared_and_what_is_declared_is_imported():
    ours = {"bythebook", *sys.stdlib_module_names}
    foreign = {module for module in imported_modules() if module.partition(".")[0] not in ours}
    imported = {}
    for requirement in REQUIRED:
        name = re.match(r"[\w-]+", requirement)[0]
        files = "\n" + distribution(name).read_text("RECORD").replace("/", ".")
        imported[name] = {module for module in foreign if f"\n{module}." in files}
    assert foreign.difference(*imported.values()) == set()
    assert {name for name, modules in imported.items() if not modules} == USED_INDIRECTLY


def test_every_dependency_has_a_floor():
    assert [each for each in REQUIRED if ">=" not in each] == []
