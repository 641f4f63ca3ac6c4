"""Recognising credentials that nobody declared, by their shape or by the name before them.

Every pattern takes linear time: it begins at a boundary, and does not go back over what it took.
They are compiled on first use, so that a hook that needs none starts quickly.
"""

import re
from collections.abc import Iterator
from functools import lru_cache

Span = tuple[int, int]

# What follows each issuer's prefixes.
_TOKENS = {
    "ghp_ gho_ ghu_ ghs_ ghr_ github_pat_": r"\w{30,}",
    "glpat- gldt- glrt- glptt-": r"[\w-]{20,}(?:\.\w+)*",
    "sk-": r"(?=[\w-]{0,60}[A-Z])(?=[\w-]{0,60}\d)[\w-]{32,}",  # Anthropic and OpenAI
    "sk_live_ sk_test_ rk_live_ rk_test_ whsec_": r"[a-zA-Z\d+/=]{16,}",
    "xoxa- xoxb- xoxe- xoxp- xoxr- xoxs- xapp-": r"\d[\w-]{16,}",
    "hooks.slack.com/services/ discord.com/api/webhooks/": r"[\w/-]{40,}",
    "AKIA ASIA": r"[A-Z\d]{16}\b",
    "AIza GOCSPX- ya29. dckr_pat_ pypi-AgE": r"[\w-]{24,}",
    "npm_ hf_ gsk_ xai- dop_v1_ shpat_ lin_api_ AGE-SECRET-KEY-": r"[a-zA-Z\d]{32,}",
    "hvs. SG. sntrys_": r"(?=[\w.-]{0,60}\d)[\w.-]{40,}",
    "eyJ": r"[\w-]{8,}+\.eyJ[\w-]{8,}+\.[\w-]+",  # a JSON Web Token
}
_PREFIXES = tuple(" ".join(_TOKENS).split())
_TOKEN = "|".join(
    f"(?:{'|'.join(map(re.escape, prefixes.split()))}){rest}" for prefixes, rest in _TOKENS.items()
)
_KEY_BEGINS = r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
_STANDS_IN = r"""(?:\$[\w{(]|[`<{%]|\*\*\*|\.\.\.|(?i:xxx))"""  # for a credential that is elsewhere
_SURE = (
    rf"(?a)(?:(?<![\w-])|(?<=\\n))({_TOKEN})",
    rf"{_KEY_BEGINS}(?=(?s:.){{0,120}}?[\w+/]{{40}})((?:[\w+/=\s\\:,]|-(?=\w))++)",
    rf"""://[^\s:/@'"]*+:(?!{_STANDS_IN}|(?i:pass|password)@)([^\s/'"]+)@""",
)

# The end of a credential's name. `max_tokens`, `password_file` and `PWD` are no such names.
_NAME = (
    r"(?i:pass(?:word|wd|phrase)|(?<=[_.-])(?:pass|pwd|auth)|secret|credentials?|authorization"
    r"|cookie|(?<!page)(?<!page_)token|(?:api|access|account|private|secret|signing)[_-]?key)"
)
_SCHEME = r"(?:(?i:basic|bearer|bot|token) +)?"
_VALUE = (
    rf"""(?:(?P<quote>\\?["']){_SCHEME}(?P<quoted>(?:(?!(?P=quote))\\?.)*+)"""
    rf"""|{_SCHEME}(?P<word>[^\s"'&;]++))"""
)
_ASSIGNMENT = rf"""(?P<name>{_NAME})\\?["']?(?P<sign>[ \t]*+(?:=>|:=|=(?!=)|:(?!:))[ \t]*+)"""
_OPTION = (
    rf"(?:(?<![\w-])--?+(?!no-)[\w-]{{0,40}}?{_NAME}|_secret_access_key"
    r"|\b(?:PASSWORD|(?i:identified by|with password))(?= +'))(?P<sign> ++)(?![-=:])"
)
_LIKELY = (
    r"\bBearer (?=[\w.~+/-]{0,40}\d)([\w.~+/=-]{12,})",
    r"://([\w-]{20,}+)@",  # a token in the place of a user's name
    rf"""[?&](?i:key|sig|[\w-]{{0,20}}signature)=(?!{_STANDS_IN})([\w%+/=-]{{20,}})""",
    rf"""\b(?i:cookie): (?!{_STANDS_IN})([\w.-]++=[^\n"']+)""",
)
# Short options mean a password only to some programs.
_SHORT_OPTIONS = {
    "curl": r"""(?:-[a-zA-Z]*u|--(?:proxy-)?user)[ =]?["']?[^\s:]*+:""",
    "(?:mysql|mariadb)[a-z-]*": "-p",
    r"sshpass|twine|mongo[a-z]*|[a-z]+ login": "-p ?",
    "redis-cli": "-a ",
}

