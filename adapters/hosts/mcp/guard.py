"""Another server's tools beside ours: each call is judged, forwarded if allowed, and observed."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any
from uuid import uuid4

import anyio
import mcp_types as types
from mcp import MCPError
from mcp.server import NotificationOptions
from mcp.server.subscriptions import ListenHandler
from mcp.shared.subscriptions import ServerEvent, event_to_notification

from bythebook.adapters.hosts import endings
from bythebook.adapters.hosts.mcp.questions import Asker, Rounds
from bythebook.adapters.hosts.mcp.server import Caller, Request, in_worker, server
from bythebook.adapters.hosts.mcp.upstream import LOST, Upstream
from bythebook.adapters.hosts.payloads import OUR_TOOLS, mcp_name
from bythebook.dispatch import local
from bythebook.domain.calls.call import Call
from bythebook.domain.errors import StoreUnavailable
from bythebook.guard.deciding import take_over
from bythebook.guard.watching import was_in_a_run
from bythebook.projections.verdicts import ALLOWED, Verdict
from bythebook.session import Session

# Each list's result, and the field that holds its items.
_LISTS: dict[str, tuple[Any, str]] = {
    "tools/list": (types.ListToolsResult, "tools"),
    "prompts/list": (types.ListPromptsResult, "prompts"),
    "resources/list": (types.ListResourcesResult, "resources"),
    "resources/templates/list": (types.ListResourceTemplatesResult, "resource_templates"),
}
# Each request's parameters and result, and the capability that offers it.
_PASSED_ON: dict[str, tuple[Any, Any, str]] = {
    "prompts/get": (types.GetPromptRequestParams, types.GetPromptResult, "prompts"),
    "resources/read": (types.ReadResourceRequestParams, types.ReadResourceResult, "resources"),
    "resources/subscribe": (types.SubscribeRequestParams, types.EmptyResult, "resources"),
    "resources/unsubscribe": (types.UnsubscribeRequestParams, types.EmptyResult, "resources"),
    "completion/complete": (types.CompleteRequestParams, types.CompleteResult, "completions"),
    "logging/setLevel": (types.SetLevelRequestParams, types.EmptyResult, "logging"),
}
_EXTENDED = ("tools/call", *_LISTS, *_PASSED_ON)
_NOT_PASSED_ON = ("progress", "bythebook/", "io.modelcontextprotocol/")  # in a request's `_meta`
_NEVER_BEGUN = (types.INVALID_PARAMS, types.METHOD_NOT_FOUND)
_LOST = (
    "The connection to the server was lost during this call, so nobody knows whether it took "
    "effect. Find out before you make it again."
)


class GuardedServer:
    """`server` works while `running()` is entered. Patterns name a tool mcp__NAME__TOOL.

    `team` is for a server with many clients, and gathers the tools of all its guards. Only with
    one client is it known whom the other server's questions and log messages are for.
    """

    def __init__(
        self,
        identify: Callable[[Request], Caller],
        upstream: Upstream,
        name: str,
        team: set[str] | None = None,
    ) -> None:
        self._identify_unwatched, self._upstream, self._name = identify, upstream, name
        self._tools, self._alone = set() if team is None else team, team is None
        self._rounds, self._is_met = Rounds(), anyio.Event()
        self._latest: Asker  # once it is met
        self.server = served = server(self._identify, in_order=self._alone)
        served.middleware.clear()  # its tracing would only repeat that of the other server
        self._ours = {m: e.handler for m in _EXTENDED if (e := served.get_request_handler(m))}
        served.add_request_handler("tools/call", types.CallToolRequestParams, self._call)
        for method in _LISTS:
            served.add_request_handler(method, types.PaginatedRequestParams, self._list)
        listen = types.SubscriptionsListenRequestParams
        served.add_request_handler("subscriptions/listen", listen, self._listen)
        hear = served.add_notification_handler
        hear("notifications/initialized", types.NotificationParams, self._tell_of_changes)
        changing = NotificationOptions(True, True, True)
        options = partial(served.create_initialization_options, changing)
        served.create_initialization_options = options  # type: ignore[method-assign]
        if self._alone:
            hear("notifications/roots/list_changed", types.NotificationParams, self._roots_changed)
            upstream.options |= {
                "elicitation_callback": lambda _, p: self._ask(types.ElicitRequest(params=p)),
                "sampling_callback": lambda _, p: self._ask(types.CreateMessageRequest(params=p)),
                "list_roots_callback": lambda _: self._ask(types.ListRootsRequest()),
                "logging_callback": self._log,
            }

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with self._upstream.running() as client:
            self._name = self._name or (client.server_info.name if client.server_info else "server")
            self._know(self._upstream.tools)
            told = self.server.instructions, client.instructions
            self.server.instructions = "\n\n".join(filter(None, told))
            for method, (params, _, capability) in _PASSED_ON.items():
                if getattr(client.server_capabilities, capability) is not None:
                    self.server.add_request_handler(method, params, self._pass_on)
            yield

    def _identify(self, request: Request) -> Caller:
        caller = self._identify_unwatched(request)
        return caller if caller.is_reminded else caller._replace(session=self._own(caller.session))

    def _own(self, session: Session) -> Session:
        return Session(session._transport.watched(sees=tuple(sorted(self._tools))))

    def _know(self, tools: Iterable[str]) -> None:
        self._tools.update([mcp_name(self._name, each) for each in tools])

    def _take_over(self, caller: Caller, tool: str, args: dict[str, Any]) -> Session:
        """On the team's server, a call that a hook announced is judged in the hook's session."""
        here = caller.session._transport
        with suppress(StoreUnavailable):  # judging says so
            if not self._alone and (id_ := take_over(local(here), Call(tool, args).digest)):
                return self._own(caller.engine.session(id_, folder=here.session.folder))
        return caller.session

    async def _call(self, request: Request, call: types.CallToolRequestParams) -> Any:
        if call.name in OUR_TOOLS:
            return await self._ours[request.method](request, call)
        return await self._rounds.result(request, call, partial(self._make, call))

    async def _make(self, call: types.CallToolRequestParams, asker: Asker) -> types.CallToolResult:
        client = await self._upstream.client()  # first, or a call would be begun and never sent
        told = mcp_name(self._name, call.name), call.arguments or {}
        call_id, asking = uuid4().hex, "interrupt" if asker.can_confirm else "hold"

        def judged(asking: Any, known: Session | None = None) -> tuple[Session | None, Verdict]:
            if (caller := self._identify(asker.request)).is_judged:
                return None, ALLOWED
            session = known or self._take_over(caller, *told)
            return session, session.judge(*told, call_id=call_id, asking=asking)

        # A trip to a thread takes as long as judging does, and a lone client delays only itself.
        session, verdict = judged(asking) if self._alone else await in_worker(judged, asking)
        if verdict.decision == "ask":
            answer = "approved" if await asker.confirm(verdict.text or "") else "declined"
            session, verdict = await in_worker(judged, answer, session)
        if verdict.decision != "allow":
            return _error(verdict.text or "")
        self._meet(asker)
        ok: bool | None = False
        result = _error(_LOST)
        try:
            if verdict.rule:  # a connection that was lost while idle must not leave it in doubt
                client = await self._upstream.live_client()
            ok = None
            with self._upstream.watching(client):
                result = await client.call_tool(
                    call.name, call.arguments, None, _progress(asker), meta=_meta(call)
                )
            ok = not result.is_error or endings.after_failure(result.content)
        except MCPError as error:
            ok = False if error.code in _NEVER_BEGUN else ok
            if not isinstance(error, LOST):
                raise
        finally:
            news = session and await self._observe(session, *told, ok, result, call_id=call_id)
        result.content += [types.TextContent(text=news)] if news else []
        return result

    async def _observe(self, session: Session, *told: Any, call_id: str) -> str | None:
        observe = partial(session.after_tool, *told, call_id=call_id)
        if self._alone and not was_in_a_run(session._transport):  # so no check can follow
            return observe()
        with anyio.CancelScope(shield=True):  # a cancelled call may have had its effect too
            news = await in_worker(observe)
        return news  # noqa: RET504 (mypy takes the scope for one that may swallow an error)

    async def _list(self, request: Request, page: types.PaginatedRequestParams) -> Any:
        """Their pages, with ours at the end of the last."""
        kind, field = _LISTS[request.method]
        theirs = kind.model_validate({field: []}, by_name=True)
        offers = (await self._upstream.client()).server_capabilities
        try:
            if getattr(offers, request.method.partition("/")[0]) is not None:
                theirs = await self._send(request, page, kind)
        except MCPError as error:
            if error.code != types.METHOD_NOT_FOUND:
                raise
        if field == "tools":  # one that took a name of ours later on could not be called
            theirs.tools = [tool for tool in theirs.tools if tool.name not in OUR_TOOLS]
            self._know(tool.name for tool in theirs.tools)
        if theirs.next_cursor:
            return theirs
        ours: Any = await self._ours[request.method](request, page)
        getattr(ours, field)[:0] = getattr(theirs, field)
        return ours

    async def _pass_on(self, request: Request, params: Any) -> Any:
        if ours := self._ours.get(request.method):
            with suppress(MCPError):  # it is no prompt or resource of ours
                return await ours(request, params)
        return await self._send(request, params, _PASSED_ON[request.method][1])

    async def _send(self, request: Request, params: Any, kind: Any) -> Any:
        sent = {**(request.params or {}), "_meta": _meta(params) or {}}
        asked = types.Request[dict[str, Any], str](method=request.method, params=sent)
        client, progress = await self._upstream.client(), _progress(Asker(request))
        with self._upstream.watching(client):
            return await client.session.send_request(asked, kind, progress_callback=progress)

    async def _listen(self, request: Request, asked: types.SubscriptionsListenRequestParams) -> Any:
        for uri in asked.notifications.resource_subscriptions or ():
            subscribe = types.SubscribeRequest(params=types.SubscribeRequestParams(uri=uri))
            with suppress(MCPError):
                client = await self._upstream.client()
                await client.session.send_request(subscribe, types.EmptyResult)
        return await ListenHandler(self._upstream.changes)(request, asked)

    async def _tell_of_changes(self, request: Request, _: object) -> None:
        """For as long as a client of an older revision is connected, which does not ask."""
        self._meet(Asker(request))
        events = asyncio.Queue[ServerEvent]()
        unsubscribe = self._upstream.changes.subscribe(events.put_nowait)
        try:
            while event := await events.get():
                await request.session.send_notification(event_to_notification(event, {}))
        finally:
            unsubscribe()

    def _meet(self, asker: Asker) -> None:
        self._latest = asker
        self._is_met.set()

    async def _ask(self, question: object) -> Any:
        await self._is_met.wait()
        return await self._latest.ask(question)

    async def _log(self, params: types.LoggingMessageNotificationParams) -> None:
        if self._is_met.is_set() and (session := self._latest.request.session).can_send_request:
            await session.send_notification(types.LoggingMessageNotification(params=params))

    async def _roots_changed(self, *_: object) -> None:
        client = await self._upstream.client()
        await client.session.send_notification(types.RootsListChangedNotification())


def _progress(asker: Asker) -> Any:
    wants_it = (asker.request.meta or {}).get("progress_token") is not None
    return (lambda *told: asker.request.session.report_progress(*told)) if wants_it else None


def _meta(params: types.RequestParams) -> Any:
    meta = dict(params.meta or {})
    return {key: meta[key] for key in meta if not key.startswith(_NOT_PASSED_ON)} or None


def _error(text: str) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=text)], is_error=True)
