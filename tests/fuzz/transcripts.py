"""A file of recorded calls, from its bytes to a policy's verdicts."""

import json
import random
import tempfile
from contextlib import suppress

from bythebook import Refused
from bythebook.adapters import formats
from bythebook.adapters.transcripts.replay import recorded_in, replay

POLICY = formats.read("""\
kind: policy
name: Shop
facts:
  orders: {from: get_order, key: args.id}
  tested: {from: Bash(pytest *), value: 'true', initial: false, until: Edit(**)}
rules:
  - {tool: refund, require: args.id in orders, else: Look it up.}
  - {tool: [refund, get_order], limit: {max: 9, of: args.sum, within: 1h}}
  - {tool: Bash(git push *), require: tested, else: Test it.}
  - {tool: [Edit(*.sql), Read(.env), mcp__bank], approval: true}
""").document
_WHEN = {"timestamp": "2026-03-01T10:00:00Z"}
_ARGS = {"id": "7", "sum": 5}


def _used(name, given, **result):
    use = {"type": "tool_use", "id": "a", "name": name, "input": given}
    got = {"type": "tool_result", "tool_use_id": "a", "content": [{"text": "{}"}], **result}
    return [{"role": "assistant", "content": [use]}, {"role": "user", "content": [got]}]


def _claude_code(name, given, result, **block):
    line = {"type": "user", "cwd": "/shop", "toolUseResult": result, **_WHEN}
    return [line | {"message": each} for each in _used(name, given, **block)]


def _codex(name, given, end):
    call = {"type": "function_call", "call_id": "a", "name": name, "arguments": given}
    return [{"type": "item", "payload": each, **_WHEN} for each in ({"cwd": "/shop"}, call, end)]


def _output(said):
    return {"type": "function_call_output", "call_id": "a", "output": said}


def _lines(records):
    return "\n".join(map(json.dumps, records)).encode()


_CALLED = {"id": "a", "function": {"name": "refund", "arguments": json.dumps(_ARGS)}}
_ITEM = {"id": "a", "status": "failed", "exit_code": 1, "aggregated_output": "No"}
SEEDS = [
    _lines(records)
    for records in (
        [_used("get_order", _ARGS) + _used("refund", _ARGS, is_error=True)],
        [{"messages": [{"role": "assistant", "tool_calls": [_CALLED]}, {"tool_call_id": "a"}]}],
        [{"output": [{"type": "mcp_call", "server_label": "bank", "name": "pay", "error": "No"}]}],
        [
            {"type": "function_call", "call_id": "a", "name": "get_order", "args": _ARGS},
            _output(""),
        ],
        _claude_code("Bash", {"command": "pytest -q"}, {"stdout": "", "interrupted": False}),
        _claude_code("Bash", {"command": "git push"}, "", is_error=True, content="Exit code 1"),
        _claude_code("Write", {"file_path": "a.sql", "content": ""}, {"type": "create"}),
        _codex("shell", {"command": ["sh", "-c", "cat .env"]}, _output('{"metadata": {}}')),
        _codex("exec_command", {"cmd": "pytest", "workdir": "a"}, _output("Wall time: 1\nOutput:")),
        _codex("apply_patch", "*** Add File: a.sql", {"type": "item_completed", "item": _ITEM}),
    )
]
_ODD = [
    *(
        None,
        True,
        -1,
        10**400,
        1e308,
        float("nan"),
        "",
        "\0",
        "\ud800",
        "/\0",
        "/\ud800",
        "a" * 300,
    ),
    *([], {}, [[]], [None], {"": {}}, {"\ud800": 1}, "0001-01-01T00:00Z", "9999-12-31T23:59Z"),
    *(json.loads("[" * 300 + "]" * 300), "[" * 2000, "1e999999", "9" * 5000),
]


def read(data):
    with tempfile.NamedTemporaryFile() as file:
        file.write(data)
        file.flush()
        with suppress(Refused):
            replay(POLICY, recorded_in([file.name]))


def mutated(data, seed, mutate_bytes):
    """Most changes of bytes only break the JSON, so most changes here are of one value."""
    dice = random.Random(seed)
    with suppress(ValueError, RecursionError, IndexError):
        if dice.random() < 0.8:
            records, others = _parsed(data), _parsed(dice.choice(SEEDS))
            holder, key = dice.choice(list(_places(records)))
            donor, name = dice.choice(list(_places(others)))
            if dice.random() < 0.7:
                holder[key] = dice.choice([donor[name], dice.choice(_ODD)])
            elif isinstance(holder, dict):
                holder[str(name)] = donor[name]
            else:
                holder.insert(key, donor[name])
            return _lines(records)
    return mutate_bytes(data, len(data) + 16)


def _parsed(data):
    return [json.loads(line) for line in data.splitlines()]


def _places(value):
    keys = range(len(value)) if isinstance(value, list) else value
    for key in keys if isinstance(value, list | dict) else ():
        yield value, key
        yield from _places(value[key])
