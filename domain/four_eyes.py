"""Four eyes: whoever asked for something is not the one who approves it."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import NamedTuple, Protocol

from bythebook.domain.documents import Binding, Document
from bythebook.domain.errors import Refused
from bythebook.domain.events import Aggregate, Decision, Event, EventMetadata

_STANDS = timedelta(days=1)


class Approver(Protocol):
    @property
    def metadata(self) -> EventMetadata: ...

    @property
    def four_eyes(self) -> bool: ...


def is_one_of(person: str, people: Iterable[str]) -> bool:
    """Whether a bar applies. It is too loose to grant by: `@ben` may also be a group."""
    return _spelled(person) in map(_spelled, people)


def _spelled(name: str) -> str:
    return "".join(name.split()).lstrip("@").casefold()


def require_other(caller: Approver, did: str, *people: str) -> None:
    """`people` did what `did` says. A person is the same whichever token they hold."""
    approver = caller.metadata["by"]
    if caller.four_eyes and is_one_of(approver, people):
        raise Refused(
            "four_eyes",
            f"{approver} {did}, and the rule of four eyes applies. Ask another operator.",
        )


def require_proposal(caller: Approver, document: Document) -> None:
    """Adding what binds directly would be proposing and accepting it in one."""
    if caller.four_eyes and isinstance(document, Binding):
        raise Refused(
            "four_eyes",
            f"The rule of four eyes applies, so a {document.kind} is not added directly. Propose "
            "it, and have another operator accept it.",
        )


class Request(NamedTuple):
    by: str
    act: str
    lapses_at: datetime


class Act(NamedTuple):
    """What people want done to one control. Its stream's id comes from the words for that."""

    requests: tuple[Request, ...] = ()  # each person's latest

    def without(self, *people: str) -> "Act":
        return Act(tuple(each for each in self.requests if not is_one_of(each.by, people)))


ACT = Aggregate("Act", Act, Act())


class Asked(Event, topic="Act.Asked"):
    """An operator wants to do something that takes two people. It is not done yet."""

    act: str
    lapses_at: datetime

    def mutate(self, known: Act) -> Act:
        return Act((*known.without(self.by).requests, Request(self.by, self.act, self.lapses_at)))


class Seconded(Event, topic="Act.Seconded"):
    """A second operator has asked for the same, and so it may be done, once."""

    act: str
    asked_by: str

    def mutate(self, known: Act) -> Act:
        return known.without(self.by, self.asked_by)


class Withdrawn(Event, topic="Act.Withdrawn"):
    """The operator who asked has since given another command about the same thing."""

    act: str

    def mutate(self, known: Act) -> Act:
        return known.without(self.by)


def second(known: Act, act: str, caller: Approver) -> Decision:
    """The first to ask is refused, on the record. The next person to ask for the same does it."""
    person, now = caller.metadata["by"], caller.metadata["at"]
    askers = [each.by for each in known.requests if each.act == act and now < each.lapses_at]
    if askers and not is_one_of(person, askers):
        yield Seconded(**caller.metadata, act=act, asked_by=askers[0])
        return
    raise Refused(
        "four_eyes",
        f"Under four eyes it takes two people to {act}, so nothing has changed yet. Your request "
        "is recorded. It is done when another operator gives the same command, within a day.",
    ).recording([] if askers else [Asked(**caller.metadata, act=act, lapses_at=now + _STANDS)])


def withdraw(known: Act, caller: Approver) -> Decision:
    for each in known.requests:
        if is_one_of(caller.metadata["by"], [each.by]):
            yield Withdrawn(**caller.metadata, act=each.act)
