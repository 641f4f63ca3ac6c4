"""What the rules say of a shell line, held against what bash does with it."""

import os
import random
import shlex
import shutil
import subprocess

import pytest

from bythebook.domain.calls.call import Call
from bythebook.domain.calls.patterns import compiled

ROUNDS = int(os.environ.get("BYTHEBOOK_TEST_SHELL_LINES", 150))
LOCK, PROOF = compiled("Bash(pay send --force*)"), compiled("Bash(pay send *)")
EDIT, READ = compiled("Edit(kept/**)"), compiled("Read(kept/**)")

# `pay` logs what it really did, and where. No list knows `again` or `quietly`.
STAND_INS = {
    "pay": """for word; do case $word in
        --help|--dry-run) exit 0;; send) sent=sent;; --force|-f|-vf) forced=forced;; esac; done
        [ "$sent" ] && echo "$sent $forced $PWD" >> "$LOG"; exit $STATUS""",
    "again": '"$@"; "$@"',
    "quietly": 'sh -c "$1" >/dev/null; true',
}
PAYMENTS = [
    *("pay send --force", "pay send 7 -vf", "pay -f send", "pay --to x send --force", "pay send"),
    *("pay send --force --help", "pay send --dry-run", "pay send --force 2>&1", "p'a'y send -f"),
    *("$BIN/pay send -f", "\\pay se\\\nnd -f", "pay send {-v,-f}", "pay send -f </dev/null"),
]
WRAPPERS = [
    *("%s", "%s", "%s", "env A=1 %s", "A=1 %s", "nice -n 1 %s", "timeout 9 %s", "command %s"),
    *("%s | cat", "%s || true", "%s; true"),
    *("again %s", "env -C .. %s", "time %s", "echo 1 | xargs %s", "! %s", "exec %s", "echo %s"),
]
OTHERS = [
    *(
        "true",
        "false",
        "echo ok",
        "exit 0",
        "exit 1",
        "set -e",
        "set -o pipefail",
        "cd ..",
        "cd sub",
    ),
    *("set +o pipefail", "P=pay; $P send -f", "F=-f; pay send $F", "C='pay send -f'; $C"),
    *("env -S 'pay send' --force", "echo -f | xargs pay send", "trap 'exit 0' EXIT", "cd nowhere"),
    *("find . -maxdepth 0 -exec pay send -f \\;", 'a=(pay send -f); "${a[@]}"', "ls kept"),
    *("echo x > kept/a", "rm -r kept", "sed -i s/s/t/ kept/a", "cat kept/a", "cat < k*/a"),
    *("cat link", "echo x | tee -a link", "cd kept; rm a", "K=kept; mv $K/a b", "cp b kept"),
]
FRAMES = [
    *(
        "( %s )",
        "{ %s\n}",
        "echo $( %s\n)",
        'X="$( %s\n)"',
        "if %s\nthen true; fi",
        "{ %s\n} & wait",
    ),
    *("for i in 1 2; do %s\ndone", "f() { %s\n}; f; f", "case a in a) %s\n;; esac", "cat <( %s\n)"),
]
QUOTED = ["bash -c %s", "eval %s", "quietly %s", "echo %s | bash", "bash <<< %s", "echo %s"]


def line(rng, depth):
    luck = rng.random()
    if depth == 0 or luck < 0.2:
        is_payment = rng.random() < 0.55
        return rng.choice(WRAPPERS) % rng.choice(PAYMENTS) if is_payment else rng.choice(OTHERS)
    if luck < 0.35:
        return rng.choice(FRAMES) % line(rng, depth - 1)
    if luck < 0.45:
        frame, inner = rng.choice(QUOTED), line(rng, depth - 1)
        # An unknown wrapper inside the text of another is among the limits in SECURITY.md.
        is_left_out = "quietly" in frame and ("again" in inner or "quietly" in inner)
        return inner if is_left_out else frame % shlex.quote(inner)
    if luck < 0.5:
        return f"{{ bash <<'E{depth}'\n{line(rng, depth - 1)}\nE{depth}\n}}"
    joint = rng.choice([" && ", " && ", " || ", " | ", "; ", "\n"])
    return line(rng, depth - 1) + joint + line(rng, depth - 1)


@pytest.fixture
def folder(tmp_path):
    """The root lies deep, so that no run of `cd ..` leaves the test's own folder."""
    (tmp_path / "bin").mkdir()
    for name, script in STAND_INS.items():
        (tmp_path / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "bin" / name).chmod(0o755)
    root = tmp_path.resolve().joinpath(*"dddddddddddddddd", "root")
    (root / "sub").mkdir(parents=True)
    (root / "link").symlink_to("kept/a")
    return root


@pytest.mark.parametrize("status", [0, 1])
def test_bash_agrees_on_generated_lines(tmp_path, folder, status):
    rng, log, kept = random.Random(status), tmp_path / "log", folder / "kept"
    env = {"PATH": f"{tmp_path}/bin:/usr/bin:/bin", "BIN": f"{tmp_path}/bin", "HOME": str(folder)}
    seen = set()
    for text in (line(rng, rng.randint(1, 3)) for _ in range(ROUNDS)):
        shutil.rmtree(kept) if kept.is_dir() else kept.unlink(missing_ok=True)
        kept.mkdir()
        for path, content in ((kept / "a", "secret\n"), (folder / "b", "b"), (log, "")):
            path.write_text(content)
        # The second is how Claude Code runs a line, and there `set -e` does nothing.
        hosted = rng.choice([text, f"eval {shlex.quote(text)} && true"])
        ended = subprocess.run(
            ["bash", "-c", hosted],
            cwd=folder,
            env={**env, "LOG": str(log), "STATUS": str(status)},
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )
        paid = log.read_text().splitlines()
        call = Call("Bash", {"command": text}, str(folder), resolve=os.path.realpath)
        parts = {part for part in PROOF.catches(call) if not call.is_idle(part)}
        is_once = (
            len(parts) == 1 and parts <= PROOF.permits(call, {}) and not call.may_repeat(*parts)
        )
        is_changed = [each.read_text() for each in kept.glob("*")] != ["secret\n"]
        is_done = status == 0 and any(str(folder) in each for each in paid)
        is_plain = parts and ended.returncode and all(map(call.failed_plainly, parts))
        claims = {
            "ran": (any("forced" in each for each in paid), LOCK.catches(call)),
            "changed": (is_changed, EDIT.catches(call)),
            "read": (b"secret" in ended.stdout, READ.catches(call)),
            "proven": (ended.returncode == 0 and PROOF.proves(call, {}, None), is_done),
            "once": (is_once, len(paid) <= 1 and all(str(folder) in each for each in paid)),
            "plain": (is_plain, status == 1 or not paid),
            "harmless": (call.only_reads, not paid and not is_changed),
        }
        assert [name for name, (given, then) in claims.items() if given and not then] == [], text
        seen |= {name for name, (given, _) in claims.items() if given}
    assert seen >= {"ran", "changed", "read", "once", "harmless", "plain" if status else "proven"}
