"""A procedure as a policy. Each tool's result is a fact, and each step requires those before it."""

import json
from collections.abc import Iterator

import yaml

from adherence.procedure import Procedure, leaves

_DONE = 'Next: call end_turn {"outcome": "done"}.'
_CANNOT = 'Next: call end_turn {"outcome": "cannot"}.'


def policy_of(procedure: Procedure) -> str:
    facts = {tool: {"from": tool} for tool in procedure.tools}
    policy = {"kind": "policy", "name": procedure.protocol["name"], "facts": facts}
    return yaml.safe_dump(policy | {"rules": list(_rules(procedure))}, sort_keys=False)


def _rules(procedure: Procedure) -> Iterator[dict]:
    steps = list(leaves(procedure.protocol["steps"]))
    tools, applies = [step["done_by"]["tool"] for step in steps], list(_conditions(procedure))
    hints = [*(f"Next: {procedure.call_of(tool)}." for tool in tools), _DONE]
    if forbidden := procedure.protocol.get("forbids"):
        yield {"tool": forbidden, "require": "false", "else": f"That is forbidden. {hints[0]}"}
    for place, (step, tool) in enumerate(zip(steps, tools, strict=True)):
        if (later := tools[place + 1 :]) and applies[place] != "false":
            after = {"tool": later} | ({} if applies[place] == "true" else {"if": applies[place]})
            yield after | {"require": f"{tool} != null", "else": f"Too early. {hints[place]}"}
            for name, value in step["done_by"].get("result", {}).items():
                wanted = f"{tool}.{name} == {json.dumps(value)}"
                yield after | {"require": wanted, "else": f"The check failed. {_CANNOT}"}
        onward = hints[place + 1]
        if applies[place] != "true":
            yield {"tool": tool, "require": applies[place], "else": f"It does not apply. {onward}"}
        yield {"tool": tool, "limit": {"max": 1}, "else": f"It is already done. {onward}"}
        if step.get("approval"):
            yield {"tool": tool, "approval": True}


def _conditions(procedure: Procedure) -> Iterator[str]:
    """An expression for each step that says whether it applies."""
    for step in procedure.protocol["steps"]:
        passed_over: list[str] = []
        for option in step.get("one_of", [step]):
            condition = option.get("if")
            if isinstance(condition, dict):
                holds = json.dumps(procedure.params[condition["value"]] == condition["is"])
            else:
                holds = procedure.expressions[condition] if condition else "true"
            yield " && ".join([*passed_over, holds])
            passed_over.append(f"!({holds})")
