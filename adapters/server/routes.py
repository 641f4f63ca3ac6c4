"""The JSON API under /v1: every operation that has a route, found where it is declared."""

from typing import Any, NamedTuple

from bythebook.audit import served
from bythebook.audit.audit import Audit
from bythebook.catalog.catalog import Catalog
from bythebook.dispatch import Dispatcher
from bythebook.dispatch.declaration import Arguments, Operation
from bythebook.executor import Executor
from bythebook.guard import routes as guard
from bythebook.runs import work
from bythebook.runs.operator import Operator
from bythebook.session import Session
from bythebook.sessions import executing
from bythebook.sessions.scratchpad import Scratchpad
from bythebook.sessions.tasks import Tasks
from bythebook.tools import toolbox

_HOMES: dict[str, list[Any]] = {
    "sessions": [Session, executing, guard, toolbox],
    "long work": [Scratchpad, Tasks],
    "runs and holds": [Operator],
    "driving a run": [Executor, work],
    "catalog": [Catalog],
    "audit": [Audit, served],
}


class Route(NamedTuple):
    operation: Operation
    tag: str  # in the OpenAPI document
    home: Any  # the class or module that declares it

    def serve(self, dispatcher: Dispatcher, given: Arguments) -> Any:
        receiver = self.home(dispatcher) if isinstance(self.home, type) else dispatcher
        return dispatcher.send(self.operation, receiver, self.operation.validated(given))


ROUTES = [
    Route(declared, tag, home)
    for tag, homes in _HOMES.items()
    for home in homes
    for name in dir(home)
    if isinstance(declared := getattr(getattr(home, name), "operation", None), Operation)
    if declared.path
]