# In lower case. Most texts have none of these, and are passed over in a microsecond.
_SIGN = re.compile(
    r"[\w-]{11}|://|btb_|pass(?!ed)|pwd|auth|secret|cookie|token|key|bearer|identified"
    r"|curl|mysql|mariadb|twine|mongo|login|redis",
    re.ASCII,
)

_NO_VALUE = r"(?i)true|false|null|none|nil|undefined|yes|no|on|off|[01]|\W*"
# A name in a program, or a word about a credential.
_CODE = (
    r"[a-zA-Z_][\w.]*[(\[<].*|[a-z_]+(?:\.[a-zA-Z_]+)+|(?i:[a-z_]*(?:password|secret|token|key))"
)
_WORD = (
    r"[a-zA-Z]{1,5}|(?:[A-Z][a-z]+){2,}|(?i:string|boolean|number|object|unknown|required|optional"
    r"|missing|invalid|expired|revoked|rotated|changed|hidden|redacted|inherit|include|option)"
)
_UNFINISHED = rf"(?:{_KEY_BEGINS}(?s:(.{{0,160}}))|://([^\s/]*)|[?&]\w[\w-]*=([\w%+/=-]*))\Z"


def may_be_in(text: str) -> bool:
    return _SIGN.search(text.lower()) is not None


def spans(text: str, guess: bool) -> Iterator[Span]:
    """Where the text has what can only be a credential or, by a `guess`, is passed as one."""
    for pattern in _SURE + _LIKELY * guess:
        yield from (_up_to_command(text, *found.span(1)) for found in re.finditer(pattern, text))
    for span in filter(None, map(_credential_in, _passed(text))) if guess else ():
        yield _up_to_command(text, *span)


def _up_to_command(text: str, start: int, end: int) -> Span:
    """An approver must see a command that a shell would run inside the value."""
    runs = text[start - 1 : start] != "'" and re.search(r"\$\(|`", text[start + 1 : end])
    return start, start + 1 + runs.start() if runs else end


@lru_cache(maxsize=1024)
def is_name(name: str) -> bool:
    return re.search(rf"{_NAME}\Z", name[-40:]) is not None


def is_under(name: str, value: object) -> bool:
    """A short `token` or `secret` names a coin or a vault's entry, which an approver must see."""
    is_short = isinstance(value, str) and len(value) < 8 and name.lower() in ("token", "secret")
    return is_name(name) and not is_short


def is_value(text: str) -> bool:
    """Whether it could be a credential, and does not merely stand in for one."""
    return not re.match(_STANDS_IN, text) and not re.fullmatch(_NO_VALUE, text)


def undecided(text: str) -> int:
    """Where an ending begins that more text could make into a credential."""
    cuts = [len(text)]
    if found := re.search(_UNFINISHED, text):
        cuts.append(found.start(found.lastindex or 0))
    word = re.match(r"[\w./+=-]*", text[::-1])[0][::-1]  # type: ignore[index]
    for start in (0, *(found.end() for found in re.finditer("[./+=]", word))):
        ending = word[start:]
        if ending.startswith(_PREFIXES) or any(each.startswith(ending) for each in _PREFIXES):
            cuts.append(len(text) - len(ending))
    line = text.rfind("\n") + 1
    cuts += [line + f.end("sign") for f in _passed(text[line:]) if line + f.end() >= len(text) - 1]
    return min(cuts)


def _passed(text: str) -> Iterator[re.Match[str]]:
    yield from re.finditer(_ASSIGNMENT + _VALUE, text)
    yield from re.finditer(_OPTION + _VALUE, text)
    for program, option in _SHORT_OPTIONS.items():
        for line in re.finditer(rf"(?<![\w-])(?:{program}) (?:\\\n|.)*+", text):
            passing = re.compile(rf"(?<= )(?P<sign>{option})(?!-){_VALUE}")
            if found := passing.search(text, *line.span()):
                yield found


def _credential_in(found: re.Match[str]) -> Span | None:
    if found["quote"]:
        start, value = found.start("quoted"), found["quoted"]
        # With a space after it, the quote may be one that closes a prompt: `read -p "Token: " x`.
        return (start, start + len(value)) if is_value(value) and value[0] != " " else None
    start, value, sign = found.start("word"), found["word"].rstrip(".,)]}`\\"), found["sign"]
    if not is_value(value) or (sign.endswith(" ") and sign[0] == "="):
        return None
    is_setting = sign.startswith("-") or (sign == "=" and found["name"].isupper())
    goes_on = re.match(" [a-z(]", found.string[found.end() : found.end() + 2])
    is_prose = re.fullmatch(_WORD, value) or (":" in sign and value.isalpha() and goes_on)
    if not is_setting and (re.fullmatch(_CODE, value) or (sign != "=" and is_prose)):
        return None
    return start, start + len(value)
