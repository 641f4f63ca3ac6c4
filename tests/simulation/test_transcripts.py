"""`simulate POLICY --calls FILE...`, on each kind of recording."""

import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bythebook.adapters import formats
from bythebook.adapters.transcripts.replay import Recorded, replay

SHOP = """\
kind: policy
name: Shop
mode: observe
facts:
  orders: {from: [get_order, refund], key: args.id}
  tested: {from: Bash(pytest *), value: 'true', initial: false, until: Edit(**)}
rules:
  - {tool: refund, require: "orders[args.id].status == 'paid'", else: Look it up first.}
  - {tool: refund, limit: {max: 2, within: 1h}}
  - {tool: refund, if: args.amount > 200, approval: {by: ['@leads']}}
  - {tool: Bash(git push *), require: tested, else: Run the tests.}
  - {tool: Edit(/policies/**), require: 'false'}
"""
PAID = '{"status": "paid"}'
NOON = "2026-05-01T12:00:00Z"


def refund(id_, amount=5, result=PAID):
    return "refund", {"id": id_, "amount": amount}, result


def look_up(id_):
    return "get_order", {"id": id_}, PAID


def chat_completions(calls):
    for n, (name, args, result) in enumerate(calls):
        function = {"name": name, "arguments": json.dumps(args)}
        yield {"role": "assistant", "tool_calls": [{"id": f"c{n}", "function": function}]}
        yield {"role": "tool", "tool_call_id": f"c{n}", "content": result}


def responses(calls):
    for n, (name, args, result) in enumerate(calls):
        yield {"type": "function_call", "call_id": n, "name": name, "arguments": json.dumps(args)}
        output = [{"type": "input_text", "text": result}]
        yield {"type": "function_call_output", "call_id": n, "output": output}


def anthropic(calls):
    """A result of None is a failure."""
    for name, args, result in calls:
        used = {"type": "tool_use", "id": "same", "name": name, "input": args}
        yield {"role": "assistant", "content": [{"type": "text", "text": "Now."}, used]}
        ended = {"type": "tool_result", "tool_use_id": "same", "is_error": result is None}
        ended["content"] = [{"type": "text", "text": result or "Exit code 1"}]
        yield {"role": "user", "content": [ended]}


def claude_code(calls, time=NOON):
    for message in anthropic(calls):
        yield {"type": message["role"], "message": message, "cwd": "/shop", "timestamp": time}


def codex(*payloads):
    yield {"type": "session_meta", "payload": {"cwd": "/shop"}}
    yield from ({"type": "response_item", "timestamp": NOON, "payload": p} for p in payloads)


def lines(path, records):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text("".join(f"{json.dumps(record)}\n" for record in records))
    return path


@pytest.fixture
def db(tmp_path):
    return str(tmp_path / "never-made.db")


@pytest.fixture
def simulate(cli, db):
    Path("shop.yaml").write_text(SHOP)

    def run(*paths):
        found = cli("simulate", "shop.yaml", "--json", "--calls", *paths)
        return [(each["file"], each["call"], each["rule"]) for each in found]

    yield run
    assert not Path(db).exists()


@pytest.mark.parametrize("dialect", [chat_completions, responses, anthropic, claude_code])
def test_each_kind_of_recording_gets_the_same_verdicts(simulate, dialect):
    # The first refund is refused, so its result is no fact, and the limit does not count it.
    calls = refund(1), refund(1), look_up(1), refund(1, 500), refund(1), refund(1)
    expected = [("a", 1, 1), ("a", 2, 1), ("a", 4, 3), ("a", 6, 2)]
    assert simulate(lines("a", dialect(calls))) == expected


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("packed", [list, lambda messages: {"model": "m", "messages": messages}])
def test_a_list_is_read_bare_or_in_its_request(simulate, cli, packed, encoding):
    messages = list(chat_completions([look_up(1), refund(2)]))
    Path("a.json").write_text(json.dumps(packed(messages), indent=2), encoding, newline="\r\n")
    (found,) = cli("simulate", "shop.yaml", "--calls", "a.json", "--json")
    assert found.pop("reason").startswith("Look it up first.")
    assert found == {"file": "a.json", "call": 2, "tool": "refund", "rule": 1}


def test_the_report_counts_each_rules_refusals(simulate, cli):
    shown = cli("simulate", "shop.yaml", "--calls", lines("a", responses([refund(1)] * 2)))
    assert "Calls: 2. Refused or held: 2.\n  Rule 1: 2\n  Rule 2: 0\n" in shown


def test_conversations_in_one_file_share_no_facts(simulate):
    both = [{"messages": list(anthropic([call]))} for call in (look_up(1), refund(1))]
    assert simulate(lines("a", both)) == [("a", 2, 1)]


def test_calls_made_together_are_judged_before_any_result(simulate):
    asked, answered, *rest = anthropic([look_up(1), refund(1)])
    asked["content"].append(rest[0]["content"][1] | {"id": "other"})
    assert simulate(lines("a", [asked, answered])) == [("a", 2, 1)]


