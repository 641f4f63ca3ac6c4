"""Mutation testing of domain/ by tests/domain: `make mutants`, or with ARGS=run/holds for a part.

ARGS may name several parts, each by any piece of a path. Only their files are mutated.

mutmut writes the mutants. Its own runner starts pytest for each one, and slows every call. These
tests are pure and take no fixtures, so here a function is given its mutant's code and they are
just called.
"""

import ast
import difflib
import gc
import inspect
import os
import re
import resource
import shutil
import signal
import sys
import time
from collections import Counter, defaultdict
from contextlib import contextmanager, suppress
from functools import partial
from hashlib import sha256
from importlib import import_module
from itertools import takewhile
from multiprocessing import Pipe
from multiprocessing.context import ForkProcess
from operator import attrgetter, eq
from pathlib import Path
from types import FunctionType
from typing import NamedTuple

import libcst as cst
import pytest
from mutmut.mutation.file_mutation import mutate_file_contents

ROOT = Path(__file__).resolve().parents[1]
COPY = ROOT / "build" / "mutants"
TARGET = 0.98
SLOW_SECONDS = 0.2
MOST_MEMORY = 3 * 2**30
CRASHES = (-signal.SIGABRT, -signal.SIGSEGV)
DEAD, ALIVE = ("killed", "endless", "crashed"), ("survived", "untested")
CACHED = set()  # the functions whose results are kept, which would hide a mutant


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
        return function.with_changes(decorators=[])


def mutated(file):
    """Making mutants is slow, so it is done again only for a file that has changed."""
    made = COPY / "made" / sha256(file.read_bytes()).hexdigest()
    if not made.exists():
        made.parent.mkdir(exist_ok=True)
        prepared = cst.parse_module(file.read_text()).visit(Preparation()).code
        made.write_text(mutate_file_contents(str(file), prepared).code)
    return made.read_text()


def copy_package():
    """In the copy no property is cached, as an object that tests share would hide a mutant."""
    shutil.rmtree(COPY / "bythebook", ignore_errors=True)
    for source in sorted((ROOT / "domain").rglob("*.py")):
        file = COPY / "bythebook" / source.relative_to(ROOT)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(source.read_text().replace("@cached_property", "@property"))
        yield file
    (COPY / "bythebook" / "__init__.py").touch()


def module_of(file):
    name = ".".join(file.relative_to(COPY).with_suffix("").parts)
    return import_module(name.removesuffix(".__init__"))


def clear_caches():
    for cached in CACHED:
        cached.cache_clear()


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


def tests_by_line(tests):
    """With the time that each takes. It also shows that every test passes while no mutant is on."""
    reached = defaultdict(dict)
    for test in tests:
        start, lines, end = time.process_time(), lines_run_by(test), time.process_time()
        for line in lines:
            reached[line][test] = end - start
    return reached


def lines_run_by(test):
    lines = set()

    def note(frame, *_):
        lines.add((frame.f_code.co_filename, frame.f_lineno))
        return note

    clear_caches()
    package = str(COPY)
    sys.settrace(lambda frame, *_: note if frame.f_code.co_filename.startswith(package) else None)
    try:
        test()
    finally:
        sys.settrace(None)
    return lines


class Endless(BaseException):
    @classmethod
    def interrupt(cls, *_):
        raise cls


def failure(test, usual_seconds):
    """The limit is on processor time, so a busy machine kills no mutant."""
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, 1 + 2 * usual_seconds, 1)  # one may be swallowed
        test()
    except (Exception, pytest.fail.Exception, Endless) as error:
        return "endless" if isinstance(error, Endless) else "killed"
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    return None


class Mutant(NamedTuple):
    name: str
    function: FunctionType
    before: list[str]
    after: list[str]
    tests: dict  # those that reach the statement that it changes, and the time that each takes

    def difference(self):
        changed = list(difflib.unified_diff(self.before, self.after, n=0))[2:]
        return [f"  {line[0]} {line[1:].strip()}" for line in changed if line[0] != "@"]

    def compiled(self):
        is_method, names = self.after[0].startswith(" "), dict(self.function.__globals__)
        head = ["from __future__ import annotations", *["class Owner:"] * is_method]
        exec("\n".join(head + self.after), names)
        return names["Owner"].mutant if is_method else names["mutant"]

    @contextmanager
    def in_place(self):
        parts = ("__code__", "__defaults__", "__kwdefaults__")

        def put(values):
            for part, value in zip(parts, values, strict=True):
                setattr(self.function, part, value)
            clear_caches()

        own = attrgetter(*parts)(self.function)
        put(attrgetter(*parts)(self.compiled()))
        yield
        put(own)


