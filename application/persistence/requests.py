"""Request ids: a command that is sent twice happens once."""

import hashlib
import json

from pydantic_core import to_jsonable_python

from bythebook.domain import limits
from bythebook.domain.errors import Refused
from bythebook.domain.events import Receipt, derived_id


class Request(str):
    """A request id that knows what it asks for. An operation's body is given its id as one."""

    key: str  # unique in the store
    arguments: str  # their digest

    def match(self, receipt: Receipt | None) -> Receipt:
        """The receipt of the first call, if this one really repeats it."""
        if receipt is None or receipt.arguments != self.arguments:
            raise Refused(
                "request_reused",
                f"The request id {self} was already used for another command. Use a new one.",
            )
        return receipt


def request(request_id: str | None, scope: str, *arguments: object) -> Request | None:
    """An id is unique within its scope: a session, or the operator who acts."""
    if request_id is None:
        return None
    made = Request(limits.name(request_id, "request id"))
    made.key = derived_id("request", scope, made)
    plain = to_jsonable_python(arguments, bytes_mode="base64", serialize_unknown=True)
    made.arguments = hashlib.sha256(json.dumps(plain, sort_keys=True).encode()).hexdigest()[:32]
    return made
