"""`session.scratchpad`: notes that outlive the chat history. The tool comes here too."""

from typing import Annotated, ClassVar

from pydantic import Field

from bythebook.dispatch.dispatcher import Command, Dispatcher, Transaction
from bythebook.dispatch.operation import Operation, RequestId, Text
from bythebook.dispatch.transport import Transport
from bythebook.domain import limits, scratchpad
from bythebook.domain.scratchpad import SCRATCHPAD, scratchpad_id


class ReadNotes(Operation):
    def handle(self, dispatcher: Dispatcher) -> str:
        id_ = scratchpad_id(dispatcher.session.plan_id)
        return dispatcher.repository.read(SCRATCHPAD, id_).text


class WriteNotes(Command):
    APPEND: ClassVar[bool] = False
    content: Annotated[str, Text("scratchpad's content", limits.size_of)]
    request_id: RequestId = None

    def decide(self, tx: Transaction) -> None:
        notes = tx.uow.get(SCRATCHPAD, id_ := scratchpad_id(tx.session.plan_id))
        text = notes.text + self.content if self.APPEND else self.content
        tx.uow.record(SCRATCHPAD, id_, scratchpad.write(notes, text, tx.metadata))

    def reply(self, tx: Transaction) -> str:
        return tx.uow.get(SCRATCHPAD, scratchpad_id(tx.session.plan_id)).text


class AppendNotes(WriteNotes):
    APPEND = True


class ClearNotes(WriteNotes):
    content: str = Field(default="", exclude=True)


class Scratchpad:
    """Each method returns the text as it then is."""

    def __init__(self, transport: Transport) -> None:
        self._send = transport.send

    def read(self) -> str:
        return self._send(ReadNotes())

    def write(self, content: str, *, request_id: str | None = None) -> str:
        return self._send(WriteNotes(content=content, request_id=request_id))

    def append(self, content: str, *, request_id: str | None = None) -> str:
        """Adds exactly this text, with no line break before it."""
        return self._send(AppendNotes(content=content, request_id=request_id))

    def clear(self, *, request_id: str | None = None) -> str:
        return self._send(ClearNotes(request_id=request_id))
