"""What every request passes before any route sees it, and the limit on what it may send."""

import time
from urllib.parse import urlsplit

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from bythebook.adapters.remote import RELEASE, RELEASE_HEADER
from bythebook.adapters.server import problems
from bythebook.adapters.server.access import Access
from bythebook.adapters.server.metrics import Metrics
from bythebook.adapters.server.settings import Settings
from bythebook.domain.errors import Refused, StoreUnavailable

BODY_BYTES = 2 * 1024 * 1024
_FOR_PROGRAMS = ("/v1/", "/mcp", "/metrics", "/healthz")
_OUR_RELEASE = RELEASE_HEADER.encode(), RELEASE.encode()


class Guard:
    """Checks a request's host and origin, hands it to the API or the pages, and times it."""

    def __init__(self, pages: ASGIApp, api: ASGIApp, access: Access, metrics: Metrics) -> None:
        self._pages, self._api, self._access, self._metrics = pages, api, access, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._pages(scope, receive, send)
        began, status = time.perf_counter(), 500

        async def answer(message: Message) -> None:
            nonlocal status
            if "status" in message:
                status, message["headers"] = message["status"], [*message["headers"], _OUR_RELEASE]
            await send(message)

        try:
            await self._app_for(scope)(scope, receive, answer)
        except (Refused, StoreUnavailable, HTTPException) as error:
            await problems.response(error)(scope, receive, answer)
        finally:
            route = getattr(scope.get("route"), "name", "")
            self._metrics.requests.labels(route, status).observe(time.perf_counter() - began)

    def _app_for(self, scope: Scope) -> ASGIApp:
        if scope["path"] != "/healthz":  # a load balancer asks by address
            headers = {key.decode("latin-1"): it.decode("latin-1") for key, it in scope["headers"]}
            _require_own_host(headers, self._access.settings)
            _require_own_origin(headers, self._access.settings)
        if not scope["path"].startswith(_FOR_PROGRAMS):
            return self._pages
        # Routes match the path as it was sent, so that an id may hold an encoded slash.
        scope["path"] = scope["raw_path"].decode("latin-1")
        return self._api


def limited(request: Request, most: int = BODY_BYTES) -> Request:
    """The same request, refused as soon as its body is known to be over `most` bytes."""
    size = 0

    def require(size: int) -> None:
        if size > most:
            raise Refused(
                "too_large",
                f"At most {most:,} bytes ({most // 2**20} MiB) can be sent here, so nothing was "
                "done. Send less at a time.",
            )

    async def receive() -> Message:
        """A chunked body declares no length, so it is counted as it comes."""
        nonlocal size
        message = await request.receive()
        require(size := size + len(message.get("body", b"")))
        return message

    require(int(request.headers.get("content-length", 0)))
    return Request(request.scope, receive)


def _require_own_host(headers: dict[str, str], settings: Settings) -> None:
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


def _require_own_origin(headers: dict[str, str], settings: Settings) -> None:
    origin, host = headers.get("origin"), headers["host"].lower()
    if origin == "null" and headers.get("sec-fetch-site") == "same-origin":
        return  # a form on a page that sends no referrer
    if origin is not None and origin.lower() not in (
        f"http://{host}",
        f"https://{host}",
        settings.url.lower(),
    ):
        raise Refused("wrong_origin", f"Requests from pages of {origin!r:.200} are not taken.")
