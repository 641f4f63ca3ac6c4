"""The words by which people say that steps apply only sometimes, or are alternatives."""

import re

from bythebook.adapters.formats.vocabulary import PLATFORM, any_of, is_action, sentences

_IF = r"""(?:if|unless|in\ case|optional(?:ly)?|skip
    |falls|wenn|nur|si|seulement|uniquement|s[oó]lo|если|только)\b|如果|若|仅"""
_LABEL = any_of(r"^([^\w`(]|_)*((note|important|warning|caution|attention|info)\b([^\w`(]|_)*)?")
_OPENING_ASIDE = re.compile(r"^\(([^()]*)\):?")
_EMPHASIS = re.compile(r"(?<![^\W_])[*_]+|[*_]+(?![^\W_])")
_OPENS_WITH_IF = any_of(rf"{_IF} | only\b")
_ONLY = r"(?<![\w/-])only"  # but not "read-only"
_HAS_IF = any_of(rf"""
    \b(?:{_IF}) | 場合 | \bnot\ (needed|required|necessary)\ (for|on|when)\b
    | \b(not|don.t|never)\b.*\bwhen\b | \b(this|these|steps|section|phase)\ when\b
    | ^only\b | {_ONLY}\ ?([,:)] | $)
    | {_ONLY}\ (be\ )?(for|on|in|when|where|with|to|appl\w+|needed|required|necessary|mandatory
        |relevant|available|done|performed|run)\b
""")
_ENDS_WITH_IF = any_of(rf"({_ONLY} | 場合(のみ|は)?)\W*$")
_FOR_SOME = any_of(rf"""
    for\b(?!\ (each|every|all|example|instance|more|reference|th(is|at)\ reason)\b)
    | when\b(?![^,]*\b(ready|done|finishe[ds]|complete[ds]?)\b)
    | (on|in)\ {PLATFORM}\W*$
""")
_NAMES_THE_SECTION = any_of(r"""
    \b(this|the\ next)\ (whole\ |entire\ )?(section|phase|part|stage|step|procedure|chapter)\b
""")
_POINTS_AHEAD = any_of(r"""
    \b(these|the\ following|the\ next|the\ remaining)\ (\w+\ )?(steps|tasks|items|actions)\b
    | \b(steps|tasks|items|actions)\ below\b | \b(do|skip)\ (this|these|the\ following)\b
""")
_STATES_A_SCOPE = any_of(r"""
    ^only\ (if|for|when|on|in|needed|required|necessary|applies|applicable|relevant|do\ th)
    | ^((this|these)\ ((is|are)\ )?)?(only\ |not\ )?(needed|required|necessary|appl(y|ies|icable))
        \ (only\ )?(if|when|for|to|on)\b
    | ^(this|these)\ (is|are)\ (only\ for|optional)\b
    | ^if\b.*\b(skip\ (ahead|to\ the\ next)|stop\ here)\b
""")
_CONDITIONAL_TITLE = any_of(r"""
    (if|unless|optional(ly)?|only\ (if|for|on|when)|falls|wenn|если)\b | 如果
""")
_FOR_CASES = any_of(r"""
    for\ (?!each|every|all)[\w\ -]{1,40}s(?<!reasons)(?<!purposes)(?<!details)(\ \(.*\))?,
""")
_FOR = any_of(r"for\ [^,:]+$")
_IS_VAGUE = any_of(r"optional | if\ \w+")
_CLAUSE = any_of(r"""(only\ )?if\ (?P<clause>("[^"]*"|[^,:;"])+?)[.:]?([,:;]\s.*)?""")
_ASIDE = any_of(r"""
    \([\W_]*(?P<aside>(if|only|unless|optional|skip)\b[^()]*|[^()]*\ only)[\W_]*\)[\W_]*$
""")
_HAS_A_CONSEQUENCE = any_of(r"(?!.*\bskip\b) if\b.*([,;]|\bthen\b)")
_ANSWER = any_of(r"if\ ((?P<yes>yes|so)|not?)\s?[,:]")
_COVERS_BOTH_CASES = any_of(r"\b(otherwise|else|if\ not)\b | [.;]\s+if\b")
_HAS_MORE_ORDERS = any_of(r"[.;]\s+(then|next|finally|always|in\ (any|either)\ case)\b")
_ELSE = any_of(r"\W*(otherwise|else|if\ not?(?=\s?[,:]))\b")

