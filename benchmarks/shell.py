"""What reading a shell line costs: the common call, and lines of 100 KB in several shapes."""

import os
import shlex
import time
from contextlib import suppress
from itertools import count

from measuring import RATIOS, medians, print_ratio

from bythebook import Refused
from bythebook.domain.calls.call import Call
from bythebook.domain.calls.patterns import compiled

COMMAND, PATH = compiled("Bash(git push --force*)"), compiled("Edit(policies/**)")
SHAPES = {  # the start, what is repeated, and the end
    "commands": ("", "git add a && ", "git push"),
    "arguments": ("retry git ", "-v a ", "push"),
    "wrappers": ("", "sudo eval ", "git push"),
    "substitutions": ("frob ", '"$(git log)" ', "push"),
    "variables and folders": ("", "A=$A$B; cd a; $A push; ", ""),
    "a here-document": ("cat > a <<END\n", "git push $A\n", "END"),
    "a syntax error": ("", "git ) push ", ""),
}
numbers = count()


def cpu(work) -> float:
    began = time.process_time()
    work()
    return time.process_time() - began


def judge(line: str, *patterns) -> None:
    """No two lines are alike, so that no cache has the answer."""
    call = Call(
        "Bash", {"command": f": {next(numbers)}; {line}"}, "/repo", resolve=os.path.realpath
    )
    with suppress(Refused):  # a line of too many words is refused, which is a verdict too
        for pattern in patterns:
            pattern.catches(call)


def common() -> None:
    line = "git grep -n item src | head"
    taken = medians(
        {
            "split": lambda: cpu(lambda: shlex.split(line)),
            "a command": lambda: cpu(lambda: judge(line, COMMAND)),
            "a path": lambda: cpu(lambda: judge(line, PATH)),
        },
        500,
    )
    for kind, target in (("a command", "2"), ("a path", "15")):
        what = f"A common line under a lock on {kind}, to `shlex.split`"
        print_ratio(what, taken[kind], taken["split"], target)


def long(shape: str, start: str, piece: str, end: str) -> None:
    def sampler(size: int):
        line = start + piece * (size // len(piece)) + end
        return lambda: cpu(lambda: judge(line, COMMAND, PATH))

    taken = medians({"long": sampler(100_000), "short": sampler(10_000)}, 3)
    print_ratio(f"100 KB of {shape}, to 10 KB", taken["long"], taken["short"], "15")


if __name__ == "__main__":
    print(RATIOS)
    common()
    for shape, pieces in SHAPES.items():
        long(shape, *pieces)
