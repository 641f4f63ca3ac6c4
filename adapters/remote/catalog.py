"""The catalog on a server."""

from typing import Any

from bythebook.adapters.remote.routes import Remote, route
from bythebook.catalog.catalog import Catalog
from bythebook.catalog.changes import Source, document_of


def _as_text(given: dict[str, Any]) -> dict[str, Any]:
    """The server takes only text, so that every document passes its reader."""
    from bythebook.adapters import formats

    source: Source = given["text"]
    return (
        given if isinstance(source, str) else given | {"text": formats.write(document_of(source))}
    )


def _all_for_none(given: dict[str, Any]) -> dict[str, Any]:
    return {"status": "all"} if given == {"status": None} else given


def _to_for_after(given: dict[str, Any]) -> dict[str, Any]:
    return {"before": given["before"], "to": given.get("after")}


class RemoteCatalog(Remote, Catalog):
    get = route("GET", "/catalog/{name}")
    list = route("GET", "/catalog")
    search = route("GET", "/search")
    match = route("POST", "/match")
    history = route("GET", "/catalog/{name}/history")
    diff = route("GET", "/catalog/{before}/diff", prepare=_to_for_after)
    add = route("POST", "/catalog", prepare=_as_text)
    retire = route("POST", "/catalog/{name}/retire")
    propose = route("POST", "/proposals", prepare=_as_text)
    proposals = route("GET", "/proposals", prepare=_all_for_none)
    proposal = route("GET", "/proposals/{proposal_id}")
    accept = route("POST", "/proposals/{proposal_id}/accept")
    reject = route("POST", "/proposals/{proposal_id}/reject")
