"""Tool calls that run a command or a check, and so may outlast the request that made them."""

import json
import re
import threading
import time
from collections.abc import Hashable
from concurrent.futures import Future
from contextlib import suppress

import mcp_types as types
from anyio import CapacityLimiter, lowlevel, to_thread

from bythebook.domain.errors import StoreUnavailable
from bythebook.projections.views import Step
from bythebook.session import Session, address
from bythebook.tools.tool import ToolResult

SLOW_SECONDS = 1.0  # no client gives up sooner, so calls this close together are both meant
_MOST_KEPT = 1000
_PROSE = ("validation", "summary", "report")  # which a model rewords when it repeats a call
_TIMED_OUT = re.compile(r"timed? ?out|deadline", re.IGNORECASE)  # as clients' SDKs word it


class _Call:
    """It has a thread of its own, so it goes on when nobody waits for it."""

    def __init__(self, session: Session, params: types.CallToolRequestParams) -> None:
        self._session, self._params = session, params
        self.asked_by: types.RequestId | None = None
        self.waiting = 0
        self.is_answered = False
        self.cancel = threading.Event()
        self.result: Future[ToolResult] = Future()
        self._slow_from = time.monotonic() + SLOW_SECONDS
        self._ended_at = float("inf")
        self._steps_after: list[Step] | None = None

    def make(self) -> None:
        name, arguments = self._params.name, self._params.arguments
        try:
            result = self._session.call(
                name, arguments, request_id=_request_id(self._params), cancel=self.cancel
            )
            self._ended_at = time.monotonic()
            if self.was_slow or not self.waiting:
                with suppress(StoreUnavailable):
                    self._steps_after = self._session.todo()
            self.result.set_result(result)
        except BaseException as error:
            self.result.set_exception(error)

    @property
    def was_slow(self) -> bool:
        return self._ended_at > self._slow_from

    def is_repeated_by_one_from(self, arrived_at: float) -> bool:
        if self.cancel.is_set():
            return False
        is_missed = not (self.waiting or self.is_answered)
        if is_missed or self._slow_from < arrived_at < self._ended_at:
            return True
        # Some clients give up without saying so. Only `execute` means something new a second time.
        op = (self._params.arguments or {}).get("op")
        closed = op in ("update", "finish") and self.result.done() and self.result.result().ok
        return closed and self.was_slow

    def is_still_true(self) -> bool:
        """An ended call's result is not, once the plan has moved on."""
        with suppress(StoreUnavailable):
            return not self.result.done() or self._steps_after == self._session.todo()
        return False


class LongCalls:
    """A repeat of one waits for it, or gets the result that its client missed."""

    def __init__(self) -> None:
        self._latest: dict[Hashable, _Call] = {}
        self._running: set[_Call] = set()

    async def result(
        self,
        session: Session,
        params: types.CallToolRequestParams,
        asked_by: types.RequestId | None,
        arrived_at: float,
    ) -> ToolResult:
        key = _key(session, params)
        call = self._latest.get(key)
        repeats = call and call.is_repeated_by_one_from(arrived_at)
        if not (call and repeats and await to_thread.run_sync(call.is_still_true)):
            await lowlevel.checkpoint()  # one that is already cancelled must not begin
            call = _Call(session, params)
            self._begin(key, call)
        call.asked_by = asked_by
        call.waiting += 1
        try:
            result = await to_thread.run_sync(
                call.result.result, abandon_on_cancel=True, limiter=CapacityLimiter(1)
            )
        finally:
            call.waiting -= 1
        call.is_answered = True
        if not call.was_slow:
            self._latest.pop(key, None)
        return result

    def cancel(self, notice: types.CancelledNotificationParams) -> None:
        """A client that timed out still wants the result, and half a command may do harm."""
        if not _TIMED_OUT.search(notice.reason or ""):
            for call in list(self._running):
                if call.asked_by == notice.request_id:
                    call.cancel.set()

    def _begin(self, key: Hashable, call: _Call) -> None:
        self._latest[key] = call
        if len(self._latest) > _MOST_KEPT:
            del self._latest[next(iter(self._latest))]
        self._running.add(call)
        call.result.add_done_callback(lambda _: self._running.discard(call))
        threading.Thread(target=call.make, name="bythebook-call").start()


def _key(session: Session, params: types.CallToolRequestParams) -> Hashable:
    given = {name: v for name, v in (params.arguments or {}).items() if name not in _PROSE}
    return address(session), params.name, json.dumps(given, sort_keys=True), _request_id(params)


def _request_id(params: types.CallToolRequestParams) -> str | None:
    given = dict(params.meta or {}).get("bythebook/requestId")
    return None if given is None else str(given)
