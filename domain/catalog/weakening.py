"""Whether a change may let through a call that was refused or held. In doubt, it may."""

import math

from bythebook.domain.documents import Approval, Binding, Fact, Limit, Protocol, Rule, Step, Value

_NO_STEP = Step(title="")


def weakens(was: Value | None, now: Value | None) -> bool:
    """Of one part of a document, without the parts inside it. It is None where it is absent."""
    match was, now:
        case Rule(), Rule():
            return not _is_as_strict(was, now)
        case Rule() | Fact(), _:
            return repr(was) != repr(now)
        case Step() | None, Step() | None:
            old, new = was or _NO_STEP, now or _NO_STEP
            keeps = all(pattern in new.forbids for pattern in old.forbids)
            # One more key opens a lock, and one fewer may leave the call with no lock at all.
            return not (keeps and old.unlocks == new.unlocks and _asks(old.approval, new.approval))
        case Protocol(), Protocol() if any(
            pattern not in now.forbids for pattern in was.forbids
        ) or now.locks not in (was.locks, "always"):
            return True
        case Protocol(), Protocol() if not _names_no_more(was.started_by, now.started_by):
            return True
        case Binding(), Binding():
            return now.where not in (was.where, None) or now.mode not in (was.mode, "enforce")
    return False


def _is_as_strict(was: Rule, now: Rule) -> bool:
    is_wider = all(pattern in now.tool for pattern in was.tool) and now.if_ in (was.if_, None)
    # A limit begins to count afresh once it is about other calls.
    is_reset = was.if_ != now.if_ or any(pattern not in was.tool for pattern in now.tool)
    return (
        is_wider
        and (was.require is None or now.require in (was.require, "false"))
        and (was.limit is None or (not is_reset and _is_as_low(was.limit, now.limit)))
        and _asks(was.approval, now.approval)
    )


def _is_as_low(was: Limit, now: Limit | None) -> bool:
    return (
        now is not None
        and (now.per, now.of) == (was.per, was.of)
        and now.max <= was.max
        and (now.within or math.inf) >= (was.within or math.inf)
    )


def _asks(was: bool | str | Approval, now: bool | str | Approval) -> bool:
    """Whether the new approval asks for all that the old one did."""
    old, new = (Approval() if each is True else each for each in (was, now))
    if not (isinstance(old, Approval) and isinstance(new, Approval)):
        return old in (False, new)
    return (
        _names_no_more(old.by, new.by)
        and (new.count or 1) >= (old.count or 1)
        and (new.expires or math.inf) <= (old.expires or math.inf)
        and set(new.pins) >= set(old.pins)
    )


def _names_no_more(was: tuple[str, ...], now: tuple[str, ...]) -> bool:
    """An empty list stands for anybody."""
    return not was or (bool(now) and set(now) <= set(was))
