"""`session.scratchpad`: notes that outlive the chat history. The tool comes here too."""

from bythebook.domain import limits, scratchpad
from bythebook.domain.run.guards import Caller
from bythebook.domain.scratchpad import SCRATCHPAD, scratchpad_id
from bythebook.persistence.unit_of_work import UnitOfWork
from bythebook.projections.guidance import SessionState
from bythebook.sessions.desk import Desk


class Scratchpad:
    """Each method returns the text as it then is."""

    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        self._id = scratchpad_id(desk.plan_id)

    def read(self) -> str:
        return self._desk.runtime.repository.view(lambda uow: uow.get(SCRATCHPAD, self._id)).text

    def write(self, content: str, *, request_id: str | None = None) -> str:
        return self._change(content, False, request_id)

    def append(self, content: str, *, request_id: str | None = None) -> str:
        """Adds exactly this text, with no line break before it."""
        return self._change(content, True, request_id)

    def clear(self, *, request_id: str | None = None) -> str:
        return self._change("", False, request_id)

    def _change(self, content: str, append: bool, request_id: str | None) -> str:
        limits.size_of(content, "scratchpad's content")

        def decide(uow: UnitOfWork, now: SessionState, caller: Caller) -> None:
            notes, said = uow.get(SCRATCHPAD, self._id), self._desk.masked(now, content)
            text = notes.text + said if append else said
            uow.record(SCRATCHPAD, self._id, scratchpad.write(notes, text, caller.metadata))

        asked = self._desk.request(request_id, "scratchpad", content, append)
        return self._desk.command(decide, asked).get(SCRATCHPAD, self._id).text
