"""The words by which people mark out steps, and what is not a step, in Markdown."""

import re
from dataclasses import dataclass


def any_of(words: str) -> re.Pattern[str]:
    return re.compile(f"(?:{words})", re.IGNORECASE | re.VERBOSE)


_WORDS_IN_A_LABEL = 10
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
_SENTENCE_BREAK = re.compile(r"(?<!e\.g\.)(?<!i\.e\.)(?<=[.!?])\s+|(?<=\u3002)(?=.)")
# A paragraph that stands in for a heading: "Step 1: ..." or "**1. ...**".
STEP_LABEL = re.compile(
    rf"\**{_STEP_WORD}\ ?[0-9]{{1,4}}[a-z]?\**\ ?(?:[{_AFTER_NUMBER}](?![0-9])|$)"
    r"|\*\*[0-9]{1,3}[.)]",
    re.IGNORECASE,
)

# These are matched against a whole heading, as `topic` gives it.
PROCEDURE = any_of(r"""
    (the\ |high.level\ |detailed\ )? (steps|procedure|process|workflow|instructions)
    | schritte | ablauf | vorgehen | [ée]tapes | procédure | pasos | procedimiento | passos
    | (操作)?(步骤|流程) | (作業)?手順
""")
OUTCOME = any_of(r"""
    done\ when | definition\ of\ done | (success|acceptance|exit|completion)\ criteria
    | post.?conditions
""")
VERIFICATION = any_of(r"verification | validation | post.?checks")
_RULES = any_of(r"""
    (\w+\ ){0,2}(rules?|guidelines|constraints|principles|guardrails)(\ (for|that|to)\ .*)?
    | .*\b(throughout|(every|each)\ step|all\ steps|at\ all\ times) | never | always
    | safety | remember
""")
PRECONDITIONS = any_of(r"""
    pre.?(requisites?|reqs|conditions?) | requirements | before\ you\ (begin|start)
""")
PARAMETERS = any_of(r"(input\ |required\ |optional\ )? parameters")
BACKGROUND = any_of(r"""
    overview | summary | introduction | background | purpose | scope | meaning | impact | symptoms?
    | (possible\ |common\ |likely\ |root\ )?causes? | definitions | glossary | features | goals?
    | (roles\ and\ )?responsibilities | contacts? | (table\ of\ )?contents | toc | licen[cs]e
    | ((additional|bundled|external|helpful|other|quick|useful)\ )?(references?|resources|links)
    | see\ also | further\ reading | related(\ .*)?
    | ((important|additional|special|general)\ )?notes? | triggers | tips
    | faqs? | examples?(\ .*)? | best\ practices
    | ((core|critical|general|global|ground|key)\ )?(principles|rules)
    | constraints | gotchas | when\ (not\ )?to\ use.*
    | (input\ )?parameters | (revision\ |version\ )?history | change.?log | unreleased
    | v?[0-9]+\.[0-9]+\.[0-9]+\S*([\W0-9]*)
    | .*(概述|概要|简介|背景|目的|范围|附录|参考|相关|関連|注意).{0,4}
""")
STAGE = any_of(r"""
    triage | diagnosis | investigation | mitigation | remediation | resolution | verification
""")
TROUBLESHOOTING = any_of(r"troubleshooting | (common|known)\ (issues|problems|errors|mistakes)")
# These are searched for in a heading.
ROLLBACK = any_of(r"""
    \b(roll(ing)?.?back | back.?out | reverting | undoing | go(es)?\ wrong)\b
    | ^if\ (anything|something|any\ step)\ fails\b
    | ^(downgrade|undo)$ | 回滚 | ロールバック | 切り戻し
""")
MANDATORY = any_of(r"""
    \bmandatory\b | \(required\b | \brequired\ (steps?|checks?|actions?)
    | ^(pre|post)\W?\w*\ (checks|steps|hooks|tasks|actions)$
""")
MUST_DO = any_of(
    r"\bmust\W*\ (do|complete|perform|run)\ (this|these)\b"
)  # or in its first paragraph
FIRST_PART = any_of(r"^(before | pre\b | pre.?(flight|checks?) | preparation$)")
LATER_PART = any_of(r"""
    ^(after(wards)?|post|then|next|finally|start.?up|power.?(on|up)|clean.?up|verification)\b
    | ^(bring|start)(ing)?\ .*\b(up|back|again)\b
""")
OPTION = any_of(r"""
    ^(option|alternative|method|approach|variant|scenario|case)\ ?(\#?[0-9]+|[a-z])\b
    | ^(option|alternative(ly)?):  | \b(manual|automatic|automated)\ (method|way|approach)$
""")
PLATFORM = r"""(linux|mac\ ?os|mac|windows|ubuntu|debian|centos|rhel|fedora|android|ios
    |aws|gcp|azure|eks|gke|aks)"""
