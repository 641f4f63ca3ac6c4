"""Mutation testing of domain/ by tests/domain, with mutmut: `make mutants`.

mutmut expects folders to be named as their packages are, so it works on a copy laid out that way.
Arguments choose mutants by name, as in `make mutants ARGS='*.run.holds.*'`.
"""

import json
import os
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import libcst as cst

ROOT = Path(__file__).parents[1]
COPY = ROOT / "build" / "mutants"
TARGET = 0.9
SETTINGS = """
[tool.mutmut]
source_paths = ["src"]
track_dependencies = false
use_git_change_detection = false
timeout_constant = 0.2

[tool.pytest.ini_options]
pythonpath = ["tests"]
addopts = "--import-mode=importlib --assert=plain --tb=no -p no:cacheprovider"
"""
VERDICTS = {0: "survived", 1: "killed", 33: "untested", -24: "timed out"}  # by exit code
DEAD = ("killed", "timed out")


class Preparation(cst.CSTTransformer):
    """Changes what mutmut sees, and not what the code does."""

    def leave_SimpleString(self, _, string):  # noqa: N802
        """Text with a space in it is wording, and mutmut leaves triple quotes alone."""
        if " " not in string.raw_value:
            return string
        quotes = string.quote[0] * 3
        return string.with_changes(value=f"{string.prefix}{quotes}{string.raw_value}{quotes}")

    def leave_FunctionDef(self, _, function):  # noqa: N802
        """It would pass over decorated functions too, and some rules are properties."""
        code = cst.Module([]).code_for_node
        decorators = [code(each.decorator) for each in function.decorators]
        if not decorators or {"classmethod", "staticmethod"} & set(decorators):
            return function
        name = function.name.value
        applied = [cst.parse_statement(f"{name} = {each}({name})") for each in decorators[::-1]]
        return cst.FlattenSentinel([function.with_changes(decorators=[]), *applied])


def copy():
    shutil.rmtree(COPY, ignore_errors=True)
    for source in (ROOT / "domain").rglob("*.py"):
        target = COPY / "src" / "bythebook" / source.relative_to(ROOT)
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_text(cst.parse_module(source.read_text()).visit(Preparation()).code)
    (COPY / "src" / "bythebook" / "__init__.py").touch()
    for folder in ("tests/domain", "tests/support"):
        shutil.copytree(ROOT / folder, COPY / folder, ignore=shutil.ignore_patterns("__pycache__"))
    (COPY / "pyproject.toml").write_text(SETTINGS)


def verdicts():
    for results in sorted(COPY.rglob("*.py.meta")):
        for mutant, code in json.loads(results.read_text())["exit_code_by_key"].items():
            if code is not None:
                yield mutant, VERDICTS.get(code, f"exit {code}")


def main(patterns):
    copy()
    os.nice(10)
    with (COPY / "log").open("w") as log:
        ran = subprocess.run(
            [sys.executable, "-m", "mutmut", "run", "--max-children", "1", *patterns],
            cwd=COPY,
            env=os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
            stdout=log,
            stderr=subprocess.STDOUT,
        )
    if ran.returncode:
        sys.exit(f"mutmut failed. See {log.name}")
    results = dict(verdicts())
    for mutant, verdict in results.items():
        if verdict not in DEAD:
            print(f"{verdict}: {mutant}")
    counts = Counter(results.values())
    dead = sum(counts[verdict] for verdict in DEAD)
    print(f"{dead} of {len(results)} mutants died ({dead / len(results):.1%}): {dict(counts)}")
    print(f"To see one: cd {COPY} && {sys.executable} -m mutmut show NAME")
    return dead < TARGET * len(results)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
