"""Small protocols with flow in them, and what validation finds in them."""

from bythebook.domain import validation
from support.rules import document

PARAMS = {"env": {"choices": ["dev", "live"]}, "dbs": {}, "key": {"secret": True}}
LIVE, DEV = {"value": "env", "is": ["live"]}, {"value": "env", "is": ["dev"]}
TWICE = {"until": "Done", "max": 2}


def step(title="T", **keys):
    return {"title": title, **keys}


def gives(spec=None, **keys):
    return step(outputs={"x": spec or {}}, **keys)


def reads(**keys):
    return step("Use {{ x }}", **keys)


def protocol(*steps, **fields):
    return document(*steps, **{"params": PARAMS, "post_checks": ["Up"]} | fields)


def faults(checked, **used):
    found = [f for f in validation.findings(checked, used) if f.severity != "warning"]
    return [(".".join(map(str, f.at)), f"{f.cause}. {f.fix}") for f in found]


def assert_one_fault(checked, where, words, **used):
    ((place, said),) = faults(checked, **used)
    assert place == where
    assert words in said
