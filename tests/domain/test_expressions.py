import os
import subprocess
import sys
import unittest
from collections.abc import Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from tempfile import TemporaryFile
from unittest.mock import Mock, patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bythebook.domain.expressions import Unevaluable, compiled, evaluation, problem
from bythebook.domain.expressions.evaluation import Evaluation

BIG = 10**24 + 1
DATA = {
    "args": {"id": 7, "half": 0.5, "whole": 7.0, "big": BIG, "near": BIG - 1, "name": "Zoë"},
    "orders": {"7": {"total": 10, "tags": ["gift", 1]}, str(BIG): {"total": 2.5}},
    "now": datetime(2026, 3, 1, 23, 30, tzinfo=UTC),
    "nothing": None,
    "list": "a fact may be called so",
}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("args.id + args.half", 7.5),
        ("1 + 2 * args.id - 4 / 2 % 3", 13),
        ("-args.id - -1", -6),
        ("(1 + 2) * 3", 9),
        ("7 / 2", 3.5),
        ("-7 % 2", -1),
        ("0.1 + 0.2 <= 0.3", True),
        ("args.id == args.whole && args.half < 1 && args.whole in [7]", True),
        ("[1, 'yes', 'ON', '1', 1.0].all(x, x == true && true == x && x != false)", True),
        ("[0, 'no', 'off'].all(x, x == false)", True),
        ("[2, 'maybe', null, [], ''].exists(x, x == true || x == false)", False),
        ("['07', '7.0', ' 7', '+7'].all(x, x == 7 && x in [7] && x != '7' && x != 7.5)", True),
        ("['nan', 'seven', ''].exists(x, x == 7)", False),
        ("['100'].all(x, x > '30.50' && x >= 100 && x <= 100.0 && 99.5 < x)", True),
        ("['100'].exists(x, x < '100' || x > '100.0' || x <= '30.50' || '9' >= x)", False),
        (
            "['2026-02-01'].all(x, x < '2026-10-01') && now > timestamp('2026-01-01T00:00:00Z')",
            True,
        ),
        ("['1'].map(x, x + '' + '2' + x + '.' + x)", ["121.1"]),
        ("args.id == '7' && '7' == args.id && !(args.id != '7') && args.id != '8'", True),
        ("'7' in [args.id] && args.id in ['7'] && 'True' in [true]", True),
        ("args.name == 'zoë' || nothing == 'null' || false", False),
        ("(true || false) && false", False),
        ("18446744073709551615u + 1", 2**64),
        ("{1: 'a', 'b': 2}", {"1": "a", "b": 2}),
        ("[[1]].all(a, a.all(b, [b].all(c, c == 1)))", True),
        ("orders[args.id].total + orders[args.whole].total", 20),
        ("args.whole in orders && !(8 in orders)", True),
        ("{7: 'a'}[args.whole]", "a"),
        ("orders['7'].tags[2 / 2]", 1),
        ("args.big", BIG),
        ("args.big == args.near", False),
        ("[args.near + 1, string(args.big), orders[args.big].total]", [BIG, str(BIG), 2.5]),
        ("9007199254740993 + 2", 9007199254740995),
        ("string(args.whole) + string(true) + args.name.upperAscii()", "7trueZOË"),
        ("size(args.name) + orders.size()", 5),
        ("' a,b '.trim().split(',') + ['c']", ["a", "b", "c"]),
        ("has(args.id) && !has(orders['7'].paid) && nothing == null", True),
        ("args.absent > 1 || true", True),
        ("has(args.absent) ? args.absent : {'a': 1 > 0 ? 'x' : 'y'}", {"a": "x"}),
        ("orders.filter(k, orders[k].total > 5).map(k, k + '!')", ["7!"]),
        ("[1, 2, 3].map(x, x > 1, [10].map(x, x + 1)[0] + x)", [13, 14]),
        ("[0, 1].exists(x, 1 / x > 0) && ![0, 1].all(x, 1 / x > 5)", True),
        ("[1, 2].exists_one(x, x > 0)", False),
        (r"args.name.matches(r'^Z\w') && args.name.startsWith('Z') // it's a + b", True),
        ('\'a + b.c\' + "[\\""', 'a + b.c["'),
        ("type(args.name) == string", True),
        ("list.endsWith('so')", True),
        ("now + duration('1h')", "2026-03-02T00:30:00Z"),
        ("now - timestamp('2026-03-01T23:00:00Z')", "1800s"),
        ("timestamp(string(now)) == timestamp(now)", True),
        ("[now.getHours(), now.getHours('Asia/Tokyo')]", [23, 8]),
    ],
)
def test_an_expression_gives_what_its_author_expects(text, expected):
    value = compiled(text).value(DATA)
    assert (value, type(value)) == (expected, type(expected))


