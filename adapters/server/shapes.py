"""What a route takes and gives, as types. The endpoints and the OpenAPI document both use them."""

import base64
from collections.abc import Callable, Iterable
from functools import cache, lru_cache
from typing import Any, Generic, TypeVar
from urllib.parse import parse_qs

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, TypeAdapter, create_model
from pydantic.fields import FieldInfo

from bythebook.adapters.server.routes import Route
from bythebook.commands.reports import CheckReport
from bythebook.dispatch.declaration import SESSION
from bythebook.dispatch.transport import SessionContext
from bythebook.domain import limits
from bythebook.domain.checkouts import Checkout
from bythebook.domain.errors import Refused
from bythebook.domain.lazy import cached_property
from bythebook.domain.plan.gate import DEFAULT_CAP
from bythebook.domain.run.state import Driver

T = TypeVar("T")


class Page(BaseModel, Generic[T]):
    items: list[T]
    next: str | None = Field(default=None, description="If there is more, pass this as `after`.")


class Paging(BaseModel):
    after: str | None = Field(default=None, description="The `next` of the page before.")
    limit: int = Field(default=50, ge=1)

    def page(self, items: Iterable[Any], key: Callable[[Any], str]) -> dict[str, Any]:
        """A page begins after a key, not at a count, so items that leave make none be missed."""
        try:
            last = base64.b64decode(self.after or "", b"-_", validate=True).decode()
        except ValueError:
            raise Refused("invalid_argument", "`after` must be the `next` of a page.") from None
        rest = sorted((item for item in items if key(item) > last), key=key)
        page, more = rest[: self.limit], len(rest) > self.limit
        cursor = base64.urlsafe_b64encode(key(page[-1]).encode()).decode() if more else None
        return {"items": page, "next": cursor}


class InSession(BaseModel):
    child: tuple[str, ...] = Field(default=(), description="The names that lead to a sub-agent.")

    def session(self, user: str, id: str, **more: Any) -> SessionContext:
        names = tuple(limits.name(each, "sub-agent's name") for each in self.child)
        return SessionContext(user, limits.name(id, "session id"), sub_agent=names, **more)


class InOwnSession(InSession):
    folder: str = Field(default="", description="Where the caller works.")
    stop_cap: int = Field(default=DEFAULT_CAP, ge=0)
    opened_at: AwareDatetime | None = Field(
        default=None, description="When the caller started, to notice a restart."
    )
    watched: bool = Field(default=False, description="The host reports the agent's tool calls.")
    sees: tuple[str, ...] = Field(default=(), description="The only tools that it reports, if any.")
    driver: Driver = Field(default=Driver.AGENT, description="Who is to drive a run that starts.")

    def session(self, user: str, id: str, **more: Any) -> SessionContext:
        return super().session(
            user,
            id,
            folder=self.folder,
            stop_cap=self.stop_cap,
            watched=self.watched,
            sees=self.sees,
            driver=self.driver,
        )


class Reporting(BaseModel):
    reports: list[CheckReport] | None = Field(
        default=None,
        description="Send [] to offer to run checks. One that is needed comes back with status "
        "428: run it, and repeat the request with its report added.",
    )


class ReportingCheckouts(Reporting):
    checkouts: dict[str, Checkout] = Field(
        default={}, description="The git commit of the run's folder, under that folder's path."
    )


class Shape:
    """`whole` names the one argument that is the body, if the body is no object of them."""

    def __init__(self, route: Route, whole: str = "") -> None:
        self.route, self.operation, self.whole = route, route.operation, whole
        arguments = self.operation.arguments
        offered = Reporting if self.operation.checks else None
        self.reporting = ReportingCheckouts if self.operation.checkout else offered
        self.offers = list(self.reporting.model_fields) if self.reporting else []
        self.has_request_id = "request_id" in arguments
        self.names = {each.sent_as: name for name, each in arguments.items() if each.sent_as}
        sent = {
            it.sent_as: (it.kind, ... if name in self.operation.required else it.default)
            for name, it in arguments.items()
            if it.sent_as and it.sent_as not in self.operation.in_path
        }
        has_body = self.operation.verb not in ("GET", "DELETE")
        self.in_query, self.in_body = ({}, sent) if has_body else (sent, {})

    @cached_property
    def query(self) -> type[BaseModel]:
        """It turns text into values. Their limits are the operation's to check."""
        route, bases = self.operation, list[type[BaseModel]]()
        if route.path.startswith(SESSION):
            bases.append(InOwnSession if route.in_own_session else InSession)
        if route.order:
            bases.append(Paging)
        fields: dict[str, Any] = {}
        for name, (kind, default) in self.in_query.items():
            marked = FieldInfo.from_annotation(kind)
            fields[name] = marked.annotation, Field(default, description=marked.description)
        return create_model("Query", __base__=tuple(bases) or None, **fields)

    @lru_cache(maxsize=1024)  # noqa: B019 (a shape lives as long as the process)
    def read_query(self, text: bytes) -> BaseModel:
        """A session's requests all have the same query."""
        given = parse_qs(text.decode("latin-1"), keep_blank_values=True)
        return self.query(**{k: v if k in self._lists else v[-1] for k, v in given.items()})

    @cached_property
    def _lists(self) -> set[str]:
        described = self.query.model_json_schema()["properties"].items()
        kinds = ((name, each) for name, it in described for each in it.get("anyOf", [it]))
        return {name for name, kind in kinds if kind.get("type") == "array"}

    @property
    def body(self) -> Any:
        """For the document alone, since the operation validates its own fields."""
        if self.whole:
            return dict[str, Any]
        if not (self.in_body or self.offers):
            return None
        fields: dict[str, Any] = self.in_body
        return create_model(
            "".join(map(str.title, self.operation.name.split("_"))) + "Body",
            __base__=self.reporting,
            __config__=ConfigDict(extra="forbid"),
            **fields,
        )

    @cached_property
    def reply(self) -> Any:
        key, kind = self.operation.reply_key, self.operation.reply
        if key == "items":
            return Page[kind.__args__[0]]  # type: ignore[name-defined]
        return _holding(key, kind) if key else kind

    @cached_property
    def writer(self) -> TypeAdapter[Any]:
        return TypeAdapter(self.reply)


@cache
def _holding(key: str, kind: Any) -> type[BaseModel]:
    fields: dict[str, Any] = {key: kind}
    return create_model(key.title(), **fields)
