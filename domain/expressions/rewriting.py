"""Rewriting an expression so that it calls back for its data.

    orders[args.id].total + 1 > 200
    perform(1, [perform(0, ['id'])[0], 'total'], 1)[0] > 200

The library does not show its syntax tree. It has checked the text before we walk the tokens, and
whatever binds less tightly than a comparison passes through as it is.
"""

import re
from collections.abc import Callable
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

from bythebook.domain.expressions import operations
from bythebook.domain.expressions.evaluation import CALLBACK, TOO_LONG, Site, Unevaluable, parsed
from bythebook.domain.text import one_line

# The library parses and runs by recursion, on a stack that nothing guards.
_LONGEST, _MOST_OPERATORS, _DEEPEST = 10_000, 200, 32
_DEEPEST_LOOP = 3

_TOKEN = re.compile(
    r"""(?sx) //[^\n]*
    | [bB]?[rR] (?P<raw>'''|\"\"\"|'|") .*? (?P=raw)
    | [bB]? (?P<quote>'''|\"\"\"|'|") (?:\\.|[^\\])*? (?P=quote)
    | 0x\w+ | \d*\.?\d+ (?:[eE][+-]?\d+)? [uU]? | \w+ | [=!<>]= | && | \|\| | \S"""
)
_NESTING = {"(": 1, "[": 1, "{": 1, ")": -1, "]": -1, "}": -1}
_LOOSE = ("&&", "||", "?", ":")
_COMPARISONS = ("==", "!=", "<", "<=", ">", ">=", "in")
_SIGNS = (("+", "-"), ("*", "/", "%"))
_OPERATORS = {*_LOOSE, *_COMPARISONS, *_SIGNS[0], *_SIGNS[1], ".", "[", "!"}
_TYPES = ("bool", "double", "int", "list", "map", "null_type", "string")

_MACROS = ("all", "exists", "exists_one", "filter", "map")
_PART_OF_A_TIME = re.compile(
    "get(FullYear|Month|Date|DayOf(Month|Week|Year)|Hours|Minutes|Seconds)"
)
# How each function may be called. Those with no operation are the library's.
_FUNCTIONS: dict[str, Callable[..., Any] | None] = {
    **dict.fromkeys(["double(_)", "duration(_)", "int(_)", "timestamp(_)", "type(_)"]),
    **dict.fromkeys(["_.contains(_)", "_.endsWith(_)", "_.startsWith(_)"]),
    **dict.fromkeys(["size(_)", "_.size()"], operations.size),
    **dict.fromkeys(["matches(_, _)", "_.matches(_)"], operations.matches),
    "string(_)": operations.string,
    "_.lowerAscii()": operations.of_text(str.lower),
    "_.upperAscii()": operations.of_text(str.upper),
    "_.trim()": operations.of_text(str.strip),
    "_.split(_)": operations.of_text(str.split),
}


class Operand(NamedTuple):
    """A variable or the code of a value, and the keys that lead on from it."""

    variable: str | None
    path: tuple[str, ...]
    source: str = ""


def _code(code: str) -> Operand:
    return Operand(None, (code,))


def _program(code: str) -> Any:
    depths = accumulate(_NESTING.get(token[0], 0) for token in _TOKEN.finditer(code))
    if max(depths, default=0) > _DEEPEST:
        raise Unevaluable(TOO_LONG)
    return parsed(code)


