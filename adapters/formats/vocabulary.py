"""The words by which people mark out steps, and what is not a step, in Markdown."""

import re
from dataclasses import dataclass


def _any_of(words: str) -> re.Pattern[str]:
    return re.compile(f"(?:{words})", re.IGNORECASE | re.VERBOSE)


_STEP_WORD = (
    r"(?:step|phase|stage|part|task"
    r"|schritt|[ée]tape|paso|passo|stap|krok|шаг|步骤|ステップ|手順|第)"
)
_AFTER_NUMBER = r".:)\]\-\u2013\u2014\uff1a\u3001\uff0e\ufe0f\u20e3"  # with dashes, CJK and keycaps
_NUMBERED = re.compile(
    rf"[\W_]{{0,8}}(?P<word>{_STEP_WORD}\s?[\#a-z]?(?<!steps))?(?P<major>[0-9]{{1,4}})"
    r"(?P<minor>(?:\.[0-9]{1,3})+|\.?[a-z](?=[.:)\s]))?步?"
    rf"(?:(?P<mark>\ ?[{_AFTER_NUMBER}]+)(?![0-9])|(?=[\s*])|$)",
    re.IGNORECASE,
)
# A paragraph that stands in for a heading: "Step 1: ..." or "**1. ...**".
STEP_LABEL = re.compile(
    rf"\**{_STEP_WORD}\ ?[0-9]{{1,4}}[a-z]?\**\ ?(?:[{_AFTER_NUMBER}](?![0-9])|$)"
    r"|\*\*[0-9]{1,3}[.)]",
    re.IGNORECASE,
)

# These are matched against a whole heading, as `topic` gives it.
PROCEDURE = _any_of(r"""
    (the\ |high.level\ |detailed\ )? (steps|procedure|process|workflow|instructions)
""")
PRECONDITIONS = _any_of(r"""
    pre.?(requisites?|reqs|conditions?) | requirements | before\ you\ (begin|start)
""")
PARAMETERS = _any_of(r"(input\ |required\ |optional\ )? parameters")
BACKGROUND = _any_of(r"""
    overview | summary | introduction | background | purpose | scope | meaning | impact | symptoms?
    | (possible\ |common\ |likely\ |root\ )?causes? | definitions | glossary | features | goals?
    | (roles\ and\ )?responsibilities | contacts? | (table\ of\ )?contents | toc | licen[cs]e
    | ((additional|bundled|external|helpful|other|quick|useful)\ )?(references?|resources|links)
    | see\ also | further\ reading | related(\ .*)?
    | (important\ |additional\ )?notes? | tips | faqs? | examples?(\ .*)? | best\ practices
    | ((core|critical|general|global|ground|key)\ )?(principles|rules)
    | constraints | gotchas | when\ (not\ )?to\ use.*
    | (input\ )?parameters | (revision\ |version\ )?history | change.?log | unreleased
    | v?[0-9]+\.[0-9]+\.[0-9]+\S*([\W0-9]*)
""")
STAGE = _any_of(r"""
    triage | diagnosis | investigation | mitigation | remediation | resolution | verification
""")
TROUBLESHOOTING = _any_of(r"troubleshooting | (common|known)\ (issues|problems|errors|mistakes)")
# These are searched for in a heading.
ROLLBACK = _any_of(r"\b(roll(ing)?.?back | back.?out | reverting | undoing | go(es)?\ wrong)\b")
VARIANT = _any_of(r"""
    ^(if|option|alternative|method|scenario|case)\b
    | ^(?=.*(releas|version)).*\b(major|minor|patch|point|hot.?fix|bug.?fix|emergency|nightly)\b
""")
CALL_TO_ACT = _any_of(r"""
    \b(steps|procedure|instructions|check.?list|to.?do|releasing|release\ process)$ | ^how\ to\b
""")
# Matched against the start of a bullet or a heading.
IMPERATIVE = _any_of(r"""
    (add|announce|apply|archive|ask|back\ up|build|bump|call|change|check|checkout|choose|clean
    |clear|click|clone|close|commit|configure|confirm|connect|contact|copy|create|delete|deploy
    |disable|do|download|draft|drain|edit|email|enable|ensure|examine|export|fetch|file|fill|find
    |fix|follow|generate|get|go|identify|increase|inform|inspect|install|investigate|list|log|look
    |make|mark|merge|monitor|move|notify|open|post|prepare|publish|pull|push|read|record|release
    |remove|rename|replace|request|restart|restore|review|revoke|rotate|run|save|scale|select|send
    |set|sign|start|stop|submit|switch|tag|tell|test|try|turn|update|upgrade|upload|use|validate
    |verify|wait|watch|write)\b(?!:)
""")


@dataclass(frozen=True)
class Numbering:
    """The parts of a heading such as "Step 2.1: Tag the release"."""

    major: int
    minor: str
    has_word: bool
    has_mark: bool
    title: str  # as Markdown


def numbering(heading: str) -> Numbering | None:
    found = _NUMBERED.match(heading)
    if not found or (found["minor"] or "").count(".") > 1:  # 1.2.3 is a version
        return None
    title = heading[found.end() :].strip()
    if found[0].count("**") % 2:  # the number is inside bold text
        title = title.replace("**", "", 1).lstrip(" :.-")
    word, mark = bool(found["word"]), bool(found["mark"])
    return Numbering(int(found["major"]), found["minor"] or "", word, mark, title or heading)


def topic(heading: str) -> str:
    """A heading without its number, emoji and punctuation."""
    numbered = numbering(heading)
    text = (numbered.title if numbered else heading)[:200].replace("&", "and")
    return re.sub(r"^[\W_]+|[\W_]+$", "", text)
