"""What every request passes before any route sees it: its host, origin, size and token."""

from urllib.parse import unquote, urlsplit

from anyio import to_thread
from starlette.datastructures import Headers
from starlette.routing import compile_path
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from bythebook.adapters.remote.routes import ROUTES
from bythebook.adapters.server import problems
from bythebook.adapters.server.access import Access, Principal
from bythebook.adapters.server.settings import Settings
from bythebook.domain import attachments
from bythebook.domain.errors import Refused, StoreUnavailable

BODY_BYTES = 2 * 1024 * 1024
BODY_BYTES_WITH_FILES = attachments.MOST_BYTES * 4 // 3 + BODY_BYTES // 4  # they come in Base64
_TAKE_FILES = [compile_path(f"/v1{each.path}")[0] for each, *_ in ROUTES if each.files]
OPENAPI = "/v1/openapi.json"
_NEED_A_TOKEN = ("/v1/", "/mcp", "/metrics")


class Guard:
    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app = app
        self._access = access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        headers, path = Headers(scope=scope), scope["path"]
        try:
            if path != "/healthz":  # a load balancer asks by address
                _require_own_host(headers, self._access.settings)
                _require_own_origin(headers, self._access.settings)
            body = await self._admit(scope, receive) if path.startswith(_NEED_A_TOKEN) else []
        except (Refused, StoreUnavailable) as error:
            return await problems.response(error)(scope, receive, send)

        async def replay() -> Message:
            return body.pop(0) if body else await receive()

        return await self._app(scope, replay, send)

    async def _admit(self, scope: Scope, receive: Receive) -> list[Message]:
        """For programs' routes. A page checks its own visitor, and limits its own form."""
        headers, raw_path = Headers(scope=scope), scope["raw_path"].decode("latin-1")
        limit = _limit_for(raw_path)
        _require_size(int(headers.get("content-length", 0)), limit)
        if scope["path"] != OPENAPI:
            principal = await to_thread.run_sync(self._identify, headers)
            scope.setdefault("state", {})["principal"] = principal
            # Routes match the path as it was sent, so that an id may hold an encoded slash.
            scope["path"] = raw_path
        return await _read_body(receive, limit)

    def _identify(self, headers: Headers) -> Principal:
        scheme, _, secret = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            raise Refused("unauthorized", "Send a token, as `Authorization: Bearer TOKEN`.")
        principal = self._access.authenticate(secret.strip())
        # Ignoring the name would put two users' sessions of one id together.
        if (meant := unquote(headers.get("bythebook-user", principal.person))) != principal.person:
            raise Refused(
                "forbidden",
                f"The token is {principal.person}'s, so it cannot act as {meant!r:.200}. Name no "
                "user, or use that person's own token.",
            )
        return principal


def _require_own_host(headers: Headers, settings: Settings) -> None:
    """Another site's name can be pointed at this address, and its pages would then reach us."""
    host = headers.get("host", "")
    try:
        name = urlsplit(f"//{host}").hostname
    except ValueError:
        name = None
    if name not in settings.hosts:
        raise Refused(
            "wrong_host",
            f"This server does not answer to the name {host!r:.200}. To use that name, start it "
            "with --url or --allow-host.",
        )


def _require_own_origin(headers: Headers, settings: Settings) -> None:
    origin, host = headers.get("origin"), headers["host"].lower()
    if origin == "null" and headers.get("sec-fetch-site") == "same-origin":
        return  # a form on a page that sends no referrer
    if origin is not None and origin.lower() not in (
        f"http://{host}",
        f"https://{host}",
        settings.url.lower(),
    ):
        raise Refused("wrong_origin", f"Requests from pages of {origin!r:.200} are not taken.")


def _limit_for(path: str) -> int:
    return BODY_BYTES_WITH_FILES if any(each.match(path) for each in _TAKE_FILES) else BODY_BYTES


def _require_size(size: int, limit: int) -> None:
    if size > limit:
        room = "2 MiB" if limit == BODY_BYTES else "enough for 10 MiB of attachments"
        raise Refused("too_large", f"The body is over the limit of {limit:,} bytes ({room}).")


async def _read_body(receive: Receive, limit: int) -> list[Message]:
    """A chunked body declares no length, so it is counted as it comes."""
    body = bytearray()
    while (message := await receive())["type"] == "http.request":
        body += message.get("body", b"")
        _require_size(len(body), limit)
        if not message.get("more_body"):
            return [{"type": "http.request", "body": bytes(body)}]
    return [message]
