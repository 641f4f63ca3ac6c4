"""docs/protocol.schema.json is made from the models, with the manual's words for each key."""

import json
import re

from pydantic.json_schema import GenerateJsonSchema

from bythebook.adapters.formats.own import DURATION
from bythebook.domain.documents import Policy, Protocol, Skill
from bythebook.domain.validation import LOOP_PASSES, PARAMETER_NAME, POST_CHECK_KEYS, rules
from support.generated import REWRITE, ROOT

FILE = ROOT / "docs/protocol.schema.json"
SECTIONS = {  # each a page of the manual, and the title of a part of it; later ones win
    "Protocol": [("policies", ""), ("protocols", "The document")],
    "Step": [("protocols", "Steps"), ("flow", "#"), ("locks", "#")],
    "Parameter": [("policies", ""), ("protocols", "Values")],
    "Approval": [("approvals", "#")],
    "Fact": [("policies", "Facts")],
    "Rule": [("policies", "Rules")],
}
ONE_OR_MORE = {"triggers", "tags", "preconditions", "is", "is_not", "by", "pins"}
ONE_OR_MORE |= {"unlocks", "done_by", "forbids", "tool", "from", "until", "calls"}
TEXT = {"type": ["string", "number", "boolean"]}  # `1.10` and `no` are read as they were typed


def ref(name):
    return {"$ref": f"#/definitions/{name}"}


class AsTyped(GenerateJsonSchema):
    """The forms in which an author types each kind of value."""

    def str_schema(self, schema):
        return dict(TEXT)

    def int_schema(self, schema):
        return {"type": "integer", "minimum": 0}

    def float_schema(self, schema):
        pattern = f"^(?:[0-9.]+|{DURATION})$"
        return {"type": ["string", "number"], "pattern": pattern, "exclusiveMinimum": 0}

    def nullable_schema(self, schema):
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema):
        return self.generate_inner(schema["schema"])

    def field_title_should_be_set(self, schema):
        return False

    def sort(self, value, parent_key=None):
        return value


def meanings(sections):
    parts = [
        part
        for page, title in sections
        if (ROOT / f"docs/{page}.md").exists()
        for part in (ROOT / f"docs/{page}.md").read_text().split("\n## ")
        if part.startswith(title)
    ]
    rows = re.findall(r"(?m)^\| `(\w+)` \| (.*) \|$", "\n".join(parts))
    return {key: re.sub(r"\[(.*?)\]\(.*?\)", r"\1", text) for key, text in rows}


def front_matter():
    made = Protocol.model_json_schema(ref_template=ref("{model}")["$ref"], schema_generator=AsTyped)
    models = made.pop("$defs")
    del made["properties"]["body"]
    made["properties"]["kind"] = {"enum": ["protocol", "skill", "policy"]}
    add_short_forms(made["properties"], models)
    for name, model in {"Protocol": made, **models}.items():
        words = meanings(SECTIONS.get(name, []))
        for key, allowed in model.get("properties", {}).items():
            if key in ONE_OR_MORE and "items" in allowed:
                allowed = model["properties"][key] = {"anyOf": [allowed["items"], allowed]}
            if key in words:
                allowed["description"] = words[key]
        model.pop("title", None)
        model.pop("description", None)
    models["Step"] = {"anyOf": [TEXT, models["Step"]]}
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "A bythebook document, or its front matter",
        **made,
        "required": ["name"],
        "if": of_kind("skill"),
        "then": only_keys_of(Skill),
        "else": {
            "if": of_kind("policy"),
            "then": only_keys_of(Policy) | {"required": ["rules"]},
            "else": {"required": ["steps"]},
        },
        "definitions": dict(sorted(models.items())),
    }


def of_kind(kind):
    return {"properties": {"kind": {"const": kind}}, "required": ["kind"]}


def only_keys_of(model):
    return {"propertyNames": {"enum": [key for key in model.model_fields if key != "body"]}}


def add_short_forms(protocol, models):
    """What the reader allows and the models need not, and the bounds that validation sets."""
    step, names = models["Step"]["properties"], {"pattern": f"^{PARAMETER_NAME.pattern}$"}
    for values in (protocol["params"], step["outputs"]):
        values["additionalProperties"] = {"anyOf": [ref("Parameter"), {"type": "null"}]}
        values["propertyNames"] = names
    step["outputs"] = {"anyOf": [step["outputs"], TEXT, {"type": "array", "items": TEXT}]}
    step["for_each"] |= {"minProperties": 1, "maxProperties": 1, "propertyNames": names}
    for steps in (protocol["steps"], step["steps"], step["one_of"]):
        steps["minItems"] = 1
    protocol["on_failure"] = {"anyOf": [TEXT, protocol["on_failure"]]}
    protocol["post_checks"]["items"] = {
        "allOf": [ref("Step"), {"propertyNames": {"enum": list(POST_CHECK_KEYS)}}]
    }
    models["Repeat"]["properties"]["max"] |= {"minimum": 1, "maximum": LOOP_PASSES}
    models["Limit"]["properties"]["max"] = {"type": "number", "minimum": 0}
    models["ExampleCall"]["properties"]["ok"] = {"type": ["boolean", "null"]}
    protocol["facts"]["propertyNames"] = names
    protocol["rules"]["maxItems"] = rules.RULES


def test_the_schema_is_current():
    text = json.dumps(front_matter(), indent=2) + "\n"
    if REWRITE:
        FILE.write_text(text)
    assert FILE.read_text() == text, f"{FILE.name} is out of date. Run: make docs"


def test_the_manual_explains_every_key():
    schema = front_matter()
    models = schema["definitions"] | {"Protocol": schema}
    models["Step"] = models["Step"]["anyOf"][1]
    keys = [(name, *each) for name in SECTIONS for each in models[name]["properties"].items()]
    assert [(name, key) for name, key, allowed in keys if "description" not in allowed] == []
