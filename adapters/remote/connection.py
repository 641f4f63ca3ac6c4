"""Requests to one server: retried when that is safe, and their problems raised as our errors."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import SplitResult, urlsplit

import tenacity
from pydantic_core import to_jsonable_python

from bythebook.adapters.remote import RELEASE, RELEASE_HEADER, SAME_RELEASE
from bythebook.adapters.remote.http import Pool, Request, Response, Unreached
from bythebook.commands.orders import CheckOrder
from bythebook.domain.errors import Refused, StoreUnavailable
from bythebook.domain.lazy import cached_property
from bythebook.domain.run.guards import Blocked
from bythebook.masking import MASK

_ATTEMPTS = 5
_PASSING = (429, 502, 503, 504)
_SLOW_SECONDS = 3600.0  # for a server that may be running a command, or reading its whole store


class Connection:
    def __init__(self, url: str, token: str, timeout: float) -> None:
        self._pool = Pool(_parsed(url), timeout)
        self.url, self._token, self._timeout = url.rstrip("/"), token.strip(), timeout
        self._is_closed = False
        # One that never reached the server can always be sent again.
        self._once = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(Unreached),
            stop=tenacity.stop_after_attempt(_ATTEMPTS) | tenacity.stop_after_delay(timeout),
            wait=tenacity.wait_exponential(0.05),
            retry_error_callback=lambda last: last.outcome and last.outcome.result(),
        )
        self._until_answered = self._once.copy(
            retry=tenacity.retry_if_exception_type(OSError)
            | tenacity.retry_if_result(lambda response: response.status in _PASSING)
        )

    def close(self) -> None:
        self._is_closed = True
        self._pool.close()

    @cached_property
    def me(self) -> dict[str, Any]:
        """Whose token this is, and whether the server runs commands."""
        answer: dict[str, Any] = self.send("GET", "/me")
        return answer

    def send(
        self,
        verb: str,
        target: str,
        body: object = None,
        headers: Mapping[str, str] = {},
        slow: bool = False,
        repeatable: bool = False,
    ) -> Any:
        """The server's answer, or the order for a check whose report it needs first."""
        if self._is_closed:
            raise StoreUnavailable("The engine has been closed. Open a new one.")
        request = Request(
            verb,
            f"/v1{target}",
            b"" if body is None else self._json(body),
            {**self._headers, **headers},
            _SLOW_SECONDS if slow else self._timeout,
        )
        repeatable |= verb in ("GET", "PUT") or "Idempotency-Key" in headers
        try:
            response = (self._until_answered if repeatable else self._once)(self._exchange, request)
        except OSError as error:
            raise StoreUnavailable(
                f"The server at {self.url} does not answer ({error}). "
                "Check the URL, and that it is running."
            ) from None
        return self._read(response)

    def _exchange(self, request: Request) -> Response:
        return self._pool.exchange(request)

    @cached_property
    def _headers(self) -> dict[str, str]:
        if not re.fullmatch(r"[!-~]+", self._token):
            raise Refused(
                "unauthorized",
                f"The server at {self.url} needs a token. Set $BYTHEBOOK_TOKEN to one that "
                "`bythebook token create` printed.",
            )
        bearer = f"Bearer {self._token}"
        return {
            "Authorization": bearer,
            "Content-Type": "application/json",
            RELEASE_HEADER: RELEASE,
        }

    def _json(self, body: object) -> bytes:
        """A check may print its environment, and auditors read what is logged."""
        with sendable():
            text = json.dumps(body, default=_plain)
        return (
            text.replace(self._token, MASK) if self._token.startswith("btb_") else text
        ).encode()

    def _read(self, response: Response) -> Any:
        if RELEASE_HEADER.encode() not in response.headers:
            raise StoreUnavailable(
                f"{self.url} answered with status {response.status}, and not as a server of "
                f"bythebook {RELEASE} does. Check the URL. {SAME_RELEASE}"
            )
        answer = json.loads(response.body or "null")
        if response.status < 300:
            return answer
        if "check" in answer:
            return CheckOrder.model_validate(answer["check"])
        if "step" in answer:
            raise Blocked(answer["code"], answer["detail"], answer["step"])
        if response.status < 500:
            raise Refused(answer["code"], answer["detail"])
        error = StoreUnavailable(answer["detail"])
        error.code = answer["code"]
        raise error


@contextmanager
def sendable() -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, RecursionError) as error:
        raise Refused("invalid_argument", f"An argument cannot be sent: {error}") from None


def _plain(value: object) -> object:
    return dict(value) if isinstance(value, Mapping) else to_jsonable_python(value)


def _parsed(url: str) -> SplitResult:
    """The URL is not repeated in the error, as it may hold a secret."""
    with suppress(ValueError):
        parts = urlsplit(url.rstrip("/"))
        if (
            (parts.hostname or "").encode("idna")
            and parts.port != 0
            and not re.search(r"[@?#\s]", url)
        ):
            return parts
    raise StoreUnavailable(
        "A server's URL is like https://host:port, with no user, password or query. Its token "
        "goes in $BYTHEBOOK_TOKEN."
    )