OTHERWISE = any_of(r"\W*(or|otherwise|else|alternatively|if\ not?(?=\s?[,:])|oder|或者?|または)\b")
_ONE_OF = any_of(r"""
    \b(one|either)\ of\ (the\ following|these|the\ \w+\ below|(the\ )?(two|three)\ ways)\b
    | \b(choose|pick|do)\ (only\ |just\ )?one\W*$ | ^\W*either\W*$
""")


def governing(paragraph: str) -> str:
    """The sentence that makes what follows conditional, if there is one.

    "If it is a contractor, tell the agency." is not one: it carries its own consequence.
    """
    for sentence in sentences(paragraph):
        text = _bare(sentence)
        if _STATES_A_SCOPE.search(text):
            return sentence
        is_fragment = not re.search(r"[,\uff0c\u3001]|\b(then|must|can|may|should)\b", text)
        if _NAMES_THE_SECTION.search(text) or _POINTS_AHEAD.search(text) or ends_with_colon(text):
            if _HAS_IF.search(text) or _FOR_SOME.match(text):
                return sentence
        elif is_fragment and (_OPENS_WITH_IF.match(text) or _ENDS_WITH_IF.search(text)):
            return sentence
    return ""


def names_its_section(sentence: str) -> bool:
    return _NAMES_THE_SECTION.search(_bare(sentence)) is not None


def ends_with_colon(text: str) -> bool:
    return text.rstrip("*_ ").endswith((":", "\uff1a"))


def in_title(title: str, text: str = "") -> str:
    """The condition in a heading or in the title of a step, given the step's text.

    A step that also says what to do when its condition fails is always done.
    """
    bare, whole = _bare(title), f"{title} {text}"
    if (aside := _ASIDE.search(title)) and not _HAS_A_CONSEQUENCE.match(aside["aside"]):
        return title if _IS_VAGUE.fullmatch(aside["aside"]) else aside["aside"]
    if _COVERS_BOTH_CASES.search(whole) or _HAS_MORE_ORDERS.search(whole):
        return ""
    if cases := _FOR_CASES.match(bare):
        return cases[0].rstrip(",")
    names_a_case = _ENDS_WITH_IF.search(bare) and not is_action(bare)
    return bare if _CONDITIONAL_TITLE.match(bare) or names_a_case else ""


def in_heading(heading: str) -> str:
    """A heading need not give an order, so "For contractors" is a condition there."""
    bare = _bare(heading)
    return in_title(heading) or (bare if _FOR_SOME.match(bare) and _FOR.match(bare) else "")


def offers_a_choice(text: str) -> bool:
    return _ONE_OF.search(sentences(text)[-1]) is not None


def is_alternative(text: str, before: str) -> bool:
    """After a step that is always done, "If not, ..." says what to do next, and not instead."""
    if _ELSE.match(text):
        return _HAS_IF.search(before) is not None or _FOR_SOME.match(before) is not None
    return OTHERWISE.match(text) is not None


def answer(title: str) -> str:
    """Gives "If the answer is yes" for a step that opens with "If yes,", and likewise for no."""
    found = _ANSWER.match(title)
    return f"If the answer is {'yes' if found['yes'] else 'no'}" if found else ""


def question(condition: str) -> str:
    """What to ask, so that yes always means that the steps are done."""
    text = _bare(condition)
    found = _CLAUSE.fullmatch(text)
    is_plain = found and len(found["clause"].split()) > 1 and not re.search(r"(?i)\bskip\b", text)
    if found and is_plain and not re.search(r", (?:or|and) ", text):
        return found["clause"][0].upper() + found["clause"][1:]
    return f'This applies, given "{text.rstrip(":. ")}"'


def _bare(text: str) -> str:
    """Without emphasis, an emoji or a label such as "Note:"."""
    return _OPENING_ASIDE.sub(r"\1:", _EMPHASIS.sub("", _LABEL.sub("", text)).strip())
