"""Four eyes: whoever asked for something is not the one who approves it."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import NamedTuple, Protocol

from bythebook.domain.documents import Binding, Document
from bythebook.domain.errors import Refused
from bythebook.domain.events import Aggregate, Decision, Event, EventMetadata, derived_id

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
    about: str  # the control. A person has one request at a time about each
    lapses_at: datetime

    def __str__(self) -> str:
        return f"{self.by} asks to {self.act}"


class Acts(NamedTuple):
    """What people want done that takes two of them."""

    requests: tuple[Request, ...] = ()

    def waiting(self, now: datetime) -> list[Request]:
        return [each for each in self.requests if now < each.lapses_at]

    def without(self, about: str, now: datetime, *people: str) -> "Acts":
        kept = (it for it in self.waiting(now) if it.about != about or not is_one_of(it.by, people))
        return Acts(tuple(kept))


ACT = Aggregate("Act", Acts, Acts())
ACTS_ID = derived_id("acts")


class Asked(Event, topic="Act.Asked"):
    """An operator wants to do something that takes two people. It is not done yet."""

    act: str
    about: str = ""
    lapses_at: datetime

    def mutate(self, known: Acts) -> Acts:
        request = Request(self.by, self.act, self.about, self.lapses_at)
        return Acts((*known.without(self.about, self.at, self.by).requests, request))


class Seconded(Event, topic="Act.Seconded"):
    """A second operator has asked for the same, and so it may be done, once."""

    act: str
    about: str = ""
    asked_by: str

    def mutate(self, known: Acts) -> Acts:
        return known.without(self.about, self.at, self.by, self.asked_by)


class Withdrawn(Event, topic="Act.Withdrawn"):
    """The operator who asked has since given another command about the same thing."""

    act: str
    about: str = ""

    def mutate(self, known: Acts) -> Acts:
        return known.without(self.about, self.at, self.by)


def second(known: Acts, act: str, about: str, caller: Approver) -> Decision:
    """The first to ask is refused, on the record. The next person to ask for the same does it."""
    person, now = caller.metadata["by"], caller.metadata["at"]
    askers = [each.by for each in known.waiting(now) if (each.act, each.about) == (act, about)]
    if askers and not is_one_of(person, askers):
        yield Seconded(**caller.metadata, act=act, about=about, asked_by=askers[0])
        return
    asked = Asked(**caller.metadata, act=act, about=about, lapses_at=now + _STANDS)
    raise Refused(
        "four_eyes",
        f"Under four eyes it takes two people to {act}, so nothing has changed yet. Your request "
        "is recorded. It is done when another operator gives the same command, within a day.",
    ).recording([] if askers else [asked])


def withdraw(known: Acts, about: str, caller: Approver) -> Decision:
    for each in known.waiting(caller.metadata["at"]):
        if each.about == about and is_one_of(caller.metadata["by"], [each.by]):
            yield Withdrawn(**caller.metadata, act=each.act, about=about)
