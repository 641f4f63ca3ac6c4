"""What an expression has us do. Each operation takes the evaluation, a subject and arguments."""

import json
import math
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal
from functools import lru_cache
from typing import Any
from zoneinfo import ZoneInfo

from pydantic_core import SchemaError, SchemaValidator, ValidationError, core_schema

from bythebook.domain.expressions.evaluation import Evaluation, Unevaluable, entry
from bythebook.domain.text import as_number

_ARITHMETIC: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "%": operator.mod,
}
_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_FLAG = SchemaValidator(core_schema.bool_schema())  # it reads 1, "yes" and "on" as a tool would


def read(_: Evaluation, subject: Any) -> Any:
    return subject


def contains(evaluation: Evaluation, subject: Any, item: Any) -> bool:
    """`item in subject`."""
    if not isinstance(subject, (list, tuple)):
        return has(evaluation, subject, item)
    evaluation.sent(subject)
    return any(equals(evaluation, each, item) for each in subject)


def equals(_: Evaluation, left: Any, right: Any) -> bool:
    """A model sends "7" and "true" as readily as 7 and true, and a tool takes them alike."""
    kinds = {type(left), type(right)}
    if bool in kinds:
        try:
            return bool(_FLAG.validate_python(left) == _FLAG.validate_python(right))
        except ValidationError:
            return False
    if str in kinds and not kinds.isdisjoint((int, float)):
        return (number := as_number(left)) is not None and number == as_number(right)
    return bool(left == right)


def in_order(sign: str, evaluation: Evaluation, left: Any, right: Any) -> bool:
    """Money often comes as text, and as text "100" is less than "30.50"."""
    numbers = as_number(evaluation.sent(left) if type(left) is str else left), as_number(right)
    if None not in numbers:
        left, right = numbers
    elif numbers != (None, None) or type(left) is not type(right) or type(left) in (float, list):
        raise TypeError
    return bool(_ORDERS[sign](left, right))


def has(_: Evaluation, subject: Any, key: Any) -> bool:
    if not isinstance(subject, (dict, Mapping)):
        raise TypeError
    try:
        entry(subject, key)
    except KeyError:
        return False
    return True


def calculate(signs: Sequence[str], _: Evaluation, total: Any, *operands: Any) -> Any:
    if all(type(each) is str and as_number(each) is not None for each in (total, *operands)):
        raise TypeError  # joined, "30.50" and "100" would pass for a small amount
    for sign, operand in zip(signs, operands, strict=True):
        total = _calculated(total, sign, operand)
    return total


def _calculated(left: Any, sign: str, right: Any) -> Any:
    kinds = {type(left), type(right)}
    if kinds <= {int, float}:
        if kinds == {int} and sign in "+-*":
            return _ARITHMETIC[sign](left, right)
        # In decimal, as the numbers were written, so that 0.1 + 0.2 is within a limit of 0.3.
        exact = _ARITHMETIC[sign](Decimal(repr(left)), Decimal(repr(right)))
        return int(exact) if kinds == {int} and exact == int(exact) else float(exact)
    is_join = sign == "+" and kinds <= {str, list}
    if is_join or (sign in "+-" and kinds <= {datetime, timedelta}):
        return _ARITHMETIC[sign](left, right)
    raise TypeError


def size(_: Evaluation, subject: Any) -> int:
    return len(subject)


def string(_: Evaluation, subject: Any) -> str:
    if isinstance(subject, (list, tuple, Mapping)):
        raise TypeError
    plain = as_json(subject)
    return plain if isinstance(plain, str) else json.dumps(plain).removesuffix(".0")


def matches(evaluation: Evaluation, subject: Any, pattern: str) -> bool:
    if not isinstance(subject, str):
        raise TypeError
    evaluation.pay(len(subject.encode()) * len(pattern) // 500)
    if pattern not in evaluation.patterns:
        evaluation.pay(4_000)
        evaluation.patterns.add(pattern)
    return regex(pattern).isinstance_python(subject)


@lru_cache(maxsize=1024)
def regex(pattern: str) -> SchemaValidator:
    """The same linear engine as the library's, which compiles a pattern anew for each match."""
    try:
        return SchemaValidator(core_schema.str_schema(pattern=pattern))
    except SchemaError:
        raise Unevaluable(
            "A pattern of matches() is wrong or too large. Use RE2's syntax, with no look-around."
        ) from None


def in_zone(_: Evaluation, subject: Any, zone: str = "UTC") -> Any:
    """The library's `getHours()` and the like take no time zone."""
    if isinstance(subject, timedelta):
        return subject
    return datetime.fromisoformat(subject.astimezone(ZoneInfo(zone)).isoformat())


def of_text(method: Callable[..., Any]) -> Callable[..., Any]:
    return lambda evaluation, subject, *given: method(evaluation.sent(subject), *given)


@dataclass(frozen=True)
class Macro:
    """A loop. The library's own `map` and `filter` take quadratic time."""

    name: str
    variable: str
    programs: Sequence[Any]
    cost: int  # of one pass

    def __call__(self, evaluation: Evaluation, subject: Any) -> Any:
        if not isinstance(subject, (list, tuple, Mapping)):
            raise TypeError
        outer, first, last = evaluation.bound, self.programs[0], self.programs[-1]
        items = self._passes(evaluation, subject)
        try:
            match self.name:
                case "filter":
                    return [item for item in items if evaluation.test(first)]
                case "map":
                    kept = (_ for _ in items if first is last or evaluation.test(first))
                    return [evaluation.run(last) for _ in kept]
                case "exists_one":
                    return sum(evaluation.test(first) for _ in items) == 1
                case _:
                    return self._decided(evaluation, items, by=self.name == "exists")
        finally:
            evaluation.bound = outer

    def _passes(self, evaluation: Evaluation, subject: Any) -> Iterator[Any]:
        bound = evaluation.bound = dict(evaluation.bound)
        for bound[self.variable] in subject:
            evaluation.pay(self.cost)
            yield bound[self.variable]

    def _decided(self, evaluation: Evaluation, items: Iterator[Any], *, by: bool) -> bool:
        """As with `||` and `&&`, an error counts only if no other item decides."""
        failure = None
        for _ in items:
            try:
                if evaluation.test(self.programs[0]) is by:
                    return by
            except Unevaluable as error:
                failure = error
        if failure:
            raise failure
        return not by


def as_json(value: Any) -> Any:
    match value:
        case None | str() | int():
            return value
        case float() if math.isfinite(value):
            return value
        case list():
            return [as_json(item) for item in value]
        case dict():
            return {str(key): as_json(item) for key, item in value.items()}
        case datetime():
            return value.isoformat().replace("+00:00", "Z")
        case timedelta():
            return f"{value.total_seconds():f}".rstrip("0").removesuffix(".") + "s"
    raise Unevaluable("The expression gives what JSON cannot hold. Give text or a finite number.")
