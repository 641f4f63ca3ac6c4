"""What the rules see of a tool call and of its result, however a host sends them."""

from dataclasses import dataclass
from decimal import Decimal

import pytest

from bythebook.domain.calls import results
from bythebook.domain.calls.call import WHOLE, Call
from bythebook.domain.calls.patterns import compiled, is_about_files
from bythebook.domain.calls.record import outcome_of
from bythebook.domain.documents import ToolPattern


def bash(line, **more):
    return Call("Bash", {"command": line, **more}, "/repo", home="/home/ana")


@pytest.mark.parametrize(
    ("given", "tool", "names"),
    [
        ("Bash:exec_command", "Bash", {"Bash", "exec_command"}),
        ("Edit:replace", "Edit", {"Edit", "replace"}),
        ("Write:fs:save", "Write", {"Write", "Edit", "fs:save"}),
        ("Grep:search", "Grep", {"Grep", "Read", "search"}),
        ("shop:pay", "shop:pay", {"shop:pay"}),
        ("shop.pay-now", "shop.pay-now", {"shop_pay_now"}),
        ("mcp__a__b__c", "mcp__a__b__c", {"mcp__a__b__c", "mcp__a", "b__c"}),
    ],
)
def test_a_tool_goes_by_its_kind_and_by_its_host_s_name_for_it(given, tool, names):
    call = Call(given, {})
    assert (call.tool, call.names) == (tool, names)


def test_only_a_shell_s_command_is_read_as_one():
    other = Call("send", {"command": "rm a &"})
    assert (other.commands, other.in_background, other.keys) == ({}, False, {"send"})
    assert Call("Bash", {}).summary == ""


@pytest.mark.parametrize(
    ("tool", "args", "paths"),
    [
        ("Read", {"path": ["a", "/b"]}, ["/repo/a", "/b"]),
        ("Glob", {"pattern": "*.pem"}, ["/repo/*.pem"]),
        ("Glob", {"pattern": "*.pem", "path": "keys"}, ["/repo/keys", "/repo/keys/*.pem"]),
        ("Edit", {"file_path": "$X/a"}, ["/repo/$X/a"]),
        ("apply_patch", {"why": "To tidy", "input": "*** Delete File: a"}, ["/repo/a"]),
        ("Bash", {"command": "cat ~/a ${HOME}/b"}, ["/home/ana/a", "/home/ana/b"]),
        ("Bash", {"command": "cat $X/a b/$X/c"}, ["/repo/a", "/repo/b/$X/c"]),
    ],
)
def test_a_call_names_these_files(tool, args, paths):
    assert [file.path for file in Call(tool, args, "/repo", home="/home/ana").files] == paths


@pytest.mark.parametrize("here", ["$PWD", "${PWD}", "$(pwd)", "`pwd`"])
def test_the_working_folder_is_known_by_its_usual_names(here):
    call = Call("Bash", {"command": f"cat {here}/a"}, "/repo/sub", "/repo")
    assert [call.real(file.path) for file in call.files] == ["/repo/sub/a"]


def test_a_home_that_is_not_known_is_no_real_folder():
    assert Call("Read", {}, "/repo").absolute("~/a") == "/(home)/a"


def test_the_file_system_is_asked_only_about_what_can_be_a_path():
    asked = []

    def resolve(path):
        asked.append(path)
        return path

    longest = "/" + "a" * 4094
    call = Call("Read", {}, "/", resolve=resolve, twin=resolve)
    for path in ("/a\0", longest + "aa"):
        assert call.real(path) == call.in_root(path) == path
    assert call.real(longest + "a") == longest + "a"
    assert call.real(longest) == longest
    assert asked == [longest]


def test_another_work_tree_s_file_is_locked_as_the_root_s_and_proves_nothing():
    def twin(path):
        return path.replace("/main/trees/one", "/main").replace("/main/trees/two", "/main")

    def call(tool, **args):
        return Call(tool, args, "/main/trees/one", twin=twin)

    lock = compiled("Edit(docs/a)")
    assert lock.catches(call("Edit", file_path="/main/trees/two/docs/a"))
    assert lock.catches(call("Edit", file_path="/main/docs/a"))
    assert call("Edit").in_root("/other/docs/a") == "/other/docs/a"
    assert call("Bash").is_within_root("docs")
    inside = Call("Bash", {}, "/main", twin=twin)
    assert not inside.is_within_root("trees/two")


def test_the_root_may_be_that_of_the_file_system():
    assert Call("Bash", {}, "/").is_within_root("/srv")
    assert compiled("Edit(srv/a)").permits(Call("Edit", {"file_path": "/srv/a"}, "/"), {})


@pytest.mark.parametrize(
    ("call", "only_reads"),
    [
        (bash("ls && cat a"), True),
        (bash("ls && rm a"), False),
        (Call("Grep", {}), True),
        (Call("Write", {}), False),
        (Call("get_order", {}), False),
    ],
)
def test_a_call_only_reads_if_it_is_known_to(call, only_reads):
    assert call.only_reads is only_reads


