"""The judge's calls, on today's `before_tool`, until the session has them."""

from typing import Any, NamedTuple

from bythebook.session import Session


class Verdict(NamedTuple):
    decision: str
    text: str | None = None
    rule: object = None
    ends_turn: bool = False


def judge(session: Session, tool: str, args: object, asking: str = "hold", **more: Any) -> Verdict:
    text = session.before_tool(tool, args, **more)
    return Verdict("deny" if text else "allow", text)
