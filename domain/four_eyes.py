"""Four eyes: whoever asked for something is not the one who approves it."""

from typing import Protocol

from bythebook.domain.documents import Binding, Document
from bythebook.domain.errors import Refused
from bythebook.domain.events import EventMetadata


class Approver(Protocol):
    @property
    def metadata(self) -> EventMetadata: ...

    @property
    def four_eyes(self) -> bool: ...


def require_other(caller: Approver, did: str, *people: str) -> None:
    """`people` did what `did` says. A person is the same whichever token they hold."""
    approver = caller.metadata["by"]
    if caller.four_eyes and approver.casefold() in (person.casefold() for person in people):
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