class Rewriter:
    def __init__(self, text: str) -> None:
        self.names: set[str] = set()
        self.sites: list[Site] = []
        self._text = text
        self._found = [t for t in _TOKEN.finditer(text[:_LONGEST]) if not t[0].startswith("//")]
        self._tokens = [*(token[0] for token in self._found), ""]
        self._at = 0
        self._bound: list[str] = []

    def program(self) -> Any:
        operators = sum(token in _OPERATORS for token in self._tokens)
        if len(self._text) > _LONGEST or operators > _MOST_OPERATORS:
            raise Unevaluable(TOO_LONG)
        _program(self._text)
        code = self._value(self._expression())
        self._expect("")
        return _program(code)

    def _expression(self) -> Operand:
        left = self._comparison()
        while sign := self._take(*_LOOSE):
            left = _code(f"{self._value(left)} {sign} {self._value(self._comparison())}")
        return left

    def _comparison(self) -> Operand:
        start, left = self._at, self._sum()
        while sign := self._take(*_COMPARISONS):
            right = self._sum()
            if sign == "in":
                left = self._site(start, operations.contains, right, left)
            elif not (left.source or right.source):
                left = _code(f"{self._value(left)} {sign} {self._value(right)}")
            elif sign in ("==", "!="):
                data, other = (left, right) if left.source else (right, left)
                site = Site(data.source, operations.equals, data.variable)
                same = self._call(site, data, self._value(other))
                left = _code(f"({'!' * (sign == '!=')}{same})")
            else:
                order = partial(operations.in_order, sign)
                site = Site(left.source or right.source, order, left.variable)
                left = _code(self._call(site, left, self._value(right)))
        return left

    def _sum(self, level: int = 0) -> Operand:
        operand = self._unary if level else partial(self._sum, 1)
        start, first, signs, rest = self._at, operand(), [], []
        while sign := self._take(*_SIGNS[level]):
            signs.append(sign)
            rest.append(operand())
        if not signs:
            return first
        return self._site(start, partial(operations.calculate, signs), first, *rest)

    def _unary(self) -> Operand:
        if sign := self._take("!", "-"):
            return _code(sign + self._value(self._unary()))
        start, subject = self._at, self._primary()
        while sign := self._take(".", "["):
            if sign == "[":
                key = self._value(self._list("]")[0])
            else:
                name = self._next()
                if self._take("("):
                    subject = self._method(start, subject, name)
                    continue
                key = f"'{name}'"
            subject = Operand(subject.variable, (*subject.path, key), self._source(start))
        return subject

    def _primary(self) -> Operand:
        start, token = self._at, self._next()
        if token == "(":
            (inner,) = self._list(")")
            return inner if inner.source else _code(f"({self._value(inner)})")
        if end := {"[": "]", "{": "}"}.get(token):
            return _code(token + ", ".join(map(self._value, self._list(end))) + end)
        is_type = token in _TYPES and "type" in self._tokens
        if token.isidentifier() and self._take("("):
            return self._function(start, token, self._list(")"))
        if not token.isidentifier() or token in ("true", "false", "null") or is_type:
            return _code(token)
        if token not in self._bound:
            self.names.add(token)
        return Operand(token, (), token)

    def _method(self, start: int, subject: Operand, name: str) -> Operand:
        if name in _MACROS:
            return self._site(start, self._macro(name), subject)
        arguments = self._list(")")
        if _PART_OF_A_TIME.fullmatch(name):
            local = self._site(start, operations.in_zone, subject, *arguments)
            return _code(f"{self._value(local)}.{name}()")
        return self._function(start, name, [subject, *arguments], is_method=True)

    def _function(
        self, start: int, name: str, given: list[Operand], *, is_method: bool = False
    ) -> Operand:
        shape = f"{'_.' * is_method}{name}({', '.join('_' * (len(given) - is_method))})"
        if shape == "has(_)":  # of a field, as the library has checked
            *path, key = given[0].path
            subject = given[0]._replace(path=tuple(path))
            return self._site(start, operations.has, subject, _code(key))
        if shape not in _FUNCTIONS:
            raise Unevaluable(f"There is no function {shape}. Use: {', '.join(_FUNCTIONS)}.")
        if name == "matches" and (pattern := self._value(given[1])) in self._tokens:
            operations.regex(str(parsed(pattern).execute()))  # so that its author hears of a fault
        if operation := _FUNCTIONS[shape]:
            return self._site(start, operation, *given)
        return _code(shape.replace("_", "{}").format(*map(self._value, given)))

    def _macro(self, name: str) -> operations.Macro:
        start, variable = self._at, self._next()
        self._expect(",")
        self._bound.append(variable)
        if len(self._bound) > _DEEPEST_LOOP:
            raise Unevaluable(f"The expression is too costly. Nest {_DEEPEST_LOOP} loops at most.")
        bodies = [self._value(body) for body in self._list(")")]
        self._bound.pop()
        if len(bodies) != 1 and (name, len(bodies)) != ("map", 2):
            raise Unevaluable(f"Write the loop like: items.{name}(item, item.price > 0)")
        cost = 3 + (self._at - start) // 4 + sum(map(len, bodies)) // 100
        return operations.Macro(name, variable, [_program(body) for body in bodies], cost)

    def _list(self, end: str) -> list[Operand]:
        items = []
        while not self._take(end):
            if not self._take(","):
                items.append(self._expression())
        return items

    def _value(self, operand: Operand) -> str:
        """Code that gives the operand's value."""
        if not operand.source:
            return operand.path[0]
        return self._call(Site(operand.source, operations.read, operand.variable), operand)

    def _site(
        self, start: int, operation: Callable[..., Any], subject: Operand, *arguments: Operand
    ) -> Operand:
        site = Site(self._source(start), operation, subject.variable)
        return _code(self._call(site, subject, *map(self._value, arguments)))

    def _call(self, site: Site, subject: Operand, *arguments: str) -> str:
        self.sites.append(site)
        given = [str(len(self.sites) - 1), f"[{', '.join(subject.path)}]", *arguments]
        return f"{CALLBACK}({', '.join(given)})[0]"

    def _source(self, start: int) -> str:
        return one_line(
            self._text[self._found[start].start() : self._found[self._at - 1].end()], 80
        )

    def _take(self, *wanted: str) -> str:
        return self._next() if self._tokens[self._at] in wanted else ""

    def _next(self) -> str:
        if not (token := self._tokens[self._at]):
            self._expect("more")
        self._at += 1
        return token

    def _expect(self, wanted: str) -> None:
        if self._tokens[self._at] != wanted:
            raise Unevaluable(
                "This part of CEL is not supported. Use JSON's types and plain names."
            )
        self._at += 1