def mutants_in(file, reached):
    lines = (source := mutated(file)).split("\n")
    nodes = {n.name: n for n in ast.walk(ast.parse(source)) if isinstance(n, ast.FunctionDef)}

    def written(node):
        own = lines[node.lineno - 1 : node.end_lineno]
        return [line.replace(node.name, "mutant") for line in own]

    for stem, count in Counter(re.findall(r"def (\w+__mutmut_)\d+\(", source)).items():
        name = re.sub("^x[_ǁ]|__mutmut_$", "", stem).replace("ǁ", ".")
        function, start = defined(module_of(file), name)
        before = written(original := nodes[stem + "orig"])
        for number in range(1, count + 1):
            after = written(nodes[f"{stem}{number}"])
            first = original.lineno + len(list(takewhile(bool, map(eq, before, after))))
            tests = {}
            for line in statement_at(first, original):
                tests |= reached[str(file), start + line - original.lineno]
            where = f"{file.relative_to(COPY / 'bythebook')} {name} {number}"
            yield Mutant(where, function, before, after, tests)


def defined(module, name):
    """The function without its decorators, and the number of the line that has its `def`."""
    found = module
    for part in name.split("."):
        found = vars(found)[part]
    function = inspect.unwrap(getattr(found, "fget", found))
    lines, start = inspect.getsourcelines(function)
    return function, next(at for at, line in enumerate(lines, start) if re.match(" *def ", line))


def statement_at(line, function):
    statements = (node for node in ast.walk(function) if isinstance(node, ast.stmt))
    *_, inmost = function, *(each for each in statements if each.lineno <= line <= each.end_lineno)
    return range(inmost.lineno, inmost.end_lineno + 1)


def verdict(mutant, kills):
    """A test that has just killed one may well kill the next, but slow tests come last."""
    times = mutant.tests
    tests = sorted(times, key=lambda t: (max(times[t], SLOW_SECONDS), -kills.get(t, 0), times[t]))
    with mutant.in_place():
        deaths = ((test, how) for test in tests if (how := failure(test, times[test])))
        killer, death = next(deaths, (None, None))
    if not killer:
        return "survived" if tests else "untested"
    if failure(killer, times[killer]):
        return f"{killer} fails with no mutant on, so a mutant has left something behind."
    kills[killer] = time.monotonic()
    return death


def judge(mutants, pipe):
    resource.setrlimit(resource.RLIMIT_AS, (MOST_MEMORY, MOST_MEMORY))
    gc.freeze()
    kills = {}
    for mutant in mutants:
        pipe.send(verdict(mutant, kills))


def verdicts(mutants):
    """From another process, as a mutant that lifts a limit may make a library abort."""
    done = 0
    while done < len(mutants):
        ours, theirs = Pipe(duplex=False)
        child = ForkProcess(target=judge, args=(mutants[done:], theirs), daemon=True)
        child.start()
        theirs.close()
        with suppress(EOFError):
            while True:
                yield ours.recv()
                done += 1
        child.join()
        if child.exitcode:
            yield "crashed" if child.exitcode in CRASHES else f"Exit status {child.exitcode}."
            done += 1


def main(*parts):
    os.nice(5)
    signal.signal(signal.SIGVTALRM, Endless.interrupt)
    COPY.mkdir(parents=True, exist_ok=True)
    (COPY / "setup.cfg").write_text("[mutmut]\nsource_paths = bythebook\n")
    os.chdir(COPY)
    sys.path.insert(0, str(COPY))
    files = list(copy_package())
    chosen = [f for f in files if any(p in str(f.relative_to(COPY)) for p in parts or ["domain"])]
    if not chosen:
        sys.exit(f"No path in domain/ has {' or '.join(parts)} in it. Try ARGS=run/holds.")
    members = (each for file in files for each in vars(module_of(file)).values())
    CACHED.update(each for each in members if hasattr(each, "cache_clear"))
    reached, counts = tests_by_line(collected_tests()), Counter()
    for file in chosen:
        mutants = list(mutants_in(file, reached))
        for mutant, found in zip(mutants, verdicts(mutants), strict=True):
            if found not in DEAD + ALIVE:
                sys.exit(f"{mutant.name}: {found}")
            counts[found] += 1
            if found != "killed":
                print(f"{found}: {mutant.name}", *mutant.difference(), sep="\n", flush=True)
    dead, total = sum(counts[each] for each in DEAD), counts.total()
    print(f"{dead} of {total} mutants died ({dead / max(total, 1):.1%}): {dict(counts)}")
    return not total or dead < TARGET * total


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
