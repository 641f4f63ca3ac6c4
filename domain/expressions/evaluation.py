"""Running a rewritten expression: what crosses to the library and back, and what that costs."""

import re
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from datetime import datetime, timedelta
from functools import cache
from importlib import machinery, util
from typing import Any, NamedTuple

CALLBACK = "perform"
TOO_LONG = "The expression is too long or too deep. Split it into several."

_BUDGET = 500_000  # units of work, each about a microsecond
_CHARACTERS_A_UNIT = 100
_DEEPEST = 64  # the library reads data by recursion, on a stack that nothing guards
# The library would round a number that needs more than 64 bits, so that one crosses as a map, under
# a key that JSON cannot have.
_EXACT, _DIGITS = range(-(2**63), 2**64), -(2**63)
_WRONG_TYPE = (
    "has a value of the wrong type. Convert it with string(), double() or timestamp(), which takes "
    "a whole time such as 2027-01-31T09:00:00Z."
)

_current: ContextVar["Evaluation"] = ContextVar("evaluation")


class Unevaluable(Exception):
    """An expression has no value. The message may quote the expression, and never the data."""


class Site(NamedTuple):
    """A place where an expression calls back, to do an operation on a subject."""

    source: str
    operation: Callable[..., Any]  # takes the evaluation, the subject and the arguments
    variable: str | None  # where the path to the subject begins; otherwise at its first item


class Evaluation:
    def __init__(self, sites: Sequence[Site], variables: Mapping[str, Any]) -> None:
        self.bound: dict[str, Any] = {}  # by the macros under way
        self.patterns: set[str] = set()  # whose compiling has been paid for
        self._sites, self._variables = sites, variables
        self._left = _BUDGET
        self._failure: Unevaluable | None = None

    def run(self, program: Any) -> Any:
        token = _current.set(self)
        try:
            return _received(program.execute(_context()))
        except BaseException as error:
            if not _is_from_library(error):
                raise
            if isinstance(error, IndexError) and self._failure:
                raise self._failure from None
            # The library's own message quotes the data.
            raise Unevaluable(f"The expression {_WRONG_TYPE}") from None
        finally:
            _current.reset(token)

    def test(self, program: Any) -> bool:
        if isinstance(verdict := self.run(program), bool):
            return verdict
        raise Unevaluable("A condition gives neither true nor false. Compare it with something.")

    def pay(self, units: int) -> None:
        self._left -= units
        if self._left < 0:
            raise Unevaluable("The expression is too costly on this data. Look entries up by key.")

    def perform(self, number: int, path: list[Any], *arguments: Any) -> list[Any]:
        """The result in a list, which is empty on failure.

        The library would log an exception. An index out of range is a quiet error, which `||`
        and `&&` treat as they should.
        """
        source, operation, variable = self._sites[number]
        try:
            self.pay(3)
            subject = self._reach(variable, path)
            return [self.sent(operation(self, subject, *map(_received, arguments)))]
        except Unevaluable as error:
            self._failure = error
        except LookupError:
            self._failure = Unevaluable(f"`{source}` is missing. Test first, with has() or `in`.")
        except ArithmeticError:
            self._failure = Unevaluable(f"`{source}` divides by zero, or is out of range.")
        except (AttributeError, OSError, TypeError, ValueError):
            self._failure = Unevaluable(f"`{source}` {_WRONG_TYPE}")
        return []

    def _reach(self, variable: str | None, path: list[Any]) -> Any:
        keys = map(_received, path)
        if variable is None:
            subject = next(keys)
        else:
            subject = (self.bound if variable in self.bound else self._variables)[variable]
        if isinstance(subject, Unevaluable):  # a variable whose value is not known
            raise subject
        for key in keys:
            subject = entry(subject, key)
        return subject

    def sent(self, value: Any, depth: int = 0) -> Any:
        """The value as the library takes it. Paying for its size bounds all that is done to it."""
        if isinstance(value, str):
            self.pay(1 + len(value.encode()) // _CHARACTERS_A_UNIT)
            return value
        self.pay(1)
        if isinstance(value, int):
            return (
                value if _EXACT.start <= value < _EXACT.stop else self.sent({_DIGITS: str(value)})
            )
        if value is None or isinstance(value, (float, datetime, timedelta)):
            return value
        if depth > _DEEPEST:
            raise Unevaluable("The data is nested too deeply. Select the part that you need.")
        if isinstance(value, (list, tuple)):
            return [self.sent(item, depth + 1) for item in value]
        return {self.sent(key): self.sent(item, depth + 1) for key, item in value.items()}


def entry(subject: Any, key: Any) -> Any:
    if isinstance(key, float) and key.is_integer():
        key = int(key)
    if isinstance(subject, (list, tuple)):
        if type(key) is not int or key < 0:
            raise IndexError
        return subject[key]
    if not isinstance(subject, (dict, Mapping)):
        raise KeyError
    # JSON's keys are text, so an entry that was kept under a number is found by that number.
    return subject[key if isinstance(key, str) or key in subject else str(key)]


def _received(value: Any) -> Any:
    if isinstance(value, list):
        return [_received(item) for item in value]
    if not isinstance(value, dict):
        return value
    if _DIGITS in value:
        return int(value[_DIGITS])
    return {key: _received(value[key]) for key in sorted(value, key=str)}  # its order is random


def parsed(text: str) -> Any:
    try:
        return _library().compile(text)
    except BaseException as error:
        if not _is_from_library(error):
            raise
        if "recursion" in str(error).lower():
            raise Unevaluable(TOO_LONG) from None
        found = re.search(
            r"<input>:(\d+):(\d+): (?:Syntax error: )?(.*?)(?: expecting|\n|$)", str(error)
        )
        where = f" at {found[1]}:{found[2]} ({found[3][:60]})" if found else ""
        raise Unevaluable(
            f"This is not CEL{where}. Write it like: args.total <= 200 && args.kind == 'gift'"
        ) from None


def _is_from_library(error: BaseException) -> bool:
    """A panic in Rust is no `Exception`, and its class cannot be imported."""
    return isinstance(error, Exception) or type(error).__name__ == "PanicException"


_LOADING = threading.Lock()


@cache
def _context() -> Any:
    return _library().Context(functions={CALLBACK: lambda *given: _current.get().perform(*given)})


@cache
def _library() -> Any:
    """The compiled module alone. Its package also imports a command line, 80 times as slowly."""
    name = "cel.cel"
    with _LOADING:  # it can be set up only once in a process
        if name not in sys.modules:
            package = util.find_spec("cel")
            spec = package and machinery.PathFinder.find_spec(
                name, package.submodule_search_locations
            )
            if not spec or not spec.loader:
                raise ModuleNotFoundError("Install common-expression-language.", name=name)
            module = util.module_from_spec(spec)
            spec.loader.exec_module(module)
            sys.modules[name] = module
    return sys.modules[name]
