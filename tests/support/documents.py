"""Small things that the catalog's tests need."""

import yaml


def skill(name="Tidy", body="Keep it short.", **fields):
    front = {"kind": "skill", "name": name, "description": "Advice."} | fields
    return f"---\n{yaml.safe_dump(front, allow_unicode=True)}---\n{body}\n"


def names(found):
    return [each.name for each in found]
