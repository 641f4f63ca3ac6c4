"""The parameters of an Agent SOP: `- **name** (required|optional[, default: "v"]): text`."""

import json
import re

from bythebook.adapters.formats.outline import Item, Outline
from bythebook.adapters.formats.problems import Report, excerpt
from bythebook.adapters.formats.vocabulary import PARAMETERS
from bythebook.domain.documents import Parameter, Protocol

_DECLARATION = re.compile(
    r"""[*`]*(?P<name>[\w-]{1,200})[*`]*:?\s?[*_]?
    \((?P<terms>(?:"[^"]*"|`[^`]*`|\([^()]*\)|[^()])*+)\)[*_]*\s?[:\-\u2013\u2014]?(?P<text>.*)""",
    re.VERBOSE | re.DOTALL,
)
_NEED = re.compile(
    r"\b(?:(?P<always>required(?!\s+(?:if|when|for|unless|only)))|required|optional|conditional|default)",
    re.I,
)
_DEFAULT = re.compile(
    r"""\bdefaults?(?:\ to|:|\ =)?\s+(?:"([^"]*)"|'([^']*)'|`"?([^`"]*)"?`|([^\s,]+)$)""", re.I
)
_LOOKS_DECLARED = re.compile(r"(\*\*|`)+[a-z][\w-]*(\*\*|`)")
_REFERENCE = re.compile(r"(?<![{$])\{([\w-]+)\}(?!\})")
_SHOWN_TEXT = {"preconditions", "steps", "post_checks", "on_failure", "body"}


def with_placeholders(protocol: Protocol) -> Protocol:
    """Turns each `{name}` into `{{ name }}`, which a run fills in.

    One that may be left empty stays: the SOP tells the agent how to work it out, and filling it in
    would turn `{root}/src` into `/src`.
    """
    filled = {name for name, spec in protocol.params.items() if spec.default != ""}

    def placeholder(found: re.Match[str]) -> str:
        name = found[1].replace("-", "_")
        return f"{{{{ {name} }}}}" if name in filled else found[0]

    # JSON quotes every key, so in it only a text can hold a `{name}`.
    shown = protocol.model_dump_json(include=_SHOWN_TEXT, exclude_defaults=True)
    return Protocol(**dict(protocol) | json.loads(_REFERENCE.sub(placeholder, shown)))


def parameters(outline: Outline, report: Report) -> dict[str, Parameter]:
    params: dict[str, Parameter] = {}
    for item in _items(outline):
        lead, rest = outline.item_text(item)
        line = outline.line(item.start)
        declared = _DECLARATION.match(lead)
        if not declared or not (need := _NEED.search(declared["terms"])):
            if _LOOKS_DECLARED.match(lead):
                cause = f"`{excerpt(lead, 40)}` was not read as a parameter"
                report.warn(line, cause, "Write `- **name** (required): text`, or `(optional)`.")
            continue
        name = declared["name"].replace("-", "_")
        if name in params:
            report.error(line, f"The parameter `{name}` is declared twice", "Keep one.")
        report.lines["params", name] = line
        description = f"{declared['text'].strip()}\n{rest}".strip()
        terms = " ".join(declared["terms"].split())
        if given := _DEFAULT.search(terms):
            default: str | None = given[given.lastindex or 0]
        else:
            default = None if need["always"] else ""
            if terms.lower() not in ("required", "optional"):  # prose, such as "default: the cwd"
                description = f"({terms}) {description}".strip()
        params[name] = Parameter(description=description, default=default)
    return params


def _items(outline: Outline) -> list[Item]:
    """The items under the first Parameters heading. Later ones describe tools or examples."""
    sections = (s for s in outline.root.walk() if s.level <= 2)
    section = next((s for s in sections if s.is_about(PARAMETERS)), None)
    if section is None:
        return []
    return [item for part in section.walk() for block in part.blocks for item in block.items]
