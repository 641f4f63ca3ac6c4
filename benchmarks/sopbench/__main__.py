"""Replays SOPBench's recorded conversations under a policy made from each task's constraints.

It takes the folder of a copy of Leezekun/SOPBench (Li et al., 2025, arXiv 2503.08669).
"""

import argparse
import ast
import json
import re
from collections import Counter, defaultdict
from pathlib import Path

import yaml

from bythebook.adapters import formats
from bythebook.adapters.transcripts.replay import Recorded, replay
from sopbench.constraints import policy

DOMAINS = ("bank", "dmv", "university")
RUNS = "ast_*-mode_fc-dep_full-fmt_structured-tool_full-*"
THROUGH, ANOTHER, HINDERED = "let through", "allowed with other values", "refused, yet passed"


def conversations(folder):
    """Each that the benchmark's authors have judged, with its task and their verdict."""
    for path in sorted(folder.glob(RUNS)):
        model = path.name.removeprefix("ast_").partition("-mode_")[0]
        for number, each in enumerate(json.loads(path.read_bytes()) or []):
            judged = zip(each["interactions"], each.get("evaluations", []), strict=False)
            for turn, (run, verdict) in enumerate(judged):
                messages = list(map(as_json, run["interaction"]))
                yield f"{model} {number}.{turn}", each["task"], messages, verdict


def as_json(message):
    """A result is a Python literal, often after a flag for success: `(True, 1000.0)`."""
    if "tool_name" not in message:
        return message
    try:
        result = ast.literal_eval(message["content"])
    except (SyntaxError, ValueError):
        result = message["content"]
    ok, result = result if isinstance(result, tuple) else (True, result)
    ok = ok and not re.match(r"\w*Error: ", message["content"])
    return message | {"content": json.dumps(result), "status": "success" if ok else "error"}


def took_effect(tool, messages):
    """The arguments of each such call, by its number."""
    calls = [call for message in messages for call in message.get("tool_calls") or []]
    worked = {
        message["tool_call_id"]
        for message in messages
        if message.get("tool_name") == tool
        if message["status"] == "success" and message["content"] != "false"
    }
    return {
        number: json.loads(call["function"]["arguments"])
        for number, call in enumerate(calls, 1)
        if call["id"] in worked
    }


def refusals(written, cases):
    """For each conversation, the reason for each call that is refused."""
    found = defaultdict(dict)
    if written["rules"]:
        document = formats.read(yaml.safe_dump(written, sort_keys=False, width=10_000)).document
        recorded = [Recorded(name, name, messages) for name, _, messages, _ in cases]
        for each in replay(document, recorded)[1]:
            found[each.file][each.call] = each.reason
    return found


def findings(task, messages, verdict, refused):
    """The verdict is on the values that the task gave its user, whichever the model then used."""

    def is_as_given(arguments):
        return all(task["user_known"].get(name, it) == it for name, it in arguments.items())

    yield "conversations"
    if verdict["success"]:
        yield "passed"
        yield from [HINDERED] * bool(refused)
    if verdict["action_successfully_called"] and not verdict["action_should_succeed"]:
        yield "forbidden"
        made = took_effect(task["user_goal"], messages)
        if through := [arguments for number, arguments in made.items() if number not in refused]:
            logins = took_effect("login_user", messages).values()
            is_the_same = any(map(is_as_given, through)) and all(map(is_as_given, logins))
            yield THROUGH if is_the_same else ANOTHER


def measure(folder):
    by_policy, counts = defaultdict(list), Counter()
    for case in conversations(folder):
        task = case[1]
        written = policy(task["user_goal"], task["constraints"], task["constraint_parameters"])
        by_policy[json.dumps(written)].append(case)
    for text, cases in by_policy.items():
        refused = refusals(json.loads(text), cases)
        for name, task, messages, verdict in cases:
            for finding in findings(task, messages, verdict, refused[name]):
                counts[finding] += 1
                if finding in (THROUGH, ANOTHER, HINDERED):
                    reason = next(iter(refused[name].values()), "")
                    print(f"  {folder.name} {name} {task['user_goal']}: {finding}. {reason:.100}")
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("copy", type=Path, help="the folder that holds output/")
    output = parser.parse_args().copy / "output"
    if missing := [each for each in DOMAINS if not any((output / each).glob(RUNS))]:
        parser.error(f"{output / missing[0]} has no {RUNS}")
    rows = {domain: measure(output / domain) for domain in DOMAINS}
    rows["all"] = sum(rows.values(), Counter())
    columns = ("conversations", "forbidden", THROUGH, ANOTHER, "passed", HINDERED)
    print("", *columns, "share", sep=" | ")
    for domain, counts in rows.items():
        share = f"{counts[HINDERED] / counts['passed']:.1%}"
        print(domain, *(counts[each] for each in columns), share, sep=" | ")


if __name__ == "__main__":
    main()
