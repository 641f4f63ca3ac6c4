"""What programs are known not to do. Any other may run its words, and change the files they name.

So a gap in these lists costs a refusal, and never lets a locked call through.
"""

import posixpath
import re
from collections.abc import Iterator
from itertools import pairwise, takewhile

from bythebook.domain.shell.syntax import Words
from bythebook.domain.shell.wrappers import INTERPRETER, SHELL, program


def _names(listed: str) -> frozenset[str]:
    return frozenset(name.replace("+", " ") for name in listed.split())


# These open no file that they name.
_SILENT = _names("""
    echo printf true false : test [ cd pushd popd pwd ls tree stat du df find which type hash
    whereis man help basename dirname realpath readlink sleep date whoami id uname ps pgrep export
    local declare readonly set unset read shift exit return wait tr seq printenv command+-v
    git+status git+ls-files git+rev-parse git+check-ignore git+describe
""")
_SEARCHES = _names("grep egrep fgrep rg ag sed awk jq yq git+grep")  # the first operand is no file
_READERS = _names("""
    cat head tail less more wc diff cmp comm cut sort uniq nl column file od strings md5sum shasum
    sha256sum shellcheck sh+-n bash+-n git+log git+diff git+show git+blame ruff+check eslint
""")
_READS = _SILENT | _SEARCHES | _READERS
_UNLESS = {  # the words with which one of those does more than read
    "find": r"-(delete|exec|ok|fprint|fls)",
    "sed": r"-[a-zA-Z]*i|--in-place",
    "yq": r"-[a-zA-Z]*i|--inplace",
    "awk": r"inplace|.*(system|getline)|(?=.*?print).*[>|]",
    "sort": r"-[a-z]*o|--output",
    "git": r"--output",
    "rg": r"--pre\b",
    **dict.fromkeys(("ruff", "eslint"), r"--fix|--add-noqa|-o|--output-file"),
}
# These have effects, but do not change the files that they name.
_KEEPS = _names("""
    pytest unittest mypy pyright flake8 pylint jest vitest rspec go+test go+vet cargo+test npm+test
    git+add git+commit git+push git+fetch git+tag git+branch twine bythebook pip+install
    uv+pip docker+build kubectl+apply kubectl+diff helm+install helm+upgrade helm+lint gh+pr
""")
_ON_FILES = _names("""
    rm rmdir mv cp ln touch mkdir tee truncate chmod chown install dd tar zip unzip sed yq git+rm
    git+mv git+restore
""")
# The first operand of these is a subcommand, so `git stash push` is no `git push`.
TOOLS = _names("""
    git gh glab docker podman kubectl helm terraform tofu aws gcloud az npm cargo go pip pip3 uv
    poetry twine stripe apt apt-get brew dnf yum apk gem systemctl bythebook
""")
_RUNS_NONE = _KEEPS | _ON_FILES | _names("curl wget awk sort")
_JOINS = _names("ssh env watch parallel")  # these make one script of their words
# After such a word, even one of those programs runs what follows.
_RUNS = re.compile(
    r"-{0,2}(exec(dir)?|run|x|ok(dir)?|foreach|ssh|debug|explore|call|tool|watch)$"
    r"|--[\w-]*(command|cmd|entrypoint|-filter)|alias\."
)
_TEXT_OPTION = re.compile(r"-m|--(message|body|title|notes?|reason|description|exclude.*)")
_SOUGHT_BY_OPTION = re.compile(r"-f|-e.|--(file\b|regexp=|expression=|$)")
_PATCHED = re.compile(
    r"(?m)^[ \t]*(?:\*\*\* (?:\w+ File|Move to): |\+\+\+ (?:b/)?|--- a/)([^\t\n]+)"
)
_INSTALLED = re.compile(r"^(/usr(/local)?|.*venv|.*node_modules)?/\.?bin/")

_IDLE = re.compile(r"--help|--dry-?run(=(true|client|server))?")
_MAYBE_IDLE = re.compile(r"(?i)-*(help$|dry[-_]?run|no-?op$|what-?if$)|--(co|collect-only|usage)$")
_DRY_WITH_N = _names("make just rsync git+push git+clean git+add git+rm git+mv")


def only_reads(words: Words) -> bool:
    unless = _UNLESS.get(program(words))
    return _is_in(_READS, words) and not (unless and any(re.match(unless, w) for w in words[1:]))


