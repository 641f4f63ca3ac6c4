"""Putting a question to a client in the middle of its request, in any revision of MCP."""

import asyncio
import secrets
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

import mcp_types as types
from mcp import MCPError
from mcp.shared.message import ServerMessageMetadata

from bythebook.adapters.hosts.mcp.server import Request

_ANSWER_SECONDS = 3600
# Each kind of question: the capability that it needs, and its answer.
_KINDS: dict[str, tuple[str, Any]] = {
    "elicitation/create": ("elicitation", types.ElicitResult),
    "sampling/createMessage": ("sampling", types.CreateMessageResultWithTools),
    "roots/list": ("roots", types.ListRootsResult),
}


class Asker:
    def __init__(self, request: Request) -> None:
        self.request = request
        self._one_at_a_time = asyncio.Lock()
        self.question: asyncio.Future[Any] = asyncio.Future()
        self.answer: asyncio.Future[Any] = asyncio.Future()

    def can(self, capability: str) -> bool:
        return getattr(self.request.session.client_capabilities, capability, None) is not None

    @property
    def can_confirm(self) -> bool:
        offers = getattr(self.request.session.client_capabilities, "elicitation", None)
        return offers is not None and (offers.form is not None or offers.url is None)

    async def confirm(self, text: str) -> bool:
        """Anything but a yes is a no."""
        empty = {"type": "object", "properties": {}}
        form = types.ElicitRequestFormParams(message=text, requested_schema=empty)
        with suppress(MCPError, TimeoutError):
            answer = await self.ask(types.ElicitRequest(params=form))
            return getattr(answer, "action", None) == "accept"
        return False

    async def ask(self, question: Any) -> Any:
        (capability, kind), session = _KINDS[question.method], self.request.session
        if not self.can(capability):
            return types.ErrorData(code=types.INVALID_REQUEST, message=f"No {capability} here.")
        if session.can_send_request:
            related = ServerMessageMetadata(related_request_id=self.request.request_id)
            return await session.send_request(question, kind, metadata=related)
        async with self._one_at_a_time, asyncio.timeout(_ANSWER_SECONDS):
            self.answer = asyncio.Future()
            self.question.set_result(question)
            return await self.answer


class Rounds:
    """In the newest revision a request ends with the question, and comes again with the answer.

    The work waits here meanwhile, so an answer applies once, and to the call that was shown.
    """

    def __init__(self) -> None:
        self._waiting: dict[str | None, tuple[Asker, asyncio.Task[Any]]] = {}

    async def result(
        self, request: Request, params: Any, work: Callable[[Asker], Coroutine[Any, Any, Any]]
    ) -> Any:
        asker, task = self._waiting.pop(params.request_state, None) or (Asker(request), None)
        if task:
            asker.request, asker.question = request, asyncio.Future()
            asker.answer.set_result((params.input_responses or {}).get("question"))
        elif request.session.can_send_request or not any(asker.can(c) for c, _ in _KINDS.values()):
            return await work(asker)
        task = task or asyncio.create_task(work(asker))
        try:
            await asyncio.wait([task, asker.question], return_when=asyncio.FIRST_COMPLETED)
        except asyncio.CancelledError:
            task.cancel()
            raise
        if task.done():
            return task.result()
        self._waiting[state := secrets.token_urlsafe()] = asker, task
        task.add_done_callback(lambda _: self._waiting.pop(state, None))
        asked = {"question": asker.question.result()}
        return types.InputRequiredResult(input_requests=asked, request_state=state)
