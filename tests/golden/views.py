"""What the public API shows of a store, as named pieces of plain data.

Sentences that are composed at each reading, such as a reminder, are left out: they may be reworded.
"""

from pydantic_core import to_jsonable_python

from golden.story import METER

SESSIONS = {"chat": "ana", "private": "ana", "notes": "ana", "early": "ana", "late": "bo"}


def of(engine):
    return to_jsonable_python(dict(_pieces(engine)))


def differences(old, new, where=""):
    """Where `new` does not say what `old` did. It may have more keys."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key, value in old.items():
            yield from differences(value, new.get(key, "(missing)"), f"{where}/{key}")
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for number, pair in enumerate(zip(old, new, strict=True)):
            yield from differences(*pair, f"{where}/{number}")
    elif (type(old), old) != (type(new), new):
        yield f"{where}: {old!r} became {new!r}"


def _pieces(engine):
    catalog, audit = engine.catalog, engine.audit
    for entry in catalog.list(retired=True):
        yield f"entry {entry.name}", catalog.history(entry.id)
    yield "search", [entry.name for entry in catalog.search("live build")]
    yield "proposals", [_without(each, "diff") for each in catalog.proposals(None)]
    yield "runs", [run.id for run in engine.runs()]
    for run in engine.runs():
        yield f"run {run.id}", run
        log = [_without(entry, "summary") for entry in audit.log(run.id) if entry.by != METER]
        yield f"log {run.id}", log
    yield "holds", engine.holds()
    for name, user in SESSIONS.items():
        session = engine.session(name, user)
        yield f"work {name}", session.work()
        yield f"tasks {name}", session.tasks.tree()
    yield "sub-agent", engine.session("notes").child("reader").todo()
    yield "roles", engine.roles()
    yield "tokens", [(t.id, t.person, t.role, t.revoked_at) for t in engine.tokens.list()]
    feed = audit.feed(limit=1000).items
    yield "feed end", [len(feed), feed[-1].cursor]
    for number, event in enumerate(feed, 1):
        if event.by != METER:  # an event shows its defaults, which the store does not hold
            yield f"event {number}", event


def _without(view, key):
    return {name: value for name, value in view.to_dict().items() if name != key}
