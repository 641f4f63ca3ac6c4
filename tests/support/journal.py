"""Steps whose side effects can be counted from outside: each adds a line to ./journal."""

from pathlib import Path


def marks(name):
    return {"title": name, "run": f"echo {name} >> journal"}


def gated(name):
    """It goes on running until the file ./gate exists."""
    return {"title": name, "run": f"{marks(name)['run']}; until test -e gate; do sleep 0.05; done"}


def journal():
    return Path("journal").read_text().split() if Path("journal").exists() else []
