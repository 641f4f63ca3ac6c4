"""Requests to one server: retried when that is safe, and their problems raised as our errors."""

import json
import re
import time
from collections.abc import Mapping
from functools import cached_property
from itertools import count
from ssl import PROTOCOL_TLS_CLIENT, SSLContext
from typing import Any
from urllib.parse import urlencode, urlsplit

import httpx2
from pydantic_core import to_jsonable_python

from bythebook.adapters.server.settings import LOOPBACK
from bythebook.domain.errors import Refused, StoreUnavailable
from bythebook.masking import MASK
from bythebook.runs.orders import CheckOrder
from bythebook.runs.reports import CheckOrdered

_RETRIES = 4
_FIRST_PAUSE = 0.05
_PASSING = (429, 502, 503, 504)
_SLOW_SECONDS = 3600.0  # for a server that may be running a command, or reading its whole store


class Connection:
    def __init__(self, url: str, token: str, timeout: float) -> None:
        self.url = _checked(url)
        self._token = token.strip()
        self._timeout = timeout
        parts = urlsplit(url)
        is_secure = parts.scheme == "https"
        self._client = httpx2.Client(
            trust_env=parts.hostname not in LOOPBACK,  # or a proxy would see a local server's token
            # Plain HTTP needs no certificates, and loading them takes longer than a request.
            verify=httpx2.create_ssl_context() if is_secure else SSLContext(PROTOCOL_TLS_CLIENT),
        )

    def close(self) -> None:
        self._client.close()

    @cached_property
    def me(self) -> dict[str, Any]:
        """Whose token this is, and whether the server runs commands."""
        answer: dict[str, Any] = self.send("GET", "/me", {}, None, {})
        return answer

    def send(
        self,
        verb: str,
        path: str,
        query: Mapping[str, Any],
        body: object,
        headers: Mapping[str, str],
        slow: bool = False,
        repeatable: bool = False,
    ) -> Any:
        request = self._request(verb, path, query, body, headers, slow)
        repeatable |= verb in ("GET", "PUT") or "Idempotency-Key" in headers
        deadline = time.monotonic() + self._timeout
        for attempt in count():
            last = attempt == _RETRIES or time.monotonic() > deadline
            try:
                response = self._client.send(request)
            except httpx2.RequestError as error:
                never_sent = isinstance(error, httpx2.ConnectError)
                if last or time.monotonic() > deadline or not (repeatable or never_sent):
                    raise StoreUnavailable(
                        f"The server at {self.url} does not answer ({error or 'timed out'}). "
                        "Check the URL, and that it is running."
                    ) from None
            else:
                if last or not (repeatable and response.status_code in _PASSING):
                    return self._read(response)
            time.sleep(_FIRST_PAUSE * 2**attempt)
        raise AssertionError

    def _request(
        self,
        verb: str,
        path: str,
        query: Mapping[str, Any],
        body: object,
        headers: Mapping[str, str],
        slow: bool,
    ) -> httpx2.Request:
        if self._client.is_closed:
            raise StoreUnavailable("The engine has been closed. Open a new one.")
        if not re.fullmatch(r"[!-~]+", self._token):
            raise Refused(
                "unauthorized",
                f"The server at {self.url} needs a token. Set $BYTHEBOOK_TOKEN to one that "
                "`bythebook token create` printed.",
            )
        ours = {"Authorization": f"Bearer {self._token}", "Content-Type": "application/json"}
        try:
            given = to_jsonable_python({k: v for k, v in query.items() if v is not None})
            return self._client.build_request(
                verb,
                f"{self.url}/v1{path}?{urlencode(given, doseq=True)}".removesuffix("?"),
                content=None if body is None else self._json(body),
                headers={**ours, **headers},
                timeout=httpx2.Timeout(
                    self._timeout, read=_SLOW_SECONDS if slow else self._timeout
                ),
            )
        except (ValueError, TypeError, RecursionError, httpx2.InvalidURL) as error:
            raise Refused("invalid_argument", f"An argument cannot be sent: {error}") from None

    def _json(self, body: object) -> str:
        """A check may print its environment, and auditors read what is logged."""
        text = json.dumps(body, default=_plain)
        return text.replace(self._token, MASK) if self._token.startswith("btb_") else text

    def _read(self, response: httpx2.Response) -> Any:
        try:
            answer: Any = response.json() if response.status_code != 204 else None
            if response.is_success:
                return answer
            code, detail = answer["code"], answer["detail"]
        except (ValueError, KeyError, TypeError):
            raise StoreUnavailable(
                f"{self.url} answered with status {response.status_code}, and not as a "
                "bythebook server does. Check the URL."
            ) from None
        if response.is_server_error:
            error = StoreUnavailable(detail)
            error.code = code
            raise error
        if "check" in answer:
            raise CheckOrdered(CheckOrder.model_validate(answer["check"]))
        raise Refused(code, detail)


def _plain(value: object) -> object:
    return dict(value) if isinstance(value, Mapping) else to_jsonable_python(value)


def _checked(url: str) -> str:
    """The URL is not repeated in the error, as it may hold a secret."""
    try:
        parts = httpx2.URL(url)
        if parts.host and not (parts.userinfo or parts.query or parts.fragment):
            return url.rstrip("/")
    except httpx2.InvalidURL:
        pass
    raise StoreUnavailable(
        "A server's URL is like https://host:port, with no user, password or query. Its token "
        "goes in $BYTHEBOOK_TOKEN."
    )