def test_a_limit_counts_across_files_by_their_recorded_times(simulate):
    times = {"late": "12:30", "early": "12:00", "much-later": "15:00"}
    calls = look_up(1), refund(1), refund(1)
    paths = [lines(name, claude_code(calls, f"2026-05-01T{at}:00Z")) for name, at in times.items()]
    assert simulate(*paths) == [("late", 2, 2), ("late", 3, 2)]


def test_claude_codes_outcomes_and_sub_agents_count(simulate):
    push, test = ("Bash", {"command": "git push origin"}, "ok"), {"command": "pytest -q"}
    first = [("Bash", test, None), push, ("Bash", test, "ok"), push]
    lines("s.jsonl", [*claude_code(first), *claude_code([push], "2026-05-01T12:02:00Z")])
    edits = [("Write", {"file_path": f"/shop/{name}"}, "ok") for name in ("policies/a", "a.py")]
    child = lines("s/subagents/agent-1.jsonl", claude_code(edits, "2026-05-01T12:01:00Z"))
    with Path("s.jsonl").open("a") as file:
        file.write('{"type": "assistant", "mess')
    assert simulate("s.jsonl") == [("s.jsonl", 2, 4), ("s.jsonl", 5, 4), (child, 1, 5)]


def test_codexs_shells_patches_and_servers_are_put_in_the_words_of_patterns(simulate):
    def made(name, args, output, **more):
        yield {"type": "function_call", "call_id": "c", "name": name, "arguments": args, **more}
        yield {"type": "function_call_output", "call_id": "c", "output": output}

    def ran(line, state="exited with code 0"):
        output = f"Chunk ID: 1\nWall time: 1 seconds\nProcess {state}\nOutput:\nok\n"
        return made("exec_command", json.dumps({"cmd": line}), output)

    def patched(*names):
        patch = "*** Begin Patch\n" + "".join(f"*** Update File: {name}\n" for name in names)
        yield {"type": "custom_tool_call", "call_id": "c", "name": "apply_patch", "input": patch}
        yield {"type": "custom_tool_call_output", "call_id": "c", "output": "Done"}

    ended = {"type": "item_completed", "item": {"id": "c", "status": "completed", "exit_code": 0}}
    old = json.dumps({"command": ["bash", "-lc", "pytest -q"]})
    calls = [
        ran("pytest -q", "exited with code 1"),
        ran("git push origin"),
        [*ran("pytest -q", "running with session ID 7"), ended],
        patched("a.py", "policies/a"),
        ran("git push origin"),
        patched("a.py"),
        made("shell", old, '{"output": "", "metadata": {"exit_code": 2}}'),
        ran("git push origin"),
        made("refund", '{"id": 1}', "Done", namespace="mcp__shop"),
    ]
    path = lines("a", codex(*(payload for call in calls for payload in call)))
    assert simulate(path) == [("a", 2, 4), ("a", 4, 5), ("a", 8, 4), ("a", 9, 1)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"role": "user"}\nnonsense\n{"role": "user"}\n', "Line 2 is not JSON"),
        ('[{"role": "user"},', "Line 1 is not JSON"),
        ('{"orders": [1]}', "no message"),
        ("[" * 100_000, "is not JSON"),
    ],
    ids=range(4),
)
def test_what_is_no_conversation_is_refused(simulate, cli, text, cause):
    Path("a").write_text(text)
    assert cause in cli("simulate", "shop.yaml", "--calls", "a", exits=1)


def test_an_exit_code_of_any_length_is_read(simulate):
    call, end = claude_code([("Bash", {"command": "pytest"}, "Exit code " + "9" * 5000)])
    end["message"]["content"][0]["is_error"] = True
    push = claude_code([("Bash", {"command": "git push"}, "")])
    assert simulate(lines("a", [call, end, *push])) == [("a", 2, 4)]


def test_a_policy_needs_calls_and_calls_need_a_policy(simulate, cli):
    assert "--calls FILE" in cli("simulate", "shop.yaml", exits=1)
    Path("a.md").write_text("# Tea\n\n1. Boil\n2. Pour\n")
    assert "tries a policy" in cli("simulate", "a.md", "--calls", "a", exits=1)


SAMPLES = [
    record
    for dialect in (chat_completions, responses, claude_code, lambda c: codex(*responses(c)))
    for record in dialect([refund(1), ("Write", {"file_path": "a"}, "ok"), ("shell", {}, "ok")])
]
ODD = st.sampled_from(
    [None, 1, "", "\ud800", "\0", [], [None], [{}], {}, {"text": 1}, "0001-01-01"]
)


@st.composite
def damaged(draw, value):
    if not isinstance(value, dict | list) or not value or not draw(st.integers(0, 5)):
        return draw(ODD)
    key = draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
    changed = value.copy()
    changed[key] = draw(damaged(value[key]))
    return changed


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.tuples(*(st.just(each) | damaged(each) for each in SAMPLES)))
def test_a_record_of_any_shape_is_read_or_passed_over(records):
    recorded = Recorded("a", "a", [each for each in records if isinstance(each, dict)])
    _, objections = replay(formats.read(SHOP).document, [recorded])
    assert all(each.rule for each in objections)
