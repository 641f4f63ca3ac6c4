"""The record on a server. Checkpoints, copies and rebuilds need the database itself."""

from typing import Any

from bythebook.adapters.remote.routes import Remote, needs_the_database, route
from bythebook.audit.audit import Audit


def _without_checkpoint(given: dict[str, Any]) -> dict[str, Any]:
    """A server that could rewrite the record could also lie about the comparison."""
    if any([given.pop("checkpoint", None), given.pop("public_key", None)]):
        needs_the_database()
    return given


class RemoteAudit(Remote, Audit):
    runs = route("GET", "/runs")
    log = route("GET", "/runs/{run_id}/log")
    provenance = route("GET", "/runs/{run_id}/provenance")
    replay = route("GET", "/runs/{run_id}/replay")
    replay_session = route("GET", "/sessions/{session}/replay")
    export = route("GET", "/runs/{run_id}/export", pick="text")
    stats = route("GET", "/stats", slow=True)
    feed = route("GET", "/feed")
    feed_end = route("GET", "/feed/end", pick="cursor")
    verify = route("GET", "/verify", slow=True, prepare=_without_checkpoint)
    erase = route("POST", "/runs/{run_id}/erase", slow=True)
    erase_session = route("POST", "/sessions/{session}/erase", slow=True)