CASE = any_of(rf"^(if|option|alternative|method|scenario|case)\b | ^(on\ )?{PLATFORM}$")
SITUATION = any_of(rf"(scenario|case)\b | (on\ )?{PLATFORM}$")
KIND_OF_RELEASE = any_of(r"""
    ^(?=.*(releas|version))
    .*\b(main|regular|major|minor|patch|point|hot.?fix|bug.?fix|emergency|embargoed|nightly)\b
""")
CALL_TO_ACT = any_of(r"""
    \b(steps|procedure|instructions|check.?list|to.?do|releasing|release\ process)$ | ^how\ to\b
    | (步骤|流程|手順)$
""")
# Matched against the start of a sentence, a bullet or a heading.
STANDING_ORDER = any_of(r"[\W\d_]*(never|always|do\ not|don.t|avoid|only|no|you\ must)\b")
IMPERATIVE = any_of(r"""
    (add|announce|apply|archive|ask|back\ up|build|bump|call|cancel|change|check|checkout|choose
    |clean|clear|click|clone|close|collect|commit|compare|configure|confirm|connect|contact|copy
    |create|delete|deploy|destroy|detach|disable|do|download|draft|drain|edit|email|enable|ensure
    |enter|escalate|examine|execute|export|fetch|file|fill|find|fix|follow|generate|get|go|identify
    |increase|inform|inspect|install|investigate|list|load|log|look|make|mark|merge|migrate
    |monitor|move|notify|open|plan|post|prepare|promote|publish|pull|push|put|read|reboot|record
    |regenerate|release|reload|remove|rename|replace|request|reset|restart|restore|review|revoke|rotate|run
    |save|scale|select|send|set|shut\ ?down|sign|start|stop|submit|switch|tag|take|tell|test|try
    |turn|update|upgrade|upload|use|validate|verify|wait|watch|wipe|write)\b(?!:)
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


def is_action(markdown: str) -> bool:
    """Whether a line opens with an order, such as "Drain the node"."""
    return IMPERATIVE.match(markdown.lstrip(" \t-+*_[")) is not None


def names_rules(heading: str) -> bool:
    """Such as "Safety rules", but not "Update the rules"."""
    return _RULES.fullmatch(topic(heading)) is not None and not is_action(topic(heading))


def labels_a_rollback(paragraph: str) -> bool:
    """Such as "**Rollback**" or "To roll back:", but not "Test the rollback:"."""
    is_label = paragraph.endswith((":", "**")) and len(paragraph.split()) <= _WORDS_IN_A_LABEL
    return is_label and ROLLBACK.search(topic(paragraph)) is not None and not is_action(paragraph)


def sentences(text: str) -> list[str]:
    return _SENTENCE_BREAK.split(text)


def topic(heading: str) -> str:
    """A heading without its number, emoji and punctuation."""
    numbered = numbering(heading)
    text = (numbered.title if numbered else heading)[:200].replace("&", "and")
    return re.sub(r"^[\W_]+|[\W_]+$", "", text)
