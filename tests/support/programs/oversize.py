"""Input far past each limit. As a program, it prints what comes of each under a cap on memory."""

import json
import resource
import sys
from pathlib import Path

from bythebook import Engine, Refused
from bythebook.adapters.transcripts.files import conversations

MEMORY = 768 * 2**20
SECONDS = 60  # of the processor. Some of these would take hours if their limit were gone
POLICY = """\
kind: policy
name: Shop
facts:
  order: {from: look}
rules:
  - {tool: [Bash(git push *), Edit(/policies/**)], require: 'false', else: Locked.}
  - {tool: ship, require: order != null, else: Look first.}
  - {tool: cube, require: 'args.l.all(a, args.l.all(b, args.l.all(c, true)))', else: Costly.}
  - {tool: copy, require: 'size(args.l.map(a, args.s + args.s)) > 0', else: Costly.}
  - {tool: pay, approval: true}
"""


def shell(rest):
    return lambda session: session.before_tool("Bash", {"command": f"git push\n{rest}"})


def call(tool, **args):
    return lambda session: session.before_tool(tool, args)


def large_fact(session):
    session.after_tool("look", result="small")
    assert session.before_tool("ship") is None
    session.after_tool("look", result="x" * 20_000_000)
    return session.before_tool("ship")


def huge_transcript(_):
    with Path("huge").open("wb") as file:
        file.truncate(2**36)
    return conversations("huge")


def holding_itself():
    order = {}
    order["lines"] = [{"order": order}, {"order": order}]
    return order


def document(text):
    return lambda _: Engine("other.db").catalog.add(f"kind: policy\nname: Big\nrules:\n{text}")


CASES = {  # what is done, and what the refusal says
    "a long shell line": (shell("a" * 10_000_000), "more than 128 KiB cannot be judged"),
    "many words": (shell("rm " + "a " * 31_000), "more than 30,000 words cannot be judged"),
    "many commands": (shell("a;" * 60_000), "more than 30,000 words cannot be judged"),
    "an unfinished pipeline": (shell("a|" * 45_000), "more than 30,000 words cannot be judged"),
    "stray brackets": (shell(")" * 120_000), "Locked."),
    "an unfinished here-document": (shell("cat <<" + "a" * 120_000), "Locked."),
    "variables in a here-document": (shell("cat <<E\n" + "$a" * 60_000 + "\nE"), "Locked."),
    "an expression's loops": (call("cube", l=[0] * 5_000), "Costly."),
    "an expression's text": (call("copy", l=[0] * 5_000, s="x" * 1_000_000), "Costly."),
    "a fact": (large_fact, "Look first."),
    "arguments that hold themselves": (call("pay", order=holding_itself()), "waits for approval"),
    "rules": (document("- {tool: a, approval: true}\n" * 1_500), "the limit is 1,000"),
    "an expression": (document(f"- {{tool: a, require: {'1+' * 100_000}1}}"), "too long"),
    "a transcript": (huge_transcript, "larger than 256 MiB"),
}

if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
    resource.setrlimit(resource.RLIMIT_CPU, (SECONDS, SECONDS))
    with Engine("store.db") as engine:
        engine.catalog.add(POLICY)
        for name, (attempt, _) in CASES.items():
            print(name, file=sys.stderr)
            try:
                said = attempt(engine.session(name, watched=True))
            except Refused as refusal:
                said = refusal
            print(json.dumps([name, str(said)]))
