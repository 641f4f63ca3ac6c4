"""A shell line, from the grammar to the patterns that catch, permit and prove."""

import random
import re
from contextlib import suppress

from bythebook import Refused
from bythebook.domain.calls.call import Call
from bythebook.domain.calls.patterns import compiled
from bythebook.domain.shell import lint

PATTERNS = [
    *("Bash(git push --force*)", "Bash(git push:*)", "Bash(rm -rf *)", "Bash(./scripts/*)"),
    *("Bash(twine upload dist/*)", "Bash(curl -X POST *)", "Bash(deploy {{ to }})", "Bash(*prod*)"),
    *("Bash", "Edit(**)", "Edit(/policies/**)", "Read(.env)", "Read(~/.ssh/*)", "Edit(*.sql)"),
]
SEEDS = [
    line.encode()
    for line in (
        "git -C shop push origin +main:refs/heads/main -f && echo done || exit 1",
        "cd a/b; sudo -u ana env X=1 timeout 5 rm -rf ../c/* 2>&1 | tee -a log &",
        'for f in *.sql a{b,c}; do sed -i "s/$f/${g:-h}/" "$f"; done',
        "cat > policies/a.yaml <<-'END'\n\tgit push\n\tEND\nsh <<END\n$(deploy prod) `ls`\nEND",
        "bash -eo pipefail -c 'uv run --with x twine upload dist/* --help' <<< yes",
        "if [[ -f .env ]]; then source .env; elif ! grep -e a ~/.ssh/id; then :; fi",
        "case $1 in a|b) ./scripts/go;; *) eval \"$(printf '%s\\n' 'git push')\";; esac",
        'f() { local a=(1 2); echo $((a[0] + 1)) "${a[@]}"; }; while read x; do f; done < in',
        "find . -name '*.py' -exec rm {} + | xargs -n1 ssh shop $'curl\\x20-sXPOST\\n' # note",
        "diff <(git show HEAD:a) >(cat) <> f; (pushd x; cp -t y z \\\n w); python3 -m pytest",
        "git apply <<END\n--- a/x.sql\n+++ b/x.sql\nEND\nnpx -p a b@1 --dry-run; echo `a \\`b\\``",
    )
]
_PIECES = sorted({piece for seed in SEEDS for piece in re.findall(rb"[\w-]+ ?|\W{1,3}", seed)})


def read(data):
    with suppress(Refused):
        _match(data.decode(errors="surrogateescape"))  # JSON can carry half of a pair too


def _match(line):
    call = Call("Bash", {"command": line}, "/shop/app", "/shop", "/home/ana")
    for pattern in map(compiled, PATTERNS):
        for part in pattern.catches(call):
            call.is_idle(part), call.failed_plainly(part), call.may_repeat(part)
        pattern.proves(call, {"to": "prod"}, "")
    _ = call.summary, call.digest, call.only_reads
    lint.syntax_error(line), lint.bash_only(line), lint.hidden_failure(line, "sh")


def mutated(data, seed, mutate_bytes):
    """A piece that is repeated shows what costs more than its length."""
    dice = random.Random(seed)
    if dice.random() < 0.5:
        return mutate_bytes(data, len(data) + 16)
    at = dice.randint(0, len(data))
    piece = dice.choice([dice.choice(_PIECES), data[at : at + dice.randint(1, 12)]])
    return data[:at] + piece * (300 if dice.random() < 0.005 else 1) + data[at:]