def test_a_call_goes_to_the_background_by_its_line_or_by_a_flag():
    assert bash("make &\n").in_background
    assert bash("make", is_background="True").in_background


def test_a_tool_s_dry_run_proves_only_a_step_that_asks_for_one():
    dry = Call("pay", {"dry_run": True})
    assert not compiled("pay").proves(dry, {}, None)
    assert compiled("pay").proves(Call("pay", {"dry_run": False}), {}, None)
    assert compiled(ToolPattern(tool="pay", args={"dry_run": True})).proves(dry, {}, None)


def test_a_shell_that_ignores_a_flag_for_a_dry_run_still_changes_its_files():
    call = bash("rm a", dry_run=True)
    assert not any(call.is_idle(file.part) for file in call.files)


def test_what_a_line_does_to_a_file_may_repeat_and_never_fails_plainly():
    call = bash("while true; do rm a; done")
    assert {(call.may_repeat(f.part), call.failed_plainly(f.part)) for f in call.files} == {
        (True, False)
    }
    assert Call("pay", {}).failed_plainly(WHOLE)


@pytest.mark.parametrize(
    ("call", "proves"),
    [
        (Call("Read", {"file_path": "a"}, "/repo"), True),
        (Call("Grep", {"path": "a"}, "/repo"), False),
        (Call("Glob", {"path": "a"}, "/repo"), False),
        (bash("cat a"), False),
    ],
)
def test_only_the_tool_for_reading_shows_that_a_file_was_read(call, proves):
    pattern = compiled("Read(a)")
    assert pattern.permits(call, {})
    assert pattern.proves(call, {}, None) == proves


def test_a_pattern_is_about_files_if_it_is_about_editing_or_reading():
    patterns = ["Write", "Read(a)", "Bash(cat a)", "pay"]
    assert list(filter(is_about_files, patterns)) == ["Write", "Read(a)"]


def test_an_outcome_is_unknown_unless_the_host_says_how_the_call_ended():
    assert [outcome_of(ok) for ok in (True, False, None)] == ["ok", "failed", "unknown"]
    assert outcome_of(False, made=False) == "withdrawn"


def text(*texts):
    return [{"type": "text", "text": each} for each in texts]


@pytest.mark.parametrize(
    ("result", "data"),
    [
        (text("Found:", "[1]"), [1]),
        (text("one", "two"), "one\ntwo"),
        ({"content": text("done")}, "done"),
        ({"content": "A page's text"}, {"content": "A page's text"}),
        ({"structuredContent": {"result": "[1]"}, "content": text("[1]")}, [1]),
        ({"structuredContent": {"result": 1}, "content": text('{"result": 1}')}, {"result": 1}),
        ({"structuredContent": {"result": 1}}, {"result": 1}),
        ({"structuredContent": {"id": 1}, "content": text("Found")}, {"id": 1}),
    ],
)
def test_a_result_is_taken_out_of_its_envelope(result, data):
    assert results.data(result) == data


def test_a_pattern_may_also_ask_for_the_envelope_s_own_keys():
    pattern = compiled(ToolPattern(tool="pay", result={"isError": False}))
    assert pattern.proves(Call("pay", {}), {}, {"isError": False, "content": text("Paid")})


class Opaque:
    def __str__(self):
        return "a thing"


@pytest.mark.parametrize(
    ("value", "plain"),
    [(Decimal("7.0"), 7), (Decimal("7.5"), 7.5), (b"\xff", "ff"), (Opaque(), "a thing")],
)
def test_any_value_becomes_plain_data(value, plain):
    found = results.plain(value)
    assert (found, type(found)) == (plain, type(plain))


@dataclass
class Link:
    next: object = None


def test_what_holds_itself_is_cut_off_where_it_comes_again():
    listed, mapped, link = [], {}, Link()
    listed.append(listed)
    mapped["next"], link.next = mapped, link
    assert results.plain([listed, listed]) == [[None], [None]]
    assert results.plain(mapped) == results.plain(link) == {"next": None}


def test_data_is_cut_off_fifty_levels_down():
    listed, mapped = [], {}
    for _ in range(60):
        listed, mapped = [listed], {"next": mapped}
    assert str(results.plain(listed)) == "[" * 50 + "None" + "]" * 50
    assert str(results.plain(mapped)) == "{'next': " * 50 + "None" + "}" * 50


@pytest.mark.parametrize(
    ("tool", "args", "is_shell"),
    [
        *((name, {"command": "ls"}, True) for name in ("bash", "Shell", "run_command")),
        *((name, {"command": "ls"}, True) for name in ("execute_bash", "run_shell_command")),
        ("execute_command", {"cmd": "ls"}, True),
        ("bash", {"restart": True}, False),
        ("str_replace_editor", {"command": "ls"}, False),
        ("mcp__ssh__run_command", {"command": "ls"}, False),
    ],
)
def test_a_shell_tool_of_one_s_own_is_known_by_its_name(tool, args, is_shell):
    call = Call(tool, args)
    assert bool(compiled("Bash(ls)").catches(call)) is is_shell
    assert compiled(tool).catches(call)
