"""Mutation testing of domain/ by tests/domain: `make mutants`, or with ARGS=run/holds for a part.

ARGS may name several parts, each by any piece of a path. Only their files are mutated.

mutmut makes the mutants, in a copy of the package that can switch between them. Its own runner
starts pytest for each one. These tests are pure and take no fixtures, so here they are just called.
"""

import cProfile
import difflib
import inspect
import os
import re
import shutil
import signal
import sys
from collections import Counter, defaultdict
from functools import partial
from hashlib import sha256
from importlib import import_module
from operator import attrgetter
from pathlib import Path

import libcst as cst
import pytest
from mutmut.mutation.file_mutation import mutate_file_contents
from mutmut.mutation.trampoline import set_mutant_under_test

ROOT = Path(__file__).resolve().parents[1]
COPY = ROOT / "build" / "mutants"
TARGET = 0.98
ENDLESS_SECONDS = 5  # of processor time in one test, so a busy machine kills no mutant
DEAD = ("killed", "endless")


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
        uncached = (each.replace("cached_property", "property") for each in decorators)
        kept = [each for each in uncached if "cache" not in each]  # a cache hides a mutant
        applied = [cst.parse_statement(f"{name} = {each}({name})") for each in reversed(kept)]
        return cst.FlattenSentinel([function.with_changes(decorators=[]), *applied])


def mutated(source):
    """Making mutants is the slow part, so it is done again only for a file that has changed."""
    prepared = cst.parse_module(source.read_text()).visit(Preparation()).code
    made = COPY / "made" / sha256(prepared.encode()).hexdigest()
    if not made.exists():
        made.parent.mkdir(exist_ok=True)
        made.write_text(mutate_file_contents(str(copy_of(source)), prepared).code)
    return made.read_text()


def copy_of(source):
    return COPY / "bythebook" / source.relative_to(ROOT)


def copy_package(parts):
    """Returns the files that have mutants in them. The others are copied as they are."""
    shutil.rmtree(COPY / "bythebook", ignore_errors=True)
    shutil.copytree(ROOT / "domain", copy_of(ROOT / "domain"), ignore=lambda *_: ["__pycache__"])
    (COPY / "bythebook" / "__init__.py").touch()
    sources = sorted((ROOT / "domain").rglob("*.py"))
    chosen = [each for each in sources if any(p in str(each.relative_to(ROOT)) for p in parts)]
    if not chosen:
        sys.exit(f"No path in domain/ has {' or '.join(parts)} in it. Try ARGS=run/holds.")
    for source in chosen:
        copy_of(source).write_text(mutated(source))
    return [copy_of(source) for source in chosen]


def collected_tests():
    tests = []

    class Collector:
        def pytest_itemcollected(self, item):
            given = item.callspec.params if hasattr(item, "callspec") else {}
            tests.append(partial(item.obj, **given))

    options = ["--collect-only", "-qq", "--noconftest", "--disable-plugin-autoload"]
    if pytest.main([str(ROOT / "tests" / "domain"), "--assert=plain", *options], [Collector()]):
        sys.exit("The tests could not be collected.")
    return tests


def tests_by_function(tests):
    """Also shows that every test passes on the copy while no mutant is on."""
    callers = defaultdict(list)
    for test in tests:
        with cProfile.Profile() as profile:
            test()
        for entry in profile.getstats():
            callers[entry.code].append(test)
    return callers


class Endless(BaseException):
    @classmethod
    def interrupt(cls, *_):
        raise cls


def failure(test, mutant):
    set_mutant_under_test(mutant)
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, ENDLESS_SECONDS)
        test()
    except (Exception, pytest.fail.Exception, Endless) as error:
        return "endless" if isinstance(error, Endless) else "killed"
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    return None


def verdict(mutant, tests):
    for test in tests:
        if death := failure(test, mutant):
            if failure(test, ""):
                sys.exit(f"{test} fails with no mutant on, so a mutant has left something behind.")
            tests.insert(0, tests.pop(tests.index(test)))  # it may well kill the next one too
            return death
    return "survived" if tests else "untested"


def trials(file, callers):
    """Yields each mutant's verdict, and the function before and after."""
    name = ".".join(file.relative_to(COPY).with_suffix("").parts).removesuffix(".__init__")
    module = import_module(name)
    for function, number in re.findall(r"def (\w+__mutmut_)(\d+)\(", file.read_text()):
        owner = attrgetter(function.split("ǁ")[1])(module) if "ǁ" in function else module
        original, mutant = (getattr(owner, function + end) for end in ("orig", number))
        yield verdict(f"{name}.{function}{number}", callers[original.__code__]), original, mutant


def difference(original, mutant):
    before, after = (inspect.getsource(f).replace(f.__name__, "f") for f in (original, mutant))
    lines = difflib.unified_diff(before.splitlines(), after.splitlines(), n=0)
    return [f"  {line[0]} {line[1:].strip()}" for line in list(lines)[2:] if line[0] != "@"]


def main(*parts):
    os.nice(5)
    signal.signal(signal.SIGVTALRM, Endless.interrupt)
    COPY.mkdir(parents=True, exist_ok=True)
    (COPY / "setup.cfg").write_text("[mutmut]\nsource_paths = bythebook\n")
    os.chdir(COPY)
    sys.path.insert(0, str(COPY))
    files = copy_package(parts or ["domain"])
    callers, counts = tests_by_function(collected_tests()), Counter()
    for file in files:
        for found, original, mutant in trials(file, callers):
            counts[found] += 1
            if found != "killed":
                where = f"{file.relative_to(COPY / 'bythebook')} {mutant.__name__}"
                print(f"{found}: {where}", *difference(original, mutant), sep="\n")
    dead, total = sum(counts[each] for each in DEAD), counts.total()
    print(f"{dead} of {total} mutants died ({dead / max(total, 1):.1%}): {dict(counts)}")
    return not total or dead < TARGET * total


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
