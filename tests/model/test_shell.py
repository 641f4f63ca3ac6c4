"""What the rules say of a shell line, held against what bash does with it."""

import random
import subprocess

from bythebook.domain.calls.call import Call
from bythebook.domain.calls.patterns import compiled


def catches(pattern, call, values):
    return bool(compiled(pattern).catches_with(call, values))


def proves(pattern, call, result, values):
    return compiled(pattern).proves(call, values, result)


def bash(line):
    return Call("Bash", {"command": line})


def test_bash_agrees_on_generated_lines(tmp_path):
    """Whatever ran is caught, and a line that proves a failing command does not exit with 0."""
    rng = random.Random(17)
    (tmp_path / "probe").write_text("#!/bin/sh\n: > ran; exit 1\n")
    (tmp_path / "probe").chmod(0o755)
    plain = ["probe", "probe", "probe 2>&1", "true", "false", "echo probe >/dev/null", "exit 1"]
    plain += ["set -e", "set +e", "set -o pipefail", "exit 0", "env probe", "! probe"]

    def line(depth):
        if depth == 0 or rng.random() < 0.2:
            return rng.choice(plain)
        if rng.random() < 0.25:
            return rng.choice(["( %s )", "{ %s; }", "echo $( %s )"]) % line(depth - 1)
        return line(depth - 1) + rng.choice([" && ", " || ", " | ", "; ", "\n"]) + line(depth - 1)

    proven = 0
    for text in (line(3) for _ in range(300)):
        (tmp_path / "ran").unlink(missing_ok=True)
        env = {"PATH": f"{tmp_path}:/usr/bin:/bin"}
        ended = subprocess.run(["bash", "-c", text], cwd=tmp_path, env=env, capture_output=True)
        if (tmp_path / "ran").exists():
            assert catches("Bash(probe)", bash(text), {}), text
        if proves("Bash(probe)", bash(text), None, {}):
            proven += 1
            assert ended.returncode != 0, text
    assert proven > 30
