"""`session.scratchpad`: notes that outlive the chat history. The tool comes here too."""

from typing import Annotated

from bythebook.dispatch import Facade, RequestId, Text, Transaction, in_session
from bythebook.domain import limits, scratchpad
from bythebook.domain.scratchpad import SCRATCHPAD, scratchpad_id

Content = Annotated[str, Text("scratchpad's content", limits.size_of)]


class Scratchpad(Facade):
    """Each method returns the text as it then is."""

    @in_session("GET /scratchpad", name="read_scratchpad")
    def read(self) -> str:
        here = self._here
        return here.repository.read(SCRATCHPAD, scratchpad_id(here.session.plan_id)).text

    @in_session("PUT /scratchpad", name="write_scratchpad")
    def write(self, content: Content, *, request_id: RequestId = None) -> str:
        return self._write(content, request_id)

    @in_session("POST /scratchpad", name="append_to_scratchpad")
    def append(self, content: Content, *, request_id: RequestId = None) -> str:
        """Adds exactly this text, with no line break before it."""
        return self._write(content, request_id, append=True)

    @in_session("DELETE /scratchpad", name="clear_scratchpad")
    def clear(self, *, request_id: RequestId = None) -> str:
        return self._write("", request_id)

    def _write(self, content: str, request_id: str | None, append: bool = False) -> str:
        id_ = scratchpad_id(self._here.session.plan_id)

        def decide(tx: Transaction) -> None:
            notes = tx.uow.get(SCRATCHPAD, id_)
            text = notes.text + content if append else content
            tx.uow.record(SCRATCHPAD, id_, scratchpad.write(notes, text, tx.metadata))

        return self._commit(decide, request_id).uow.get(SCRATCHPAD, id_).text