@contextmanager
def silence():
    """Nothing is logged, and the library writes nothing to the process's own stderr."""
    stderr = os.dup(2)
    with TemporaryFile() as written, unittest.TestCase().assertNoLogs():
        os.dup2(written.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(stderr, 2)
            os.close(stderr)
        assert written.tell() == 0


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("orders[args.name].total > 1", "`orders[args.name].total` is missing"),
        ("nothing.id == 1", "`nothing.id` is missing"),
        ("undefined", "`undefined` is missing"),
        ("orders['7'].tags[-1] == 1", "is missing"),
        ("args.name > 1", "wrong type"),
        ("'30.50' >= args.name", "`args.name` has a value of the wrong type"),
        ("args.id > true", "wrong type"),
        ("nothing < nothing", "wrong type"),
        ("orders['7'].tags <= orders['7'].tags", "wrong type"),
        ("[double('nan')].all(x, x > 20.0)", "wrong type"),
        ("[double('nan')].all(x, x > x)", "wrong type"),
        ("['30.50'].all(x, x + '100' <= 50)", "wrong type"),
        ("int(args.name) > 1", "wrong type"),
        ("args.name * 2 == ''", "`args.name * 2` has a value of the wrong type"),
        ("true + 1 == 2", "wrong type"),
        ("'Z' in args.name", "wrong type"),
        ("args.id / 0 > 1", "divides by zero"),
        ("(args.absent > 1 || true) && args.name > 1", "wrong type"),
        ("args." + "a" * 100, "`args." + "a" * 74 + "…` is missing"),
        ("args.name", "neither true nor false"),
        ("[1].all(x, x)", "neither true nor false"),
        ("[0, 1].all(x, 1 / x > 0)", "divides by zero"),
    ],
)
def test_a_failure_gives_its_cause_and_keeps_the_data_to_itself(text, cause):
    with silence(), pytest.raises(Unevaluable) as raised:
        compiled(text).holds(DATA)
    assert cause in str(raised.value)
    assert "Zoë" not in str(raised.value)


def test_names_are_the_free_variables():
    assert compiled("a.all(x, x.y < b[x]) && has(c.d) && y").names == {"a", "b", "c", "y"}
    assert compiled("x.all(x, x)").names == {"x"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("args.a = 1", "not CEL at 1:8"),
        ("args.a and args.b", "not CEL"),
        ("'" + "a" * 100, "aaa). Write it like"),
        ("", "not CEL"),
        ("arg.a", "Did you mean `args`?"),
        ("args.a == pending", "Put it in quotes if it is text, or use: args."),
        ("len(args.a) > 0", "no function len(_)"),
        ("args.a.startsWith()", "no function _.startsWith()"),
        ("args.a.matches('(?!x)')", "pattern of matches() is wrong"),
        ("args.all(k, v, true)", "Write the loop like"),
        ("Order{id: 1}", "not supported"),
        ("args.all(a, a.all(b, b.all(c, c.all(d, d))))", "too costly"),
        ("(" * 5000 + "1" + ")" * 4999, "too long or too deep"),
        ("true?1:" * 100 + "1", "too long or too deep"),
        ("'a'" + ".trim()" * 45, "too long or too deep"),
        ("1" + "+1" * 4000, "too long or too deep"),
    ],
    ids=lambda value: value[:30],
)
def test_a_problem_is_found_before_anything_runs(text, cause):
    assert cause in problem(text, ["args"])


def test_a_sound_expression_has_no_problem():
    assert problem("args.items.all(i, i.price < 5)", ["args"]) is None


@pytest.mark.parametrize(
    ("longest", "too_long"),
    [
        ("1".ljust(10_000), "1".ljust(10_001)),
        ("1" + "+1" * 200, "1" + "+1" * 201),
        ("[" * 32 + "]" * 32, "[" * 33 + "]" * 33),
    ],
    ids=["characters", "operators", "depth"],
)
def test_an_expression_may_reach_each_limit(longest, too_long):
    assert problem(longest, []) is None
    assert "too long or too deep" in problem(too_long, [])


def test_a_problem_lists_twenty_names_at_most():
    assert problem("zzz", [f"n{n:02}" for n in range(30)]).endswith("n18, n19.")


def test_a_look_up_does_not_go_through_the_map():
    class Endless(Mapping):
        __iter__ = None

        def __len__(self):
            return 10**9

        def __getitem__(self, key):
            return {"x": key}

    rule = "args.id in m && m[args.id].x == 7 && has(m.a) && size(m) > 1 && [1].all(i, i in (m))"
    assert compiled(rule).holds(DATA | {"m": Endless()})
    assert compiled("m != null && null != m").holds({"m": Endless()})