def runs_from(words: Words, is_quoted: bool) -> int | None:
    """The first of its words that it may run as a command. None if it runs nothing else.

    In quoted text, an unknown first word is taken for the start of a sentence.
    """
    if only_reads(words) or _is_in(_RUNS_NONE, words):
        return None
    if program(words) in TOOLS or program(words) == "find":
        return next((at for at, word in enumerate(words) if at and _RUNS.match(word)), None)
    return None if is_quoted and program(words) not in (*_JOINS, "xargs", "su", "sudo") else 1


def scripts(words: Words, given: str | None, is_quoted: bool) -> Iterator[tuple[str, bool]]:
    """The texts that it may run, and whether each is surely meant as a script."""
    if (start := runs_from(words, is_quoted)) is None:
        return
    joins = program(words) in _JOINS
    is_code = INTERPRETER.fullmatch(program(words))
    for at, (before, word) in enumerate(pairwise(["", *words])):
        is_text = _TEXT_OPTION.fullmatch(before) or (is_code and before in ("-c", "-e"))
        if at >= start and re.search(r"[\s;|&]", word) and not is_text:
            text = re.sub(r"^(--[\w-]+=|alias\.\w+=!|-S)", "", word)
            if joins:
                yield " ".join([text, *words[at + 1 :]]), True
                break
            yield text, bool(re.fullmatch(r"-[a-z]*c|--command|trap", before))
    if given and not is_code:
        opens_shell = joins or program(words) in ("su", "sudo")
        yield given, opens_shell or any(SHELL.fullmatch(program([word])) for word in words)


def files(words: Words, given: str | None) -> Iterator[tuple[str, str, bool]]:
    """Each word that may be a file, `Read` or `Edit`, and whether it surely is a file."""
    if _is_in(_SILENT, words) and only_reads(words):
        return
    named = [
        word
        for before, word in pairwise(words[1:] if program(words) == "git" else words)
        if not (_TEXT_OPTION.fullmatch(before) or _TEXT_OPTION.fullmatch(word.partition("=")[0]))
        and not (word.isdecimal() and before in ("-A", "-B", "-C"))
    ]
    operands = [word for word in named if not word.startswith("-")]
    if _is_in(_SEARCHES, words) and not any(map(_SOUGHT_BY_OPTION.match, words)):
        del operands[:1]
    operands = [word for word in operands if word and "://" not in word]
    is_sure = _is_in(_READS, words) or _is_in(_ON_FILES, words)
    kinds = ["Read"] if only_reads(words) or _is_in(_KEEPS, words) else ["Read", "Edit"]
    if program(words) == "cp" and operands and not any(re.match("-t|--t", w) for w in words):
        *operands, target = operands
        copies = [posixpath.join(target, posixpath.basename(each)) for each in operands]
        yield from ((each, "Edit", True) for each in [target, *copies])
        kinds = ["Read"]
    attached = [each for word in named if "://" not in word for each in re.split("[=@:]", word)[1:]]
    yield from ((word, kind, is_sure) for word in operands for kind in kinds)
    yield from ((word, kind, False) for word in filter(None, attached) for kind in kinds)
    if "Edit" in kinds and re.search("patch|apply", " ".join(words[:2])):
        yield from ((path, "Edit", True) for path in patched("\n".join([*words, given or ""])))


def patched(patch: str) -> list[str]:
    return [path.strip() for path in _PATCHED.findall(patch)]


def idling(words: Words, *, surely: bool) -> set[str]:
    """Its words that ask for help, a version or a dry run."""
    own = list(takewhile(lambda word: word != "--", words)) if surely else words
    found = {word for word in own[1:] if _IDLE.fullmatch(word)}
    if _is_in(_DRY_WITH_N, words):
        found |= {word for word in own if re.match("-n$" if surely else r"-[a-zA-Z]*n", word)}
    bare = {word for word, after in pairwise([*own, "-"]) if after.startswith("-")}  # no value
    if surely:
        return set() if {"--no-dry-run", "false"} & {*words} else found | (bare & {"--version"})
    doubtful = {word for word in own[1:] if _MAYBE_IDLE.match(word)}
    doubtful -= {word for word in doubtful if re.search("=(false|none|0)$", word)}
    return found | doubtful | (bare & {"--version", "-version", "-h", "-V"})


def _is_in(names: frozenset[str], words: Words) -> bool:
    """A script of the project's own may have any name."""
    name = _INSTALLED.sub("", words[0]) if words else ":"
    return name in names or " ".join([name, *words[1:2]]) in names
