"""What text and values must be on their way in, and how they are shown."""

import pickle
from unittest.mock import patch

import pytest

from bythebook.domain import limits, parameters, patterns
from bythebook.domain.documents import Parameter
from bythebook.domain.errors import BrokenChain, Refused
from bythebook.domain.text import encodable, one_line, printable, printable_json, quoted
from support.rules import document, refused

PROTOCOL = document(
    "One",
    params={
        "dir": {"description": "Log folder"},
        "host": {},
        "keep": {"default": "30"},
        "tag": {"default": ""},
        "key": {"secret": True, "pattern": "[a-z]+"},
    },
)


def test_parameters_get_their_defaults_and_secrets_are_left_out():
    bound = parameters.bind(PROTOCOL, {"dir": 7, "host": True})
    assert bound == {"dir": "7", "host": "true", "keep": "30", "tag": ""}
    assert parameters.bind(PROTOCOL, {"dir": "a", "host": "b", "keep": "1"})["keep"] == "1"


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({}, "parameters: dir (Log folder); host."),
        ({"other": "1"}, "'other'. The parameters are: dir, host, keep, tag, key."),
        ({"key": "abc"}, "Set $PARAM_KEY"),
        ({"dir": "-rf", "host": "b"}, "dir starts with '-'"),
    ],
)
def test_parameters_that_do_not_fit_are_refused(given, words):
    with refused("invalid_parameter", words):
        parameters.bind(PROTOCOL, given)


def test_a_protocol_may_have_no_parameters():
    with refused("invalid_parameter", "are: none."):
        parameters.bind(document("One"), {"dir": "a"})


@pytest.mark.parametrize(
    ("spec", "value", "words"),
    [
        ({}, "a\0b", "NUL"),
        ({"choices": ("a", "b")}, "c", "one of: a, b."),
        ({"pattern": "[a-z]+"}, "a;b", "pattern [a-z]+"),
        ({"default": "-1"}, "-2", "starts with '-'"),
    ],
)
def test_a_value_is_checked(spec, value, words):
    with refused("invalid_parameter", words):
        parameters.checked("x", Parameter(**spec), value)


@pytest.mark.parametrize(
    "spec", [{"pattern": "-?1"}, {"choices": ("-1",)}, {"secret": True}, {"default": "-1"}]
)
def test_the_author_can_allow_a_leading_dash(spec):
    assert parameters.checked("x", Parameter(**spec), "-1") == "-1"


@patch.object(patterns, "SECONDS", 0.001)
def test_a_pattern_that_backtracks_is_given_up_on():
    with refused("invalid_parameter", "given up on"):
        parameters.checked("x", Parameter(pattern="(a|aa)+"), "a" * 30 + "b")


@pytest.mark.parametrize(
    ("fits", "one_more"),
    [
        ("a" * 20_000, "a" * 20_001),
        ("a{19999}", "a{20000}"),
        ("(ab){9999}", "(ab){10000}"),
        ("a{9999}(b{9999})", "a{9999}(b{9999})c"),
        ("(a{9999})+", "(a{10000})+"),
        ("[a{9}]{19999,}", ")a{19999}"),
        ("(?:)" * 5_000, "(?:)" * 5_000 + "a"),
    ],
    ids=range(7),
)
def test_a_pattern_s_size_counts_its_repeats_written_out(fits, one_more):
    assert (patterns.is_too_large(fits), patterns.is_too_large(one_more)) == (False, True)


def test_a_value_is_text():
    with refused("invalid_argument", "parameter x must be text, not list"):
        parameters.checked("x", Parameter(), ["a"])


def test_secrets_come_from_the_environment():
    assert parameters.secrets(PROTOCOL.params, {"PARAM_KEY": "abc"}) == {"key": "abc"}
    with refused("secret_missing", "$PARAM_KEY"):
        parameters.secrets(PROTOCOL.params, {"PARAM_KEY": ""})
    with refused("invalid_parameter", "key must match"):
        parameters.secrets(PROTOCOL.params, {"PARAM_KEY": "123"})


def test_a_note_is_64_kib_of_unicode():
    assert limits.note("é" * 32_768, "note") == "é" * 32_768
    with refused("too_large", "65,537", "65,536"):
        limits.note("é" * 32_768 + "a", "note")
    with refused("invalid_argument", "Unicode"):
        limits.note("\ud800", "note")


def test_a_name_is_one_short_line():
    assert limits.name("a" * 200, "user") == "a" * 200
    with refused("too_large", "201", "200"):
        limits.name("a" * 201, "user")
    for wrong in (" ", 7, "a\nb"):
        with refused("invalid_argument", "The user must be"):
            limits.name(wrong, "user")


def test_a_field_s_name_is_not_free_text():
    assert limits.field("build.id-2") == "build.id-2"
    for wrong in ("two words", 7):
        with refused("invalid_argument"):
            limits.field(wrong)


def test_text_cannot_drive_a_terminal_or_forge_a_line():
    assert printable("a\x1b[2J\tb\r\nc\u202e") == "a\\x1b[2J\tb\nc\\u202e"
    assert one_line("a\n  b\x1b") == "a b\\x1b"
    assert one_line("a  b") == "a  b"
    assert quoted("a\nb\x07") == "  | a\n  | b\\x07"


def test_a_long_line_is_cut_to_its_width():
    assert (one_line("abcd", 4), one_line("abcde", 4)) == ("abcd", "abc…")
    assert len(one_line("a" * 500)) == 200


def test_a_broken_chain_says_where():
    assert "stream abc, version 7: a link is wrong." in str(
        BrokenChain("abc", 7, "a link is wrong")
    )


@pytest.mark.parametrize("error", [Refused("held", "Wait."), BrokenChain("abc", 7, "a gap")])
def test_an_error_survives_the_trip_from_another_process(error):
    arrived = pickle.loads(pickle.dumps(error))
    assert (arrived.code, str(arrived), arrived.args) == (error.code, str(error), error.args)
    assert type(error)(*error.args).__dict__ == error.__dict__


def test_a_command_reads_a_field_from_a_variable_of_its_name():
    assert parameters.field_variable("build.id-2") == "FIELD_BUILD_ID_2"


def test_a_long_description_of_a_missing_parameter_is_cut():
    with refused("invalid_parameter", f"dir ({'x' * 79}…)"):
        parameters.bind(document("One", params={"dir": {"description": "x" * 200}}), {})


def test_json_cannot_drive_a_terminal_and_means_the_same():
    assert printable_json('"é\x9b2J"') == '"é\\u009b2J"'


def test_a_missing_parameter_is_asked_for_with_its_choices():
    with refused("invalid_parameter", "env (one of: dev, live)"):
        parameters.bind(document("One", params={"env": {"choices": ["dev", "live"]}}), {})


def test_a_negative_number_that_was_read_from_a_result_is_no_option():
    (spec,) = document({"outputs": {"sum": {"from": "result"}}}).steps[0].outputs.values()
    assert parameters.checked("sum", spec, "-5.5") == "-5.5"
    with refused("invalid_parameter", "starts with '-'"):
        parameters.checked("sum", spec, "-f5")


def test_half_a_character_is_replaced_so_that_the_text_can_be_stored():
    assert encodable("é\udc80") == "é?"


def test_a_pattern_is_read_to_its_last_character_for_its_size():
    assert patterns.is_too_large("(?:aa)".rjust(patterns.LARGEST - 3, "a") + "{9}")