def test_a_loop_can_cover_a_full_fact():
    orders = {str(number): {"total": number} for number in range(10_000)}
    rule = compiled("orders.filter(k, orders[k].total >= 0).size()")
    assert rule.value({"orders": orders}) == 10_000


@pytest.mark.parametrize(
    "text",
    [
        "n.all(a, n.all(b, n.all(c, true)))",
        "n.all(a, a in n)",
        "n.all(a, !s.contains('b'))",
        "[s]" + ".map(a, a + a + a + a)" * 12,
        "[1]" + ".map(a, [a, a, a, a])" * 12,
        "n.all(a, !s.matches(string(a)))",
    ],
    ids=lambda text: text[:30],
)
def test_cost_is_bounded(text):
    with pytest.raises(Unevaluable, match="too costly"):
        compiled(text).value({"n": list(range(10_000)), "s": "a" * 100_000})


def test_a_pattern_is_paid_for_once_and_a_match_by_the_length_of_its_text():
    data = {"n": list(range(200)), "s": "a" * 1_000_000}
    assert compiled("n.all(i, 'a'.matches('a'))").holds(data)
    for text in ("n.all(i, 'a'.matches('a|' + string(i)))", f"s.matches('{'a' * 300}')"):
        with pytest.raises(Unevaluable, match="too costly"):
            compiled(text).holds(data)


@pytest.mark.parametrize("around", [lambda it: [it], lambda it: {"a": it}])
def test_data_may_be_nested_65_deep(around):
    deepest = 1
    for _ in range(65):
        deepest = around(deepest)
    assert compiled("x").value({"x": deepest}) == deepest
    with pytest.raises(Unevaluable, match="nested too deeply"):
        compiled("x").value({"x": around(deepest)})


def test_data_that_the_library_cannot_hold_is_unevaluable():
    deep = []
    for _ in range(100_000):
        deep = [deep]
    for value in (deep, "\ud800", float("nan"), object(), 10**5000):
        with pytest.raises(Unevaluable):
            compiled("x").value({"x": value})


PIECES = (
    "args orders now x . id big [ ] ( ) { } , : ? + - * / % ! < == in && || 1 0 2.5 1u 'a' b'a' "
    "null true .all(x, .map(x, has( size( string( int( duration( .matches( .getHours( ' // \\"
)


@settings(max_examples=500, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PIECES.split()), max_size=9).map("".join))
def test_any_text_has_a_value_or_a_cause(text):
    try:
        compiled(text).value(DATA)
    except Unevaluable as error:
        assert str(error).endswith((".", "'gift'", "0)"))  # noqa: PT017


def test_the_library_loads_without_its_command_line_and_can_still_be_imported():
    script = """
import sys, threading
from bythebook.domain.expressions import compiled
assert "cel.cel" not in sys.modules
def longest():
    for text in ("1" + "==1" * 200, "true?1:" * 90 + "1", "'a'" + ".trim()" * 16):
        print(compiled(text).value({}))
threading.stack_size(512 * 1024)  # far less than a thread has by default
(thread := threading.Thread(target=longest)).start()
thread.join()
assert "rich" not in sys.modules
import cel
print(cel.evaluate("1 + 1"))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.stdout.split(), done.stderr) == (["False", "1", "a", "2"], "")


def test_a_library_that_is_not_installed_is_named():
    with patch.dict(sys.modules), patch("importlib.util.find_spec", return_value=None):
        sys.modules.pop("cel.cel", None)
        with pytest.raises(ModuleNotFoundError, match="Install common-expression") as raised:
            evaluation._library.__wrapped__()
    assert raised.value.name == "cel.cel"


class PanicException(BaseException):
    """As the library raises when its own code fails."""


@pytest.mark.parametrize(
    ("raised", "seen"), [(PanicException, Unevaluable), (GeneratorExit, GeneratorExit)]
)
def test_a_panic_in_the_library_is_unevaluable_and_no_other_interruption_is(raised, seen):
    with pytest.raises(BaseException) as caught:  # noqa: PT011
        Evaluation([], {}).run(Mock(**{"execute.side_effect": raised}))
    assert caught.type is seen


def test_texts_are_joined_unless_all_of_them_are_numbers():
    assert compiled("args.a + args.b").value({"args": {"a": "30", "b": " EUR"}}) == "30 EUR"
    with pytest.raises(Unevaluable, match="wrong type"):
        compiled("args.a + args.b").value({"args": {"a": "30", "b": "100"}})
